"""BlackJAX's samplers behind one signature, and the compiled loop that advances a chain.

Step sizes and lengths are times in whitened coordinates, where a unit Gaussian has period 2 pi.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc, integrators, mclmc, nuts
from jax import Array

from bayes_fl.model._gradient import COMPILER_OPTIONS, matmul
from bayes_fl.posterior._density import Target, log_density, value_and_gradient
from bayes_fl.posterior._student import Units
from bayes_fl.posterior._swaps import swap_rows

# McLachlan's splitting takes two gradients a step and, at equal cost, has far less energy error than
# leapfrog, which is what limits the step in many dimensions.
_GRADIENTS_PER_STEP = 2
_GRADIENTS_PER_SWAP = 2  # a pass for the moves, and the gradient after them
_MAX_STEPS = 512
_DIVERGENCE = 1000.0


class Chain(NamedTuple):
    position: Array
    momentum: Array  # only MCLMC carries it between draws
    logdensity: Array
    logdensity_grad: Array


class Stats(NamedTuple):
    """One draw's statistics, under ArviZ's names. Those that a sampler lacks are NaN."""

    lp: Array
    n_steps: Array  # gradients
    diverging: Array
    acceptance_rate: Array | float = jnp.nan
    energy: Array | float = jnp.nan
    energy_error: Array | float = jnp.nan  # MCLMC: the root mean square over the draw's steps


Density = Callable[[Array], Array]


def _steps(time: Array, step_size: Array) -> Array:
    return jnp.clip(jnp.round(time / step_size), 1, _MAX_STEPS).astype(jnp.int32)


def _hmc(key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array) -> tuple:
    kernel = hmc.build_kernel(integrators.mclachlan, _DIVERGENCE)
    steps = _steps(length * (0.6 + 0.8 * jitter), step)  # varied, so that no direction resonates
    state, info = kernel(key, _hmc_state(chain), density, step, _unit_mass(chain), steps)
    return _from_hmc(chain, state, info)


def _nuts(key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array) -> tuple:
    kernel = nuts.build_kernel(integrators.mclachlan, int(_DIVERGENCE))
    state, info = kernel(key, _hmc_state(chain), density, step, _unit_mass(chain), 9)
    return _from_hmc(chain, state, info)


def _hmc_state(chain: Chain) -> hmc.HMCState:
    return hmc.HMCState(chain.position, chain.logdensity, chain.logdensity_grad)


def _unit_mass(chain: Chain) -> Array:
    return jnp.ones(chain.position.size, chain.position.dtype)


def _from_hmc(chain: Chain, state: hmc.HMCState, info: hmc.HMCInfo | nuts.NUTSInfo) -> tuple:
    gradients = _GRADIENTS_PER_STEP * info.num_integration_steps
    stats = Stats(state.logdensity, gradients, info.is_divergent, info.acceptance_rate, info.energy)
    return chain._replace(**state._asdict()), stats


def _mclmc(key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array) -> tuple:
    kernel = mclmc.build_kernel(integrators.isokinetic_mclachlan)
    speed = chain.position.size**0.5  # MCLMC moves at unit speed, and HMC at this one

    def one_step(index: Array, carry: tuple) -> tuple:
        state, squares, finite = carry
        state, info = kernel(jax.random.fold_in(key, index), state, density, 1.0, length * speed, step * speed)
        return state, squares + info.energy_change**2, finite & info.nonans

    steps = _steps(length / 3, step)
    start = (integrators.IntegratorState(*chain), jnp.zeros_like(step), True)
    state, squares, finite = jax.lax.fori_loop(0, steps, one_step, start)
    error = jnp.sqrt(squares / steps)
    diverging = ~finite | ~(error < _DIVERGENCE)
    return Chain(*state), Stats(state.logdensity, _GRADIENTS_PER_STEP * steps, diverging, energy_error=error)


TRANSITIONS = {"hmc": _hmc, "nuts": _nuts, "mclmc": _mclmc}


def _swap(key: Array, units: Units, target: Target, chain: Chain) -> Chain:
    rows = matmul(target.to_rows, chain.position)
    # A lone flip would change the energy of the springs, which no other move does.
    moved = swap_rows(key, units, rows, target.readouts, target.noise_var, target.data, target.springs is None)
    position = chain.position + matmul(target.from_rows, moved - rows)
    return Chain(position, chain.momentum, *value_and_gradient(units, target, position))


def buffer_size(dimension: int) -> int:
    """The most draws that one call of `advance` returns."""
    return max(8, min(256, 2**18 // dimension))


@partial(jax.jit, static_argnames=("sampler", "units", "swaps"), compiler_options=COMPILER_OPTIONS)
def advance(
    sampler: str,
    units: Units,
    swaps: bool,
    target: Target,
    chain: Chain,
    seed: Array,
    first: Array,
    jitters: Array,
    draws: Array,
    step_size: Array,
    length: Array,
) -> tuple[Chain, Array, Array]:
    """Make `draws` draws. Returns the chain, and buffers that begin with the draws' rows and their `Stats`.

    Keys come from the draw's number, counted from `first`, so a stored chain resumes bit for bit.
    """
    density, key = log_density(units, target), jax.random.wrap_key_data(seed, impl="threefry2x32")
    dtype, size = chain.position.dtype, jitters.size

    def one_draw(index: Array, carry: tuple) -> tuple:
        chain, rows, table = carry
        draw_key = jax.random.fold_in(key, first + index)
        if swaps:
            draw_key, swap_key = jax.random.split(draw_key)
            chain = _swap(swap_key, units, target, chain)
        chain, stats = TRANSITIONS[sampler](draw_key, jitters[index], chain, density, step_size, length)
        stats = stats._replace(n_steps=stats.n_steps + _GRADIENTS_PER_SWAP * swaps)
        drawn = matmul(target.to_rows, chain.position)
        return chain, rows.at[index].set(drawn), table.at[index].set(jnp.array(stats, dtype))

    buffers = jnp.zeros((size, *chain.position.shape), dtype), jnp.zeros((size, len(Stats._fields)), dtype)
    return jax.lax.fori_loop(0, draws, one_draw, (chain, *buffers))
