"""An activation averaged over a Gaussian row, for any activation, on NumPy or JAX.

If a row is N(m, a I/d), then at an input x the mean of t(w.x) is tbar(m.x), with

    tbar(z) = E t(z + sqrt(a) xi),    xi ~ N(0, 1),    t(z) = s(z) - c_0 - c_1 z.

That is a convolution, so one Fourier transform of t gives a table of tbar for every a. The activation thus reaches
compiled code as an array, and all activations share one compilation.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import erfc

from bayes_fl.model import Activation
from bayes_fl.numerics import Array

_REACH, _SIZE = 12.0, 512
_STEP = 2 * _REACH / _SIZE
_NODES = _STEP * np.arange(_SIZE) - _REACH
_FREQUENCIES = 2 * np.pi * np.fft.rfftfreq(_SIZE, _STEP)
_OVERSAMPLING = 16  # keeps a kink's high frequencies from folding into the table


class Smoothed(NamedTuple):
    """tbar and its derivative at the nodes, each of shape (row, node)."""

    values: Array
    slopes: Array

    def centred(self, mean: Array, slope: Array) -> "Smoothed":
        """The same less mean + slope z."""
        line = mean[:, None] + slope[:, None] * _NODES[None]
        return Smoothed(self.values - line, self.slopes - slope[:, None])

    def pieces(self) -> Array:
        """The coefficients, of shape (row, node, 4), of the cubic that matches both at the ends of each interval."""
        xp = self.values.__array_namespace__()
        rise = xp.roll(self.values, -1, axis=1) - self.values
        left, right = _STEP * self.slopes, _STEP * xp.roll(self.slopes, -1, axis=1)
        return xp.stack([self.values, left, 3 * rise - 2 * left - right, left + right - 2 * rise], axis=-1)


class Spectrum(NamedTuple):
    """An activation as c_0, c_1, the variance of the rest, and the Fourier coefficients of that rest."""

    mean: Array
    slope: Array
    power: Array
    coefficients: Array
    values: Array  # of the rest, at the nodes

    def smooth(self, variances: Array) -> Smoothed:
        xp = variances.__array_namespace__()
        damped = self.coefficients[None] * xp.exp(-variances[:, None] * _FREQUENCIES[None] ** 2 / 2)
        return Smoothed(*xp.fft.irfft(xp.stack([damped, 1j * _FREQUENCIES[None] * damped]), _SIZE))

    def moments(self, norms: Array) -> tuple[Array, Array, Array]:
        """E t, E t' and E t^2 for z ~ N(0, norms), where `norms` are squared norms of rows."""
        weights = gaussian_weights(norms)
        return weights @ self.values, weights @ (_NODES * self.values) / norms, weights @ self.values**2


def gaussian_weights(variances: Array) -> Array:
    """The trapezoid rule for N(0, variance) on the nodes, of shape (row, node)."""
    xp = variances.__array_namespace__()
    weights = xp.exp(-(_NODES[None] ** 2) / (2 * variances[:, None]))
    return weights / weights.sum(axis=1, keepdims=True)


@lru_cache(maxsize=32)
def spectrum(activation: Activation) -> Spectrum:
    mean, slope = activation.hermite[:2]
    z = _STEP / _OVERSAMPLING * np.arange(_SIZE * _OVERSAMPLING) - _REACH
    taper = erfc((np.abs(z) - 10) / 0.4) / 2  # makes it periodic, where no input reaches
    coefficients = np.fft.rfft((activation(z) - mean - slope * z) * taper)[: _SIZE // 2 + 1] / _OVERSAMPLING
    coefficients[-1] = 0
    values = np.fft.irfft(coefficients)
    return Spectrum(mean, slope, gaussian_weights(np.ones(1))[0] @ values**2, coefficients, values)


def interpolate(pieces: Array, z: Array) -> tuple[Array, Array, Array]:
    """tbar and its first two derivatives at z, of shape (row, sample)."""
    xp = z.__array_namespace__()
    position = xp.clip((z + _REACH) / _STEP, 0, _SIZE - 2)
    index = xp.floor(position)
    # Measured from z itself, since adding the reach costs digits in float32.
    t = xp.clip(z / _STEP - (index - _SIZE // 2), -1, 2)
    index = index.astype(xp.int32) + _SIZE * xp.arange(len(z), dtype=xp.int32)[:, None]
    table = pieces.reshape(-1, 4)
    found = table[index] if xp is np else table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    a, b, c, e = (found[..., power] for power in range(4))
    return a + t * (b + t * (c + t * e)), (b + t * (2 * c + 3 * t * e)) / _STEP, (2 * c + 6 * t * e) / _STEP**2
