"""What the likelihoods for two classes share: y = sign(f + noise), so that only f / sqrt(noise_var) matters."""

from typing import Any

import numpy as np

from bayes_fl.likelihood._base import Likelihood, Misfit
from bayes_fl.numerics import Array

# A student that learns its readouts takes this noise variance, for which an output of unit size is fairly sure.
CLASS_NOISE = 0.1
_PLACES = (
    np.arange(-18, 18, 0.05) + 0.025
)  # in widths of the boundary, or of the outputs' law if that is narrower


class TwoClasses(Likelihood):
    has_classes = True

    def log_chance(self, margin: Array) -> tuple[Array, Array]:
        """The log probability of the class 1 at f / sqrt(noise_var) = `margin`, and its slope, on JAX."""
        raise NotImplementedError

    def smoothed(
        self, means: np.ndarray, error: float, noise_var: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probability of the class 1 if f is N(mean, error), and its slope in the mean."""
        from scipy.special import ndtr

        variances, weights = self.mixture()
        widths = np.sqrt(noise_var * variances + error)
        margins = np.asarray(means)[..., None] / widths
        return ndtr(margins) @ weights, np.exp(-(margins**2) / 2) @ (weights / widths) / np.sqrt(
            2 * np.pi
        )

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        scale = noise_var**0.5
        value, slope = self.log_chance(y * f / scale)
        residual = scale * y * slope
        return Misfit(-2 * noise_var * value, residual, residual**2)

    def log_constant(self, noise_var: Array) -> Array:
        return 0 * noise_var

    def law(self, f: Array, noise_var: Array) -> Any:
        import numpyro.distributions as dist

        margin = f / noise_var**0.5
        return dist.Bernoulli(logits=self.log_chance(margin)[0] - self.log_chance(-margin)[0])

    def draw(self, f: np.ndarray, noise_var: float, rng: np.random.Generator) -> np.ndarray:
        return np.where(super().draw(f, noise_var, rng) > 0, 1.0, -1.0)

    def label_scale(self, y: np.ndarray) -> tuple[float, float]:
        return 0.0, 1.0

    def information(self, means: np.ndarray, error: float, noise_var: float) -> np.ndarray:
        rarer, slope = self.smoothed(-np.abs(means), error, noise_var)
        return slope**2 / np.maximum(rarer * (1 - rarer), 1e-300)

    def effective_noise(self, noise_var: float, power: float) -> float:
        outputs, weights = _near_boundary(noise_var, power)
        return float(1 / (weights @ self.information(outputs, 0.0, noise_var)))

    def sensitivity(self, noise_var: float, power: float) -> float:
        outputs, weights = _near_boundary(noise_var, power)
        return float(weights @ (2 * self.smoothed(outputs, 0.0, noise_var)[1]) ** 2)


def _near_boundary(noise_var: float, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for the mean over N(0, power) of a function that vanishes far from 0."""
    outputs = np.sqrt(min(noise_var, power)) * _PLACES
    density = np.exp(-(outputs**2) / power / 2) / np.sqrt(2 * np.pi * power)
    return outputs, density * (outputs[1] - outputs[0])
