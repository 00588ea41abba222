"""The joint law of a link's indices z and its label y, and what follows from E[f(z) | y] alone."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_fl.numerics import quadrature
from bayes_fl.studies.links._links import Link, LinkLike, get_link
from bayes_fl.utils import positive

_LEVELS = ndtr(
    np.linspace(-5, 5, 401)
)  # the bins are finest in the tails, where the labels spread out
LEAST_MOMENT = (
    1e-3  # the optimal preprocessing, 1 - 1 / E[z^2 | y], is clipped where that is smaller
)
HIT = 0.5  # the overlap that counts as arrival
NEGLIGIBLE = 1e-4  # of E (E[f | y])^2 for f of unit variance; binning leaves less than this


class LabelLaw(NamedTuple):
    """For each of some hundred bins of y, in order."""

    weights: np.ndarray
    labels: np.ndarray  # E[y | bin]
    first: np.ndarray  # E[z | bin]
    second: np.ndarray  # E[z z^T | bin]

    def second_at(self, y: np.ndarray) -> np.ndarray:
        columns = self.second.reshape(len(self.labels), -1).T
        return np.transpose([np.interp(y, self.labels, column) for column in columns]).reshape(
            -1, *self.second.shape[1:]
        )


def index_nodes(k: int) -> tuple[np.ndarray, np.ndarray]:
    if k > 2:
        from scipy.stats import qmc

        return ndtri(qmc.Sobol(k, rng=0).random_base2(21) + 2.0**-31), np.full(2**21, 2.0**-21)
    nodes, weights = quadrature(4e-5 if k == 1 else 0.01, 6.5)
    grid = np.stack(np.meshgrid(*[nodes] * k), axis=-1).reshape(-1, k)
    return grid, weights if k == 1 else np.outer(weights, weights).ravel()


def bin_labels(
    y: np.ndarray, weights: np.ndarray, values: np.ndarray, noise_var: float, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bins' weights, their mean labels, and the means in them of each row of `values`."""
    edges = np.unique(np.quantile(y, levels, weights=weights, method="inverted_cdf"))
    # An edge that falls on a label would let rounding part the equal labels of z and -z.
    bins = np.searchsorted(edges + 1e-11 * np.abs(edges), y)
    sums = np.array([np.bincount(bins, weights * row) for row in (1, y, *values)])
    sums = sums[:, sums[0] > 0]
    if noise_var:
        centres, sd = sums[1] / sums[0], np.sqrt(noise_var)
        marks = np.sort(
            np.add.outer(centres[:: 1 + len(centres) // 60], sd * np.linspace(-5, 5, 41)), axis=None
        )[::3]
        gaps = (
            np.concatenate([[-np.inf], np.union1d(marks, edges), [np.inf]]) - centres[:, None]
        ) / sd
        pull = -sd * sums[0] @ np.diff(np.exp(-(gaps**2) / 2)) / np.sqrt(2 * np.pi)
        sums = sums @ np.diff(ndtr(gaps))
        sums[1] += pull
        sums = sums[:, sums[0] > 1e-12]
    return sums[0] / sums[0].sum(), sums[1] / sums[0], sums[2:] / sums[0]


def label_law(link: LinkLike, noise_var: float = 0.0) -> LabelLaw:
    return _label_law(get_link(link), positive("noise_var", noise_var, or_zero=True))


@lru_cache(maxsize=16)
def _label_law(link: Link, noise_var: float) -> LabelLaw:
    k, (z, weights) = link.k, index_nodes(link.k)
    values = np.vstack([z.T, (z.T[:, None] * z.T).reshape(k * k, -1)])
    mass, labels, means = bin_labels(link(z), weights, values, noise_var, _LEVELS)
    return LabelLaw(mass, labels, means[:k].T, means[k:].T.reshape(-1, k, k))
