"""A network's misfit and its gradient, formed in one pass over cache-sized blocks of the data.

Within a block the samples are on the last axis, which vectorises well for any number of units.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.likelihood import Loss, Misfit
from bayes_fl.numerics import Blocks, matmul, sum_over_blocks


class Gradient(NamedTuple):
    """The sums of the samples' `Misfit`, and the gradient of -squares / 2 in the weights."""

    squares: Array
    spread: Array
    weights: Any


class Misfits(NamedTuple):
    """What is summed.

    Attributes:
        loss: None is the squared error.
        offset: It is taken off each sample's squares and spread. One near their mean keeps the sum
            small, and so keeps its digits in float32. If each output has its own, then each has
            its own two sums.
        span: The first sample and the one past the last. By default all of them count.
        precisions: A factor for each output's share of the gradient. By default all are 1.
    """

    data: Blocks
    loss: Loss | None = None
    offset: Array | float = 0.0
    span: tuple[Array, Array] | None = None
    precisions: Array | None = None

    def of_block(self, y: Array, f: Array, counted: Array) -> Misfit:
        """Return a block's summed squares and spread, and each residual, which is 0 in padding."""

        def masked(values: Array) -> Array:
            return jnp.where(jnp.broadcast_to(counted, values.shape), values, 0)

        def summed(values: Array) -> Array:
            if jnp.ndim(self.offset):
                return masked(values - jnp.expand_dims(self.offset, -1)).sum(axis=-1)
            return masked(values - self.offset).sum()

        if self.loss is None:
            residual = masked(y - f)
            squares = spread = residual**2
        else:
            squares, residual, spread = self.loss(y, f)
            # Without the barrier, XLA computes a sample's residual again for every unit.
            residual = jax.lax.optimization_barrier(masked(residual))
        if self.precisions is not None:
            # Further outputs, such as those of a varying noise, repeat the labels' order.
            residual = jnp.resize(self.precisions, (len(residual), 1)) * residual
        return Misfit(squares=summed(squares), residual=residual, spread=summed(spread))

    def total(self, of_block: Callable[[Array, Array, Array], Gradient], weights: Any) -> Gradient:
        """Return the sum of `of_block(x, y, counted)`, whose gradients are like these weights."""
        zero = jnp.zeros(jnp.shape(self.offset), self.data.X.dtype)
        zeros = jax.tree.map(lambda part: jnp.zeros(jnp.shape(part), zero.dtype), weights)
        return sum_over_blocks(of_block, Gradient(zero, zero, zeros), self.data, self.span)


def autodiff_gradient(
    forward: Callable[[Any, Array], Array],
    input_shape: tuple[int, ...],
    weights: Any,
    misfits: Misfits,
) -> Gradient:
    """Return the gradient of any function `forward(weights, X)`."""

    def of_block(x: Array, y: Array, counted: Array) -> Gradient:
        # Padding is all zeros, where a function that divides by a norm is not finite.
        x = jnp.where(counted[None], x, x[:, :1])
        X = x.T.reshape(-1, *input_shape)
        # A constant of the user's may be in float64.
        with jax.default_matmul_precision("highest"):
            f, pull_back = jax.vjp(lambda at: forward(at, X).T.astype(x.dtype), weights)
        misfit = misfits.of_block(y, f, counted)
        (gradient,) = pull_back(misfit.residual)
        return Gradient(misfit.squares, misfit.spread, gradient)

    return misfits.total(of_block, weights)


def hidden_layer(
    activation: Callable[[Array], Array], rows: Array, x: Array, biases: Array | None = None
) -> tuple[Array, Array]:
    """Return the units' outputs and slopes on a block, each of shape (unit, sample)."""
    z = matmul(rows, x)
    if biases is not None:
        z += biases[:, None]
    return jax.jvp(activation, (z,), (jnp.ones_like(z),))


def fused_gradient(perceptron: Any, weights: Any, misfits: Misfits) -> Gradient:
    """Return the gradient of a `Perceptron` in its `Weights`, by backpropagation written out.

    A unit's *pull* on a sample is the slope of -squares / 2 in that unit's argument.
    """
    layers = weights.layers
    biases = weights.biases or (None,) * len(layers)
    activations = [perceptron.activation.standardised] * len(weights.inner) + [perceptron.units]
    has_one_output = weights.readouts.ndim == 1

    def of_block(x: Array, y: Array, counted: Array) -> Gradient:
        inputs = [x]  # of each layer, and then of the readouts
        slopes = []
        for activation, rows, own_biases in zip(activations, layers, biases, strict=True):
            hidden, slope = hidden_layer(activation, rows, inputs[-1], own_biases)
            inputs.append(hidden)
            slopes.append(slope)
        f = matmul(weights.readouts.T, hidden) + jnp.expand_dims(weights.intercept, -1)
        misfit = misfits.of_block(y, f, counted)

        if has_one_output:
            pulls = [weights.readouts[:, None] * misfit.residual[None] * slopes[-1]]
        else:
            pulls = [matmul(weights.readouts, misfit.residual) * slopes[-1]]
        for above, slope in zip(layers[:0:-1], slopes[-2::-1], strict=True):
            pulls.insert(0, matmul(above.T, pulls[0]) * slope)

        gradient = weights._replace(
            readouts=matmul(hidden, misfit.residual.T),
            intercept=misfit.residual.sum(axis=-1),
            biases=tuple(matmul(pull, jnp.ones_like(x[0])) for pull in pulls if weights.biases),
        )
        of_rows = [matmul(pull, below.T) for pull, below in zip(pulls, inputs, strict=False)]
        return Gradient(misfit.squares, misfit.spread, gradient.with_layers(of_rows))

    return misfits.total(of_block, weights)
