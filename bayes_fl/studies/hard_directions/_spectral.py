"""What the first two moments of the indices z, given the label y, reveal of their directions.

The setting is that of Montanari and Wang (arXiv:2602.01434), with delta = n/d. The best
preprocessing is that of Luo, Alghamdi and Lu.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr
from scipy.optimize import brentq

from bayes_fl.studies.links import LEAST_MOMENT, NEGLIGIBLE, LinkLike, label_law
from bayes_fl.utils import InputError, positive


class Subspaces(NamedTuple):
    """Orthonormal rows over the k indices. Multiply by the teacher's rows for directions of x.

    Attributes:
        easy: The directions that a first moment reveals.
        hard: The directions v with E[v . z | y] = 0 for every y.
    """

    easy: np.ndarray
    hard: np.ndarray


class Eigenpair(NamedTuple):
    """The bottom of a spectrum."""

    edge: float  # of the bulk
    margin: float  # positive if there is an outlier
    eigenvalue: float
    squared_overlap: float


def subspaces(link: LinkLike) -> Subspaces:
    """Return the easy and the hard directions of a link.

    A direction v is hard if E[v . z | y] = 0 for every y, so that no first moment reveals it. The
    labels are binned on a grid, or for 3 or 4 indices on Sobol points.

    Args:
        link: As for an `IndexProblem`.
    """
    law = label_law(link)
    values, vectors = np.linalg.eigh((law.first.T * law.weights) @ law.first)
    is_easy = values > (10 if law.k > 2 else 1) * NEGLIGIBLE
    return Subspaces(easy=_basis(vectors[:, is_easy]), hard=_basis(vectors[:, ~is_easy]))


def _basis(columns: np.ndarray) -> np.ndarray:
    """Return rows that span the columns, as near the coordinate axes as they can be."""
    axes, triangle, _ = qr(np.round(columns @ columns.T, 12), pivoting=True)
    return (axes * np.sign(np.diag(triangle))).T[: columns.shape[1]] + 0.0  # with no -0


def weak_recovery_threshold(link: LinkLike, noise_var: float = 0.0) -> float:
    """Return the n/d above which an efficient method first beats chance.

    It is 0 with an easy direction. It is infinite if it exceeds 1,000, which binning cannot tell
    from second moments that reveal nothing.

    Args:
        link: As for an `IndexProblem`.
        noise_var: The variance of the Gaussian label noise.
    """
    law = label_law(link, noise_var)
    if len(subspaces(link).easy):
        return 0.0
    # The map B -> E[G B G], for G = E[z z^T | y] - I. It is positive, so its top eigenvector is a
    # symmetric matrix.
    G = law.second - np.eye(law.k)
    operator = np.einsum("b,bij,bkl->ikjl", law.weights, G, G).reshape(law.k**2, -1)
    top = np.linalg.eigvalsh(operator)[-1]
    return float(1 / top) if top > 10 * NEGLIGIBLE else np.inf


def spectral_overlap(
    link: LinkLike,
    delta: float,
    noise_var: float = 0.0,
    preprocessing: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """Return the squared overlaps of the top eigenvectors of mean(T(y) x x^T), the largest first.

    There is one for each eigenvector v of the matrices E[z z^T | y], which must share them. T must
    be bounded above, and is by default the best for each v: 1 - 1 / E[(v . z)^2 | y].

    Args:
        link: As for an `IndexProblem`.
        delta: The ratio n/d.
        noise_var: The variance of the Gaussian label noise.
        preprocessing: T, as a function of the labels.
    """
    if not (preprocessing is None or callable(preprocessing)):
        raise InputError(f"preprocessing must be a function of the labels, not {preprocessing!r}.")
    law = label_law(link, noise_var)
    identity = np.eye(law.k)
    # A mixture with arbitrary weights has the common eigenvectors, if there are any.
    quantiles = np.cumsum(law.weights)
    arbitrary = law.weights * (np.sin(3 * quantiles) + quantiles**2)
    _, axes = np.linalg.eigh(np.tensordot(arbitrary, law.second - identity, 1))
    rotated = axes.T @ law.second @ axes
    if law.weights @ np.sum((rotated * (1 - identity)) ** 2, axis=(1, 2)) > 0.01:
        raise InputError(
            "The spectral overlap is known only if the matrices E[z z^T | y] share their "
            "eigenvectors."
        )
    overlaps = []
    for squares in np.diagonal(rotated, axis1=1, axis2=2).T:
        best = 1 - 1 / np.maximum(squares, LEAST_MOMENT)
        T = best if preprocessing is None else np.asarray(preprocessing(law.labels))
        overlaps.append(lowest_eigenpair(squares, -T, delta, law.weights).squared_overlap)
    return np.sort(overlaps)[::-1]


def lowest_eigenpair(
    squares: ArrayLike, g: ArrayLike, delta: float, weights: ArrayLike | None = None
) -> Eigenpair:
    """Return the limit for X^T diag(g) X / n, where g depends on x only through one index z.

    It takes samples of z^2 and g, whose joint law must be even in z. With p(a) = a g / (1 + a g),
    an eigenvalue (E p - 1/delta) / a belongs to each 0 < a < -1 / min g. The bulk's edge is at
    delta E p^2 = 1. An outlier along the teacher is at delta E[(1 - z^2) p] = 1, if that is first.
    """
    squares = np.asarray(squares, dtype=float)
    g = np.asarray(g, dtype=float)
    if g.shape != squares.shape or not np.isfinite(g).all():
        raise InputError(
            "The preprocessing, or the loss's curvature, must be one finite number for each label."
        )
    masses = np.ones(g.shape) if weights is None else np.asarray(weights, dtype=float)
    masses = masses * positive("delta", delta) / masses.sum()  # so that they give delta E
    tilted = masses * (1 - squares)

    def p(a: float) -> np.ndarray:
        return a * g / (1 + a * g)

    def eigenvalue(a: float) -> float:
        return float((masses @ p(a) - 1) / (delta * a))

    def past_edge(a: float) -> float:
        return masses @ p(a) ** 2 - 1

    def past_outlier(a: float) -> float:
        return float(tilted @ p(a) - 1)

    at_edge = (1 - 1e-9) / max(-g.min(), 1e-9 * (np.abs(g).max() or 1))
    if past_edge(at_edge) > 0:
        at_edge = brentq(past_edge, 0, at_edge, xtol=1e-300, rtol=1e-9)
    edge = eigenvalue(at_edge)
    margin = past_outlier(at_edge)
    if margin <= 0:
        return Eigenpair(edge, margin, eigenvalue=edge, squared_overlap=0.0)
    at_outlier = brentq(past_outlier, 0, at_edge, xtol=1e-300, rtol=1e-9)
    gap = -past_edge(at_outlier)
    squared_overlap = gap / (gap + masses @ (squares * p(at_outlier) ** 2))
    return Eigenpair(edge, margin, eigenvalue(at_outlier), float(squared_overlap))
