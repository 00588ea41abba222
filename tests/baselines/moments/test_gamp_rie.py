import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from baselines import GAMPRIE
from bayes_fl import InputError, Problem, exact_error, solve_theory

RELU = Problem(d=40, k=20, n=1600, noise_var=0.1, activation="relu", readout="constant")


def errors_of(problem, seeds):
    model = GAMPRIE(problem.readouts, activation=problem.activation)
    instances = (replace(problem, seed=seed).draw() for seed in range(seeds))
    return np.array([exact_error(model.fit(X, y).network_, teacher) for teacher, X, y in instances])


def test_the_published_error_for_a_quadratic_teacher():
    """The runs of Maillard et al. (arXiv:2408.03733) have this mean and standard deviation."""
    problem = Problem(
        d=100, k=50, n=3000, noise_var=0.125, activation="he2", readout="constant", rows="gaussian"
    )
    assert abs(errors_of(problem, 2).mean() - 0.34908) < 3 * 0.018


@pytest.mark.parametrize("readout", ["constant", pytest.param("power:1", marks=pytest.mark.slow)])
def test_it_is_within_5_per_cent_of_the_universal_error(readout):
    problem = replace(RELU, d=120, k=60, n=14_400, readout=readout)
    assert errors_of(problem, 2).mean() == pytest.approx(
        solve_theory(problem).universal_total_error, rel=0.05
    )


def test_with_many_samples_it_is_the_quadratic_least_squares_fit():
    _, X, y = replace(RELU, d=5, k=3, n=40_000, readout=[3, -2, 1]).draw()
    basis = np.column_stack(
        [np.ones(len(X)), X, *(X[:, i] * X[:, j] for i in range(5) for j in range(i + 1))]
    )
    fitted = basis @ np.linalg.lstsq(basis, y)[0]
    own_error = np.var(y - fitted) * basis.shape[1] / len(y)
    assert np.mean((GAMPRIE(activation="relu").fit(X, y).predict(X) - fitted) ** 2) < own_error


def test_without_c_2_only_the_linear_fit_is_left():
    problem = replace(RELU, activation="tanh2")
    errors = errors_of(problem, 12)
    assert (
        abs(errors.mean() - solve_theory(problem).universal_total_error)
        < 4 * errors.std(ddof=1) / 12**0.5
    )


def test_a_blow_up_is_damped_and_an_early_stop_is_reported():
    problem = replace(RELU, activation="he2", n=600)
    teacher, X, y = problem.draw()
    usual, undamped = (
        GAMPRIE(problem.readouts, activation="he2", damping=share).fit(X, y) for share in (0.7, 0)
    )
    assert undamped.diagnostics_["damping"] > 0
    assert exact_error(undamped.network_, usual.network_) < 0.01 * exact_error(
        usual.network_, teacher
    )
    with pytest.warns(ConvergenceWarning):
        assert not GAMPRIE(activation="he2", max_iter=2).fit(X, y).diagnostics_["converged"]


def test_memory_is_a_few_copies_of_the_data():
    _, X, y = replace(RELU, n=8000).draw()
    model = GAMPRIE(RELU.readouts, activation="relu").fit(X[:500], y[:500])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * X.nbytes  # an n x d x d array would be 40 copies


@pytest.mark.parametrize(
    "setting", [{"damping": 1}, {"readouts": [0, 0]}, {"readouts": "power:1"}, {"max_iter": 0}]
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        GAMPRIE(**setting).check_settings()
