"""What the activation alone says about a unit at a given signal-to-noise ratio, (n/d) readout^2 / noise.

Here g(q) = sum_{l>=2} c_l^2 q^l, and q is the overlap between two draws of the unit's row.
"""

import numpy as np

from bayes_fl.model import Activation

_OVERLAPS = -np.expm1(-np.geomspace(0.7, 12, 200))  # from 1/2 to nearly 1


class Kernel:
    def __init__(self, activation: Activation) -> None:
        squares = activation.hermite[2:] ** 2
        degrees = np.arange(2, 2 + squares.size)
        powers = _OVERLAPS[:, None] ** (degrees - 1)
        self._values = _OVERLAPS * (powers @ squares)
        self.power, self.curvature = float(squares.sum()), float(degrees @ squares)
        self.quadratic_share = float(squares[0]) / self.power
        self.is_even = bool(squares[1::2].sum() < 1e-6 * self.power)
        # Above this ratio a row freezes on whatever it is near, be it noise.
        self.freezing = float(
            np.min(_OVERLAPS / ((1 - _OVERLAPS) * (powers @ (degrees * squares))))
        )

    def evidence(self, snr: np.ndarray, d: int) -> np.ndarray:
        """The log Bayes factor for a feature, against noise, of a unit whose readout has settled at `snr`."""
        return (
            d / 2 * np.max(snr[:, None] * self._values + _OVERLAPS + np.log1p(-_OVERLAPS), axis=1)
        )
