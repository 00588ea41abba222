"""What every baseline promises."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import baselines
from bayes_fl import IndexProblem, Problem, exact_error, monte_carlo_error
from evaluation._methods import METHODS

QUICK = [
    baselines.Ridge(),
    baselines.RandomFeatures(60),
    baselines.KernelRidge(max_centers=150),
    baselines.SGD(6, epochs=60),
    baselines.Adam(6, epochs=60),
    baselines.Spectral(),
    baselines.Tensor(),
    baselines.BayesianStudent(patience=0, draws=16),
    baselines.GradientDescent(6, activation="tanh2", learning_rate=0.3, steps=100, standardize=True),
    baselines.SphericalSGD(learning_rate=0.02, standardize=True),
    baselines.GiantStep(40, standardize=True),
    baselines.MeanField(32, steps=100, standardize=True),
    baselines.GAMP("tanh", noise_var=0.1, standardize=True),
    baselines.HarmonicRidge(noise_var=0.01, standardize=True),
]
TEACHER, X, Y = Problem(d=10, k=3, n=1500, noise_var=0.01).draw()
EVEN = IndexProblem(d=10, n=1500, link="gegenbauer:0.6:0.45").draw()
every_baseline = pytest.mark.parametrize("estimator", QUICK, ids=lambda estimator: type(estimator).__name__)


def test_every_registered_method_is_here():
    registered = {method.path for method in METHODS.values() if method.kind == "estimator"}
    assert {f"baselines:{type(estimator).__name__}" for estimator in QUICK} == registered


@pytest.mark.filterwarnings("ignore:The columns of X")
@parametrize_with_checks([estimator for estimator in QUICK if not isinstance(estimator, baselines.BayesianStudent)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The columns of X")
@parametrize_with_checks([estimator for estimator in QUICK if isinstance(estimator, baselines.BayesianStudent)])
def test_scikit_learn_checks_of_the_student(estimator, check):
    """It compiles its samplers for each of the checks' shapes."""
    check(estimator)


@every_baseline
def test_a_clone_and_a_pickle_predict_the_same(estimator):
    fitted = clone(estimator).fit(X, Y)
    for twin in (clone(fitted).fit(X, Y), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(twin.predict(X), fitted.predict(X))
    np.testing.assert_allclose(np.linalg.norm(fitted.components_, axis=1), 1)
    assert fitted.components_.shape[1] == 10


@pytest.mark.parametrize(
    "estimator", QUICK[1:5] + QUICK[7:9] + QUICK[10:12], ids=lambda estimator: type(estimator).__name__
)
def test_another_seed_gives_another_fit(estimator):
    first, second = (clone(estimator).set_params(random_state=seed).fit(X, Y).predict(X) for seed in (1, 2))
    assert not np.allclose(first, second)


@every_baseline
def test_it_learns_in_any_units(estimator):
    """A third of the labels' power is more than any of them should leave."""
    is_even = isinstance(estimator, baselines.MeanField | baselines.HarmonicRidge)
    teacher, inputs, labels = EVEN if is_even else (TEACHER, X, Y)
    fitted = clone(estimator).fit(100 * inputs, 50 + 1000 * labels)
    error = monte_carlo_error(lambda x: (fitted.predict(100 * x) - 50) / 1000, teacher, samples=5000).value
    assert error < labels.var() / 3


@every_baseline
def test_its_network_is_what_it_predicts_with(estimator):
    fitted = clone(estimator).fit(X, Y)
    value, se = monte_carlo_error(fitted.predict, TEACHER, samples=20_000)
    assert not hasattr(fitted, "network_") or abs(exact_error(fitted.network_, TEACHER) - value) < 4 * se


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
        clone(estimator).fit(X, Y).predict(X[:, :4])


def test_uncentred_inputs_get_a_warning():
    with pytest.warns(UserWarning, match="StandardScaler"):
        baselines.Tensor().fit(X + 3, Y)
