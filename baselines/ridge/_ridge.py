"""The references that learn no features. Each picks its penalty by leave-one-out validation."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import rbf_kernel

from baselines.base import Baseline, input_scale
from bayes_fl.model import ActivationLike, Network, get_activation
from bayes_fl.numerics import BLOCK, row_blocks, unit_rows
from bayes_fl.utils import positive, whole

_VALIDATED = 8 * BLOCK  # samples whose leave-one-out errors choose the penalty


def _check_optional(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None:
            positive(name, value)


@dataclass(repr=False, eq=False, kw_only=True)
class Ridge(Baseline):
    """Linear ridge regression. `components_` holds its one direction.

    Args:
        alpha: The penalty on the squared weights; by default the best in validation, kept in
            `alpha_`.
    """

    alpha: float | None = None

    def check_settings(self) -> None:
        _check_optional(alpha=self.alpha)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        X = X.astype(float)
        fit = RidgeCV(_penalties(X.var(axis=0).mean() * len(X), self.alpha)).fit(X, y)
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
    """Ridge regression with the kernel exp(-gamma |x - x'|^2).

    It has no directions: `components_` is empty.

    Args:
        gamma: By default the best in validation on up to 1,000 samples, kept in `gamma_`.
        max_centers: The fit is exact up to this many samples. Beyond, it is Nystroem's
            approximation on a random subset of this size, fitted to all the samples.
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
        seed = int(rng.integers(2**31))
        origin = X.mean(axis=0, dtype=float)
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
        self.alpha_ = fit.alpha
        self.intercept_ = fit.intercept
        self.centers_ = basis.components_ + origin
        self.dual_coef_ = basis.normalization_.T @ fit.weights
        self.components_ = np.empty((0, X.shape[1]))

    def _predict(self, X: np.ndarray) -> np.ndarray:
        origin = self.centers_.mean(axis=0)
        centers = self.centers_ - origin
        kernels = (rbf_kernel(x - origin, centers, gamma=self.gamma_) for x in row_blocks(X))
        return np.concatenate([kernel @ self.dual_coef_ for kernel in kernels]) + self.intercept_


class RidgeFit(NamedTuple):
    weights: np.ndarray
    intercept: float
    alpha: float
    loss: float  # the mean squared leave-one-out error


def _penalties(size: float, alpha: float | None) -> np.ndarray:
    """Return the penalties to try, for features whose centred sums of squares are about `size`."""
    if alpha is not None:
        return np.array([alpha])
    return (size if size > 0 else 1.0) * np.logspace(-7, 4, 23)


def wide_ridge(
    features: Callable[[np.ndarray], np.ndarray], X: np.ndarray, y: np.ndarray, alpha: float | None
) -> RidgeFit:
    """Return the w and b that minimise |y - features(X) w - b|^2 + alpha |w|^2.

    Unlike `RidgeCV`, it never holds the features of all the samples.
    """
    n = len(X)
    centred = y - y.mean()
    origin = features(X[:BLOCK]).mean(axis=0)  # near the mean, so that centring loses no digits

    def blocks(stride: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for first in range(0, n, BLOCK * stride):
            part = slice(first, first + BLOCK * stride, stride)
            yield features(X[part]) - origin, centred[part]

    gram = np.zeros((origin.size, origin.size))
    moment = np.zeros(origin.size)
    mean = np.zeros(origin.size)
    for block, labels in blocks():
        gram += block.T @ block
        moment += labels @ block
        mean += block.sum(axis=0) / n
    values, vectors = np.linalg.eigh(gram - n * np.outer(mean, mean))
    alphas = _penalties(values.mean(), alpha)
    inverse = 1 / (np.maximum(values, 0)[:, None] + alphas)
    solutions = (moment @ vectors)[:, None] * inverse

    errors = []
    for block, labels in blocks(stride=max(1, n // _VALIDATED)):
        rotated = (block - mean) @ vectors
        leverage = rotated**2 @ inverse + 1 / n
        errors.append((labels[:, None] - rotated @ solutions) / np.maximum(1 - leverage, 1e-12))
    losses = np.mean(np.concatenate(errors) ** 2, axis=0)
    best = losses.argmin()
    weights = vectors @ solutions[:, best]
    return RidgeFit(
        weights=weights,
        intercept=float(y.mean() - (origin + mean) @ weights),
        alpha=float(alphas[best]),
        loss=float(losses[best]),
    )
