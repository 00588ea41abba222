"""y is the class c, counted from 0, with the probability softmax(f / sqrt(noise_var))_c.

The mean label is the vector of those probabilities, so errors are measured in them.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_fl.likelihood._base import Likelihood, Misfit
from bayes_fl.numerics import Array
from bayes_fl.utils import InputError

_TYPICAL = 4096  # outputs over which a mean is taken
_SHARPEST = 0.05  # of the outputs' size: too few of them lie within a narrower boundary


@dataclass(frozen=True)
class Softmax(Likelihood):
    """Each of the `classes` has an output. They are on the last axis of f, except in `misfit`."""

    classes: int = 2
    has_classes = True

    def for_outputs(self, outputs: int) -> Self:
        if outputs < 2:
            raise InputError(
                "The likelihood 'softmax' needs an output for each class, as in outputs=10."
            )
        return replace(self, classes=outputs)

    def law(self, f: Array, noise_var: Array) -> Any:
        import numpyro.distributions as dist

        return dist.Categorical(logits=f / noise_var**0.5)

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        """Return it for f of shape (class, sample). Only the residual keeps the first axis."""
        import jax
        import jax.numpy as jnp

        scale = noise_var**0.5
        log_chances = jax.nn.log_softmax(f / scale, axis=0)
        is_label = jnp.arange(len(f))[:, None] == y[None]
        residual = scale * (is_label - jnp.exp(log_chances))
        return Misfit(
            squares=-2 * noise_var * jnp.where(is_label, log_chances, 0).sum(axis=0),
            residual=residual,
            spread=jnp.sum(residual**2, axis=0),  # only a scale, as for two classes
        )

    def log_constant(self, noise_var: Array) -> Array:
        return 0 * noise_var

    def draw(self, f: np.ndarray, noise_var: float, rng: np.random.Generator) -> np.ndarray:
        noise = math.sqrt(noise_var) * rng.gumbel(size=f.shape)
        return np.argmax(f + noise, axis=-1).astype(float)

    def mean(self, f: np.ndarray, noise_var: float) -> np.ndarray:
        from scipy.special import softmax

        return softmax(f / math.sqrt(noise_var), axis=-1)

    def effective_noise(self, noise_var: float, power: float) -> float:
        chances, narrowing = self._typical_chances(noise_var, power)
        return float(noise_var / (narrowing * np.mean(chances * (1 - chances))))

    def sensitivity(self, noise_var: float, power: float) -> float:
        chances, narrowing = self._typical_chances(noise_var, power)
        squares = chances**2
        # The squared slopes of one class's probability, summed over all outputs.
        slopes = squares * (1 - 2 * chances + squares.sum(axis=1, keepdims=True))
        return float(narrowing * slopes.mean() / noise_var)

    def _typical_chances(self, noise_var: float, power: float) -> tuple[np.ndarray, float]:
        """Return the probabilities for independent outputs N(0, power), and a factor for means.

        A sharp boundary between classes is widened. The factor takes that back, since the share of
        the outputs near a boundary is in proportion to its width.
        """
        widened = max(noise_var, _SHARPEST**2 * power)
        f = math.sqrt(power) * np.random.default_rng(0).standard_normal((_TYPICAL, self.classes))
        return self.mean(f, widened), math.sqrt(noise_var / widened)
