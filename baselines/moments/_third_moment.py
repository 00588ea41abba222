"""Products with the tensor T = mean(r x x x), which is never stored.

The residual r is orthogonal to the linear functions of x, which cancels the trace terms of He_3.
"""

import numpy as np

from bayes_fl.numerics import BLOCK, unit_rows

# Projections are cut off here. Otherwise a direction along one long input outscores the weak features.
_CUTOFF = 4.0


def contract(
    X: np.ndarray, residual: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """T(u, u, u) and T(u, u, .) for each row u of `directions`, in one pass over the data."""
    directions = directions.astype(X.dtype)
    values, vectors = np.zeros(len(directions)), np.zeros(directions.shape)
    for first in range(0, len(X), BLOCK):
        x = X[first : first + BLOCK]
        z = np.clip(directions @ x.T, -_CUTOFF, _CUTOFF)
        weighted = z * z * residual[first : first + BLOCK]
        values += np.vecdot(weighted, z)
        vectors += weighted @ x
    return values / len(X), vectors / len(X)


def power_iteration(
    X: np.ndarray, residual: np.ndarray, directions: np.ndarray, iterations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Local maxima of T(u, u, u) near `directions`, and their values."""
    for _ in range(iterations):
        values, vectors = contract(X, residual, directions)
        # Half a step's worth of shift stops the plain iteration's oscillation.
        directions = unit_rows(
            np.sign(values)[:, None] * vectors + np.abs(values)[:, None] * directions / 2
        )
    return directions, np.abs(contract(X, residual, directions)[0])


def unfolding_gram(X: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """A A^T for the d x d^2 unfolding A of T, less each sample's product with itself, which is only noise."""
    n, d = X.shape
    gram = _by_pairs(X, residual) if 2 * n < d * d else _by_slices(X, residual)
    own = X * (residual * np.vecdot(X, X))[:, None]
    return (gram - own.T @ own) / n**2


def _by_slices(X: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """One d x d slice of T at a time: n d^3 operations."""
    columns = np.ascontiguousarray(X.T)
    gram = np.zeros((len(columns), len(columns)))
    for j, column in enumerate(columns):
        fibres = np.zeros((len(columns) - j, len(columns)))  # T[j, j:, :]
        for first in range(0, len(X), 4 * BLOCK):
            part = slice(first, first + 4 * BLOCK)
            fibres += (columns[j:, part] * (column[part] * residual[part])) @ X[part]
        gram += 2 * fibres.T @ fibres - np.outer(fibres[0], fibres[0])
    return gram


def _by_pairs(X: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """sum_ab r_a r_b (x_a . x_b)^2 x_a x_b^T: 4 n^2 d operations."""
    weighted = X * residual[:, None]
    gram = np.zeros((X.shape[1], X.shape[1]))
    for first in range(0, len(X), 256):
        part = slice(first, first + 256)
        gram += weighted[part].T @ (np.square(X[part] @ X.T) @ weighted)
    return gram
