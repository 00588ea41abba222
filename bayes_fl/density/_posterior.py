"""The log posterior of any network: an architecture, a likelihood, data, and a prior.

`sample`, `width`, `infer` and the Bayesian student differ only in their prior, and in the
coordinates that suit it. Each says both in one method, `decode`. The data enter through the
architecture's gradient, and the rest by autodiff.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.likelihood import Likelihood
from bayes_fl.mcmc import Target
from bayes_fl.model import Gradient, Misfits
from bayes_fl.numerics import Blocks


class Decoded(NamedTuple):
    """What a position stands for.

    Attributes:
        weights: All that the architecture takes, whether known or not.
        log_prior: The position's log density under the prior, less a constant.
        noise_shift: The logarithm of the noise variance, less that of the target's `noise_var`.
            It has that one's shape.
    """

    weights: Any
    log_prior: Array
    noise_shift: Array | float = 0.0


@dataclass(frozen=True, kw_only=True)
class NetworkPosterior(Target):
    """A subclass defines `decode`, and is registered with `jax.tree_util.register_dataclass`.

    Attributes:
        noise_var: One for all outputs, or a vector with one for each.
    """

    architecture: Any = field(metadata={"static": True})
    likelihood: Likelihood = field(metadata={"static": True})
    data: Blocks
    noise_var: Any

    def decode(self, position: Array) -> Decoded:
        """Return the weights, the noise and the log prior at this position."""
        raise NotImplementedError

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        """Return the log density, less a constant that keeps it near 0, and its gradient."""
        point, pull_back = jax.vjp(self.decode, position)
        noise_var = self.noise_at(point)
        fit = self.fit(point)
        log_likelihood = -jnp.sum(fit.squares / noise_var + self.labels * point.noise_shift) / 2
        shared_noise = 1 if jnp.ndim(noise_var) else noise_var
        slopes = Decoded(
            weights=jax.tree.map(lambda pull: pull / shared_noise, fit.weights),
            log_prior=jnp.ones_like(point.log_prior),
            # The offset in the spread is the slope of the second term of the log likelihood.
            noise_shift=(fit.spread / noise_var / 2).astype(jnp.result_type(point.noise_shift)),
        )
        (gradient,) = pull_back(slopes)
        return point.log_prior + log_likelihood, gradient

    def log_likelihood(self, point: Decoded, fit: Gradient) -> Array:
        """Return that of all the labels, with its constants, from the `fit` at this point."""
        noise_var = self.noise_at(point)
        # `fit` takes the noise variance off each label's squares, so 1 is added back for each.
        squares = fit.squares / noise_var + self.labels
        return jnp.sum(self.labels * self.likelihood.log_constant(noise_var) - squares / 2)

    def noise_at(self, point: Decoded) -> Array:
        """Return the noise variance at this point."""
        return self.noise_var * jnp.exp(point.noise_shift)

    def fit(self, point: Decoded) -> Gradient:
        """Return the sums over the data. Each label's squares and spread are less the noise.

        If each output has its own noise, it has its own sums too, and its share of the gradient
        is already divided by that noise.
        """
        noise_var = self.noise_at(point)
        if jnp.ndim(noise_var):
            loss = self.likelihood.loss(noise_var[:, None])
            misfits = Misfits(self.data, loss, offset=noise_var, precisions=1 / noise_var)
        else:
            misfits = Misfits(self.data, self.likelihood.loss(noise_var), offset=noise_var)
        return self.architecture.gradient(point.weights, misfits)

    @property
    def labels(self) -> Array:
        """The number of values in all the labels that share one noise variance."""
        return self.data.n * (self.data.y[0, ..., 0].size // jnp.size(self.noise_var))
