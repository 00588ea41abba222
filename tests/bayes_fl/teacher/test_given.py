"""A teacher that is trained or has given weights, and labels without noise."""

import json
import pickle
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evaluation
from bayes_fl import (
    Architecture,
    InputError,
    Network,
    NoTheoryError,
    PlainPerceptron,
    Problem,
    exact_error,
    monte_carlo_error,
    save_perceptron,
    solve_tap,
    solve_theory,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
MIXED = RNG.standard_normal((500, 3)) @ RNG.standard_normal((3, 3))
ROWS = (MIXED * [1, 0.01, 100] + [0, 5, -20]).astype(np.float32).astype(float)
DRAWN = Problem(d=30, k=4, n=2000, noise_var=0)


@pytest.fixture(scope="module")
def model():
    mlp = MLPRegressor(hidden_layer_sizes=(6,), activation="tanh", max_iter=20, random_state=0)
    return make_pipeline(StandardScaler(), mlp).fit(ROWS, np.sin(MIXED[:, :2]))


@pytest.fixture(scope="module")
def problem(model):
    return Problem.from_trained(model, n=400, inputs=ROWS)


def test_the_teacher_labels_the_rows_as_they_are(model, problem):
    teacher, X, y = problem.draw()
    assert_allclose(y, model.predict(X.astype(float)), atol=1e-10)
    used = np.vstack([X, teacher.inputs.held_out])
    assert sorted(used.tolist()) == sorted(ROWS.tolist())
    assert (problem.d, problem.k, problem.outputs) == (3, 6, 2)
    assert_array_equal(replace(problem, n=7).draw().X, X[:7])
    assert not np.array_equal(replace(problem, seed=1).draw().X, X)
    noisy = replace(problem, noise_var=0.25).draw().y
    assert np.std(noisy - y) == pytest.approx(0.5, rel=4 / np.sqrt(2 * y.size))


def test_gaussian_queries_have_the_moments_of_the_rows_that_are_not_held_out(model, problem):
    rows = problem.draw().X.astype(float)
    gaussian = replace(problem, queries="gaussian", n=40_000)
    teacher, X, y = gaussian.draw()
    white = np.linalg.solve(np.linalg.cholesky(np.cov(rows.T, ddof=0)), (X - rows.mean(axis=0)).T)
    assert_allclose(white.mean(axis=1), 0, atol=4 / 200)
    assert_allclose(np.cov(white), np.eye(3), atol=4 * np.sqrt(2) / 200)
    assert len(np.unique(X, axis=0)) == len(X)
    assert_allclose(y, model.predict(X.astype(float)), atol=1e-10)
    assert_array_equal(np.vstack([part for part, _ in gaussian.stream(999)]), X)
    assert_array_equal(teacher.inputs.held_out, problem.teacher().inputs.held_out)


def test_any_estimator_is_scored_on_the_held_out_rows(model, problem):
    teacher, X, y = problem.draw()
    student = LinearRegression().fit(X, y)
    held_out = teacher.inputs.held_out
    expected = np.mean((student.predict(held_out) - model.predict(held_out.astype(float))) ** 2)
    assert exact_error(student, teacher) == pytest.approx(expected)
    assert evaluation.score(student, teacher)["error"] == pytest.approx(expected)


def test_the_error_on_gaussian_inputs_is_exact():
    rows = RNG.standard_normal((3, 4))
    layers = PlainPerceptron([rows, [[1, -2, 1]]], [[0.5, 0, -1], [3]], "leaky_relu:0.2")
    teacher = Problem.from_trained(layers, n=1, inputs="power:1").teacher()
    student = Network(rows[:2], [1, -2], "relu", intercept=2)
    estimate = monte_carlo_error(student.predict, teacher)
    assert exact_error(student, teacher) == pytest.approx(estimate.value, abs=4 * estimate.se)


def test_the_prior_is_fitted_in_the_units_in_which_the_network_was_trained(model, problem):
    def size(array):
        return np.sqrt(np.mean(array**2))

    known = problem.model
    prior = known.architecture.as_tree(known.prior_sds)
    scaler, mlp = model
    assert_allclose(prior["matrices"][0][0], size(mlp.coefs_[0]) / scaler.scale_)
    assert_allclose(prior["matrices"][1], size(mlp.coefs_[1]))
    assert_allclose(prior["biases"][1], size(mlp.intercepts_[1]))
    unscaled = Problem.from_trained(mlp, n=9, inputs=ROWS).model
    assert_allclose(
        known.architecture.as_tree(unscaled.prior_sds)["matrices"][0], size(mlp.coefs_[0])
    )
    variance = model.predict(ROWS).var(axis=0).mean()
    assert problem.assumed_noise_var == float(f"{1e-4 * variance:.0e}")


def test_settings_tell_teachers_and_rows_apart_wherever_they_come_from(model, problem, tmp_path):
    def fingerprints(one):
        settings = json.loads(json.dumps(one.settings()))
        return settings["weights_fingerprint"], settings["inputs_fingerprint"]

    save_perceptron(model, tmp_path / "net.npz")
    np.save(tmp_path / "rows.npy", ROWS)
    of_files = Problem.from_trained(tmp_path / "net.npz", n=400, inputs=tmp_path / "rows.npy")
    of_table = Problem.from_trained(model, n=400, inputs=pd.DataFrame(ROWS))
    for same in (of_files, of_table, pickle.loads(pickle.dumps(problem))):
        assert fingerprints(same) == fingerprints(problem)
        assert_array_equal(same.draw().y, problem.draw().y)

    layers = problem.layers
    nudged = PlainPerceptron(layers.matrices, [layers.biases[0], layers.biases[1] + 1e-9], "tanh")
    other = Problem.from_trained(nudged, n=400, inputs=ROWS[::-1])
    assert not set(fingerprints(other)) & set(fingerprints(problem))
    assert replace(problem, seed=0) == problem != other


def pooled(weights, X):
    return jnp.tanh(X @ weights["rows"]).mean(axis=1) @ weights["readouts"]


def test_an_architecture_takes_its_weights_and_sequences_of_rows():
    net = Architecture(pooled, {"rows": np.ones((3, 2)), "readouts": np.ones(2)}, (2, 3))
    weights = {"rows": np.full((3, 2), 0.1), "readouts": np.array([3.0, -4.0])}
    settings = {"weights": weights, "n": 50, "inputs": MIXED.reshape(-1, 2, 3), "noise_var": 0}
    given = Problem(architecture=net, **settings)
    fitted = Problem.from_trained(net, **settings)
    for one in (given, fitted, replace(given, seed=1), replace(fitted, seed=1)):
        _, X, y = one.draw()
        assert_allclose(y, -np.tanh(0.1 * X.sum(axis=2, dtype=float)).mean(axis=1))
    assert_allclose(given.model.prior_sds[0], 1)
    assert_allclose(fitted.model.prior_sds[0], np.sqrt(12.5))
    with pytest.raises(InputError, match="shape"):
        replace(given, weights=weights | {"readouts": np.ones(3)})
    with pytest.raises(InputError, match="needs its weights"):
        Problem.from_trained(net, n=5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 401}, "at most 400"),
        ({"inputs": ROWS[:, :2]}, "2 columns, but the teacher takes 3"),
        ({"inputs": np.where(ROWS > 50, np.nan, ROWS)}, "missing value"),
        ({"inputs": ROWS * 1e60}, "float32"),
        ({"inputs": [[1, 2, 3], [1, 2]]}, "same length"),
        ({"inputs": "gaussian", "queries": "gaussian"}, "need rows"),
        ({"d": 4}, "the trained network's is 3"),
        ({"readout": "constant"}, "goes only with"),
        ({"architecture": "gated"}, "its own architecture"),
        ({"trained": 3}, "not int"),
        (
            {"trained": PlainPerceptron([np.zeros((2, 3))], [[1, 1]], "linear"), "k": None},
            "same on",
        ),
    ],
)
def test_impossible_settings_are_refused(problem, change, message):
    with pytest.raises(InputError, match=message):
        replace(problem, **change)


def test_a_given_teacher_has_no_theory(problem):
    attention = Problem(architecture="attention", d=6, k=2, n=50, noise_var=0.1)
    for given in (problem, replace(attention, weights={"rows": np.ones((2, 6))})):
        with pytest.raises(NoTheoryError, match="drawn from its prior"):
            solve_theory(given)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({}, lambda f: f),
        ({"likelihood": "student-t:3"}, lambda f: f),
        ({"likelihood": "sign"}, np.sign),
        ({"likelihood": "logistic"}, np.sign),
        ({"likelihood": "softmax", "outputs": 3}, lambda f: f.argmax(axis=1)),
    ],
)
def test_labels_without_noise_follow_from_the_output(settings, label):
    problem = replace(DRAWN, **settings)
    teacher, X, y = problem.draw()
    assert_allclose(y, label(teacher.output(X)), atol=1e-12)
    assert_array_equal(X, replace(problem, noise_var=0.1).draw().X)
    mean = np.eye(3)[y.astype(int)] if "outputs" in settings else y
    assert_allclose(teacher.predict(X), mean, atol=1e-12)


def test_without_noise_the_theory_states_what_it_assumes_and_tap_refuses():
    theory = solve_theory(DRAWN)
    assert theory.error == solve_theory(replace(DRAWN, noise_var=6e-5)).error
    assert "noise variance of 6e-05" in theory.warnings[0]
    with pytest.raises(NoTheoryError, match="TAP needs labels with noise"):
        solve_tap(DRAWN)
