"""The posterior's mode as a problem of least squares, for Optimistix."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import lineax
import numpy as np
import optimistix

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.numerics import Array

_INNER_STEPS = 20  # of conjugate gradients, for each Gauss-Newton step
_TOLERANCE = 1e-3
_TINY = 1e-12  # keeps a square root's slope finite


def most_probable(
    architecture: Any,
    likelihood: Likelihood,
    noise_var: float,
    weights: Any,
    prior_sd: Any,
    X: np.ndarray,
    y: np.ndarray,
    steps: int,
) -> Any:
    """Return the weights after so many steps towards the mode, or fewer if they settle."""
    single = jax.tree.map(np.float32, (weights, prior_sd, noise_var, X, y))
    with jax.enable_x64(False):
        found = _solve(architecture, likelihood, steps, *single)
    return jax.tree.map(lambda array: np.asarray(array, float), found)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _solve(
    architecture: Any,
    likelihood: Likelihood,
    steps: int,
    weights: Any,
    prior_sd: Any,
    noise_var: Array,
    X: Array,
    y: Array,
) -> Any:
    def residuals(at: Any, _: None) -> Any:
        outputs = architecture.forward(at, X)
        of_data = _deviances(likelihood, y, outputs, noise_var) / jnp.sqrt(noise_var)
        return of_data, jax.tree.map(jnp.divide, at, prior_sd)

    # The Jacobian is never formed. With no tolerance, the limit on the steps is no failure.
    inner = lineax.Normal(lineax.CG(rtol=0.0, atol=0.0, max_steps=_INNER_STEPS))
    solver: Any = optimistix.LevenbergMarquardt(_TOLERANCE, _TOLERANCE, linear_solver=inner)
    return optimistix.least_squares(residuals, solver, weights, max_steps=steps, throw=False).value


def _deviances(likelihood: Likelihood, y: Array, outputs: Array, noise_var: Array) -> Array:
    """Return numbers whose squares sum to -2 `noise_var` log p(y | outputs), less a constant."""
    if likelihood == GAUSSIAN:
        return y - outputs
    misfit = likelihood.misfit(y.T, outputs.T, noise_var)
    sizes = jnp.sqrt(misfit.squares + _TINY)
    # Added noise has a sign, without which the root would have a kink at 0.
    return sizes if likelihood.has_classes else jnp.sign(misfit.residual) * sizes
