"""From a model, its data and proposed rows to a mixture of states. Nothing here sees a teacher."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax

from bayes_fl.model import KnownPerceptron
from bayes_fl.numerics import compiling_ahead, jax_threads, row_blocks, second_moment, unit_rows
from bayes_fl.tap._calibration import MISSED
from bayes_fl.tap._free_energy import make_target
from bayes_fl.tap._matchings import compile_chains
from bayes_fl.tap._mean_field import Guess, MeanFieldTheory
from bayes_fl.tap._mixture import Mixture, Phase, PhaseCandidates
from bayes_fl.tap._refine import Starts, refine
from bayes_fl.tap._requirements import copied_features, is_linear

# The least that the noise variance plus the error may be, relative to the network's variance.
_FLOAT32_RESOLVES = 1e-4
_TABLE_RESOLVES = 1e-10

_LARGE = 5e8  # n d k, above which a new compilation costs less than the hopeless features do
_SLOW = 3e8  # n d k, above which a pass over the data is worth sharing among threads
_PARTS = 4  # of the data, if they are so large
_NUDGES = (0.6, 1.2)  # the norms of the noise on a doubtful feature's further starts


def infer_states(
    model: KnownPerceptron,
    X: np.ndarray,
    y: np.ndarray,
    proposals: np.ndarray,
    rng: np.random.Generator,
    report: Callable[[float, str], None] = lambda fraction, status: None,
    missed: float = MISSED,
) -> Mixture:
    """Return the weighed states in which rows hold directions near the `proposals`.

    Proposal i suits readout i.
    """
    n, d = X.shape
    activation = model.activation
    if is_linear(activation):
        return Mixture(model, (_linear_phase(model, X, y),), np.ones(1))

    power = float(np.sum(activation.hermite[1:] ** 2) * np.sum(model.readouts**2))
    solved = replace(model, noise_var=max(model.noise_var, _TABLE_RESOLVES * power))
    if activation.is_odd:  # a row's sign can then make up for its readout's
        proposals = np.where(model.readouts[:, None] < 0, -proposals, proposals)
        solved = replace(solved, readouts=np.abs(model.readouts))

    theory = MeanFieldTheory(solved, n, d)
    guesses = theory.phases()
    least_total = min(guess.total for guess in guesses)
    if n * proposals.size > _LARGE or len(proposals) > 256:
        last_hopeful = np.flatnonzero(theory.at(0.85 * least_total).hopeful).max(initial=0)
        proposals = proposals[: 8 * (last_hopeful // 8 + 1)]  # few shapes, so few compilations
    starts = [_starts(guess, proposals, rng) for guess in guesses]

    is_slow = n * proposals.size > _SLOW
    dtype = "float32" if least_total > _FLOAT32_RESOLVES * power else "float64"
    threads = jax_threads(_PARTS, "float64") if is_slow else nullcontext(map)
    rehearsal = partial(compile_chains, len(starts[0].rows), model.readouts.size)
    with compiling_ahead(rehearsal, "float64"), threads as map_parts:
        target = make_target(solved, X, y, dtype)
        target = target._replace(missed=missed, parts=_PARTS if is_slow else 1, map_parts=map_parts)
        phases = [
            refine(target, solved.readouts, theory, guess, start, rng, report)
            for guess, start in zip(guesses, starts, strict=True)
        ]

    if solved.noise_var - model.noise_var > 0.01 * least_total:
        fault = f"noise_var is too small: TAP resolves nothing under {solved.noise_var:.1g}"
        phases = [phase._replace(faults=(*phase.faults, fault)) for phase in phases]
    return Mixture(model, tuple(phases), softmax([phase.log_sum for phase in phases]))


def _starts(guess: Guess, proposals: np.ndarray, rng: np.random.Generator) -> Starts:
    """Return every proposal, and then perturbed copies of the doubtful ones.

    Near a weak feature Phi has several maxima. The number of copies depends on the shape alone, so
    that a sweep shares its compilations.
    """
    count, d = proposals.shape
    certainty = np.abs(guess.log_odds[:count]) / (guess.scatter[:count] + 1e-9)
    doubtful = np.argsort(certainty, kind="stable")[: copied_features(d, count)]
    copied = np.tile(doubtful, len(_NUDGES))
    nudges = np.repeat(_NUDGES, doubtful.size)[:, None]
    noise = nudges * rng.standard_normal((copied.size, d)) / np.sqrt(d)
    copies = unit_rows(unit_rows(proposals[copied]) + noise)
    return Starts(
        rows=np.vstack([proposals, copies]),
        sources=np.append(np.arange(count), copied),
        wanted=np.append(np.ones(count, bool), certainty[copied] < 3),
    )


def _linear_phase(model: KnownPerceptron, X: np.ndarray, y: np.ndarray) -> Phase:
    """Return the exact posterior for a linear activation, which is that of ridge regression."""
    n, d = X.shape
    readouts = model.readouts
    readout_power = readouts @ readouts
    mean, slope = model.activation.hermite[:2]
    intercept = model.intercept + mean * readouts.sum()
    y = y - intercept
    prior_variance = slope**2 * readout_power / d
    ridge = model.noise_var / prior_variance
    if n < d:
        X = X.astype(float)
        values, vectors = eigh(X @ X.T)
        linear = X.T @ (vectors @ (y @ vectors / (values + ridge)))
    else:
        values, vectors = eigh(n * second_moment(X))
        blocks = zip(row_blocks(X, float), row_blocks(y), strict=True)
        correlation = sum((labels @ x for x, labels in blocks), np.zeros(d))
        linear = vectors @ (correlation @ vectors / (values + ridge))
    return Phase(
        candidates=PhaseCandidates.none(d),
        states=np.zeros((1, 0), int),
        free_mean=linear / (slope * readout_power),
        linear=linear,
        intercept=intercept,
        log_odds=np.full(readouts.size, -np.inf),
        variance=prior_variance * (d - values.size + np.sum(ridge / (values + ridge))),
    )
