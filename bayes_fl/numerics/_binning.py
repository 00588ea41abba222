"""Replacing many positive numbers by a few, where only their distribution matters."""

import numpy as np


def merge_in_log_bins(
    values: np.ndarray, weights: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and the total weight in each bin of log(values), in increasing order.

    A weighted sum of a smooth function of the values changes by about width^2 / 24.
    """
    bins = np.unique(np.floor(np.log(values) / width), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights / totals[bins] * values), totals
