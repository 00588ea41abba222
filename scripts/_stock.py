"""Stock NumPyro NUTS and stock BlackJAX MCLMC on our NumPyro model, each with its library's own adaptation.

Each yields chunks of rows, (chain, draw, k, d), with their divergences. Both run one chain on each core.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.mclmc_adaptation import MCLMCAdaptationState
from numpyro.infer.hmc import hmc
from numpyro.infer.util import log_density

from bayes_fl import Instance, Problem, numpyro_model
from bayes_fl.posterior import whitening

Chunks = Iterator[tuple[np.ndarray, np.ndarray]]
_DRAWS = 4
_STEPS_PER_DRAW = 8  # of MCLMC, so that scoring the draws takes little of its time


def _density(problem: Problem, data: tuple[jax.Array, jax.Array], rows: jax.Array) -> jax.Array:
    model = {"readouts": problem.readouts, "activation": problem.model.activation, "noise_var": problem.noise_var}
    return log_density(numpyro_model, data, model, {"weights": rows})[0]


def _in_parallel(advance: Any, states: list[Any], skip: int = 0) -> Chunks:
    with ThreadPoolExecutor(2) as pool:
        while True:
            results = list(pool.map(lambda state: jax.block_until_ready(advance(state)), states))
            states = [state for state, _ in results]
            rows, diverging = (np.array([draws[part] for _, draws in results])[:, skip:] for part in (0, 1))
            skip = max(0, skip - _DRAWS)
            yield rows, diverging


def numpyro_nuts(problem: Problem, instance: Instance, starts: np.ndarray, warmup: int) -> Chunks:
    data = jax.device_put((instance.X, instance.y))
    init, step = hmc(potential_fn_gen=lambda *data: lambda rows: -_density(problem, data, rows), algo="NUTS")
    states = [
        init(jnp.array(rows), warmup, model_args=data, rng_key=jax.random.key(c)) for c, rows in enumerate(starts)
    ]

    @jax.jit
    def advance(data: Any, state: Any) -> Any:
        def draw(state: Any, _: None) -> Any:
            state = step(state, model_args=data)
            return state, (state.z, state.diverging)

        return jax.lax.scan(draw, state, length=_DRAWS)

    return _in_parallel(partial(advance, data), states, skip=warmup)


def blackjax_mclmc(problem: Problem, instance: Instance, starts: np.ndarray, warmup: int) -> Chunks:
    data, kernel = jax.device_put((instance.X, instance.y)), blackjax.mcmc.mclmc.build_kernel()

    # BlackJAX's first guess suits a posterior of unit width, and here would throw the chains out of their start.
    width = np.linalg.eigvalsh(whitening(problem.model, problem.n, problem.d))[0]
    length = jnp.float32(width * np.sqrt(starts[0].size))
    guess = MCLMCAdaptationState(length, length / 4, jnp.ones(starts[0].size))

    @jax.jit
    def tune(data: Any, rows: jax.Array, key: jax.Array) -> Any:
        density, keys = partial(_density, problem, data), jax.random.split(key, 3)
        state = blackjax.mcmc.mclmc.init(rows, density, keys[0])
        # Its three stages each take a tenth of num_steps.
        state, tuned, _ = blackjax.mclmc_find_L_and_step_size(
            mclmc_kernel=kernel,
            num_steps=warmup * 10 // 3,
            state=state,
            rng_key=keys[1],
            logdensity_fn=density,
            params=guess,
        )
        return state, tuned, keys[2]

    @jax.jit
    def advance(data: Any, carry: Any) -> Any:
        state, tuned, key = carry
        density, (key, used) = partial(_density, problem, data), jax.random.split(key)

        def step(state: Any, key: jax.Array) -> Any:
            state, info = kernel(key, state, density, tuned.inverse_mass_matrix, tuned.L, tuned.step_size)
            return state, (state.position, ~info.nonans)

        state, draws = jax.lax.scan(step, state, jax.random.split(used, _DRAWS * _STEPS_PER_DRAW))
        return (state, tuned, key), [values[::_STEPS_PER_DRAW] for values in draws]

    with ThreadPoolExecutor(2) as pool:
        states = list(pool.map(lambda c: jax.block_until_ready(tune(data, starts[c], jax.random.key(c))), range(2)))
    return _in_parallel(partial(advance, data), states)
