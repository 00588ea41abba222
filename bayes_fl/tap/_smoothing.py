"""An activation averaged over a Gaussian row, for any activation.

If a row is N(m, a I/d), then at an input x the mean of t(w.x) is tbar(m.x), with

    tbar(z) = E t(z + sqrt(a) xi),    xi ~ N(0, 1),    t(z) = s(z) - c_0 - c_1 z.

That is a convolution, so one Fourier transform of t gives a table of tbar for every a. The activation thus reaches
compiled code as an array, and all activations share one compilation.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft
from scipy.special import erfc

from bayes_fl.model import Activation
from bayes_fl.numerics import Array

_REACH, _SIZE = 12.0, 512
_STEP = 2 * _REACH / _SIZE
_NODES = _STEP * np.arange(_SIZE) - _REACH
_FREQUENCIES = 2 * np.pi * np.fft.rfftfreq(_SIZE, _STEP)
_OVERSAMPLING = 16  # keeps a kink's high frequencies from folding into the table


class Smoothed(NamedTuple):
    """tbar and its first two derivatives at the nodes, each of shape (row, node)."""

    values: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray

    def centred(self, mean: np.ndarray, slope: np.ndarray) -> "Smoothed":
        """The same less mean + slope z."""
        line = mean[:, None] + np.outer(slope, _NODES)
        return Smoothed(self.values - line, self.slopes - slope[:, None], self.curvatures)

    def pieces(self) -> np.ndarray:
        """As (row, node, power), the cubic that matches tbar and tbar' at both ends of each step."""
        rise, left = np.roll(self.values, -1, axis=1) - self.values, _STEP * self.slopes
        cubic = left + np.roll(left, -1, axis=1) - 2 * rise
        return np.stack([self.values, left, rise - left - cubic, cubic], axis=-1)


class Spectrum(NamedTuple):
    """An activation as c_0, c_1, the variance g(1) of the rest t, and the Fourier coefficients of t."""

    mean: float
    slope: float
    power: float
    coefficients: np.ndarray  # (3, frequency): of t, t' and t''
    integrands: np.ndarray  # (3, node): t, t' and t^2

    def smooth(self, variances: np.ndarray) -> Smoothed:
        damping = _exp(np.outer(variances, -(_FREQUENCIES**2) / 2))
        return Smoothed(*irfft(self.coefficients[:, None] * damping))

    def moments(self, norms: np.ndarray) -> np.ndarray:
        """E t, E t' and E t^2 for z ~ N(0, norms), where `norms` are squared norms of rows."""
        return self.integrands @ gaussian_weights(norms).T

    def rates(self, norms: np.ndarray) -> np.ndarray:
        """The derivatives of the moments by `norms`."""
        return self.integrands @ gaussian_weights(norms, derivative=True).T


def _exp(values: np.ndarray) -> np.ndarray:
    """Without the subnormal results, which are slow."""
    return np.exp(np.maximum(values, -200))


def gaussian_weights(variances: np.ndarray, derivative: bool = False) -> np.ndarray:
    """The trapezoid rule for N(0, variance) on the nodes, or its derivative by the variance, as (row, node)."""
    exponents = np.outer(-0.5 / variances, _NODES**2)
    weights = _exp(exponents)
    weights /= weights.sum(axis=1, keepdims=True)
    if derivative:
        weights *= (np.vecdot(weights, exponents)[:, None] - exponents) / variances[:, None]
    return weights


@lru_cache(maxsize=32)
def spectrum(activation: Activation) -> Spectrum:
    mean, slope = activation.hermite[:2]
    z = _STEP / _OVERSAMPLING * np.arange(_SIZE * _OVERSAMPLING) - _REACH
    taper = erfc((np.abs(z) - 10) / 0.4) / 2  # makes it periodic, where no input reaches
    series = rfft((activation(z) - mean - slope * z) * taper)[: _SIZE // 2 + 1] / _OVERSAMPLING
    series[-1] = 0
    coefficients = np.array([series, 1j * _FREQUENCIES * series, -(_FREQUENCIES**2) * series])
    values, slopes, _ = irfft(coefficients)
    power = gaussian_weights(np.ones(1))[0] @ values**2
    return Spectrum(mean, slope, power, coefficients, np.array([values, slopes, values**2]))


def interpolate(pieces: Array, z: Array) -> tuple[Array, Array, Array]:
    """tbar and its first two derivatives at z, of shape (row, sample), on NumPy or JAX."""
    xp = z.__array_namespace__()
    position = xp.clip(z / _STEP, -_SIZE // 2, _SIZE // 2 - 1)
    node = xp.floor(position)
    t = position - node
    index = (
        node.astype(xp.int32) + (_SIZE * xp.arange(len(z), dtype=xp.int32) + _SIZE // 2)[:, None]
    )
    table = pieces.reshape(-1, 4)
    found = (
        table[index]
        if xp is np
        else table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    )
    a, b, c, e = (found[..., power] for power in range(4))
    return (
        a + t * (b + t * (c + t * e)),
        (b + t * (2 * c + 3 * t * e)) / _STEP,
        (2 * c + 6 * t * e) / _STEP**2,
    )
