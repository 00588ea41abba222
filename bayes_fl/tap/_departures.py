"""Four ways in which an instance departs from what TAP assumes, each with the uncertainty that it adds.

All of them vanish once every feature is learned well.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import quadrature
from bayes_fl.tap._calibration import (
    COLLECTIVE,
    CROWDING,
    LEANING_UNGUIDED,
    ROUGHNESS,
    SMOOTH_SHARE,
    TAILS,
)
from bayes_fl.tap._corrections import amplification
from bayes_fl.tap._mixture import Mixture, Phase

_HIGH_DEGREE = 8


class Departures(NamedTuple):
    """Each is a standard error, relative to the error.

    Attributes:
        tails: TAP takes the unlearned features for Gaussian noise. A few features of a heavy-tailed activation, such
            as He3, give outliers instead, and TAP holds false directions to fit them.
        roughness: TAP weighs a feature along one ray. The high degrees of a steep activation split a weak feature's
            posterior into many narrow maxima, most of which lie off that ray.
        collective: Where many features are in doubt and each helps the others, a small error in their odds moves all
            of them at once. A linear part, which pins the sum of the rows, couples them most strongly.
        crowding: TAP takes the errors of the rows to be independent. Where nearly all features are learned, but only
            loosely, they are not, unless the rows are orthogonal.
    """

    tails: float = 0.0
    roughness: float = 0.0
    collective: float = 0.0
    crowding: float = 0.0


def departures(mixture: Mixture, phase: Phase, probabilities: np.ndarray) -> Departures:
    """Return the departures of a phase, in which the teacher's features are held with these `probabilities`."""
    if not phase.variance > 0:
        return Departures()
    activation = mixture.model.activation
    power, fourth_cumulant = _nonlinear_cumulants(activation)
    squares = mixture.model.readouts**2
    unlearned = 1 - probabilities

    residual_variance = mixture.model.noise_var + phase.variance
    kurtosis = fourth_cumulant * (unlearned @ squares**2) / residual_variance**2

    shares = power * squares / phase.variance  # of the error, for a feature that is not learned
    unlearned_share = min(unlearned @ shares, 1.0)
    high_share = 1 - np.sum(activation.hermite[2:_HIGH_DEGREE] ** 2) / power

    doubtful_share = (probabilities * unlearned) @ shares
    linear_share = activation.hermite[1] ** 2 / (activation.hermite[1] ** 2 + power)
    guidance = np.clip(2 * linear_share, LEANING_UNGUIDED, 1)
    coupling = doubtful_share * amplification(mixture, phase) * guidance
    return Departures(
        tails=float(TAILS * np.sqrt(abs(kurtosis))),
        roughness=float(ROUGHNESS * max(high_share - SMOOTH_SHARE, 0) * unlearned_share),
        collective=float(COLLECTIVE * coupling**2),
        crowding=CROWDING * _crowding(mixture, phase),
    )


def _crowding(mixture: Mixture, phase: Phase) -> float:
    """Return how much of the firmly held rows is left open and overlaps other rows, amplified and over d.

    It fades quickly if some features are unlearned, since their doubt then covers it.
    """
    found = phase.candidates
    d = found.directions.shape[1]
    firmly_held = found.held**4
    shares = firmly_held * found.readout_squares / np.sum(mixture.model.readouts**2)
    squared_cosines = (found.directions @ found.directions.T) ** 2
    np.fill_diagonal(squared_cosines, 0)
    overlapping = squared_cosines @ firmly_held
    left_open = 1 - found.cosines**2
    learned = shares.sum()
    return float(
        amplification(mixture, phase) * (shares @ (left_open * overlapping)) * learned**3 / d
    )


def _nonlinear_cumulants(activation: Activation) -> tuple[float, float]:
    """Return the second and fourth cumulants of s(z) - c_0 - c_1 z, for a standard normal z."""
    z, weights = quadrature(0.01)
    mean, slope = activation.hermite[:2]
    nonlinear = activation(z) - mean - slope * z
    variance = weights @ nonlinear**2
    return float(variance), float(weights @ nonlinear**4 - 3 * variance**2)
