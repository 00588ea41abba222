"""Our own architecture: hidden layers of one activation, and then a linear readout.

    f(x) = sum_i readouts[i] s(rows[i] . h + b_i) + intercept

h is x, or the output of the *inner* layers. Each of those is h -> (s(W h + b) - E s) / sd(s), with
the mean and the standard deviation that the activation s has on a standard normal variable.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayes_fl.model._activations import Activation
from bayes_fl.model._architecture import AnyArchitecture, outputs_by_blocks
from bayes_fl.numerics import Array
from bayes_fl.utils import InputError, whole

if TYPE_CHECKING:
    from bayes_fl.model._gradient import Gradient, Misfits

_MOST_INNER = 2
_WIDEST = 10**5


class Weights(NamedTuple):
    """A perceptron's weights, or anything with their shapes, such as their gradient.

    Attributes:
        rows: Those of the last hidden layer, with the shape (unit, input).
        readouts: With the shape (unit,), or (unit, output) for several outputs.
        intercept: A number, or one for each output.
        inner: The rows of each layer before the last hidden one, from the inputs on.
        biases: A vector for each hidden layer, from the inputs on, or none at all.
    """

    rows: Any
    readouts: Any
    intercept: Any
    inner: tuple[Any, ...] = ()
    biases: tuple[Any, ...] = ()

    @property
    def layers(self) -> tuple[Any, ...]:
        """The rows of every hidden layer, from the inputs on."""
        return (*self.inner, self.rows)

    def with_hidden(self, arrays: Sequence[Any], depth: int) -> "Weights":
        """Return the same weights with the rows of `depth` hidden layers, and then any biases."""
        return self.with_layers(arrays[:depth])._replace(biases=tuple(arrays[depth:]))

    @property
    def hidden(self) -> tuple[Any, ...]:
        """The arrays that `with_hidden` takes."""
        return (*self.layers, *self.biases)

    def with_layers(self, layers: Sequence[Any]) -> "Weights":
        """Return the same weights with other rows in every hidden layer."""
        return self._replace(inner=tuple(layers[:-1]), rows=layers[-1])


@dataclass(frozen=True)
class Perceptron(AnyArchitecture):
    """Its sizes are those of the weights that it is given. `forward` also runs on NumPy.

    Attributes:
        linear_last: Whether the last unit of the last hidden layer has no activation.
    """

    activation: Activation
    linear_last: bool = False

    def units(self, z: Array) -> Array:
        """Return the last hidden layer's outputs, for arguments of shape (unit, sample)."""
        if not self.linear_last:
            return self.activation(z)
        xp = z.__array_namespace__()
        is_last = xp.arange(len(z))[:, None] == len(z) - 1
        return xp.where(is_last, z, self.activation(z))

    def forward(self, weights: Weights, X: Array) -> Array:
        hidden = X
        for index, rows in enumerate(weights.layers):
            z = hidden @ rows.T
            if weights.biases:
                z = z + weights.biases[index][None]
            is_inner = index < len(weights.inner)
            hidden = self.activation.standardised(z) if is_inner else self.units(z.T).T
        intercept = weights.intercept[None] if np.ndim(weights.intercept) else weights.intercept
        return hidden @ weights.readouts + intercept

    def gradient(self, weights: Weights, misfits: "Misfits") -> "Gradient":
        from bayes_fl.model._gradient import fused_gradient

        return fused_gradient(self, weights, misfits)

    def output(self, weights: Weights, X: np.ndarray) -> np.ndarray:
        self.activation.require_unchanged()
        return outputs_by_blocks(self.forward, weights, X, weights.readouts.shape[1:])


def layer_shapes(d: int, inner: Sequence[int], k: int) -> list[tuple[int, int]]:
    """Return each hidden layer's number of units, and of their inputs."""
    return [(units, inputs) for inputs, units in pairwise((d, *inner, k))]


def weight_count(d: int, inner: Sequence[int], k: int) -> int:
    """Return the number of weights in the rows of all hidden layers."""
    return sum(units * inputs for units, inputs in layer_shapes(d, inner, k))


def hidden_layers(layers: int | None, inner: Sequence[int], most: int) -> int:
    """Return the number of hidden layers that the settings `layers` and `inner` agree on."""
    count = whole("layers", len(inner) + 1 if layers is None else layers, 1, most)
    if inner and count != len(inner) + 1:
        raise InputError(f"inner gives {len(inner) + 1} hidden layers, but layers is {count}.")
    return count


def canonical_inner(what: str, given: object) -> tuple[int, ...]:
    """Return the inner layers' widths, from one width, a list of them, or text such as `50,50`."""
    if isinstance(given, str):
        try:
            given = [float(part) for part in given.strip("[]() ").replace(",", " ").split()]
        except ValueError:
            message = f"{what} must be the widths of layers, as in 50,50, not {given!r}."
            raise InputError(message) from None
    if isinstance(given, np.ndarray):
        given = given.tolist()
    widths = given if isinstance(given, list | tuple) else [given]
    if len(widths) > _MOST_INNER:
        raise InputError(
            f"{what} takes at most {_MOST_INNER} widths, for 3 hidden layers in all, "
            f"not {len(widths)}."
        )
    return tuple(whole(f"Each width of {what}", width, 2, _WIDEST) for width in widths)
