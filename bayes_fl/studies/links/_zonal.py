"""Even quartic functions on the sphere, as sums of zonal harmonics, with their exact inner products.

P_2 and P_4 are the Gegenbauer polynomials with P(1) = 1, and N_2 and N_4 count the harmonics of each degree.
For x uniform on the unit sphere, E P_l(u.x) P_m(v.x) is P_l(u.v) / N_l if l = m, and otherwise 0.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from bayes_fl.numerics import BLOCK, Array, unit_rows


def gegenbauer(t: Array, d: float) -> tuple[Array, Array]:
    """P_2(t) and P_4(t)."""
    square = t * t
    return (d * square - 1) / (d - 1), ((d + 2) * square * ((d + 4) * square - 6) + 3) / (d * d - 1)


def harmonics(d: int) -> np.ndarray:
    """N_2 and N_4."""
    return np.array(
        [comb(d + degree - 1, degree) - comb(d + degree - 3, degree - 2) for degree in (2, 4)],
        float,
    )


@dataclass(frozen=True, eq=False)
class Zonal:
    """f(x) = intercept + sum over l = 2, 4 and j of weights[l, j] sqrt(N_l) P_l(rows[j] . x / |x|)."""

    rows: np.ndarray  # of unit norm
    weights: np.ndarray
    intercept: float = 0.0

    def predict(self, X: np.ndarray) -> np.ndarray:
        scales = np.sqrt(harmonics(self.rows.shape[1]))
        return scales @ self._sums(unit_rows(np.asarray(X, dtype=float))) + self.intercept

    def distance(self, other: "Zonal") -> float:
        """E (f - other)^2."""
        gap = Zonal(np.vstack([self.rows, other.rows]), np.hstack([self.weights, -other.weights]))
        return (
            float(np.maximum(0.0, np.sum(gap.weights * gap._sums(gap.rows))))
            + (self.intercept - other.intercept) ** 2
        )

    def _sums(self, points: np.ndarray) -> np.ndarray:
        """sum_j weights[l, j] P_l(rows[j] . point), for each degree and point."""
        blocks = (
            points[first : first + BLOCK] @ self.rows.T for first in range(0, len(points), BLOCK)
        )
        return np.hstack(
            [np.matvec(np.array(gegenbauer(t, points.shape[1])), self.weights) for t in blocks]
        )
