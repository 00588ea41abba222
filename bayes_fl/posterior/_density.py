"""The log posterior of a `KnownModel`, in whitened coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.likelihood import Likelihood
from bayes_fl.mcmc import Target
from bayes_fl.model import Inner, KnownModel, Units, fused_gradient, join_layers, split_layers
from bayes_fl.numerics import Blocks, block_size, second_moment, to_blocks
from bayes_fl.posterior._swaps import GRADIENTS_OF_PASSES, swap_rows, swap_rows_by_passes
from bayes_fl.posterior._whitening import InnerFrame, RowFrame, frames_for

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PosteriorTarget(Target):
    """A model's posterior on some data. Its records are the model's weights, and a position has their shape."""

    units: Units = field(metadata=_STATIC)
    likelihood: Likelihood = field(metadata=_STATIC)
    inner: tuple[int, ...] = field(metadata=_STATIC)
    swaps: bool = field(metadata=_STATIC)
    data: Blocks
    readouts: Array
    intercept: Array
    noise_var: Array
    frames: tuple[RowFrame | InnerFrame, ...]
    potential: Any = None  # its `energy(rows)` is added; it must not depend on the rows' order

    @property
    def move_gradients(self) -> int:
        if not self.swaps:
            return 0
        return 2 if self.likelihood.loss(self.noise_var) is None else 1 + GRADIENTS_OF_PASSES

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        """The log density is less a constant that keeps it near 0."""
        layers = self._layers(self.record(position))
        *inner, rows = layers
        fit = fused_gradient(
            self.units,
            rows,
            self.readouts,
            self.data,
            self.intercept,
            offset=self.noise_var,
            loss=self.likelihood.loss(self.noise_var),
            inner=Inner(self.units.activation, inner),
        )
        prior_squares = sum(jnp.sum(layer.shape[1] * layer**2 - 1) for layer in layers)
        value = -(fit.squares / self.noise_var + prior_squares) / 2
        gradients = [
            pull / self.noise_var - layer.shape[1] * layer
            for pull, layer in zip((*fit.inner, fit.rows), layers, strict=True)
        ]
        if self.potential is not None:
            with jax.default_matmul_precision("highest"):
                energy, force = jax.value_and_grad(self.potential.energy)(rows)
            value -= energy
            gradients[-1] -= force
        return value, join_layers(
            [frame.pull_back(one) for frame, one in zip(self.frames, gradients, strict=True)]
        )

    def record(self, position: Array) -> Array:
        return join_layers(
            [
                frame.rows(one)
                for frame, one in zip(self.frames, self._layers(position), strict=True)
            ]
        )

    def position_of(self, weights: Any) -> Array:
        """The inverse of `record`."""
        return join_layers(
            [
                frame.position(one)
                for frame, one in zip(self.frames, self._layers(weights), strict=True)
            ]
        )

    def move(self, key: Array, position: Array) -> Array:
        """For one hidden layer."""
        rows = self.record(position)
        # A lone flip would change the potential, which no other move does.
        given = (
            self.units,
            rows,
            self.readouts,
            self.noise_var,
            self.data,
            self.potential is None,
            self.intercept,
        )
        loss = self.likelihood.loss(self.noise_var)
        moved = swap_rows(key, *given) if loss is None else swap_rows_by_passes(key, *given, loss)
        return position + self.position_of(moved - rows)

    def _layers(self, weights: Array) -> list[Array]:
        return split_layers(weights, self.inner, len(self.readouts))


def make_target(
    model: KnownModel,
    X: np.ndarray,
    y: np.ndarray,
    dtype: str,
    swaps: bool = False,
    white: bool = True,
) -> PosteriorTarget:
    """Unless the inputs are said to be `white`, the coordinates also undo the second moment of X."""
    return tempered_targets(model, X, y, dtype, swaps, white)(model.noise_var)


def tempered_targets(
    model: KnownModel, X: np.ndarray, y: np.ndarray, dtype: str, swaps: bool, white: bool
) -> Callable[[float], PosteriorTarget]:
    """The model's target as a function of the noise variance that it assumes. All share one copy of the data."""
    spectrum = None if white else np.linalg.eigh(second_moment(X))
    with jax.enable_x64(dtype == "float64"):
        data = to_blocks(X, y, dtype, block_size(512))

    def target_at(noise_var: float) -> PosteriorTarget:
        frames = frames_for(model._replace(noise_var=noise_var), len(X), X.shape[1], spectrum)
        given = model.readouts, model.intercept, noise_var, frames
        with jax.enable_x64(dtype == "float64"):
            arrays = jax.tree.map(lambda x: jax.device_put(np.asarray(x, dtype)), given)
        return PosteriorTarget(model.units, model.likelihood, model.inner, swaps, data, *arrays)

    return target_at
