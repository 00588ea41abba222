"""TAP and the default sampler against the benchmark's references, which long chains found without
TAP.
"""

import numpy as np
import pytest
from scipy import stats

import evaluation
from bayes_fl import sample, solve_tap

WITH_TAP = ["sparse", "dense", "few-samples", "many-samples"]
# The relative half-width of TAP's least certain instance, so that a wider one gains nothing.
WIDEST = 0.075


def instances(*names):
    return [instance for task in evaluation.tasks(names) for instance in task.instances]


def distance(result, instance):
    """From the reference, in standard errors of the difference.

    An interval counts only up to `WIDEST`.
    """
    own, of_reference = np.ptp(
        np.log([result.error_interval, instance.reference["error_interval"]]), axis=1
    )
    widths = min(own, 2 * WIDEST), of_reference
    return np.log(result.error / instance.reference["error"]) / (np.linalg.norm(widths) / 3.29)


def test_tap_finds_the_errors_and_the_features():
    found = {instance: solve_tap(instance.problem) for instance in instances("few-samples")}
    distances = np.array([distance(tap, instance) for instance, tap in found.items()])
    assert stats.chi2.sf(distances @ distances, distances.size) > 1e-3
    counts = [[tap.k_c_mean, instance.reference["features"]] for instance, tap in found.items()]
    assert stats.ttest_rel(*np.transpose(counts)).pvalue > 1e-3


def test_the_sampler_finds_the_error():
    instance = instances("few-samples")[0]
    posterior = sample(instance.problem, sampler="mclmc", budget=3000)
    assert posterior.converged and abs(distance(posterior, instance)) < 3.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solve", "names"),
    [
        (solve_tap, WITH_TAP),
        (lambda problem: sample(problem, sampler="mclmc"), [*WITH_TAP, "relu", "correlated"]),
    ],
    ids=["tap", "mclmc"],
)
def test_the_intervals_cover(solve, names):
    found = {instance: solve(instance.problem) for instance in instances(*names)}
    covered = sum(abs(distance(result, instance)) < 1.645 for instance, result in found.items())
    print(f"{covered} of {len(found)} agree at the 90% level")
    assert all(result.converged for result in found.values())
    assert stats.binom.cdf(covered, len(found), 0.9) > 1e-3
