"""The prior of the readouts once a network has a tail: spare units that stand for the features not found.

It is a Cauchy law with one scale for positive readouts and another for negative ones, and both are inferred. So
units that are not needed fall silent, and the others learn the sign and size that the teacher's readouts tend to have.
"""

import numpy as np

from bayes_fl.numerics import Array

_GRID = 40


def log_prior(readouts: Array, spreads: Array) -> Array:
    """Each readout's log density, less a constant. The first axis of `spreads` has the negative and positive scale."""
    xp = readouts.__array_namespace__()
    relative = readouts / xp.where(readouts < 0, spreads[0], spreads[1])
    return -xp.log1p(relative**2) - xp.log(spreads[0] + spreads[1])


def draw_spreads(readouts: np.ndarray, least: float, rng: np.random.Generator) -> np.ndarray:
    """The two scales given the readouts. Their prior is log-uniform from `least` to the largest readout."""
    values = np.geomspace(least, max(least, np.abs(readouts).max()), _GRID)
    pairs = np.reshape(np.meshgrid(values, values), (2, -1))
    return pairs[
        :, np.argmax(log_prior(readouts[:, None], pairs).sum(axis=0) + rng.gumbel(size=_GRID**2))
    ]
