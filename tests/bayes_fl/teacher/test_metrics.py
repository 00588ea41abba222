import jax.numpy as jnp
import numpy as np
import pytest

from bayes_fl import (
    InputError,
    Network,
    Problem,
    exact_error,
    features_found,
    matched_overlaps,
    monte_carlo_error,
)
from bayes_fl.model import ACTIVATIONS
from bayes_fl.teacher import found_mask, split_error


def nearby(teacher, activation, spread):
    rng = np.random.default_rng(1)
    rows = teacher.rows + spread * rng.standard_normal(teacher.rows.shape)
    return Network(
        rows, teacher.readouts, activation, spread * rng.standard_normal(rows.shape[1]), spread
    )


@pytest.mark.parametrize("spread", [0.003, 0.2])
@pytest.mark.parametrize(
    ("name", "remove_linear"),
    [*((name, False) for name in ACTIVATIONS), ("relu", True), ("tanh2", True), (jnp.abs, False)],
)
def test_exact_error_equals_monte_carlo(name, remove_linear, spread):
    teacher = Problem(
        d=12, k=5, n=1, noise_var=1, activation=name, remove_linear=remove_linear, rows="gaussian"
    ).teacher()
    student = nearby(teacher, teacher.activation, spread)
    value, se = monte_carlo_error(student.predict, teacher, samples=200_000)
    assert abs(exact_error(student, teacher) - value) < 4 * se


@pytest.mark.parametrize("name", ["relu", "tanh2", "he3"])
def test_exact_error_between_different_activations(name):
    teacher = Problem(d=12, k=5, n=1, noise_var=1, activation="gelu").teacher()
    student = nearby(teacher, name, 0.1)
    value, se = monte_carlo_error(student.predict, teacher)
    assert abs(exact_error(student, teacher) - value) < 4 * se


@pytest.mark.parametrize("scale", [0.2, 1, 3, 8])
def test_exact_error_equals_the_arcsine_kernel(scale):
    teacher = Problem(d=20, k=8, n=1, noise_var=1, activation="erf").teacher()
    student = Network(scale * nearby(teacher, "erf", 0.1).rows, teacher.readouts, "erf")
    rows, signed = (
        np.vstack([student.rows, teacher.rows]),
        np.append(student.readouts, -teacher.readouts),
    )
    gram = 2 * rows @ rows.T
    kernel = 2 / np.pi * np.arcsin(gram / np.sqrt(np.outer(1 + np.diag(gram), 1 + np.diag(gram))))
    assert exact_error(student, teacher) == pytest.approx(signed @ kernel @ signed, rel=1e-7)


def test_matching_is_one_to_one_and_ignores_sign_and_order():
    teacher = Network(np.eye(4)[:3], [3, 2, 1], "tanh")
    rows = [[0, -2, 0, 0], [0, 0.8, 0.6, 0]]
    np.testing.assert_allclose(matched_overlaps(rows, teacher), [0, 1, 0.6])
    assert features_found(rows, teacher) == 1


def test_each_cause_of_error_lands_in_its_own_part():
    teacher = Network(np.eye(4)[:2], [0.8, 0.6], "he3")
    student = Network(np.eye(4)[[0, 3]], [0.7, 0.2], "he3")
    parts = split_error(
        exact_error(student, teacher), found_mask(student.rows, teacher), teacher, student
    )
    np.testing.assert_allclose(parts, [0.6**2, 0.1**2, 0.2**2], atol=1e-9)


@pytest.mark.parametrize("predict", [lambda X: X, lambda X: np.full(len(X), np.nan)])
def test_a_broken_predictor_is_refused(predict):
    with pytest.raises(InputError, match="predict"):
        monte_carlo_error(predict, Network(np.eye(2), [1, 1], "tanh"))
