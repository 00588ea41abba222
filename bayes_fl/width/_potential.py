"""The overlap of each of the teacher's features with its nearest row, and the umbrella potential on it."""

from typing import NamedTuple

import numpy as np

from bayes_fl.model import Network
from bayes_fl.numerics import Array


class UmbrellaPotential(NamedTuple):
    """The energy sum_j stiffness_j (overlap_j - centre_j)^2 / 2."""

    features: Array  # (k, d), at unit norm
    orientations: (
        Array  # (2, row, feature): 1 where a row can stand for the feature; for its negative
    )
    stiffness: Array
    centres: Array

    def overlaps(self, rows: Array) -> Array:
        """Each feature's largest cosine with any row, smoothed to a 16-norm. It does not depend on the rows' order."""
        xp = rows.__array_namespace__()
        cosines = rows @ self.features.T / xp.sqrt(xp.sum(rows * rows, axis=-1, keepdims=True))
        powers = (
            xp.where(cosines > 0, self.orientations[0], self.orientations[1])
            * 4
            * cosines
            * cosines
        )
        for _ in range(3):
            powers = powers * powers
        return (xp.sum(powers, axis=-2) + 1e-20) ** (1 / 16) / 2

    def energy(self, rows: Array) -> Array:
        return (self.stiffness * (self.overlaps(rows) - self.centres) ** 2).sum() / 2


def flat_potential(teacher: Network, dtype: str) -> UmbrellaPotential:
    """A row stands for a feature in the orientations that give its unit a positive correlation with the teacher's."""
    squares = teacher.activation.hermite**2
    agree = np.where(np.equal.outer(teacher.readouts < 0, teacher.readouts < 0), 1, -1)
    orientations = np.array([agree > 0, agree * (squares[2::2].sum() - squares[3::2].sum()) > 0])
    features = teacher.rows / np.linalg.norm(teacher.rows, axis=1, keepdims=True)
    zero = np.zeros(len(features))
    return UmbrellaPotential(*(part.astype(dtype) for part in (features, orientations, zero, zero)))
