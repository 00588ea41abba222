"""Small computations on NumPy arrays."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Array = Any  # a NumPy or a JAX array
BLOCK = 1024  # samples whose activations fit in a core's cache
_TESTED_ROWS = 1000  # enough to see a tenth in scale, in a few milliseconds


def row_blocks(array: np.ndarray, dtype: DTypeLike | None = None) -> Iterator[np.ndarray]:
    """Yield the rows in blocks, each converted to `dtype`. An empty array gives one empty block."""
    for first in range(0, max(len(array), 1), BLOCK):
        yield np.asarray(array[first : first + BLOCK], dtype)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to norm 1. Zero rows stay zero."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def second_moment(X: np.ndarray) -> np.ndarray:
    """Return X^T X / n in float64, with no whole copy of X."""
    n, d = X.shape
    return sum((x.T @ x for x in row_blocks(X, float)), np.zeros((d, d))) / n


def merge_in_log_bins(
    values: np.ndarray, weights: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and the total weight in each bin of log(values), lowest first.

    A weighted sum of a smooth function of the values changes by about width^2 / 24.
    """
    _, bins = np.unique(np.floor(np.log(values) / width), return_inverse=True)
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights / totals[bins] * values), totals


@np.errstate(all="ignore")
def departure_from_normal(X: np.ndarray) -> str:
    """Return a clause on how the rows of X clearly differ from N(0, I), or "" if they do not.

    The covariance C is judged by the unbiased estimate of tr (C - I)^2 / d, whose standard
    deviation under N(0, I) is about 2 / rows at any d (Chen, Zhang and Zhong, 2010). Each limit is
    a constant departure that is tolerated, plus terms in 1/n for what sampling alone could give.
    """
    rows = X.reshape(-1, X.shape[-1])  # each token of a sequence is one
    x = np.asarray(rows[:: math.ceil(len(rows) / _TESTED_ROWS)], dtype=float)
    n, d = x.shape
    mean = x.mean(axis=0)
    if not mean @ mean < 0.05 + (d + 20 + 8 * np.sqrt(2 * d)) / n:
        return "the training inputs are not centred"

    norms = np.sum(x * x, axis=1)
    gram = x.T @ x if d < n else x @ x.T
    trace_of_square = (np.sum(gram**2) - norms @ norms) / max(1, n * (n - 1))
    distance = trace_of_square / d - 2 * norms.mean() / d + 1
    if not distance < 0.01 + 30 / n + 1000 / n**2:
        return "the training inputs are correlated or not of unit variance"

    excess_kurtosis = np.mean(x**4) / np.mean(x**2) ** 2 - 3
    if n > 30 and abs(excess_kurtosis) > 0.3 + 10 * np.sqrt(24 / x.size):
        return "the training inputs are not normal"
    return ""
