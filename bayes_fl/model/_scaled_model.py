"""What a blind student assumes: Gaussian weights, whose standard deviations are unknown too.

The weights that leave unit j have a standard deviation a_j of their own, and in each layer

    a_j^2 = tau^2 / chi^2_1,        tau ~ HalfNormal(1 / sqrt(units)).

So a lone readout has Cauchy's law with the scale tau. Units that the data do not need pull tau down
and fall silent, while the others stand in the heavy tail. That is how a student finds its widths.
The first layer's weights share one standard deviation, and so do the biases of a layer.

Given all these scales the prior is Gaussian, so the model is a `KnownModel`. Given the weights, the
scales have laws that can be drawn from exactly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_fl.likelihood import Likelihood
from bayes_fl.model._activations import Activation
from bayes_fl.model._architecture import Architecture
from bayes_fl.model._known_model import KnownModel
from bayes_fl.model._network import Network
from bayes_fl.model._perceptron import Perceptron, Weights
from bayes_fl.model._stack import Stack, stacked
from bayes_fl.model._unit_sums import UnitSum
from bayes_fl.numerics import Array

_BIAS_SD = 1.0
_SHARED_FREEDOM = 8  # the degrees of freedom of a shared variance's prior
_SWEEPS = 4  # over a_j and tau, which hold each other tightly
_LEAST_SPREAD = 1e-4  # of its usual value, so that float32 still holds a silent unit


@dataclass(frozen=True)
class Layers(Perceptron):
    """The perceptron with one matrix of shape (unit, input) for each layer, and for the outputs.

    A last column holds the biases. The outputs always have one, for their intercepts.
    """

    biases: bool = False

    def as_tree(self, arrays: Sequence[Array]) -> Weights:
        """Return the weights that these matrices hold."""
        *hidden, last = arrays
        readouts = last[0, :-1] if len(last) == 1 else last[:, :-1].T
        intercept = last[0, -1] if len(last) == 1 else last[:, -1]
        if not self.biases:
            return Weights(None, readouts, intercept).with_layers(hidden)
        biases = tuple(matrix[:, -1] for matrix in hidden)
        rows = [matrix[:, :-1] for matrix in hidden]
        return Weights(None, readouts, intercept, biases=biases).with_layers(rows)


class Scale(NamedTuple):
    """An unknown scale of some columns of one array.

    Attributes:
        usual: The standard deviation that its prior expects.
        spread: tau, if each column has a scale of its own, and None if all share one.
    """

    array: int
    columns: slice
    usual: float
    spread: float | None = None

    def redrawn(self, weights: np.ndarray, rng: np.random.Generator) -> tuple["Scale", np.ndarray]:
        """Return itself and the standard deviations, drawn given its columns' `weights`."""
        squares = np.sum(weights**2, axis=0)
        if self.spread is None:
            total = squares.sum() + _SHARED_FREEDOM * self.usual**2
            return self, np.sqrt(total / rng.chisquare(weights.size + _SHARED_FREEDOM))
        spread = self.spread
        for _ in range(_SWEEPS):
            variances = (squares + spread**2) / rng.chisquare(1 + len(weights), squares.size)
            precision = np.sum(1 / variances) + self.usual**-2
            spread = math.sqrt(rng.chisquare(1 + squares.size) / precision)
            spread = max(spread, _LEAST_SPREAD * self.usual)
        return self._replace(spread=spread), np.sqrt(variances)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaledModel(KnownModel):
    """The model of any `Architecture`, at one value of its unknown scales.

    Attributes:
        sds: The prior's standard deviations, with the shapes of the arrays.
    """

    sds: tuple[np.ndarray, ...]
    scales: tuple[Scale, ...] = ()

    @property
    def prior_sds(self) -> list[Any]:
        return list(self.sds)

    def redrawn(self, draw: np.ndarray, rng: np.random.Generator) -> Self:
        """Return the model with its scales drawn from their law, given these weights."""
        arrays = self.layout.split(draw)
        sds = [sd.copy() for sd in self.sds]
        scales = []
        for scale in self.scales:
            weights = np.atleast_2d(arrays[scale.array])[:, scale.columns]
            new, sds[scale.array][..., scale.columns] = scale.redrawn(weights, rng)
            scales.append(new)
        return replace(self, sds=tuple(sds), scales=tuple(scales))

    def first_draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return where a chain begins that knows nothing."""
        return self.draw_prior(rng)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaledLayers(ScaledModel):
    """The model of a perceptron all of whose weights are learned."""

    architecture: Layers

    @property
    def outputs(self) -> int:
        return len(self.sds[-1])

    @property
    def d(self) -> int:
        return self.sds[0].shape[1] - self.architecture.biases

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of units in each hidden layer."""
        return tuple(len(sd) for sd in self.sds[:-1])

    def first_draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return a draw from the prior, but with outputs of 0."""
        *hidden, last = self.layout.split(self.draw_prior(rng))
        return self.layout.join([*hidden, np.zeros_like(last)])

    def resized(self, widths: Sequence[int]) -> "ScaledLayers":
        """Return the model with other widths, and its scales at their usual values."""
        sizes = (self.d, *widths, self.outputs)
        return layers_model(self.architecture, sizes, self.likelihood, self.noise_var)

    def network(self, draw: np.ndarray) -> Network | Stack:
        weights = self.weights(draw.astype(float))
        k = len(weights.rows) - self.architecture.linear_last
        biases = weights.biases[-1] if weights.biases else np.zeros(len(weights.rows))
        last = Network(
            weights.rows[:k],
            weights.readouts[:k],
            self.architecture.activation,
            linear=weights.rows[k:].T @ weights.readouts[k:],
            intercept=weights.intercept + biases[k:] @ weights.readouts[k:],
            biases=biases[:k] if weights.biases else None,
        )
        return stacked(weights, last, self.likelihood, self.noise_var)


def layers_model(
    architecture: Layers, sizes: Sequence[int], likelihood: Likelihood, noise_var: float
) -> ScaledLayers:
    """Return a perceptron's model. The `sizes` are d, the hidden widths, and the outputs."""
    sds = []
    scales = []
    for index, (inputs, units) in enumerate(pairwise(sizes)):
        is_last = index == len(sizes) - 2
        usual = inputs**-0.5
        sd = np.full((units, inputs + (is_last or architecture.biases)), usual)
        sd[:, inputs:] = _intercept_sd(architecture.activation) if is_last else _BIAS_SD
        sds.append(sd)
        scales.append(Scale(index, slice(inputs), usual, spread=usual if index else None))
        if architecture.biases and not is_last:
            scales.append(Scale(index, slice(inputs, None), _BIAS_SD))
    return ScaledLayers(
        architecture=architecture,
        likelihood=likelihood,
        noise_var=noise_var,
        sds=tuple(sds),
        scales=tuple(scales),
    )


def _intercept_sd(activation: Activation) -> float:
    """Return one that is wide enough to cancel the mean of ten units of the same sign."""
    return math.sqrt(1 + 10 * float(activation.hermite[0]) ** 2 / activation.variance)


def architecture_model(
    architecture: Architecture, likelihood: Likelihood, noise_var: float
) -> ScaledModel:
    """Return the model with the architecture's own prior. Only learned readouts get scales."""
    sds = architecture.as_arrays(architecture.prior_sd)
    scales = []
    if isinstance(architecture, UnitSum) and architecture.readouts is None:
        usual = architecture.k**-0.5
        place = sorted(architecture.prior_sd).index("readouts")  # JAX sorts a dict by its keys
        scales.append(Scale(place, slice(None), usual, spread=usual))
    return ScaledModel(
        architecture=architecture,
        likelihood=likelihood,
        noise_var=noise_var,
        sds=tuple(sds),
        scales=tuple(scales),
    )
