"""The start `both`: two groups of chains, from origins that do not share their mistakes.

The first half of the chains is the *teacher's side*. A teacher is itself a draw from the posterior, and chains that
start there can only forget it, so their error rises towards the optimum (Grosse, Ancha and Roy, arXiv:1606.02275).
The second half starts in TAP's states, or else is *blind*: it never sees the teacher, so its error falls towards it.
"""

import numpy as np
from scipy.special import expit

from bayes_fl.model import KnownModel, as_stack, join_layers
from bayes_fl.posterior._annealing import anneal
from bayes_fl.posterior._density import tempered_targets
from bayes_fl.posterior._options import Options, teachers_chains
from bayes_fl.posterior._starts import WITH_BLIND, WITH_STATES, WITH_TAP, Start, search_states
from bayes_fl.posterior._weighing import AlwaysWeighed
from bayes_fl.tap import score_features
from bayes_fl.teacher import Instance
from bayes_fl.theory import Theory


def beside_tap(
    model: KnownModel,
    instance: Instance,
    theory: Theory | None,
    chains: int,
    rng: np.random.Generator,
    progress: bool,
) -> Start | None:
    """Return the start whose second side is in TAP's states, or None if TAP has found none that are of use."""
    mixture, has_states, weighing = search_states(model, instance, rng, progress)
    if not has_states:
        return None
    first = teachers_chains(chains)
    if weighing is None:
        states = [mixture.draw_rows(rng) for _ in range(first, chains)]
        return Start(np.array([*[instance.teacher.rows] * first, *states]), WITH_STATES)
    mixture = mixture.heaviest()
    # Chains are slow to lose a feature that the data cannot support, so those that TAP and the theory both rule
    # out start from the prior. The theory's features are always there, in case TAP has missed one.
    chances = expit(score_features(mixture, instance.teacher).log_odds)
    if (
        theory and mixture.phases[0].variance < 2 * theory.error
    ):  # in the theory's phase, or a better one
        chances[: theory.k_c] = 1
    rows = [
        _planted(model, instance.teacher.rows, rng.random(chances.size) < chances, rng)
        for _ in range(first)
    ]
    rows += [mixture.draw_rows(rng) for _ in range(first, chains)]
    return Start(np.array(rows), WITH_TAP, AlwaysWeighed(*weighing))


def beside_blind(
    model: KnownModel, instance: Instance, options: Options, white: bool, rng: np.random.Generator
) -> Start:
    target_at = tempered_targets(
        model, instance.X, instance.y, options.dtype, bool(options.swaps), white
    )
    first = teachers_chains(options.chains)
    # The driver gives its chains the children of this stream, so these take grandchildren.
    rngs = rng.spawn(1)[0].spawn(options.chains - first)
    blind, gradients = anneal(model, target_at, instance.y, rngs, (options.budget or np.inf) / 3)
    true = join_layers(as_stack(instance.teacher).layers)
    return Start(np.array([*[true] * first, *blind]), WITH_BLIND, gradients=gradients)


def _planted(
    model: KnownModel, teacher_rows: np.ndarray, held: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The teacher's rows where `held`, and others from the prior, given the linear part, which the data pin."""
    rows = np.where(held[:, None], teacher_rows, model.draw_prior(teacher_rows.shape[1], rng))
    free_readouts = np.where(held, 0, model.readouts)
    c = model.activation.hermite
    if free_readouts.any() and c[1] ** 2 > 0.01 * np.sum(c[1:] ** 2):
        missing = model.readouts @ (teacher_rows - rows)
        rows += np.outer(free_readouts, missing) / (free_readouts @ free_readouts)
    return rows
