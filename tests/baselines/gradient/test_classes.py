"""Two classes of any names: in the gradient methods, in scikit-learn's tools, in tuning and in
scores.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import evaluation
from baselines import SGD, Adam, Optax, tune
from bayes_fl import InputError, Problem

PROBLEM = Problem(d=6, k=2, n=2000, noise_var=0.02, likelihood="logistic")
TEACHER, X, Y = PROBLEM.draw()
FRESH = np.random.default_rng(7).standard_normal((4000, 6))
NAMES = np.where(Y > 0, "yes", "no")
LABELS = {
    "0 and 1": (Y > 0).astype(int),
    "1 and 2": 1.5 + Y / 2,
    "truth values": Y > 0,
    "names": NAMES,
    "a list": NAMES.tolist(),
    "categories": pd.Series(NAMES, dtype="category"),
    "pandas' strings": pd.Series(NAMES, dtype="string"),
}
MODEL = Adam(4, likelihood="logistic", epochs=40)
any_labels = pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)


@any_labels
def test_the_names_of_the_classes_do_not_change_the_fit(labels):
    fitted = clone(MODEL).fit(X, labels)
    signed = clone(MODEL).fit(X, Y)
    np.testing.assert_array_equal(fitted.predict_proba(X), signed.predict_proba(X))
    assert list(fitted.classes_) == list(LogisticRegression().fit(X, labels).classes_)
    assert fitted.score(X, labels) == np.mean(np.sign(signed.network_.predict(X)) == Y)


@pytest.mark.parametrize(
    ("kind", "likelihood"), [(Adam, "logistic"), (SGD, "sign"), (Optax, "logistic")]
)
def test_it_classifies_better_than_a_linear_model(kind, likelihood):
    fitted = kind(4, likelihood=likelihood, epochs=100).fit(X, NAMES)
    chances = fitted.predict_proba(FRESH)[:, 1]
    linear = LogisticRegression().fit(X, NAMES).predict_proba(FRESH)[:, 1]
    true = (1 + TEACHER.predict(FRESH)) / 2
    gains = (linear - true) ** 2 - (chances - true) ** 2
    assert gains.mean() > 4 * stats.sem(gains)
    link = special.expit if likelihood == "logistic" else special.ndtr
    np.testing.assert_allclose(link(fitted.decision_function(FRESH)), chances, atol=1e-6)


def test_scikit_learns_tools_take_it_for_a_classifier():
    assert is_classifier(MODEL)
    assert is_regressor(Adam())
    order = np.argsort(NAMES)  # so that only stratified folds have both classes
    scoring = ["roc_auc", "accuracy", "neg_log_loss"]
    ours = cross_validate(MODEL, X[order], NAMES[order], cv=2, scoring=scoring, error_score="raise")
    assert ours["test_roc_auc"].min() > 0.9
    assert ours["test_neg_log_loss"].min() > -np.log(2)
    search = GridSearchCV(MODEL, {"learning_rate": [1e-6, 0.01]}, cv=2, scoring="neg_log_loss")
    assert search.fit(X, NAMES).best_params_ == {"learning_rate": 0.01}
    calibrated = CalibratedClassifierCV(MODEL, cv=2).fit(X, NAMES)
    assert evaluation.score(calibrated, TEACHER, X=FRESH)["error"] < Y.var() / 10


@pytest.mark.filterwarnings("ignore:The columns of X")
@parametrize_with_checks([Adam(6, likelihood="logistic", epochs=60)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@any_labels
def test_a_stream_may_begin_with_one_class(labels):
    named, signed = clone(MODEL), clone(MODEL)
    named.partial_fit(X[:1], labels[:1], classes=np.unique(labels)[::-1]).partial_fit(
        X[1:], labels[1:]
    )
    signed.partial_fit(X[:1], Y[:1]).partial_fit(X[1:], Y[1:])
    np.testing.assert_array_equal(named.predict_proba(X), signed.predict_proba(X))


def test_labels_that_are_not_two_classes_are_refused():
    for labels, message in [
        (np.arange(2000) % 3, "have 3 values"),
        (np.zeros(2000), "only one class"),
        (np.where(Y > 0, "yes", None), "missing"),
    ]:
        with pytest.raises(InputError, match=message):
            clone(MODEL).fit(X, labels)
    begun = clone(MODEL).partial_fit(X, NAMES)
    with pytest.raises(InputError, match="'maybe' is not one of the classes"):
        begun.partial_fit(X[:1], ["maybe"])
    with pytest.raises(InputError, match="cannot change"):
        begun.partial_fit(X, NAMES, classes=["maybe", "yes"])


class Wrapped:
    """It has probabilities, but does not name its classes."""

    def __init__(self, model, columns=slice(None)):
        self.predict = model.predict
        self.predict_proba = lambda X: model.predict_proba(X)[:, columns]


@pytest.mark.parametrize("labels", [*LABELS.values(), np.where(Y > 0, "cat", "dog")])
def test_a_model_is_scored_by_its_probabilities(labels):
    def pipeline():
        return make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10))

    mean = 2 * pipeline().fit(X, Y).predict_proba(FRESH)[:, 1] - 1
    error = evaluation.score(pipeline().fit(X, labels), TEACHER, X=FRESH)["error"]
    assert error == pytest.approx(np.mean((mean - TEACHER.predict(FRESH)) ** 2), rel=1e-4)


def test_other_forms_of_a_classifier_are_scored_alike():
    def error(model):
        return evaluation.score(model, TEACHER, X=FRESH)["error"]

    fitted = LogisticRegression().fit(X, Y > 0)
    assert error(Wrapped(fitted)) == error(Wrapped(fitted, 1)) == error(fitted)
    assert error(RidgeClassifier().fit(X, NAMES)) == error(RidgeClassifier().fit(X, Y))
    assert (
        error(LogisticRegression().fit(X, Y < 0)) > 1
    )  # numbers have an order, so this one is wrong
    with pytest.raises(InputError, match="the model has 3"):
        error(LogisticRegression().fit(X, np.arange(2000) % 3))


@pytest.mark.filterwarnings("ignore:Widen")
@any_labels
def test_tuning_ranks_by_the_brier_score(labels):
    space = {"C": [1e-4, 1e-2, 1]}
    split = ShuffleSplit(1, test_size=0.2, random_state=0)
    grid = GridSearchCV(LogisticRegression(), space, cv=split, scoring="neg_brier_score").fit(X, Y)
    losses = [trial["loss"] for trial in tune(LogisticRegression(), X, labels, space).trials]
    np.testing.assert_allclose(losses, -4 * grid.cv_results_["mean_test_score"], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Widen")
def test_our_classifier_is_tuned_on_names():
    tuning = tune(MODEL, X, NAMES, {"learning_rate": [1e-6, 0.01]})
    assert tuning.chosen == {"learning_rate": 0.01}
    assert list(tuning.estimator.classes_) == ["no", "yes"]
