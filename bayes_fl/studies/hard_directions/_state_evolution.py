"""Bayes GAMP for one index z: its denoiser, its state evolution, and the Bayes-optimal overlap.

Let q be the squared overlap, V = 1 - q, and J(q) = V E e^2 for the denoiser e. Fixed points lie on
the curve delta = n/d = q / J(q). The free entropy grows with the *depth* -log V at the rate
(delta J - q) / 2.

After Maillard, Loureiro, Krzakala and Zdeborova (arXiv:2006.05228).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import softmax

from bayes_fl.numerics import quadrature
from bayes_fl.studies.links import Link, LinkLike, get_link, single_index
from bayes_fl.utils import InputError, positive, require_memory

REACH = 6.0  # of the denoiser's grid of z
_FINEST = 1e-3  # step of that grid
_IMPLAUSIBLE = 16.0  # nats below the best value of z
_EXACT = 30.0  # the depth that stands for exact recovery


class Denoiser(NamedTuple):
    """For each label, the values of z that could have given it, and their log likelihoods."""

    points: np.ndarray
    log_weights: np.ndarray

    def denoise(self, mean: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return e = (E[z | y] - mean) / variance for z ~ N(mean, variance), and de/dmean."""
        gaps = self.points - mean[..., None]
        weights = softmax(self.log_weights - gaps**2 / (2 * variance), axis=-1)
        shift = np.vecdot(weights, gaps)
        posterior_variance = np.vecdot(weights, (gaps - shift[..., None]) ** 2)
        return shift / variance, (posterior_variance / variance - 1) / variance


def resolution(spec: LinkLike, noise_var: float, what: str) -> float:
    """Return the step of z that resolves the likelihood, or 0 for noiseless phase retrieval."""
    link = single_index(spec, what)
    if not positive("noise_var", noise_var, or_zero=True) and link.name == "phase-retrieval":
        return 0.0
    nodes, weights = quadrature(0.05)
    slope = np.sqrt(weights @ np.gradient(link(nodes[:, None]), nodes) ** 2)
    step = np.sqrt(noise_var) / (4 * slope)
    if step < _FINEST:
        least = (4 * slope * _FINEST) ** 2
        raise InputError(
            f"{what} needs noiseless phase retrieval, or for this link a noise_var above "
            f"{least:.1g}."
        )
    return min(0.06, float(step))


def denoiser_for(link: Link, noise_var: float, y: np.ndarray) -> Denoiser:
    step = resolution(link, noise_var, "The denoiser")
    if not step:
        return Denoiser(np.sqrt(np.maximum(y, 0))[:, None] * [-1, 1], np.zeros((len(y), 2)))
    nodes, _ = quadrature(step, REACH)
    require_memory(f"The denoiser for {len(y):,} labels at this noise", 40.0 * len(y) * nodes.size)
    log_weights = -((y[:, None] - link(nodes[:, None])) ** 2) / (2 * noise_var)
    is_plausible = log_weights > log_weights.max(axis=1, keepdims=True) - _IMPLAUSIBLE
    kept = np.argsort(-log_weights, axis=1)[:, : is_plausible.sum(axis=1).max()]
    return Denoiser(nodes[kept], np.take_along_axis(log_weights, kept, axis=1))


@dataclass(frozen=True, eq=False)
class StateEvolution:
    """What `state_evolution` returns. Thresholds are values of delta = n/d."""

    _depths: np.ndarray
    _information: np.ndarray  # J at each depth
    _noiseless: bool

    def __repr__(self) -> str:
        names = ("weak_threshold", "information_threshold", "algorithmic_threshold")
        return f"StateEvolution({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    @cached_property
    def _overlaps(self) -> np.ndarray:
        return -np.expm1(-self._depths)

    @cached_property
    def _curve(self) -> np.ndarray:
        """The delta at which each depth is a fixed point."""
        return self._overlaps / self._information

    @property
    def weak_threshold(self) -> float:
        """Where GAMP first beats chance."""
        return float(self._curve[0] if self._curve[0] > 0.01 else 0)

    @property
    def algorithmic_threshold(self) -> float | None:
        """Where GAMP's overlap jumps, without noise to exact recovery. None if it has no jump."""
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
        """Return the squared overlap that GAMP reaches."""
        is_stuck = self._curve >= positive("delta", delta)
        is_stuck[-1] = True
        return self._overlap_at(int(is_stuck.argmax()), delta)

    def optimal_overlap(self, delta: float) -> float:
        """Return the best squared overlap, which is also a posterior draw's mean |cosine|."""
        if self._noiseless and delta > self._curve[-1]:
            return 1.0
        rate = positive("delta", delta) * self._information - self._overlaps
        free_entropy = cumulative_trapezoid(rate, self._depths, initial=0)
        return self._overlap_at(int(free_entropy.argmax()), delta)

    def _overlap_at(self, index: int, delta: float) -> float:
        if index == 0:
            return 0.0
        if index < self._depths.size - 1:
            return float(self._overlaps[index])
        if self._noiseless:
            return 1.0
        # Beyond the grid, V falls as 1 / delta.
        return float(1 - np.exp(-self._depths[-1]) * self._curve[-1] / delta)


def state_evolution(link: LinkLike = "phase-retrieval", noise_var: float = 0.0) -> StateEvolution:
    """Return the overlaps of GAMP and of the optimum, and their thresholds.

    It covers a link of one index with label noise, and noiseless phase retrieval.

    Args:
        link: As for an `IndexProblem`.
        noise_var: The variance of the Gaussian label noise.
    """
    step = resolution(link, noise_var, "State evolution")
    link = get_link(link)
    # Quadratures over the index z, the scatter xi of the belief about it, and the label's noise.
    if step:
        z, z_weights = quadrature(0.1, 6)
        xi, xi_weights = quadrature(0.7, 5.6)
        noise, noise_weights = quadrature(0.8, 4.8)
        depths = np.geomspace(1e-4, -2 * np.log(step), 40)
    else:
        z, z_weights = quadrature(0.004, 6)
        xi, xi_weights = quadrature(0.1, 5.6)
        noise = np.zeros(1)
        noise_weights = np.ones(1)
        depths = np.geomspace(1e-4, _EXACT, 80)
    labels = np.add.outer(link(z[:, None]), np.sqrt(noise_var) * noise)
    weights = np.outer(z_weights, noise_weights)
    kept = weights > 1e-9
    denoiser = denoiser_for(link, noise_var, labels[kept])
    indices = z[np.nonzero(kept)[0]]

    def log_information(depth: float) -> float:
        variance = np.exp(-depth)
        q = -np.expm1(-depth)
        shifts, _ = denoiser.denoise(q * indices + np.sqrt(q * variance) * xi[:, None], variance)
        return np.log(max(variance * xi_weights @ shifts**2 @ weights[kept], 1e-300))

    spline = CubicSpline(np.log(depths), [log_information(depth) for depth in depths])
    fine = np.geomspace(depths[0], depths[-1], 20_000)
    return StateEvolution(fine, np.exp(spline(np.log(fine))), _noiseless=not step)
