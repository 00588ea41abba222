"""The sum over states: Metropolis chains on the partial matchings of candidates to rows, and on their bands.

A move names a candidate and a row. If the candidate is there, it leaves. Otherwise it goes there, and the row's
present candidate, if any, takes its place. A move that names no row keeps the candidate where it is. Each candidate
that a move touches draws a new band. No move reads the data.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import entr, softmax

from bayes_fl.numerics import Array
from bayes_fl.tap._profiles import BANDS, Profiles
from bayes_fl.tap._states import Band, Surrogate, Terms

CHAINS = 32
_MOVES = 4  # for each candidate, between two draws
_UNIFORM = 0.1  # the share of proposed rows that ignore the weights
_STAY = 0.25  # the share of moves that only draw a band


class Matchings(NamedTuple):
    rows: (
        np.ndarray
    )  # (draw, chain, candidate): the row that holds it, or the number of rows for none
    bands: np.ndarray
    shares: np.ndarray  # (candidate, row + 1): how often each was drawn
    sums: Terms  # their means
    log_sum: float  # the log of the sum of exp(Phi) over states, with the Bethe approximation of their entropy


class _Proposals(NamedTuple):
    """The last candidate, which has no terms, stands in for the holder of an empty row. The last row is none."""

    rows: Array  # (candidate, row): the chance of naming both
    log_chances: Array  # (candidate, row, band)
    cumulative: Array


class _Chain(NamedTuple):
    rows: Array
    bands: Array
    sums: Array  # of the terms. The entropy is less the log chance of proposing the bands, as Hastings' ratio needs.
    fields: Array  # (2, candidate): the Gram matrices times the amplitudes


def _move(
    surrogate: Surrogate, proposals: _Proposals, chain: _Chain, move: tuple[Array, Array]
) -> _Chain:
    (first, row), uniform = move
    nobody, none = (size - 1 for size in proposals.rows.shape)
    everyone, origin = jnp.arange(nobody + 1), chain.rows[first]
    stays, leaves = row == none, (row == origin) & (row != none)
    second = jnp.min(jnp.where((chain.rows == row) & ~stays & ~leaves, everyone, nobody))
    pair = jnp.stack([first, second])
    rows = jnp.stack(
        [
            jnp.select([stays, leaves], [origin, none], row),
            jnp.where(second == nobody, none, origin),
        ]
    )
    bands = jnp.sum(proposals.cumulative[pair, rows] < uniform[:2, None], axis=1)

    places = (
        jnp.tile(pair, 2),
        jnp.append(rows, chain.rows[pair]),
        jnp.append(bands, chain.bands[pair]),
    )
    terms = surrogate.terms(*places)
    changes, chances = terms[:, :2] - terms[:, 2:], proposals.log_chances[places]
    amplitudes, grams = changes[-2:], surrogate.grams[:, pair]
    pairs = (
        jnp.sum(amplitudes * chain.fields[:, pair], axis=1)
        + amplitudes.prod(axis=1) * grams[:, 0, second]
    )
    sums = Terms(*(chain.sums + changes.sum(axis=1)))
    sums = sums._replace(
        entropy=sums.entropy + chances[2:].sum() - chances[:2].sum(),
        size=sums.size + 2 * pairs[0],
        linear_size=sums.linear_size + 2 * pairs[1],
    )
    both = jnp.stack([jnp.stack(sums), chain.sums], axis=1)
    new, old = surrogate.free_entropy(Terms(*both))

    # Either candidate of a swap can be the one that is named. The last two entries undo the move.
    ends = jnp.stack([row, origin, origin, row])
    named = jnp.where(ends == none, 0, proposals.rows[places[0], ends])
    own_inverse = stays | leaves | ((origin == none) & (second == nobody))
    ratio = jnp.where(own_inverse, 1, named[2:].sum()) / jnp.where(own_inverse, 1, named[:2].sum())
    accepted = new - old > jnp.log(uniform[2] / ratio)
    is_first, is_second = everyone == first, everyone == second
    moved = _Chain(
        jnp.where(is_first, rows[0], jnp.where(is_second, rows[1], chain.rows)),
        jnp.where(is_first, bands[0], jnp.where(is_second, bands[1], chain.bands)),
        both[:, 0],
        chain.fields + jnp.sum(amplitudes[..., None] * grams, axis=1),
    )
    return jax.tree.map(lambda after, before: jnp.where(accepted, after, before), moved, chain)


@jax.jit
def _advance(
    surrogate: Surrogate, proposals: _Proposals, chains: _Chain, moves: tuple[Array, Array]
) -> _Chain:
    def run(chain: _Chain, moves: tuple[Array, Array]) -> _Chain:
        return jax.lax.scan(
            lambda chain, move: (_move(surrogate, proposals, chain, move), None), chain, moves
        )[0]

    return jax.vmap(run)(chains, moves)


def _begin(
    surrogate: Surrogate, proposals: _Proposals, rows: np.ndarray, rng: np.random.Generator
) -> _Chain:
    everyone = np.arange(rows.shape[1])
    bands = np.sum(proposals.cumulative[everyone, rows] < rng.random((*rows.shape, 1)), axis=2)
    terms = surrogate.terms(everyone, rows, bands)
    fields, sums = terms[-2:] @ surrogate.grams, Terms(*terms.sum(axis=2))
    pairs = np.vecdot(fields, terms[-2:])
    sums = sums._replace(
        entropy=sums.entropy - proposals.log_chances[everyone, rows, bands].sum(axis=1),
        size=sums.size + pairs[0],
        linear_size=sums.linear_size + pairs[1],
    )
    return _Chain(rows, bands, np.transpose(sums), fields.swapaxes(0, 1))


def draw_matchings(
    profiles: Profiles, effort: np.ndarray, start: np.ndarray, draws: int, rng: np.random.Generator
) -> Matchings:
    """Run the chains from the rows `start`, of shape (chain, candidate), and drop the first quarter as burn-in.

    Candidate j is named in proportion to `effort[j]`, mostly with rows in which its weight is high.
    """
    count, none = profiles.log_weights.shape
    named = (1 - _UNIFORM) * softmax(profiles.log_weights / 2, axis=1) + _UNIFORM / none
    named = (
        np.column_stack([(1 - _STAY) * named, np.full(count, _STAY)])
        * (effort / effort.sum())[:, None]
    )
    log_chances = np.pad(profiles.log_chances, ((0, 1), (0, 1), (0, 0)))
    proposals = _Proposals(
        np.pad(named, ((0, 1), (0, 0))), log_chances, np.exp(log_chances[..., :-1]).cumsum(axis=2)
    )
    bands, grams = (
        profiles.surrogate.bands,
        np.pad(profiles.surrogate.grams, ((0, 0), (0, 1), (0, 1))),
    )
    nobody = np.broadcast_to(Band(*np.zeros(bands.shape[2]))._replace(own=1.0), bands[:1].shape)
    surrogate = profiles.surrogate._replace(bands=np.vstack([bands, nobody]), grams=grams)

    shape = draws + draws // 3, len(start), _MOVES * count
    moves = np.stack(np.divmod(rng.choice(named.size, shape, p=named.ravel()), none + 1), axis=-1)
    drawn = [
        _begin(surrogate, proposals, np.pad(start, ((0, 0), (0, 1)), constant_values=none), rng)
    ]
    with jax.enable_x64(True):
        fixed = jax.device_put((surrogate, proposals))
        for some in moves:
            drawn.append(
                jax.device_get(_advance(*fixed, drawn[-1], (some, 1 - rng.random((*shape[1:], 3)))))
            )
    rows, bands, sums, _ = (np.array(part[-draws:]) for part in zip(*drawn, strict=True))
    rows, bands, sums = rows[..., :-1], bands[..., :-1], sums.reshape(-1, sums.shape[2]).T

    flat = rows.reshape(-1, count) + (none + 1) * np.arange(count)
    shares = np.bincount(flat.ravel(), minlength=named.size).reshape(named.shape) / len(flat)
    placed, empty = shares[:, :-1], np.maximum(1 - shares[:, :-1].sum(axis=0), 0)
    entropy = entr(shares).sum() + entr(empty).sum() - entr(1 - placed).sum()
    log_sum = surrogate.free_entropy(Terms(*sums)).mean() + entropy
    return Matchings(rows, bands, shares, Terms(*sums.mean(axis=1)), float(log_sum))


def compile_chains(count: int, k: int, device: Array) -> None:
    """Draw once for a made-up problem of this shape. Another core can so compile while the means climb."""
    arrays = (
        np.ones((count, BANDS, len(Band._fields))),
        np.zeros(k + 1),
        np.zeros((2, count, count)),
    )
    surrogate = Surrogate(*arrays, *np.ones(len(Surrogate._fields) - len(arrays)))
    chances, ones = np.full((count, k, BANDS), -np.log(BANDS)), np.ones(count)
    profiles = Profiles(surrogate, np.zeros((count, k)), chances, np.ones((count, BANDS)), ones)
    with jax.default_device(device):  # which is local to a thread
        draw_matchings(profiles, ones, np.full((CHAINS, count), k), 1, np.random.default_rng(0))
