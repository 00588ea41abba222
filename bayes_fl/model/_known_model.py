"""What a Bayesian student assumes: an architecture, a Gaussian prior and a likelihood.

It holds none of the weights that are to be learned, so it says nothing of a teacher's features.
Chains and files hold those weights as one array, a *draw*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model._activations import Activation
from bayes_fl.model._expansion import Expansion, expand_batch
from bayes_fl.model._network import AnyNetwork, BoundArchitecture, Network
from bayes_fl.model._perceptron import Perceptron, Weights, layer_shapes
from bayes_fl.model._readouts import strengths
from bayes_fl.model._stack import Stack, stacked
from bayes_fl.numerics import Array


class Layout(NamedTuple):
    """How arrays of these `shapes` make one draw: a lone matrix stays one, and the rest go flat."""

    shapes: tuple[tuple[int, ...], ...]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def is_matrix(self) -> bool:
        return len(self.shapes) == 1 and len(self.shapes[0]) == 2

    def join(self, arrays: Sequence[Array]) -> Array:
        """Return the draw of these arrays, on NumPy or JAX."""
        if self.is_matrix:
            return arrays[0]
        return arrays[0].__array_namespace__().concatenate([array.ravel() for array in arrays])

    def split(self, draws: Array) -> list[Array]:
        """Return the arrays of a draw, or of any batch of draws."""
        if self.is_matrix:
            return [draws]
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = draws.__array_namespace__().split(draws, ends[:-1], axis=-1)
        batch = draws.shape[:-1]
        return [part.reshape(batch + shape) for part, shape in zip(parts, self.shapes, strict=True)]


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownModel:
    """The model of any `Architecture`, all of whose weights are to be learned.

    Attributes:
        noise_var: One for all outputs. A blind student's may be a vector with one for each.
        dropped_power: That of any part of the teacher which the model takes for noise.
    """

    architecture: Any
    noise_var: Any
    likelihood: Likelihood = GAUSSIAN
    dropped_power: float = 0.0

    def __post_init__(self) -> None:
        vars(self)["likelihood"] = self.likelihood.for_outputs(self.outputs)  # it is frozen

    @property
    def outputs(self) -> int:
        return math.prod(self.architecture.output_shape)

    @cached_property
    def prior_sds(self) -> list[Any]:
        """The prior's standard deviations for each array of a draw."""
        return self.architecture.as_arrays(self.architecture.prior_sd)

    @property
    def prior_means(self) -> list[Any]:
        """The prior's means for each array of a draw."""
        return [0.0] * len(self.layout.shapes)

    @cached_property
    def layout(self) -> Layout:
        return Layout(tuple(sd.shape for sd in self.prior_sds))

    @property
    def power(self) -> float:
        """The variance of an output under the prior."""
        return self.architecture.power

    @property
    def effective_noise(self) -> float:
        """The variance of Gaussian noise that would give the posterior the same curvature."""
        return self.likelihood.effective_noise(self.noise_var, self.power)

    @property
    def noise_as_error(self) -> float:
        """The error of a network whose output is off by that noise."""
        return self.effective_noise * self.likelihood.sensitivity(self.noise_var, self.power)

    def draw_prior(self, rng: np.random.Generator) -> np.ndarray:
        """Return a draw from the prior."""
        pairs = zip(self.prior_sds, self.layout.shapes, strict=True)
        return self.layout.join(
            [np.asarray(sd * rng.standard_normal(shape)) for sd, shape in pairs]
        )

    def weights(self, draw: Array) -> Any:
        """Return all that the architecture takes, for this draw."""
        return self.architecture.as_tree(self.layout.split(draw))

    def draw_of(self, network: AnyNetwork) -> np.ndarray:
        """Return the draw that has the weights of a network of this model."""
        return self.layout.join(self.architecture.as_arrays(network.weights))

    def network(self, draw: np.ndarray) -> AnyNetwork:
        """Return the network of this draw."""
        weights = self.weights(draw.astype(float))
        return BoundArchitecture(self.architecture, weights, self.likelihood, self.noise_var)


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenModel(KnownModel):
    """The model of a teacher that is given, and so is no draw from the prior.

    Attributes:
        sds: The prior's standard deviations for each array, in place of the architecture's.
        mean_square: That of the teacher's outputs, of which the prior may say little.
    """

    sds: list[np.ndarray]
    mean_square: float

    @cached_property
    def prior_sds(self) -> list[Any]:
        return self.sds

    @property
    def power(self) -> float:
        return self.mean_square


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownPerceptron(KnownModel):
    """The model of a perceptron whose readouts are known. A row's prior is N(0, I / its length).

    Attributes:
        d: The dimension of the inputs.
        inner: The widths of the layers before the last hidden one.
        bias_sd: That of the prior of every hidden unit's bias. With 0 they have none.
    """

    architecture: Perceptron
    d: int
    readouts: np.ndarray
    intercept: Any = 0.0
    inner: tuple[int, ...] = ()
    bias_sd: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["intercept"] = self.intercept + np.zeros(self.readouts.shape[1:])

    @property
    def outputs(self) -> int:
        return math.prod(self.readouts.shape[1:])

    @property
    def layer_shapes(self) -> list[tuple[int, int]]:
        """Each hidden layer's number of units, and of their inputs."""
        return layer_shapes(self.d, self.inner, len(self.readouts))

    @property
    def activation(self) -> Activation:
        return self.architecture.activation

    @property
    def features(self) -> int:
        """The number of nonlinear units in the last hidden layer."""
        return len(self.readouts) - self.architecture.linear_last

    @cached_property
    def layout(self) -> Layout:
        of_biases = [(units,) for units, _ in self.layer_shapes if self.bias_sd]
        return Layout((*self.layer_shapes, *of_biases))

    @cached_property
    def prior_sds(self) -> list[Any]:
        return [shape[1] ** -0.5 if shape[1:] else self.bias_sd for shape in self.layout.shapes]

    @property
    def power(self) -> float:
        sizes = strengths(self.readouts)
        return float(sizes @ sizes * self.activation.variance)

    def weights(self, draw: Array) -> Weights:
        known = Weights(None, self.readouts, self.intercept)
        return known.with_hidden(self.layout.split(draw), depth=len(self.inner) + 1)

    def draw_of(self, network: AnyNetwork) -> np.ndarray:
        return self.layout.join(network.weights.hidden)

    def network(self, draw: np.ndarray) -> Network | Stack:
        weights = self.weights(draw)
        biases = weights.biases[-1] if weights.biases else None
        last = Network(*self._last_layer(weights.rows), self.intercept, biases=biases)
        return stacked(weights, last, self.likelihood, self.noise_var)

    def expand(self, rows: np.ndarray, biases: np.ndarray | None = None) -> Expansion:
        """Return the last layer's networks, for its rows in a batch of shape (batch, unit, d)."""
        return expand_batch(*self._last_layer(rows), self.intercept, biases)

    def _last_layer(self, rows: np.ndarray) -> tuple[Array, Array, Activation, Array]:
        """Return the features' rows and readouts, the activation, and the linear term."""
        k = self.features
        linear = rows[..., k:, :].mT @ self.readouts[k:]
        return rows[..., :k, :], self.readouts[:k], self.activation, linear


def centring(
    activation: Activation, readouts: np.ndarray, likelihood: Likelihood, bias_sd: float
) -> Any:
    """Return the intercept. Classes need f centred, or nearly all of a ReLU's would be alike."""
    if not likelihood.has_classes or activation.is_odd:
        return 0.0
    argument_sd = np.hypot(np.ones(()), bias_sd)
    series = activation.scaled_hermite(np.array(argument_sd)) if bias_sd else activation.hermite
    return -series[0] * readouts.sum(axis=0)
