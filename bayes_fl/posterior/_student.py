"""The network that is sampled: what the Bayesian student knows, with or without its tail collapsed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_fl.model._activations import Activation, Array
from bayes_fl.model._expansion import Expansion, expand_batch
from bayes_fl.model._network import Network
from bayes_fl.model._problem import Problem
from bayes_fl.theory._solution import Theory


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


class Student(NamedTuple):
    units: Units
    readouts: np.ndarray
    noise_var: float
    intercept: float = 0.0
    dropped_power: float = 0.0  # the nonlinear power of the collapsed features

    @property
    def features(self) -> int:
        """The number of rows that stand for a teacher's feature."""
        return self.readouts.size - self.units.linear_last

    def expand(self, rows: np.ndarray) -> Expansion:
        """The networks for a batch of draws of shape (batch, units, d)."""
        return expand_batch(*self._parts(rows), self.intercept)

    def network(self, rows: np.ndarray) -> Network:
        return Network(*self._parts(rows), self.intercept)

    def _parts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Activation, np.ndarray]:
        k = self.features
        return (
            rows[..., :k, :],
            self.readouts[:k],
            self.units.activation,
            self.readouts[k:] @ rows[..., k:, :],
        )


def full_student(problem: Problem) -> Student:
    return Student(Units(problem._activation), problem.readouts, problem.noise_var)


def collapsed_student(problem: Problem, theory: Theory) -> Student:
    """Replace the features far below threshold by Gaussian noise, a constant and one linear unit."""
    near = max(theory.k_spinodal, int(np.sum(theory.snr > theory.spinodal / 2)), 1)
    kept = -(-near // 8) * 8  # few distinct shapes in a sweep, so few compilations
    if kept >= problem.k:
        return full_student(problem)
    c, head, tail = problem._activation.hermite, problem.readouts[:kept], problem.readouts[kept:]
    dropped = float(np.sum(c[3:] ** 2) * np.sum(tail**2))
    # Under the prior, sum_tail v_i c_1 w_i is c_1 |v_tail| times a single row.
    readouts = np.append(head, c[1] * np.linalg.norm(tail))
    units = Units(problem._activation, linear_last=True)
    return Student(units, readouts, problem.noise_var + dropped, float(c[0] * tail.sum()), dropped)
