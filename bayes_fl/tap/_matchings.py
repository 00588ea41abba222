"""The sum over states: Metropolis chains on the partial matchings of candidates to rows.

A move names a candidate and a row. If the candidate is there, it leaves. Otherwise it goes there,
and the row's present candidate, if any, takes its place. A move that names no row keeps the
candidate where it is. Each candidate that a move touches draws a new band. No move reads the data.

So that all moves have one form, the tables get one more row, `no_row`, and one more candidate,
`nobody`, which has no terms and stands in for the holder of an empty row.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import entr, softmax

from bayes_fl.numerics import Array
from bayes_fl.tap._surrogate import BANDS, Band, Profiles, Surrogate, Terms

CHAINS = 32
_MOVES = 4  # for each candidate, between two draws
_UNIFORM = 0.1  # the share of proposed rows that ignore the weights
_STAY = 0.25  # the share of moves that only draw a band


class Matchings(NamedTuple):
    """The draws of all chains."""

    rows: np.ndarray  # (draw, chain, candidate): the row that holds it, or k for none
    bands: np.ndarray  # (draw, chain, candidate)
    shares: np.ndarray  # (candidate, row + 1): how often each was drawn
    sums: Terms  # their means
    log_sum: float  # the log of the sum of exp(Phi) over states, with Bethe's entropy of them


class _MoveChances(NamedTuple):
    named: Array  # (candidate, row): the chance that a move names both
    log_bands: Array  # (candidate, row, band): the log chance of drawing that band there
    cumulative_bands: Array


class _Matching(NamedTuple):
    """The state of one chain."""

    rows: Array
    bands: Array
    # Of the `Terms`. The entropy is less the log chance of the bands, as Hastings' ratio needs.
    sums: Array
    fields: Array  # (2, candidate): the Gram matrices times the amplitudes


def draw_matchings(
    profiles: Profiles, effort: np.ndarray, start: np.ndarray, draws: int, rng: np.random.Generator
) -> Matchings:
    """Return `draws` of each chain, after a third as many for burn-in.

    The chains begin at the rows `start`, of shape (chain, candidate). Candidate j is named in
    proportion to `effort[j]`, mostly with rows in which its weight is high.
    """
    count, no_row = profiles.log_weights.shape
    surrogate = _with_nobody(profiles.surrogate)
    chances = _move_chances(profiles, effort)

    named = chances.named[:-1]
    shape = (draws + draws // 3, len(start), _MOVES * count)
    flat_moves = rng.choice(named.size, shape, p=named.ravel())
    moves = np.stack(np.unravel_index(flat_moves, named.shape), axis=-1)
    start = np.pad(start, ((0, 0), (0, 1)), constant_values=no_row)
    drawn = [_begin(surrogate, chances, start, rng)]
    with jax.enable_x64(True):
        tables = jax.device_put((surrogate, chances))
        for some_moves in moves:
            uniforms = 1 - rng.random((*shape[1:], 3))
            drawn.append(jax.device_get(_advance(*tables, drawn[-1], (some_moves, uniforms))))

    kept = _Matching(*map(np.array, zip(*drawn[-draws:], strict=True)))
    rows = kept.rows[..., :-1]
    sums = kept.sums.reshape(-1, len(Terms._fields)).T
    places = rows.reshape(-1, count) + (no_row + 1) * np.arange(count)
    shares = np.bincount(places.ravel(), minlength=named.size).reshape(named.shape) / len(places)
    return Matchings(
        rows=rows,
        bands=kept.bands[..., :-1],
        shares=shares,
        sums=Terms(*sums.mean(axis=1)),
        log_sum=float(surrogate.free_entropy(Terms(*sums)).mean() + _bethe_entropy(shares)),
    )


def compile_chains(count: int, k: int) -> None:
    """Draw once for a made-up problem of this shape, so that another core can compile early."""
    tables = (
        np.ones((count, BANDS, len(Band._fields))),
        np.zeros(k + 1),
        np.zeros((2, count, count)),
    )
    profiles = Profiles(
        surrogate=Surrogate(*tables, *np.ones(len(Surrogate._fields) - len(tables))),
        log_weights=np.zeros((count, k)),
        log_chances=np.full((count, k, BANDS), -np.log(BANDS)),
        cosines=np.ones((count, BANDS)),
        norms=np.ones(count),
    )
    start = np.full((CHAINS, count), k)
    draw_matchings(profiles, np.ones(count), start, draws=1, rng=np.random.default_rng(0))


def _with_nobody(surrogate: Surrogate) -> Surrogate:
    no_terms = Band(*np.zeros(len(Band._fields)))._replace(own=1.0)
    nobody = np.broadcast_to(no_terms, surrogate.bands[:1].shape)
    return surrogate._replace(
        bands=np.vstack([surrogate.bands, nobody]),
        grams=np.pad(surrogate.grams, ((0, 0), (0, 1), (0, 1))),
    )


def _move_chances(profiles: Profiles, effort: np.ndarray) -> _MoveChances:
    count, k = profiles.log_weights.shape
    of_rows = (1 - _UNIFORM) * softmax(profiles.log_weights / 2, axis=1) + _UNIFORM / k
    of_rows = np.column_stack([(1 - _STAY) * of_rows, np.full(count, _STAY)])
    named = of_rows * (effort / effort.sum())[:, None]
    log_bands = np.pad(profiles.log_chances, ((0, 1), (0, 1), (0, 0)))
    return _MoveChances(
        named=np.pad(named, ((0, 1), (0, 0))),
        log_bands=log_bands,
        cumulative_bands=np.exp(log_bands[..., :-1]).cumsum(axis=2),
    )


def _bethe_entropy(shares: np.ndarray) -> float:
    """Return the entropy of matchings that put each candidate in each row this often."""
    placed = shares[:, :-1]
    empty = np.maximum(1 - placed.sum(axis=0), 0)
    return entr(shares).sum() + entr(empty).sum() - entr(1 - placed).sum()


def _begin(
    surrogate: Surrogate, chances: _MoveChances, rows: np.ndarray, rng: np.random.Generator
) -> _Matching:
    """Return all chains at these rows, with bands that are drawn afresh."""
    everyone = np.arange(rows.shape[1])
    bands = np.sum(chances.cumulative_bands[everyone, rows] < rng.random((*rows.shape, 1)), axis=2)
    terms = surrogate.terms(everyone, rows, bands)
    amplitudes = terms[-2:]
    fields = amplitudes @ surrogate.grams
    sums = Terms(*terms.sum(axis=2)).with_pairs(np.vecdot(fields, amplitudes))
    log_chance = chances.log_bands[everyone, rows, bands].sum(axis=1)
    sums = sums._replace(entropy=sums.entropy - log_chance)
    return _Matching(rows, bands, sums=np.transpose(sums), fields=fields.swapaxes(0, 1))


@jax.jit
def _advance(
    surrogate: Surrogate, chances: _MoveChances, chains: _Matching, moves: tuple[Array, Array]
) -> _Matching:
    """Return each chain after its own moves."""

    def step(chain: _Matching, move: tuple[Array, Array]) -> tuple[_Matching, None]:
        return _move(surrogate, chances, chain, *move), None

    return jax.vmap(lambda chain, own: jax.lax.scan(step, chain, own)[0])(chains, moves)


def _move(
    surrogate: Surrogate, chances: _MoveChances, chain: _Matching, named: Array, uniforms: Array
) -> _Matching:
    """Return the chain after one move, whose `uniforms` pick two bands and decide on it."""
    first, row = named
    nobody, no_row = (size - 1 for size in chances.named.shape)
    everyone = jnp.arange(nobody + 1)
    origin = chain.rows[first]
    stays = row == no_row
    leaves = (row == origin) & ~stays
    second = jnp.min(jnp.where((chain.rows == row) & ~stays & ~leaves, everyone, nobody))
    first_row = jnp.select([stays, leaves], [origin, no_row], row)
    second_row = jnp.where(second == nobody, no_row, origin)
    pair = jnp.stack([first, second])
    rows = jnp.stack([first_row, second_row])
    bands = jnp.sum(chances.cumulative_bands[pair, rows] < uniforms[:2, None], axis=1)

    # Four places: the pair's after the move, and then the pair's before it.
    movers = jnp.tile(pair, 2)
    places = (movers, jnp.append(rows, chain.rows[pair]), jnp.append(bands, chain.bands[pair]))
    terms = surrogate.terms(*places)
    changes = terms[:, :2] - terms[:, 2:]
    amplitudes = changes[-2:]
    grams = surrogate.grams[:, pair]
    with_others = jnp.sum(amplitudes * chain.fields[:, pair], axis=1)
    with_each_other = amplitudes.prod(axis=1) * grams[:, 0, second]
    sums = Terms(*(chain.sums + changes.sum(axis=1)))
    sums = sums.with_pairs(2 * (with_others + with_each_other))
    log_bands = chances.log_bands[places]
    sums = sums._replace(entropy=sums.entropy + log_bands[2:].sum() - log_bands[:2].sum())
    new_and_old = jnp.stack([jnp.stack(sums), chain.sums], axis=1)
    new, old = surrogate.free_entropy(Terms(*new_and_old))

    # Either candidate of a swap can be the one that is named. The last two ways undo the move.
    ends = jnp.stack([row, origin, origin, row])
    ways = jnp.where(ends == no_row, 0, chances.named[movers, ends])
    is_own_inverse = stays | leaves | ((origin == no_row) & (second == nobody))
    forward = jnp.where(is_own_inverse, 1, ways[:2].sum())
    backward = jnp.where(is_own_inverse, 1, ways[2:].sum())
    accepted = new - old > jnp.log(uniforms[2] / (backward / forward))

    def with_pair(values: Array, of_pair: Array) -> Array:
        values = jnp.where(everyone == second, of_pair[1], values)
        return jnp.where(everyone == first, of_pair[0], values)

    moved = _Matching(
        rows=with_pair(chain.rows, rows),
        bands=with_pair(chain.bands, bands),
        sums=new_and_old[:, 0],
        fields=chain.fields + jnp.sum(amplitudes[..., None] * grams, axis=1),
    )
    return jax.tree.map(lambda after, before: jnp.where(accepted, after, before), moved, chain)
