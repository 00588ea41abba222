"""A perceptron as other libraries have it, with a matrix, a bias and an activation for each layer.

    h -> s(W h + b)

Unlike our `Perceptron`, it standardises no layer, and none of its weights is taken to be known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model._activations import Activation, ActivationLike, get_activation
from bayes_fl.model._architecture import Architecture, outputs_by_blocks
from bayes_fl.model._network import WHITE_INPUTS, AnyNetwork, InputLaw, Network
from bayes_fl.numerics import Array
from bayes_fl.utils import InputError

NO_ACTIVATION = "linear"


@dataclass(frozen=True, repr=False)
class PlainLayers(Architecture):
    """The architecture of a `PlainPerceptron`. Its weights are `matrices` and `biases`, in a dict.

    Attributes:
        sizes: The number of inputs, and then that of each layer's units.
        activations: One for each layer.
    """

    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]

    name = "plain perceptron"

    @property
    def input_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.sizes[:1]

    @property
    def output_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.sizes[-1:] if self.sizes[-1] > 1 else ()

    @property
    def fingerprint(self) -> str:
        """A hash of any activations that are the user's own functions."""
        return "".join(activation.fingerprint or "" for activation in self.activations)

    @property
    def prior_sd(self) -> dict[str, list[np.ndarray]]:
        shapes = [(units, inputs) for inputs, units in pairwise(self.sizes)]
        return {
            "matrices": [np.full((units, inputs), inputs**-0.5) for units, inputs in shapes],
            "biases": [np.ones(units) for units, _ in shapes],
        }

    def apply(self, weights: dict[str, list[Array]], X: Array) -> Array:
        hidden = X
        layers = zip(weights["matrices"], weights["biases"], self.activations, strict=True)
        for matrix, bias, activation in layers:
            hidden = activation(hidden @ matrix.T + bias[None])
        return hidden if self.output_shape else hidden[:, 0]

    def output(self, weights: Any, X: np.ndarray) -> np.ndarray:
        return outputs_by_blocks(self.apply, weights, X, self.output_shape)

    def require_unchanged(self) -> None:
        for activation in self.activations:
            activation.require_unchanged()


@dataclass(frozen=True, eq=False, init=False, repr=False)
class PlainPerceptron(AnyNetwork):
    """Layers h -> activation(matrix @ h + bias), such as those of a trained network.

    Args:
        matrices: One for each layer, from the inputs on, with the shape (units, inputs).
        biases: A vector for each layer.
        activations: One activation, which then follows every layer but the last. Or a list with
            one for each layer, in which `linear` stands for none.
        inputs: For a teacher, the law of its inputs, which `Problem.teacher` sets.

    Attributes:
        matrices, biases: Tuples of arrays in float64.
        activations: A tuple with one for each layer. Each has a `name`, and can be called.
        likelihood, noise_var: Always Gaussian and 1, since its output is the mean label itself.
    """

    matrices: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    activations: tuple[Activation, ...]
    inputs: InputLaw = field(default=WHITE_INPUTS)

    def __init__(
        self,
        matrices: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        activations: ActivationLike | Sequence[ActivationLike],
        *,
        inputs: InputLaw = WHITE_INPUTS,
    ) -> None:
        vars(self).update(  # it is frozen
            matrices=tuple(np.array(matrix, dtype=float, order="C") for matrix in matrices),
            biases=tuple(np.array(bias, dtype=float) for bias in biases),
            activations=layer_activations(activations, len(matrices)),
            inputs=inputs,
        )
        if not layers_fit(self.matrices, self.biases):
            raise InputError(
                "Each layer needs a matrix (units, inputs) that takes the units before it, and a "
                f"bias (units,). The matrices have the shapes {[m.shape for m in self.matrices]}, "
                f"and the biases {[bias.shape for bias in self.biases]}."
            )
        if not all(np.isfinite(array).all() for array in (*self.matrices, *self.biases)):
            raise InputError("A network's weights must be finite.")

    def __repr__(self) -> str:
        return f"PlainPerceptron(sizes={self.sizes}, activations={self.activation_names!r})"

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, those of each hidden layer's units, and that of the outputs."""
        return (self.matrices[0].shape[1], *map(len, self.matrices))

    @property
    def activation(self) -> Activation | None:
        """The one that all hidden layers share. It is None if they differ, or if there are none."""
        hidden = set(self.activations[:-1])
        return hidden.pop() if len(hidden) == 1 else None

    @property
    def activation_names(self) -> str:
        """The name of the `activation` if that says all, or else each layer's, between commas."""
        if self.activation and self.activations[-1].name == NO_ACTIVATION:
            return self.activation.name
        return ",".join(activation.name for activation in self.activations)

    @property
    def architecture(self) -> PlainLayers:
        """The function of its `weights` and the inputs."""
        return PlainLayers(self.sizes, self.activations)

    @property
    def weights(self) -> dict[str, list[np.ndarray]]:
        """The `matrices` and the `biases`, as the `architecture` takes them."""
        return {"matrices": list(self.matrices), "biases": list(self.biases)}

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.architecture.input_shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.architecture.output_shape

    @property
    def rows(self) -> np.ndarray:
        """It names no directions, since a trained network's units need not be features."""
        return np.empty((0, self.sizes[0]))

    def as_network(self) -> Network | None:
        """Return the same function as a `Network`, or None unless it has one hidden layer."""
        if len(self.matrices) != 2 or self.activations[-1].name != NO_ACTIVATION:
            return None
        rows, last = self.matrices
        return Network(
            rows,
            readouts=last.T.reshape(len(rows), *self.output_shape),
            activation=self.activations[0],
            intercept=self.biases[1].reshape(self.output_shape),
            biases=self.biases[0],
            inputs=self.inputs,
        )


def layers_fit(matrices: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> bool:
    """Return whether each matrix takes the units before it, and has a bias for each of its rows."""
    if not matrices or not all(matrix.ndim == 2 and matrix.size for matrix in matrices):
        return False
    are_chained = all(len(below) == above.shape[1] for below, above in pairwise(matrices))
    return are_chained and [bias.shape for bias in biases] == [one.shape[:1] for one in matrices]


def layer_activations(given: Any, layers: int) -> tuple[Activation, ...]:
    """Return each layer's, from the hidden layers' one, a list, or names between commas."""
    if isinstance(given, str) and "," in given:
        given = given.split(",")
    if not isinstance(given, list | tuple):
        # A lone layer is no hidden one, so the activation can only be meant for its outputs.
        given = [given] if layers == 1 else [given] * (layers - 1) + [NO_ACTIVATION]
    if len(given) != layers:
        raise InputError(
            f"{len(given)} activations were given for {layers} layers. Give one for all hidden "
            f"layers, or one for each layer, with {NO_ACTIVATION!r} for a layer that has none."
        )
    return tuple(map(get_activation, given))
