"""The laws under which errors and overlaps are measured, and a teacher that carries its own."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model import ActivationLike, AnyNetwork, Network, Stack


@dataclass(frozen=True, eq=False)
class InputLaw:
    """N(0, I), unless it has the standard deviation of each Gaussian coordinate, or the held-out rows of real data."""

    deviations: np.ndarray | None = None
    held_out: np.ndarray | None = None

    @property
    def is_white(self) -> bool:
        return self.deviations is None and self.held_out is None

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        """Rows whose dot products are the E (w . x) (w' . x) of these."""
        if self.held_out is not None:
            return rows @ self._root.T
        return rows if self.deviations is None else rows * self.deviations

    def on_white_inputs(self, network: Network) -> Network:
        """The network that does on N(0, I) what this one does on Gaussian inputs of this law's covariance."""
        rows, linear = self.standardise(network.rows), self.standardise(network.linear)
        return Network(rows, network.readouts, network.activation, linear, network.intercept)

    def draw(self, rng: np.random.Generator, size: int, d: int) -> np.ndarray:
        """Fresh inputs of a Gaussian law, in float32."""
        X = rng.standard_normal((size, d), dtype=np.float32)
        return X if self.deviations is None else X * self.deviations.astype(np.float32)

    def effective_dimension(self, d: int) -> float:
        """(tr C)^2 / tr C^2 for the covariance C: the number of white inputs whose averages fluctuate as much."""
        if self.held_out is not None:
            return float(np.sum(self._root**2) ** 2 / np.sum((self._root @ self._root.T) ** 2))
        return (
            d
            if self.deviations is None
            else float(np.sum(self.deviations**2) ** 2 / np.sum(self.deviations**4))
        )

    @cached_property
    def _root(self) -> np.ndarray:
        rows = np.asarray(self.held_out, dtype=float)
        return np.asarray(np.linalg.qr(rows / np.sqrt(len(rows)), mode="r"))


@dataclass(frozen=True, eq=False, init=False)
class NetworkOnInputs(Network):
    """A teacher whose inputs are not N(0, I). Every distance from it is measured under their law."""

    inputs: InputLaw

    def __init__(
        self,
        rows: ArrayLike,
        readouts: ArrayLike,
        activation: ActivationLike,
        linear: ArrayLike | None = None,
        intercept: float = 0.0,
        *,
        inputs: InputLaw,
    ) -> None:
        super().__init__(rows, readouts, activation, linear, intercept)
        object.__setattr__(self, "inputs", inputs)


@dataclass(frozen=True, eq=False)
class StackOnInputs(Stack):
    inputs: InputLaw = field(kw_only=True)


def with_inputs(teacher: AnyNetwork, inputs: InputLaw) -> AnyNetwork:
    if inputs.is_white:
        return teacher
    return (StackOnInputs if isinstance(teacher, Stack) else NetworkOnInputs)(
        **vars(teacher), inputs=inputs
    )


def inputs_of(teacher: object) -> InputLaw:
    return teacher.inputs if isinstance(teacher, NetworkOnInputs | StackOnInputs) else InputLaw()
