"""What a Bayesian student assumes about its data. It holds no rows, so it says nothing of a teacher's features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_fl.model._activations import Activation
from bayes_fl.model._expansion import Expansion, expand_batch
from bayes_fl.model._network import Network
from bayes_fl.numerics import Array


@dataclass(frozen=True)
class Units:
    """The activation, for z of shape (unit, sample). With `linear_last` the last unit is the identity."""

    activation: Activation
    linear_last: bool = False

    def __call__(self, z: Array) -> Array:
        if not self.linear_last:
            return self.activation(z)
        xp = z.__array_namespace__()
        return xp.where(xp.arange(len(z))[:, None] == len(z) - 1, z, self.activation(z))


class KnownModel(NamedTuple):
    """y = sum_i readouts[i] activation(w_i . x) + intercept + N(0, noise_var), with the prior w_i ~ N(0, I/d)."""

    activation: Activation
    readouts: np.ndarray
    noise_var: float
    intercept: float = 0.0
    linear_last: bool = False  # the last unit is linear, and stands for features that were collapsed into noise
    dropped_power: float = 0.0  # the nonlinear power of those features

    @property
    def units(self) -> Units:
        return Units(self.activation, self.linear_last)

    @property
    def features(self) -> int:
        """The number of nonlinear units."""
        return self.readouts.size - self.linear_last

    def draw_prior(self, d: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((self.readouts.size, d)) / np.sqrt(d)

    def expand(self, rows: np.ndarray) -> Expansion:
        """The networks for a batch of draws of shape (batch, units, d)."""
        return expand_batch(*self._parts(rows), self.intercept)

    def network(self, rows: np.ndarray) -> Network:
        return Network(*self._parts(rows), self.intercept)

    def _parts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Activation, np.ndarray]:
        k = self.features
        return (rows[..., :k, :], self.readouts[:k], self.activation, self.readouts[k:] @ rows[..., k:, :])
