"""What a chain samples, and the compiled loop that makes a chunk of its draws."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from bayes_fl.mcmc._kernels import TRANSITIONS, UNUSED_STATS, Chain, Stats
from bayes_fl.numerics import COMPILER_OPTIONS


class Target:
    """A log density whose scale is about 1 in every direction.

    A subclass is a dataclass registered with JAX. Its arrays are then arguments of the compiled loop, so new data
    need no new compilation.
    """

    @property
    def move_gradients(self) -> int:
        """What `move` costs, with the gradient after it; 0 if there is no such move."""
        return 0

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        """The log density and its gradient."""
        raise NotImplementedError

    def record(self, position: Array) -> Any:
        """The arrays to keep of a draw."""
        return position

    def move(self, key: Array, position: Array) -> Array:
        """An exact move of the target's own, which precedes every draw."""
        raise NotImplementedError


def log_density(target: Target) -> Callable[[Array], Array]:
    """The value alone, whose derivative, for JAX, is the gradient that comes with it."""

    @jax.custom_vjp
    def value(position: Array) -> Array:
        return target.evaluate(position)[0]

    value.defvjp(target.evaluate, lambda gradient, cotangent: (cotangent * gradient,))
    return value


def chunk_size(dimension: int) -> int:
    """The most draws to make in one call."""
    return max(8, min(256, 2**18 // dimension))


def new_chain(position: np.ndarray, dtype: Any, rng: np.random.Generator) -> Chain:
    """A chain with a random momentum, whose density is yet to be evaluated."""
    momentum = rng.standard_normal(position.shape)
    return Chain._make(
        [position.astype(dtype), (momentum / np.linalg.norm(momentum)).astype(dtype), None, None]
    )


def advance(
    sampler: str,
    target: Target,
    chain: Chain,
    pace: ArrayLike,
    seed: np.ndarray,
    jitters: np.ndarray,
    draws: range,
) -> tuple[Chain, Any, dict[str, np.ndarray]]:
    """The chain after the draws with these numbers, with their records and statistics.

    The `pace` is the step size and the trajectory's length. Keys come from a draw's number, so a stored chain resumes
    bit for bit. `jitters` are uniform numbers that vary the trajectories' lengths. There is at least one for each
    draw, and only another count of them compiles again.
    """
    advanced = _run(_advance_one, sampler, target, chain, pace, seed, jitters, draws)
    return _unpack(sampler, len(draws), *advanced)


def advance_together(
    sampler: str,
    target: Target,
    chains: list[Chain],
    paces: ArrayLike,
    seeds: np.ndarray,
    jitters: np.ndarray,
    draws: range,
) -> list[tuple[Chain, Any, dict[str, np.ndarray]]]:
    """What `advance` gives for each chain, up to rounding, from one compiled call."""
    batch = jax.tree.map(lambda *parts: np.stack(parts), *chains)
    advanced = _run(_advance_batch, sampler, target, batch, paces, seeds, jitters, draws)
    return [
        _unpack(sampler, len(draws), *jax.tree.map(itemgetter(index), advanced))
        for index in range(len(chains))
    ]


def _run(
    compiled: Callable[..., Any],
    sampler: str,
    target: Target,
    chain: Chain,
    pace: ArrayLike,
    seed: np.ndarray,
    jitters: np.ndarray,
    draws: range,
) -> Any:
    dtype = chain.position.dtype
    span = np.int32(draws.start), jitters.astype(dtype), np.int32(len(draws))
    # A trajectory that diverges has an energy of NaN. That is counted and judged, and is no fault to debug.
    # A GPU multiplies float32 matrices to three digits unless it is asked for more, also in a user's own model.
    with jax.debug_nans(False), jax.debug_infs(False), jax.default_matmul_precision("highest"):
        return jax.device_get(
            compiled(sampler, target, chain, np.asarray(pace, dtype), seed, *span)
        )


def _unpack(
    sampler: str, count: int, chain: Chain, records: Any, table: np.ndarray
) -> tuple[Chain, Any, dict[str, np.ndarray]]:
    """The first `count` places of the buffers hold draws."""
    stats = dict(zip(Stats._fields, table[:count].T, strict=True))
    stats |= {"n_steps": stats["n_steps"].astype(int), "diverging": stats["diverging"] > 0}
    stats = {name: values for name, values in stats.items() if name not in UNUSED_STATS[sampler]}
    return chain, jax.tree.map(lambda buffer: buffer[:count], records), stats


def _advance(
    sampler: str,
    target: Target,
    chain: Chain,
    pace: Array,
    seed: Array,
    first: Array,
    jitters: Array,
    draws: Array,
) -> tuple[Chain, Any, Array]:
    step_size, length = pace
    density, key = log_density(target), jax.random.wrap_key_data(seed, impl="threefry2x32")
    if chain.logdensity is None:  # a move evaluates the density anyway
        unknown = jnp.zeros_like(step_size), jnp.zeros_like(chain.position)
        chain = Chain(
            *chain[:2], *(unknown if target.move_gradients else target.evaluate(chain.position))
        )

    def one_draw(index: Array, carry: tuple) -> tuple:
        chain, buffers = carry
        draw_key = jax.random.fold_in(key, first + index)
        if target.move_gradients:
            draw_key, move_key = jax.random.split(draw_key)
            position = target.move(move_key, chain.position)
            chain = Chain(position, chain.momentum, *target.evaluate(position))
        chain, stats = TRANSITIONS[sampler](
            draw_key, jitters[index], chain, density, step_size, length
        )
        stats = stats._replace(n_steps=stats.n_steps + target.move_gradients)
        kept = target.record(chain.position), jnp.array(stats, step_size.dtype)
        return chain, jax.tree.map(lambda buffer, value: buffer.at[index].set(value), buffers, kept)

    shapes = (
        jax.eval_shape(type(target).record, target, chain.position),
        jnp.zeros(len(Stats._fields), step_size.dtype),
    )
    buffers = jax.tree.map(lambda one: jnp.zeros((jitters.size, *one.shape), one.dtype), shapes)
    chain, (records, table) = jax.lax.fori_loop(0, draws, one_draw, (chain, buffers))
    return chain, records, table


_compiled = partial(jax.jit, static_argnames="sampler", compiler_options=COMPILER_OPTIONS)
_advance_one = _compiled(_advance)


@_compiled
def _advance_batch(
    sampler: str, target: Target, chains: Chain, paces: Array, seeds: Array, *shared: Array
) -> Any:
    return jax.vmap(lambda *own: _advance(sampler, target, *own, *shared))(chains, paces, seeds)
