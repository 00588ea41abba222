"""Added noise whose size depends on the inputs, through further outputs of the network."""

from dataclasses import dataclass

import numpy as np

from bayes_fl.likelihood._base import Likelihood, Misfit
from bayes_fl.likelihood._noise import AddedNoise
from bayes_fl.numerics import Array

# A noise that varies freely explains away whatever is hard to fit, and the mean then suffers.
NOISE_GAIN = 0.1


@dataclass(frozen=True)
class VaryingNoise(Likelihood):
    """y = f + exp(NOISE_GAIN g) times the `base` noise. The outputs are each f, and then each g.

    It has what a sampler needs. Results hold the noise of each row, and use the `base` for it.
    """

    base: AddedNoise

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        import jax.numpy as jnp

        means, levels = (part.reshape(y.shape) for part in jnp.split(f, 2))
        log_factors = NOISE_GAIN * levels
        shrinking = jnp.exp(-log_factors)
        base = self.base.misfit((y - means) * shrinking, jnp.zeros_like(y), noise_var)
        residuals = [base.residual * shrinking, NOISE_GAIN * (base.spread - noise_var)]
        return Misfit(
            base.squares + 2 * noise_var * log_factors, jnp.vstack(residuals), base.spread
        )

    def log_constant(self, noise_var: Array) -> Array:
        return self.base.log_constant(noise_var)

    def draw(self, f: np.ndarray, noise_var: float, rng: np.random.Generator) -> np.ndarray:
        means, levels = np.split(f, 2, axis=-1)
        noise = self.base.draw(np.zeros_like(means), noise_var, rng)
        labels = means + np.exp(NOISE_GAIN * levels) * noise
        return labels[..., 0] if labels.shape[-1] == 1 else labels
