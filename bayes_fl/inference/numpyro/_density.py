"""The posterior density of a user's NumPyro function, by autodiff on all rows as they are.

A *point* is NumPyro's unconstrained values of the latent sites, as one flat vector.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.util import constrain_fn, potential_energy

from bayes_fl.inference.numpyro._function import (
    OwnFunction,
    log_likelihoods,
    numpyro_settings,
    watched_predictions,
)
from bayes_fl.mcmc import Target, Whitening


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Joint:
    """The function with its data. `unravel` splits a point into values by site."""

    own: OwnFunction = field(metadata={"static": True})
    unravel: Callable[[Array], dict[str, Array]] = field(metadata={"static": True})
    arguments: Any

    def log_density(self, point: Array) -> Array:
        """Return the log posterior density of the point, up to a constant."""
        return -potential_energy(self.own.function, tuple(self.arguments), {}, self.unravel(point))

    def sites(self, point: Array) -> dict[str, Array]:
        """Return the values of the latent and the deterministic sites, in the user's units."""
        values = self.unravel(point)
        return constrain_fn(
            self.own.function, tuple(self.arguments), {}, values, return_deterministic=True
        )

    def fit(self, point: Array) -> tuple[Array, Array]:
        """Return the log likelihood, and the prediction at each row."""
        _, y = self.arguments
        law = self.own.law(self.sites(point), self.arguments)
        return log_likelihoods(law, y).sum(), watched_predictions(law, y)

    @jax.jit
    def height(self, point: Array) -> tuple[Array, Array, Array]:
        """Return the log density, its gradient and the log likelihood."""
        log_density, gradient = jax.value_and_grad(self.log_density)(point)
        log_likelihood, _ = self.fit(point)
        return log_density, gradient, log_likelihood


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnTarget(Target):
    """The density in the coordinates that the chains move in."""

    joint: Joint
    probes: Array  # the rows whose predictions are recorded
    whitening: Whitening

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        """Return the log density and its gradient."""
        with numpyro_settings(self.joint.own.dtype):
            return jax.value_and_grad(self._log_density)(position)

    def record(self, position: Array) -> Array:
        """Return the point, the log likelihood and the predictions at the probes, in one vector."""
        with numpyro_settings(self.joint.own.dtype):
            point = self.whitening.values(position)
            log_likelihood, predictions = self.joint.fit(point)
            return jnp.hstack([point, log_likelihood, predictions[self.probes]])

    def position(self, point: Array) -> Array:
        """Return the position that stands for this point."""
        return self.whitening.position(point)

    def _log_density(self, position: Array) -> Array:
        return self.joint.log_density(self.whitening.values(position))
