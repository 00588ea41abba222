"""The features coupled through the error e that they leave.

    snr_i = (n/d) v_i^2 / (D + e),    e = sum_i v_i^2 (g(1) - g(q_i)),    D the noise variance.

Another likelihood has its own `Noise` in place of D + e.

The right side, as a map of e, never decreases, and jumps up where a feature is lost.

After Nguyen and Barbier (arXiv:2605.10395).
"""

from dataclasses import dataclass

import numpy as np

from bayes_fl.theory._channel import Branch
from bayes_fl.theory._noise import Noise

_FINE = 1.001  # the ratio of an interval's ends, within which a smooth map is taken to have one root at most
_COARSE = (
    1.1  # the same where the map is proportional to e, as it is for n = k d with almost no noise
)
_PROPORTIONAL = 1e-5  # the most by which update(e) / e then differs between the ends


@dataclass(frozen=True)
class Equations:
    branch: Branch
    log_weights: np.ndarray  # log v_i^2 of the nonzero readouts
    samples_per_dimension: float
    noise: Noise

    def log_snr(self, error: float) -> np.ndarray:
        return self.log_weights + np.log(self.samples_per_dimension / self.noise(error))

    def errors(self, error: float) -> np.ndarray:
        """Each feature's share of the error that results if the others leave `error`."""
        return np.exp(self.log_weights + self.branch.log_error(self.log_snr(error)))

    def update(self, error: float) -> float:
        return float(self.errors(error).sum())

    def width(self, error: float) -> int:
        return int(self.branch.learned(self.log_snr(error)).sum())

    def free_entropy(self, error: float) -> float:
        """F = -(n/2d) log(D + e) - sum_i cost_i / 2, up to a constant."""
        fit = -self.samples_per_dimension * self.noise.entropy(error)
        return float(fit + self.branch.entropy(self.log_snr(error)).sum()) / 2

    def fixed_points(self) -> list[float]:
        """Every stable fixed point, in increasing order.

        Those in [a, b] lie in [update(a), update(b)], so halving and discarding misses none. A change of
        update(e) - e from positive to negative is a true root, because the jumps go the other way.
        """
        found = []
        pending = [(self.update(0.0) * (1 - 1e-9), self.branch.power * (1 + 1e-9))]
        while pending:
            a, b = pending.pop()
            low, high = self.update(a), self.update(b)
            if low > b or high < a:
                continue
            narrow = _COARSE if abs(high / b - low / a) < _PROPORTIONAL else _FINE
            if b > a * (1 + 1e-9) and (b > a * narrow or self.width(a) != self.width(b)):
                middle = np.sqrt(a) * np.sqrt(b)
                pending += [(middle, b), (a, middle)]
            elif low >= a and high <= b:
                found.append(self._bisect(a, b))
        return found

    def optimum(self) -> float:
        """The error at the fixed point of highest free entropy."""
        return max(self.fixed_points(), key=self.free_entropy)

    def _bisect(self, a: float, b: float) -> float:
        while b > a * (1 + 1e-12):
            middle = (a + b) / 2
            a, b = (middle, b) if self.update(middle) >= middle else (a, middle)
        return a
