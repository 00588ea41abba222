"""The joint law of a link's indices z and its label y, as means of functions of z in bins of y."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_fl.numerics import quadrature
from bayes_fl.studies.links._links import Link, LinkLike, get_link
from bayes_fl.utils import positive

_LEVELS = ndtr(np.linspace(-5, 5, 401))  # bins are finest in the tails, where labels spread out
LEAST_MOMENT = 1e-3  # at which the optimal preprocessing, 1 - 1 / E[z^2 | y], is clipped
HIT = 0.5  # the overlap that counts as arrival
NEGLIGIBLE = 1e-4  # of E (E[f | y])^2 for f of unit variance; binning leaves less than this


class LabelLaw(NamedTuple):
    """The probability and some means of each of a few hundred bins of y, in order."""

    weights: np.ndarray
    labels: np.ndarray  # E[y | bin]
    first: np.ndarray  # E[z | bin]
    second: np.ndarray  # E[z z^T | bin]

    @property
    def k(self) -> int:
        """The number of indices."""
        return self.first.shape[1]

    def second_at(self, y: np.ndarray) -> np.ndarray:
        """Return E[z z^T | y] for each label."""
        entries = self.second.reshape(-1, self.k**2).T
        at_labels = np.transpose([np.interp(y, self.labels, entry) for entry in entries])
        return at_labels.reshape(-1, self.k, self.k)


def index_nodes(k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes of shape (node, k) and weights for k standard normal indices."""
    if k > 2:
        from scipy.stats import qmc

        return ndtri(qmc.Sobol(k, rng=0).random_base2(21) + 2.0**-31), np.full(2**21, 2.0**-21)
    nodes, weights = quadrature(4e-5 if k == 1 else 0.01, 6.5)
    grid = np.stack(np.meshgrid(*[nodes] * k), axis=-1).reshape(-1, k)
    return grid, weights if k == 1 else np.outer(weights, weights).ravel()


def bin_labels(
    y: np.ndarray, weights: np.ndarray, values: np.ndarray, noise_var: float, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bins' weights, their mean labels, and the means in them of each row of `values`.

    The bins' edges are the quantiles of the noiseless labels y at these `levels`.
    """
    edges = np.unique(np.quantile(y, levels, weights=weights, method="inverted_cdf"))
    # An edge that falls on a label would let rounding part the equal labels of z and -z.
    bins = np.searchsorted(edges + 1e-11 * np.abs(edges), y)
    sums = np.array([np.bincount(bins, weights * row) for row in (1, y, *values)])
    sums = sums[:, sums[0] > 0]
    if noise_var:
        sums = _with_noise(sums, edges, np.sqrt(noise_var))
    masses = sums[0]
    return masses / masses.sum(), sums[1] / masses, sums[2:] / masses


def _with_noise(sums: np.ndarray, edges: np.ndarray, sd: float) -> np.ndarray:
    """Return the sums of 1, y and the values in new bins, once y has Gaussian noise."""
    masses = sums[0]
    centres = sums[1] / masses
    around = np.add.outer(centres[:: 1 + len(centres) // 60], sd * np.linspace(-5, 5, 41))
    edges = np.union1d(np.sort(around, axis=None)[::3], edges)
    gaps = (np.concatenate([[-np.inf], edges, [np.inf]]) - centres[:, None]) / sd
    sums = sums @ np.diff(ndtr(gaps))
    sums[1] -= sd * masses @ np.diff(np.exp(-(gaps**2) / 2)) / np.sqrt(2 * np.pi)  # the noise's sum
    return sums[:, sums[0] > 1e-12]


def label_law(link: LinkLike, noise_var: float = 0.0) -> LabelLaw:
    return _label_law(get_link(link), positive("noise_var", noise_var, or_zero=True))


@lru_cache(maxsize=16)
def _label_law(link: Link, noise_var: float) -> LabelLaw:
    k = link.k
    z, weights = index_nodes(k)
    values = np.vstack([z.T, (z.T[:, None] * z.T).reshape(k * k, -1)])
    masses, labels, means = bin_labels(link(z), weights, values, noise_var, _LEVELS)
    return LabelLaw(masses, labels, first=means[:k].T, second=means[k:].T.reshape(-1, k, k))
