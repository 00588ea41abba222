"""Where chains begin. The transitions are of first order, so the start decides what a run shows.

The usual start, `both`, has two groups of chains whose origins do not share their mistakes. The
first half is the *teacher's side*. A teacher is itself a draw from the posterior, and chains that
start there can only forget it, so their error rises towards the optimum (Grosse, Ancha and Roy,
arXiv:1606.02275). The second half starts in TAP's states, or else is *blind*: it never sees the
teacher, so its error falls towards the optimum.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from bayes_fl.density import Targets, anneal
from bayes_fl.mcmc import Checkpoint
from bayes_fl.model import AnyNetwork, KnownModel, KnownPerceptron
from bayes_fl.posterior._options import BOTH, Options, teachers_chains
from bayes_fl.posterior._student import sampled_model
from bayes_fl.posterior._weighing import AlwaysWeighed, Weighing, weigh
from bayes_fl.tap import (
    MOST_DEPARTURE,
    Mixture,
    cautions,
    error_budget,
    faults,
    infer_states,
    score_error,
    score_features,
    tap_applies,
)
from bayes_fl.teacher import Instance, Problem, has_white_inputs, stream
from bayes_fl.theory import Theory, theory_or_none
from bayes_fl.utils import progress_bar

# Up to this d the chains cross between states, and then do better than weights that are even
# slightly off. At d = 50 they cross too slowly, and without the weights come out several per cent
# low for dense readouts.
_CROSSING_D = 40
_SLIGHT_DEPARTURE = 0.02

# Each of these follows a sentence that names the chains.
_STATES = "the modes of a TAP approximation, which were searched for from the teacher's weights"
_WEIGHED = "The modes' probabilities were estimated from the data."
_TAP = f"They started in {_STATES}. {_WEIGHED}"
_FAILED_TAP = f"It is conditional on their start in {_STATES} and have no reliable probabilities."
_WITH_STATES = f"Half started at the teacher, and half in {_STATES}."
_WITH_TAP = f"{_WITH_STATES} {_WEIGHED}"
_WITH_BLIND = "Half started at the teacher, and half never saw it."


class Start(NamedTuple):
    """Where the chains of a run begin.

    Attributes:
        draws: One for each chain.
        label: It goes with the result wherever that is shown.
        weighing: TAP's weights of the states, if they can be trusted.
        gradients: Those that it took to find the draws.
    """

    draws: Any
    label: str
    weighing: Weighing | None = None
    gradients: int = 0

    @property
    def is_blind(self) -> bool:
        """Whether the second side of the chains never saw the teacher."""
        return self.label == _WITH_BLIND

    def extras(self, with_draws: bool) -> dict[str, np.ndarray]:
        """Return what a checkpoint keeps, so that `resumed_start` need not search again."""
        extras = self.weighing._asdict() if self.weighing else {}
        if self.is_blind:
            extras["start_gradients"] = np.array(self.gradients)
        if with_draws:  # the chains' coordinates were made near them
            extras["start_draws"] = np.array(self.draws)
        return extras


def resumed_start(stored: Checkpoint, theory: Theory | None) -> Start:
    """Return the start of the run in this checkpoint, whose chains have their positions."""
    name = stored.identity["start"]
    extras = dict(stored.extras)
    draws = extras.pop("start_draws", [None] * stored.identity["chains"])
    if "start_gradients" in extras:
        return Start(draws, _WITH_BLIND, gradients=int(extras["start_gradients"]))
    if name == BOTH and extras:
        return Start(draws, _WITH_TAP, AlwaysWeighed(**extras))
    if name == BOTH:
        return Start(draws, _WITH_STATES)
    if name == "tap":
        return Start(draws, _TAP, Weighing(**extras)) if extras else Start(draws, _FAILED_TAP)
    return Start(draws, _planted_label(name, theory))


def new_start(
    problem: Problem, instance: Instance, options: Options, progress: bool = False
) -> Start:
    """Return the start that the options name."""
    theory = theory_or_none(problem)
    model = sampled_model(problem, options, theory)
    rng = stream(problem.seed, "method")
    if options.start == "tap":
        mixture, _, weighing = _search_states(problem.perceptron, instance, rng, progress)
        draws = [mixture.heaviest().draw_rows(own) for own in _of_each(rng, options.chains)]
        return Start(draws, _TAP if weighing else _FAILED_TAP, weighing)
    if options.start != BOTH:
        planted = {"guided": _learned(theory), "teacher": None, "random": 0}[str(options.start)]
        rngs = _of_each(rng, options.chains)
        draws = [planted_draw(model, instance.teacher, planted, own) for own in rngs]
        return Start(draws, _planted_label(str(options.start), theory))
    if tap_applies(problem):
        search = _search_states(problem.perceptron, instance, rng, progress)
        if search.has_states:
            return _beside_tap(problem.perceptron, instance, search, theory, options.chains, rng)
    return beside_blind(model, instance, options, has_white_inputs(problem), rng)


def _learned(theory: Theory | None) -> list[int]:
    """Return the indices of the k_c features, which with several outputs need not be the first."""
    return np.argsort(-theory.overlaps, kind="stable")[: theory.k_c].tolist() if theory else []


def _of_each(rng: np.random.Generator, chains: int) -> list[np.random.Generator]:
    """Return grandchildren of the stream, since the driver gives its children to the chains."""
    return rng.spawn(1)[0].spawn(chains)


def planted_draw(
    model: KnownModel, teacher: AnyNetwork, planted: Any, rng: np.random.Generator
) -> np.ndarray:
    """Return a draw from the prior, but with the teacher's `planted` features.

    That is a number of the first ones, a list of their indices, or None for all. They come with the
    inner layers that they need.
    """
    draw = model.draw_prior(rng)
    if planted in (0, []):
        return draw
    if not isinstance(model, KnownPerceptron):
        return model.draw_of(teacher)
    own = model.weights(draw)
    true = teacher.weights
    indices = planted if isinstance(planted, list) else range(planted or len(true.rows))
    chosen = [index for index in indices if index < model.features]
    own.rows[chosen] = true.rows[chosen]
    for biases in own.biases[-1:]:
        biases[chosen] = true.biases[-1][chosen]
    return model.layout.join([*true.inner, own.rows, *true.biases[:-1], *own.biases[-1:]])


def _planted_label(name: str, theory: Theory | None) -> str:
    return {
        "guided": "They started with the teacher's strongest features, so the result is "
        f"conditional on the theory's k_c = {theory.k_c if theory else 0}.",
        "teacher": "They started at the teacher, and may hold more features than in equilibrium.",
        "random": "They started in the prior, and may hold fewer features than in equilibrium.",
    }[name]


def beside_blind(
    model: KnownModel, instance: Instance, options: Options, white: bool, rng: np.random.Generator
) -> Start:
    """Return the start whose second side has been cooled from the prior."""
    targets = Targets(model, instance.X, instance.y, options.dtype, bool(options.swaps), white)
    first = teachers_chains(options.chains)
    rngs = _of_each(rng, options.chains - first)
    blind = anneal(targets, rngs, budget=(options.budget or np.inf) / 3)
    true = model.draw_of(instance.teacher)
    return Start([*[true] * first, *blind.draws], _WITH_BLIND, gradients=blind.gradients)


class _Search(NamedTuple):
    """What TAP found for the sampler."""

    mixture: Mixture
    has_states: bool  # whether they lie near the posterior's, so that chains may start in them
    weighing: Weighing | None  # None unless their weights can be trusted too


def _search_states(
    model: KnownPerceptron, instance: Instance, rng: np.random.Generator, progress: bool
) -> _Search:
    """Run TAP, and return as much of its result as its verdict allows."""
    teacher, X, y = instance
    n, d = X.shape
    # BLAS's idle threads spin, and would take the cores from the compiled code.
    with threadpool_limits(1, "blas"), progress_bar("tap", progress) as report:
        mixture = infer_states(model, X, y, teacher.rows, rng, report)
        most_departure = _SLIGHT_DEPARTURE if d <= _CROSSING_D else MOST_DEPARTURE
        if max(error_budget(mixture, teacher, n).departures) > most_departure:
            return _Search(mixture, has_states=True, weighing=None)
        error, _ = score_error(mixture, teacher, n)
        if any(faults(mixture, d, error)):
            return _Search(mixture, has_states=False, weighing=None)
        sentences = [caution.sentence for caution in cautions(mixture, d)]
        return _Search(mixture, has_states=True, weighing=weigh(mixture, teacher, n, sentences))


def _beside_tap(
    model: KnownPerceptron,
    instance: Instance,
    search: _Search,
    theory: Theory | None,
    chains: int,
    rng: np.random.Generator,
) -> Start:
    """Return the start whose second side is in TAP's states."""
    teacher = instance.teacher
    first = teachers_chains(chains)
    if search.weighing is None:
        states = [search.mixture.draw_rows(rng) for _ in range(first, chains)]
        return Start([*[teacher.rows] * first, *states], _WITH_STATES)

    # Chains are slow to lose a feature that the data cannot support, so those that TAP and the
    # theory both rule out start from the prior. In the theory's phase, or a better one, the
    # theory's features are always there, in case TAP has missed one.
    mixture = search.mixture.heaviest()
    chances = expit(score_features(mixture, teacher).log_odds)
    if theory and mixture.phases[0].variance < 2 * theory.error:
        chances[: theory.k_c] = 1
    draws = [_partly_planted(model, teacher.rows, chances, rng) for _ in range(first)]
    draws += [mixture.draw_rows(rng) for _ in range(first, chains)]
    return Start(draws, _WITH_TAP, AlwaysWeighed(*search.weighing))


def _partly_planted(
    model: KnownPerceptron, true_rows: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return rows that are each the teacher's with its chance, and otherwise from the prior.

    The others make up the teacher's linear part, which the data pin.
    """
    held = rng.random(chances.size) < chances
    rows = np.where(held[:, None], true_rows, model.draw_prior(rng))
    free_readouts = np.where(held, 0, model.readouts)
    c = model.activation.hermite
    if free_readouts.any() and c[1] ** 2 > 0.01 * np.sum(c[1:] ** 2):
        missing = model.readouts @ (true_rows - rows)
        rows += np.outer(free_readouts, missing) / (free_readouts @ free_readouts)
    return rows
