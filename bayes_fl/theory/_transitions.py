"""The number of samples at which each feature is learned, and that from which it is stable.

With x = log((n/d) / (D + e)), every fixed point lies on the curve

    n/d = D e^x + sum_i snr_i (g(1) - g(q_i)),    log snr_i = x + log v_i^2.

It doubles back wherever fixed points coexist. Choosing the highest free entropy is Maxwell's equal-area
construction in x, which is the isotonic regression of the curve. Feature i is learned at the height of
the flat piece that covers its threshold. For another likelihood the areas are measured in the labels' entropy.
A start at the teacher ends at the largest x for its n, so a spinodal is the curve's least height beyond a feature's x.

The fixed points are those of Nguyen and Barbier (arXiv:2605.10395); this way to find their transitions is our own.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.theory._channel import Branch, Channel
from bayes_fl.theory._noise import Noise, OtherNoise

_STEP = 1e-4  # in x, and so about the relative precision of the result
MAX_SPAN = 60.0  # features this much weaker in log v^2 than the first need over 1e26 d samples
_MOST_TERMS = 100_000  # transitions times learned features, up to which the transitions are solved exactly
_MAX_ROUNDS = 300


class _Curve(NamedTuple):
    x: np.ndarray
    total: np.ndarray  # sum_i snr_i (g(1) - g(q_i)), which is e^x times the error
    places: np.ndarray  # the first index at which each feature is learned, of those within the span


def learning_ratios(channel: Channel, log_weights: np.ndarray, noise: Noise) -> np.ndarray:
    """n/d at each feature's transition, for decreasing `log_weights`; infinite past the span above."""
    from scipy.optimize import isotonic_regression

    x, total, places = _curve(channel.equilibrium, log_weights, noise)
    if isinstance(noise, OtherNoise):
        errors = np.minimum.accumulate(total * np.exp(-x))
        costs = np.append(0, np.cumsum(-np.diff(errors) * np.exp(x[1:] - _STEP / 2)))
        ratios = flattened_slopes(noise.entropy(errors), costs)[places - 1]
    else:
        flattened = isotonic_regression(noise.noise_var * np.exp(x) + total).x
        ratios = (flattened[places - 1] + flattened[places]) / 2
    ratios = _solved_exactly(channel.metastable, log_weights, noise, ratios)
    return np.pad(ratios, (0, log_weights.size - ratios.size), constant_values=np.inf)


def spinodal_ratios(channel: Channel, log_weights: np.ndarray, noise: Noise) -> np.ndarray:
    """n/d from which each feature is stable; infinite past the span above."""
    x, total, places = _curve(channel.metastable, log_weights, noise)
    heights = np.exp(x) * noise(np.maximum(total, 0) * np.exp(-x))
    ratios = np.minimum.accumulate(heights[::-1])[::-1][places]
    return np.pad(ratios, (0, log_weights.size - ratios.size), constant_values=np.inf)


def _solved_exactly(branch: Branch, log_weights: np.ndarray, noise: Noise, rough: np.ndarray) -> np.ndarray:
    """The first transitions without the grid's error: where the states before and after each have equal F."""
    after = np.flatnonzero(np.diff(rough, append=np.inf) > 0) + 1  # the number of features that are then learned
    after = after[after * np.arange(1, after.size + 1) <= _MOST_TERMS]
    if not after.size:
        return rough
    widths = np.stack([np.append(0, after[:-1]), after])
    learned = np.arange(after[-1]) < widths[..., None]  # (side, transition, feature)
    unlearned = branch.power * np.append(np.cumsum(np.exp(log_weights[::-1]))[::-1], 0)[widths]
    log_weights = log_weights[: after[-1]]
    start = ratios = rough[after - 1]
    errors = unlearned
    with np.errstate(all="ignore"):  # a step in the error can be lost to rounding
        for _ in range(_MAX_ROUNDS):
            log_snr = log_weights + np.log(ratios / noise(errors))[..., None]
            before = errors
            errors = unlearned + np.sum(np.exp(log_weights + branch.log_error(log_snr)), axis=2, where=learned)
            gains = np.sum(branch.entropy(log_snr), axis=2, where=learned)
            entropies = noise.entropy(errors)
            equal_at = (gains[0] - gains[1]) / (entropies[0] - entropies[1])
            ratios = np.where(np.abs(equal_at / start - 1) < 10 * _STEP, equal_at, start)
            if np.allclose(errors, before, rtol=1e-11, atol=0):
                break
    return np.maximum.accumulate(np.append(np.repeat(ratios, widths[1] - widths[0]), rough[after[-1] :]))


def flattened_slopes(entropies: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For states of falling entropy, the n at which the least of n entropy + cost passes from each to a later one."""
    from scipy.optimize import isotonic_regression

    falls = -np.diff(entropies)
    steps = np.flatnonzero(falls > 1e-12 * entropies[1:])
    slopes = isotonic_regression(np.diff(costs)[steps] / falls[steps], weights=falls[steps]).x
    return np.interp(np.arange(falls.size), steps, slopes)


def _curve(branch: Branch, log_weights: np.ndarray, noise: Noise) -> _Curve:
    thresholds = branch.log_snr[0] - log_weights
    thresholds = thresholds[thresholds <= thresholds[0] + MAX_SPAN]
    margin = np.log(noise(branch.power) / noise(0.0)) + 0.01  # no flat piece is longer, since 0 <= e <= g(1)
    origin = thresholds[0] - margin
    x = origin + _STEP * np.arange(int((thresholds[-1] + margin - origin) / _STEP) + 2)

    # The sum over features is a convolution of one feature's term with the thresholds' histogram.
    places = np.rint((thresholds - origin) / _STEP).astype(int)
    log_snr = branch.log_snr[0] + _STEP * (np.arange(-x.size, x.size) + 0.5)
    term = np.exp(log_snr + branch.log_error(log_snr))
    size = 1 << (2 * x.size).bit_length()
    total = np.fft.irfft(np.fft.rfft(np.bincount(places), size) * np.fft.rfft(term, size), size)
    return _Curve(x + _STEP / 2, total[x.size : 2 * x.size], places)
