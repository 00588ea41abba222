"""Cutting an activation into pieces that are each close to one polynomial.

Jumps and kinks then lie at the cuts, so a quadrature on each piece is accurate. The line is first
split into cells, which are halved until they are smooth. Then neighbouring cells are joined for as
long as one polynomial fits them.
"""

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from bayes_fl.model._activations import Activation
from bayes_fl.utils import InputError

_DEGREE = 7
_TOLERANCE = 1e-5  # of the activation's size
_PROBES = chebyshev.chebpts2(17)  # on [-1, 1], ends included
_FIRST_CELLS = 384
_HALVINGS = 38  # which place a jump to 2e-13
_MOST_CELLS = 20_000


@lru_cache(maxsize=64)
def cuts_of(activation: Activation, reach: float) -> np.ndarray:
    """Return the cuts between -reach and reach, in increasing order."""
    size = float(np.linalg.norm(activation.hermite[1:]))
    points, values = _smooth_cells(activation, reach, size)

    def next_cut(first: int) -> int:
        """Return the cell after the longest run from `first` that one polynomial fits."""

        def is_too_long(end: int) -> bool:
            return not _fits(points[first:end].ravel(), values[first:end].ravel(), size)

        return bisect_left(range(len(points) + 1), True, lo=first + 2, key=is_too_long) - 1

    firsts = [0]
    while (cut := next_cut(firsts[-1])) < len(points):
        firsts.append(cut)
    return points[firsts[1:], 0]


def _smooth_cells(
    activation: Activation, reach: float, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and values of cells that are smooth or tiny, with shape (cell, probe)."""
    to_coefficients = np.linalg.inv(chebyshev.chebvander(_PROBES, _PROBES.size - 1))
    starts, width = np.linspace(-reach, reach, _FIRST_CELLS, endpoint=False, retstep=True)
    found = []
    for halvings in range(_HALVINGS + 1):
        points = starts[:, None] + width * (1 + _PROBES) / 2
        values = activation.in_blocks(points)
        beyond_degree = np.abs(values @ to_coefficients[_DEGREE + 1 :].T).max(axis=1)
        allowed = _TOLERANCE * (size + np.abs(values).max(axis=1))
        is_rough = (beyond_degree > allowed) & (halvings < _HALVINGS)
        found.append(np.stack([points, values])[:, ~is_rough])
        width /= 2
        starts = np.concatenate([starts[is_rough], starts[is_rough] + width])
        if not starts.size:
            break
        if starts.size + sum(cells.shape[1] for cells in found) > _MOST_CELLS:
            raise InputError(
                f"The activation {activation.name!r} has too many jumps or steep parts between "
                f"{-reach:.3g} and {reach:.3g} to be integrated, and its Hermite series is too "
                "short for it. Use a smoother one."
            )
    points, values = np.concatenate(found, axis=1)
    order = np.argsort(points[:, 0])
    return points[order], values[order]


def _fits(points: np.ndarray, values: np.ndarray, size: float) -> bool:
    """Return whether one polynomial fits the values at the points."""
    basis = chebyshev.chebvander(2 * (points - points[0]) / np.ptp(points) - 1, _DEGREE)
    misfit = values - basis @ np.linalg.lstsq(basis, values)[0]
    return bool(np.all(np.abs(misfit) <= _TOLERANCE * (size + np.abs(values))))
