"""A network is an architecture with its weights. A teacher is one that also knows its inputs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model._activations import Activation, ActivationLike, get_activation
from bayes_fl.model._architecture import Architecture
from bayes_fl.model._perceptron import Perceptron, Weights
from bayes_fl.numerics import BLOCK
from bayes_fl.utils import InputError


@dataclass(frozen=True, eq=False)
class InputLaw:
    """The law of the inputs, under which errors and overlaps are measured. By default N(0, I).

    Attributes:
        deviations: The standard deviation of each coordinate of Gaussian inputs.
        held_out: The rows of real data that no method is given.
    """

    deviations: np.ndarray | None = None
    held_out: np.ndarray | None = None

    @property
    def is_white(self) -> bool:
        return self.deviations is None and self.held_out is None

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        """Return rows whose dot products are the E (w . x) (w' . x) of these."""
        if self.held_out is not None:
            return rows @ self._root.T
        return rows if self.deviations is None else rows * self.deviations

    def on_white_inputs(self, network: "Network") -> "Network":
        """Return the network that does on N(0, I) what this one does under this covariance."""
        rows = self.standardise(network.rows)
        linear = self.standardise(network.linear.T).T
        return replace(network, rows=rows, linear=linear, inputs=WHITE_INPUTS)

    def draw(self, rng: np.random.Generator, size: int, *shape: int) -> np.ndarray:
        """Return `size` fresh inputs of this `shape` from a Gaussian law, in float32."""
        X = rng.standard_normal((size, *shape), dtype=np.float32)
        return X if self.deviations is None else X * self.deviations.astype(np.float32)

    def effective_dimension(self, d: int) -> float:
        """Return (tr C)^2 / tr C^2: the number of white inputs whose means fluctuate as much."""
        if self.held_out is not None:
            return float(np.sum(self._root**2) ** 2 / np.sum((self._root @ self._root.T) ** 2))
        if self.deviations is None:
            return d
        return float(np.sum(self.deviations**2) ** 2 / np.sum(self.deviations**4))

    @cached_property
    def _root(self) -> np.ndarray:
        """A matrix R whose R^T R is the second moment of the held-out rows."""
        rows = np.asarray(self.held_out, dtype=float)
        rows = rows.reshape(-1, rows.shape[-1])  # each token of a sequence is a row
        return np.asarray(np.linalg.qr(rows / np.sqrt(len(rows)), mode="r"))


WHITE_INPUTS = InputLaw()


class AnyNetwork:
    """What every network offers. A subclass holds the weights, under names that suit them.

    Attributes:
        architecture: Its function of the `weights` and the inputs.
        rows: The directions that it depends on, with the shape (direction, d). It may name none.
        likelihood, noise_var: They turn the output f into the mean label.
        inputs: For a teacher, the law of its inputs.
    """

    architecture: Any
    weights: Any
    rows: Any
    likelihood: Likelihood = GAUSSIAN
    noise_var: float = 1.0
    inputs: InputLaw = WHITE_INPUTS

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        return self.rows.shape[1:]

    @property
    def output_shape(self) -> tuple[int, ...]:
        """() for one output, and otherwise (outputs,)."""
        return self.weights.readouts.shape[1:]

    def output(self, X: ArrayLike) -> np.ndarray:
        """Return f on each sample of X, in float64."""
        X = np.asarray(X)
        if X.shape[1:] != self.input_shape:
            sizes = ", ".join(map(str, self.input_shape))
            raise InputError(f"X must have shape (samples, {sizes}), not {X.shape}.")
        return self.architecture.output(self.weights, X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return E[y | x] on each sample of X, in float64."""
        return self.likelihood.mean(self.output(X), self.noise_var)


@dataclass(frozen=True, eq=False, init=False)
class Network(AnyNetwork):
    """f(x) = sum_i readouts[i] activation(rows[i] . x + biases[i]) + linear . x + intercept.

    It is the perceptron with one hidden layer, whose errors on Gaussian inputs are exact.

    Attributes:
        rows: The weights of the hidden units, of shape (units, d).
        readouts: One for each row, or for several outputs of shape (units, outputs).
        activation: A function of arrays.
        linear: The weights of the linear term, of shape (d,) or (d, outputs).
        intercept: A number, or one for each of several outputs.
        biases: One for each row, or None.
        likelihood, noise_var: Always Gaussian and 1, since its output is the mean label itself.
        inputs: For a teacher, the law of its inputs, which `Problem.teacher` sets.
    """

    rows: np.ndarray
    readouts: np.ndarray
    activation: Activation
    linear: np.ndarray
    intercept: Any
    biases: np.ndarray | None = None
    inputs: InputLaw = field(default=WHITE_INPUTS, repr=False)

    def __init__(
        self,
        rows: ArrayLike,
        readouts: ArrayLike,
        activation: ActivationLike,
        linear: ArrayLike | None = None,
        intercept: ArrayLike = 0.0,
        *,
        biases: ArrayLike | None = None,
        inputs: InputLaw = WHITE_INPUTS,
    ) -> None:
        rows = np.asarray(rows, dtype=float)
        readouts = np.asarray(readouts, dtype=float)
        if rows.ndim != 2 or readouts.ndim > 2 or readouts.shape[:1] != rows.shape[:1]:
            raise InputError(
                "Expected rows (k, d) and readouts (k,) or (k, outputs), "
                f"got {rows.shape} and {readouts.shape}."
            )
        outputs = readouts.shape[1:]
        shape = (rows.shape[1], *outputs)
        linear = _of_shape("a linear term", np.zeros(shape) if linear is None else linear, shape)
        intercept = np.full(outputs, intercept) if np.ndim(intercept) == 0 else intercept
        intercept = _of_shape("an intercept", intercept, outputs)
        biases = None if biases is None else _of_shape("biases", biases, rows.shape[:1])
        parts = (rows, readouts, linear, intercept, 0 if biases is None else biases)
        if not all(np.isfinite(part).all() for part in parts):
            raise InputError("A network's weights must be finite.")
        vars(self).update(  # it is frozen
            rows=rows,
            readouts=readouts,
            activation=get_activation(activation),
            linear=linear,
            intercept=intercept if outputs else float(intercept),
            biases=biases,
            inputs=inputs,
        )

    @property
    def architecture(self) -> Perceptron:
        """The function of its `weights` and the inputs."""
        return Perceptron(self.activation)

    @property
    def weights(self) -> Weights:
        """Its arrays as the `architecture` takes them, without the linear term."""
        biases = () if self.biases is None else (self.biases,)
        return Weights(self.rows, self.readouts, self.intercept, biases=biases)

    def output(self, X: ArrayLike) -> np.ndarray:
        """Return f on each row of X, in float64."""
        outputs = super().output(X)
        if self.linear.any():
            # This makes no copy of X.
            outputs += np.einsum("ij,j...->i...", np.asarray(X), self.linear)
        return outputs


def _of_shape(what: str, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return a part of a network in float64, if it has this shape."""
    array = np.asarray(given, dtype=float)
    if array.shape != shape:
        raise InputError(f"Expected {what} of shape {shape}, got {array.shape}.")
    return array


@dataclass(frozen=True, eq=False)
class BoundArchitecture(AnyNetwork):
    """An `Architecture` with its weights. It has no features, and so names no directions."""

    architecture: Architecture
    weights: Any = field(repr=False)
    likelihood: Likelihood = GAUSSIAN
    noise_var: float = 1.0
    inputs: InputLaw = field(default=WHITE_INPUTS, repr=False)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.architecture.input_shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.architecture.output_shape

    @property
    def rows(self) -> np.ndarray:
        return np.empty((0, self.input_shape[-1]))


def refit(
    X: np.ndarray,
    y: np.ndarray,
    directions: np.ndarray,
    activation: Activation,
    both_signs: bool = True,
) -> Network:
    """Return the least-squares network on these rows, with a linear term and an intercept.

    A moment method cannot tell w from -w, so with `both_signs` an activation that is neither odd
    nor even gets both.
    """
    even_power = np.sum(activation.hermite[2::2] ** 2)
    odd_power = np.sum(activation.hermite[3::2] ** 2)
    has_both_parts = min(even_power, odd_power) > 1e-8 * max(even_power, odd_power)
    rows = np.vstack([directions, -directions]) if both_signs and has_both_parts else directions

    size = len(rows) + X.shape[1] + 2
    gram = np.zeros((size, size))  # of the units, the inputs, the constant and the labels
    for first in range(0, len(X), BLOCK):
        x = X[first : first + BLOCK].astype(float)
        labels = y[first : first + BLOCK]
        block = np.column_stack([activation(x @ rows.T), x, np.ones(len(x)), labels])
        gram += block.T @ block
    solution = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-10)[0]
    readouts, linear = np.split(solution[:-1], [len(rows)])
    return Network(rows, readouts, activation, linear, intercept=solution[-1])
