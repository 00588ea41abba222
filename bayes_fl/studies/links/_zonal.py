"""Even quartic functions on the sphere, as sums of zonal harmonics, with exact inner products.

P_2 and P_4 are the Gegenbauer polynomials with P(1) = 1, and N_2 and N_4 count the harmonics of
each degree. For x uniform on the unit sphere, E P_l(u.x) P_m(v.x) is P_l(u.v) / N_l if l = m, and
otherwise 0.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from bayes_fl.numerics import Array, row_blocks, unit_rows


def gegenbauer(t: Array, d: float) -> tuple[Array, Array]:
    """Return P_2(t) and P_4(t)."""
    square = t * t
    second = (d * square - 1) / (d - 1)
    fourth = ((d + 2) * square * ((d + 4) * square - 6) + 3) / (d * d - 1)
    return second, fourth


def harmonics(d: int) -> np.ndarray:
    """Return N_2 and N_4."""
    return np.array([comb(d + 1, 2) - 1, comb(d + 3, 4) - comb(d + 1, 2)], float)


@dataclass(frozen=True, eq=False)
class Zonal:
    """f(x) = intercept + sum_{l = 2, 4} sum_j weights[l, j] sqrt(N_l) P_l(rows[j] . x / |x|)."""

    rows: np.ndarray  # of unit norm
    weights: np.ndarray
    intercept: float = 0.0

    def predict(self, X: np.ndarray) -> np.ndarray:
        scales = np.sqrt(harmonics(self.rows.shape[1]))
        return scales @ self._sums(unit_rows(np.asarray(X, dtype=float))) + self.intercept

    def distance(self, other: "Zonal") -> float:
        """Return E (f - other)^2."""
        gap = Zonal(np.vstack([self.rows, other.rows]), np.hstack([self.weights, -other.weights]))
        power = np.sum(gap.weights * gap._sums(gap.rows))
        return float(np.maximum(0.0, power)) + (self.intercept - other.intercept) ** 2

    def _sums(self, points: np.ndarray) -> np.ndarray:
        """Return sum_j weights[l, j] P_l(rows[j] . point), for each degree and point."""
        d = points.shape[1]
        polynomials = (np.array(gegenbauer(x @ self.rows.T, d)) for x in row_blocks(points))
        return np.hstack([np.matvec(values, self.weights) for values in polynomials])
