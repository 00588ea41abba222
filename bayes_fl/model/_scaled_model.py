"""What a blind student assumes: Gaussian weights, whose standard deviations are unknown too.

What leaves each unit has a scale of its own, as `_scales.py` describes. The first layer's weights
share one, and so do the biases of a layer. Given all these scales the prior is Gaussian, so the
model is a `KnownModel`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from bayes_fl.likelihood import Likelihood
from bayes_fl.model._activations import Activation
from bayes_fl.model._architecture import Architecture
from bayes_fl.model._known_model import KnownModel
from bayes_fl.model._network import Network
from bayes_fl.model._perceptron import Perceptron, Weights
from bayes_fl.model._scales import SharedScale, UnitScales
from bayes_fl.model._stack import Stack, stacked
from bayes_fl.model._unit_sums import UnitSum
from bayes_fl.numerics import Array

_BIAS_SD = 1.0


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


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaledModel(KnownModel):
    """The model of any `Architecture`, at one value of its unknown scales.

    Attributes:
        sds, means: Those of the prior, with the shapes of the arrays. No means are all 0.
        scales: Those that are unknown.
    """

    sds: Sequence[np.ndarray]
    means: Sequence[np.ndarray] = ()
    scales: tuple[SharedScale | UnitScales, ...] = ()

    @property
    def prior_sds(self) -> list[Any]:
        return list(self.sds)

    @property
    def prior_means(self) -> list[Any]:
        return list(self.means) or [np.zeros_like(sd) for sd in self.sds]

    def redrawn(self, draw: np.ndarray, rng: np.random.Generator, squeeze: float = 1.0) -> Self:
        """Return the model with its scales drawn given these weights. The units' are `squeeze`d."""
        arrays = self.layout.split(draw)
        sds = [sd.copy() for sd in self.sds]
        means = [np.zeros_like(sd) for sd in self.sds]
        for scale in self.scales:
            law = scale.draw(np.atleast_2d(arrays[scale.array])[:, scale.columns], rng)
            means[scale.array][..., scale.columns] = law.mean
            factor = squeeze if isinstance(scale, UnitScales) else 1.0
            sds[scale.array][..., scale.columns] = factor * law.sd
        return replace(self, sds=tuple(sds), means=tuple(means))

    def draw_prior(self, rng: np.random.Generator) -> np.ndarray:
        return super().draw_prior(rng) + self.layout.join(self.prior_means)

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
    architecture: Layers, sizes: Sequence[int], likelihood: Likelihood, noise_var: Any
) -> ScaledLayers:
    """Return a perceptron's model. The `sizes` are d, the hidden widths, and the outputs."""
    sds = []
    scales: list[SharedScale | UnitScales] = []
    for index, (inputs, units) in enumerate(pairwise(sizes)):
        is_last = index == len(sizes) - 2
        usual = inputs**-0.5
        sd = np.full((units, inputs + (is_last or architecture.biases)), usual)
        sd[:, inputs:] = _intercept_sd(architecture.activation) if is_last else _BIAS_SD
        sds.append(sd)
        if index:
            can_lean = is_last and units == 1 and not architecture.activation.is_odd
            scales.append(UnitScales(index, slice(inputs), usual, can_lean))
        else:
            scales.append(SharedScale(index, slice(inputs), usual))
        if architecture.biases and not is_last:
            scales.append(SharedScale(index, slice(inputs, None), _BIAS_SD))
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
    architecture: Architecture, likelihood: Likelihood, noise_var: Any
) -> ScaledModel:
    """Return the model with the architecture's own prior. Only learned readouts get scales."""
    sds = architecture.as_arrays(architecture.prior_sd)
    scales = []
    if isinstance(architecture, UnitSum) and architecture.readouts is None:
        usual = architecture.k**-0.5
        place = sorted(architecture.prior_sd).index("readouts")  # JAX sorts a dict by its keys
        scales.append(UnitScales(place, slice(None), usual, can_lean=True))
    return ScaledModel(
        architecture=architecture,
        likelihood=likelihood,
        noise_var=noise_var,
        sds=tuple(sds),
        scales=tuple(scales),
    )
