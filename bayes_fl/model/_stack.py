"""The perceptrons whose errors have no closed form, and the choice between them and `Network`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model._activations import Activation
from bayes_fl.model._network import WHITE_INPUTS, AnyNetwork, InputLaw, Network
from bayes_fl.model._perceptron import Perceptron, Weights


@dataclass(frozen=True, eq=False)
class Stack(AnyNetwork):
    """The `inner` layers feed the network `last`, whose output f gives the mean label.

    Each inner layer is h -> (s(W h) - E s) / sd(s), for the activation s on a standard normal
    variable. Its errors are measured on test inputs.

    Attributes:
        likelihood: The law of a label, given f.
        noise_var: That of the likelihood, which sets the mean label of two classes.
        inputs: For a teacher, the law of its inputs, which `Problem.teacher` sets.
    """

    inner: tuple[np.ndarray, ...]
    last: Network
    likelihood: Likelihood = GAUSSIAN
    noise_var: float = 1.0
    inputs: InputLaw = field(default=WHITE_INPUTS, repr=False, kw_only=True)

    @property
    def architecture(self) -> Perceptron:
        return self.last.architecture

    @property
    def weights(self) -> Weights:
        return self.last.weights._replace(inner=self.inner)

    @property
    def layers(self) -> tuple[np.ndarray, ...]:
        """The rows of every hidden layer, from the inputs on."""
        return self.weights.layers

    @property
    def rows(self) -> np.ndarray:
        """Those of the first layer, which are the directions that it depends on."""
        return self.layers[0]

    @property
    def readouts(self) -> np.ndarray:
        return self.last.readouts

    @property
    def activation(self) -> Activation:
        return self.last.activation

    def output(self, X: ArrayLike) -> np.ndarray:
        """Return f on each row of X, in float64."""
        outputs = super().output(X)
        if self.last.linear.any():  # it acts as one more unit, which has no activation
            linear = Weights(self.last.linear[None], np.ones(1), 0.0, self.inner)
            outputs += Perceptron(self.activation, linear_last=True).output(linear, np.asarray(X))
        return outputs


def stacked(
    inner: tuple[np.ndarray, ...], last: Network, likelihood: Likelihood, noise_var: float
) -> Network | Stack:
    """Return these layers as a `Stack`, or `last` itself if that is the same function."""
    if not inner and likelihood.mean_is_output:
        return last
    return Stack(
        tuple(np.asarray(rows, dtype=float) for rows in inner), last, likelihood, noise_var
    )
