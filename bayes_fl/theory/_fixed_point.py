"""The features of an activation with c_2 = 0, coupled through the error e that they leave.

With the readouts v_i, the noise variance D, and g and q_i as in `_channel.py`,

    snr_i = (n/d) v_i^2 / (D + e),    e = sum_i v_i^2 (g(1) - g(q_i)).

Another likelihood has its own `Noise` in place of D + e. The right side, as a map of e, never
decreases, and jumps up where a feature is lost. After Nguyen and Barbier (arXiv:2605.10395).

The transitions are found in a way of our own. With x = log((n/d) / (D + e)), every fixed point lies
on the curve

    n/d = D e^x + sum_i snr_i (g(1) - g(q_i)),    log snr_i = x + log v_i^2.

It doubles back wherever fixed points coexist. Choosing the highest free entropy is Maxwell's
equal-area construction in x, which is the isotonic regression of the curve. Feature i is learned at
the height of the flat piece that covers its threshold. For another likelihood the areas are
measured in the labels' entropy. A start at the teacher ends at the largest x for its n, so a
spinodal is the curve's least height beyond a feature's x.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_fl.theory._channel import Branch, Channel, later_minima
from bayes_fl.theory._noise import Noise, OtherNoise

MAX_SPAN = 60.0  # features this much weaker in log v^2 than the first need over 1e26 d samples

# The ratios of an interval's ends within which the map is taken to have one root at most.
_FINE = 1.001
_COARSE = 1.1  # where the map is proportional to e, as it is for n = k d with almost no noise
_PROPORTIONAL = 1e-5  # the most by which update(e) / e then differs between the ends

_STEP = 1e-4  # in x, and so about the relative precision of a transition
_MOST_TERMS = 100_000  # transitions times learned features, up to which they are solved exactly
_MAX_ROUNDS = 300


@dataclass(frozen=True)
class Equations:
    """The equations at one n, with every feature on one branch."""

    branch: Branch
    log_weights: np.ndarray  # log v_i^2 of the nonzero readouts
    samples_per_dimension: float
    noise: Noise

    def log_snr(self, error: float) -> np.ndarray:
        return self.log_weights + np.log(self.samples_per_dimension / self.noise(error))

    def errors(self, error: float) -> np.ndarray:
        """Return each feature's share of the error that results if the others leave `error`."""
        return np.exp(self.log_weights + self.branch.log_error(self.log_snr(error)))

    def update(self, error: float) -> float:
        return float(self.errors(error).sum())

    def width(self, error: float) -> int:
        """Return the number of learned features."""
        return int(self.branch.learned(self.log_snr(error)).sum())

    def free_entropy(self, error: float) -> float:
        """Return F = -(n/2d) log(D + e) - sum_i cost_i / 2, up to a constant."""
        fit = -self.samples_per_dimension * self.noise.entropy(error)
        return float(fit + self.branch.entropy(self.log_snr(error)).sum()) / 2

    def optimum(self) -> float:
        """Return the error at the fixed point of highest free entropy."""
        return max(self.fixed_points(), key=self.free_entropy)

    def fixed_points(self) -> list[float]:
        """Return every stable fixed point, in increasing order.

        Those in [a, b] lie in [update(a), update(b)], so halving and discarding misses none. A
        change of update(e) - e from positive to negative is a true root, because the jumps go the
        other way.
        """
        found = []
        pending = [(self.update(0.0) * (1 - 1e-9), self.branch.power * (1 + 1e-9))]
        while pending:
            a, b = pending.pop()
            low = self.update(a)
            high = self.update(b)
            if low > b or high < a:
                continue
            narrow = _COARSE if abs(high / b - low / a) < _PROPORTIONAL else _FINE
            may_hold_several = b > a * narrow or self.width(a) != self.width(b)
            if may_hold_several and b > a * (1 + 1e-9):
                middle = np.sqrt(a) * np.sqrt(b)
                pending += [(middle, b), (a, middle)]
            elif low >= a and high <= b:
                found.append(self._bisect(a, b))
        return found

    def _bisect(self, a: float, b: float) -> float:
        while b > a * (1 + 1e-12):
            middle = (a + b) / 2
            if self.update(middle) >= middle:
                a = middle
            else:
                b = middle
        return a


def thresholds(channel: Channel, log_weights: np.ndarray, d: int, noise: Noise) -> np.ndarray:
    """Return the n at which each feature within `MAX_SPAN` is learned, the strongest first."""
    from scipy.optimize import isotonic_regression

    x, errors, places = _curve(channel.equilibrium, log_weights, noise)
    if isinstance(noise, OtherNoise):
        errors = np.minimum.accumulate(errors)
        costs = np.append(0, np.cumsum(-np.diff(errors) * np.exp(x[1:] - _STEP / 2)))
        ratios = flattened_slopes(noise.entropy(errors), costs)[places - 1]
    else:
        flattened = isotonic_regression(np.exp(x) * noise(errors)).x
        ratios = (flattened[places - 1] + flattened[places]) / 2
    return d * _solved_exactly(channel.metastable, log_weights, noise, ratios)


def spinodals(channel: Channel, log_weights: np.ndarray, d: int, noise: Noise) -> np.ndarray:
    """Return the n from which each feature within `MAX_SPAN` is stable."""
    x, errors, places = _curve(channel.metastable, log_weights, noise)
    return d * later_minima(np.exp(x) * noise(errors))[places]


def flattened_slopes(entropies: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the n at which the least of n entropy + cost passes from each state to a later one.

    The states' entropies must not rise.
    """
    from scipy.optimize import isotonic_regression

    falls = -np.diff(entropies)
    steps = np.flatnonzero(falls > 1e-12 * entropies[1:])
    slopes = isotonic_regression(np.diff(costs)[steps] / falls[steps], weights=falls[steps]).x
    return np.interp(np.arange(falls.size), steps, slopes)


def _solved_exactly(
    branch: Branch, log_weights: np.ndarray, noise: Noise, rough: np.ndarray
) -> np.ndarray:
    """Return the `rough` ratios, with the first ones freed of the grid's error.

    At a transition, the states before and after it have equal F.
    """
    # The number of features that are learned after each transition, and before it.
    after = np.flatnonzero(np.diff(rough, append=np.inf) > 0) + 1
    after = after[after * np.arange(1, after.size + 1) <= _MOST_TERMS]
    if not after.size:
        return rough
    before = np.append(0, after[:-1])
    widths = np.stack([before, after])
    learned = np.arange(after[-1]) < widths[..., None]  # (side, transition, feature)
    tail_weights = np.append(np.cumsum(np.exp(log_weights[::-1]))[::-1], 0)
    unlearned = branch.power * tail_weights[widths]

    log_weights = log_weights[: after[-1]]
    start = ratios = rough[after - 1]
    errors = unlearned
    with np.errstate(all="ignore"):  # a step in the error can be lost to rounding
        for _ in range(_MAX_ROUNDS):
            earlier = errors
            log_snr = log_weights + np.log(ratios / noise(errors))[..., None]
            shares = np.exp(log_weights + branch.log_error(log_snr))
            errors = unlearned + np.sum(shares, axis=2, where=learned)
            of_rows = np.sum(branch.entropy(log_snr), axis=2, where=learned)
            of_labels = noise.entropy(errors)
            equal_at = (of_rows[0] - of_rows[1]) / (of_labels[0] - of_labels[1])
            ratios = np.where(np.abs(equal_at / start - 1) < 10 * _STEP, equal_at, start)
            if np.allclose(errors, earlier, rtol=1e-11, atol=0):
                break
    return np.maximum.accumulate(np.append(np.repeat(ratios, after - before), rough[after[-1] :]))


class _Curve(NamedTuple):
    """All fixed points, on an even grid of x."""

    x: np.ndarray
    errors: np.ndarray
    places: np.ndarray  # the first index at which each feature is learned, of those within the span


def _curve(branch: Branch, log_weights: np.ndarray, noise: Noise) -> _Curve:
    onsets = branch.log_snr[0] - log_weights
    onsets = onsets[onsets <= onsets[0] + MAX_SPAN]
    # No flat piece is longer than this, since 0 <= e <= g(1).
    margin = np.log(noise(branch.power) / noise(0.0)) + 0.01
    origin = onsets[0] - margin
    size = int((onsets[-1] + margin - origin) / _STEP) + 2
    x = origin + _STEP * np.arange(size) + _STEP / 2
    places = np.rint((onsets - origin) / _STEP).astype(int)

    # The unlearned features are summed apart, since their snr_i span more digits than a Fourier
    # transform keeps.
    weights = np.bincount(places, np.exp(log_weights[: places.size]), size + 1)
    unlearned = branch.power * np.cumsum(weights[::-1])[::-1][1:]
    return _Curve(x, unlearned + _learned_sums(branch, places, size) * np.exp(-x), places)


def _learned_sums(branch: Branch, places: np.ndarray, size: int) -> np.ndarray:
    """Return the sum of snr_i (g(1) - g(q_i)) over the learned features, at `size` points.

    It is a convolution of one feature's term with the histogram of the `places`.
    """
    from scipy.fft import next_fast_len

    first = places[0]
    log_snr = branch.log_snr[0] + _STEP * (np.arange(size - first) + 0.5)
    term = np.exp(log_snr + branch.log_error(log_snr))
    counts = np.bincount(places - first)
    length = next_fast_len(term.size + counts.size, real=True)
    sums = np.fft.irfft(np.fft.rfft(counts, length) * np.fft.rfft(term, length), length)
    return np.pad(sums[: term.size], (first, 0))
