"""A network's misfit and its gradient, formed in one pass over cache-sized blocks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.likelihood import Loss
from bayes_fl.model._activations import Activation
from bayes_fl.numerics import Blocks, matmul, sum_over_blocks


class Gradient(NamedTuple):
    """sum (squares - offset), and the gradients of -sum squares / 2. The squares are those of a `Misfit`."""

    squares: Array
    rows: Array
    readouts: Array
    intercept: Array
    inner: tuple[Array, ...]
    spread: Array  # sum (spread - offset)


class Inner(NamedTuple):
    """The layers before the last hidden one, from the inputs on."""

    activation: Activation
    layers: Sequence[Array]

    def forward(self, x: Array) -> tuple[list[Array], list[Array]]:
        """The inputs and then each layer's outputs; and each layer's slopes. All are of shape (unit, sample)."""
        outputs, slopes = [x], []
        for rows in self.layers:
            hidden, derivative = hidden_layer(self.activation.standardised, rows, outputs[-1])
            outputs.append(hidden)
            slopes.append(derivative)
        return outputs, slopes


def hidden_layer(
    activation: Callable[[Array], Array], rows: Array, x: Array
) -> tuple[Array, Array]:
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
    inner: Inner | None = None,
) -> Gradient:
    """Sum over the samples in `span` (first, past the last), by default all of them.

    An `offset` near the mean squared residual keeps the sum small, and so keeps its digits in float32.
    """
    layers = tuple(inner.layers) if inner else ()

    def term(x: Array, y: Array, counted: Array) -> Gradient:
        outputs, slopes = inner.forward(x) if inner else ([x], [])
        hidden, derivative = hidden_layer(activation, rows, outputs[-1])
        if loss is None:
            residual = jnp.where(counted, y - intercept - matmul(readouts, hidden), 0)
            squares = spread = residual**2
        else:
            squares, residual, spread = loss(y, intercept + matmul(readouts, hidden))
            # Without the barrier, XLA computes a sample's residual again for every unit.
            residual = jax.lax.optimization_barrier(jnp.where(counted, residual, 0))
        pull = residual[None] * derivative
        return Gradient(
            squares=jnp.sum(jnp.where(counted, squares - offset, 0)),
            rows=matmul(pull, outputs[-1].T),
            readouts=matmul(hidden, residual),
            intercept=jnp.sum(residual),
            inner=_backward(pull, (*layers, readouts[:, None] * rows), outputs, slopes),
            spread=jnp.sum(jnp.where(counted, spread - offset, 0)),
        )

    scalar = jnp.zeros((), rows.dtype)
    zero = jax.tree.map(jnp.zeros_like, Gradient(scalar, rows, readouts, scalar, layers, scalar))
    total = sum_over_blocks(term, zero, data, span)
    return total._replace(rows=readouts[:, None] * total.rows)


def _backward(
    pull: Array, layers: Sequence[Array], outputs: list[Array], slopes: list[Array]
) -> tuple[Array, ...]:
    """The inner layers' gradients, from the `pull` on the arguments of the last of the `layers`."""
    gradients = []
    for index in reversed(range(len(slopes))):
        pull = matmul(layers[index + 1].T, pull) * slopes[index]
        gradients.append(matmul(pull, outputs[index].T))
    return tuple(reversed(gradients))
