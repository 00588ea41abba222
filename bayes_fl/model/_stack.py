"""A network with more than one hidden layer, or one whose output is a class's chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model._activations import Activation
from bayes_fl.model._network import Network, inputs_for
from bayes_fl.numerics import BLOCK


@dataclass(frozen=True, eq=False)
class Stack:
    """The `inner` layers feed the network `last`, whose output f gives the labels' mean by the `likelihood`.

    Each inner layer is h -> (s(W h) - E s) / sd(s), for the activation s on a standard normal variable. Its inner
    products have no closed form, so its errors are measured on test inputs.

    Attributes:
        noise_var: That of the likelihood, which sets the mean label of two classes.
    """

    inner: tuple[np.ndarray, ...]
    last: Network
    likelihood: Likelihood = GAUSSIAN
    noise_var: float = 1.0

    @property
    def rows(self) -> np.ndarray:
        """Those of the first layer, which are the directions that it depends on."""
        return self.layers[0]

    @property
    def layers(self) -> tuple[np.ndarray, ...]:
        return (*self.inner, self.last.rows)

    @property
    def readouts(self) -> np.ndarray:
        return self.last.readouts

    @property
    def activation(self) -> Activation:
        return self.last.activation

    def output(self, X: ArrayLike) -> np.ndarray:
        """f on each row of X, in float64."""
        X = inputs_for(self.rows, X)
        values = np.empty(len(X))
        for first in range(0, len(X), BLOCK):
            hidden = X[first : first + BLOCK].astype(float)
            for rows in self.inner:
                hidden = self.activation.standardised(hidden @ rows.T)
            values[first : first + BLOCK] = self.last.predict(hidden)
        return values

    def predict(self, X: ArrayLike) -> np.ndarray:
        """E[y | x] on each row of X."""
        return self.likelihood.mean(self.output(X), self.noise_var)


AnyNetwork = Network | Stack


def stacked(
    inner: tuple[np.ndarray, ...], last: Network, likelihood: Likelihood, noise_var: float
) -> AnyNetwork:
    """`last` itself if that is the same function, since its errors are exact."""
    if not inner and not likelihood.has_classes:
        return last
    return Stack(
        tuple(np.asarray(rows, dtype=float) for rows in inner), last, likelihood, noise_var
    )


def as_stack(network: AnyNetwork) -> Stack:
    return network if isinstance(network, Stack) else Stack((), network)
