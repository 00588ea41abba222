"""y = f + N(0, noise_var)."""

from typing import Any

import numpy as np

from bayes_fl.likelihood._base import Misfit
from bayes_fl.likelihood._noise import AddedNoise
from bayes_fl.numerics import Array


class Gaussian(AddedNoise):
    def draw_noise(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.standard_normal(size)

    def mixture(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), np.ones(1)

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        return Misfit(squares=(y - f) ** 2, residual=y - f, spread=(y - f) ** 2)

    def law(self, f: Array, noise_var: Array) -> Any:
        import numpyro.distributions as dist

        return dist.Normal(f, noise_var**0.5)

    def loss(self, noise_var: Array) -> None:
        return None

    def information(self, means: np.ndarray, error: float, noise_var: float) -> np.ndarray:
        return np.full(np.shape(means), 1 / (noise_var + error))

    def effective_noise(self, noise_var: float, power: float) -> float:
        return noise_var


GAUSSIAN = Gaussian("gaussian")
