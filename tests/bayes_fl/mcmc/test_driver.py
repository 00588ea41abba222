"""The driver on a density that has nothing to do with networks."""

from dataclasses import dataclass
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackjax.mcmc import integrators, nuts

from bayes_fl.mcmc import (
    SAMPLERS,
    Assessment,
    ChainOptions,
    Checkpoint,
    InStages,
    Observables,
    Target,
    Tuning,
    Walker,
    diagnose,
    run_chains,
    scatter,
)
from bayes_fl.mcmc._kernels import tree_stats
from bayes_fl.verdict import Finding, Verdict


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Logistic(Target):
    """Independent logistic variables, each of variance pi^2 / 3."""

    centre: np.ndarray

    def evaluate(self, position):
        half = (position - self.centre) / 2
        return -2 * jnp.sum(jnp.logaddexp(half, -half)), -jnp.tanh(half)


TARGET = Logistic(np.linspace(-3, 3, 40, dtype=np.float32))


def exact_draws(chains):
    return np.random.default_rng(1).logistic(TARGET.centre, size=(chains, 40))


def squares(draws):
    return np.mean((draws - TARGET.centre) ** 2, axis=-1)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_run_finds_a_known_variance(sampler):
    observables = Observables(lambda draws: {"variance": squares(draws)}, ("variance",))
    options = ChainOptions(sampler=sampler, rtol=0.02)
    state, verdict = run_chains(
        TARGET, exact_draws(2) * 0.2, observables, options, np.random.default_rng(0)
    )
    found = diagnose(state.trace.arrays["variance"])
    assert verdict.converged and abs(found.mean - np.pi**2 / 3) < 4 * found.se < 0.3


def test_a_callers_own_check_enters_the_verdict():
    fault = Finding("mine", "not good")
    observables = Observables(
        lambda draws: {"variance": squares(draws)}, ("variance",), lambda draws: [fault]
    )
    options = ChainOptions(rtol=0.02, budget=30_000)
    state, verdict = run_chains(
        TARGET, np.zeros((2, 40)), observables, options, np.random.default_rng(0)
    )
    assert (
        verdict.reasons == ("not good",)
        and verdict.fields()["failed_checks"] == ("mine",)
        and state.gradients >= 30_000
    )


def test_a_walker_follows_a_target_that_moves():
    walker = Walker("hmc", Tuning(0.5, 6.0), np.random.default_rng(0), fade_after=0)
    walker.place(np.zeros(40), "float32")
    for shift in (0, 20):
        draws = walker.walk(Logistic(TARGET.centre + shift), 700)[100:]
        found = diagnose(squares(draws - shift)[None])
        assert abs(found.mean - np.pi**2 / 3) < 4 * found.se < 0.5


def fixed_step(sampler, step_size, budget):
    observables = Observables(lambda draws: {"variance": squares(draws)}, ("variance",))
    options = ChainOptions(sampler=sampler, step_size=step_size, rtol=1e-9, budget=budget)
    start = exact_draws(options.chains)
    state, verdict = run_chains(TARGET, start, observables, options, np.random.default_rng(0))
    return state.trace.arrays, verdict


def test_the_energy_is_that_of_the_accepted_state():
    """Its kinetic part is then half a chi-squared variable, however many proposals are rejected."""
    draws, _ = fixed_step("hmc", 3.9, 20_000)
    kinetic = diagnose(draws["energy"] + draws["lp"])
    assert 0.05 < draws["acceptance_rate"].mean() < 0.6
    assert abs(kinetic.mean - 20) < 4 * kinetic.se < 0.5


def test_nuts_says_when_its_trees_saturate():
    draws, verdict = fixed_step("nuts", 0.003, 150_000)
    assert (
        np.all(draws["tree_depth"] == 9)
        and "largest tree depth of 9 in 100.0%" in verdict.warnings[0]
    )
    draws, verdict = fixed_step("nuts", 0.5, 4000)
    assert draws["tree_depth"].max() < 9 and not verdict.warnings


def test_the_tree_depth_is_blackjaxs():
    def density(x):
        return -jnp.sum(x**2 * jnp.array([1.0, 30.0])) / 2

    def info(key):
        state = nuts.init(jnp.array([1.0, 0.1]), density)
        return nuts.build_kernel(integrators.mclachlan)(key, state, density, 0.1, jnp.ones(2))[1]

    found = jax.jit(jax.vmap(info))(jax.random.split(jax.random.key(0), 200))
    depths = tree_stats(2 * np.asarray(found.num_integration_steps))["tree_depth"]
    assert np.array_equal(depths, found.num_trajectory_expansions) and np.unique(depths).size > 2


def in_stages(sampler, last, apart_from=8):
    """The state after the stage whose growth is `last`, and every stage that was judged."""
    observables = Observables(lambda draws: {"variance": squares(draws)}, ("variance",))
    options, stages = ChainOptions(sampler=sampler, chains=8), []

    def assess(stage):
        stages.append(stage)
        return Assessment(Verdict(), stage.growth >= last, "")

    schedule = InStages(observables, options, assess, apart_from)
    start = exact_draws(options.chains)
    return run_chains(
        TARGET, start, observables, options, np.random.default_rng(0), schedule=schedule
    )[0], stages


def test_stages_double_and_each_estimate_has_one_kernel():
    _, stages = in_stages("hmc", 16, apart_from=4)
    assert sorted({stage.growth for stage in stages}) == [1, 2, 4, 8, 16]
    for before, stage in pairwise(stages[:5]):
        np.testing.assert_array_equal(stage.earlier["variance"], before.later["variance"])
        assert np.all(np.ptp(stage.later["step_size"], axis=1) == 0)
    found = scatter(stages[-1].later["variance"].mean(axis=1))
    assert abs(found.mean - np.pi**2 / 3) < 5 * found.se < 0.5


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_one_batch_makes_the_draws_of_the_threads(sampler, monkeypatch):
    threaded, _ = in_stages(sampler, 1, apart_from=4)
    monkeypatch.setattr("bayes_fl.mcmc._run.on_accelerator", lambda: True)
    monkeypatch.setattr("bayes_fl.mcmc._run.advance", None)
    batched, _ = in_stages(sampler, 1, apart_from=4)
    assert batched.gradients == threaded.gradients
    np.testing.assert_allclose(
        batched.reservoir.arrays["weights"], threaded.reservoir.arrays["weights"], atol=0.01
    )


def test_a_targets_products_are_at_full_precision():
    """On a GPU the default keeps three digits."""
    precisions = set()

    @jax.tree_util.register_dataclass
    @dataclass(frozen=True)
    class Watching(Logistic):
        def record(self, position):
            precisions.add(jax.config.jax_default_matmul_precision)
            return position

    walker = Walker("hmc", Tuning(0.5, 6.0), np.random.default_rng(0))
    walker.walk_from(np.zeros(40), Watching(TARGET.centre), 1)
    assert precisions == {"highest"} and jax.config.jax_default_matmul_precision is None


@pytest.mark.parametrize("sampler", ["nuts", "mclmc"])
def test_a_state_continues_as_its_checkpoint_does(sampler, tmp_path):
    observables = Observables(lambda records: {"first": records[..., 0]}, ("first",))

    def run(budget, **keywords):
        options = ChainOptions(sampler=sampler, budget=budget, min_ess=1e6)
        return run_chains(
            TARGET, np.zeros((2, 40)), observables, options, np.random.default_rng(0), **keywords
        )[0]

    checkpoint = Checkpoint(tmp_path / "run.npz", {})
    earlier = run(1000, checkpoint=checkpoint)
    draws = earlier.draws
    from_state, from_file = run(3000, resumed=earlier), run(3000, checkpoint=checkpoint)
    assert from_state.draws > draws
    np.testing.assert_equal(from_state.trace.arrays, from_file.trace.arrays)
