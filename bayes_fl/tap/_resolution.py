"""What TAP's table of an activation leaves out: the frequencies above those that its nodes resolve."""

from functools import lru_cache

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import quadrature
from bayes_fl.teacher import Problem
from bayes_fl.theory import solve_theory

_HIGHEST = (
    50.0  # three quarters of the table's Nyquist frequency, beyond which its cubic pieces are poor
)
_STEP = 24 / 2**16
_BINS = 64


def unresolved_share(problem: Problem) -> float:
    """The share of the optimal error that rests on those frequencies, at the overlaps that the theory gives."""
    activation = problem.model.activation
    if not activation.is_steep:
        return 0.0
    frequencies, powers = _beyond_table(activation)
    theory = solve_theory(problem)
    # A row with the overlap q misses the share 1 - exp(-(1 - q) frequency^2) of a wave.
    missed = -np.expm1(-np.outer(1 - theory.overlaps, frequencies**2)) @ powers
    as_error = problem.readouts**2 @ missed / theory.error
    as_noise = powers.sum() / (problem.noise_var + theory.error)  # the labels have all of it
    return float(max(as_error, as_noise))


@lru_cache(maxsize=32)
def _beyond_table(activation: Activation) -> tuple[np.ndarray, np.ndarray]:
    """Bands of frequencies, and each one's part of E s(z)^2."""
    nodes, weights = quadrature(_STEP)
    powers = 2 * np.abs(np.fft.rfft(activation(nodes) * np.sqrt(weights))) ** 2 / nodes.size
    frequencies = 2 * np.pi * np.fft.rfftfreq(nodes.size, _STEP)
    edges = np.geomspace(_HIGHEST, frequencies[-1], _BINS + 1)
    return np.sqrt(edges[:-1] * edges[1:]), np.histogram(frequencies, edges, weights=powers)[0]
