from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

from baselines import Adam, BayesianStudent
from bayes_fl import (
    InputError,
    Problem,
    exact_error,
    features_found,
    matched_overlaps,
    sample,
    solve_theory,
)

PROBLEM = Problem(
    d=30, k=8, n=3000, noise_var=0.01, readout=[1, -0.7, 0.5, 0.4, 0.3, 0.005, 0.005, 0.005]
)
TEACHER, X, Y = PROBLEM.draw()
MODES = {"blind": {}, "told": {"readouts": PROBLEM.readouts, "noise_var": 0.01}}


@pytest.fixture(scope="module", params=MODES)
def student(request):
    return BayesianStudent(draws=96, **MODES[request.param]).fit(X, Y)


def test_it_trusts_the_five_strong_features_and_no_other(student):
    assert student.recommended_width_ == features_found(student.components_, TEACHER) == 5
    assert student.compact_network_.rows.shape == (5, 30)
    assert student.noise_var_ == pytest.approx(0.01, rel=4 * np.sqrt(2 * 2 / 3000))


def test_it_lies_between_the_optimum_and_adam(student):
    """Its linear unit is at worst a sixth row to estimate, which the optimum does not have."""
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


def test_a_budget_ends_the_search_and_returns_the_best_so_far():
    whole, cut, least = (BayesianStudent(budget=budget).fit(X, Y) for budget in (None, 600, 1))
    passes = [fitted.history_["epoch"][-1] for fitted in (whole, cut, least)]
    assert passes[0] > 2 * passes[1] and passes[2] < passes[1] < 1.25 * 600
    assert (
        cut.recommended_width_
        == features_found(cut.components_, TEACHER)
        > least.recommended_width_
    )
    assert exact_error(cut.network_, TEACHER) < exact_error(least.network_, TEACHER) < Y.var()
    assert cut.snapshots_[0][0] == whole.snapshots_[0][0] and cut.snapshots_[-1][1] is cut.network_
    assert np.all(np.diff(whole.history_["flops"]) > 0)


def test_shuffled_labels_give_no_feature(student):
    fitted = clone(student).fit(X, np.random.default_rng(0).permutation(Y))
    assert fitted.recommended_width_ == 0 and fitted.components_.shape == (0, 30)


@pytest.mark.slow
def test_an_activation_with_an_even_part():
    teacher, X, y = Problem(
        d=30, k=3, n=3000, noise_var=0.01, activation="gelu", readout=[1, -0.8, 0.6]
    ).draw()
    fitted = BayesianStudent(activation="gelu").fit(X, y)
    assert (
        features_found(fitted.components_, teacher) == 3
        and exact_error(fitted.network_, teacher) < 0.002
    )


@pytest.mark.parametrize("mode", ["blind", "told"])
def test_the_tail_learns_the_quadratic_part_of_features_too_weak_to_find(mode):
    """Without it, they count as noise.

    The optimum of one instance scatters by sqrt(2 / (k d)) around the theory's.
    """
    problem = Problem(d=20, k=10, n=600, noise_var=0.02, activation="gelu", readout="power:0.5")
    (teacher, X, y), told = (
        problem.draw(),
        {"readouts": problem.readouts, "noise_var": 0.02} if mode == "told" else {},
    )
    student = BayesianStudent(activation="gelu", patience=0, draws=24, **told)
    error = exact_error(student.fit(X, y).network_, teacher)
    assert error < solve_theory(problem).total_error * (1 + 3 * np.sqrt(2 / 200))
    matched = matched_overlaps(
        student.components_, teacher
    )  # one to one: at d = 20 a row can be near two features
    confirmed = np.sum(matched > 0.7)
    # A told student reads its features early. Over eight other teachers, 0.9 a fit fell just short.
    most_unconfirmed = {"blind": 0, "told": 2}[mode]
    assert confirmed > 0 and student.recommended_width_ - confirmed <= most_unconfirmed
    assert error < exact_error(student.set_params(tail=0).fit(X, y).network_, teacher)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tail": -1}, "tail"),
        ({"readouts": [1.0]}, "together"),
        ({"readouts": [1.0], "noise_var": 0.1, "layers": 2}, "Known readouts need one layer"),
        ({"inner": [8], "layers": 3}, "inner gives 2 hidden layers"),
        ({"architecture": "gated", "biases": True}, "perceptron alone"),
        ({"architecture": "attention"}, "takes samples of shape"),
        ({"readouts": ["a"], "noise_var": 1}, "finite numbers"),
        ({"activation": "linear"}, "linear part"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        BayesianStudent(**settings).fit(X, Y)


def test_known_readouts_of_several_outputs_give_the_error_of_an_efficient_estimator():
    """With many samples that is the noise times the weights over the labels, as chi² scatters."""
    problem = Problem(d=10, k=4, n=1000, noise_var=0.01, outputs=6, readout="constant")
    teacher, X, y = problem.draw()
    student = BayesianStudent(readouts=problem.readouts, noise_var=0.01, draws=64)
    error = np.mean((student.fit(X, y).predict(X) - teacher.predict(X)) ** 2)
    assert error < 0.01 * 40 / y.size * (1 + 4 * np.sqrt(2 / 40))
    with pytest.raises(InputError, match="6 columns, but these labels need 2"):
        student.fit(X, y[:, :2])


def test_a_told_student_that_finds_no_feature_still_predicts():
    linear = X[:200, 0]
    student = BayesianStudent(readouts=[100.0], noise_var=0.01, budget=300).fit(X[:200], linear)
    assert student.recommended_width_ == 0
    assert np.isfinite(student.predict(X)).all()
