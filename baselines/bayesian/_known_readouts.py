"""A perceptron with several outputs whose readouts are known, so that only its rows are learned."""

from dataclasses import dataclass

import numpy as np

from bayes_fl.model import Activation, Architecture
from bayes_fl.numerics import Array


@dataclass(frozen=True)
class KnownReadouts:
    """Its function of the rows and the inputs. Equal ones share their compiled code."""

    activation: Activation
    readouts: tuple[tuple[float, ...], ...]

    def __call__(self, rows: Array, X: Array) -> Array:
        return self.activation(X @ rows.T) @ np.array(self.readouts, X.dtype)


def with_known_readouts(activation: Activation, readouts: np.ndarray, d: int) -> Architecture:
    """Return the architecture for `readouts` of shape (unit, output). Rows are from N(0, I/d)."""
    apply = KnownReadouts(activation, tuple(map(tuple, readouts.tolist())))
    return Architecture(apply, np.full((len(readouts), d), d**-0.5), d)
