"""The joint law of a link's indices z and its label y, and what follows from E[f(z) | y] alone."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.special import ndtr, ndtri

from bayes_fl._checks import positive
from bayes_fl.model._hermite import polynomials, quadrature
from bayes_fl.model._links import Link, LinkLike, get_link, single_index

_LEVELS = ndtr(np.linspace(-5, 5, 401))  # the bins are finest in the tails, where the labels spread out
_NEGLIGIBLE = 1e-4  # of E (E[f | y])^2 for f of unit variance; binning leaves less than this
_MAX_EXPONENT = 12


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


class Subspaces(NamedTuple):
    """Orthonormal rows in the space of the k indices. Multiply by the teacher's rows for directions of x."""

    easy: np.ndarray
    hard: np.ndarray


class Exponents(NamedTuple):
    """Each is None if it exceeds 12."""

    information: int | None  # the least l >= 1 with E[f(z) He_l(z)] != 0
    of_square: int | None  # the same for f^2, which governs alternating SGD
    generative: int | None  # the least l >= 1 with E[He_l(z) | y] not always 0


def _nodes(k: int) -> tuple[np.ndarray, np.ndarray]:
    if k > 2:
        from scipy.stats import qmc

        return ndtri(qmc.Sobol(k, rng=0).random_base2(21) + 2.0**-31), np.full(2**21, 2.0**-21)
    nodes, weights = quadrature(4e-5 if k == 1 else 0.01, 6.5)
    grid = np.stack(np.meshgrid(*[nodes] * k), axis=-1).reshape(-1, k)
    return grid, weights if k == 1 else np.outer(weights, weights).ravel()


def _binned(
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
        marks = np.sort(np.add.outer(centres[:: 1 + len(centres) // 60], sd * np.linspace(-5, 5, 41)), axis=None)[::3]
        gaps = (np.concatenate([[-np.inf], np.union1d(marks, edges), [np.inf]]) - centres[:, None]) / sd
        pull = -sd * sums[0] @ np.diff(np.exp(-(gaps**2) / 2)) / np.sqrt(2 * np.pi)
        sums = sums @ np.diff(ndtr(gaps))
        sums[1] += pull
        sums = sums[:, sums[0] > 1e-12]
    return sums[0] / sums[0].sum(), sums[1] / sums[0], sums[2:] / sums[0]


def label_law(link: LinkLike, noise_var: float = 0.0) -> LabelLaw:
    return _label_law(get_link(link), positive("noise_var", noise_var, or_zero=True))


@lru_cache(maxsize=16)
def _label_law(link: Link, noise_var: float) -> LabelLaw:
    k, (z, weights) = link.k, _nodes(link.k)
    values = np.vstack([z.T, (z.T[:, None] * z.T).reshape(k * k, -1)])
    mass, labels, means = _binned(link(z), weights, values, noise_var, _LEVELS)
    return LabelLaw(mass, labels, means[:k].T, means[k:].T.reshape(-1, k, k))


def subspaces(link: LinkLike) -> Subspaces:
    """A direction v is hard if E[v . z | y] = 0 for every y, so that no first moment reveals it."""
    law = label_law(link)
    values, vectors = np.linalg.eigh((law.first.T * law.weights) @ law.first)
    easy = values > (10 if len(values) > 2 else 1) * _NEGLIGIBLE

    def basis(columns: np.ndarray) -> np.ndarray:
        """As near the coordinate axes as the subspace allows."""
        axes, triangle, _ = qr(np.round(columns @ columns.T, 12), pivoting=True)
        return (axes * np.sign(np.diag(triangle))).T[: columns.shape[1]] + 0.0

    return Subspaces(basis(vectors[:, easy]), basis(vectors[:, ~easy]))


def weak_recovery_threshold(link: LinkLike, noise_var: float = 0.0) -> float:
    """The n/d above which an efficient method first beats chance: 0 with an easy direction, and infinite if
    it exceeds 1,000, which binning cannot tell from second moments that reveal nothing."""
    law = label_law(link, noise_var)
    if len(subspaces(link).easy):
        return 0.0
    excess = law.second - np.eye(k := law.first.shape[1])
    # The map B -> E[G B G]. It is positive, so its top eigenvector is a symmetric matrix.
    top = np.linalg.eigvalsh(np.einsum("b,bij,bkl->ikjl", law.weights, excess, excess).reshape(k * k, -1))[-1]
    return float(1 / top) if top > 10 * _NEGLIGIBLE else np.inf


def link_exponents(link: LinkLike) -> Exponents:
    """The information and generative exponents of a link of one index."""
    z, weights = _nodes(1)
    y, basis = single_index(link, "An exponent")(z), polynomials(z[:, 0], _MAX_EXPONENT)[1:]
    mass, _, means = _binned(y, weights, basis, 0.0, np.linspace(0, 1, 41)[1:-1])
    nodes, wide = quadrature(0.001)  # high degrees need the far tails
    f, weighted = get_link(link)(nodes[:, None]), polynomials(nodes, _MAX_EXPONENT)[1:] * wide

    def least(present: np.ndarray) -> int | None:
        return int(present.argmax()) + 1 if present.any() else None

    first, square = (least((weighted @ g) ** 2 > 1e-11 * (wide @ g**2)) for g in (f, f**2))
    return Exponents(first, square, least(means**2 @ mass > _NEGLIGIBLE / 100))
