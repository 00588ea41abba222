"""A perceptron fitted by Gauss-Newton steps with Levenberg and Marquardt's damping.

It minimises the mean squared residual plus a penalty times the squared weights. The penalty falls
in stages, so that among the networks that fit exact labels it ends at one with small weights.
"""

import time
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import linalg

from bayes_fl.model import Architecture, PlainPerceptron

_PENALTIES = np.geomspace(1e-2, 1e-8, 7)
_STEPS = 40  # at each penalty
_SETTLED = 1e-4  # the relative gain of a step that ends a stage
_TRIES = 12


def gauss_newton(
    architecture: Any, X: np.ndarray, y: np.ndarray, seed: int, seconds: float
) -> list[PlainPerceptron]:
    """Return a network from each of as many starts as begin within so much processor time.

    The one with the least objective is first.
    """
    rng = np.random.default_rng(seed)
    began = time.process_time()
    fits: list[tuple[float, Any]] = []
    with jax.enable_x64(True):
        while not fits or time.process_time() - began < seconds:
            drawn, unravel = ravel_pytree(architecture.draw_weights(rng))
            flat: Any = np.asarray(drawn) / 2
            for penalty in _PENALTIES:
                flat, objective = _descend(architecture, flat, X, y, penalty * y.size)
            fits.append((objective, unravel(flat)))
    fits.sort(key=lambda fit: fit[0])
    return [PlainPerceptron(**tree, activations=architecture.activations) for _, tree in fits]


def _descend(
    architecture: Architecture, flat: np.ndarray, X: np.ndarray, y: np.ndarray, penalty: float
) -> tuple[np.ndarray, float]:
    """Return the weights at which the steps settle, and their penalised sum of squares."""

    def objective(weights: np.ndarray) -> float:
        residuals = np.asarray(_outputs(architecture, weights, X)) - y
        return float(np.sum(residuals**2) + penalty * weights @ weights)

    damping = penalty
    height = objective(flat)
    for _ in range(_STEPS):
        jacobian = np.asarray(_jacobian(architecture, flat, X)).reshape(y.size, -1)
        residuals = np.ravel(np.asarray(_outputs(architecture, flat, X)) - y)
        gradient = jacobian.T @ residuals + penalty * flat
        # With fewer labels than weights, Woodbury's identity gives a smaller system.
        is_wide = y.size < flat.size
        gram = jacobian @ jacobian.T if is_wide else jacobian.T @ jacobian
        for _ in range(_TRIES):
            ridge = penalty + damping
            factor = linalg.cho_factor(gram + ridge * np.eye(len(gram)), check_finite=False)
            if is_wide:
                fitted = jacobian.T @ linalg.cho_solve(factor, jacobian @ gradient)
                proposed = flat - (gradient - fitted) / ridge
            else:
                proposed = flat - linalg.cho_solve(factor, gradient)
            gain = height - objective(proposed)
            if gain > 0:
                break
            damping *= 4
        else:
            break
        flat = proposed
        height -= gain
        damping /= 3
        if gain < _SETTLED * height:
            break
    return flat, height


@partial(jax.jit, static_argnums=0)
def _outputs(architecture: Architecture, flat: jax.Array, X: jax.Array) -> jax.Array:
    _, unravel = ravel_pytree(architecture.prior_sd)
    return architecture.apply(unravel(flat), X)


@partial(jax.jit, static_argnums=0)
def _jacobian(architecture: Architecture, flat: jax.Array, X: jax.Array) -> jax.Array:
    of_row = jax.jacrev(partial(_outputs, architecture))
    return jax.vmap(lambda x: of_row(flat, x[None]))(X)
