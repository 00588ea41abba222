from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

from baselines import Adam, BayesianStudent
from bayes_fl import InputError, Problem, exact_error, features_found, sample

PROBLEM = Problem(d=30, k=8, n=3000, noise_var=0.01, readout=[1, -0.7, 0.5, 0.4, 0.3, 0.005, 0.005, 0.005])
TEACHER, X, Y = PROBLEM.draw()
MODES = {"blind": {}, "told": {"readouts": PROBLEM.readouts, "noise_var": 0.01}}


@pytest.fixture(scope="module", params=MODES)
def student(request):
    return BayesianStudent(**MODES[request.param]).fit(X, Y)


def test_it_trusts_the_five_strong_features_and_no_other(student):
    assert student.recommended_width_ == features_found(student.components_, TEACHER) == 5
    assert student.compact_network_.rows.shape == (5, 30)
    assert student.noise_var_ == pytest.approx(0.01, rel=4 * np.sqrt(2 * 2 / 3000))


def test_it_lies_between_the_optimum_and_adam(student):
    """Its free linear term is a sixth row to estimate, which the optimum does not have."""
    optimum, error = sample(PROBLEM, sampler="mclmc").error, exact_error(student.network_, TEACHER)
    assert optimum * 0.9 < error < optimum * 6 / 5 * (1 + 4 * np.sqrt(2 * 30) / 180)
    assert error < exact_error(student.draws_[-1], TEACHER)
    assert error < exact_error(Adam(8).fit(X, Y).network_, TEACHER)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_fresh_labels(student, level):
    _, inputs, labels = replace(PROBLEM, n=4000).draw()
    low, high = student.predict_interval(inputs[3000:], level)
    covered = (low < labels[3000:]) & (labels[3000:] < high)
    assert stats.binomtest(int(covered.sum()), 1000, level).pvalue > 1e-3


def test_shuffled_labels_give_no_feature(student):
    fitted = clone(student).fit(X, np.random.default_rng(0).permutation(Y))
    assert fitted.recommended_width_ == 0 and fitted.components_.shape == (0, 30)


def test_an_activation_with_an_even_part():
    teacher, X, y = Problem(d=30, k=3, n=3000, noise_var=0.01, activation="gelu", readout=[1, -0.8, 0.6]).draw()
    fitted = BayesianStudent(activation="gelu").fit(X, y)
    assert features_found(fitted.components_, teacher) == 3 and exact_error(fitted.network_, teacher) < 0.002


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise_var": 0.1}, "together"),
        ({"readouts": ["a"], "noise_var": 1}, "finite numbers"),
        ({"activation": "linear"}, "linear part"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        BayesianStudent(**settings).fit(X, Y)
