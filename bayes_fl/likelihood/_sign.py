"""y = sign(f + N(0, noise_var)), which is the probit model."""

import math
from typing import Any

import numpy as np

from bayes_fl.likelihood._noise import TwoClasses
from bayes_fl.numerics import Array

_FAR = {"float32": -10.0, "float64": -30.0}  # the margin below which erfc would soon underflow


class Sign(TwoClasses):
    def draw_noise(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.standard_normal(size)

    def mixture(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), np.ones(1)

    def log_chance(self, margin: Array) -> tuple[Array, Array]:
        import jax
        import jax.numpy as jnp

        # JAX's `log_ndtr` gives the slope only as a difference of two logarithms, which a far
        # margin rounds away.
        limit = _FAR[margin.dtype.name]
        near = jnp.maximum(margin, limit)
        far = jnp.minimum(margin, limit)
        chance = jax.lax.erfc(-near / math.sqrt(2)) / 2
        near_slope = jnp.exp(-(near**2) / 2) / math.sqrt(2 * math.pi) / chance
        far_slope = -far - 1 / (
            far + 2 / (far + 3 / (far + 4 / far))
        )  # Laplace's continued fraction

        is_far = margin < limit
        logarithm = jnp.log(jnp.where(is_far, 1 / (math.sqrt(2 * math.pi) * far_slope), chance))
        return logarithm - jnp.where(is_far, far**2 / 2, 0), jnp.where(
            is_far, far_slope, near_slope
        )

    def mean(self, f: np.ndarray, noise_var: float) -> np.ndarray:
        from scipy.special import erf

        return erf(f / math.sqrt(2 * noise_var))
