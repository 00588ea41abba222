"""The theory for correlated inputs."""

from dataclasses import replace

import numpy as np
import pytest

from bayes_fl import NoTheoryError, Problem, solve_theory

SPARSE = Problem(d=100, k=50, n=20_000, noise_var=0.01)


@pytest.mark.parametrize(
    ("inputs", "threshold", "overlap", "error", "k_c"),
    [("power:0.5", 16.70, 0.693, 0.003072, 23), ("power:1", 6.76, 0.447, 0.002592, 38)],
)
def test_the_values_of_a_separate_solver(inputs, threshold, overlap, error, k_c):
    theory = solve_theory(replace(SPARSE, inputs=inputs))
    assert (theory.threshold, theory.threshold_overlap, theory.nonlinear_error) == pytest.approx(
        (threshold, overlap, error), 2e-3
    )
    assert theory.k_c == k_c
    assert theory.approximate


@pytest.mark.parametrize("activation", ["tanh2", "he3"])
def test_coordinates_that_never_vary_do_not_count(activation):
    small = replace(SPARSE, d=25, n=1500, activation=activation)
    white = solve_theory(small)
    padded = solve_theory(replace(small, d=100, inputs=[1] * 25 + [0] * 75))
    for name in (
        "nonlinear_error",
        "linear_error",
        "universal_error",
        "k_c",
        "k_spinodal",
        "overlaps",
        "n_learned",
    ):
        assert getattr(padded, name) == pytest.approx(getattr(white, name), rel=1e-3, abs=1e-12)


@pytest.mark.parametrize("n", [150, 400, 1000, 4000, 30_000])
def test_the_fixed_point_is_the_best_one_for_a_spectrum_with_two_scales(n):
    """An overlap can jump twice: with the strong coordinates, and again with the weak ones."""
    values = np.repeat([10, 5 / 9.5], [5, 95])
    problem = Problem(
        d=100, k=5, n=n, noise_var=0.2, activation="he3", readout="power:0.7", inputs=values
    )
    weights = problem.readouts**2

    def state(h):
        q = np.mean(np.outer(h, values**2) / (1 + np.outer(h, values)), axis=1)
        return q, weights @ (1 - q**3)

    def iterate(h):
        for _ in range(300):
            q, error = state(h)
            h = n / 100 * weights * 3 * q**2 / (0.2 + error)
        cost = np.sum(np.log1p(np.outer(h, values)).mean(axis=1) - h * (1 - state(h)[0]))
        return n / 100 * np.log(0.2 + error) + cost, error

    starts = [np.repeat([1e6, 0.3, 0], [a, b, 5 - a - b]) for a in range(6) for b in range(6 - a)]
    assert solve_theory(problem).nonlinear_error == pytest.approx(
        min(map(iterate, starts))[1], rel=1e-3
    )


def test_the_linear_cost_is_that_of_ridge_regression():
    """The nonlinear part is too weak to matter, so the error is the trace of a covariance."""
    problem = Problem(
        d=200, k=1, n=150, noise_var=0.3, activation="hermite:1:0:1e-4", inputs="power:1"
    )
    variances = 1 / np.arange(1, 201) / np.mean(1 / np.arange(1, 201))
    errors = []
    for seed in range(8):
        X = replace(problem, seed=seed).draw().X.astype(float)
        errors.append(variances @ np.diag(np.linalg.inv(X.T @ X / 0.3 + 200 * np.eye(200))))
    assert (
        abs(solve_theory(problem).linear_error - np.mean(errors))
        < 4 * np.std(errors, ddof=1) / 8**0.5
    )


def test_few_effective_dimensions_bring_a_warning():
    assert not solve_theory(replace(SPARSE, inputs="power:0.5")).warnings
    assert "effective dimension" in solve_theory(replace(SPARSE, inputs="power:2")).warnings[0]


def test_c_2_needs_white_inputs():
    with pytest.raises(NoTheoryError, match=r"'relu'.*c_2 != 0.*'power:1'.*Sampling still works"):
        solve_theory(replace(SPARSE, activation="relu", inputs="power:1"))
