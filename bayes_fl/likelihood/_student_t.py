"""y = f + sqrt(noise_var) t, where t has Student's law, whose variance is above 1 or infinite."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_fl.likelihood._base import Misfit
from bayes_fl.likelihood._noise import AddedNoise
from bayes_fl.numerics import Array

_NORMAL_SPAN = 2.563  # from the lowest tenth of a standard normal variable to the highest


@dataclass(frozen=True)
class StudentT(AddedNoise):
    degrees: float  # of freedom
    has_outliers = True

    def draw_noise(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.standard_t(self.degrees, size)

    def mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """Return it from the precision's gamma law, with the mean 1 and the shape degrees / 2."""
        shape = self.degrees / 2
        log_precisions = np.arange(-45, 7, 0.4) / max(1, np.sqrt(shape))
        weights = np.exp(shape * (log_precisions - np.expm1(log_precisions)))
        return np.exp(-log_precisions), weights / weights.sum()

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        import jax.numpy as jnp

        gap = y - f
        size = gap**2 / (self.degrees * noise_var)
        residual = (1 + 1 / self.degrees) * gap / (1 + size)
        squares = (self.degrees + 1) * noise_var * jnp.log1p(size)
        return Misfit(squares, residual, spread=gap * residual)

    def label_scale(self, y: np.ndarray) -> tuple[float, float]:
        """Return them from quantiles, which outliers do not move."""
        low, centre, high = np.quantile(y, [0.1, 0.5, 0.9])
        return float(centre), float((high - low) / _NORMAL_SPAN or y.std())

    def log_constant(self, noise_var: Array) -> Array:
        import jax.numpy as jnp

        gammas = math.lgamma((self.degrees + 1) / 2) - math.lgamma(self.degrees / 2)
        return gammas - jnp.log(jnp.pi * self.degrees * noise_var) / 2

    def law(self, f: Array, noise_var: Array) -> Any:
        import numpyro.distributions as dist

        return dist.StudentT(self.degrees, f, noise_var**0.5)
