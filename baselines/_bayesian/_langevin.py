"""The posterior's MCLMC kernel, for any density of a matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.model._activations import Activation
from bayes_fl.model._gradient import COMPILER_OPTIONS
from bayes_fl.posterior._density import differentiable
from bayes_fl.posterior._kernels import TRANSITIONS, Chain, Stats
from bayes_fl.posterior._tuning import length_for

DRAWS = 4  # in one call
# (activation, arrays, whitened position) -> (log density, its gradient, something to record)
Density = Callable[[Activation, Any, Array], tuple[Array, Array, Array]]


def wander(
    density: Density, activation: Activation, arrays: Any, position: np.ndarray, step: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The next `DRAWS` positions, what the density records at each, and the sampler's statistics."""
    momentum = rng.standard_normal(position.shape)
    start = position.astype(np.float32), (momentum / np.linalg.norm(momentum)).astype(np.float32)
    with jax.enable_x64(False):
        drawn = _draw(density, activation, arrays, *start, np.uint32(rng.integers(2**32)), np.float32(step))
    positions, records, stats = jax.device_get(drawn)
    return positions.astype(float), records.astype(float), stats._asdict()


@partial(jax.jit, static_argnames=("density", "activation"), compiler_options=COMPILER_OPTIONS)
def _draw(
    density: Density, activation: Activation, arrays: Any, position: Array, momentum: Array, seed: Array, step: Array
) -> tuple[Array, Array, Stats]:
    evaluate = partial(density, activation, arrays)
    value = differentiable(lambda position: evaluate(position)[:2])
    length = jnp.float32(length_for("mclmc", 1.5))

    def one_draw(chain: Chain, key: Array) -> tuple[Chain, tuple[Array, Array, Stats]]:
        chain, stats = TRANSITIONS["mclmc"](key, step, chain, value, step, length)
        return chain, (chain.position, evaluate(chain.position)[2], stats)

    start = Chain(position, momentum, *evaluate(position)[:2])
    return jax.lax.scan(one_draw, start, jax.random.split(jax.random.key(seed), DRAWS))[1]
