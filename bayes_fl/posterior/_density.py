"""The log posterior in whitened coordinates U = M^(1/2) W.

For each input coordinate the expected curvature in the k rows W is the same k x k matrix

    M = d I + (n/D) (c_1^2 v v^T + (E s'^2 - c_1^2) diag(v^2)),

with D the noise variance. In U the posterior has about unit scale wherever the data determine it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.model._blocks import Blocks, block_size, to_blocks
from bayes_fl.model._gradient import fused_gradient, matmul
from bayes_fl.posterior._springs import Springs
from bayes_fl.posterior._student import Student, Units


class Target(NamedTuple):
    """The arrays of a posterior. They are arguments of compiled code, so new data need no new compilation."""

    data: Blocks
    readouts: Array
    noise_var: Array
    to_rows: Array  # M^(-1/2)
    from_rows: Array
    springs: Springs | None = None


def whitening(student: Student, n: int, d: int) -> np.ndarray:
    """M^(-1/2)."""
    activation, v = student.units.activation, student.readouts
    is_feature = np.arange(v.size) < student.features
    slope = v * np.where(is_feature, activation.hermite[1], 1)
    rest = v**2 * is_feature * max(0.0, activation.mean_square_derivative - activation.hermite[1] ** 2)
    values, vectors = np.linalg.eigh(np.outer(slope, slope) + np.diag(rest))
    return (vectors / np.sqrt(d + n / student.noise_var * np.maximum(values, 0))) @ vectors.T


def make_target(student: Student, X: np.ndarray, y: np.ndarray, dtype: str) -> Target:
    n, d = X.shape
    to_rows = whitening(student, n, d)
    arrays = (student.readouts, student.noise_var, to_rows, np.linalg.inv(to_rows))
    data = to_blocks(X, y - student.intercept, dtype, block_size(512))
    return Target._make([data, *(jax.device_put(np.asarray(array, dtype)) for array in arrays), None])


def value_and_gradient(units: Units, target: Target, position: Array) -> tuple[Array, Array]:
    """The log density, less a constant that keeps it near 0, and its gradient."""
    rows = matmul(target.to_rows, position)
    d = rows.shape[1]
    fit = fused_gradient(units, rows, target.readouts, target.data, offset=target.noise_var)
    value = -(fit.squares / target.noise_var + jnp.sum(d * rows**2 - 1)) / 2
    gradient = fit.rows / target.noise_var - d * rows
    if target.springs is not None:
        with jax.default_matmul_precision("highest"):
            energy, force = jax.value_and_grad(target.springs.energy)(rows)
        value, gradient = value - energy, gradient - force
    return value, matmul(target.to_rows, gradient)


def log_density(units: Units, target: Target) -> Callable[[Array], Array]:
    return differentiable(partial(value_and_gradient, units, target))


def differentiable(with_gradient: Callable[[Array], tuple[Array, Array]]) -> Callable[[Array], Array]:
    """The function's value alone, whose derivative, for JAX, is the gradient that comes with it."""

    @jax.custom_vjp
    def value(position: Array) -> Array:
        return with_gradient(position)[0]

    value.defvjp(with_gradient, lambda gradient, cotangent: (cotangent * gradient,))
    return value
