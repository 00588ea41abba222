from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bayes_fl import InputError, Posterior, Problem, monte_carlo_error, sample, solve_theory
from bayes_fl.mcmc import _run
from bayes_fl.model import ACTIVATIONS
from bayes_fl.posterior import _sample

PROBLEM = Problem(d=19, k=4, n=1500, noise_var=0.05)  # too small for TAP, which would only add time
WITH_TAIL = Problem(d=60, k=30, n=1500, noise_var=0.01, rows="orthogonal")


def test_a_guided_run_meets_the_theory():
    """Instances differ by about sqrt(2 / (k_c d)), so compare the mean of several."""
    problem = Problem(d=60, k=12, n=6000, noise_var=0.02, rows="orthogonal")
    theory = solve_theory(problem)
    posteriors = [
        sample(replace(problem, seed=seed), sampler="mclmc", start="guided") for seed in range(4)
    ]
    assert all(
        p.converged and f"conditional on the theory's k_c = {theory.k_c}" in p.label
        for p in posteriors
    )
    se = theory.nonlinear_error * np.sqrt(2 / (theory.k_c * problem.d * 4))
    assert abs(np.mean([p.error for p in posteriors]) - theory.nonlinear_error) < 4 * se
    gaps = 1 - np.mean([p.overlaps[:6] for p in posteriors], axis=0)
    np.testing.assert_allclose(gaps, 1 - theory.overlaps[:6], rtol=4 / np.sqrt(problem.d * 4))


def test_the_predictor_has_the_posterior_means_error():
    posterior = sample(PROBLEM, start="guided", chains=3)
    assert "approximate" not in posterior.label
    draws = posterior._reservoir.shape[0] * posterior._reservoir.shape[1]
    value, se = monte_carlo_error(posterior.predict, PROBLEM.teacher(), samples=20_000)
    # A mean of M draws adds error / M, and a cross term of relative size 2 / sqrt(M k d).
    spread = np.linalg.norm([se, posterior.error_se, 2 * value / np.sqrt(draws * 76)])
    assert abs(value - posterior.error * (1 + 1 / draws)) < 4 * spread


def test_a_random_start_does_not_see_the_teacher():
    instance = PROBLEM.draw()
    other = instance._replace(teacher=replace(PROBLEM, seed=1).teacher())
    options = _sample.resolve_options(PROBLEM, {"start": "random", "budget": 1000, "rtol": 1e-6})
    first, second = (
        _sample.sample_instance(PROBLEM, given, options) for given in (instance, other)
    )
    np.testing.assert_allclose(first._reservoir, second._reservoir, atol=1e-3)


def test_memory_does_not_grow_with_the_draws():
    posterior = sample(PROBLEM, start="guided", max_draws=100, budget=20_000, rtol=1e-6)
    assert posterior.gradients / posterior._draws["n_steps"].mean() / 2 > 500
    assert "weights" not in posterior._draws
    assert 50 <= posterior.diagnostics["draws"] <= 100
    assert 64 <= posterior._reservoir.shape[1] <= 128


def test_a_sweep_over_n_seeds_noise_and_readouts_compiles_once(compilations):
    problem = replace(PROBLEM, d=9, k=3)
    sample(problem, budget=100)
    assert compilations
    compilations.clear()
    for seed, n in enumerate([50, 777, 20_000]):
        sample(replace(problem, n=n, seed=seed, noise_var=0.1, readout="exp:2"), budget=100)
    assert not compilations


@pytest.mark.parametrize(("start", "last_stop"), [("guided", 20), ("both", 9)])
@pytest.mark.parametrize("sampler", ["hmc", "mclmc"])
def test_an_interrupted_run_resumes_bit_for_bit(sampler, start, last_stop, tmp_path, monkeypatch):
    options = {"sampler": sampler, "rtol": 0.03, "start": start}
    whole, step, began_at = sample(PROBLEM, **options), _run._Run.step, []

    def interrupted(self, state):
        began_at.append(state.draws)
        if len(began_at) in (5, last_stop):
            raise KeyboardInterrupt
        step(self, state)

    monkeypatch.setattr(_run, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(_run._Run, "step", interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            sample(PROBLEM, checkpoint=tmp_path / "run.npz", **options)
    resumed = sample(PROBLEM, checkpoint=tmp_path / "run.npz", **options)
    assert began_at == sorted(began_at)
    assert resumed.summary() | {"seconds": 0} == whole.summary() | {"seconds": 0}
    with pytest.raises(InputError, match="another n"):
        sample(replace(PROBLEM, n=10), checkpoint=tmp_path / "run.npz", **options)


def test_a_checkpoint_that_cannot_be_written_loses_no_run(tmp_path, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(UserWarning, match="No space left"):
        assert sample(PROBLEM, rtol=0.05, checkpoint=tmp_path / "run.npz").converged
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_collapsed_tail_is_close():
    # Two features are near their threshold, so both runs must be long enough for them to flip.
    long_run = {"sampler": "mclmc", "start": "guided", "min_ess": 2000, "budget": 300_000}
    full, collapsed = (
        sample(WITH_TAIL, collapse_tail=choice, **long_run) for choice in (False, True)
    )
    for name in ("error", "half_gibbs_error"):
        se = np.hypot(getattr(full, f"{name}_se"), getattr(collapsed, f"{name}_se"))
        instance = full.error / np.sqrt(2 * solve_theory(WITH_TAIL).k_c * WITH_TAIL.d)
        assert abs(getattr(full, name) - getattr(collapsed, name)) < 4 * se + instance


def test_a_collapsed_tail_is_labelled_and_stored(tmp_path):
    collapsed = sample(WITH_TAIL, collapse_tail=True, sampler="mclmc", budget=100)
    assert collapsed.collapsed_features > 0 and "approximate" in collapsed.label
    collapsed.save(tmp_path / "a.nc")
    X = WITH_TAIL.draw().X[:5]
    np.testing.assert_array_equal(
        Posterior.load(tmp_path / "a.nc").predict(X), collapsed.predict(X)
    )


def test_without_a_theory_long_chains_start_at_the_teacher():
    relu = replace(PROBLEM, activation="relu")
    posterior = sample(relu, sampler="mclmc", start="teacher", dtype="float64", rtol=0.03)
    assert (posterior.start, posterior.converged, posterior._reservoir.dtype) == (
        "teacher",
        True,
        np.float64,
    )
    assert not jax.config.jax_enable_x64
    with pytest.raises(InputError, match="guided start needs the theory"):
        sample(replace(relu, inputs="power:1"), start="guided")


def test_a_users_activation_is_given_again_to_predict(tmp_path):
    problem = replace(PROBLEM, activation=jnp.arctan, remove_linear=True)
    posterior, X = sample(problem, sampler="mclmc", budget=300), problem.draw().X[:5]
    posterior.save(tmp_path / "a.nc")
    loaded = Posterior.load(tmp_path / "a.nc")
    assert loaded.summary() == posterior.summary()
    with pytest.raises(InputError, match="give the activation"):
        loaded.predict(X)
    np.testing.assert_array_equal(
        Posterior.load(tmp_path / "a.nc", activation=jnp.arctan).predict(X), posterior.predict(X)
    )


def test_an_unknown_option_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'chains'"):
        sample(PROBLEM, chain=4)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sampler", ["hmc", "mclmc"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_at_both_ends_of_the_noise(activation, sampler, dtype):
    problem = Problem(d=20, k=4, n=3000, noise_var=1, activation=activation)
    for noise_var in (1, 1e-4):
        posterior = sample(
            replace(problem, noise_var=noise_var), sampler=sampler, dtype=dtype, rtol=0.03
        )
        assert posterior.converged, posterior.reasons
    # At small noise every parameter costs noise_var / n, with chi-squared fluctuations.
    parameters = 20 if activation == "linear" else 80
    assert abs(posterior.error * 3000 / 1e-4 - parameters) < 4 * np.sqrt(2 * parameters)


@pytest.mark.slow
@pytest.mark.parametrize("remove_linear", [True, False])
@pytest.mark.parametrize(
    ("sampler", "dtype"),
    [("hmc", "float32"), ("mclmc", "float32"), ("mclmc", "float64"), ("nuts", "float32")],
)
def test_small_noise_with_an_unlearned_tail(sampler, dtype, remove_linear):
    """No feature is near its threshold: at this d one that is flips slowly, and the verdict rightly
    fails.
    """
    problem = replace(
        WITH_TAIL,
        n=1200,
        noise_var=1e-4,
        remove_linear=remove_linear,
        readout=[1] * 4 + [0.12] * 26,
    )
    theory, posterior = (
        solve_theory(problem),
        sample(problem, sampler=sampler, dtype=dtype, budget=2 * 10**6),
    )
    print(f"{sampler} {dtype}: {posterior.error:.5f}, theory {theory.nonlinear_error:.5f}")
    assert theory.unlearned_error > 20 * problem.noise_var
    assert posterior.converged, posterior.reasons
    assert posterior.error == pytest.approx(
        theory.nonlinear_error, rel=4 * np.sqrt(2 / (theory.k_c * problem.d))
    )
