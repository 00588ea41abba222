from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import bayes_fl
from bayes_fl import InputError, Problem
from bayes_fl.mcmc import diagnose, judge, pooled_worth
from bayes_fl.posterior import Options, observables_for

PROBLEM = Problem(d=19, k=4, n=1500, noise_var=0.05)  # too small for TAP, which would only add time


def sample(problem, **options):
    """This file is about long chains. test_sides.py has the verdict on short ones."""
    return bayes_fl.sample(problem, **{"start": "guided"} | options)


def reasons(result):
    assert not result.converged
    return " | ".join(result.reasons)


def test_a_frozen_chain_fails():
    text = reasons(posterior := sample(PROBLEM, step_size=50.0, budget=400))
    assert "step_size was fixed" in posterior.warnings[0]
    assert "frozen chain" in text and "divergences" in text


def test_a_collapsed_step_fails():
    assert "collapsed step size" in reasons(sample(PROBLEM, step_size=1e-6, budget=60_000))


@pytest.mark.parametrize("budget", [1, 150])
def test_a_far_too_short_run_fails(budget):
    posterior = sample(PROBLEM, budget=budget)
    assert "too short" in reasons(posterior)
    assert posterior.gradients < budget + 100


def test_a_teacher_start_that_is_still_decaying_fails():
    problem = Problem(
        d=100,
        k=50,
        n=10_500,
        noise_var=0.04,
        readout="power:0.3",
        remove_linear=True,
        rows="orthogonal",
    )
    assert "features still leaving the teacher" in reasons(
        sample(problem, sampler="mclmc", start="teacher", budget=1500)
    )


def test_a_run_goes_on_until_tighter_criteria_hold():
    loose, tight = (
        sample(PROBLEM, rtol=0.05),
        sample(PROBLEM, rtol=0.05, min_ess=400, max_rhat=1.01),
    )
    assert loose.converged and tight.converged
    assert 20 <= loose.diagnostics["ess"]["error"] < 400 <= tight.diagnostics["ess"]["error"]
    assert tight.diagnostics["rhat"]["half_gibbs_error"] < 1.01


@pytest.mark.parametrize("options", [{"chains": 1}, {"min_ess": 10}, {"max_rhat": 1.2}])
def test_converged_cannot_be_made_to_mean_less(options):
    with pytest.raises(InputError, match=next(iter(options))):
        sample(PROBLEM, **options)


def healthy():
    rng = np.random.default_rng(0)
    return {
        "error": 1 + 0.02 * rng.standard_normal((1, 400)),
        "half_gibbs_error": 1 + 0.02 * rng.standard_normal((2, 400)),
        "matched_overlap": 0.9 + 0.01 * rng.standard_normal((2, 400, 20)),
        "diverging": np.zeros((2, 400), bool),
        "step_size": np.full((2, 400), 0.5),
        "energy_error": np.full((2, 400), 0.1),
    }


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        (
            "half_gibbs_error",
            lambda x: x + np.array([[0.02], [-0.02]]),
            "R-hat of half_gibbs_error",
        ),
        ("error", lambda x: np.repeat(x[:, :8], 50, axis=1), "bulk ESS of error"),
        ("error", lambda x: 1 + 20 * (x - x.mean()), "standard error of error"),
        ("error", lambda x: x + np.linspace(-0.012, 0.012, 400), "drift: error"),
        ("error", lambda x: 0.8 * x, "estimators disagree"),
        ("error", lambda x: x * np.nan, "no R-hat"),
        (
            "matched_overlap",
            lambda x: x + np.linspace(0, 0.05, 400)[:, None],
            "features still being found",
        ),
        (
            "matched_overlap",
            lambda x: x - 0.6 * np.eye(2, 20)[:, None],
            "overlap of features 1, 2 ",
        ),
        ("energy_error", lambda x: 50 * x, "energy error"),
    ],
)
def test_each_check_fires(name, change, reason):
    draws, problem = healthy(), Problem(d=100, k=20, n=1, noise_var=1)
    observables = observables_for(problem.model, problem.teacher())
    assert judge(draws, observables, Options(), 2000).converged
    assert reason in reasons(
        judge(draws | {name: change(draws[name])}, observables, Options(), 2000)
    )


def test_one_long_visit_to_the_tail_fails():
    draws, problem = healthy(), Problem(d=100, k=20, n=1, noise_var=1)
    draws["error"][:, 100:120] += 0.1
    (reason,) = judge(
        draws, observables_for(problem.model, problem.teacher()), Options(min_ess=40), 2000
    ).reasons
    assert "tail ESS of error" in reason


def test_ess_of_an_autoregression():
    rng = np.random.default_rng(0)
    sizes = [
        diagnose(lfilter([1], [1, -0.8], rng.standard_normal((2, 9000)))).ess for _ in range(20)
    ]
    assert abs(np.mean(sizes) - 18_000 * 0.2 / 1.8) < 4 * np.std(sizes) / np.sqrt(20)


def test_the_advice_names_the_cause():
    assert "budget of 100 gradients" in sample(PROBLEM, budget=100).warnings[0]
    (advice,) = sample(replace(PROBLEM, noise_var=1e-13), budget=100, dtype="float32").warnings
    assert "float64" in advice and "budget" not in advice


def test_overlaps_on_which_the_chains_disagree_get_a_warning():
    """An even activation leaves each row's sign to its start, which the errors do not see."""
    problem = Problem(d=6, k=1, n=300, noise_var=0.05, activation="he2")
    posterior = sample(problem, sampler="mclmc", start="random", swaps=False, chains=12, rtol=0.05)
    assert posterior.converged and posterior.diagnostics["rhat"]["overlaps"][0] > 1.1
    assert "overlap of feature 1 " in posterior.warnings[0]
    assert sample(problem, sampler="mclmc", rtol=0.02).warnings == ()


def test_many_parts_reveal_a_mode_that_is_slower_than_the_run():
    """A quarter of each part's variance is frozen, so the sum looks like white noise about a wrong
    mean.
    """
    rng = np.random.default_rng(0)
    runs = rng.standard_normal((200, 2, 50, 60)) + rng.standard_normal((200, 2, 1, 60)) / 3**0.5
    for worth, is_right in ((pooled_worth, True), (lambda parts: np.inf, False)):
        found = [diagnose(parts.sum(axis=2)[:1], worth(parts)) for parts in runs]
        covered = sum(abs(one.mean) < 1.645 * one.se for one in found)
        assert (stats.binomtest(covered, 200, 0.9).pvalue > 1e-3) == is_right


def test_a_slow_wander_of_every_overlap_widens_the_standard_error():
    draws, problem = healthy(), Problem(d=100, k=20, n=1, noise_var=1)
    draws["matched_overlap"][0] += 0.04
    verdict = judge(draws, observables_for(problem.model, problem.teacher()), Options(), 2000)
    assert "standard error of error" in reasons(verdict) and "flips" not in reasons(verdict)
