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

    Each inner layer is h -> (s(W h + b) - E s) / sd(s), for the activation s on a standard normal
    variable. Its errors are measured on test inputs.

    Attributes:
        inner: The matrix W of each inner layer, from the inputs on.
        last: The last hidden layer with its readouts, as a `Network`.
        likelihood: The law of a label, given f.
        noise_var: That of the likelihood, which sets the mean label of classes.
        inner_biases: A vector for each inner layer if `last` has biases, and otherwise none.
        inputs: For a teacher, the law of its inputs, which `Problem.teacher` sets.
    """

    inner: tuple[np.ndarray, ...]
    last: Network
    likelihood: Likelihood = GAUSSIAN
    noise_var: float = 1.0
    inner_biases: tuple[np.ndarray, ...] = field(default=(), kw_only=True)
    inputs: InputLaw = field(default=WHITE_INPUTS, repr=False, kw_only=True)

    @property
    def architecture(self) -> Perceptron:
        """The function of its `weights` and the inputs."""
        return self.last.architecture

    @property
    def weights(self) -> Weights:
        """Its arrays as the `architecture` takes them, without the linear term."""
        last = self.last.weights
        return last._replace(inner=self.inner, biases=(*self.inner_biases, *last.biases))

    @property
    def layers(self) -> tuple[np.ndarray, ...]:
        """The rows of every hidden layer, from the inputs on."""
        return self.weights.layers

    @property
    def rows(self) -> np.ndarray:
        """The rows of the first layer, which are the directions that it depends on."""
        return self.layers[0]

    @property
    def readouts(self) -> np.ndarray:
        """The weights that leave the last hidden layer."""
        return self.last.readouts

    @property
    def activation(self) -> Activation:
        """The activation of every hidden layer."""
        return self.last.activation

    def output(self, X: ArrayLike) -> np.ndarray:
        """Return f on each row of X, in float64."""
        outputs = super().output(X)
        if self.last.linear.any():  # it acts as more units, which have no activation
            rows = self.last.linear.reshape(len(self.last.linear), -1).T
            biases = (*self.inner_biases, np.zeros(1)) if self.inner_biases else ()
            linear = Perceptron(self.activation, linear_last=True)
            units = [Weights(row[None], np.ones(1), 0.0, self.inner, biases) for row in rows]
            terms = [linear.output(unit, np.asarray(X)) for unit in units]
            outputs += np.transpose(terms).reshape(outputs.shape)
        return outputs


def stacked(
    weights: Weights, last: Network, likelihood: Likelihood, noise_var: float
) -> Network | Stack:
    """Return the inner layers of the `weights` and `last` as a `Stack`, or `last` if it is that."""
    if not weights.inner and likelihood.mean_is_output:
        return last
    inner = tuple(np.asarray(rows, dtype=float) for rows in weights.inner)
    biases = tuple(np.asarray(biases, dtype=float) for biases in weights.biases[:-1])
    return Stack(inner, last, likelihood, noise_var, inner_biases=biases)
