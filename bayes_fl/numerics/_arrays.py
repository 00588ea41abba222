"""What code on NumPy and code on JAX share."""

from typing import Any

import numpy as np

Array = Any  # a NumPy or a JAX array
BLOCK = 1024  # samples whose activations fit in a core's cache


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to norm 1; zero rows stay zero."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def second_moment(X: np.ndarray) -> np.ndarray:
    """X^T X / n in float64, with no whole copy of X."""
    blocks = (X[first : first + BLOCK].astype(float) for first in range(0, len(X), BLOCK))
    return sum((x.T @ x for x in blocks), np.zeros((X.shape[1],) * 2)) / len(X)
