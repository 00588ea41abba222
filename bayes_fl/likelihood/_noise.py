"""What our own likelihoods share: noise is added to f, and for two classes the sign is taken.

The noise is sqrt(noise_var) times a *standard variable*, which is a mixture of centred Gaussians.
That mixture is what gives them a theory.
"""

from typing import Any, Self

import numpy as np

from bayes_fl.likelihood._base import Likelihood, Misfit
from bayes_fl.numerics import Array, quadrature
from bayes_fl.utils import InputError

# A student that learns its readouts takes this noise variance, at which an output of unit size is
# fairly sure of its class.
CLASS_NOISE = 0.1
# In widths of the classes' boundary, or of the outputs' law if that is narrower.
_PLACES = np.arange(-18, 18, 0.05) + 0.025


class AddedNoise(Likelihood):
    """y = f + noise."""

    mean_is_output = True

    def draw_noise(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        """Return draws of the standard variable."""
        raise NotImplementedError

    def mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the variances and the weights of the standard variable's Gaussians."""
        raise NotImplementedError

    def draw(self, f: np.ndarray, noise_var: float, rng: np.random.Generator) -> np.ndarray:
        return f + np.sqrt(noise_var) * self.draw_noise(rng, np.shape(f))

    def label_scale(self, y: np.ndarray) -> tuple[float, float]:
        return float(y.mean()), float(y.std())

    def mean(self, f: np.ndarray, noise_var: float) -> np.ndarray:
        return f

    def information(self, means: np.ndarray, error: float, noise_var: float) -> np.ndarray:
        variances, weights = self.mixture()
        variances = noise_var * variances + error
        # The labels are spaced evenly near 0, and geometrically in the tails.
        places = np.arange(0.05, 16, 0.1)
        scale = np.sqrt(noise_var + error)
        labels = scale * np.sinh(places)
        steps = 0.1 * scale * np.cosh(places)
        gaussians = np.exp(-(labels[:, None] ** 2) / variances / 2) / np.sqrt(2 * np.pi * variances)
        density = gaussians @ weights
        slope = labels * (gaussians @ (weights / variances))
        return np.full(np.shape(means), 2 * steps @ (slope**2 / np.maximum(density, 1e-300)))

    def effective_noise(self, noise_var: float, power: float) -> float:
        return float(1 / self.information(np.zeros(1), 0.0, noise_var)[0])

    def sensitivity(self, noise_var: float, power: float) -> float:
        return 1.0

    def label_error(self, means: np.ndarray, error: float, noise_var: float) -> np.ndarray:
        """Return the variance of E[y | f] for each of the `means`, if f is N(mean, error)."""
        step = np.clip(np.round(0.4 * np.sqrt(noise_var / error), 2), 0.01, 0.4)
        nodes, weights = quadrature(float(step), 6)
        values = self.mean(means[:, None] + np.sqrt(error) * nodes, noise_var)
        return (values - (values @ weights)[:, None]) ** 2 @ weights


class TwoClasses(AddedNoise):
    """y = sign(f + noise), so that only the *margin* f / sqrt(noise_var) matters."""

    has_classes = True
    mean_is_output = False

    def for_outputs(self, outputs: int) -> Self:
        if outputs > 1:
            raise InputError(
                f"The likelihood {self.name!r} is for two classes and one output, not {outputs}. "
                "With an output for each class, use 'softmax'."
            )
        return self

    def log_chance(self, margin: Array) -> tuple[Array, Array]:
        """Return the log probability of the class 1, and its slope in the margin, on JAX."""
        raise NotImplementedError

    def smoothed(
        self, means: np.ndarray, error: float, noise_var: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability of the class 1 if f is N(mean, error), and its slope."""
        from scipy.special import ndtr

        variances, weights = self.mixture()
        widths = np.sqrt(noise_var * variances + error)
        margins = np.asarray(means)[..., None] / widths
        slope = np.exp(-(margins**2) / 2) @ (weights / widths) / np.sqrt(2 * np.pi)
        return ndtr(margins) @ weights, slope

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        scale = noise_var**0.5
        value, slope = self.log_chance(y * f / scale)
        residual = scale * y * slope
        # Classes cannot tell their noise from the size of f, so the spread is only a scale.
        return Misfit(squares=-2 * noise_var * value, residual=residual, spread=residual**2)

    def log_constant(self, noise_var: Array) -> Array:
        return 0 * noise_var

    def law(self, f: Array, noise_var: Array) -> Any:
        """Return the distribution in which the classes -1 and 1 are 0 and 1."""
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
        _, slopes = self.smoothed(outputs, 0.0, noise_var)
        return float(weights @ (2 * slopes) ** 2)


def _near_boundary(noise_var: float, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for the mean over N(0, power) of what vanishes far from 0."""
    outputs = np.sqrt(min(noise_var, power)) * _PLACES
    density = np.exp(-(outputs**2) / power / 2) / np.sqrt(2 * np.pi * power)
    return outputs, density * (outputs[1] - outputs[0])
