"""The theory of several outputs, against that of one, closed forms and a direct maximisation."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from bayes_fl import NoTheoryError, Problem, solve_theory
from bayes_fl.theory._outputs import output_equations

PROBLEM = Problem(d=100, k=6, n=250, noise_var=0.01, outputs=3, activation="hermite:0.8:0:0.4")


@pytest.mark.parametrize("n", [500, 3000, 40_000])
def test_one_output_without_a_linear_part_has_the_papers_theory(n):
    problem = Problem(d=100, k=50, n=n, noise_var=0.01, remove_linear=True)
    expected = solve_theory(problem)
    activation = problem.perceptron.activation
    equations = output_equations(activation, problem.readouts[:, None], 0.01, n / 100)
    found = equations.optimum()
    assert found.errors.sum() == pytest.approx(expected.error, rel=1e-4)
    np.testing.assert_allclose(1 - found.gaps, expected.overlaps, atol=1e-4)
    assert -100 * equations.free_entropy(found) == pytest.approx(
        expected.mutual_information, rel=1e-5
    )
    assert equations.from_teacher().learned.sum() == expected.k_spinodal


@pytest.mark.parametrize("n", [40, 120, 250])
def test_the_solution_is_the_highest_maximum_of_the_free_entropy(n):
    """Here F is written with k x k matrices, and climbed from each set of learned features."""
    problem = replace(PROBLEM, k=4, n=n, outputs=2)
    V = problem.readouts
    c = problem.perceptron.activation.hermite
    lower = np.tril_indices(4)

    def covariance_of_errors(C):
        return V.T @ (c[1] ** 2 * C + c[3] ** 2 * np.diag(1 - (1 - np.diag(C)) ** 3)) @ V

    def covariance(entries):
        root = np.zeros((4, 4))
        root[lower] = entries
        return np.linalg.inv(np.eye(4) + root @ root.T)

    def loss(entries):
        C = covariance(entries)
        fit = np.linalg.slogdet(np.eye(2) + covariance_of_errors(C) / 0.01)[1]
        return (n / 100 * fit - (4 - np.trace(C)) - np.linalg.slogdet(C)[1]) / 2

    starts = (np.diag(sizes)[lower] + 0.01 for sizes in product([0.1, 10], repeat=4))
    best = min((minimize(loss, start) for start in starts), key=lambda result: result.fun)
    theory = solve_theory(problem)
    assert theory.mutual_information == pytest.approx(100 * best.fun, rel=1e-4)
    error = np.trace(covariance_of_errors(covariance(best.x))) / 2
    assert theory.error == pytest.approx(error, rel=2e-3)


def test_a_nearly_linear_teacher_has_the_error_of_ridge_regression():
    problem = replace(PROBLEM, activation="hermite:1:0:0.00001", n=80)
    powers = np.linalg.eigvalsh(problem.readouts.T @ problem.readouts)
    # The positive root of e = power / (1 + (n/d) power / (D + e)), for each direction.
    errors = [np.roots([1, 0.01 + (0.8 - 1) * power, -0.01 * power]).max() for power in powers]
    assert solve_theory(problem).error == pytest.approx(np.mean(errors), rel=1e-4)


@pytest.mark.parametrize("outputs", [3, 20])
def test_with_many_samples_each_weight_costs_one_label(outputs):
    theory = solve_theory(replace(PROBLEM, n=10**7, outputs=outputs))
    assert theory.error == pytest.approx(0.01 * 6 * 100 / (10**7 * outputs), rel=1e-3)


def test_each_feature_is_learned_at_its_threshold():
    theory = pickle.loads(pickle.dumps(solve_theory(replace(PROBLEM, d=10**5))))
    assert np.all(theory.n_spinodals <= theory.n_thresholds)
    assert theory.n_star == theory.n_thresholds.max()
    for feature, n in enumerate(theory.n_thresholds):
        sizes = (round(n * factor) for factor in (0.99, 1.01))
        before, after = (solve_theory(replace(theory.problem, n=size)) for size in sizes)
        assert before.overlaps[feature] < 0.5 < after.overlaps[feature]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "relu"}, "c_2"),
        ({"likelihood": "softmax"}, "Gaussian noise"),
        ({"inputs": "power:1"}, "inputs from N"),
        ({"inner": [8]}, "one hidden layer"),
    ],
)
def test_what_it_does_not_cover_is_refused(settings, message):
    with pytest.raises(NoTheoryError, match=message):
        solve_theory(replace(PROBLEM, **settings))
