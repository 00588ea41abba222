"""From a user's units to those of the prior, in which the inputs are white and the labels have unit variance."""

from typing import NamedTuple

import numpy as np

from bayes_fl.inference._data import Data
from bayes_fl.utils import InputError

_NULL = 1e-9  # a direction with less of the largest variance is a column that repeats others, up to rounding


class Scaling(NamedTuple):
    centre: np.ndarray
    whitening: np.ndarray  # (column, independent direction)
    label_centre: float
    label_scale: float

    def inputs(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.whitening

    def labels(self, y: np.ndarray) -> np.ndarray:
        return (np.asarray(y, float) - self.label_centre) / self.label_scale


def fit_scaling(data: Data) -> Scaling:
    """The prior is then the same however the columns are shifted, scaled or mixed."""
    n, centre, label_centre = len(data.y), data.X.mean(axis=0, dtype=float), float(data.y.mean(dtype=float))
    varies, covariance, variance = np.ptp(data.X, axis=0) > 0, np.zeros((centre.size, centre.size)), 0.0
    if not varies.any():
        raise InputError("Every column of X is constant.")
    with np.errstate(all="ignore"):
        for X, y in data.blocks():
            covariance += (X - centre).T @ (X - centre) / n
            variance += np.sum((y - label_centre) ** 2) / n
        inverse = np.where(varies, np.diag(covariance) ** -0.5, 0)
    if not (np.isfinite(covariance).all() and np.isfinite(inverse).all() and 0 < variance < np.inf):
        raise InputError("The squares of the data overflow or vanish. Rescale the columns.")
    values, vectors = np.linalg.eigh(covariance * inverse * inverse[:, None])
    kept = values > _NULL * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    if kept.all():  # the symmetric root does not depend on the signs that LAPACK gives the eigenvectors
        whitening = whitening @ vectors.T
    return Scaling(centre, inverse[:, None] * whitening, label_centre, float(np.sqrt(variance)))
