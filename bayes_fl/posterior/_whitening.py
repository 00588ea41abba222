"""Coordinates U in which the posterior has about unit scale wherever the data determine it.

For each input coordinate the expected curvature in the last layer's k rows W is the same k x k matrix

    M = d I + (n/D) (c_1^2 v v^T + (E s'^2 - c_1^2) diag(v^2)),

with D the effective noise variance and d the rows' length, so U = M^(1/2) W. For correlated inputs, n becomes n l along
an eigenvector of their second moment with the eigenvalue l. U then holds the rows in the eigenvectors of both matrices,
each entry in its own unit.

An inner layer's units are all alike under the prior. The squared slope of f in their arguments, summed over them, is
E s'^2 / Var s times that of the layer above.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from bayes_fl.model import KnownModel
from bayes_fl.numerics import matmul

Spectrum = (
    Any  # what `numpy.linalg.eigh` gives for the inputs' second moment; None for white inputs
)


class RowFrame(NamedTuple):
    """For the last layer."""

    to_rows: Any  # M^(-1/2); with `axes`, only M's eigenvectors
    from_rows: Any
    axes: Any = None  # (d, d): the inputs' eigenvectors, as rows
    units: Any = None  # (k, d)

    def rows(self, position: Array) -> Array:
        if self.axes is not None:
            position = matmul(position * self.units, self.axes)
        return matmul(self.to_rows, position)

    def position(self, rows: Array) -> Array:
        position = matmul(self.from_rows, rows)
        return position if self.axes is None else matmul(position, self.axes.T) / self.units

    def pull_back(self, gradient: Array) -> Array:
        if self.axes is None:
            return matmul(self.to_rows, gradient)
        return matmul(matmul(self.from_rows, gradient), self.axes.T) * self.units


class InnerFrame(NamedTuple):
    """For an inner layer. Both matrices are symmetric, and act on its inputs."""

    to_rows: Any
    from_rows: Any

    def rows(self, position: Array) -> Array:
        return matmul(position, self.to_rows)

    def position(self, rows: Array) -> Array:
        return matmul(rows, self.from_rows)

    def pull_back(self, gradient: Array) -> Array:
        return matmul(gradient, self.to_rows)


def frames_for(
    model: KnownModel, n: int, d: int, spectrum: Spectrum
) -> tuple[RowFrame | InnerFrame, ...]:
    """One for each layer. Only the first one's inputs have the `spectrum`."""
    *shapes, (_, length) = model.shapes(d)
    slope = model.activation.mean_square_derivative
    last_information = n / model.effective_noise * slope * (model.readouts @ model.readouts)
    frames: list[RowFrame | InnerFrame] = []
    for index, (units, inputs) in enumerate(shapes):
        information = (
            last_information * (slope / model.activation.variance) ** (len(shapes) - index) / units
        )
        values, vectors = spectrum or (np.ones(inputs), np.eye(inputs))
        roots = np.sqrt(inputs + information * np.maximum(values, 0))
        frames.append(InnerFrame((vectors / roots) @ vectors.T, (vectors * roots) @ vectors.T))
        spectrum = None
    return (*frames, _row_frame(model, n, length, spectrum))


def whitening(model: KnownModel, n: int, d: int) -> np.ndarray:
    """M^(-1/2), for white inputs."""
    values, vectors = _curvature(model)
    return (vectors / np.sqrt(d + n / model.effective_noise * values)) @ vectors.T


def _row_frame(model: KnownModel, n: int, d: int, spectrum: Spectrum) -> RowFrame:
    if spectrum is None:
        to_rows = whitening(model, n, d)
        return RowFrame(to_rows, np.linalg.inv(to_rows))
    values, vectors = _curvature(model)
    curvatures = d + n / model.effective_noise * np.outer(
        values, np.maximum(spectrum.eigenvalues, 0)
    )
    return RowFrame(vectors, np.linalg.inv(vectors), spectrum.eigenvectors.T, curvatures**-0.5)


def _curvature(model: KnownModel) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of one sample's share of M, at unit noise."""
    activation, v = model.activation, model.readouts
    is_feature = np.arange(v.size) < model.features
    slope = v * np.where(is_feature, activation.hermite[1], 1)
    rest = (
        v**2 * is_feature * max(0.0, activation.mean_square_derivative - activation.hermite[1] ** 2)
    )
    values, vectors = np.linalg.eigh(np.outer(slope, slope) + np.diag(rest))
    return np.maximum(values, 0), vectors
