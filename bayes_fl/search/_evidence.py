"""What the activation alone says about a unit at the signal-to-noise ratio (n/d) readout^2 / noise.

Here g(q) = sum_{l>=2} c_l^2 q^l, and q is the overlap between two draws of the unit's row.
"""

import numpy as np

from bayes_fl.model import Activation

_OVERLAPS = -np.expm1(-np.geomspace(0.7, 12, 200))  # from 1/2 to nearly 1
_LONGEST_LEAD = 0.4
_QUADRATIC = 0.05  # the share of degree 2 in the nonlinear power from which it is worth learning


class UnitEvidence:
    """The numbers that a search needs of its activation.

    Attributes:
        power, curvature: g(1) and g'(1).
        is_quadratic: Whether much of that power is of degree 2. Units can then learn this part of
            many features together, though none of them holds one.
        is_even: Whether the nonlinear part is even, so that it cannot tell w from -w.
        freezing: Above this ratio a row freezes on whatever it is near, be it noise.
    """

    def __init__(self, activation: Activation) -> None:
        squares = activation.hermite[2:] ** 2
        degrees = np.arange(2, 2 + squares.size)
        powers = _OVERLAPS[:, None] ** (degrees - 1)
        slopes = powers @ (degrees * squares)
        self._values = _OVERLAPS * (powers @ squares)
        self.power = float(squares.sum())
        self.curvature = float(degrees @ squares)
        self.is_quadratic = bool(squares[0] > _QUADRATIC * self.power)
        self.is_even = bool(squares[1::2].sum() < 1e-6 * self.power)
        self.freezing = float(np.min(_OVERLAPS / ((1 - _OVERLAPS) * slopes)))

    def evidence(self, snr: np.ndarray, d: int) -> np.ndarray:
        """Return the log Bayes factor for a feature against noise, for each unit's `snr`."""
        entropy = _OVERLAPS + np.log1p(-_OVERLAPS)
        return d / 2 * np.max(snr[:, None] * self._values + entropy, axis=1)


def expected_rows(readouts: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """Return the mean row of a feature with each of the `readouts`, of shape (unit, 1).

    The *lead* is the linear term that the known features leave, scaled to a readout of 1. It is a
    weighted sum of the other features' rows. Once all are known it is noise, so it is never
    trusted far.
    """
    means = readouts * lead
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    return means * (_LONGEST_LEAD / np.maximum(lengths, _LONGEST_LEAD))
