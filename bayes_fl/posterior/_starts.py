"""Where chains begin. The transitions are of first order, so the start decides what a run shows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from bayes_fl.mcmc import Checkpoint
from bayes_fl.model import AnyNetwork, KnownModel, as_stack, join_layers
from bayes_fl.posterior._density import PosteriorTarget
from bayes_fl.posterior._options import BOTH
from bayes_fl.posterior._weighing import AlwaysWeighed, Weighing, weigh
from bayes_fl.tap import (
    MOST_DEPARTURE,
    Mixture,
    cautions,
    error_budget,
    faults,
    infer_states,
    score_error,
)
from bayes_fl.teacher import Instance
from bayes_fl.theory import Theory
from bayes_fl.utils import progress_bar

# Up to this d the chains cross between states, and then do better than weights that are even slightly off.
# At d = 50 they cross too slowly, and without the weights come out several per cent low for dense readouts.
_CROSSING_D = 40
_SLIGHT_DEPARTURE = 0.02

_TAP = "tap start: the teacher proposed the states, and the data weighed them"
_FAILED_TAP = "tap start: conditional on the states of a TAP run whose weights cannot be trusted"
WITH_TAP = "two sides: chains from the teacher and from TAP's states, which the teacher proposed and the data weighed"
WITH_STATES = "two sides: chains from the teacher and from TAP's states, which the teacher proposed"
WITH_BLIND = "two sides: chains from the teacher, and chains that never saw it"


class Start(NamedTuple):
    rows: (
        Callable[[np.random.Generator], np.ndarray] | np.ndarray
    )  # draws one chain's, or holds those of each
    label: str  # goes with a result wherever it is shown
    weighing: Weighing | None = None
    gradients: int = 0  # that it took to find the rows

    @property
    def is_blind(self) -> bool:
        """Whether the second side of the chains never saw the teacher."""
        return self.label == WITH_BLIND

    def positions(self, target: PosteriorTarget, dtype: str) -> Any:
        """The same in the target's coordinates, as the driver takes a start."""

        def position(rows: np.ndarray) -> np.ndarray:
            with jax.enable_x64(dtype == "float64"):
                return np.asarray(target.position_of(rows.astype(dtype)))

        if callable(draw := self.rows):
            return lambda rng: position(draw(rng))
        return np.array([position(rows) for rows in draw])

    def extras(self) -> dict[str, np.ndarray]:
        """What a checkpoint keeps, so that `resumed_start` need not search again."""
        if self.weighing:
            return self.weighing._asdict()
        return {"start_gradients": np.array(self.gradients)} if self.gradients else {}


def start_rows(
    model: KnownModel, teacher: AnyNetwork, planted: int, rng: np.random.Generator
) -> np.ndarray:
    """A draw from the prior, but with the teacher's first `planted` features, and the inner layers that they need."""
    *inner, rows = model.layers(model.draw_prior(teacher.rows.shape[1], rng))
    *true_inner, true_rows = as_stack(teacher).layers
    planted = min(planted, model.features)
    rows[:planted] = true_rows[:planted]
    return join_layers([*(true_inner if planted else inner), rows])


def planted_start(
    name: str, model: KnownModel, teacher: AnyNetwork, theory: Theory | None
) -> Start:
    planted = {
        "guided": theory.k_c if theory else 0,
        "teacher": len(teacher.readouts),
        "random": 0,
    }[name]
    return Start(lambda rng: start_rows(model, teacher, planted, rng), _planted_label(name, theory))


def _planted_label(name: str, theory: Theory | None) -> str:
    return {
        "guided": f"guided start: conditional on the theory's k_c = {theory.k_c if theory else 0}",
        "teacher": "teacher start: may hold more features than equilibrium does",
        "random": "random start: may hold fewer features than equilibrium does",
    }[name]


class Search(NamedTuple):
    """What TAP found for the sampler."""

    mixture: Mixture
    has_states: (
        bool  # whether its states lie near the posterior's, so that chains may start in them
    )
    weighing: Weighing | None  # None unless their weights can be trusted too


def search_states(
    model: KnownModel, instance: Instance, rng: np.random.Generator, progress: bool
) -> Search:
    """Run TAP, and return as much of its result as its verdict allows."""
    teacher, X, y = instance
    n, d = X.shape
    # BLAS's idle threads spin, and would take the cores from the compiled code.
    with threadpool_limits(1, "blas"), progress_bar("tap", progress) as report:
        mixture = infer_states(model, X, y, teacher.rows, rng, report)
        most_departure = _SLIGHT_DEPARTURE if d <= _CROSSING_D else MOST_DEPARTURE
        if max(error_budget(mixture, teacher, n).departures) > most_departure:
            return Search(mixture, has_states=True, weighing=None)
        if any(faults(mixture, d, score_error(mixture, teacher, n)[0])):
            return Search(mixture, has_states=False, weighing=None)
        weighing = weigh(
            mixture, teacher, n, [caution.sentence for caution in cautions(mixture, d)]
        )
        return Search(mixture, has_states=True, weighing=weighing)


def tap_start(
    model: KnownModel, instance: Instance, rng: np.random.Generator, progress: bool
) -> Start:
    """Each chain gets a state of its own from TAP's heaviest phase."""
    mixture, _, weighing = search_states(model, instance, rng, progress)
    return Start(mixture.heaviest().draw_rows, _TAP if weighing else _FAILED_TAP, weighing)


def resumed_start(stored: Checkpoint, theory: Theory | None) -> Start:
    """The chains have their positions, and no search need run again."""

    def rows(rng: np.random.Generator) -> np.ndarray:
        raise FileNotFoundError(
            f"The checkpoint {stored.path} was removed while it was being read."
        )

    name, extras = str(stored.identity["start"]), stored.extras
    if name == BOTH and "start_gradients" in extras:
        return Start(rows, WITH_BLIND, gradients=int(extras["start_gradients"]))
    if name == BOTH:
        return (
            Start(rows, WITH_TAP, AlwaysWeighed(**extras)) if extras else Start(rows, WITH_STATES)
        )
    if name == "tap":
        return Start(rows, _TAP, Weighing(**extras)) if extras else Start(rows, _FAILED_TAP)
    return Start(rows, _planted_label(name, theory))
