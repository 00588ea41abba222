"""The mutual information and the transitions, against identities and the solver at single n."""

import math
from dataclasses import replace

import numpy as np
import pytest

from bayes_fl import Problem, solve_theory

BASE = Problem(d=200, k=40, n=30_000, noise_var=0.01)
DEEP = {"inner": (30,), "remove_linear": True, "d": 30, "k": 30, "readout": "constant"}
FROM_DEGREE_3 = [
    {},
    {"readout": "constant"},
    {"readout": "power:0.3", "noise_var": 1e-4},
    {"activation": "he4", "readout": "exp:10"},
    {"inputs": "power:0.5"},
    {"likelihood": "student-t:3"},
]


def at(n, changes):
    return solve_theory(replace(BASE, n=int(n), **changes))


@pytest.mark.parametrize("n", [2000, 20_000, 2_000_000])
@pytest.mark.parametrize(
    "changes", [*FROM_DEGREE_3[:5], {"activation": "relu"}, {"activation": "he2"}, DEEP], ids=str
)
def test_a_sample_adds_what_its_label_is_uncertain_by(changes, n):
    step = n // 1000
    slope = (
        at(n + step, changes).mutual_information - at(n - step, changes).mutual_information
    ) / (2 * step)
    theory = at(n, changes)
    assert slope == pytest.approx(
        np.log1p(theory.nonlinear_error / theory.problem.noise_var) / 2, rel=0.01
    )


@pytest.mark.parametrize("changes", [{}, {"activation": "relu"}], ids=str)
def test_the_information_is_the_integral_from_no_samples(changes):
    sizes = np.unique(np.geomspace(1, 30_000, 200).round())
    slopes = np.array(
        [np.log1p(at(n, changes).nonlinear_error / BASE.noise_var) / 2 for n in sizes]
    )
    integral = slopes[0] + np.trapezoid(slopes, sizes)
    assert at(sizes[-1], changes).mutual_information == pytest.approx(integral, rel=0.003)


@pytest.mark.parametrize("changes", [{"readout": "constant"}, {"k": 3}, DEEP], ids=str)
def test_it_is_continuous_where_the_error_jumps(changes):
    threshold = at(1, changes).n_thresholds[0]
    before = at(threshold - 3, changes)
    after = at(threshold + 3, changes)
    assert after.nonlinear_error < 0.8 * before.nonlinear_error
    rise = after.mutual_information - before.mutual_information
    assert (
        6 * np.log1p(after.nonlinear_error / 0.01) / 2
        < rise
        < 6 * np.log1p(before.nonlinear_error / 0.01) / 2
    )


def test_a_class_holds_at_most_one_bit():
    assert (
        0
        < at(100, {"likelihood": "sign", "remove_linear": True}).mutual_information
        < 100 * np.log(2)
    )


@pytest.mark.parametrize("changes", FROM_DEGREE_3, ids=str)
def test_k_c_steps_at_the_very_sample_of_each_threshold(changes):
    thresholds = at(1, changes).n_thresholds
    for threshold in np.unique(thresholds)[::3]:
        for n in (math.floor(threshold), math.ceil(threshold)):
            assert at(n, changes).k_c == np.sum(thresholds < n)


@pytest.mark.parametrize(
    ("changes", "margin"),
    [*((one, 1e-3) for one in FROM_DEGREE_3), (DEEP, 1e-3), ({"activation": "relu"}, 0.03)],
    ids=str,
)
def test_k_spinodal_steps_at_the_spinodals(changes, margin):
    theory = at(1, changes)
    assert theory.n_spinodals.shape == (theory.problem.k,)
    for feature in (0, 4, 19, theory.problem.k - 1):
        spinodal = theory.n_spinodals[feature]
        assert at(spinodal * (1 - margin) - 1, changes).k_spinodal <= feature
        assert at(spinodal * (1 + margin) + 1, changes).k_spinodal > feature


def test_a_zero_readout_has_no_transition():
    summary = at(100, {"k": 3, "readout": [1, 0.5, 0]}).summary()
    assert summary["n_thresholds"][2] is None
    assert summary["n_spinodals"][2] is None
    assert summary["n_spinodals"][1] < summary["n_thresholds"][1]
