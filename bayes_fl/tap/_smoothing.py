"""An activation s averaged over a Gaussian row, for any activation.

Its nonlinear part is t(z) = s(z) - c_0 - c_1 z. If a row w is N(m, a I/d), then at an input x the
mean of t(w.x) is tbar(m.x), with

    tbar(z) = E t(z + sqrt(a) xi),    xi ~ N(0, 1).

That is a convolution, so one Fourier transform of t gives a table of tbar for every a. The
activation thus reaches compiled code as an array, and all activations share one compilation.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft
from scipy.special import erfc

from bayes_fl.model import Activation
from bayes_fl.numerics import Array

_REACH = 12.0
_SIZE = 512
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
        """Return tbar(z) - mean - slope z."""
        line = mean[:, None] + np.outer(slope, _NODES)
        return Smoothed(self.values - line, self.slopes - slope[:, None], self.curvatures)

    def cubics(self) -> np.ndarray:
        """Return the cubic that matches tbar and tbar' at both ends of each step.

        The shape is (row, node, power).
        """
        rise = np.roll(self.values, -1, axis=1) - self.values
        linear = _STEP * self.slopes
        cubic = linear + np.roll(linear, -1, axis=1) - 2 * rise
        return np.stack([self.values, linear, rise - linear - cubic, cubic], axis=-1)


class ActivationTable(NamedTuple):
    """An activation as its first two Hermite coefficients, and the Fourier series of the rest."""

    mean: float  # c_0
    slope: float  # c_1
    power: float  # g(1), the variance of t
    coefficients: np.ndarray  # (3, frequency): of t, t' and t''
    integrands: np.ndarray  # (3, node): t, t' and t^2

    def smooth(self, variances: np.ndarray) -> Smoothed:
        """Return tbar for each of these values of a."""
        damping = _exp(np.outer(variances, -(_FREQUENCIES**2) / 2))
        return Smoothed(*irfft(self.coefficients[:, None] * damping))

    def moments(self, norms: np.ndarray) -> np.ndarray:
        """Return E t, E t' and E t^2 for z ~ N(0, norms), where `norms` are squared norms."""
        return self.integrands @ gaussian_weights(norms).T

    def rates(self, norms: np.ndarray) -> np.ndarray:
        """Return the derivatives of the `moments` by `norms`."""
        return self.integrands @ gaussian_weights(norms, derivative=True).T


@lru_cache(maxsize=32)
def activation_table(activation: Activation) -> ActivationTable:
    mean, slope = activation.hermite[:2]
    z = _STEP / _OVERSAMPLING * np.arange(_SIZE * _OVERSAMPLING) - _REACH
    taper = erfc((np.abs(z) - 10) / 0.4) / 2  # makes it periodic, where no input reaches
    nonlinear = activation(z) - mean - slope * z
    series = rfft(nonlinear * taper)[: _SIZE // 2 + 1] / _OVERSAMPLING
    series[-1] = 0
    coefficients = np.array([series, 1j * _FREQUENCIES * series, -(_FREQUENCIES**2) * series])
    values, slopes, _ = irfft(coefficients)
    return ActivationTable(
        mean=mean,
        slope=slope,
        power=gaussian_weights(np.ones(1))[0] @ values**2,
        coefficients=coefficients,
        integrands=np.array([values, slopes, values**2]),
    )


def gaussian_weights(variances: np.ndarray, derivative: bool = False) -> np.ndarray:
    """Return the trapezoid rule for N(0, variance), or its derivative by the variance.

    The shape is (row, node).
    """
    exponents = np.outer(-0.5 / variances, _NODES**2)
    weights = _exp(exponents)
    weights /= weights.sum(axis=1, keepdims=True)
    if derivative:
        weights *= (np.vecdot(weights, exponents)[:, None] - exponents) / variances[:, None]
    return weights


def interpolate(cubics: Array, z: Array) -> tuple[Array, Array, Array]:
    """Return tbar and its first two derivatives at z of shape (row, sample), on NumPy or JAX."""
    xp = z.__array_namespace__()
    position = xp.clip(z / _STEP, -_SIZE // 2, _SIZE // 2 - 1)
    node = xp.floor(position)
    t = position - node
    origins = _SIZE * xp.arange(len(z), dtype=xp.int32) + _SIZE // 2  # of each row's table
    index = node.astype(xp.int32) + origins[:, None]
    table = cubics.reshape(-1, 4)
    if xp is np:
        found = table[index]
    else:
        entries = table.at[index]  # which was clipped above, and needs no further check
        found = entries.get(mode="promise_in_bounds", wrap_negative_indices=False)
    constant, linear, square, cubic = (found[..., power] for power in range(4))
    return (
        constant + t * (linear + t * (square + t * cubic)),
        (linear + t * (2 * square + 3 * t * cubic)) / _STEP,
        (2 * square + 6 * t * cubic) / _STEP**2,
    )


def _exp(values: np.ndarray) -> np.ndarray:
    """Return the exponential without subnormal results, which are slow."""
    return np.exp(np.maximum(values, -200))
