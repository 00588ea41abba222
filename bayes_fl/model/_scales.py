"""The unknown scales of a blind student's prior, and their law given its weights.

The weights that leave unit j are N(m a_j, a_j^2), and within a layer

    a_j^2 = nu tau^2 / chi^2_nu.

So they follow Student's law with the scale tau and a very heavy tail, nu <= 1. Units that the data
do not need pull tau down and fall silent, while the others stand in that tail. This is how a
student finds its widths. The *lean* m lets weak units learn the sign that strong ones tend to have.

All of a_j, tau, nu and m lie on grids, so that they can be drawn together and exactly.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

# These two are in units of the usual standard deviation. float32 still holds the least.
_SIZES = np.geomspace(1e-4, 1e2, 160)
_SPREADS = np.geomspace(3e-4, 3, 32)
_TAILS = np.array([0.25, 0.5, 1.0])
_LEANS = np.array([-2.5, -1.5, -0.7, 0.0, 0.7, 1.5, 2.5])
_SHARED_FREEDOM = 8  # the degrees of freedom of a shared variance's prior


class Law(NamedTuple):
    """The normal law of some columns of weights. Each part is a number, or has one a column."""

    mean: np.ndarray
    sd: np.ndarray


class SharedScale(NamedTuple):
    """One standard deviation for some columns of one array. Its prior expects the `usual` one."""

    array: int
    columns: slice
    usual: float

    def draw(self, weights: np.ndarray, rng: np.random.Generator) -> Law:
        """Return the law of these columns, drawn given their `weights`."""
        squares = np.sum(weights**2) + _SHARED_FREEDOM * self.usual**2
        return Law(np.zeros(()), np.sqrt(squares / rng.chisquare(weights.size + _SHARED_FREEDOM)))


class UnitScales(NamedTuple):
    """A scale for each of some columns of one array, which hold what leaves one unit.

    Attributes:
        usual: The standard deviation at which all units together have outputs of unit size.
        can_lean: False if m is 0, since a unit can change its sign at no cost.
    """

    array: int
    columns: slice
    usual: float
    can_lean: bool = False

    def draw(self, weights: np.ndarray, rng: np.random.Generator) -> Law:
        """Return the law of these columns, drawn given their `weights`."""
        leans = _LEANS if self.can_lean else np.zeros(1)
        chances = _likelihoods(weights / self.usual, leans)  # (lean, unit, size)
        of_sizes, log_hyperprior = _grid_prior()
        log_posterior = np.log(chances @ of_sizes.T + 1e-300).sum(axis=1) + log_hyperprior
        best = np.argmax(log_posterior + rng.gumbel(size=log_posterior.shape))
        lean, setting = np.unravel_index(best, log_posterior.shape)

        cumulative = np.cumsum(chances[lean] * of_sizes[setting], axis=1)
        thresholds = cumulative[:, -1:] * rng.random((len(cumulative), 1))
        sds = self.usual * _SIZES[np.sum(cumulative < thresholds, axis=1)]
        return Law(leans[lean] * sds, sds)


def _likelihoods(weights: np.ndarray, leans: np.ndarray) -> np.ndarray:
    """Return that of each column at each lean and size, up to a factor for each column."""
    count = len(weights)
    squares = np.sum(weights**2, axis=0)[:, None] / _SIZES**2
    sums = np.sum(weights, axis=0)[:, None] / _SIZES
    leans = leans[:, None, None]
    logs = -count * (np.log(_SIZES) + leans**2 / 2) - squares / 2 + leans * sums
    return np.exp(logs - logs.max(axis=(0, 2), keepdims=True))


@cache
def _grid_prior() -> tuple[np.ndarray, np.ndarray]:
    """Return the sizes' probabilities for each pair of tau and nu, and that pair's log prior.

    tau is half normal, and each nu is as likely as the others.
    """
    spreads, tails = (grid.reshape(-1, 1) for grid in np.meshgrid(_SPREADS, _TAILS))
    logs = -tails * (np.log(_SIZES) + (spreads / _SIZES) ** 2 / 2)
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True), np.ravel(np.log(spreads) - spreads**2 / 2)
