"""What every likelihood offers. The noise is sqrt(noise_var) times a standard variable of the likelihood's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayes_fl.numerics import Array, quadrature


class Misfit(NamedTuple):
    """Of each sample, in the units of Gaussian noise, for which they are r^2, r and r^2 with r = y - f."""

    squares: Array  # -2 noise_var log p(y | f), less a constant
    residual: Array  # noise_var times the slope of log p(y | f) in f
    spread: Array  # its mean measures the noise: it is noise_var where that fits best, if the labels can tell


Loss = Callable[[Array, Array], Misfit]  # of the labels y and the outputs f


@dataclass(frozen=True)
class Likelihood:
    """It is hashable, for jit. The noise variance is an argument, so that a new one needs no new compilation."""

    name: str
    has_classes: ClassVar[bool] = False
    has_outliers: ClassVar[bool] = False

    def draw_noise(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """The standard variable."""
        raise NotImplementedError

    def mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard variable as a mixture of centred Gaussians: their variances and their weights."""
        raise NotImplementedError

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        """On JAX."""
        raise NotImplementedError

    def log_constant(self, noise_var: Array) -> Array:
        """log p(y | f) + squares / (2 noise_var), on JAX."""
        raise NotImplementedError

    def law(self, f: Array, noise_var: Array) -> Any:
        """As a NumPyro distribution, in which two classes are 0 and 1."""
        raise NotImplementedError

    def loss(self, noise_var: Array) -> Loss | None:
        """For `fused_gradient`, whose default is the square."""
        return partial(self.misfit, noise_var=noise_var)

    def draw(self, f: np.ndarray, noise_var: float, rng: np.random.Generator) -> np.ndarray:
        return f + np.sqrt(noise_var) * self.draw_noise(rng, len(f))

    def label_scale(self, y: np.ndarray) -> tuple[float, float]:
        """A centre and a scale that may be taken off these labels."""
        return float(y.mean()), float(y.std())

    def mean(self, f: np.ndarray, noise_var: float) -> np.ndarray:
        """E[y | f], from which every error is measured."""
        return f

    def information(self, means: np.ndarray, error: float, noise_var: float) -> np.ndarray:
        """The Fisher information of a label about each of the `means`, if f is N(mean, error)."""
        variances, weights = self.mixture()
        variances = noise_var * variances + error
        # The labels are spaced evenly near 0, and geometrically in the tails.
        places = np.arange(0.05, 16, 0.1)
        scale = np.sqrt(noise_var + error)
        labels, steps = scale * np.sinh(places), 0.1 * scale * np.cosh(places)
        parts = (
            weights
            * np.exp(-(labels[:, None] ** 2) / variances / 2)
            / np.sqrt(2 * np.pi * variances)
        )
        density, slope = parts.sum(axis=1), labels * (parts @ (1 / variances))
        return np.full(np.shape(means), 2 * steps @ (slope**2 / np.maximum(density, 1e-300)))

    def effective_noise(self, noise_var: float, power: float) -> float:
        """The variance of Gaussian noise that says as much about an output of about N(0, power)."""
        return float(1 / self.information(np.zeros(1), 0.0, noise_var)[0])

    def sensitivity(self, noise_var: float, power: float) -> float:
        """The error in E[y | x] for each unit of a small error in such an output."""
        return 1.0

    def label_error(self, means: np.ndarray, error: float, noise_var: float) -> np.ndarray:
        """The variance of E[y | f] for each of the `means`, if f is N(mean, error)."""
        nodes, weights = quadrature(
            float(np.clip(np.round(0.4 * np.sqrt(noise_var / error), 2), 0.01, 0.4)), 6
        )
        values = self.mean(means[:, None] + np.sqrt(error) * nodes, noise_var)
        return (values - (values @ weights)[:, None]) ** 2 @ weights
