"""`solve_tap` from the outside."""

import json
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from bayes_fl import Problem, sample, solve_theory
from bayes_fl.model import Network
from bayes_fl.tap import (
    _refine,
    cautions,
    error_budget,
    infer_states,
    require_tap,
    score_error,
    solve_tap,
    tap_cost,
)
from bayes_fl.tap._calibration import TAILS
from bayes_fl.tap._score import departures
from bayes_fl.teacher import exact_error, monte_carlo_error
from bayes_fl.theory import NoTheoryError
from bayes_fl.utils import InputError

# One shape for nearly every test, so that they share a compilation.
BASE = Problem(d=40, k=8, n=2000, noise_var=0.02)
SIGNED = [1, -0.7, 0.5, -0.4, 0.2, 0.1, 0, 0]
EQUAL = replace(BASE, readout="constant", remove_linear=True, noise_var=1e-3, rows="orthogonal")


def steep(z):
    return jnp.tanh(8 * z)


def softsign(z):
    return z / (1 + jnp.abs(z))


def warning_codes(mixture):
    return [finding.code for finding in cautions(mixture, BASE.d)]


@pytest.fixture(scope="module")
def tap():
    return solve_tap(BASE)


def test_the_summary_is_json_and_agrees_with_itself(tap):
    summary = json.loads(json.dumps(tap.summary(), allow_nan=False))
    assert summary["converged"]
    assert not summary["reasons"]
    assert not summary["warnings"]
    assert summary["error_interval"][0] < summary["error"] < summary["error_interval"][1]
    assert "from the teacher's weights" in summary["label"]
    assert summary["settings"]["problem"]["n"] == 2000
    np.testing.assert_allclose(tap.probabilities, 1 / (1 + np.exp(tap.free_energies)))
    assert tap.free_energies[0] < -100
    assert tap.overlaps[0] > 0.99
    assert abs(tap.k_c - tap.k_c_mean) <= 1


def test_a_second_solve_is_the_same_under_strict_settings(tap):
    device = jax.devices()[0]
    with (
        jax.debug_nans(True),
        jax.numpy_rank_promotion("raise"),
        jax.default_device(device),
        jax.enable_x64(True),
    ):
        again = solve_tap(BASE)
    assert again.summary() | {"seconds": 0} == tap.summary() | {"seconds": 0}


def test_a_sweep_compiles_once(tap, compilations):
    solve_tap(
        replace(
            BASE,
            n=900,
            seed=5,
            noise_var=0.1,
            readout="exp:3",
            activation="erf",
            remove_linear=True,
        )
    )
    assert not compilations


@pytest.mark.parametrize(
    "changes",
    [
        {"remove_linear": True, "rows": "orthogonal"},
        {"readout": SIGNED, "rows": "gaussian"},
        {"activation": softsign, "noise_var": 0.003},
        {"activation": jax.nn.sigmoid, "noise_var": 1e-4},
        {"activation": "hermite:1:0:0.3:0.05", "readout": SIGNED, "noise_var": 0.1},
    ],
    ids=lambda changes: "-".join(changes),
)
def test_the_error_is_that_of_the_predictions(changes):
    problem = replace(BASE, **changes)
    tap = solve_tap(problem)
    value, se = monte_carlo_error(tap.predict, problem.teacher(), samples=60_000)
    has_heavy_tails = str(problem.activation).startswith("hermite")
    assert tap.failed_checks == ("tap_tails",) * has_heavy_tails
    assert tap.k_c >= 3
    assert tap.predictor_error == pytest.approx(value, abs=4 * se)


@pytest.mark.slow
def test_the_error_agrees_with_a_chain(tap):
    posterior = sample(
        BASE,
        sampler="mclmc",
        start="guided",
        chains=4,
        swaps=True,
        budget=24_000,
        rtol=1e-6,
        max_draws=400,
    )
    low, high = tap.error_interval
    assert tap.error == pytest.approx(
        posterior.error, abs=3 * np.hypot((high - low) / 3.29, posterior.error_se)
    )
    sure = tap.probabilities > 0.99
    np.testing.assert_allclose(tap.overlaps[sure], posterior.matched_overlaps[sure], atol=0.02)


@pytest.mark.parametrize("n", [15, 400])
def test_a_linear_activation_gives_the_exact_posterior_mean(n):
    problem = replace(BASE, activation="linear", n=n)
    teacher, X, y = problem.draw()
    X = X.astype(float)
    tap = solve_tap(problem)
    mean = np.linalg.solve(X.T @ X + problem.noise_var * problem.d * np.eye(problem.d), X.T @ y)
    np.testing.assert_allclose(tap.predict(np.eye(problem.d)), mean, atol=1e-10)
    assert tap.error == pytest.approx(
        np.sum((mean - teacher.readouts @ teacher.rows) ** 2), rel=1e-8
    )
    assert tap.converged
    assert tap.error_interval == (tap.error, tap.error)


def test_the_data_reject_proposals_that_are_wrong():
    problem = replace(BASE, remove_linear=True, readout="constant", n=6000)
    teacher, X, y = problem.draw()
    silent = Network(teacher.rows[6:], teacher.readouts[6:], teacher.activation)
    noise = 0.16 * np.random.default_rng(0).standard_normal(len(y))  # of their power
    labels = y - silent.predict(X) + noise
    mixture = infer_states(problem.model, X, labels, teacher.rows, np.random.default_rng(0))
    held = mixture.phases[0].candidates.held
    assert held[:6].min() > 0.99
    assert held[6:8].max() < 0.01


def test_a_sure_direction_in_no_teachers_row_moves_the_interval_and_not_the_error(tap):
    mixture = tap._mixture
    teacher = BASE.teacher()
    found = mixture.phases[0].candidates
    spare = int(found.held.argmin())
    directions = found.directions.copy()
    directions[spare] = np.linalg.svd(teacher.rows)[2][-1]  # orthogonal to every feature
    is_spare = np.arange(found.held.size) == spare
    stray = {"held": 1.0, "cosines": 0.9, "readouts": 0.08, "norms": 1.0}
    found = found._replace(
        directions=directions,
        **{name: np.where(is_spare, x, getattr(found, name)) for name, x in stray.items()},
    )
    misled = mixture._replace(phases=(mixture.phases[0]._replace(candidates=found),))
    added = error_budget(misled, teacher, BASE.n).error - tap.predictor_error
    error, (_, high) = score_error(misled, teacher, BASE.n)
    assert added > 0.03 * tap.error
    assert error < tap.error + added / 10
    assert high > tap.error + added


def test_a_state_is_a_start_near_the_posterior():
    problem = replace(BASE, readout=SIGNED)
    tap = solve_tap(problem)
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(20):
        means, variances = tap._mixture.state(rng)
        rows = means + np.sqrt(variances / problem.d)[:, None] * rng.standard_normal(means.shape)
        draw = problem.model.network(rows)
        # Independent rows do not pin the linear part as the posterior does, so leave it out.
        linear = problem.model.expand(rows[None]).linear[0] - tap._mixture.phases[0].linear
        errors.append(exact_error(draw, problem.teacher()) - linear @ linear)
    assert np.mean(errors) == pytest.approx(2 * tap.error, rel=0.35)


@pytest.mark.parametrize(("ratio", "count"), [(0.4, 0), (1.5, 8)])
def test_equal_readouts_are_learned_all_at_once(ratio, count):
    tap = solve_tap(replace(EQUAL, n=round(ratio * solve_theory(EQUAL).n_star)))
    assert tap.k_c_mean == pytest.approx(count, abs=1.5)


def test_at_a_collective_transition_both_phases_are_weighed():
    problem = replace(EQUAL, n=round(solve_theory(EQUAL).n_star))
    mixture = solve_tap(problem)._mixture
    teacher = problem.teacher()
    low, high = sorted(phase.variance for phase in mixture.phases)
    assert high > 5 * low
    tied = mixture._replace(
        phases=tuple(p._replace(log_sum=0.0) for p in mixture.phases), weights=np.full(2, 0.5)
    )
    interval = score_error(tied, teacher, problem.n)[1]
    value, se = monte_carlo_error(tied.predict, teacher, samples=30_000)
    assert error_budget(tied, teacher, problem.n).error == pytest.approx(value, abs=4 * se)
    assert interval[1] > 5 * interval[0]
    assert "tap_phases" in warning_codes(tied)


def test_tiny_noise_is_resolved_until_the_verdict_says_otherwise():
    problem = replace(BASE, noise_var=1e-8, readout="power:0.3", rows="gaussian")
    tap = solve_tap(problem)
    # With every feature learned this is least squares in k d weights, whose error scatters by
    # sqrt(2/(k d)) = 8%.
    assert tap.converged
    assert tap.error == pytest.approx(1e-8 * 320 / (2000 - 320), rel=0.3)
    assert "noise_var is too small" in " ".join(
        solve_tap(replace(problem, noise_var=1e-30)).reasons
    )


@pytest.mark.parametrize(("n", "noise_var"), [(1, 1e30), (20, 1e-30), (20, 0.1)])
def test_a_tiny_problem_fails_its_verdict_and_nothing_else(n, noise_var):
    tap = solve_tap(Problem(d=4, k=2, n=n, noise_var=noise_var))
    assert not tap.converged
    assert "d is too small" in tap.reasons[0]
    assert np.isfinite([tap.error, *tap.error_interval, *tap.free_energies]).all()


def test_an_optimiser_that_is_cut_short_fails_the_verdict(monkeypatch):
    monkeypatch.setattr(_refine, "_ROUNDS", 1)
    monkeypatch.setattr(_refine, "_BUDGET", 1)
    assert "short of a maximum" in " ".join(solve_tap(BASE).reasons)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"activation": "he4", "n": 100}, "tap_tails"),
        ({"activation": "he3", "n": 600, "noise_var": 0.1}, "tap_tails"),
        ({"activation": steep, "n": 300}, "tap_roughness"),
        ({"readout": "power:0.3", "n": 500}, "tap_collective"),
    ],
)
def test_tap_finds_out_that_an_instance_departs_from_what_it_assumes(changes, code):
    assert code in solve_tap(replace(BASE, **changes)).failed_checks


def test_tap_declines_where_every_feature_is_learned_but_loosely():
    """Long free chains give an error of 0.0257 here, and TAP a quarter more."""
    problem = Problem(d=30, k=15, n=1200, noise_var=0.04, readout="power:0.3", seed=45)
    assert "tap_crowding" in solve_tap(problem).failed_checks


def test_heavy_tails_do_no_harm_once_every_feature_is_learned():
    assert solve_tap(replace(BASE, activation="he3", n=4000)).converged


def test_the_tails_are_those_of_the_residual_of_the_unlearned_features(tap):
    problem = replace(BASE, activation="sin")
    v = problem.readouts
    held = np.arange(8) < 3
    rng = np.random.default_rng(0)
    z = rng.standard_normal((40, 50_000, 5))
    unlearned = (np.sin(z) - np.exp(-0.5) * z) @ v[~held]
    phase = tap._mixture.phases[0]._replace(variance=unlearned.var())
    mixture = tap._mixture._replace(model=replace(problem.model, noise_var=1e-3))
    kurtoses = stats.kurtosis(
        unlearned + np.sqrt(1e-3) * rng.standard_normal(unlearned.shape), axis=1
    )
    found = (departures(mixture, phase, held).tails / TAILS) ** 2
    assert found == pytest.approx(kurtoses.mean(), abs=4 * stats.sem(kurtoses))


def test_many_rows_in_few_dimensions_get_a_warning(tap):
    wide = tap._mixture._replace(model=replace(BASE, k=300).model)
    assert "tap_chance" in warning_codes(wide)


def test_bad_input_is_refused_by_name(tap):
    with pytest.raises(NoTheoryError, match="c_2"):
        solve_tap(replace(BASE, activation="relu"))
    with pytest.raises(InputError, match="GB"):
        require_tap(replace(BASE, n=10**13))
    with pytest.raises(InputError, match="Problem"):
        solve_tap("problem")
    with pytest.raises(InputError, match="shape"):
        tap.predict(np.zeros((3, 5)))
    with pytest.raises(InputError, match="finite"):
        tap.predict(np.full((3, 40), np.nan))


def test_the_checks_load_no_jax():
    code = (
        "import sys; from bayes_fl import Problem; from bayes_fl.tap import require_tap, tap_cost;"
        "require_tap(Problem(d=200, k=100, n=60000, noise_var=0.04)); tap_cost(200, 100, 60000);"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert tap_cost(200, 100, 600_000)[1] > 600_000 * 200 * 4


def test_with_nothing_to_learn_and_no_linear_part_the_error_is_the_teachers_power():
    """The correction for rows that hold nothing must not take off what no student can gain."""
    problem = Problem(
        d=60,
        k=30,
        n=300,
        noise_var=0.04,
        readout="power:0.3",
        remove_linear=True,
        rows="orthogonal",
    )
    power = np.sum(problem.model.activation.hermite[2:] ** 2)
    tap = solve_tap(problem)
    assert tap.error == pytest.approx(power, rel=0.02)
    assert tap.error_interval[0] < power < tap.error_interval[1]
