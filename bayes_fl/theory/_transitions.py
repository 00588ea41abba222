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
_MOST_TERMS = (
    100_000  # transitions times learned features, up to which the transitions are solved exactly
)
_MAX_ROUNDS = 300


class _Curve(NamedTuple):
    x: np.ndarray
    errors: np.ndarray
    places: np.ndarray  # the first index at which each feature is learned, of those within the span


def learning_ratios(channel: Channel, log_weights: np.ndarray, noise: Noise) -> np.ndarray:
    """n/d at each feature's transition, for decreasing `log_weights`; infinite past the span above."""
    from scipy.optimize import isotonic_regression

    x, errors, places = _curve(channel.equilibrium, log_weights, noise)
    if isinstance(noise, OtherNoise):
        errors = np.minimum.accumulate(errors)
        costs = np.append(0, np.cumsum(-np.diff(errors) * np.exp(x[1:] - _STEP / 2)))
        ratios = flattened_slopes(noise.entropy(errors), costs)[places - 1]
    else:
        flattened = isotonic_regression(np.exp(x) * noise(errors)).x
        ratios = (flattened[places - 1] + flattened[places]) / 2
    ratios = _solved_exactly(channel.metastable, log_weights, noise, ratios)
    return np.pad(ratios, (0, log_weights.size - ratios.size), constant_values=np.inf)


def spinodal_ratios(channel: Channel, log_weights: np.ndarray, noise: Noise) -> np.ndarray:
    """n/d from which each feature is stable; infinite past the span above."""
    x, errors, places = _curve(channel.metastable, log_weights, noise)
    heights = np.exp(x) * noise(errors)
    ratios = np.minimum.accumulate(heights[::-1])[::-1][places]
    return np.pad(ratios, (0, log_weights.size - ratios.size), constant_values=np.inf)


def _solved_exactly(
    branch: Branch, log_weights: np.ndarray, noise: Noise, rough: np.ndarray
) -> np.ndarray:
    """The first transitions without the grid's error: where the states before and after each have equal F."""
    after = (
        np.flatnonzero(np.diff(rough, append=np.inf) > 0) + 1
    )  # the number of features that are then learned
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
            errors = unlearned + np.sum(
                np.exp(log_weights + branch.log_error(log_snr)), axis=2, where=learned
            )
            gains = np.sum(branch.entropy(log_snr), axis=2, where=learned)
            entropies = noise.entropy(errors)
            equal_at = (gains[0] - gains[1]) / (entropies[0] - entropies[1])
            ratios = np.where(np.abs(equal_at / start - 1) < 10 * _STEP, equal_at, start)
            if np.allclose(errors, before, rtol=1e-11, atol=0):
                break
    return np.maximum.accumulate(
        np.append(np.repeat(ratios, widths[1] - widths[0]), rough[after[-1] :])
    )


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
    margin = (
        np.log(noise(branch.power) / noise(0.0)) + 0.01
    )  # no flat piece is longer, since 0 <= e <= g(1)
    origin = thresholds[0] - margin
    x = origin + _STEP * np.arange(int((thresholds[-1] + margin - origin) / _STEP) + 2)

    places = np.rint((thresholds - origin) / _STEP).astype(int)
    middles = x + _STEP / 2

    # The unlearned features are summed apart: their snr_i spans more digits than a Fourier transform keeps.
    weights = np.bincount(places, np.exp(log_weights[: places.size]), x.size + 1)
    unlearned = branch.power * np.cumsum(weights[::-1])[::-1][1:]
    return _Curve(
        middles, unlearned + _learned_sums(branch, places, x.size) * np.exp(-middles), places
    )


def _learned_sums(branch: Branch, places: np.ndarray, size: int) -> np.ndarray:
    """The sum of snr_i (g(1) - g(q_i)) over the learned features, at each of the curve's `size` points.

    It is a convolution of one feature's term with the histogram of the `places` at which they are learned.
    """
    from scipy.fft import next_fast_len

    first = places[0]
    log_snr = branch.log_snr[0] + _STEP * (np.arange(size - first) + 0.5)
    term = np.exp(log_snr + branch.log_error(log_snr))
    counts = np.bincount(places - first)
    length = next_fast_len(term.size + counts.size, real=True)
    sums = np.fft.irfft(np.fft.rfft(counts, length) * np.fft.rfft(term, length), length)
    return np.pad(sums[: term.size], (first, 0))
