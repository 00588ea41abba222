"""A change of coordinates that gives an array of unknowns about unit scale in every direction.

The samplers have a unit mass matrix, so a target moves in such coordinates. Each model finds its
curvature in its own way, and hands it over as one `Whitening` for each of its arrays.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.numerics import Array, matmul


class Whitening(NamedTuple):
    """values = origin + units * (left @ (scales * position) @ right).

    A part that is None is left out. `left` and `right` come with their inverses. An array of
    any shape is taken in the shape of the `scales`.
    """

    origin: Array = None
    units: Array = None
    left: Array = None
    left_inverse: Array = None
    scales: Array = None
    right: Array = None
    right_inverse: Array = None

    def values(self, position: Array) -> Array:
        """Return the unknowns at this position."""
        values = self._as_matrix(position)
        values = values if self.scales is None else self.scales * values
        values = values if self.right is None else matmul(values, self.right)
        values = values if self.left is None else matmul(self.left, values)
        values = values if self.units is None else self.units * values
        values = values.reshape(position.shape)
        return values if self.origin is None else self.origin + values

    def position(self, values: Array) -> Array:
        """Return the position of these unknowns."""
        position = self._as_matrix(values if self.origin is None else values - self.origin)
        position = position if self.units is None else position / self.units
        position = position if self.left is None else matmul(self.left_inverse, position)
        position = position if self.right is None else matmul(position, self.right_inverse)
        position = position if self.scales is None else position / self.scales
        return position.reshape(values.shape)

    def _as_matrix(self, array: Array) -> Array:
        return array if self.scales is None else array.reshape(self.scales.shape)


def inverse_roots(values: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return C^(-1/2) and C^(1/2) for the curvature C with these eigenvalues and eigenvectors."""
    roots = np.sqrt(values)
    return (vectors / roots) @ vectors.T, (vectors * roots) @ vectors.T
