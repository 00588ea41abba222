"""Each sampler against closed forms and identities.

Tolerances are 4 standard errors, or p = 0.001.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from bayes_fl import Problem, sample
from bayes_fl.mcmc import SAMPLERS, diagnose
from bayes_fl.posterior import resolve_options
from bayes_fl.posterior._sample import sample_instance

LINEAR = Problem(d=10, k=2, n=40, noise_var=0.5, activation="linear", rows="gaussian")
SMALL = Problem(d=6, k=2, n=30, noise_var=0.3, rows="gaussian")
RANKS = 8


def gaussian_posterior(problem):
    """The mean and covariance of the flattened rows, and the exact error and half Gibbs error."""
    teacher, X, y = problem.draw()
    mixing = np.kron(teacher.readouts, np.eye(problem.d))  # rows -> the linear function's slope
    design = X @ mixing
    covariance = np.linalg.inv(
        problem.d * np.eye(design.shape[1]) + design.T @ design / problem.noise_var
    )
    mean = covariance @ design.T @ y / problem.noise_var
    error = np.sum((mixing @ (mean - teacher.rows.ravel())) ** 2)
    return mean, covariance, error, (error + np.trace(mixing @ covariance @ mixing.T)) / 2


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_linear_activation_gives_the_gaussian_posterior(sampler):
    mean, covariance, error, half_gibbs = gaussian_posterior(LINEAR)
    posterior = sample(LINEAR, sampler=sampler, start="random", keep_weights=True, rtol=0.015)
    assert posterior.converged
    assert abs(posterior.error - error) < 4 * posterior.error_se
    assert abs(posterior.half_gibbs_error - half_gibbs) < 4 * posterior.half_gibbs_error_se
    draws = posterior._draws["weights"]
    standard = (draws.reshape(2, -1, 20) - mean) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    for coordinate in np.moveaxis(standard, 2, 0):
        first, second = diagnose(coordinate), diagnose(coordinate**2)
        assert abs(first.mean) < 4 * first.se
        assert abs(second.mean - 1) < 4 * second.se


@cache
def p_values(sampler, assumed_noise_var):
    """Of the two Nishimori identities and of three ranks, over teachers from the prior and random
    starts.
    """
    gaps, ranks = [], []
    for seed in range(80):
        problem = replace(SMALL, seed=seed)
        teacher, X, y = instance = problem.draw()
        options = resolve_options(
            problem,
            {
                "sampler": sampler,
                "start": "random",
                "keep_weights": True,
                "rtol": 1.0,
                "min_ess": 100,
            },
        )
        posterior = sample_instance(
            replace(problem, noise_var=assumed_noise_var), instance, options
        )
        a, b = draws = posterior._draws["weights"]
        gaps.append(
            [
                posterior.error - posterior.half_gibbs_error,
                np.mean(np.sum(a * b - (a + b) / 2 * teacher.rows, axis=(1, 2))),
            ]
        )
        pooled = draws.reshape(-1, 2, 6)
        rows = np.array(
            [teacher.rows, *pooled[np.linspace(0, len(pooled) - 1, RANKS - 1).astype(int)]]
        )
        misfit = np.sum((y - teacher.readouts @ np.tanh(2 * rows @ X.T)) ** 2, axis=1)
        ranks.append(
            [
                np.sum(values[1:] < values[0])
                for values in (misfit, rows[:, 0, 0], np.sum(rows**2, axis=(1, 2)))
            ]
        )
    uniform = [
        stats.chisquare(np.bincount(column, minlength=RANKS)).pvalue
        for column in np.transpose(ranks)
    ]
    return stats.ttest_1samp(gaps, 0).pvalue, np.array(uniform)


@pytest.mark.parametrize(
    "sampler", ["mclmc", *(pytest.param(name, marks=pytest.mark.slow) for name in ("hmc", "nuts"))]
)
def test_nishimori_identities_and_calibration_hold(sampler):
    nishimori, calibration = p_values(sampler, SMALL.noise_var)
    assert nishimori.min() > 1e-3
    assert calibration.min() > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_both_fail_with_a_wrong_noise_variance(sampler):
    nishimori, calibration = p_values(sampler, SMALL.noise_var / 3)
    assert nishimori.min() < 1e-3
    assert calibration.min() < 1e-3


def assert_coverage(problem, exact, runs, **options):
    """Independent runs on one instance, each stopped by the usual rule.

    A standard error takes no credit for anticorrelated draws, so it may be too wide by that much,
    and by no more.
    """
    instance, resolved = problem.draw(), resolve_options(problem, options)
    results = [
        sample_instance(replace(problem, seed=seed + 1), instance, resolved) for seed in range(runs)
    ]
    for name, value in zip(("error", "half_gibbs_error"), exact, strict=True):
        z = np.abs(
            [(getattr(result, name) - value) / getattr(result, f"{name}_se") for result in results]
        )
        print(
            f"{name}: 68% intervals cover {np.mean(z < 1):.0%}, and 95% intervals "
            f"{np.mean(z < 1.96):.0%}"
        )
        worth = [
            array_stats.ess(result._draws[name], method="mean", relative=True) for result in results
        ]
        credited = z * np.sqrt(np.maximum(worth, 1))
        for width in (1, 1.96):
            covered = stats.binom(runs, 2 * stats.norm.cdf(width) - 1)
            assert covered.cdf(np.sum(z < width)) > 5e-4
            assert covered.sf(np.sum(credited < width) - 1) > 5e-4


@pytest.mark.parametrize(
    ("sampler", "runs"),
    [("mclmc", 40), *(pytest.param(sampler, 200, marks=pytest.mark.slow) for sampler in SAMPLERS)],
)
def test_standard_errors_cover_the_exact_value(sampler, runs):
    assert_coverage(
        LINEAR, gaussian_posterior(LINEAR)[2:], runs, sampler=sampler, start="teacher", rtol=0.06
    )


@pytest.mark.parametrize(
    ("sampler", "runs"),
    [("mclmc", 30), *(pytest.param(sampler, 200, marks=pytest.mark.slow) for sampler in SAMPLERS)],
)
def test_the_intervals_of_short_chains_cover_the_exact_value(sampler, runs):
    instance, exact = LINEAR.draw(), gaussian_posterior(LINEAR)[2]
    options = resolve_options(LINEAR, {"sampler": sampler, "rtol": 0.06})
    results = [
        sample_instance(replace(LINEAR, seed=seed + 1), instance, options) for seed in range(runs)
    ]
    covered = sum(result.error_interval[0] < exact < result.error_interval[1] for result in results)
    print(f"{covered} of {runs} intervals cover")
    assert (
        all(result.converged for result in results) and stats.binom.cdf(covered, runs, 0.9) > 1e-3
    )
    assert np.median([np.ptp(result.error_interval) for result in results]) < 0.3 * exact


@pytest.mark.slow
def test_standard_errors_cover_when_a_run_stops_at_the_least_ess():
    problem = Problem(
        d=60,
        k=30,
        n=6600,
        noise_var=0.04,
        readout="power:0.3",
        remove_linear=True,
        rows="orthogonal",
    )
    long = sample(problem, sampler="mclmc", start="guided", rtol=0.001)
    assert_coverage(
        problem, (long.error, long.half_gibbs_error), 100, sampler="mclmc", start="guided"
    )


@pytest.mark.slow
@pytest.mark.parametrize(("activation", "k"), [("tanh2", 10), ("relu", 5), ("he3", 10)])
def test_mclmc_is_within_one_per_cent_of_hmc(activation, k):
    """A tenth ReLU feature would be barely learned, and would mix too slowly for this precision."""
    problem = Problem(d=30, k=k, n=2000, noise_var=0.01, activation=activation)
    hmc, mclmc = (
        sample(
            problem, sampler=sampler, start="teacher", rtol=0.001, budget=5 * 10**6, max_draws=10**5
        )
        for sampler in ("hmc", "mclmc")
    )
    for name in ("error", "half_gibbs_error"):
        bias = getattr(mclmc, name) / getattr(hmc, name) - 1
        se = np.hypot(getattr(mclmc, f"{name}_se"), getattr(hmc, f"{name}_se")) / getattr(hmc, name)
        print(f"{activation} {name}: bias {bias:+.2%} +- {se:.2%}")
        assert abs(bias) < 0.01 and se < 0.002
