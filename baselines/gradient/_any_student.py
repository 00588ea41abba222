"""A student of any architecture but the perceptron. It is trained in the units of the data."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from baselines.base import Scales
from baselines.gradient._protocols import TrainingProtocol
from bayes_fl.likelihood import CLASS_NOISE, Likelihood
from bayes_fl.model import (
    AnyNetwork,
    Architecture,
    BoundArchitecture,
    UnitSum,
)

# The settings of an estimator that concern only the perceptron, with the values that ask nothing.
OF_PERCEPTRON: dict[str, Any] = {
    "inner": (),
    "biases": False,
    "normalize_rows": "never",
    "train_readouts": True,
    "row_init": None,
    "readout_init": None,
    "standardize": False,
    "protocol": "default",
}


@dataclass(frozen=True)
class AnyStudent:
    """It has the methods of the perceptron's `Student`, which describes them."""

    architecture: Architecture
    likelihood: Likelihood

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.architecture.output_shape

    @property
    def flops_per_sample(self) -> float:
        """Those of a gradient, if each weight is in three products for each token."""
        weights = sum(sd.size for sd in jax.tree.leaves(self.architecture.prior_sd))
        return 6.0 * weights * math.prod(self.architecture.input_shape[:-1])

    def has_the_shapes_of(self, network: AnyNetwork) -> bool:
        return network.architecture == self.architecture

    def initial_weights(self, protocol: TrainingProtocol, rng: np.random.Generator) -> Any:
        """Return a draw from the prior. Our own architectures begin with readouts of 0."""
        weights = self.architecture.draw_weights(rng)
        if isinstance(self.architecture, UnitSum) and self.architecture.readouts is None:
            weights["readouts"] *= 0
        return jax.tree.map(np.float32, weights)

    def network(self, weights: Any, scales: Scales) -> AnyNetwork:
        arrays = self.architecture.as_arrays(weights)
        tree = self.architecture.as_tree(arrays)
        return BoundArchitecture(self.architecture, tree, self.likelihood, CLASS_NOISE)

    def resumed_weights(self, start: AnyNetwork, fresh: Any, scales: Scales) -> Any:
        return jax.tree.map(np.float32, start.weights)

    def silenced(self, weights: Any) -> Any:
        return weights

    def rescaled_weights(self, weights: Any, old: Scales, new: Scales) -> Any:
        return weights


def without_scaling(protocol: TrainingProtocol) -> TrainingProtocol:
    """Return the protocol for any architecture, whose prior already has the data's units."""
    return replace(protocol, standardize=False)
