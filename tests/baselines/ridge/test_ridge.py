import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge as ExactKernelRidge
from sklearn.linear_model import RidgeCV

from baselines import KernelRidge, Ridge
from baselines.ridge._ridge import wide_ridge
from bayes_fl import Problem, exact_error, monte_carlo_error

TEACHER, X, Y = Problem(d=10, k=3, n=2500, noise_var=0.1).draw()


def test_ridge_reaches_the_best_linear_error():
    """The nonlinear power of tanh(2z), and d + 1 coefficients' worth of estimation error."""
    teacher, X, y = Problem(d=40, k=10, n=20_000, noise_var=0.1, rows="orthogonal").draw()
    excess = (
        (exact_error(Ridge().fit(X, y).network_, teacher) - 0.103124) * 20_000 / (0.1 + 0.103124)
    )
    assert abs(excess - 41) < 4 * np.sqrt(2 * 41)


def test_wide_ridge_equals_scikit_learns():
    def features(x):
        return np.exp(x.astype(float))

    ours = wide_ridge(features, X, Y, 30.0)
    theirs = RidgeCV([30.0]).fit(features(X), Y)
    np.testing.assert_allclose(
        [*ours.weights, ours.intercept], [*theirs.coef_, theirs.intercept_], rtol=1e-8
    )
    assert ours.loss == pytest.approx(-theirs.best_score_)


def test_kernel_ridge_is_exact_on_few_samples():
    ours = KernelRidge(gamma=0.05, alpha=0.3).fit(X[:300], Y[:300])
    theirs = ExactKernelRidge(alpha=0.3, kernel="rbf", gamma=0.05).fit(
        X[:300].astype(float), Y[:300] - ours.intercept_
    )
    np.testing.assert_allclose(
        ours.predict(X[300:]), theirs.predict(X[300:]) + ours.intercept_, atol=1e-5
    )


def test_a_kernel_beats_ridge_in_few_dimensions():
    value, se = monte_carlo_error(
        KernelRidge(max_centers=600).fit(X, Y).predict, TEACHER, samples=10_000
    )
    assert value + 4 * se < exact_error(Ridge().fit(X, Y).network_, TEACHER)
