"""Umbrella sampling: potentials that hold a feature's overlap in place, and the profile they give.

The profile's estimator is MBAR (Shirts and Chodera, 2008), on finely binned draws. pymbar is not
used, because it switches the whole process's JAX to float64.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayes_fl.model import Network
from bayes_fl.numerics import Array, unit_rows
from bayes_fl.teacher import FOUND_IN_DRAW

_BINS = 220
_TOP = 1.1  # two rows on one feature give an overlap above 1
GRID = (np.arange(_BINS) + 0.5) * _TOP / _BINS
LEARNED = GRID > FOUND_IN_DRAW
_CERTAIN = 50.0  # nats reported when no draw reached one of the two states


class UmbrellaPotential(NamedTuple):
    """The energy sum_j stiffness_j (overlap_j - centre_j)^2 / 2.

    Attributes:
        features: The teacher's rows, at unit norm.
        orientations: Of shape (2, row, feature). The first matrix is 1 where a row can stand for
            the feature, and the second where it can stand for the feature's negative.
    """

    features: Array
    orientations: Array
    stiffness: Array
    centres: Array

    def overlaps(self, rows: Array) -> Array:
        """Return each feature's largest cosine with any row, smoothed to a 16-norm."""
        xp = rows.__array_namespace__()
        cosines = rows @ self.features.T / xp.sqrt(xp.sum(rows * rows, axis=-1, keepdims=True))
        counts = xp.where(cosines > 0, self.orientations[0], self.orientations[1])
        powers = counts * 4 * cosines * cosines  # doubled cosines keep their 16th power in float32
        for _ in range(3):
            powers = powers * powers
        return (xp.sum(powers, axis=-2) + 1e-20) ** (1 / 16) / 2

    def energy(self, rows: Array) -> Array:
        """Return the energy, which does not depend on the order of the rows."""
        return (self.stiffness * (self.overlaps(rows) - self.centres) ** 2).sum() / 2


def flat_potential(teacher: Network, dtype: str) -> UmbrellaPotential:
    """Return the potential that holds no feature.

    A row stands for a feature wherever its unit would correlate positively with the teacher's.
    """
    squares = teacher.activation.hermite**2
    even_less_odd = squares[2::2].sum() - squares[3::2].sum()
    is_negative = teacher.readouts < 0
    agreement = np.where(np.equal.outer(is_negative, is_negative), 1, -1)
    zeros = np.zeros(len(teacher.rows), dtype)
    return UmbrellaPotential(
        features=unit_rows(teacher.rows).astype(dtype),
        orientations=np.array([agreement > 0, agreement * even_less_odd > 0], dtype),
        stiffness=zeros,
        centres=zeros,
    )


class Windows:
    """Potentials whose centres lie about one standard deviation apart, from chance to nearly 1."""

    def __init__(self, d: int) -> None:
        self.stiffness = 6.0 * max(d, 40)  # it must exceed the profile's curvature
        self.centres = np.linspace(0.1, 0.95, int(np.ceil(0.85 * np.sqrt(self.stiffness))) + 1)
        self._energies = self.stiffness * (GRID - self.centres[:, None]) ** 2 / 2

    def log_probabilities(self, overlaps: np.ndarray) -> np.ndarray:
        """Return each bin's, without a potential, from `overlaps` of shape (window, draw).

        A bin with no draw has -inf.
        """
        counts = np.histogram(overlaps.clip(0, GRID[-1]), _BINS, (0, _TOP))[0] / overlaps.shape[1]
        seen = counts > 0
        weights = counts[seen]
        energies = self._energies[:, seen]

        def log_mixture(free: np.ndarray) -> np.ndarray:
            return np.logaddexp.reduce(free[:, None] - energies)

        def loss(free: np.ndarray) -> float:
            return weights @ log_mixture(free) - free.sum()

        # Newton's method on MBAR's convex loss, from the integral of the mean force.
        force = self.stiffness * (self.centres - overlaps.mean(axis=1))
        free = (np.cumsum(force) - force / 2) * (self.centres[1] - self.centres[0])
        for _ in range(50):
            shares = np.exp(free[:, None] - energies - log_mixture(free))
            occupancy = shares @ weights
            if np.abs(occupancy - 1).max() < 1e-5:
                break
            hessian = np.diag(occupancy + 1e-6) - (shares * weights) @ shares.T
            step = np.linalg.solve(hessian, 1 - occupancy)
            while loss(free + step) > loss(free) and np.abs(step).max() > 1e-9:
                step /= 2
            free = free + step
        result = np.full(_BINS, -np.inf)
        result[seen] = np.log(weights) - log_mixture(free)
        return result - logsumexp(result)


def log_odds(log_probabilities: np.ndarray) -> float:
    """Return log P(learned) - log P(unlearned)."""
    learned = np.logaddexp.reduce(log_probabilities[LEARNED])
    unlearned = np.logaddexp.reduce(log_probabilities[~LEARNED])
    return float(np.clip(learned - unlearned, -_CERTAIN, _CERTAIN))


def state_means(log_probabilities: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Return the means of `values` on the grid, in the unlearned and in the learned state."""

    def mean(side: np.ndarray) -> float:
        logs = np.maximum(log_probabilities[side], -1e4)
        return float(np.average(values[side], weights=np.exp(logs - logs.max())))

    return mean(~LEARNED), mean(LEARNED)
