"""The sum over states: Metropolis chains on the partial matchings of features to rows.

A move names a feature and a row. If the feature is there, it leaves. Otherwise it goes there, and the row's
present feature, if any, takes its place.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import entr, softmax

from bayes_fl.numerics import Array
from bayes_fl.tap._states import Surrogate, Terms

CHAINS = 32
_MOVES_PER_FEATURE = 4  # between two draws
_UNIFORM = 0.1  # the share of proposals that ignore the weights


class Matchings(NamedTuple):
    rows: np.ndarray  # (draw, chain, feature): the row that holds it, or the number of rows for none
    shares: np.ndarray  # (feature, row + 1): how often each was drawn
    log_sum: float  # the log of the sum of exp(Phi) over states, with the Bethe approximation of their entropy


@jax.jit
def _advance(surrogate: Surrogate, proposal: Array, start: Array, moves: Array, slack: Array) -> tuple[Array, Array]:
    """Each chain's rows after its `moves`, which are flat indices of (feature, row), and its Phi."""
    count, none = surrogate.table.shape[0], surrogate.table.shape[1] - 1
    # One more feature, which has no terms, stands in for the holder of an empty row.
    table = jnp.pad(surrogate.table, ((0, 1), (0, 0), (0, 0)))
    grams, proposal = jnp.pad(surrogate.grams, ((0, 0), (0, 1), (0, 1))), jnp.pad(proposal, ((0, 1), (0, 1)))

    def value(sums: Array, pairs: Array) -> Array:
        terms = Terms(*sums)
        return surrogate.free_entropy(
            terms._replace(size=terms.size + pairs[0], linear_size=terms.linear_size + pairs[1])
        )

    def step(state: tuple, move: tuple[Array, Array]) -> tuple[tuple, None]:
        rows, sums, fields, pairs, old = state
        first, row = move[0] // none, move[0] % none
        origin = rows[first]
        leaves = origin == row
        second = jnp.where(leaves, count, jnp.min(jnp.where(rows == row, jnp.arange(count + 1), count)))
        to = jnp.where(leaves, none, row)
        a, b = table[first, to] - table[first, origin], table[second, origin] - table[second, row]
        pulls = a[-2:] * fields[:, first] + b[-2:] * fields[:, second] + a[-2:] * b[-2:] * grams[:, first, second]
        new = value(sums + a + b, pairs + 2 * pulls)
        forward = proposal[first, row] + proposal[second, origin]
        backward = proposal[first, origin] + proposal[second, row]
        own_inverse = leaves | ((origin == none) & (second == count))
        accepted = new - old + jnp.log(jnp.where(own_inverse, 1, backward / forward)) > -move[1]
        features = jnp.arange(count + 1)
        moved = (
            jnp.where(features == first, to, jnp.where((features == second) & (second < count), origin, rows)),
            sums + a + b,
            fields + a[-2:, None] * grams[:, first] + b[-2:, None] * grams[:, second],
            pairs + 2 * pulls,
            new,
        )
        return jax.tree.map(lambda after, before: jnp.where(accepted, after, before), moved, state), None

    def chain(rows: Array, moves: Array, slack: Array) -> tuple[Array, Array]:
        rows = jnp.append(rows, none)
        terms = table[jnp.arange(count + 1), rows]
        fields = jnp.einsum("sij,js->si", grams, terms[:, -2:])
        sums, pairs = terms.sum(axis=0), jnp.sum(fields * terms[:, -2:].T, axis=1)
        state = jax.lax.scan(step, (rows, sums, fields, pairs, value(sums, pairs)), (moves, slack))[0]
        return state[0][:-1], state[-1]

    return jax.vmap(chain)(start, moves, slack)


def draw_matchings(
    surrogate: Surrogate,
    log_weights: np.ndarray,
    effort: np.ndarray,
    start: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> Matchings:
    """Run the chains from `start`, of shape (chain, feature), and drop the first quarter as burn-in.

    Feature j is proposed in proportion to `effort[j]`, mostly in rows where its `log_weights` are high.
    """
    count, none = log_weights.shape
    proposal = effort[:, None] * ((1 - _UNIFORM) * softmax(log_weights / 2, axis=1) + _UNIFORM / none)
    proposal = proposal / proposal.sum()
    shape = draws + draws // 3, len(start), _MOVES_PER_FEATURE * count
    moves, slack = rng.choice(proposal.size, shape, p=proposal.ravel()), rng.standard_exponential(shape)
    with jax.enable_x64(True):
        fixed, drawn = jax.device_put((surrogate, proposal)), []
        for index in range(shape[0]):
            drawn.append(jax.device_get(_advance(*fixed, start, moves[index], slack[index])))
            start = drawn[-1][0]
    rows, values = (np.array(part[-draws:]) for part in zip(*drawn, strict=True))
    flat = rows.reshape(-1, count) + (none + 1) * np.arange(count)
    shares = np.bincount(flat.ravel(), minlength=count * (none + 1)).reshape(count, -1) / len(flat)
    placed, empty = shares[:, :-1], np.maximum(1 - shares[:, :-1].sum(axis=0), 0)
    entropy = entr(shares).sum() + entr(empty).sum() - entr(1 - placed).sum()
    return Matchings(rows, shares, float(values.mean() + entropy))
