"""Backward elimination: dropping, one by one, the units that the others can best stand in for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_RIDGE = 1e-7  # of the units' mean variance, so that twins and dead units can be solved for


class Narrowing(NamedTuple):
    """A layer from which some units have gone.

    Attributes:
        kept: The indices of the units that are left.
        outgoing: The next layer's matrix, in which the others stand in for those that have gone.
        shift: What must be added to the next layer's biases.
    """

    kept: list[int]
    outgoing: np.ndarray
    shift: np.ndarray


def invertible_covariance(activity: np.ndarray) -> np.ndarray:
    """Return the covariance of the units, for their `activity` of shape (sample, unit)."""
    covariance = np.atleast_2d(np.cov(activity.T, bias=True))
    ridge = _RIDGE * (np.diag(covariance).mean() or 1.0)
    return covariance + ridge * np.eye(len(covariance))


def narrowings(activity: np.ndarray, outgoing: np.ndarray) -> Iterator[Narrowing]:
    """Yield the layer with all its units, and then with one less each time, down to one.

    `activity` has the shape (sample, unit), and `outgoing` the shape (next unit, unit).
    """
    from scipy.linalg import pinvh

    precision = pinvh(invertible_covariance(activity))
    means = activity.mean(axis=0)
    current = outgoing.copy()
    kept = list(range(activity.shape[1]))
    while kept:
        yield Narrowing(kept.copy(), current[:, kept], shift=(outgoing - current) @ means)
        losses = np.sum(current[:, kept] ** 2, axis=0) / np.diag(precision)[kept]
        unit = kept.pop(int(np.argmin(losses)))
        stand_ins = precision[unit] / precision[unit, unit]
        current -= np.outer(current[:, unit], stand_ins)
        precision -= np.outer(precision[:, unit], stand_ins)
