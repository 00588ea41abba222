"""Where to start: each feature's expected free energy, and the phases that these allow.

It needs no data. A feature with the readout v has snr = (n/d) v^2/T, where T = D + e is the noise
variance plus the error that all features leave. At the overlap q it gains

    (d/2)(snr g(q) + q + log(1 - q)),

after Nguyen and Barbier (arXiv:2605.10395). Here q stays at or above the spinodal's, and the choice
of a row adds its entropy.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayes_fl.model import KnownPerceptron
from bayes_fl.theory import channel

_MOST_PHASES = 3
_BARRIER = 3.0  # nats; the chains on the matchings cross a lower one unaided


class Guess(NamedTuple):
    """What is expected of each feature, at one value of T."""

    total: float  # T
    log_odds: np.ndarray  # of being held
    gaps: np.ndarray  # 1 - q, if it is held
    errors: np.ndarray  # its share of e
    scatter: np.ndarray  # the standard deviation of its log odds between data sets

    @property
    def hopeful(self) -> np.ndarray:
        """Whether some data set could learn each feature."""
        return (self.log_odds + 4 * self.scatter > -5) & (self.scatter > 0)


class MeanFieldTheory:
    """The guesses for a model at n samples of dimension d."""

    def __init__(self, model: KnownPerceptron, n: int, d: int) -> None:
        self._n = n
        self._d = d
        self._noise_var = model.noise_var
        self._branch = channel(model.activation).metastable
        self._weights = model.readouts**2
        # Rows can stand in for a feature if their readouts are within about sqrt(2/d) of its own.
        sizes = np.abs(model.readouts)
        slack = np.exp(2 / np.sqrt(d))
        first, last = np.searchsorted(np.sort(sizes), np.outer([1 / slack, slack], sizes), "right")
        self._entropy = np.log(np.maximum((last - first) / 2, 1))

    def at(self, total: float) -> Guess:
        """Return the guess at T = `total`."""
        branch = self._branch
        snr = self._n / self._d * self._weights / total
        log_snr = np.maximum(np.log(snr + 1e-300), branch.log_snr[0])
        log_gaps = branch.log_gap(log_snr)
        deficit = np.exp(branch.log_error(log_snr))
        explained = branch.power - deficit  # g(q)
        signal = self._d * snr * explained
        log_odds = signal / 2 + self._d / 2 * (log_gaps - np.expm1(log_gaps)) + self._entropy
        return Guess(
            total=total,
            log_odds=log_odds,
            gaps=np.exp(log_gaps),
            errors=self._weights * (deficit + expit(-log_odds) * explained),
            scatter=np.sqrt(signal),
        )

    def phases(self) -> list[Guess]:
        """Return the stable solutions of T = D + e(T) that data could favour, the likeliest first.

        They are the maxima of a potential whose slope in log T is -(n/2)(1 - (D + e)/T).
        """
        highest = self._noise_var + self._weights.sum() * self._branch.power
        logs = np.linspace(np.log(self._noise_var) - 1e-6, np.log(highest) + 1e-6, 200)

        def slope(log_total: float) -> float:
            total = np.exp(log_total)
            return (self._noise_var + self.at(total).errors.sum()) / total - 1

        def solution(peak: int) -> Guess:
            return self.at(np.exp(brentq(slope, logs[peak], logs[peak + 1])))

        slopes = np.array([slope(log_total) for log_total in logs])
        heights = self._n / 2 * np.cumsum(slopes) * (logs[1] - logs[0])
        peaks = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0)).tolist()
        best, *others = sorted(peaks, key=lambda peak: -heights[peak])
        kept = [solution(best)]
        for peak in others:
            guess = solution(peak)
            flipped = [(guess.log_odds > 0) != (other.log_odds > 0) for other in kept]
            valley = heights[min(peak, best) : max(peak, best) + 1].min()
            is_apart = heights[peak] - valley > _BARRIER and min(map(np.sum, flipped)) > 2
            luck = 4 * np.linalg.norm(guess.scatter[flipped[0]]) + flipped[0].sum()
            if is_apart and heights[best] - heights[peak] < luck:
                kept.append(guess)
        return kept[:_MOST_PHASES]
