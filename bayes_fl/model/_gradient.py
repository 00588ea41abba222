"""The squared error of a network and its gradient, formed in one pass over cache-sized blocks."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.numerics import Blocks, matmul, sum_over_blocks

Loss = Callable[[Array], tuple[Array, Array]]  # residual -> (what stands for its square, half the derivative of that)


class Gradient(NamedTuple):
    """sum (residual^2 - offset), and the gradients of -sum residual^2 / 2."""

    squares: Array
    rows: Array
    readouts: Array
    intercept: Array


def hidden_layer(activation: Callable[[Array], Array], rows: Array, x: Array) -> tuple[Array, Array]:
    """The units' outputs and slopes on a block, each of shape (unit, sample)."""
    z = matmul(rows, x)
    return jax.jvp(activation, (z,), (jnp.ones_like(z),))


def fused_gradient(
    activation: Callable[[Array], Array],
    rows: Array,
    readouts: Array,
    data: Blocks,
    intercept: Array | float = 0.0,
    offset: Array | float = 0.0,
    span: tuple[Array, Array] | None = None,
    loss: Loss | None = None,
) -> Gradient:
    """Sum over the samples in `span` (first, past the last), by default all of them.

    An `offset` near the mean squared residual keeps the sum small, and so keeps its digits in float32.
    """

    def term(x: Array, y: Array, counted: Array) -> Gradient:
        hidden, derivative = hidden_layer(activation, rows, x)
        residual = jnp.where(counted, y - intercept - matmul(readouts, hidden), 0)
        squares, residual = (residual**2, residual) if loss is None else loss(residual)
        return Gradient(
            jnp.sum(jnp.where(counted, squares - offset, 0)),
            matmul(residual[None] * derivative, x.T),
            matmul(hidden, residual),
            jnp.sum(residual),
        )

    scalar = jnp.zeros((), rows.dtype)
    zero = Gradient(scalar, jnp.zeros_like(rows), jnp.zeros_like(readouts), scalar)
    total = sum_over_blocks(term, zero, data, span)
    return total._replace(rows=readouts[:, None] * total.rows)
