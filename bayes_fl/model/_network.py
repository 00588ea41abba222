"""A one-hidden-layer network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model._activations import Activation, ActivationLike, get_activation
from bayes_fl.numerics import BLOCK
from bayes_fl.utils import InputError


@dataclass(frozen=True, eq=False)
class _Weights:
    rows: np.ndarray
    readouts: np.ndarray
    activation: Activation
    linear: np.ndarray
    intercept: float


class Network(_Weights):
    """f(x) = sum_i readouts[i] activation(rows[i] . x) + linear . x + intercept.

    Attributes:
        rows: Of shape (units, d).
        readouts: One for each row.
        activation: A function of arrays.
        linear: Of shape (d,).
        intercept: A number.
    """

    def __init__(
        self,
        rows: ArrayLike,
        readouts: ArrayLike,
        activation: ActivationLike,
        linear: ArrayLike | None = None,
        intercept: float = 0.0,
    ) -> None:
        rows, readouts = np.asarray(rows, dtype=float), np.asarray(readouts, dtype=float)
        if rows.ndim != 2 or readouts.shape != rows.shape[:1]:
            raise InputError(
                f"Expected rows (k, d) and readouts (k,), got {rows.shape} and {readouts.shape}."
            )
        linear = np.zeros(rows.shape[1]) if linear is None else np.asarray(linear, dtype=float)
        if linear.shape != rows.shape[1:]:
            raise InputError(
                f"Expected a linear term of shape {rows.shape[1:]}, got {linear.shape}."
            )
        if not all(np.isfinite(part).all() for part in (rows, readouts, linear, intercept)):
            raise InputError("A network's weights must be finite.")
        super().__init__(rows, readouts, get_activation(activation), linear, float(intercept))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """f on each row of X, in float64."""
        X = inputs_for(self.rows, X)
        self.activation.require_unchanged()
        values = np.empty(len(X))
        for first in range(0, len(X), BLOCK):
            x = X[first : first + BLOCK].astype(float)
            values[first : first + BLOCK] = (
                self.activation(x @ self.rows.T) @ self.readouts + x @ self.linear
            )
        return values + self.intercept


def inputs_for(rows: np.ndarray, X: ArrayLike) -> np.ndarray:
    X = np.asarray(X)
    if X.ndim != 2 or X.shape[1] != rows.shape[1]:
        raise InputError(f"X must have shape (samples, {rows.shape[1]}), not {X.shape}.")
    return X
