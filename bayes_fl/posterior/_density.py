"""The log posterior in whitened coordinates U = M^(1/2) W.

For each input coordinate the expected curvature in the k rows W is the same k x k matrix

    M = d I + (n/D) (c_1^2 v v^T + (E s'^2 - c_1^2) diag(v^2)),

with D the noise variance. In U the posterior has about unit scale wherever the data determine it.

For correlated inputs, n becomes n l along an eigenvector of their second moment with the eigenvalue l. U then holds the
rows in the eigenvectors of both matrices, each entry in its own unit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.mcmc import Target
from bayes_fl.model import KnownModel, Units, fused_gradient
from bayes_fl.numerics import Blocks, block_size, matmul, second_moment, to_blocks
from bayes_fl.posterior._swaps import swap_rows


class InputAxes(NamedTuple):
    vectors: Any  # (d, d): the inputs' eigenvectors, as rows
    units: Any  # (k, d)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PosteriorTarget(Target):
    """A model's posterior on some data. Its records are the rows W."""

    units: Units = field(metadata={"static": True})
    swaps: bool = field(metadata={"static": True})
    data: Blocks
    readouts: Array
    noise_var: Array
    to_rows: Array  # M^(-1/2); with `axes`, only M's eigenvectors
    from_rows: Array
    potential: Any = None  # its `energy(rows)` is added; it must not depend on the rows' order
    axes: InputAxes | None = None

    @property
    def move_gradients(self) -> int:
        return 2 * self.swaps

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        """The log density is less a constant that keeps it near 0."""
        rows = self.record(position)
        d = rows.shape[1]
        fit = fused_gradient(self.units, rows, self.readouts, self.data, offset=self.noise_var)
        value = -(fit.squares / self.noise_var + jnp.sum(d * rows**2 - 1)) / 2
        gradient = fit.rows / self.noise_var - d * rows
        if self.potential is not None:
            with jax.default_matmul_precision("highest"):
                energy, force = jax.value_and_grad(self.potential.energy)(rows)
            value, gradient = value - energy, gradient - force
        if self.axes is None:
            return value, matmul(self.to_rows, gradient)
        return value, matmul(matmul(self.from_rows, gradient), self.axes.vectors.T) * self.axes.units

    def record(self, position: Array) -> Array:
        if self.axes is not None:
            position = matmul(position * self.axes.units, self.axes.vectors)
        return matmul(self.to_rows, position)

    def position_of(self, rows: Any) -> Array:
        """The inverse of `record`."""
        position = matmul(self.from_rows, rows)
        return position if self.axes is None else matmul(position, self.axes.vectors.T) / self.axes.units

    def move(self, key: Array, position: Array) -> Array:
        rows = self.record(position)
        # A lone flip would change the potential, which no other move does.
        moved = swap_rows(key, self.units, rows, self.readouts, self.noise_var, self.data, self.potential is None)
        return position + self.position_of(moved - rows)


def whitening(model: KnownModel, n: int, d: int) -> np.ndarray:
    """M^(-1/2), for white inputs."""
    values, vectors = _curvature(model)
    return (vectors / np.sqrt(d + n / model.noise_var * values)) @ vectors.T


def _curvature(model: KnownModel) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of one sample's share of M, at unit noise."""
    activation, v = model.activation, model.readouts
    is_feature = np.arange(v.size) < model.features
    slope = v * np.where(is_feature, activation.hermite[1], 1)
    rest = v**2 * is_feature * max(0.0, activation.mean_square_derivative - activation.hermite[1] ** 2)
    values, vectors = np.linalg.eigh(np.outer(slope, slope) + np.diag(rest))
    return np.maximum(values, 0), vectors


def make_target(
    model: KnownModel, X: np.ndarray, y: np.ndarray, dtype: str, swaps: bool = False, white: bool = True
) -> PosteriorTarget:
    """Unless the inputs are said to be `white`, the coordinates also undo the second moment of X."""
    return tempered_targets(model, X, y, dtype, swaps, white)(model.noise_var)


def tempered_targets(
    model: KnownModel, X: np.ndarray, y: np.ndarray, dtype: str, swaps: bool, white: bool
) -> Callable[[float], PosteriorTarget]:
    """The model's target as a function of the noise variance that it assumes. All share one copy of the data."""
    n, d = X.shape
    spectrum = None if white else np.linalg.eigh(second_moment(X))
    with jax.enable_x64(dtype == "float64"):
        data = to_blocks(X, y - model.intercept, dtype, block_size(512))

    def target_at(noise_var: float) -> PosteriorTarget:
        if spectrum is None:
            to_rows, axes = whitening(model._replace(noise_var=noise_var), n, d), None
        else:
            values, to_rows = _curvature(model)
            curvatures = d + n / noise_var * np.outer(values, np.maximum(spectrum.eigenvalues, 0))
            axes = InputAxes(spectrum.eigenvectors.T, curvatures**-0.5)
        given = (model.readouts, noise_var, to_rows, np.linalg.inv(to_rows), None, axes)
        with jax.enable_x64(dtype == "float64"):
            arrays = jax.tree.map(lambda x: jax.device_put(np.asarray(x, dtype)), given)
        return PosteriorTarget(model.units, swaps, data, *arrays)

    return target_at
