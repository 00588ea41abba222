"""What every likelihood offers. All of it follows from `law`, and ours also have closed forms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayes_fl.numerics import Array
from bayes_fl.utils import values_hash

_SCORES = 4096  # labels that are drawn to measure the Fisher information


class Misfit(NamedTuple):
    """How badly each output f fits its label y, in the units of Gaussian noise of variance D.

    For Gaussian noise the three are r^2, r and r^2, with r = y - f.

    Attributes:
        squares: -2 D log p(y | f), less a constant.
        residual: D times the slope of log p(y | f) in f.
        spread: D (1 + 2 d log p / d log D). Its mean is D where that noise fits the labels best.
    """

    squares: Array
    residual: Array
    spread: Array


Loss = Callable[[Array, Array], Misfit]  # of the labels y and the outputs f


@dataclass(frozen=True)
class Likelihood:
    """The law of a label y, given a network's output f. Subclass it, and define `law`.

    The noise variance is an argument of its methods, so that a new one needs no new compilation.
    A subclass with settings of its own must be a frozen dataclass.

    Args:
        name: What results call it.

    Attributes:
        has_classes: Whether the labels are classes.
        has_outliers: Whether the noise has heavy tails, so that a fit must discount wild labels.
        mean_is_output: Whether E[y | f] is known to be f.
    """

    name: str
    has_classes: ClassVar[bool] = False
    has_outliers: ClassVar[bool] = False
    mean_is_output: ClassVar[bool] = False

    def law(self, f: Array, noise_var: Array) -> Any:
        """Return the NumPyro distribution of the labels, for the outputs `f` and a `noise_var`."""
        raise NotImplementedError

    def for_outputs(self, outputs: int) -> Self:
        """Return it for a network with so many `outputs`, or refuse that number."""
        return self

    def misfit(self, y: Array, f: Array, noise_var: Array) -> Misfit:
        """Return the misfit of each output in `f` to its label, at this `noise_var`, on JAX."""
        import jax
        import jax.numpy as jnp

        def log_density(f: Array, noise_var: Array) -> Array:
            return self.law(f, noise_var).log_prob(y)

        noise_var = jnp.asarray(noise_var, f.dtype)
        value, slope = jax.jvp(lambda f: log_density(f, noise_var), (f,), (jnp.ones_like(f),))
        _, along_log_noise = jax.jvp(partial(log_density, f), (noise_var,), (noise_var,))
        return Misfit(
            squares=-2 * noise_var * (value - self.log_constant(noise_var)),
            residual=noise_var * slope,
            spread=noise_var * (1 + 2 * along_log_noise),
        )

    def log_constant(self, noise_var: Array) -> Array:
        """Return log p(y | f) + squares / (2 `noise_var`), which depends on neither y nor f."""
        import jax.numpy as jnp

        return -jnp.log(2 * jnp.pi * noise_var) / 2

    def loss(self, noise_var: Array) -> Loss | None:
        """Return `misfit` at this `noise_var`, or None for the squared error, which is faster."""
        return partial(self.misfit, noise_var=noise_var)

    def draw(self, f: np.ndarray, noise_var: float, rng: np.random.Generator) -> np.ndarray:
        """Return a label for each of the outputs `f`, at this `noise_var`, seeded by `rng`."""
        import jax

        with jax.enable_x64(True):
            key = jax.random.key(rng.integers(2**63), impl="threefry2x32")
            return np.asarray(self.law(jax.numpy.asarray(f), noise_var).sample(key), float)

    def mean(self, f: np.ndarray, noise_var: float) -> np.ndarray:
        """Return E[y | `f`] at this `noise_var`. Every error is measured in it."""
        import jax

        with jax.enable_x64(True):
            return np.asarray(self.law(jax.numpy.asarray(f, float), noise_var).mean, float)

    def label_scale(self, y: np.ndarray) -> tuple[float, float]:
        """Return a centre and a scale that may be taken off the labels without changing the law."""
        return 0.0, 1.0

    def information(self, means: np.ndarray, error: float, noise_var: float) -> np.ndarray:
        """Return a label's Fisher information about each of the `means`, at this `noise_var`.

        The output f is N(mean, `error`). This default ignores `error`, and draws the labels.
        """
        import jax

        f = np.resize(means, (math.ceil(_SCORES / np.size(means)), np.size(means)))
        y = self.draw(f, noise_var, np.random.default_rng(0))
        with jax.enable_x64(True):
            residual = self.misfit(jax.numpy.asarray(y), jax.numpy.asarray(f), noise_var).residual
        return np.mean(np.asarray(residual) ** 2, axis=0) / noise_var**2

    def effective_noise(self, noise_var: float, power: float) -> float:
        """Return the Gaussian noise that says as much as `noise_var` of outputs N(0, `power`)."""
        return float(1 / self.information(_typical_outputs(power), 0.0, noise_var).mean())

    def sensitivity(self, noise_var: float, power: float) -> float:
        """Return the error in E[y | x] for each unit of a small error in f.

        The outputs are N(0, `power`), and the labels have this `noise_var`.
        """
        f = _typical_outputs(power)
        step = 1e-4 * np.sqrt(power)
        slopes = (self.mean(f + step, noise_var) - self.mean(f, noise_var)) / step
        return float(np.mean(slopes**2))

    @property
    def fingerprint(self) -> str:
        """A hash of its log density, since a user's class can change under its name."""
        import jax

        def log_density(f: np.ndarray) -> np.ndarray:
            y = self.draw(f[::-1] / 4, 0.7, np.random.default_rng(0))
            return np.asarray(self.law(jax.numpy.asarray(f / 4), 0.3).log_prob(y))

        with jax.enable_x64(True):
            return values_hash(log_density)


def _typical_outputs(power: float) -> np.ndarray:
    """Return evenly spaced quantiles of N(0, power)."""
    from scipy.special import ndtri

    return np.sqrt(power) * ndtri((np.arange(64) + 0.5) / 64)
