"""Exact Metropolis moves that swap two rows, so that a feature held in the wrong row can reach its own.

The prior is the same for every row and even, so only the likelihood decides. A move changes the coefficients
of the hidden units by a vector c, and the log likelihood by (c . H r - c . H H^T c / 2) / D, where H holds the
activations and r the residuals. One pass over the data therefore serves any number of moves.
"""

import jax
import jax.numpy as jnp
from jax import Array

from bayes_fl.model import Units, hidden_layer
from bayes_fl.numerics import Blocks, matmul, sum_over_blocks

_MOVES_PER_ROW = 4
_FLIP_SHARE = 0.1


def swap_rows(
    key: Array, units: Units, rows: Array, readouts: Array, noise_var: Array, data: Blocks, lone_flips: bool
) -> Array:
    """The rows after a series of moves.

    An odd activation also allows changes of sign: two rows flip as they swap readouts of opposite signs, and
    with `lone_flips` a row may flip where it is. An even activation's flips would change nothing.
    """
    k, odd = len(rows) - units.linear_last, units.activation.is_odd
    gram, pull = _moments(units, rows, readouts, data)
    keys, count = jax.random.split(key, 4), _MOVES_PER_ROW * k
    first = jax.random.randint(keys[0], (count,), 0, k)
    # Mostly near ranks, whose readouts are close; the distance is log-uniform.
    second = first + jnp.floor(k ** (jax.random.uniform(keys[1], (count,)) ** 2)).astype(first.dtype)
    alone = jax.random.uniform(keys[2], (count,)) < _FLIP_SHARE * (odd and lone_flips)
    second = jnp.where(alone, first, second)
    slack = noise_var * jax.random.exponential(keys[3], (count,), rows.dtype)

    def move(index: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        source, signs, pull = state  # row i is now signs[i] times the old row source[i]
        i, j = first[index], jnp.minimum(second[index], k - 1)
        a, b = source[i], source[j]
        opposite = (readouts[i] < 0) != (readouts[j] < 0)
        flip = jnp.where(alone[index] | (opposite & odd), -1, 1).astype(rows.dtype)
        change_a = signs[i] * (flip * readouts[j] - readouts[i])
        change_b = jnp.where(alone[index], 0, signs[j] * (flip * readouts[i] - readouts[j]))
        shift = change_a * gram[a] + change_b * gram[b]
        gain = change_a * (pull[a] - shift[a] / 2) + change_b * (pull[b] - shift[b] / 2)
        accepted = (second[index] < k) & (gain > -slack[index]) & (odd | ~opposite)
        moved = (
            source.at[i].set(b).at[j].set(a),
            signs.at[i].set(flip * signs[j]).at[j].set(flip * signs[i]),
            pull - shift,
        )
        return jax.tree.map(lambda new, old: jnp.where(accepted, new, old), moved, state)

    start = jnp.arange(len(rows)), jnp.ones_like(readouts), pull
    source, signs, _ = jax.lax.fori_loop(0, count, move, start)
    return signs[:, None] * rows[source]


def _moments(units: Units, rows: Array, readouts: Array, data: Blocks) -> tuple[Array, Array]:
    """H H^T and H r."""

    def term(x: Array, y: Array, counted: Array) -> tuple[Array, Array]:
        hidden = jnp.where(counted, hidden_layer(units, rows, x)[0], 0)
        return matmul(hidden, hidden.T), matmul(hidden, y - matmul(readouts, hidden))

    return sum_over_blocks(term, (jnp.zeros((len(rows), len(rows)), rows.dtype), jnp.zeros_like(readouts)), data)
