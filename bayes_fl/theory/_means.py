"""The law of the student's centred mean m over the inputs, which decides how many lie near the boundary of two classes.

It is Gaussian if many features have similar readouts, but a few strong ones give it their own shape. Our approximation
is that the error e in f lies in the weakest features' nonlinear parts, and that the features are independent. The law
is then a convolution, and depends on e alone.
"""

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import quadrature

STRONGEST = 12  # features that keep their own law; the others together are Gaussian
_BINS, _REACH = 1024, 10.0  # the grid of the convolution, and its half-width in standard deviations
_STEP = 0.03  # of the nodes, relative to their distance from 0


def law_of_means(
    activation: Activation, readouts: np.ndarray, error: float, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights, which resolve a function that changes over this `width` near 0.

    `readouts` are the first of a set of unit norm.
    """
    deviation = np.sqrt(max(activation.variance - error, 1e-12 * activation.variance))
    grid = (np.arange(_BINS) - _BINS // 2) * 2 * _REACH / _BINS
    masses = _standard_masses(activation, readouts, error, deviation)

    scale = min(width / deviation, 1)
    half = np.ceil(np.arcsinh(_REACH / scale) / _STEP)
    places = (np.arange(-half, half) + 0.5) * _STEP
    nodes = scale * np.sinh(places)
    weights = np.cosh(places) * np.interp(nodes, grid, masses, left=0, right=0)
    return deviation * nodes, weights / weights.sum()


def _standard_masses(
    activation: Activation, readouts: np.ndarray, error: float, deviation: float
) -> np.ndarray:
    """Of m / deviation, on the grid."""
    z, weights = quadrature(0.002, 6)
    mean, slope = activation.hermite[:2]
    nonlinear, power = activation(z) - mean - slope * z, activation.variance - slope**2
    before = np.cumsum(readouts**2) - readouts**2
    learned = np.clip((1 - error / power - before) / np.maximum(readouts**2, 1e-300), 0, 1)

    transform, rest = np.ones(_BINS // 2 + 1, complex), 1.0
    for readout, share in zip(readouts[learned > 0], learned[learned > 0], strict=True):
        values = readout * (slope * z + np.sqrt(share) * nonlinear) / deviation
        transform *= np.fft.rfft(_binned(values, weights))
        rest -= weights @ values**2
    frequencies = np.pi / _REACH * np.arange(transform.size)
    transform *= np.exp(-max(rest, 0) * frequencies**2 / 2)
    return np.maximum(np.fft.fftshift(np.fft.irfft(transform)), 0)


def _binned(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each weight is shared between the two nearest bins, of which the first is at 0."""
    lower, share = np.divmod(np.clip(values, 1 - _REACH, _REACH - 1) * _BINS / (2 * _REACH), 1)
    bins = np.concatenate([lower, lower + 1]).astype(int) % _BINS
    return np.bincount(bins, np.concatenate([weights * (1 - share), weights * share]), _BINS)
