"""The free-energy profile of one feature's overlap, from draws under a series of umbrella potentials.

The estimator is MBAR (Shirts and Chodera, 2008) on finely binned draws. pymbar is not used because it switches
the whole process's JAX to float64.
"""

import numpy as np
from scipy.special import logsumexp

from bayes_fl.teacher import FOUND_IN_DRAW

_BINS = 220
_TOP = 1.1  # two rows on one feature give an overlap above 1
GRID = (np.arange(_BINS) + 0.5) * _TOP / _BINS
LEARNED = GRID > FOUND_IN_DRAW
_CERTAIN = 50.0  # nats reported when no draw reached one of the two states


class Windows:
    """Potentials whose centres lie about one standard deviation apart, from chance to nearly 1."""

    def __init__(self, d: int) -> None:
        self.stiffness = 6.0 * max(
            d, 40
        )  # the profile's curvature grows with d, and this must exceed it
        self.centres = np.linspace(0.1, 0.95, int(np.ceil(0.85 * np.sqrt(self.stiffness))) + 1)
        self._energies = self.stiffness * (GRID - self.centres[:, None]) ** 2 / 2

    def log_probabilities(self, overlaps: np.ndarray) -> np.ndarray:
        """Of each bin without a potential, from `overlaps` of shape (window, draw); -inf where there is no draw."""
        counts = np.histogram(overlaps.clip(0, GRID[-1]), _BINS, (0, _TOP))[0] / overlaps.shape[1]
        seen = counts > 0
        weights, energies = counts[seen], self._energies[:, seen]

        def loss(free: np.ndarray) -> float:
            return weights @ np.logaddexp.reduce(free[:, None] - energies) - free.sum()

        # Newton's method on MBAR's convex loss, from the integral of the mean force.
        force = self.stiffness * (self.centres - overlaps.mean(axis=1))
        free = (np.cumsum(force) - force / 2) * (self.centres[1] - self.centres[0])
        for _ in range(50):
            exponents = free[:, None] - energies
            shares = np.exp(exponents - np.logaddexp.reduce(exponents))
            occupancy = shares @ weights
            if np.abs(occupancy - 1).max() < 1e-5:
                break
            step = np.linalg.solve(
                np.diag(occupancy + 1e-6) - (shares * weights) @ shares.T, 1 - occupancy
            )
            while loss(free + step) > loss(free) and np.abs(step).max() > 1e-9:
                step /= 2
            free = free + step
        result = np.full(_BINS, -np.inf)
        result[seen] = np.log(weights) - np.logaddexp.reduce(free[:, None] - energies)
        return result - logsumexp(result)


def log_odds(log_probabilities: np.ndarray) -> float:
    """log P(learned) - log P(unlearned)."""
    learned, unlearned = (
        np.logaddexp.reduce(log_probabilities[side]) for side in (LEARNED, ~LEARNED)
    )
    return float(np.clip(learned - unlearned, -_CERTAIN, _CERTAIN))


def state_means(log_probabilities: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The means of `values` on the grid in the unlearned and the learned state."""

    def mean(side: np.ndarray) -> float:
        logs = np.maximum(log_probabilities[side], -1e4)
        return float(np.average(values[side], weights=np.exp(logs - logs.max())))

    return mean(~LEARNED), mean(LEARNED)
