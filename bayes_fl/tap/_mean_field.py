"""Where to start: each feature's expected free energy, and the phases that these allow. It needs no data.

A feature at snr = (n/d) v^2/T and overlap q gains (d/2)(snr g(q) + q + log(1 - q)), after Nguyen and Barbier
(arXiv:2605.10395). Here q stays at or above the spinodal's, and the choice of a row adds its entropy.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayes_fl.model import KnownModel
from bayes_fl.theory import channel

_MOST_PHASES = 3
_BARRIER = 3.0  # nats; the chains on the matchings cross a lower one unaided


class Guess(NamedTuple):
    """For each feature, at one value of T."""

    total: float
    log_odds: np.ndarray
    gaps: np.ndarray  # 1 - q, if it is held
    errors: np.ndarray  # its share of e
    scatter: np.ndarray  # the standard deviation of its log odds between data sets

    @property
    def hopeful(self) -> np.ndarray:
        """The features that some data set could learn."""
        return (self.log_odds + 4 * self.scatter > -5) & (self.scatter > 0)


class MeanField:
    def __init__(self, model: KnownModel, n: int, d: int) -> None:
        self._n, self._d, self._noise_var = n, d, model.noise_var
        self._branch = channel(model.activation).metastable
        self._weights = model.readouts**2
        # Rows can stand in for a feature if their readouts are within about sqrt(2/d) of its own.
        sizes, slack = np.sort(np.abs(model.readouts)), np.exp(2 / np.sqrt(d))
        near = np.searchsorted(
            sizes, np.abs(model.readouts) * np.array([[1 / slack], [slack]]), "right"
        )
        self._entropy = np.log(np.maximum((near[1] - near[0]) / 2, 1))

    def at(self, total: float) -> Guess:
        snr = self._n / self._d * self._weights / total
        log_snr = np.maximum(np.log(snr + 1e-300), self._branch.log_snr[0])
        log_gaps, deficit = self._branch.log_gap(log_snr), np.exp(self._branch.log_error(log_snr))
        signal = self._d * snr * (self._branch.power - deficit)
        log_odds = signal / 2 + self._d / 2 * (log_gaps - np.expm1(log_gaps)) + self._entropy
        errors = self._weights * (deficit + expit(-log_odds) * (self._branch.power - deficit))
        return Guess(total, log_odds, np.exp(log_gaps), errors, np.sqrt(signal))

    def phases(self) -> list[Guess]:
        """The stable solutions of T = D + e(T) that a data set could favour, the likeliest first.

        They are the maxima of a potential whose slope in log T is -(n/2)(1 - (D + e)/T).
        """
        top = self._noise_var + self._weights.sum() * self._branch.power
        logs = np.linspace(np.log(self._noise_var) - 1e-6, np.log(top) + 1e-6, 200)

        def slope(log: float) -> float:
            return (self._noise_var + self.at(np.exp(log)).errors.sum()) / np.exp(log) - 1

        slopes = np.array([slope(log) for log in logs])
        heights = self._n / 2 * np.cumsum(slopes) * (logs[1] - logs[0])
        peaks = sorted(
            np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0)), key=lambda index: -heights[index]
        )
        kept: list[Guess] = []
        for index in peaks:
            guess = self.at(np.exp(brentq(slope, logs[index], logs[index + 1])))
            changed = [(guess.log_odds > 0) != (other.log_odds > 0) for other in kept]
            between = heights[min(index, peaks[0]) : max(index, peaks[0]) + 1]
            apart = heights[index] - between.min() > _BARRIER and all(
                change.sum() > 2 for change in changed
            )
            luck = 4 * np.linalg.norm(guess.scatter[changed[0]]) + changed[0].sum() if kept else 0
            if not kept or (apart and heights[peaks[0]] - heights[index] < luck):
                kept.append(guess)
        return kept[:_MOST_PHASES]
