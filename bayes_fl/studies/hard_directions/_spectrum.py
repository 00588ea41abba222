"""The lowest eigenpair of X^T diag(g) X / n, where g depends on x only through one index z.

With p(a) = a g / (1 + a g), an eigenvalue (E p - 1/delta) / a belongs to each 0 < a < -1 / min g. The bulk's edge
is at delta E p^2 = 1, and an outlier aligned with the teacher is at delta E[(1 - z^2) p] = 1, if that comes first.

The setting is that of Montanari and Wang (arXiv:2602.01434). The best preprocessing is that of Luo, Alghamdi and Lu.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from bayes_fl.studies.links import LEAST_MOMENT, LinkLike, label_law
from bayes_fl.utils import InputError, positive


class Eigenpair(NamedTuple):
    edge: float  # of the bulk
    margin: float  # positive if there is an outlier
    eigenvalue: float
    squared_overlap: float


def lowest_eigenpair(
    squares: ArrayLike, g: ArrayLike, delta: float, weights: ArrayLike | None = None
) -> Eigenpair:
    """The limit at n/d = `delta`, from samples of z^2 and g whose joint law is even in z."""
    squares, g = np.asarray(squares, dtype=float), np.asarray(g, dtype=float)
    scaled = np.ones(g.shape) if weights is None else np.asarray(weights, dtype=float)
    if g.shape != squares.shape or not np.isfinite(g).all():
        raise InputError(
            "The preprocessing, or the loss's curvature, must be one finite number for each label."
        )
    scaled = scaled * positive("delta", delta) / scaled.sum()
    tilted = scaled * (1 - squares)

    def p(a: float) -> np.ndarray:
        return a * g / (1 + a * g)

    def eigenvalue(a: float) -> float:
        return float((scaled @ p(a) - 1) / (delta * a))

    a = (1 - 1e-9) / max(-g.min(), 1e-9 * (np.abs(g).max() or 1))
    if scaled @ p(a) ** 2 > 1:
        a = brentq(lambda a: scaled @ p(a) ** 2 - 1, 0, a, xtol=1e-300, rtol=1e-9)
    edge, margin = eigenvalue(a), float(tilted @ p(a) - 1)
    if margin <= 0:
        return Eigenpair(edge, margin, edge, 0.0)
    a = brentq(lambda a: tilted @ p(a) - 1, 0, a, xtol=1e-300, rtol=1e-9)
    gap = 1 - scaled @ p(a) ** 2
    return Eigenpair(
        edge, margin, eigenvalue(a), float(gap / (gap + scaled @ (squares * p(a) ** 2)))
    )


def spectral_overlap(
    link: LinkLike,
    delta: float,
    noise_var: float = 0.0,
    preprocessing: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """The squared overlaps of the top eigenvectors of mean(T(y) x x^T) at n/d = `delta`, the largest first.

    There is one for each common eigenvector v of the matrices E[z z^T | y]. T must be bounded above, and is by
    default the best for each v: 1 - 1 / E[(v . z)^2 | y].

    With several indices, those matrices must share their eigenvectors.

    Args:
        link: As for an `IndexProblem`.
        delta: The ratio n/d.
        noise_var: The variance of the Gaussian label noise.
        preprocessing: T, as a function of the labels.
    """
    if not (preprocessing is None or callable(preprocessing)):
        raise InputError(f"preprocessing must be a function of the labels, not {preprocessing!r}.")
    law = label_law(link, noise_var)
    excess = law.second - np.eye(k := law.first.shape[1])
    # A mixture with arbitrary weights has the common eigenvectors, if there are any.
    mixture = law.weights * (np.sin(3 * np.cumsum(law.weights)) + np.cumsum(law.weights) ** 2)
    axes = np.linalg.eigh(np.tensordot(mixture, excess, 1))[1]
    rotated = axes.T @ law.second @ axes
    if law.weights @ np.sum((rotated * (1 - np.eye(k))) ** 2, axis=(1, 2)) > 0.01:
        raise InputError(
            "The spectral overlap is known only if the matrices E[z z^T | y] share their eigenvectors."
        )
    overlaps = []
    for moment in np.diagonal(rotated, axis1=1, axis2=2).T:
        values = (
            1 - 1 / np.maximum(moment, LEAST_MOMENT)
            if preprocessing is None
            else preprocessing(law.labels)
        )
        overlaps.append(
            lowest_eigenpair(moment, -np.asarray(values), delta, law.weights).squared_overlap
        )
    return np.sort(overlaps)[::-1]
