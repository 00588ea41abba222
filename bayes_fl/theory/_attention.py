"""The theory of attention, whose n sequences each give M noisy measurements of a matrix.

That is the matrix S of `model.Attention`, and the theory is that of the activation he2 with M n
samples (Boncoraglio, Troiani, Erba and Zdeborova, arXiv:2506.01582). The data say as much as
S + Z / sqrt(t) would, where Z is symmetric Gaussian noise. Let D be the noise variance, and u(t)
the least error in estimating S from that noisy matrix, which falls from u(0) = 1. Then

    t = 2 M n / (d^2 (D + u(t))),    error = u(t).

The *effective rank* counts the eigenvalues of S + Z / sqrt(t) beyond 2 / sqrt(t), where those of
the noise alone end.
"""

from dataclasses import dataclass

import numpy as np

from bayes_fl.numerics import MatrixDenoising

_GRID_STEP = 0.1  # in log t, of the search for thresholds
_MOST_STEPS = 400


@dataclass(frozen=True)
class MatrixSensing:
    """The equations at any n, for a matrix with these `readouts`."""

    denoising: MatrixDenoising
    readouts: np.ndarray
    d: int
    measurements: int  # M
    noise_var: float

    def samples_for(self, t: np.ndarray | float) -> np.ndarray:
        """Return the n at which t is a fixed point."""
        return t * self.d**2 * (self.noise_var + self.denoising.error(t)) / (2 * self.measurements)

    def snr(self, n: float) -> float:
        """Return the t that solves the fixed point at this n."""
        from scipy.optimize import brentq

        extremes = 2 * self.measurements * n / self.d**2 / (self.noise_var + np.array([1, 0]))
        low, high = np.log(extremes) + np.array([-1e-9, 1e-9])
        return float(np.exp(brentq(lambda at: np.log(self.samples_for(np.exp(at)) / n), low, high)))

    def error(self, n: float) -> float:
        return float(self.denoising.error(self.snr(n)))

    def information(self, n: float) -> float:
        """Return what n samples tell of S. Each number adds log(1 + error / D) / 2 nats."""
        t = self.snr(n) * np.append(0, np.geomspace(1e-12, 1, 4000))
        errors = np.append(1, self.denoising.error(t[1:]))
        sizes = np.append(0, self.samples_for(t[1:]))
        return float(self.measurements * np.trapezoid(np.log1p(errors / self.noise_var), sizes) / 2)

    def rank(self, t: float) -> float:
        """Return the expected number of eigenvalues beyond the noise's edges."""
        edge = 2 / np.sqrt(t)
        # The denoising describes eigenvalues less their mean, tr S / d.
        mean = self.readouts.sum() / np.sqrt(self.d)
        return self.d * self.denoising.share_outside(-edge - mean, edge - mean, t)

    def thresholds(self) -> np.ndarray:
        """Return the n at which the effective rank reaches 1, 2, ..., up to that of S."""
        targets = np.arange(min(int(np.count_nonzero(self.readouts)), self.d)) + 0.5
        snrs = [0.1 / (self.d * self.readouts[0] ** 2)]
        ranks = [self.rank(snrs[0])]
        while ranks[-1] < targets[-1] and len(ranks) < _MOST_STEPS:
            snrs.append(snrs[-1] * np.exp(_GRID_STEP))
            ranks.append(self.rank(snrs[-1]))
        log_sizes = np.log(self.samples_for(np.array(snrs)))
        return np.exp(np.interp(targets, np.maximum.accumulate(ranks), log_sizes, right=np.inf))
