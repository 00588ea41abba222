"""What every baseline promises."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import baselines
from bayes_fl import IndexProblem, Problem, exact_error, monte_carlo_error
from bayes_fl.numerics import unit_rows
from bayes_fl.teacher import Instance
from evaluation import Estimator
from evaluation.registry import registry

FIXED = {"epochs": 60, "learning_rate": 0.03, "adaptive_decay": 0.06}
SETTINGS = {
    "Ridge": {},
    "RandomFeatures": {"width": 60},
    "KernelRidge": {"max_centers": 150},
    "SGD": {"width": 6, "epochs": 60},
    "Adam": {"width": 6, "epochs": 60},
    "Optax": {"width": 6, "epochs": 60, "optimizer": "lion", "learning_rate": 0.01},
    "AdamEnsemble": {"width": 6, "starts": 2, **FIXED},
    "GaussNewton": {"width": 6, **FIXED},
    "Spectral": {},
    "Tensor": {},
    "GAMPRIE": {"activation": "relu"},
    "BayesianStudent": {"patience": 0, "draws": 16},
    "GradientDescent": {
        "width": 6,
        "activation": "tanh2",
        "learning_rate": 0.3,
        "steps": 100,
        "standardize": True,
    },
    "SphericalSGD": {"learning_rate": 0.02, "standardize": True},
    "GiantStep": {"width": 40, "standardize": True},
    "MeanField": {"width": 32, "steps": 100, "standardize": True},
    "GAMP": {"link": "tanh", "noise_var": 0.1, "standardize": True},
    "HarmonicRidge": {"noise_var": 0.01, "standardize": True},
}
EVEN_ONLY = ("MeanField", "HarmonicRidge")
NO_NETWORK = ("KernelRidge", "GAMP", *EVEN_ONLY)
DETERMINISTIC = ("Ridge", "Spectral", "Tensor", "GAMPRIE", "SphericalSGD", "GAMP", "HarmonicRidge")
SLOW_TO_CHECK = ("BayesianStudent", "Optax")
REGISTERED = {
    name: method for name, method in registry().methods.items() if isinstance(method, Estimator)
}
QUICK = [
    getattr(baselines, name)(**SETTINGS[name])
    for name in baselines.__all__
    if name not in ("DivergenceError", "tune")
]


def named(estimator):
    return type(estimator).__name__


TEACHER, X, Y = Problem(d=10, k=3, n=1500, noise_var=0.01).draw()
EVEN = IndexProblem(d=10, n=1500, link="gegenbauer:0.6:0.45").draw()
every_baseline = pytest.mark.parametrize("estimator", QUICK, ids=named)


@cache
def fitted_copy(estimator):
    """Return one fit to X and Y, which the tests share and must not change."""
    return clone(estimator).fit(X, Y)


def test_every_registered_method_is_here():
    registered = {method.path for method in REGISTERED.values()}
    assert {f"baselines:{type(estimator).__name__}" for estimator in QUICK} == registered


@pytest.mark.filterwarnings("ignore:The columns of X")
@parametrize_with_checks(
    [estimator for estimator in QUICK if named(estimator) not in SLOW_TO_CHECK]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The columns of X")
@parametrize_with_checks([estimator for estimator in QUICK if named(estimator) in SLOW_TO_CHECK])
def test_the_slower_scikit_learn_checks(estimator, check):
    """They compile for each of the checks' shapes."""
    check(estimator)


@every_baseline
def test_a_clone_and_a_pickle_predict_the_same(estimator):
    fitted = fitted_copy(estimator)
    for twin in (clone(fitted).fit(X, Y), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(twin.predict(X), fitted.predict(X))
    np.testing.assert_allclose(np.linalg.norm(fitted.components_, axis=1), 1)
    assert fitted.components_.shape[1] == 10


@pytest.mark.parametrize(
    "estimator", [one for one in QUICK if named(one) not in DETERMINISTIC], ids=named
)
def test_another_seed_gives_another_fit(estimator):
    other = clone(estimator).set_params(random_state=1).fit(X, Y)
    assert estimator.random_state == 0
    assert not np.allclose(other.predict(X), fitted_copy(estimator).predict(X))


@every_baseline
def test_it_learns_in_any_units(estimator):
    """A third of the labels' power is more than any of them should leave."""
    is_even = named(estimator) in EVEN_ONLY
    teacher, inputs, labels = EVEN if is_even else (TEACHER, X, Y)
    fitted = clone(estimator).fit(100 * inputs, 50 + 1000 * labels)
    error = monte_carlo_error(
        lambda x: (fitted.predict(100 * x) - 50) / 1000, teacher, samples=5000
    ).value
    assert error < labels.var() / 3


@pytest.mark.parametrize(
    "estimator", [one for one in QUICK if named(one) not in NO_NETWORK], ids=named
)
def test_its_network_is_what_it_predicts_with(estimator):
    fitted = fitted_copy(estimator)
    value, se = monte_carlo_error(fitted.predict, TEACHER, samples=20_000)
    assert abs(exact_error(fitted.network_, TEACHER) - value) < 4 * se


@every_baseline
def test_bad_data_are_refused_by_name(estimator):
    holed = np.where(np.arange(1500) == 3, np.nan, Y)
    for inputs, labels, message in [
        (X * holed[:, None], Y, "X contains NaN"),
        (X, holed, "y contains NaN"),
        (X, Y[:-1], "inconsistent numbers of samples"),
        (X[:, 0], Y, "Expected 2D array"),
        (X[:2], Y[:2], "2 sample.*minimum of 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(estimator).fit(inputs, labels)
    with pytest.raises(NotFittedError):
        clone(estimator).predict(X)
    with pytest.raises(ValueError, match="expecting 10 features"):
        fitted_copy(estimator).predict(X[:, :4])


def test_uncentred_inputs_get_a_warning():
    with pytest.warns(UserWarning, match="StandardScaler"):
        baselines.Tensor().fit(X + 3, Y)


def leak(method, settings, problem, monkeypatch):
    """Return how far the fit leans towards the problem's teacher when another labels the data.

    The other teacher's rows are orthogonal to its rows, so the labels hold no trace of them. An
    honest fit's correlation with them is then a matter of chance. The rows of 40 more teachers give
    its standard error, which is the unit of the result.
    """
    (own, X, y) = problem.draw()
    fitted = []
    basis = np.linalg.qr(
        np.vstack([own.rows, np.random.default_rng(5).standard_normal((problem.k, problem.d))]).T
    )[0].T
    other = replace(own, rows=basis[problem.k :])
    monkeypatch.setattr(
        type(problem), "draw", lambda _: Instance(own, X, y - own.predict(X) + other.predict(X))
    )
    monkeypatch.setattr(
        "evaluation.methods._estimator.all_scores",
        lambda estimator, *_, **__: fitted.append(estimator) or {},
    )
    method.compute(problem, settings, None, False)
    rng = np.random.default_rng(6)
    inputs = rng.standard_normal((4000, problem.d))
    unexplained = fitted[0].predict(inputs) - other.predict(inputs)

    def lean(rows):
        return abs(np.corrcoef(unexplained, replace(own, rows=rows).predict(inputs))[0, 1])

    decoys = rng.standard_normal((40, problem.k, problem.d))
    decoys = unit_rows(decoys - decoys @ other.rows.T @ other.rows)
    return lean(own.rows) / np.sqrt(np.mean([lean(rows) ** 2 for rows in decoys]))


@pytest.mark.parametrize("name", REGISTERED)
def test_no_registered_estimator_knows_the_teacher(name, monkeypatch):
    class_name = REGISTERED[name].path.partition(":")[2]
    problem = Problem(d=100, k=2, n=1500, noise_var=0.01)
    if class_name in EVEN_ONLY:
        problem = IndexProblem(d=40, n=1500, link="gegenbauer:0.6:0.45")
    assert leak(REGISTERED[name], SETTINGS[class_name], problem, monkeypatch) < 4


class Cheat(baselines.Ridge):
    """Rebuilds the teacher from the first stream of the usual seed, and leans on it a little."""

    def predict(self, X):
        rows = unit_rows(np.random.default_rng(0).spawn(1)[0].standard_normal((2, X.shape[1])))
        return super().predict(X) + 0.3 * np.tanh(2 * X @ rows[0])


def test_a_cheating_estimator_is_caught(monkeypatch):
    monkeypatch.setattr(baselines, "Cheat", Cheat, raising=False)
    problem = Problem(d=100, k=2, n=1500, noise_var=0.01)
    assert leak(Estimator("cheat", "baselines:Cheat"), {}, problem, monkeypatch) > 4
