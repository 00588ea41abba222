from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bayes_fl import InputError, Problem
from bayes_fl.teacher import stream

PROBLEM = Problem(d=12, k=4, n=3000, noise_var=0.25)


@pytest.mark.parametrize("n", [1, 7, 1024, 1500])
def test_a_smaller_n_is_a_prefix(n):
    small, large = replace(PROBLEM, n=n).draw(), PROBLEM.draw()
    np.testing.assert_array_equal(small.X, large.X[:n])
    np.testing.assert_array_equal(small.y, large.y[:n])


def test_teacher_inputs_and_noise_have_their_own_streams():
    first, second = PROBLEM.draw(), replace(PROBLEM, k=7, rows="gaussian", noise_var=1.0).draw()
    np.testing.assert_array_equal(first.X, second.X)
    noise = [instance.y - instance.teacher.predict(instance.X) for instance in (first, second)]
    np.testing.assert_allclose(2 * noise[0], noise[1], atol=1e-12)
    purposes = ("teacher", "inputs", "noise", "method", "test")
    assert len({stream(seed, purpose).random() for seed in range(3) for purpose in purposes}) == 15


@pytest.mark.parametrize(
    ("settings", "teacher"),
    [
        ({}, "Network of sizes 12-4-1, tanh2"),
        ({"inner": [7]}, "Stack of sizes 12-7-4-1, tanh2"),
        ({"architecture": "gated"}, "Architecture('gated', "),
    ],
)
def test_an_instance_shows_its_sizes_and_not_its_numbers(settings, teacher):
    shown = repr(replace(PROBLEM, **settings).draw())
    assert shown.startswith(f"Instance(teacher=<{teacher}") and len(shown) < 160
    assert "X=<float32 array of shape (3000, 12)>, y=<float64 array of shape (3000,)>" in shown


def test_labels_follow_the_model():
    teacher, X, y = PROBLEM.draw()
    readouts = 1 / np.arange(1, 5) / np.sqrt(1 + 1 / 4 + 1 / 9 + 1 / 16)
    noise = y - np.tanh(2 * X @ teacher.rows.T) @ readouts
    assert stats.kstest(noise / 0.5, "norm").pvalue > 1e-3
    assert stats.kstest(X.ravel(), "norm").pvalue > 1e-3


def test_row_distributions():
    rows = {
        name: replace(PROBLEM, d=60, k=50, rows=name).teacher().rows
        for name in ("gaussian", "sphere", "orthogonal")
    }
    assert stats.kstest(60 * np.sum(rows["gaussian"] ** 2, axis=1), "chi2", (60,)).pvalue > 1e-3
    np.testing.assert_allclose(np.linalg.norm(rows["sphere"], axis=1), 1)
    np.testing.assert_allclose(rows["orthogonal"] @ rows["orthogonal"].T, np.eye(50), atol=1e-12)
    assert stats.binomtest(int(np.sum(np.diag(rows["orthogonal"]) > 0)), 50).pvalue > 1e-3


@pytest.mark.parametrize(
    ("readout", "shape"),
    [
        ("power:2", [1, 1 / 4, 1 / 9, 1 / 16]),
        (" Exp:2.0", np.exp(-np.arange(4) / 2)),
        ("linear:2.5:1", [2.5, 2, 1.5, 1]),
        ("linear:1:2.5", [2.5, 2, 1.5, 1]),
        ("constant", [1, 1, 1, 1]),
        ([1, 0, -30, 2], [-30, 2, 1, 0]),
    ],
)
def test_readouts_are_sorted_by_size_and_normalised(readout, shape):
    np.testing.assert_allclose(
        replace(PROBLEM, readout=readout).readouts, shape / np.linalg.norm(shape)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d": 0}, "d must be at least"),
        ({"n": 2.5}, "whole number"),
        ({"n": True}, "must be a number"),
        ({"noise_var": -0.1}, "0 or more"),
        ({"noise_var": float("nan")}, "finite"),
        ({"k": 13, "rows": "orthogonal"}, "k <= d"),
        ({"rows": "spere"}, "Did you mean 'sphere'"),
        ({"readout": "power"}, "like 'power:1'"),
        ({"readout": "power:0,5"}, "decimal point"),
        ({"readout": [1, 2]}, "2 readouts were given, but k is 4"),
        ({"readout": [0, 0, 0, 0]}, "differ from 0"),
        ({"activation": "linear", "remove_linear": True}, "Nothing is left"),
    ],
)
def test_impossible_problems_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        replace(PROBLEM, **change)


def test_data_beyond_memory_are_refused():
    with pytest.raises(InputError, match="GB of memory"):
        replace(PROBLEM, n=10**14).draw()


@pytest.mark.parametrize("k", [1, 2, 7, 400])
def test_the_laws_of_random_readouts_have_no_scatter(k):
    gaussian, rademacher = (
        Problem(d=5, k=k, n=9, noise_var=1, readout=law).readouts
        for law in ("Gaussian", "rademacher")
    )
    np.testing.assert_allclose(np.abs(rademacher), k**-0.5)
    assert abs(np.sign(rademacher).sum()) == abs(np.sign(gaussian).sum()) == k % 2
    assert gaussian.all() and stats.kstest(np.sqrt(k) * gaussian, "norm").statistic < 1 / k
