"""Pruning, standardising and matching units, against networks whose answers are known."""

import numpy as np
import pytest

from bayes_fl import PlainPerceptron
from evaluation.distillation import LabelledRows, Units, narrowed
from evaluation.distillation._compression import _pruned
from evaluation.distillation._recovery import recovered_units

RNG = np.random.default_rng(0)
X = RNG.standard_normal((500, 4))
ROWS = RNG.standard_normal((5, 4))
BIASES = RNG.standard_normal(5)
READOUTS = RNG.standard_normal((2, 5))
NETWORK = PlainPerceptron([ROWS, READOUTS], [BIASES, [3, -1]], "tanh")


def test_standardising_folds_into_the_weights():
    raw = np.column_stack([X[:, :3] * [1e-3, 1, 1e4] + [5, 0, -1e5], np.full(len(X), 7)])
    units = Units.of(raw, 40 * NETWORK.output(X))
    restored = units.restore(NETWORK)
    expected = NETWORK.output(units.inputs(raw))
    np.testing.assert_allclose(units.inputs(raw).std(axis=0), [1, 1, 1, 0], atol=1e-9)
    np.testing.assert_allclose(units.outputs(restored.output(raw)), expected, atol=1e-9)
    again = units.standardise(restored)
    np.testing.assert_allclose(again.output(units.inputs(raw)), expected, atol=1e-9)


def test_pruning_agrees_with_backward_elimination_by_least_squares():
    activity = np.tanh(X @ ROWS.T + BIASES)
    y = NETWORK.output(X)

    def fitted(units):
        columns = np.column_stack([activity[:, units], np.ones(len(X))])
        return columns @ np.linalg.lstsq(columns, y)[0]

    kept = list(range(5))
    while len(kept) > 2:
        subsets = [[unit for unit in kept if unit != dropped] for dropped in kept]
        kept = min(subsets, key=lambda units: np.sum((fitted(units) - y) ** 2))
    np.testing.assert_allclose(_pruned(NETWORK, 0, 2, X).output(X), fitted(kept), atol=1e-5)


def test_narrowing_removes_twins_and_dead_units_from_every_layer():
    rows = np.vstack([ROWS[:2], -ROWS[:1], np.zeros((1, 4))])
    middle = RNG.standard_normal((2, 4))[[0, 1, 1]]
    wide = PlainPerceptron([rows, middle, [[1, 2, -1]]], [[0, 1, 0, 2], [0, 1, 1], [5]], "tanh")
    y = wide.output(X)
    narrow = narrowed(wide, 2, X[:300], y[:300])
    assert narrow.sizes == (4, 2, 2, 1)
    assert np.mean((narrow.output(X[300:]) - y[300:]) ** 2) < 1e-8 * y.var()


def test_a_unit_is_recovered_with_either_sign_but_only_once():
    rows = np.diag([1.0, 1, 1, 0])
    rows[3] = [1, 0.1, 0, 0]  # it is close to the first, which takes the student's only such unit
    teacher = PlainPerceptron([rows, [[4, 3, 2, 1]]], [np.zeros(4), [0]], "tanh")
    student = PlainPerceptron([[[0, 0, -2, 0], [5, 0, 0, 0]], [[1, 1]]], [[1, 1], [0]], "tanh")
    y = teacher.output(X)
    units = recovered_units(teacher, student, LabelledRows(X, y))
    assert [unit["unit"] for unit in units] == [0, 1, 2, 3]
    assert [unit["recovered"] for unit in units] == [True, False, True, False]
    lost = 3 * (np.tanh(X[:, 1]) - np.tanh(X[:, 1].mean()))
    assert units[1]["importance"] == pytest.approx(np.mean(lost**2) / y.var())
