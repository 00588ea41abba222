"""y = 1 with the probability sigmoid(f / sqrt(noise_var)), and otherwise -1."""

import math
from typing import Any

import numpy as np

from bayes_fl.likelihood._noise import TwoClasses
from bayes_fl.numerics import Array


class Logistic(TwoClasses):
    def draw_noise(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.logistic(size=size)

    def mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """Return it from Kolmogorov's law of half the Gaussians' widths (Andrews and Mallows)."""
        halves = np.exp(np.arange(-1.3, 1.4, 0.1))
        terms = np.arange(1, 30)[:, None]
        density = np.sum(
            (-1) ** (terms - 1) * 8 * terms**2 * halves * np.exp(-2 * (terms * halves) ** 2), axis=0
        )
        weights = density * halves
        return 4 * halves**2, weights / weights.sum()

    def log_chance(self, margin: Array) -> tuple[Array, Array]:
        import jax

        return jax.nn.log_sigmoid(margin), jax.nn.sigmoid(-margin)

    def mean(self, f: np.ndarray, noise_var: float) -> np.ndarray:
        return np.tanh(f / (2 * math.sqrt(noise_var)))
