"""The Bayesian student on teachers other than one layer with Gaussian noise."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import evaluation
from baselines import BayesianStudent
from bayes_fl import Architecture, Problem, exact_error, sample


def error_of(student, problem):
    return evaluation.score(student, problem.teacher())["error"]


def linear(weights, X):
    return X @ weights


def test_a_linear_architecture_gives_the_posterior_of_ridge_regression():
    """With the noise given, its mean and its variance have closed forms."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 12)) * np.geomspace(0.1, 3, 12)
    y = X @ rng.standard_normal(12) + 0.5 * rng.standard_normal(40)
    covariance = np.linalg.inv(X.T @ X / 0.25 + np.eye(12))
    mean = covariance @ X.T @ y / 0.25

    architecture = Architecture(linear, np.ones(12), 12)
    student = BayesianStudent(architecture=architecture, noise_var=0.25, draws=192).fit(X, y)
    draws = np.array([draw.weights for draw in student.draws_])
    whitened = (draws - mean) @ np.linalg.cholesky(np.linalg.inv(covariance))
    assert stats.chi2(12).sf(len(draws) * np.sum(whitened.mean(axis=0) ** 2)) > 1e-3
    assert whitened.var() == pytest.approx(1, abs=4 * np.sqrt(2 / whitened.size))


DEEP = Problem(d=10, k=3, inner=[4], n=1200, noise_var=0.01, readout="constant", rows="orthogonal")


@pytest.fixture(scope="module")
def deep():
    _, X, y = DEEP.draw()
    return BayesianStudent(layers=2, max_width=8, draws=240).fit(3 * X, 5 + 2 * y)


def test_a_deep_student_finds_the_first_layer_and_the_noise_in_any_units(deep):
    cosines = np.abs(DEEP.teacher().rows @ deep.components_.T)
    assert cosines.shape == (4, 4) and cosines.max(axis=1).min() > 0.95
    assert len(deep.widths_) == 2 and deep.widths_[0] == 4
    assert deep.noise_var_ == pytest.approx(4 * 0.01, rel=4 * np.sqrt(2 / 1200))


def test_a_deep_student_has_the_error_of_counting_its_teachers_weights(deep):
    """The noise times weights / n is the optimum's, and a fit to one sample scatters as chi^2."""
    teacher, X, _ = replace(DEEP, n=6200).draw()
    fresh = X[1200:]
    error = np.mean(((deep.predict(3 * fresh) - 5) / 2 - teacher.predict(fresh)) ** 2)
    weights = 10 * 4 + 4 * 3 + 3 + 1
    assert error < 0.01 * stats.chi2(weights).isf(1e-3) / (1200 - weights)


def test_a_deep_student_has_intervals_and_survives_a_pickle(deep):
    _, X, y = replace(DEEP, n=2200).draw()
    low, high = pickle.loads(pickle.dumps(deep)).predict_interval(3 * X[1200:])
    covered = (low < 5 + 2 * y[1200:]) & (5 + 2 * y[1200:] < high)
    assert stats.binomtest(int(covered.sum()), 1000, 0.9).pvalue > 1e-3


def test_each_output_has_its_own_noise_and_interval():
    problem = Problem(d=8, k=3, outputs=2, n=1600, noise_var=0.01, bias_sd=0.5)
    _, X, Y = problem.draw()
    Y = Y + np.outer(np.random.default_rng(0).standard_normal(1600), [0, 0.3])
    student = BayesianStudent(biases=True, max_width=7, draws=160).fit(X[:600], Y[:600])
    assert student.noise_var_ == pytest.approx([0.01, 0.1], rel=4 * np.sqrt(2 / 600))
    low, high = student.predict_interval(X[600:])
    for covered in ((low < Y[600:]) & (Y[600:] < high)).T:
        assert stats.binomtest(int(covered.sum()), 1000, 0.9).pvalue > 1e-3


def test_one_output_that_dwarfs_many_others_is_not_taken_for_noise():
    teacher, X, Y = Problem(d=8, k=3, outputs=96, n=300, noise_var=0.01).draw()
    units = np.append(100, np.ones(95))
    student = BayesianStudent(max_width=7, draws=64).fit(X[:100], units * Y[:100])
    errors = np.mean((student.predict(X[100:]) / units - teacher.predict(X[100:])) ** 2, axis=0)
    assert errors[0] < 0.01  # which is what copying the labels would give


def test_it_is_a_classifier_of_named_classes():
    _, X, y = Problem(d=8, k=3, outputs=3, n=2800, noise_var=0.04, likelihood="softmax").draw()
    names = np.array(["ash", "birch", "cedar"])[y.astype(int)]
    student = BayesianStudent(likelihood="softmax", max_width=7, draws=120)
    student.fit(X[:800], names[:800])
    assert is_classifier(student) and not hasattr(student, "predict_interval")
    assert student.classes_.tolist() == ["ash", "birch", "cedar"]
    rival = LogisticRegression().fit(X[:800], names[:800])
    ours, theirs = (log_loss(names[800:], one.predict_proba(X[800:])) for one in (student, rival))
    assert ours < theirs
    assert student.score(X[800:], names[800:]) == np.mean(student.predict(X[800:]) == names[800:])


def test_a_crowded_layer_is_widened(monkeypatch):
    monkeypatch.setattr("baselines.bayesian._student._FIRST_WIDTH", 3)
    problem = Problem(d=12, k=5, outputs=3, n=800, noise_var=0.01, readout="constant")
    student = BayesianStudent(max_width=11, draws=160).fit(*problem.draw()[1:])
    assert student.widths_ == (5,)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "attention", "d": 20, "k": 10, "n": 200, "noise_var": 0.05},
        {"architecture": "gated", "d": 20, "k": 5, "n": 1000, "noise_var": 0.01},
        {"d": 20, "k": 8, "n": 1500, "noise_var": 0.01, "likelihood": "student-t:2"},
        {"d": 20, "k": 6, "n": 2500, "noise_var": 0.04, "likelihood": "logistic"},
    ],
)
def test_it_comes_near_the_optimum(settings):
    """Two posterior means of one instance differ by about a tenth in their errors at this size."""
    problem = Problem(**settings)
    told = {"architecture": problem.architecture, "likelihood": problem.likelihood}
    student = BayesianStudent(**told).fit(*problem.draw()[1:])
    assert 0.7 < error_of(student, problem) / sample(problem, sampler="mclmc").error < 1.4


@pytest.mark.slow
def test_the_mean_of_attention_has_an_exact_error():
    problem = Problem(architecture="attention", d=8, k=3, n=200, noise_var=0.05)
    teacher, X, y = problem.draw()
    student = BayesianStudent(architecture="attention", draws=32).fit(X, y)
    fresh = np.random.default_rng(0).standard_normal((20_000, 2, 8))
    mean = np.mean([draw.predict(fresh) for draw in student.draws_], axis=0)
    squares = np.mean((mean - teacher.predict(fresh)) ** 2, axis=1)
    assert abs(exact_error(student.network_, teacher) - squares.mean()) < 4 * stats.sem(squares)


@pytest.mark.slow
def test_an_architecture_for_classes_infers_their_sharpness():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 40))
    weights = rng.standard_normal(40) / np.sqrt(40)
    y = X @ weights + 0.3 * rng.logistic(size=3000) > 0
    architecture = Architecture(linear, np.full(40, 40**-0.5), 40)
    student = BayesianStudent(architecture=architecture, likelihood="logistic").fit(X, y)
    # Only the prior tells the weights' norm from the noise, to sqrt(2 / 40) in its square.
    assert abs(np.log(student.noise_var_ / 0.09)) < 4 * np.sqrt(2 / 40)
