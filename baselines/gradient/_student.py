"""The network that is trained: its first weights, and its weights in the units of the data."""

import math
from dataclasses import dataclass

import jax
import numpy as np

from baselines.base import Scales
from baselines.gradient._protocols import TrainingProtocol
from bayes_fl.likelihood import CLASS_NOISE, Likelihood
from bayes_fl.model import (
    AnyNetwork,
    Network,
    Perceptron,
    Weights,
    over_outputs,
    stacked,
    strengths,
)
from bayes_fl.numerics import unit_rows

_SILENT = 0.01  # of the strongest unit
_WIDEST_OUTPUT = 1.5  # of a network that is worth keeping, in units of the labels' spread
_PROBES = 512  # inputs, and as many opposite ones, on which a network's output is measured


@dataclass(frozen=True)
class Student:
    """A perceptron whose hidden layers have these `shapes`. Its weights are for scaled data."""

    architecture: Perceptron
    likelihood: Likelihood
    shapes: list[tuple[int, int]]
    output_shape: tuple[int, ...] = ()
    has_biases: bool = False

    @property
    def flops_per_sample(self) -> float:
        """Those of a gradient: 4 for each weight of the first layer or the readouts, else 6."""
        first, *later = (units * inputs for units, inputs in self.shapes)
        width, _ = self.shapes[-1]
        return 4.0 * (first + width * math.prod(self.output_shape)) + 6.0 * sum(later)

    def has_the_shapes_of(self, network: AnyNetwork) -> bool:
        """Return whether training could go on from this network."""
        if not isinstance(network.architecture, Perceptron):
            return False
        weights = network.weights
        shapes = [rows.shape for rows in weights.layers]
        theirs = shapes, network.output_shape, bool(weights.biases)
        return theirs == (self.shapes, self.output_shape, self.has_biases)

    def initial_weights(self, protocol: TrainingProtocol, rng: np.random.Generator) -> Weights:
        """Return random weights in float32."""

        def layer(width: int, d: int) -> np.ndarray:
            if protocol.row_init == "small":
                return rng.uniform(-1 / d, 1 / d, (width, d))
            return unit_rows(rng.standard_normal((width, d)))

        *inner, rows = (layer(*shape) for shape in self.shapes)
        readout = 0.0 if protocol.readout_init == "zero" else len(rows) ** -0.5
        weights = Weights(
            rows=rows,
            # Several outputs need different readouts, or fixed ones would make them all alike.
            readouts=over_outputs(np.full(len(rows), readout), math.prod(self.output_shape)),
            intercept=np.zeros(self.output_shape),
            inner=tuple(inner),
            biases=tuple(np.zeros(units) for units, _ in self.shapes if self.has_biases),
        )
        return jax.tree.map(np.float32, weights)

    def silenced(self, weights: Weights) -> Weights:
        """Return the weights with readouts of 0."""
        return weights._replace(readouts=np.zeros_like(weights.readouts))

    def network(self, weights: Weights, scales: Scales) -> AnyNetwork:
        """Return the network of these weights, in the units of the data."""
        activation = self.architecture.activation
        biases = weights.biases[-1] if weights.biases else None
        last = Network(
            weights.rows, weights.readouts, activation, None, weights.intercept, biases=biases
        )
        return scales.restore(stacked(weights, last, self.likelihood, CLASS_NOISE))

    def resumed_weights(self, start: AnyNetwork, fresh: Weights, scales: Scales) -> Weights:
        """Return the weights of `start`, but with `fresh` ones for the units that are silent.

        A last unit that decay has silenced gets no gradient that would revive it.
        """
        old = start.weights
        sizes = strengths(old.readouts) * np.linalg.norm(old.rows, axis=1)
        alive = sizes > _SILENT * sizes.max()
        first, *later = old.layers
        scaled = old.with_layers([first * scales.inputs, *later])
        resumed = scaled._replace(
            rows=np.where(alive[:, None], scaled.rows, fresh.rows),
            readouts=np.where(alive, old.readouts.T / scales.labels, fresh.readouts.T).T,
            intercept=(old.intercept - np.asarray(scales.centre)) / scales.labels,
        )
        return jax.tree.map(np.float32, resumed)

    def rescaled_weights(self, weights: Weights, old: Scales, new: Scales) -> Weights:
        """Return the weights to go on from once the labels have `new` scales.

        The hidden layers stay, and so keep their directions and their size. The output is centred,
        and keeps its size in the data's units, but begins at 0 if it is far wider than the labels.
        """
        if (old.labels, old.centre) == (new.labels, new.centre):
            return weights
        network = self.network(weights._replace(intercept=0.0), Scales())
        probes = np.random.default_rng(0).standard_normal((_PROBES, *network.input_shape))
        outputs = network.output(np.vstack([probes, -probes]))
        factor = old.labels / new.labels
        if factor * outputs.std(axis=0).mean() > _WIDEST_OUTPUT:
            factor = 0.0
        return weights._replace(
            readouts=np.float32(factor * network.weights.readouts),
            intercept=np.float32(-factor * outputs.mean(axis=0)),
        )
