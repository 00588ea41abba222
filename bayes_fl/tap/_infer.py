"""From a model, its data and proposed rows to a mixture of states. Nothing here sees a teacher."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import jax
import numpy as np
from scipy.special import softmax

from bayes_fl.model import KnownModel
from bayes_fl.numerics import jax_threads, unit_rows
from bayes_fl.tap._calibration import MISSED
from bayes_fl.tap._linear import linear_phase
from bayes_fl.tap._matchings import compile_chains
from bayes_fl.tap._mean_field import Guess, MeanField
from bayes_fl.tap._mixture import Mixture
from bayes_fl.tap._refine import Starts, refine
from bayes_fl.tap._requirements import copied_features, is_linear
from bayes_fl.tap._target import make_target
from bayes_fl.utils import cores

# The smallest T, over the network's variance, that float32 resolves and that the activation's table resolves.
_SINGLE, _RESOLVED = 1e-4, 1e-10
_LARGE = (
    5e8  # n d k, above which a new compilation costs less than the features that stand no chance
)
_SLOW = 3e8  # n d k, above which the first climb outlasts a compilation on another core
_PARTS = 4  # of the data, if they are so large
_NUDGES = 0.6, 1.2  # the norms of the noise on a doubtful feature's further starts


def infer_states(
    model: KnownModel,
    X: np.ndarray,
    y: np.ndarray,
    proposals: np.ndarray,
    rng: np.random.Generator,
    report: Callable[[float, str], None] = lambda fraction, status: None,
    missed: float = MISSED,
) -> Mixture:
    """Weigh the states in which rows hold directions near the `proposals`. Proposal i suits readout i."""
    (n, d), activation = X.shape, model.activation
    if is_linear(activation):
        return Mixture(model, (linear_phase(model, X, y),), np.ones(1))
    power = float(np.sum(activation.hermite[1:] ** 2) * np.sum(model.readouts**2))
    solved = model._replace(noise_var=max(model.noise_var, _RESOLVED * power))
    if activation.is_odd:  # a row's sign can then make up for its readout's
        proposals = np.where(model.readouts[:, None] < 0, -proposals, proposals)
        solved = solved._replace(readouts=np.abs(model.readouts))
    field = MeanField(solved, n, d)
    guesses = field.phases()
    lowest = min(guess.total for guess in guesses)
    count = len(proposals)
    if n * d * count > _LARGE or count > 256:
        last = np.flatnonzero(field.at(0.85 * lowest).hopeful).max(initial=0)
        count = min(count, 8 * (last // 8 + 1))
    starts = [_starts(guess, proposals[:count], rng) for guess in guesses]
    is_slow = n * d * count > _SLOW
    with (
        ThreadPoolExecutor(1) as pool,
        jax_threads(_PARTS, "float64") if is_slow else nullcontext(map) as each,
    ):
        if is_slow and cores() > 1:
            pool.submit(
                compile_chains, len(starts[0].rows), model.readouts.size, jax.default_device.value
            )
        target = make_target(solved, X, y, "float32" if lowest > _SINGLE * power else "float64")
        target = target._replace(missed=missed, parts=_PARTS if is_slow else 1, each=each)
        phases = [
            refine(target, solved.readouts, field, guess, start, rng, report)
            for guess, start in zip(guesses, starts, strict=True)
        ]
    if solved.noise_var - model.noise_var > 0.01 * lowest:
        fault = f"noise_var is too small: TAP resolves nothing under {solved.noise_var:.1g}"
        phases = [phase._replace(faults=(*phase.faults, fault)) for phase in phases]
    return Mixture(model, tuple(phases), softmax([phase.log_sum for phase in phases]))


def _starts(guess: Guess, proposals: np.ndarray, rng: np.random.Generator) -> Starts:
    """Every proposal, then perturbed copies of the doubtful ones: near a weak feature Phi has several maxima.

    The number of copies depends on the shape alone, so that a sweep shares its compilations.
    """
    count, d = proposals.shape
    certainty = np.abs(guess.log_odds[:count]) / (guess.scatter[:count] + 1e-9)
    copied = np.argsort(certainty, kind="stable")[: copied_features(d, count)]
    copied, nudges = np.tile(copied, len(_NUDGES)), np.repeat(_NUDGES, copied.size)[:, None]
    copies = unit_rows(
        unit_rows(proposals[copied]) + nudges * rng.standard_normal((copied.size, d)) / np.sqrt(d)
    )
    wanted = np.append(np.ones(count, bool), certainty[copied] < 3)
    return Starts(np.vstack([proposals, copies]), np.append(np.arange(count), copied), wanted)
