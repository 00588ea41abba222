"""What a chain samples, BlackJAX's samplers behind one signature, and the compiled loop over them.

Step sizes and lengths are times in whitened coordinates, where a unit Gaussian has period 2 pi.
To add a sampler, write a transition like `_hmc`, and list it in `_TRANSITIONS`.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import hmc, integrators, mclmc, nuts
from jax import Array

from bayes_fl.numerics import COMPILER_OPTIONS

# McLachlan's splitting takes two gradients a step. At equal cost it has far less energy error than
# leapfrog, and that error is what limits the step in many dimensions.
_GRADIENTS_PER_STEP = 2
_MAX_STEPS = 512
_DIVERGENCE = 1000.0  # the energy error at which a trajectory counts as diverged
MAX_TREE_DEPTH = 9

Density = Callable[[Array], Array]


class Target:
    """A log density whose scale is about 1 in every direction.

    A subclass is a dataclass registered with JAX. Its arrays are then arguments of the compiled
    loop, so new data need no new compilation.
    """

    @property
    def move_gradients(self) -> int:
        """What `move` costs, with the gradient after it. It is 0 if there is no such move."""
        return 0

    @property
    def move_period(self) -> int:
        """After how many of MCLMC's draws, which are short, it is worth moving again."""
        return 1

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        """Return the log density and its gradient."""
        raise NotImplementedError

    def record(self, position: Array) -> Any:
        """Return the arrays to keep of a draw."""
        return position

    def move(self, key: Array, position: Array) -> Array:
        """Return the position after an exact move of the target's own, made before a draw."""
        raise NotImplementedError


def log_density(target: Target) -> Density:
    """Return the log density as a function whose derivative, for JAX, is the target's gradient."""

    @jax.custom_vjp
    def value(position: Array) -> Array:
        return target.evaluate(position)[0]

    value.defvjp(target.evaluate, lambda gradient, cotangent: (cotangent * gradient,))
    return value


class Chain(NamedTuple):
    """One chain's state. The last two fields are None until the density has been evaluated."""

    position: Any
    momentum: Any  # only MCLMC carries it between draws
    logdensity: Any = None
    logdensity_grad: Any = None


def new_chain(position: np.ndarray, dtype: str, rng: np.random.Generator) -> Chain:
    """Return a chain at this position, with a random momentum of unit length."""
    momentum = rng.standard_normal(position.shape)
    momentum /= np.linalg.norm(momentum)
    return Chain(position.astype(dtype), momentum.astype(dtype))


class _Stats(NamedTuple):
    """One draw's statistics, under ArviZ's names."""

    lp: Array
    n_steps: Array  # gradients
    diverging: Array
    acceptance_rate: Array | float = 0.0
    energy: Array | float = 0.0
    energy_error: Array | float = 0.0  # MCLMC: the root mean square over the draw's steps


def _steps(time: Array, step_size: Array) -> Array:
    return jnp.clip(jnp.round(time / step_size), 1, _MAX_STEPS).astype(jnp.int32)


def _hmc(
    key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array
) -> tuple[Chain, _Stats]:
    kernel = hmc.build_kernel(integrators.mclachlan, _DIVERGENCE)
    steps = _steps(length * (0.6 + 0.8 * jitter), step)  # varied, so that no direction resonates
    state, info = kernel(key, _hmc_state(chain), density, step, _unit_mass(chain), steps)
    # BlackJAX gives the proposal's energy. A rejected chain is at its start, with the new momentum.
    start_energy = jnp.sum(info.momentum**2) / 2 - chain.logdensity
    energy = jnp.where(info.is_accepted, info.energy, start_energy)
    return _from_hmc(chain, state, info._replace(energy=energy))


def _nuts(
    key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array
) -> tuple[Chain, _Stats]:
    kernel = nuts.build_kernel(integrators.mclachlan, int(_DIVERGENCE))
    state, info = kernel(key, _hmc_state(chain), density, step, _unit_mass(chain), MAX_TREE_DEPTH)
    return _from_hmc(chain, state, info)


def _hmc_state(chain: Chain) -> hmc.HMCState:
    return hmc.HMCState(chain.position, chain.logdensity, chain.logdensity_grad)


def _unit_mass(chain: Chain) -> Array:
    return jnp.ones(chain.position.size, chain.position.dtype)


def _from_hmc(
    chain: Chain, state: hmc.HMCState, info: hmc.HMCInfo | nuts.NUTSInfo
) -> tuple[Chain, _Stats]:
    stats = _Stats(
        lp=state.logdensity,
        n_steps=_GRADIENTS_PER_STEP * info.num_integration_steps,
        diverging=info.is_divergent,
        acceptance_rate=info.acceptance_rate,
        energy=info.energy,
    )
    return chain._replace(**state._asdict()), stats


def _mclmc(
    key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array
) -> tuple[Chain, _Stats]:
    kernel = mclmc.build_kernel(integrators.isokinetic_mclachlan)
    speed = chain.position.size**0.5  # MCLMC moves at unit speed, and HMC at this one

    def one_step(index: Array, carry: tuple) -> tuple:
        state, squared_errors, is_finite = carry
        step_key = jax.random.fold_in(key, index)
        state, info = kernel(step_key, state, density, 1.0, length * speed, step * speed)
        return state, squared_errors + info.energy_change**2, is_finite & info.nonans

    steps = _steps(length / 3, step)
    start = integrators.IntegratorState(*chain), jnp.zeros_like(step), True
    state, squared_errors, is_finite = jax.lax.fori_loop(0, steps, one_step, start)
    error = jnp.sqrt(squared_errors / steps)
    stats = _Stats(
        lp=state.logdensity,
        n_steps=_GRADIENTS_PER_STEP * steps,
        diverging=~is_finite | ~(error < _DIVERGENCE),
        energy_error=error,
    )
    return Chain(*state), stats


_TRANSITIONS = {"hmc": _hmc, "nuts": _nuts, "mclmc": _mclmc}
_UNUSED_STATS = {
    "hmc": {"energy_error"},
    "nuts": {"energy_error"},
    "mclmc": {"acceptance_rate", "energy"},
}
TREE_STATS = "tree_depth", "reached_max_treedepth"


def tree_stats(gradients: np.ndarray) -> dict[str, np.ndarray]:
    """Return NUTS's depth for trajectories of so many gradients, and whether that ended them."""
    steps = gradients // _GRADIENTS_PER_STEP
    depth = np.frexp(steps)[1]
    is_cut_short = steps >= 2**MAX_TREE_DEPTH - 1
    return dict(zip(TREE_STATS, (depth, is_cut_short), strict=True))


def chunk_size(dimension: int) -> int:
    """Return the most draws to make in one compiled call."""
    return max(8, min(256, 2**18 // dimension))


class Chunk(NamedTuple):
    """The draws to make in one compiled call.

    Attributes:
        numbers: A draw's random key comes from its number, so a stored chain resumes bit for bit.
        jitters: Uniform numbers that vary the trajectories' lengths. There is at least one for each
            draw, and only another count of them compiles again.
    """

    numbers: range
    jitters: np.ndarray


class Advanced(NamedTuple):
    """A chain after a chunk, with the record and the statistics of each draw."""

    chain: Chain
    records: Any
    stats: dict[str, np.ndarray]


class OwnKernel(Target):
    """A target that makes and tunes its own transitions. A position holds a chain's whole state."""

    def advance(self, chain: Chain, seed: np.ndarray, chunk: Chunk) -> Advanced:
        """Return the chain after the chunk. Its statistics are MCLMC's, and its `step_size`."""
        raise NotImplementedError


def advance(
    sampler: str, target: Target, chain: Chain, pace: Any, seed: np.ndarray, chunk: Chunk
) -> Advanced:
    """Return the chain after the chunk. The `pace` is the step size and the trajectory's length."""
    buffers = _call(_advance_one, sampler, target, chain, pace, seed, chunk)
    return _filled_part(sampler, len(chunk.numbers), *buffers)


def advance_together(
    sampler: str, target: Target, chains: list[Chain], paces: Any, seeds: np.ndarray, chunk: Chunk
) -> list[Advanced]:
    """Return what `advance` gives for each chain, up to rounding, from one compiled call."""
    batch = jax.tree.map(lambda *parts: np.stack(parts), *chains)
    buffers = _call(_advance_batch, sampler, target, batch, paces, seeds, chunk)
    each = (jax.tree.map(itemgetter(index), buffers) for index in range(len(chains)))
    return [_filled_part(sampler, len(chunk.numbers), *own) for own in each]


def _call(
    compiled: Callable[..., Any],
    sampler: str,
    target: Target,
    chain: Chain,
    pace: Any,
    seed: np.ndarray,
    chunk: Chunk,
) -> Any:
    dtype = chain.position.dtype
    if chain.logdensity is None and target.move_gradients:
        # Such a chain starts with a move, which evaluates it. So it shares the others' compilation.
        chain = chain._replace(
            logdensity=np.zeros((), dtype), logdensity_grad=np.zeros_like(chain.position)
        )
    first = np.int32(chunk.numbers.start)
    count = np.int32(len(chunk.numbers))
    arguments = np.asarray(pace, dtype), seed, first, chunk.jitters.astype(dtype), count
    with (
        # A trajectory that diverges has an energy of NaN. That is counted, and is no bug.
        jax.debug_nans(False),
        jax.debug_infs(False),
        # A GPU would multiply float32 matrices to three digits, also in a user's own model.
        jax.default_matmul_precision("highest"),
    ):
        return jax.device_get(compiled(sampler, target, chain, *arguments))


def _filled_part(sampler: str, count: int, chain: Chain, records: Any, table: Any) -> Advanced:
    """Return the first `count` places of the buffers, which hold draws."""
    stats = dict(zip(_Stats._fields, table[:count].T, strict=True))
    stats["n_steps"] = stats["n_steps"].astype(int)
    stats["diverging"] = stats["diverging"] > 0
    for name in _UNUSED_STATS[sampler]:
        del stats[name]
    return Advanced(chain, jax.tree.map(lambda buffer: buffer[:count], records), stats)


def _advance(
    sampler: str,
    target: Target,
    chain: Chain,
    pace: Array,
    seed: Array,
    first: Array,
    jitters: Array,
    count: Array,
) -> tuple[Chain, Any, Array]:
    """Return the chain after `count` draws, and buffers of their records and statistics."""
    step_size, length = pace
    density = log_density(target)
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    period = target.move_period if sampler == "mclmc" else 1

    def evaluated(position: Array, momentum: Array) -> Chain:
        return Chain(position, momentum, *target.evaluate(position))

    def moved(move_key: Array, chain: Chain) -> Chain:
        return evaluated(target.move(move_key, chain.position), chain.momentum)

    if chain.logdensity is None:
        chain = evaluated(chain.position, chain.momentum)

    def one_draw(index: Array, carry: tuple) -> tuple:
        chain, buffers = carry
        draw_key = jax.random.fold_in(key, first + index)
        moves = (first + index) % period == 0
        if target.move_gradients:
            draw_key, move_key = jax.random.split(draw_key)
            chain = jax.lax.cond(moves, partial(moved, move_key), lambda same: same, chain)
        transition = _TRANSITIONS[sampler]
        chain, stats = transition(draw_key, jitters[index], chain, density, step_size, length)
        stats = stats._replace(n_steps=stats.n_steps + moves * target.move_gradients)
        kept = target.record(chain.position), jnp.array(stats, step_size.dtype)
        return chain, jax.tree.map(lambda buffer, value: buffer.at[index].set(value), buffers, kept)

    one_record = jax.eval_shape(type(target).record, target, chain.position)
    one_row = jnp.zeros(len(_Stats._fields), step_size.dtype)
    buffers = jax.tree.map(
        lambda one: jnp.zeros((jitters.size, *one.shape), one.dtype), (one_record, one_row)
    )
    chain, (records, table) = jax.lax.fori_loop(0, count, one_draw, (chain, buffers))
    return chain, records, table


_compiled = partial(jax.jit, static_argnames="sampler", compiler_options=COMPILER_OPTIONS)
_advance_one = _compiled(_advance)


@_compiled
def _advance_batch(
    sampler: str, target: Target, chains: Chain, paces: Array, seeds: Array, *shared: Array
) -> Any:
    return jax.vmap(lambda *own: _advance(sampler, target, *own, *shared))(chains, paces, seeds)
