"""Estimates whose standard error is the scatter between independent chains, so that no autocorrelation is needed."""

from typing import NamedTuple

import numpy as np


class Scatter(NamedTuple):
    mean: float
    se: float
    degrees: int  # of freedom of the standard error


def pair_mean(products: np.ndarray) -> float:
    """The mean of a symmetric (chain, chain) matrix over pairs of different chains."""
    chains = len(products)
    return float((products.sum() - np.trace(products)) / (chains * (chains - 1)))


def pseudo_values(products: np.ndarray) -> np.ndarray:
    """The jackknife's value for each chain. They have the mean `pair_mean`, and scatter as independent values would."""
    chains = len(products)
    with_others = products.sum(axis=1) - np.diag(products)
    return pair_mean(products) + 2 * (with_others - with_others.mean()) / (chains - 2)


def scatter(*groups: np.ndarray) -> Scatter:
    """The mean of all the values, one for each chain. A difference between the groups is not in its standard error."""
    values = np.concatenate(groups)
    degrees = values.size - len(groups)
    squares = sum(np.sum((group - group.mean()) ** 2) for group in groups)
    return Scatter(float(values.mean()), float(np.sqrt(squares / degrees / values.size)), degrees)
