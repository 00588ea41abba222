"""Exact Metropolis moves that swap two rows, so that a feature in the wrong row can reach its own.

The prior is the same for every row and even, so only the likelihood decides. A move changes the
coefficients of the hidden units by a vector c. With Gaussian noise it changes the log likelihood by
(c . H r - c . H H^T c / 2) / D, where H holds the activations and r the residuals, so one pass over
the data serves any number of moves. With any other likelihood each move takes a pass of its own,
over two units.

An odd activation also allows changes of sign: two rows flip as they swap readouts of opposite
signs, and with `lone_flips` a row may flip where it is. An even activation's flips change nothing.

A bias moves with its row. With several outputs, c has a column for each, and readouts count as
opposite if their dot product is negative.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.density._posterior import NetworkPosterior
from bayes_fl.model import Weights
from bayes_fl.numerics import matmul, sum_over_blocks

GRADIENTS_OF_PASSES = 5  # what a pass for each row costs, roughly
_MOVES_PER_ROW = 4
_FLIP_SHARE = 0.1


class _Order(NamedTuple):
    """Row i is now signs[i] times the old row source[i]."""

    source: Array
    signs: Array

    def apply(self, weights: Weights) -> Weights:
        return weights._replace(
            rows=self.signs[:, None] * weights.rows[self.source],
            biases=tuple(self.signs * biases[self.source] for biases in weights.biases),
        )


class _Move(NamedTuple):
    units: tuple[Array, Array]  # the two old rows that it concerns
    changes: tuple[Array, Array]  # of their coefficients
    least_gain: Array  # in the log likelihood times the noise variance, at which it is accepted
    order: _Order  # if it is


class _Proposals:
    """The random numbers of `count` moves."""

    def __init__(
        self, key: Array, count: int, target: NetworkPosterior, readouts: Array, lone_flips: bool
    ) -> None:
        self._k = k = len(readouts) - target.architecture.linear_last
        self._readouts = readouts
        self._is_odd = target.architecture.activation.is_odd
        keys = jax.random.split(key, 4)
        self._first = jax.random.randint(keys[0], (count,), 0, k)
        # Mostly near ranks, whose readouts are close.
        distance = jnp.floor(k ** (jax.random.uniform(keys[1], (count,)) ** 2))
        flip_share = _FLIP_SHARE * (self._is_odd and lone_flips)
        self._alone = jax.random.uniform(keys[2], (count,)) < flip_share
        self._second = self._first + jnp.where(self._alone, 0, distance).astype(self._first.dtype)
        self._slack = target.noise_var * jax.random.exponential(keys[3], (count,), readouts.dtype)
        self.unmoved = _Order(jnp.arange(len(readouts)), jnp.ones(len(readouts), readouts.dtype))

    def move(self, index: Array, order: _Order) -> _Move:
        """Return the move with this index, from the rows' present order."""
        source, signs = order
        v = self._readouts
        alone = self._alone[index]
        i = self._first[index]
        j = jnp.minimum(self._second[index], self._k - 1)
        opposite = jnp.vdot(v[i], v[j]) < 0 if v.ndim > 1 else (v[i] < 0) != (v[j] < 0)
        is_possible = (self._second[index] < self._k) & (self._is_odd | ~opposite)
        flip = jnp.where(alone | (opposite & self._is_odd), -1, 1).astype(v.dtype)
        change_i = signs[i] * (flip * v[j] - v[i])
        change_j = jnp.where(alone, 0, signs[j] * (flip * v[i] - v[j]))
        moved = _Order(
            source=source.at[i].set(source[j]).at[j].set(source[i]),
            signs=signs.at[i].set(flip * signs[j]).at[j].set(flip * signs[i]),
        )
        least_gain = jnp.where(is_possible, -self._slack[index], jnp.finfo(v.dtype).max)
        return _Move((source[i], source[j]), (change_i, change_j), least_gain, moved)


def _either(is_accepted: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(is_accepted, a, b), new, old)


def swap_rows(key: Array, target: NetworkPosterior, weights: Weights, lone_flips: bool) -> Weights:
    """Return a perceptron's weights after a series of moves, for Gaussian noise."""
    count = _MOVES_PER_ROW * (len(weights.rows) - target.architecture.linear_last)
    proposals = _Proposals(key, count, target, weights.readouts, lone_flips)
    gram, first_pull = _moments(target, weights)

    def step(index: Array, state: tuple[_Order, Array]) -> tuple[_Order, Array]:
        order, pull = state
        (a, b), (change_a, change_b), least_gain, moved = proposals.move(index, order)
        shift = jnp.tensordot(gram[a], change_a, 0) + jnp.tensordot(gram[b], change_b, 0)
        gain = change_a * (pull[a] - shift[a] / 2) + change_b * (pull[b] - shift[b] / 2)
        return _either(gain.sum() > least_gain, (moved, pull - shift), state)

    order, _ = jax.lax.fori_loop(0, count, step, (proposals.unmoved, first_pull))
    return order.apply(weights)


def _hidden(target: NetworkPosterior, weights: Weights, x: Array) -> Array:
    """Return H on a block."""
    z = matmul(weights.rows, x)
    return target.architecture.units(z + weights.biases[0][:, None] if weights.biases else z)


def _moments(target: NetworkPosterior, weights: Weights) -> tuple[Array, Array]:
    """Return H H^T and H r."""

    def term(x: Array, y: Array, counted: Array) -> tuple[Array, Array]:
        hidden = jnp.where(counted[None], _hidden(target, weights, x), 0)
        residual = y - weights.intercept[..., None] - matmul(weights.readouts.T, hidden)
        return matmul(hidden, hidden.T), matmul(hidden, residual.T)

    no_pull = jnp.zeros_like(weights.readouts)
    no_gram = jnp.zeros((len(no_pull), len(no_pull)), no_pull.dtype)
    return sum_over_blocks(term, (no_gram, no_pull), target.data)


def swap_rows_by_passes(
    key: Array, target: NetworkPosterior, weights: Weights, lone_flips: bool
) -> Weights:
    """Return the same for any likelihood, after fewer moves. It keeps f on every sample."""
    rows = weights.rows
    data = target.data
    proposals = _Proposals(key, len(rows), target, weights.readouts, lone_flips)
    block = data.y.shape[-1]
    blocks = (data.n + block - 1) // block

    def squares(index: Array, f: Array) -> Array:
        return target.likelihood.misfit(data.y[index], f, target.noise_var).squares

    def output_of(part: Weights, index: Array) -> Array:
        return matmul(part.readouts.T, _hidden(target, part, data.X[index]))

    def added(outputs: Array, part: Weights, count: Array) -> Array:
        """Return the outputs with those of some units added, in the first `count` blocks."""
        return jax.lax.fori_loop(
            0, count, lambda index, old: old.at[index].add(output_of(part, index)), outputs
        )

    def gain(outputs: Array, part: Weights, count: Array) -> Array:
        def add_block(index: Array, total: Array) -> Array:
            f = outputs[index]
            change = squares(index, f) - squares(index, f + output_of(part, index))
            counted = index * block + jnp.arange(block) < data.n
            return total + jnp.where(jnp.broadcast_to(counted, change.shape), change, 0).sum() / 2

        return jax.lax.fori_loop(0, count, add_block, jnp.zeros((), rows.dtype))

    def step(index: Array, state: tuple[Array, _Order]) -> tuple[Array, _Order]:
        outputs, order = state
        move = proposals.move(index, order)
        units = jnp.stack(move.units)
        biases = tuple(biases[units] for biases in weights.biases)
        part = Weights(rows[units], jnp.stack(move.changes), intercept=0.0, biases=biases)
        is_possible = move.least_gain <= 0
        is_accepted = gain(outputs, part, is_possible * blocks) > move.least_gain
        return added(outputs, part, is_accepted * blocks), _either(is_accepted, move.order, order)

    shape = (len(data.y), *weights.intercept.shape, block)
    outputs = added(jnp.broadcast_to(weights.intercept[..., None], shape), weights, blocks)
    _, order = jax.lax.fori_loop(0, len(rows), step, (outputs, proposals.unmoved))
    return order.apply(weights)
