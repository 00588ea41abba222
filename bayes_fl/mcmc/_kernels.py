"""BlackJAX's samplers behind one signature.

Step sizes and lengths are times in whitened coordinates, where a unit Gaussian has period 2 pi.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import hmc, integrators, mclmc, nuts
from jax import Array

# McLachlan's splitting takes two gradients a step and, at equal cost, has far less energy error than
# leapfrog, which is what limits the step in many dimensions.
_GRADIENTS_PER_STEP = 2
_MAX_STEPS = 512
_DIVERGENCE = 1000.0
TREE_STATS = "tree_depth", "reached_max_treedepth"  # by the names that ArviZ knows
MAX_TREE_DEPTH = 9


class Chain(NamedTuple):
    position: Array
    momentum: Array  # only MCLMC carries it between draws
    logdensity: Array
    logdensity_grad: Array


class Stats(NamedTuple):
    """One draw's statistics, under ArviZ's names. Those that a sampler lacks are in `UNUSED_STATS`."""

    lp: Array
    n_steps: Array  # gradients
    diverging: Array
    acceptance_rate: Array | float = 0.0
    energy: Array | float = 0.0
    energy_error: Array | float = 0.0  # MCLMC: the root mean square over the draw's steps


Density = Callable[[Array], Array]


def _steps(time: Array, step_size: Array) -> Array:
    return jnp.clip(jnp.round(time / step_size), 1, _MAX_STEPS).astype(jnp.int32)


def _hmc(
    key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array
) -> tuple:
    kernel = hmc.build_kernel(integrators.mclachlan, _DIVERGENCE)
    steps = _steps(length * (0.6 + 0.8 * jitter), step)  # varied, so that no direction resonates
    state, info = kernel(key, _hmc_state(chain), density, step, _unit_mass(chain), steps)
    # BlackJAX gives the proposal's energy. After a rejection the chain is at its start, with the fresh momentum.
    energy = jnp.where(
        info.is_accepted, info.energy, jnp.sum(info.momentum**2) / 2 - chain.logdensity
    )
    return _from_hmc(chain, state, info._replace(energy=energy))


def _nuts(
    key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array
) -> tuple:
    kernel = nuts.build_kernel(integrators.mclachlan, int(_DIVERGENCE))
    state, info = kernel(key, _hmc_state(chain), density, step, _unit_mass(chain), MAX_TREE_DEPTH)
    return _from_hmc(chain, state, info)


def tree_stats(gradients: np.ndarray) -> dict[str, np.ndarray]:
    """NUTS's depth for trajectories of so many gradients, and whether the limit on the depth ended them."""
    steps = gradients // _GRADIENTS_PER_STEP
    depth = np.frexp(steps)[1]
    is_cut_short = steps >= 2**MAX_TREE_DEPTH - 1
    return dict(zip(TREE_STATS, (depth, is_cut_short), strict=True))


def _hmc_state(chain: Chain) -> hmc.HMCState:
    return hmc.HMCState(chain.position, chain.logdensity, chain.logdensity_grad)


def _unit_mass(chain: Chain) -> Array:
    return jnp.ones(chain.position.size, chain.position.dtype)


def _from_hmc(chain: Chain, state: hmc.HMCState, info: hmc.HMCInfo | nuts.NUTSInfo) -> tuple:
    gradients = _GRADIENTS_PER_STEP * info.num_integration_steps
    stats = Stats(state.logdensity, gradients, info.is_divergent, info.acceptance_rate, info.energy)
    return chain._replace(**state._asdict()), stats


def _mclmc(
    key: Array, jitter: Array, chain: Chain, density: Density, step: Array, length: Array
) -> tuple:
    kernel = mclmc.build_kernel(integrators.isokinetic_mclachlan)
    speed = chain.position.size**0.5  # MCLMC moves at unit speed, and HMC at this one

    def one_step(index: Array, carry: tuple) -> tuple:
        state, squares, finite = carry
        state, info = kernel(
            jax.random.fold_in(key, index), state, density, 1.0, length * speed, step * speed
        )
        return state, squares + info.energy_change**2, finite & info.nonans

    steps = _steps(length / 3, step)
    start = (integrators.IntegratorState(*chain), jnp.zeros_like(step), True)
    state, squares, finite = jax.lax.fori_loop(0, steps, one_step, start)
    error = jnp.sqrt(squares / steps)
    diverging = ~finite | ~(error < _DIVERGENCE)
    return Chain(*state), Stats(
        state.logdensity, _GRADIENTS_PER_STEP * steps, diverging, energy_error=error
    )


TRANSITIONS = {"hmc": _hmc, "nuts": _nuts, "mclmc": _mclmc}
UNUSED_STATS = {
    "hmc": {"energy_error"},
    "nuts": {"energy_error"},
    "mclmc": {"acceptance_rate", "energy"},
}
