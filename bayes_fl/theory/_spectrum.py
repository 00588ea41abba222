"""The eigenvalues l of the inputs' covariance C, and one row seen through them.

A row that is measured with the precision h l along each eigenvector has the overlap q = w^T C w_teacher =
<h l^2 / (1 + h l)>, where <.> is the mean over eigenvalues. After Barbier, Camilli, Nguyen, Pastore and Skerk
(arXiv:2510.24616).
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.numerics import merge_in_log_bins

_BIN = 0.03
_SMALLEST = 1e-12


class Spectrum(NamedTuple):
    """Distinct eigenvalues of mean 1, in increasing order, and the share of each. Hashable, for caches."""

    values: tuple[float, ...] = (1.0,)
    shares: tuple[float, ...] = (1.0,)

    @property
    def mean_square(self) -> float:
        return float(np.square(self.values) @ self.shares)

    def gap(self, h: np.ndarray) -> np.ndarray:
        """1 - q."""
        return (self.values / (1 + np.outer(h, self.values))) @ self.shares

    def cost(self, h: np.ndarray) -> np.ndarray:
        """Twice the entropy that the row gives up, for each input. For white inputs it is -q - log(1 - q)."""
        return np.log1p(np.outer(h, self.values)) @ self.shares - h * self.gap(h)


WHITE = Spectrum()


def spectrum_of(variances: np.ndarray | None) -> Spectrum:
    if variances is None:
        return WHITE
    values, shares = merge_in_log_bins(
        np.maximum(variances, _SMALLEST), np.ones(variances.size), _BIN
    )
    return Spectrum(tuple(values), tuple(shares / variances.size))
