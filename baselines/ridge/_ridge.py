"""The references that learn no features. Each picks its penalty by leave-one-out validation."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import rbf_kernel

from baselines.base import Baseline, input_scale
from baselines.ridge._wide_ridge import RidgeFit, penalties, wide_ridge
from bayes_fl.model import ActivationLike, Network, get_activation
from bayes_fl.numerics import BLOCK, unit_rows
from bayes_fl.utils import positive, whole


def _check_optional(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None:
            positive(name, value)


@dataclass(repr=False, eq=False, kw_only=True)
class Ridge(Baseline):
    """Linear ridge regression. `components_` holds its one direction.

    Args:
        alpha: The penalty on the squared weights; by default the best in validation, kept in `alpha_`.
    """

    alpha: float | None = None

    def check_settings(self) -> None:
        _check_optional(alpha=self.alpha)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        X = X.astype(float)
        fit = RidgeCV(penalties(X.var(axis=0).mean() * len(X), self.alpha)).fit(X, y)
        self.alpha_ = float(fit.alpha_)
        self.network_ = Network(np.empty((0, X.shape[1])), [], "linear", fit.coef_, fit.intercept_)
        self.components_ = unit_rows(fit.coef_[None])


@dataclass(repr=False, eq=False)
class RandomFeatures(Baseline):
    """Ridge regression on `width` hidden units whose rows are random and stay fixed.

    Args:
        width: The number of hidden units.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        alpha: The penalty; by default the best by leave-one-out.
        random_state: Seeds all that is random in a fit.
    """

    width: int = 1000
    _: KW_ONLY
    activation: ActivationLike = "tanh2"
    alpha: float | None = None
    random_state: int | None = 0

    def check_settings(self) -> None:
        whole("width", self.width)
        get_activation(self.activation)
        _check_optional(alpha=self.alpha)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        activation = get_activation(self.activation)
        directions = unit_rows(rng.standard_normal((int(self.width), X.shape[1])))
        rows = directions / input_scale(X)
        fit = wide_ridge(lambda x: activation(x @ rows.T), X, y, self.alpha)
        self.alpha_ = fit.alpha
        self.network_ = Network(rows, fit.weights, activation, intercept=fit.intercept)
        self.components_ = directions


@dataclass(repr=False, eq=False, kw_only=True)
class KernelRidge(Baseline):
    """Ridge regression with the kernel exp(-gamma |x - x'|^2). It has no directions: `components_` is empty.

    Args:
        gamma: By default the best in validation on up to 1,000 samples, kept in `gamma_`.
        max_centers: The fit is exact up to this many samples. Beyond, it is Nystroem's approximation on a
            random subset of this size, fitted to all the samples.
        alpha: The penalty; by default the best by leave-one-out.
        random_state: Seeds all that is random in a fit.
    """

    gamma: float | None = None
    alpha: float | None = None
    max_centers: int = 2000
    random_state: int | None = 0

    def check_settings(self) -> None:
        whole("max_centers", self.max_centers)
        _check_optional(gamma=self.gamma, alpha=self.alpha)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        origin, seed = X.mean(axis=0, dtype=float), int(rng.integers(2**31))
        X = X - origin  # distances come from squared norms, in which an offset would drown them

        def solve(gamma: float, chosen: np.ndarray | slice) -> tuple[Nystroem, RidgeFit]:
            centers = min(len(y[chosen]), int(self.max_centers))
            basis = Nystroem(gamma=gamma, n_components=centers, random_state=seed).fit(X[chosen])
            return basis, wide_ridge(basis.transform, X[chosen], y[chosen], self.alpha)

        subset = rng.permutation(len(X))[:1000]
        candidates = np.array([0.03, 0.1, 0.3, 1, 3]) / (X.var(axis=0).sum() or 1.0)
        self.gamma_ = float(
            self.gamma or min(candidates, key=lambda gamma: solve(gamma, subset)[1].loss)
        )
        basis, fit = solve(self.gamma_, slice(None))
        self.alpha_, self.intercept_ = fit.alpha, fit.intercept
        self.centers_, self.dual_coef_ = (
            basis.components_ + origin,
            basis.normalization_.T @ fit.weights,
        )
        self.components_ = np.empty((0, X.shape[1]))

    def _predict(self, X: np.ndarray) -> np.ndarray:
        origin = self.centers_.mean(axis=0)
        blocks = (X[first : first + BLOCK] - origin for first in range(0, len(X), BLOCK))
        values = [
            rbf_kernel(x, self.centers_ - origin, gamma=self.gamma_) @ self.dual_coef_
            for x in blocks
        ]
        return np.concatenate(values) + self.intercept_
