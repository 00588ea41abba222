"""A mixture of states against the teacher: its error, an interval for the exact posterior's, and its features."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtr, softmax, stdtr

from bayes_fl.model import Expansion, Network, expand, nonlinear_inner
from bayes_fl.numerics import unit_rows
from bayes_fl.tap._calibration import (
    LEANING_ERROR,
    LOG_ODDS,
    SHARED,
    SMALL_D,
    UNSEEN,
    WITHIN_STATES,
)
from bayes_fl.tap._corrections import Corrections, corrections
from bayes_fl.tap._departures import Departures, departures
from bayes_fl.tap._mixture import Mixture, Phase
from bayes_fl.teacher import FOUND_IN_DRAW

_QUANTILE = 1.645
_MOST_STRAY = 0.5  # of the error
_SURE = 1e-3  # a probability this near 0 or 1 is not resolved by counting


class Features(NamedTuple):
    log_odds: np.ndarray
    overlaps: np.ndarray
    k_c: int


class ErrorBudget(NamedTuple):
    """The error of a mixture's mean, and what is uncertain in it. The variances are relative to its square."""

    error: float
    lowest: float  # at any plausible weights of the phases
    highest: float
    of_phases: np.ndarray  # the error of each one's own mean
    between_states: float  # the variance that comes from the weights of the states
    within_states: float
    corrections: Corrections = Corrections(0.0, 0.0)
    departures: Departures = Departures()


def error_budget(mixture: Mixture, teacher: Network, n: int) -> ErrorBudget:
    target, means = expand(teacher), [mixture.expand(phase) for phase in mixture.phases]
    aligned, power = (
        [nonlinear_inner(mean, target)[0] for mean in means],
        nonlinear_inner(target, target)[0],
    )
    low = np.array(
        [np.append(mean.mean - target.mean, mean.linear - target.linear) for mean in means]
    )
    gram = np.array([[nonlinear_inner(a, b)[0] for b in means] for a in means])
    gram = gram - np.add.outer(aligned, aligned) + power + low @ low.T  # of the phases' residuals
    weights = mixture.weights
    error = max(float(weights @ gram @ weights), 0.0)
    if not mixture.phases[
        0
    ].candidates.held.size:  # a linear activation, for which the mean is exact
        return ErrorBudget(error, error, error, np.array([error]), 0.0, 0.0)

    doubt = (
        weights
        @ [_doubt(mixture, phase, target) for phase in mixture.phases]
        / max(error, 1e-15 * power) ** 2
    )
    within = WITHIN_STATES**2 / n
    # Two phases differ in many features, and the errors of their log odds add up.
    counts = np.array(
        [phase.candidates.held @ phase.candidates.cosines**6 for phase in mixture.phases]
    )
    slack = _QUANTILE * LOG_ODDS * np.sqrt(np.ptp(counts)) + np.ptp(counts) / 2
    sums = np.array([phase.log_sum for phase in mixture.phases])
    tilted = [
        softmax(sums + slack * np.array(signs)) for signs in product((-0.5, 0.5), repeat=len(sums))
    ]
    errors = np.maximum([other @ gram @ other for other in tilted], 0)
    of_each = [
        corrections(mixture, phase, target, gram[i, i]) for i, phase in enumerate(mixture.phases)
    ]
    leaning, strays = (weights @ np.array(of_each)).tolist()
    between = float(
        doubt + within * (SMALL_D / teacher.rows.shape[1]) ** 2 + (LEANING_ERROR * leaning) ** 2
    )
    departed = _departures(mixture, teacher)
    return ErrorBudget(
        error=error,
        lowest=float(errors.min()),
        highest=float(errors.max()),
        of_phases=np.diag(gram),
        between_states=between + sum(size**2 for size in departed),
        within_states=within,
        corrections=Corrections(leaning, min(strays, _MOST_STRAY)),
        departures=departed,
    )


def _departures(mixture: Mixture, teacher: Network) -> Departures:
    """Return the mean over the phases of their departures from what TAP assumes."""
    features = unit_rows(teacher.rows)
    of_each = [
        departures(mixture, phase, expit(_features(mixture, phase, features)[0]))
        for phase in mixture.phases
    ]
    return Departures(*(mixture.weights @ np.array(of_each)).tolist())


def interval_90(lowest: float, highest: float, relative_variance: float) -> tuple[float, float]:
    """A 90% interval for a positive quantity."""
    widening = float(np.exp(min(_QUANTILE * np.sqrt(relative_variance), 5)))
    return float(lowest / widening), float(highest * widening)


def score_error(mixture: Mixture, teacher: Network, n: int) -> tuple[float, tuple[float, float]]:
    """An estimate of the error of the exact posterior mean, and its 90% interval."""
    budget = error_budget(mixture, teacher, n)
    with_strays = 1 - budget.corrections.leaning
    without = with_strays * (1 - budget.corrections.strays)
    variance = budget.between_states + budget.within_states
    return without * budget.error, interval_90(
        without * budget.lowest, with_strays * budget.highest, variance
    )


def _doubt(mixture: Mixture, phase: Phase, target: Expansion) -> float:
    """The variance of the error that comes from candidates whose state is in doubt."""
    held = phase.candidates.held
    whole = mixture.expand(phase, np.ones_like(held))
    own, cosines = whole.series[0], whole.directions[0] @ target.directions[0].T
    powers, aligned = np.sum(own**2, axis=1), np.zeros(held.size)
    for degree in range(2, 16):
        aligned += own[:, degree - 2] * (cosines**degree @ target.series[0, :, degree - 2])
    variances = held * (1 - held)
    slopes = 2 * variances * (held * powers - aligned)  # of the error in each one's log odds
    # An error that all the log odds share is amplified, since each feature that is learned helps the others.
    draws = 1.0 * (phase.states < mixture.model.readouts.size)
    together = np.cov(draws @ (2 * (held * powers - aligned)), draws.sum(axis=1))[0, 1]
    return float(
        LOG_ODDS**2 * slopes @ slopes
        + (SHARED * together) ** 2
        + (UNSEEN * variances @ powers) ** 2
    )


def score_features(mixture: Mixture, teacher: Network) -> Features:
    """As in `measure_width`, a draw holds a feature if one of its rows has a cosine above 0.5 with it."""
    each = [_features(mixture, phase, unit_rows(teacher.rows)) for phase in mixture.phases]
    odds, overlaps = (np.array(part) for part in zip(*each, strict=True))
    sums = np.array([phase.log_sum for phase in mixture.phases])[:, None]
    log_odds = np.subtract(
        *(np.logaddexp.reduce(sums - np.logaddexp(0, -sign * odds)) for sign in (1, -1))
    )
    counts = expit(odds).sum(axis=1)
    order = np.argsort(counts)
    median = counts[order[np.searchsorted(np.cumsum(mixture.weights[order]), 0.5)]]
    return Features(log_odds, mixture.weights @ overlaps, round(median))


def held_by_chance(d: int, rows: float) -> float:
    """The probability that one of this many random rows holds a given feature."""
    chance = stdtr(d - 1, -FOUND_IN_DRAW * np.sqrt((d - 1) / (1 - FOUND_IN_DRAW**2)))
    return float(1 - (1 - chance) ** max(rows, 0))


def _features(
    mixture: Mixture, phase: Phase, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    found, d = phase.candidates, features.shape[1]
    cosines = np.minimum(np.abs(found.directions @ features.T), 1)
    # A row holds one feature at most: the nearest.
    nearest = cosines.argmax(axis=1)
    cosine, u = cosines.max(axis=1), found.cosines
    spread = np.sqrt((1 - u**2) * (1 - cosine**2) / d + cosine**2 * found.cosine_variances + 1e-12)
    chances = found.held * ndtr((u * cosine - FOUND_IN_DRAW) / spread)
    held, occupied, overlaps = (
        np.bincount(nearest, values, len(features)).astype(float)
        for values in (chances, found.held, found.held * u * cosine)
    )
    overlaps, free = overlaps / np.maximum(occupied, 1), np.maximum(1 - occupied, 0)

    # Otherwise the feature's own row is free, and only the linear part draws it towards the feature.
    v = mixture.model.readouts
    drawn = np.clip(v * (features @ phase.free_mean), -1, 1)
    z = (drawn - FOUND_IN_DRAW) / np.sqrt(
        np.maximum(1 - v**2 * (phase.free_mean @ phase.free_mean), 0.01) / d
    )
    held = held + free * ndtr(z)
    # At small d, any free row can also pass the feature by chance.
    held = 1 - (1 - np.minimum(held, 1)) * (1 - held_by_chance(d, v.size - found.held.sum() - 1))
    counted = logit(np.clip(held, _SURE, 1 - _SURE))
    direct = np.logaddexp(phase.log_odds, log_ndtr(z) - log_ndtr(-z))
    log_odds = np.clip(
        direct,
        np.where(held < _SURE, -np.inf, counted),
        np.where(held > 1 - _SURE, np.inf, counted),
    )
    return log_odds, overlaps + free * drawn
