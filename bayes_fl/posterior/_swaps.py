"""Exact Metropolis moves that swap two rows, so that a feature held in the wrong row can reach its own.

The prior is the same for every row and even, so only the likelihood decides. A move changes the coefficients
of the hidden units by a vector c. With Gaussian noise it changes the log likelihood by (c . H r - c . H H^T c / 2) / D,
where H holds the activations and r the residuals, so one pass over the data serves any number of moves. With any other
likelihood each move takes a pass of its own, over two units.

An odd activation also allows changes of sign: two rows flip as they swap readouts of opposite signs, and with
`lone_flips` a row may flip where it is. An even activation's flips would change nothing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.likelihood import Loss
from bayes_fl.model import Units, hidden_layer
from bayes_fl.numerics import Blocks, matmul, sum_over_blocks

GRADIENTS_OF_PASSES = 5  # what a pass for each row costs, roughly
_MOVES_PER_ROW = 4
_FLIP_SHARE = 0.1


class _Order(NamedTuple):
    """Row i is now signs[i] times the old row source[i]."""

    source: Array
    signs: Array

    def apply(self, rows: Array) -> Array:
        return self.signs[:, None] * rows[self.source]


class _Move(NamedTuple):
    units: tuple[Array, Array]  # the two old rows that it concerns
    changes: tuple[Array, Array]  # of their coefficients
    least_gain: Array  # in the log likelihood times the noise variance, at which it is accepted
    order: _Order  # if it is


class _Proposals:
    def __init__(
        self,
        key: Array,
        count: int,
        units: Units,
        readouts: Array,
        noise_var: Array,
        lone_flips: bool,
    ) -> None:
        self._k = k = len(readouts) - units.linear_last
        self._readouts, self._is_odd = readouts, units.activation.is_odd
        keys = jax.random.split(key, 4)
        self._first = jax.random.randint(keys[0], (count,), 0, k)
        # Mostly near ranks, whose readouts are close; the distance is log-uniform.
        distance = jnp.floor(k ** (jax.random.uniform(keys[1], (count,)) ** 2)).astype(
            self._first.dtype
        )
        self._alone = jax.random.uniform(keys[2], (count,)) < _FLIP_SHARE * (
            self._is_odd and lone_flips
        )
        self._second = jnp.where(self._alone, self._first, self._first + distance)
        self._slack = noise_var * jax.random.exponential(keys[3], (count,), readouts.dtype)
        self.unmoved = _Order(jnp.arange(len(readouts)), jnp.ones_like(readouts))

    def move(self, index: Array, order: _Order) -> _Move:
        source, signs = order
        readouts, alone = self._readouts, self._alone[index]
        i, j = self._first[index], jnp.minimum(self._second[index], self._k - 1)
        opposite = (readouts[i] < 0) != (readouts[j] < 0)
        is_possible = (self._second[index] < self._k) & (self._is_odd | ~opposite)
        flip = jnp.where(alone | (opposite & self._is_odd), -1, 1).astype(readouts.dtype)
        change_i = signs[i] * (flip * readouts[j] - readouts[i])
        change_j = jnp.where(alone, 0, signs[j] * (flip * readouts[i] - readouts[j]))
        moved = _Order(
            source.at[i].set(source[j]).at[j].set(source[i]),
            signs.at[i].set(flip * signs[j]).at[j].set(flip * signs[i]),
        )
        least_gain = jnp.where(is_possible, -self._slack[index], jnp.finfo(readouts.dtype).max)
        return _Move((source[i], source[j]), (change_i, change_j), least_gain, moved)


def swap_rows(
    key: Array,
    units: Units,
    rows: Array,
    readouts: Array,
    noise_var: Array,
    data: Blocks,
    lone_flips: bool,
    intercept: Array | float = 0.0,
) -> Array:
    """The rows after a series of moves, for Gaussian noise."""
    count = _MOVES_PER_ROW * (len(rows) - units.linear_last)
    proposals = _Proposals(key, count, units, readouts, noise_var, lone_flips)
    gram, pull = _moments(units, rows, readouts, intercept, data)

    def step(index: Array, state: tuple[_Order, Array]) -> tuple[_Order, Array]:
        order, pull = state
        (a, b), (change_a, change_b), least_gain, moved = proposals.move(index, order)
        shift = change_a * gram[a] + change_b * gram[b]
        gain = change_a * (pull[a] - shift[a] / 2) + change_b * (pull[b] - shift[b] / 2)
        return jax.tree.map(
            lambda new, old: jnp.where(gain > least_gain, new, old), (moved, pull - shift), state
        )

    return jax.lax.fori_loop(0, count, step, (proposals.unmoved, pull))[0].apply(rows)


def swap_rows_by_passes(
    key: Array,
    units: Units,
    rows: Array,
    readouts: Array,
    noise_var: Array,
    data: Blocks,
    lone_flips: bool,
    intercept: Array,
    loss: Loss,
) -> Array:
    """The same for any `loss`, with fewer moves. It keeps the network's output on every sample."""
    proposals = _Proposals(key, len(rows), units, readouts, noise_var, lone_flips)
    block = data.y.shape[1]
    blocks = (data.n + block - 1) // block

    def output_of(part: tuple[Array, Array], index: Array) -> Array:
        return matmul(part[1], units(matmul(part[0], data.X[index])))

    def add(outputs: Array, part: tuple[Array, Array], count: Array) -> Array:
        """`part` holds some units' rows and coefficients. Only the first `count` blocks change."""
        return jax.lax.fori_loop(
            0, count, lambda index, old: old.at[index].add(output_of(part, index)), outputs
        )

    def gain(outputs: Array, part: tuple[Array, Array], count: Array) -> Array:
        def add_block(index: Array, total: Array) -> Array:
            y, f = data.y[index], outputs[index]
            change = loss(y, f).squares - loss(y, f + output_of(part, index)).squares
            return (
                total + jnp.where(index * block + jnp.arange(block) < data.n, change, 0).sum() / 2
            )

        return jax.lax.fori_loop(0, count, add_block, jnp.zeros((), rows.dtype))

    def step(index: Array, state: tuple[Array, _Order]) -> tuple[Array, _Order]:
        outputs, order = state
        move = proposals.move(index, order)
        part = rows[jnp.stack(move.units)], jnp.stack(move.changes)
        is_possible = move.least_gain <= 0
        is_accepted = gain(outputs, part, is_possible * blocks) > move.least_gain
        order = jax.tree.map(lambda new, old: jnp.where(is_accepted, new, old), move.order, order)
        return add(outputs, part, is_accepted * blocks), order

    outputs = add(jnp.full(data.y.shape, intercept), (rows, readouts), blocks)
    return jax.lax.fori_loop(0, len(rows), step, (outputs, proposals.unmoved))[1].apply(rows)


def _moments(
    units: Units, rows: Array, readouts: Array, intercept: Array | float, data: Blocks
) -> tuple[Array, Array]:
    """H H^T and H r."""

    def term(x: Array, y: Array, counted: Array) -> tuple[Array, Array]:
        hidden = jnp.where(counted, hidden_layer(units, rows, x)[0], 0)
        return matmul(hidden, hidden.T), matmul(hidden, y - intercept - matmul(readouts, hidden))

    return sum_over_blocks(
        term, (jnp.zeros((len(rows), len(rows)), rows.dtype), jnp.zeros_like(readouts)), data
    )
