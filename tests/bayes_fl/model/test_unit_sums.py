"""Attention and the gated layer, against their definitions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from bayes_fl import (
    InputError,
    NoTheoryError,
    Problem,
    exact_error,
    monte_carlo_error,
    solve_theory,
)

ATTENTION = Problem(architecture="attention", d=6, k=4, n=4000, noise_var=0.01)


def scores(problem, teacher, X):
    rows = teacher.weights["rows"]
    S = problem.d**0.5 * rows.T @ np.diag(problem.readouts) @ rows
    X = X.astype(float)
    return (X @ S @ X.mT - np.trace(S) * np.eye(problem.tokens)) / problem.d**0.5


@pytest.mark.parametrize("tokens", [2, 4])
def test_the_outputs_say_all_that_the_attention_matrix_does_and_no_more(tokens):
    problem = replace(ATTENTION, tokens=tokens)
    teacher, X, y = problem.draw()
    assert y.shape == (4000, (tokens**2 + tokens - 2) // 2)
    attention = softmax(scores(problem, teacher, X), axis=-1)
    np.testing.assert_allclose(teacher.architecture.attention_of(teacher.predict(X)), attention)
    np.testing.assert_allclose(
        teacher.architecture.labels_of(attention), teacher.predict(X), atol=1e-12
    )


def test_symmetric_noise_before_the_softmax_is_white_noise_on_the_labels():
    architecture = replace(ATTENTION, tokens=3).model.architecture
    noise = np.random.default_rng(0).standard_normal((40_000, 3, 3))
    labels = architecture.labels_of(softmax((noise + noise.mT) / 2**0.5, axis=-1))
    assert np.abs(np.cov(labels.T) - np.eye(5)).max() < 4 * (2 / 40_000) ** 0.5


def test_the_error_in_the_matrix_is_that_on_test_inputs():
    teacher, other = (replace(ATTENTION, tokens=3, seed=seed).teacher() for seed in (0, 1))
    estimate = monte_carlo_error(other.predict, teacher)
    assert abs(exact_error(other, teacher) - estimate.value) < 4 * estimate.se


def test_the_gated_layer():
    problem = replace(ATTENTION, architecture="gated")
    teacher, X, _ = problem.draw()
    gates = X @ teacher.weights["gates"].T
    expected = (gates * expit(gates) * (X @ teacher.weights["rows"].T)) @ problem.readouts
    np.testing.assert_allclose(teacher.predict(X), expected, atol=1e-12)
    with pytest.raises(NoTheoryError, match="'gated'"):
        solve_theory(problem)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "relu"}, "activation goes only with the architecture 'perceptron'"),
        ({"outputs": 2}, "outputs goes only with"),
        (
            {"architecture": "gated", "tokens": 3},
            "tokens goes only with the architecture 'attention'",
        ),
        ({"tokens": 1}, "at least 2"),
        ({"k": None}, "needs d and k"),
        ({"architecture": "atention"}, "attention"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        replace(ATTENTION, **settings)
