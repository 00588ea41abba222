"""State evolution of Bayes GAMP for one index, and the Bayes-optimal overlap.

Let q be the squared overlap, V = 1 - q, and J(q) = V E e^2 for the denoiser e. Fixed points lie on the curve
delta = q / J(q), and the free entropy grows with -log V at the rate (delta J - q) / 2.

After Maillard, Loureiro, Krzakala and Zdeborova (arXiv:2006.05228).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from bayes_fl.numerics import quadrature
from bayes_fl.studies.hard_directions._denoiser import candidates, resolution
from bayes_fl.studies.links import LinkLike, get_link
from bayes_fl.utils import positive

_EXACT = 30.0  # the -log V that stands for exact recovery


@dataclass(frozen=True, eq=False)
class StateEvolution:
    """What `state_evolution` returns. Thresholds are values of delta = n/d."""

    _depths: np.ndarray  # -log V
    _information: np.ndarray
    _noiseless: bool

    def __repr__(self) -> str:
        names = ("weak_threshold", "information_threshold", "algorithmic_threshold")
        return f"StateEvolution({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    @cached_property
    def _overlaps(self) -> np.ndarray:
        return -np.expm1(-self._depths)

    @cached_property
    def _curve(self) -> np.ndarray:
        return self._overlaps / self._information

    @property
    def weak_threshold(self) -> float:
        """Where GAMP first beats chance."""
        return float(self._curve[0] if self._curve[0] > 0.01 else 0)

    @property
    def algorithmic_threshold(self) -> float | None:
        """Where GAMP's overlap jumps, which without noise is to exact recovery. None if it rises smoothly."""
        highest = np.maximum.accumulate(self._curve)
        fallen = self._curve < 0.999 * highest
        return float(highest[fallen][-1]) if fallen.any() else None

    @property
    def information_threshold(self) -> float | None:
        """Where the Bayes-optimal overlap jumps."""
        if self.algorithmic_threshold is None:
            return None
        if self._noiseless:  # exact recovery has infinite free entropy wherever it is stable
            return float(self._curve[-1])
        deltas = np.linspace(self._curve.min(), self.algorithmic_threshold, 2000)
        jump = np.diff([self.optimal_overlap(delta) for delta in deltas if delta > 0]).argmax()
        return float(deltas[jump + 1])

    def gamp_overlap(self, delta: float) -> float:
        """The squared overlap that GAMP reaches."""
        unstable = self._curve >= positive("delta", delta)
        return self._fixed_point(
            delta, int(unstable.argmax()) if unstable.any() else unstable.size - 1
        )

    def optimal_overlap(self, delta: float) -> float:
        """That of the best estimator, which is also the mean absolute cosine of a posterior draw."""
        if self._noiseless and delta > self._curve[-1]:
            return 1.0
        rate = positive("delta", delta) * self._information - self._overlaps
        return self._fixed_point(
            delta, int(cumulative_trapezoid(rate, self._depths, initial=0).argmax())
        )

    def _fixed_point(self, delta: float, index: int) -> float:
        if index == self._depths.size - 1:  # beyond the grid, V falls as 1 / delta
            return (
                1.0
                if self._noiseless
                else float(1 - np.exp(-self._depths[-1]) * self._curve[-1] / delta)
            )
        return float(self._overlaps[index]) if index else 0.0


def state_evolution(link: LinkLike = "phase-retrieval", noise_var: float = 0.0) -> StateEvolution:
    """For a link of one index with label noise, or for noiseless phase retrieval.

    It gives the overlaps of GAMP and of the optimum, and their thresholds.

    Args:
        link: As for an `IndexProblem`.
        noise_var: The variance of the Gaussian label noise.
    """
    step = resolution(link, noise_var, "State evolution")
    (z, z_weights), (xi, xi_weights) = (
        quadrature(0.1 if step else 0.004, 6),
        quadrature(0.7 if step else 0.1, 5.6),
    )
    noise, noise_weights = quadrature(0.8, 4.8) if step else (np.zeros(1), np.ones(1))
    labels = np.add.outer(get_link(link)(z[:, None]), np.sqrt(noise_var) * noise)
    weights = np.outer(z_weights, noise_weights)
    kept = weights > 1e-9
    known, indices = candidates(get_link(link), noise_var, labels[kept]), z[np.nonzero(kept)[0]]

    def information(depth: float) -> float:
        variance, q = np.exp(-depth), -np.expm1(-depth)
        shifts = known.denoise(q * indices + np.sqrt(q * variance) * xi[:, None], variance)[0]
        return float(variance * xi_weights @ shifts**2 @ weights[kept])

    depths = np.geomspace(1e-4, -2 * np.log(step) if step else _EXACT, 40 if step else 80)
    spline = CubicSpline(
        np.log(depths), np.log(np.maximum([information(depth) for depth in depths], 1e-300))
    )
    fine = np.geomspace(depths[0], depths[-1], 20_000)
    return StateEvolution(fine, np.exp(spline(np.log(fine))), not step)
