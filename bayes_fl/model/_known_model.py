"""What a Bayesian student assumes about its data. It holds no rows, so it says nothing of a teacher's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model._activations import Activation
from bayes_fl.model._expansion import Expansion, expand_batch
from bayes_fl.model._network import Network
from bayes_fl.model._stack import AnyNetwork, stacked
from bayes_fl.numerics import Array


@dataclass(frozen=True)
class Units:
    """The activation, for z of shape (unit, sample). With `linear_last` the last unit is the identity."""

    activation: Activation
    linear_last: bool = False

    def __call__(self, z: Array) -> Array:
        if not self.linear_last:
            return self.activation(z)
        xp = z.__array_namespace__()
        return xp.where(xp.arange(len(z))[:, None] == len(z) - 1, z, self.activation(z))


class KnownModel(NamedTuple):
    """y follows the `likelihood` about f = sum_i readouts[i] activation(w_i . h) + intercept.

    h is the output of the `inner` layers, or else x. Each row has the prior N(0, I / its length). The *weights* of a
    draw are the rows w_i if there is no inner layer, and otherwise one flat vector of all layers.
    """

    activation: Activation
    readouts: np.ndarray
    noise_var: float
    intercept: float = 0.0
    linear_last: bool = (
        False  # the last unit is linear, and stands for features that were collapsed into noise
    )
    dropped_power: float = 0.0  # the nonlinear power of those features
    likelihood: Likelihood = GAUSSIAN
    inner: tuple[int, ...] = ()

    @property
    def units(self) -> Units:
        return Units(self.activation, self.linear_last)

    @property
    def features(self) -> int:
        """The number of nonlinear units in the last hidden layer."""
        return self.readouts.size - self.linear_last

    @property
    def power(self) -> float:
        """The variance of f under the prior."""
        return float(self.readouts @ self.readouts * self.activation.variance)

    @property
    def effective_noise(self) -> float:
        """The variance of Gaussian noise that would give the posterior the same curvature."""
        return self.likelihood.effective_noise(self.noise_var, self.power)

    @property
    def noise_as_error(self) -> float:
        """The error that an f has which is off by that noise."""
        return self.effective_noise * self.likelihood.sensitivity(self.noise_var, self.power)

    def shapes(self, d: int) -> list[tuple[int, int]]:
        return layer_shapes(d, self.inner, self.readouts.size)

    def draw_prior(self, d: int, rng: np.random.Generator) -> np.ndarray:
        return join_layers(
            [rng.standard_normal(shape) / np.sqrt(shape[1]) for shape in self.shapes(d)]
        )

    def layers(self, weights: Array) -> list[Array]:
        return split_layers(weights, self.inner, self.readouts.size)

    def expand(self, rows: np.ndarray) -> Expansion:
        """The last layer's networks, for a batch of its rows of shape (batch, units, d)."""
        return expand_batch(*self._parts(rows), self.intercept)

    def network(self, weights: np.ndarray) -> AnyNetwork:
        *inner, rows = self.layers(weights)
        return stacked(
            tuple(inner),
            Network(*self._parts(rows), self.intercept),
            self.likelihood,
            self.noise_var,
        )

    def _parts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Activation, np.ndarray]:
        k = self.features
        return (
            rows[..., :k, :],
            self.readouts[:k],
            self.activation,
            self.readouts[k:] @ rows[..., k:, :],
        )


def layer_shapes(d: int, inner: Sequence[int], k: int) -> list[tuple[int, int]]:
    """Each hidden layer's units and their inputs."""
    return [(units, inputs) for inputs, units in pairwise((d, *inner, k))]


def weight_count(d: int, inner: Sequence[int], k: int) -> int:
    return sum(units * inputs for units, inputs in layer_shapes(d, inner, k))


def join_layers(layers: Sequence[Array]) -> Array:
    """The weights of these layers, on NumPy or JAX."""
    if len(layers) == 1:
        return layers[0]
    return layers[0].__array_namespace__().concatenate([rows.ravel() for rows in layers])


def split_layers(weights: Array, inner: Sequence[int], k: int) -> list[Array]:
    """The inverse of `join_layers`, for any batch of weights."""
    if not inner:
        return [weights]
    d = (weights.shape[-1] - weight_count(0, inner, k)) // inner[0]
    shapes = layer_shapes(d, inner, k)
    ends = np.cumsum([units * inputs for units, inputs in shapes])
    parts = weights.__array_namespace__().split(weights, ends[:-1], axis=-1)
    return [
        part.reshape(*weights.shape[:-1], *shape) for part, shape in zip(parts, shapes, strict=True)
    ]


def centring(activation: Activation, readouts: np.ndarray, likelihood: Likelihood) -> float:
    """The intercept. With two classes it takes off the mean of f, or nearly all of a ReLU's labels would be alike."""
    is_needed = likelihood.has_classes and not activation.is_odd
    return -float(activation.hermite[0] * readouts.sum()) if is_needed else 0.0
