"""The log posterior in whitened coordinates U = M^(1/2) W.

For each input coordinate the expected curvature in the k rows W is the same k x k matrix

    M = d I + (n/D) (c_1^2 v v^T + (E s'^2 - c_1^2) diag(v^2)),

with D the noise variance. In U the posterior has about unit scale wherever the data determine it.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.mcmc import Target
from bayes_fl.model import KnownModel, Units, fused_gradient
from bayes_fl.numerics import Blocks, block_size, matmul, to_blocks
from bayes_fl.posterior._swaps import swap_rows


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PosteriorTarget(Target):
    """A model's posterior on some data. Its records are the rows W."""

    units: Units = field(metadata={"static": True})
    swaps: bool = field(metadata={"static": True})
    data: Blocks
    readouts: Array
    noise_var: Array
    to_rows: Array  # M^(-1/2)
    from_rows: Array
    potential: Any = None  # its `energy(rows)` is added; it must not depend on the rows' order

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
        return value, matmul(self.to_rows, gradient)

    def record(self, position: Array) -> Array:
        return matmul(self.to_rows, position)

    def move(self, key: Array, position: Array) -> Array:
        rows = self.record(position)
        # A lone flip would change the potential, which no other move does.
        moved = swap_rows(key, self.units, rows, self.readouts, self.noise_var, self.data, self.potential is None)
        return position + matmul(self.from_rows, moved - rows)


def whitening(model: KnownModel, n: int, d: int) -> np.ndarray:
    """M^(-1/2)."""
    activation, v = model.activation, model.readouts
    is_feature = np.arange(v.size) < model.features
    slope = v * np.where(is_feature, activation.hermite[1], 1)
    rest = v**2 * is_feature * max(0.0, activation.mean_square_derivative - activation.hermite[1] ** 2)
    values, vectors = np.linalg.eigh(np.outer(slope, slope) + np.diag(rest))
    return (vectors / np.sqrt(d + n / model.noise_var * np.maximum(values, 0))) @ vectors.T


def make_target(model: KnownModel, X: np.ndarray, y: np.ndarray, dtype: str, swaps: bool = False) -> PosteriorTarget:
    to_rows = whitening(model, *X.shape)
    arrays = (model.readouts, model.noise_var, to_rows, np.linalg.inv(to_rows))
    with jax.enable_x64(dtype == "float64"):
        data = to_blocks(X, y - model.intercept, dtype, block_size(512))
        return PosteriorTarget(model.units, swaps, data, *(jax.device_put(np.asarray(x, dtype)) for x in arrays))
