"""Easy and hard directions (Montanari and Wang, arXiv:2602.01434), and the threshold of weak recovery."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from bayes_fl.studies.links import NEGLIGIBLE, LinkLike, label_law


class Subspaces(NamedTuple):
    """Orthonormal rows in the space of the k indices. Multiply by the teacher's rows for directions of x."""

    easy: np.ndarray
    hard: np.ndarray


def subspaces(link: LinkLike) -> Subspaces:
    """A direction v is hard if E[v . z | y] = 0 for every y, so that no first moment reveals it.

    It bins the labels on a grid, or for 3 or 4 indices on Sobol points.

    Args:
        link: As for an `IndexProblem`.
    """
    law = label_law(link)
    values, vectors = np.linalg.eigh((law.first.T * law.weights) @ law.first)
    easy = values > (10 if len(values) > 2 else 1) * NEGLIGIBLE

    def basis(columns: np.ndarray) -> np.ndarray:
        """As near the coordinate axes as the subspace allows."""
        axes, triangle, _ = qr(np.round(columns @ columns.T, 12), pivoting=True)
        return (axes * np.sign(np.diag(triangle))).T[: columns.shape[1]] + 0.0

    return Subspaces(basis(vectors[:, easy]), basis(vectors[:, ~easy]))


def weak_recovery_threshold(link: LinkLike, noise_var: float = 0.0) -> float:
    """The n/d above which an efficient method first beats chance: 0 with an easy direction, and infinite if
    it exceeds 1,000, which binning cannot tell from second moments that reveal nothing.

    Args:
        link: As for an `IndexProblem`.
        noise_var: The variance of the Gaussian label noise.
    """
    law = label_law(link, noise_var)
    if len(subspaces(link).easy):
        return 0.0
    excess = law.second - np.eye(k := law.first.shape[1])
    # The map B -> E[G B G]. It is positive, so its top eigenvector is a symmetric matrix.
    top = np.linalg.eigvalsh(
        np.einsum("b,bij,bkl->ikjl", law.weights, excess, excess).reshape(k * k, -1)
    )[-1]
    return float(1 / top) if top > 10 * NEGLIGIBLE else np.inf
