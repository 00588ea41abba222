"""Expansions on the orthonormal Hermite polynomials h_l of a standard normal variable."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

MAX_DEGREE = 255

Function = Callable[[np.ndarray], np.ndarray]


@cache
def quadrature(step: float, reach: float = 12) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of the trapezoid rule for E f(z).

    That rule converges much faster than Gauss-Hermite for functions with poles near the real axis,
    such as tanh. Its nodes straddle 0, where activations have their kinks.
    """
    half = round(reach / step)
    nodes = (np.arange(-half, half) + 0.5) * step
    return nodes, step * np.exp(-(nodes**2) / 2) / np.sqrt(2 * np.pi)


def hermite_polynomials(z: np.ndarray, degree: int) -> np.ndarray:
    """Return h_0(z), ..., h_degree(z), on a new first axis."""
    basis = np.empty((degree + 1, *z.shape))
    basis[0] = 1
    basis[1] = z
    for order in range(1, degree):
        basis[order + 1] = (z * basis[order] - order**0.5 * basis[order - 1]) / (order + 1) ** 0.5
    return basis


def monic_series(weights: Iterable[float], z: Any) -> Any:
    """Return sum_l weights[l - 1] He_l(z) for the monic polynomials, on NumPy or JAX."""
    previous = 1.0
    current = z
    total = 0.0
    for degree, weight in enumerate(weights, start=1):
        total = total + weight * current
        following = z * current - degree * previous
        previous = current
        current = following
    return total


@cache
def _weighted_basis(step: float) -> np.ndarray:
    nodes, weights = quadrature(step)
    return (hermite_polynomials(nodes, MAX_DEGREE) * weights).T


def hermite_coefficients(
    function: Function, scales: np.ndarray, step: float, shifts: np.ndarray | None = None
) -> np.ndarray:
    """Return c_l(r) = E function(r z + b) h_l(z) for each scale r and shift b, on a new last axis.

    Two more entries, of degrees MAX_DEGREE + 1 and + 2, hold the even and odd mass that the
    truncation leaves out. So the squares sum to the function's power even for a kinked function.
    """
    nodes, weights = quadrature(step)
    arguments = scales.reshape(-1, 1) * nodes
    values = function(arguments if shifts is None else arguments + shifts.reshape(-1, 1))
    series = values @ _weighted_basis(step)
    total = values**2 @ weights
    mirrored = (values * values[:, ::-1]) @ weights  # the even mass less the odd
    rest = []
    for parity, sign in enumerate((1, -1)):
        kept = series[:, parity::2]
        mass = (total + sign * mirrored) / 2 - np.sum(kept**2, axis=1)
        mass[mass < 1e-14 * total] = 0  # rounding, which the square root would magnify
        rest.append(np.sqrt(mass))
    return np.column_stack([series, *rest]).reshape(*scales.shape, -1)
