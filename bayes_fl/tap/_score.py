"""A mixture of states against the teacher: its error, an interval for the optimum, its features.

The error of the mixture's mean is exact. `Corrections` take it to that of the exact posterior mean,
and the standard errors of `_calibration.py`, with the `Departures`, give the interval.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, softmax, stdtr

from bayes_fl.model import Activation, Expansion, Network, expand, inner, nonlinear_inner
from bayes_fl.numerics import quadrature, unit_rows
from bayes_fl.tap import _calibration as fitted
from bayes_fl.tap._mixture import Mixture, Phase, counted_log_odds
from bayes_fl.teacher import FOUND_IN_DRAW

_QUANTILE = 1.645  # standard deviations on each side of a 90% interval
_RESOLVED = 1e-3  # a probability this near 0 or 1 is not resolved by counting
_FEWEST_HELD = 7.0  # features in the calibration; the correction is not extrapolated to fewer
_STRAY = 0.5  # the cosine with every feature, below which a direction is none of them
_SUSPECT = 0.7  # the probability from which a stray direction is suspect, and wholly so at 1
_MOST_STRAY = 0.5  # of the error
_MOST_AMPLIFIED = 3.0
_HIGH_DEGREE = 8


class Corrections(NamedTuple):
    """Two ways in which, with few samples, the states' mean is worse than the exact mean.

    Each is a share of the error, and is to be taken off it.

    Attributes:
        leaning: Rows that hold nothing still lean towards the features just below threshold, and
            TAP's mean leaves that out.
        strays: TAP can be sure of a direction that is in none of the teacher's rows. The teacher
            is a draw from the posterior, so such a direction is seldom as probable as it seems,
            and the search meets it only by luck. The interval reaches up to the error with it.
    """

    leaning: float = 0.0
    strays: float = 0.0


class Departures(NamedTuple):
    """Four ways in which an instance departs from what TAP assumes, until all is learned well.

    Each is a standard error, relative to the error.

    Attributes:
        tails: TAP takes the unlearned features for Gaussian noise. A few features of a
            heavy-tailed activation, such as He3, give outliers instead, and TAP holds false
            directions to fit them.
        roughness: TAP weighs a feature along one ray. The high degrees of a steep activation split
            a weak feature's posterior into many narrow maxima, most of which lie off that ray.
        collective: Where many features are in doubt and each helps the others, a small error in
            their odds moves all of them at once. A linear part, which pins the sum of the rows,
            couples them most strongly.
        crowding: TAP takes the errors of the rows to be independent. Where nearly all features are
            learned, but only loosely, they are not, unless the rows are orthogonal.
    """

    tails: float = 0.0
    roughness: float = 0.0
    collective: float = 0.0
    crowding: float = 0.0


class ErrorBudget(NamedTuple):
    """The error of a mixture's mean, and variances that are relative to its square."""

    error: float
    lowest: float  # at any plausible weights of the phases
    highest: float
    of_phases: np.ndarray  # the error of each one's own mean
    between_states: float = 0.0  # the variance that comes from the weights of the states
    within_states: float = 0.0
    corrections: Corrections = Corrections()
    departures: Departures = Departures()

    def estimate(self) -> tuple[float, tuple[float, float]]:
        """Return an estimate of the error of the exact posterior mean, and its 90% interval."""
        with_strays = 1 - self.corrections.leaning
        without = with_strays * (1 - self.corrections.strays)
        variance = self.between_states + self.within_states
        interval = interval_90(without * self.lowest, with_strays * self.highest, variance)
        return without * self.error, interval


class FeatureScores(NamedTuple):
    """The log odds that a draw holds each feature, its overlap, and the median phase's count."""

    log_odds: np.ndarray
    overlaps: np.ndarray
    k_c: int


def score_error(mixture: Mixture, teacher: Network, n: int) -> tuple[float, tuple[float, float]]:
    """Return an estimate of the error of the exact posterior mean, and its 90% interval."""
    return error_budget(mixture, teacher, n).estimate()


def interval_90(lowest: float, highest: float, relative_variance: float) -> tuple[float, float]:
    """Return a 90% interval for a positive quantity that lies between these ends."""
    widening = float(np.exp(min(_QUANTILE * np.sqrt(relative_variance), 5)))
    return float(lowest / widening), float(highest * widening)


def error_budget(mixture: Mixture, teacher: Network, n: int) -> ErrorBudget:
    """Return the error of the mixture's mean after n samples, and all that is uncertain in it."""
    _, phases, weights = mixture
    truth = expand(teacher)
    power = nonlinear_inner(truth, truth)[0]
    gram = _residual_gram([mixture.expand(phase) for phase in phases], truth, power)
    error = max(float(weights @ gram @ weights), 0.0)
    if not phases[0].candidates.held.size:  # a linear activation, for which the mean is exact
        return ErrorBudget(error, lowest=error, highest=error, of_phases=np.array([error]))

    doubts = []
    corrections = []
    departed = []
    for phase, own_error in zip(phases, np.diag(gram), strict=True):
        doubts.append(_doubt(mixture, phase, truth))
        corrections.append(_corrections(mixture, phase, truth, own_error))
        log_odds, _ = _phase_features(mixture, phase, teacher)
        departed.append(departures(mixture, phase, expit(log_odds)))
    leaning, strays = (weights @ np.array(corrections)).tolist()
    mean_departures = Departures(*(weights @ np.array(departed)).tolist())

    within = fitted.WITHIN_STATES**2 / n
    between = (
        weights @ doubts / max(error, 1e-15 * power) ** 2
        + within * (fitted.SMALL_D / teacher.rows.shape[1]) ** 2
        + (fitted.LEANING_ERROR * leaning) ** 2
        + sum(size**2 for size in mean_departures)
    )
    errors = [max(other @ gram @ other, 0) for other in _plausible_weights(phases)]
    return ErrorBudget(
        error=error,
        lowest=float(min(errors)),
        highest=float(max(errors)),
        of_phases=np.diag(gram),
        between_states=float(between),
        within_states=within,
        corrections=Corrections(leaning, min(strays, _MOST_STRAY)),
        departures=mean_departures,
    )


def _residual_gram(means: list[Expansion], truth: Expansion, power: float) -> np.ndarray:
    """Return E (a - truth)(b - truth) for all pairs of `means`, given truth's nonlinear `power`."""
    products = np.array([[nonlinear_inner(a, b)[0] for b in means] for a in means])
    aligned = [nonlinear_inner(mean, truth)[0] for mean in means]
    affine = np.array([np.append(a.mean - truth.mean, a.linear - truth.linear) for a in means])
    return products - np.add.outer(aligned, aligned) + power + affine @ affine.T


def _plausible_weights(phases: tuple[Phase, ...]) -> list[np.ndarray]:
    """Return the extreme weights of the phases. They differ in many features, whose errors add."""
    differing = np.ptp([phase.candidates.held @ phase.candidates.cosines**6 for phase in phases])
    slack = _QUANTILE * fitted.LOG_ODDS * np.sqrt(differing) + differing / 2
    log_sums = np.array([phase.log_sum for phase in phases])
    tilts = product((-slack / 2, slack / 2), repeat=len(phases))
    return [softmax(log_sums + tilt) for tilt in tilts]


def _doubt(mixture: Mixture, phase: Phase, truth: Expansion) -> float:
    """Return the variance of the error that comes from candidates whose state is in doubt."""
    held = phase.candidates.held
    whole = mixture.expand(phase, np.ones_like(held))
    series = whole.series[0]
    cosines = whole.directions[0] @ truth.directions[0].T
    powers = np.sum(series**2, axis=1)
    aligned = sum(
        series[:, degree - 2] * (cosines**degree @ truth.series[0, :, degree - 2])
        for degree in range(2, 16)
    )
    by_held = 2 * (held * powers - aligned)  # the derivative of the error
    variances = held * (1 - held)
    by_log_odds = variances * by_held
    # An error that all the log odds share is amplified, since each learned feature helps the rest.
    draws = 1.0 * (phase.states < mixture.model.readouts.size)
    by_all_log_odds = np.cov(draws @ by_held, draws.sum(axis=1))[0, 1]
    return float(
        fitted.LOG_ODDS**2 * by_log_odds @ by_log_odds
        + (fitted.SHARED * by_all_log_odds) ** 2
        + (fitted.UNSEEN * variances @ powers) ** 2
    )


def amplification(mixture: Mixture, phase: Phase) -> float:
    """Return how much more, relatively, the error changes than the unexplained power does.

    The rest of the error is about proportional to the residual noise, of which the error is
    itself a part.
    """
    noise_var = mixture.model.noise_var
    ratio = (noise_var + phase.variance) / (noise_var + _unlearned_power(mixture, phase))
    return min(ratio, _MOST_AMPLIFIED) - 1


def _unlearned_power(mixture: Mixture, phase: Phase) -> float:
    """Return the nonlinear power of the rows that hold nothing, a part of the phase's variance."""
    power = np.sum(mixture.model.activation.hermite[2:] ** 2)
    return float(min(_free_readouts(mixture, phase) * power, phase.variance))


def _free_readouts(mixture: Mixture, phase: Phase) -> float:
    """Return the sum of the squared readouts of the rows that hold nothing."""
    readouts = mixture.model.readouts
    return max(readouts @ readouts - phase.candidates.held @ phase.candidates.readout_squares, 0)


def _corrections(mixture: Mixture, phase: Phase, truth: Expansion, error: float) -> Corrections:
    if not error > 0:
        return Corrections()
    return Corrections(_leaning(mixture, phase), _stray_error(mixture, phase, truth) / error)


def _leaning(mixture: Mixture, phase: Phase) -> float:
    """Return the share of the error that the free rows' leaning would take off.

    The form is empirical. It goes as the unlearned share of the error over the number of features
    held, and is 0 if no feature is near its threshold. Most of it needs a linear part, which turns
    those rows towards the sum of the unlearned features.
    """
    held = phase.candidates.held
    near_threshold = min(held @ (1 - held), 1.0)
    unlearned_share = _unlearned_power(mixture, phase) / max(phase.variance, 1e-300)
    firmly_held = max(held @ held, _FEWEST_HELD)
    known_share = _free_readouts(mixture, phase) * (phase.free_mean @ phase.free_mean)  # of the sum
    guidance = np.clip(2 * known_share, fitted.LEANING_UNGUIDED, 1)
    return fitted.LEANING * guidance * near_threshold * unlearned_share / firmly_held


def _stray_error(mixture: Mixture, phase: Phase, truth: Expansion) -> float:
    """Return the error that comes from sure directions that are in none of the teacher's rows."""
    found = phase.candidates
    is_stray = np.abs(found.directions @ truth.directions[0].T).max(axis=1) < _STRAY
    suspicion = is_stray * np.clip((found.held - _SUSPECT) / (1 - _SUSPECT), 0, 1)
    if not suspicion.any():
        return 0.0

    def error_less_a_constant(held: np.ndarray) -> float:
        mean = mixture.expand(phase, held)
        return float((inner(mean, mean) - 2 * inner(mean, truth))[0])

    direct = error_less_a_constant(found.held) - error_less_a_constant(found.held * (1 - suspicion))
    return max(direct, 0) * (1 + amplification(mixture, phase))


def departures(mixture: Mixture, phase: Phase, probabilities: np.ndarray) -> Departures:
    """Return the departures of a phase that holds the teacher's features this probably."""
    if not phase.variance > 0:
        return Departures()
    model = mixture.model
    hermite = model.activation.hermite
    power, fourth_cumulant = _nonlinear_cumulants(model.activation)
    squares = model.readouts**2
    unlearned = 1 - probabilities

    residual_variance = model.noise_var + phase.variance
    kurtosis = fourth_cumulant * (unlearned @ squares**2) / residual_variance**2

    shares = power * squares / phase.variance  # of the error, for a feature that is not learned
    unlearned_share = min(unlearned @ shares, 1.0)
    high_share = 1 - np.sum(hermite[2:_HIGH_DEGREE] ** 2) / power

    doubtful_share = (probabilities * unlearned) @ shares
    linear_share = hermite[1] ** 2 / (hermite[1] ** 2 + power)
    guidance = np.clip(2 * linear_share, fitted.LEANING_UNGUIDED, 1)
    coupling = doubtful_share * amplification(mixture, phase) * guidance
    return Departures(
        tails=fitted.TAILS * np.sqrt(abs(kurtosis)),
        roughness=fitted.ROUGHNESS * max(high_share - fitted.SMOOTH_SHARE, 0) * unlearned_share,
        collective=fitted.COLLECTIVE * coupling**2,
        crowding=fitted.CROWDING * _crowding(mixture, phase),
    )


def _crowding(mixture: Mixture, phase: Phase) -> float:
    """Return how much of the firmly held rows is left open and overlaps others, amplified, over d.

    It fades quickly if some features are unlearned, since their doubt then covers it.
    """
    found = phase.candidates
    d = found.directions.shape[1]
    firmly_held = found.held**4
    shares = firmly_held * found.readout_squares / np.sum(mixture.model.readouts**2)
    squared_cosines = (found.directions @ found.directions.T) ** 2
    np.fill_diagonal(squared_cosines, 0)
    overlapping = squared_cosines @ firmly_held
    left_open = 1 - found.cosines**2
    crowded = shares @ (left_open * overlapping)
    return amplification(mixture, phase) * crowded * shares.sum() ** 3 / d


def _nonlinear_cumulants(activation: Activation) -> tuple[float, float]:
    """Return the second and fourth cumulants of s(z) - c_0 - c_1 z, for a standard normal z."""
    z, weights = quadrature(0.01)
    mean, slope = activation.hermite[:2]
    nonlinear = activation(z) - mean - slope * z
    variance = weights @ nonlinear**2
    return variance, weights @ nonlinear**4 - 3 * variance**2


def score_features(mixture: Mixture, teacher: Network) -> FeatureScores:
    """Return how the teacher's features are held: by a row whose cosine with one is above 0.5."""
    of_phases = [_phase_features(mixture, phase, teacher) for phase in mixture.phases]
    log_odds, overlaps = np.stack(of_phases, axis=1)  # each of shape (phase, feature)
    log_sums = np.array([phase.log_sum for phase in mixture.phases])[:, None]
    log_held = np.logaddexp.reduce(log_sums - np.logaddexp(0, -log_odds))
    log_not_held = np.logaddexp.reduce(log_sums - np.logaddexp(0, log_odds))
    counts = expit(log_odds).sum(axis=1)
    median = np.quantile(counts, 0.5, weights=mixture.weights, method="inverted_cdf")
    return FeatureScores(log_held - log_not_held, mixture.weights @ overlaps, int(np.round(median)))


def held_by_chance(d: int, rows: float) -> float:
    """Return the probability that one of this many random rows holds a given feature."""
    chance = stdtr(d - 1, -FOUND_IN_DRAW * np.sqrt((d - 1) / (1 - FOUND_IN_DRAW**2)))
    return float(1 - (1 - chance) ** max(rows, 0))


def _phase_features(
    mixture: Mixture, phase: Phase, teacher: Network
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log odds that each of the teacher's features is held, and its overlap."""
    found = phase.candidates
    features = unit_rows(teacher.rows)
    k, d = features.shape

    # A row that holds a candidate holds one feature at most: the nearest.
    cosines = np.minimum(np.abs(found.directions @ features.T), 1)
    nearest = cosines.argmax(axis=1)
    cosine = cosines.max(axis=1)
    u = found.cosines
    spread = np.sqrt((1 - u**2) * (1 - cosine**2) / d + cosine**2 * found.cosine_variances + 1e-12)
    held = np.bincount(nearest, found.held * ndtr((u * cosine - FOUND_IN_DRAW) / spread), k)
    occupied = np.bincount(nearest, found.held, k)
    overlaps = np.bincount(nearest, found.held * u * cosine, k) / np.maximum(occupied, 1)

    # Otherwise the feature's own row is free, and only the linear part draws it to the feature.
    readouts = mixture.model.readouts
    free = np.maximum(1 - occupied, 0)
    drawn = np.clip(readouts * (features @ phase.free_mean), -1, 1)
    free_variances = np.maximum(1 - readouts**2 * (phase.free_mean @ phase.free_mean), 0.01)
    z = (drawn - FOUND_IN_DRAW) / np.sqrt(free_variances / d)
    held = held + free * ndtr(z)

    # At small d, any other free row can also pass the feature by chance.
    by_chance = held_by_chance(d, readouts.size - found.held.sum() - 1)
    held = 1 - (1 - np.minimum(held, 1)) * (1 - by_chance)
    estimates = np.logaddexp(phase.log_odds, log_ndtr(z) - log_ndtr(-z))
    return counted_log_odds(held, _RESOLVED, estimates), overlaps + free * drawn
