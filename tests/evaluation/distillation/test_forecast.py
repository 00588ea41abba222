"""The forecast for a trained network, against the theory of a teacher that needs no stand-in."""

import numpy as np
import pytest

from bayes_fl import PlainPerceptron, Problem, solve_theory
from evaluation.distillation._forecast import trusted_forecast

X = np.random.default_rng(0).standard_normal((20_000, 20))


def test_it_is_the_theorys_for_a_drawn_teacher_in_other_units():
    problem = Problem(d=20, k=5, n=1, noise_var=1e-4, activation="tanh2")
    drawn = problem.teacher()
    expected = solve_theory(problem, target_error=0.01 * drawn.predict(X).var()).problem.n
    rows = np.pad(2 * drawn.rows / 10, [(0, 1), (0, 1)])  # with a dead unit and a constant input
    readouts = np.append(30 * drawn.readouts, 1)
    teacher = PlainPerceptron([rows, [readouts]], [np.zeros(6), [4]], "tanh")
    inputs = np.pad(10 * X, [(0, 0), (0, 1)])
    assert trusted_forecast(teacher, inputs, 0.01) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("sizes", "activation"), [((3, 2), "tanh"), ((3, 3, 1), "tanh"), ((3, 1), "gelu")]
)
def test_other_teachers_have_none(sizes, activation):
    matrices = [np.eye(units, inputs) for inputs, units in zip((20, *sizes), sizes, strict=False)]
    teacher = PlainPerceptron(matrices, [np.zeros(units) for units in sizes], activation)
    assert trusted_forecast(teacher, X, 0.01) is None


def test_a_nearly_linear_teacher_has_none():
    teacher = PlainPerceptron([np.eye(2, 20), [[1, 1]]], [[3, 3], [0]], "relu")
    assert trusted_forecast(teacher, X, 0.01) is None
