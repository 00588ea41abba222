"""The start `both`: the estimate from two sides of short chains, its verdict, and whole runs."""

import inspect
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bayes_fl import InputError, Posterior, Problem, sample, solve_tap
from bayes_fl.mcmc import Stage, pseudo_values
from bayes_fl.posterior import new_start, observables_for, resolve_options
from bayes_fl.posterior._options import Options
from bayes_fl.posterior._two_sides import Trust, _lag, estimate
from bayes_fl.posterior._weighing import error_series
from bayes_fl.verdict import CHECKS

ROOT = Path(__file__).parents[3]
REFERENCES = json.loads((ROOT / "scripts/common/free_chains.json").read_text())["references"]
SMALL = Problem(d=19, k=4, n=1500, noise_var=0.05)  # too small for TAP
WITH_TAP = Problem(d=24, k=8, n=1000, noise_var=0.01, remove_linear=True, rows="orthogonal")


def glassy_stage(rng, teachers=1.0, others=1.0, earlier=1.0, frozen=0.5, growth=8):
    """Residuals in 600 dimensions about a mean whose squared length, the true error, is 1.

    A share of each chain's variance is frozen. The first two arguments scale each side's error.
    """
    mean = np.full(600, 600**-0.5) * np.sqrt(np.repeat([teachers, others], 4))[:, None, None]
    slow = rng.standard_normal((8, 1, 600)) * np.sqrt(frozen / 600)

    def draws(count, scale):
        residuals = np.sqrt(scale) * (mean + slow) + rng.standard_normal((8, count, 600)) * np.sqrt(
            (1 - frozen) / 600
        )
        pairs = np.einsum("atm,btm->atb", residuals, residuals)
        return {
            "pairs": pairs,
            "error": error_series(pairs),
            "half_gibbs_error": np.einsum("ata->at", pairs) / 2,
            "matched_overlap": np.full((8, count, 4), 0.9),
            "diverging": np.zeros((8, count), bool),
            "step_size": np.full((8, count), 0.5),
            "acceptance_rate": np.full((8, count), 0.8),
        }

    return Stage(draws(8, 1.0), draws(4, earlier), growth, 600)


def covered(runs=200, **settings):
    rng = np.random.default_rng(0)
    intervals = [
        estimate(glassy_stage(rng, **settings), None, is_blind=True).interval for _ in range(runs)
    ]
    return sum(low < 1 < high for low, high in intervals)


def assess(stage, is_blind=True, work=1e9, **options):
    resolved = resolve_options(SMALL, {"start": "both"} | options)
    observables = observables_for(SMALL.model, SMALL.teacher(), start="both")
    return Trust(observables, resolved, weighing=None, d=200, is_blind=is_blind, work=work).assess(
        stage
    )


def codes(findings):
    assert {finding.code for finding in findings} <= set(CHECKS)
    return {finding.code for finding in findings}


def test_the_pseudo_values_are_the_jackknifes():
    vectors = np.random.default_rng(0).standard_normal((7, 5))

    def mean_of_pairs(rows):
        return np.mean([a @ b for i, a in enumerate(rows) for b in rows[:i]])

    left_out = np.array([mean_of_pairs(np.delete(vectors, i, axis=0)) for i in range(7)])
    np.testing.assert_allclose(
        pseudo_values(vectors @ vectors.T), 7 * mean_of_pairs(vectors) - 6 * left_out
    )


def test_the_interval_covers_although_no_chain_mixes():
    """The allowance for a gap and a drift that are only noise makes it a little wide."""
    count = covered()
    assert stats.binom.cdf(count, 200, 0.9) > 1e-3 and count < 200


def test_two_sides_enclose_what_each_alone_misses():
    assert stats.binom.cdf(covered(teachers=0.9, others=1.02, frozen=0.1), 200, 0.9) > 1e-3
    assert covered(teachers=0.9, others=0.9, frozen=0.1) < 20


def test_a_gap_buys_longer_chains_and_fails_nothing():
    rng = np.random.default_rng(0)
    assert assess(glassy_stage(rng), rtol=0.03).is_final
    apart = assess(glassy_stage(rng, 0.94, 1.06, frozen=0))
    assert (
        apart.verdict.converged
        and not apart.is_final
        and "unsettled" in codes(apart.verdict.doubts)
    )
    assert assess(glassy_stage(rng, 0.94, 1.06, frozen=0, growth=32)).is_final


def test_only_a_teachers_side_that_is_rising_is_allowed_a_lag():
    def products(teachers, others):
        sides = np.repeat([teachers, others], 4)
        return np.add.outer(sides, sides) / 2

    assert _lag(products(0.9, 1), products(0.9, 1)) == 0
    assert 0.02 < _lag(products(0.9, 1), products(0.88, 1)) < 0.05
    assert _lag(products(0.9, 1), products(0.5, 1)) == pytest.approx(0.1)


def test_sides_that_stay_apart_are_a_hard_phase():
    stage = glassy_stage(np.random.default_rng(0), others=3.0, frozen=0)
    found, judged = estimate(stage, None, is_blind=True), assess(stage, rtol=0.05)
    assert found.chains == 4 and abs(found.error - 1) < 4 * found.se and found.interval[1] < 1.2
    assert found.bounds[0] < 1 and 3 < found.bounds[1] < 3.3
    assert (
        judged.is_final
        and judged.verdict.converged
        and "hard_phase" in codes(judged.verdict.doubts)
    )
    assert codes(assess(stage._replace(growth=2)).verdict.failures) == {"too_short"}


def test_a_cheap_problem_gets_longer_chains_before_a_side_is_given_up():
    stage = glassy_stage(np.random.default_rng(0), others=3.0, frozen=0)
    assert not assess(stage, work=1e6, rtol=0.05).is_final
    assert assess(stage._replace(growth=32), work=1e6, rtol=0.05).is_final


def test_a_side_from_taps_states_gives_no_bounds_and_is_never_given_up():
    stage = glassy_stage(np.random.default_rng(0), others=3.0, frozen=0)
    assert estimate(stage, None, is_blind=False).bounds is None
    assert "sides_apart" in codes(assess(stage, is_blind=False).verdict.failures)


@pytest.mark.parametrize(
    ("settings", "changes", "options", "code"),
    [
        ({"growth": 0.5}, {}, {}, "too_short"),
        ({"earlier": 0.8}, {}, {}, "drift"),
        ({"teachers": 2.0}, {}, {}, "sides_apart"),
        ({}, {"acceptance_rate": 0.1}, {}, "frozen"),
        ({}, {"diverging": True}, {}, "divergences"),
        ({}, {"half_gibbs_error": 2.0}, {}, "estimators"),
        ({}, {}, {"rtol": 0.001}, "standard_error"),
        ({}, {}, {"min_ess": 100}, "ess"),
    ],
)
def test_each_check_fires(settings, changes, options, code):
    assert assess(glassy_stage(np.random.default_rng(0))).verdict.converged
    stage = glassy_stage(np.random.default_rng(0), **settings)
    later = stage.later | {
        name: np.full_like(stage.later[name], value) for name, value in changes.items()
    }
    judged = assess(stage._replace(later=later), **options)
    assert code in codes(judged.verdict.failures) and not judged.is_final


@pytest.mark.parametrize(
    ("given", "begun", "start", "chains"),
    [
        ({}, None, "both", 8),
        ({"chains": 12}, None, "both", 12),
        ({"chains": 2}, None, "both", 6),
        ({"min_ess": 20}, None, "both", 8),
        ({"max_rhat": 1.01, "chains": 7}, None, "both", 7),
        ({"start": "teacher"}, None, "teacher", 2),
        ({"min_ess": 100}, "both", "both", 8),
        ({}, "tap", "tap", 2),
        ({}, "guided", "guided", 2),
    ],
)
def test_who_gets_short_chains(given, begun, start, chains):
    options = resolve_options(WITH_TAP, given, begun)
    assert (options.start, options.chains) == (start, chains)


def test_two_sides_need_enough_chains_and_the_optimal_student():
    with pytest.warns(UserWarning, match="need 6 chains"):
        assert (
            sample(SMALL, sampler="mclmc", chains=5, budget=200).diagnostics["origins"][:3]
            == ["teacher"] * 3
        )
    with pytest.raises(InputError, match="Bayes-optimal student"):
        sample(SMALL, start="both", width=2)


def test_passing_the_defaults_changes_nothing():
    parameters = inspect.signature(sample).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
    assert set(Options.__dataclass_fields__) <= set(defaults)
    quick = {"sampler": "mclmc", "budget": 1500}
    plain, spelled_out = sample(SMALL, **quick), sample(SMALL, **defaults | quick | {"chains": 8})
    assert (spelled_out.error, spelled_out.settings) == (plain.error, plain.settings)


def test_the_blind_side_does_not_see_the_teacher():
    instance, options = SMALL.draw(), resolve_options(SMALL, {})
    other = instance._replace(teacher=replace(SMALL, seed=1).teacher())
    first, second = (new_start(SMALL, given, options).draws for given in (instance, other))
    np.testing.assert_array_equal(first[4:], second[4:])
    np.testing.assert_array_equal(second[:4], [other.teacher.rows] * 4)


def test_without_tap_a_run_has_bounds_and_agrees_with_long_chains(tmp_path):
    posterior, long = sample(SMALL, sampler="mclmc"), sample(SMALL, sampler="mclmc", start="guided")
    assert posterior.converged and abs(posterior.error - long.error) < 4 * np.hypot(
        posterior.error_se, long.error_se
    )
    assert (
        posterior.error_bounds[0]
        <= posterior.error_interval[0]
        < posterior.error
        < posterior.error_bounds[1]
    )
    assert long.converged and long.error_bounds is None
    posterior.save(tmp_path / "run.nc")
    assert Posterior.load(tmp_path / "run.nc").summary() == posterior.summary()


def test_a_run_beside_tap_resumes_without_it_until_it_has_mixed(tmp_path, monkeypatch):
    options = {"sampler": "mclmc", "checkpoint": tmp_path / "run.npz"}
    assert sample(WITH_TAP, budget=100, **options).failed_checks[-1] == "too_short"
    monkeypatch.setattr("bayes_fl.posterior._starts.infer_states", None)
    posterior = sample(WITH_TAP, rtol=0.03, **options)
    assert (
        posterior.converged and posterior.error_bounds is None and "TAP" in posterior.interval_note
    )
    assert posterior.diagnostics["origins"] == ["teacher"] * 4 + ["tap"] * 4
    assert posterior.mixed == (not posterior.diagnostics["not_mixed"])
    strict = sample(WITH_TAP, rtol=0.03, min_ess=10**4, budget=posterior.gradients + 200, **options)
    assert "ess" in strict.failed_checks and not strict.mixed


def test_where_taps_weights_are_off_the_chains_do_without_them(tmp_path, monkeypatch):
    problem = replace(WITH_TAP, activation="he3", remove_linear=False, noise_var=0.1, n=300)
    options = {"sampler": "mclmc", "checkpoint": tmp_path / "run.npz"}
    begun = sample(problem, budget=500, **options)
    monkeypatch.setattr("bayes_fl.posterior._starts.infer_states", None)
    resumed = sample(problem, budget=1500, **options)
    assert resumed.label == begun.label and "weighed" not in resumed.label + resumed.interval_note
    assert (
        resumed.diagnostics["origins"] == ["teacher"] * 4 + ["tap"] * 4
        and resumed.error_bounds is None
    )


@pytest.mark.parametrize(
    ("noise_var", "given", "dtype"),
    [(1e-4, {}, "float32"), (1e-6, {}, "float64"), (1e-6, {"dtype": "float32"}, "float32")],
)
def test_the_precision_follows_the_noise(noise_var, given, dtype):
    assert resolve_options(replace(SMALL, noise_var=noise_var), given).dtype == dtype


@pytest.mark.slow
def test_at_tiny_noise_the_default_gives_the_error_of_least_squares():
    """With every feature learned, the error is D p/(n - p) for p weights, and scatters by
    sqrt(2/p).
    """
    posterior = sample(replace(SMALL, noise_var=1e-10), sampler="mclmc")
    assert posterior.converged and posterior.error == pytest.approx(
        1e-10 * 76 / (1500 - 76), rel=3 * np.sqrt(2 / 76)
    )


@pytest.mark.slow
def test_a_real_hard_phase_is_reported():
    """For He4 the posterior holds the feature long before any search from the prior can find it.

    At d = 100 a lucky chain still finds it, and then there is rightly no warning.
    """
    posterior = sample(
        Problem(d=200, k=1, n=1500, noise_var=0.05, activation="he4", inputs="power:0.1"),
        sampler="mclmc",
    )
    assert posterior.converged and "hard_phase" in posterior.warning_codes
    assert (
        posterior.error_bounds[1] > 20 * posterior.error_interval[1] and posterior.overlaps[0] > 0.9
    )


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["mclmc", "hmc", "nuts"])
def test_the_instance_on_which_tap_holds_a_false_direction(sampler):
    """Four free chains of 90,000 gradients gave 0.0127."""
    problem = Problem(d=80, k=40, n=3000, noise_var=0.01, rows="orthogonal", seed=2)
    for result in (sample(problem, sampler=sampler), solve_tap(problem)):
        assert result.converged and result.error_interval[0] < 0.0127 < result.error_interval[1]


@pytest.mark.slow
def test_taps_intervals_cover_the_stored_free_chains():
    known = [
        one for name, one in REFERENCES.items() if name.startswith(("sparse-4", "dense-4", "few-4"))
    ]
    intervals = [solve_tap(Problem(**one["problem"])).error_interval for one in known]
    count = sum(
        low < one["error"] < high for one, (low, high) in zip(known, intervals, strict=True)
    )
    assert stats.binom.cdf(count, len(known), 0.9) > 1e-3
