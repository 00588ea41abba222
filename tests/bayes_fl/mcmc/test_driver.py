"""The driver on a density that has nothing to do with networks."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bayes_fl.mcmc import SAMPLERS, ChainOptions, Observables, Target, Tuning, Walker, diagnose, run_chains


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Logistic(Target):
    """Independent logistic variables, each of variance pi^2 / 3."""

    centre: np.ndarray

    def evaluate(self, position):
        half = (position - self.centre) / 2
        return -2 * jnp.sum(jnp.logaddexp(half, -half)), -jnp.tanh(half)


TARGET = Logistic(np.linspace(-3, 3, 40, dtype=np.float32))


def squares(draws):
    return np.mean((draws - TARGET.centre) ** 2, axis=-1)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_run_finds_a_known_variance(sampler):
    observables = Observables(lambda draws: {"variance": squares(draws)}, ("variance",))
    options = ChainOptions(sampler=sampler, rtol=0.02)
    state, verdict = run_chains(
        TARGET, lambda rng: rng.standard_normal(40), observables, options, np.random.default_rng(0)
    )
    found = diagnose(state.trace.arrays["variance"])
    assert verdict.converged and abs(found.mean - np.pi**2 / 3) < 4 * found.se < 0.3


def test_a_callers_own_check_enters_the_verdict():
    observables = Observables(lambda draws: {"variance": squares(draws)}, ("variance",), lambda draws: ["not good"])
    options = ChainOptions(rtol=0.02, budget=30_000)
    state, verdict = run_chains(TARGET, lambda rng: np.zeros(40), observables, options, np.random.default_rng(0))
    assert verdict.reasons == ("not good",) and state.gradients >= 30_000


def test_a_walker_follows_a_target_that_moves():
    walker = Walker("hmc", Tuning(0.5, 6.0), np.random.default_rng(0), fade_after=0)
    walker.place(np.zeros(40), "float32")
    for shift in (0, 20):
        draws = walker.walk(Logistic(TARGET.centre + shift), 700)[100:]
        found = diagnose(squares(draws - shift)[None])
        assert abs(found.mean - np.pi**2 / 3) < 4 * found.se < 0.5
