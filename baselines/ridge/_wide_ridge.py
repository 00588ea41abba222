"""Ridge regression on many features. Unlike RidgeCV, it never holds the features of all the samples."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.numerics import BLOCK

_VALIDATED = 8 * BLOCK  # samples whose leave-one-out errors choose the penalty


class RidgeFit(NamedTuple):
    weights: np.ndarray
    intercept: float
    alpha: float
    loss: float  # the mean squared leave-one-out error


def penalties(size: float, alpha: float | None) -> np.ndarray:
    """The candidates for features whose centred sum of squares is about `size` each."""
    return (
        (size if size > 0 else 1.0) * np.logspace(-7, 4, 23) if alpha is None else np.array([alpha])
    )


def wide_ridge(
    features: Callable[[np.ndarray], np.ndarray], X: np.ndarray, y: np.ndarray, alpha: float | None
) -> RidgeFit:
    """Minimise |y - features(X) w - b|^2 + alpha |w|^2."""
    n, centred = len(X), y - y.mean()
    origin = features(X[:BLOCK]).mean(axis=0)  # near the mean, so that centring loses no digits

    def blocks(stride: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for first in range(0, n, BLOCK * stride):
            part = slice(first, first + BLOCK * stride, stride)
            yield features(X[part]) - origin, centred[part]

    gram, moment, mean = (
        np.zeros((origin.size, origin.size)),
        np.zeros(origin.size),
        np.zeros(origin.size),
    )
    for block, labels in blocks():
        gram += block.T @ block
        moment += labels @ block
        mean += block.sum(axis=0) / n
    values, vectors = np.linalg.eigh(gram - n * np.outer(mean, mean))
    alphas = penalties(values.mean(), alpha)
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
        weights,
        float(y.mean() - (origin + mean) @ weights),
        float(alphas[best]),
        float(losses[best]),
    )
