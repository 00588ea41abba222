"""The function g(q) = sum_{l>=3} c_l^2 q^l of an activation, at u = -log(1 - q).

The Hermite series is finite. If it leaves out too much of a steep activation, its g(1) - g(q) is too small near q = 1,
and is multiplied by a factor that quadrature gives.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from bayes_fl.model import Activation, Unit, decorrelation

_KNOTS = np.arange(2, 34, 0.25)  # in u
_SETTLED = 2.5  # up to this u, the degrees that are left out add under 1e-9 of their power


def kernel_at(activation: Activation, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each u: g(q), g'(q), and g(1) - g(q) without cancellation."""
    value, slope, deficit = _series_at(activation.hermite[3:] ** 2, u)
    if not activation.is_steep:
        return value, slope, deficit
    log_factor = _log_factor(activation)
    inside = np.clip(u, _KNOTS[0], _KNOTS[-1])
    rate = log_factor(inside, 1)
    # Past the last knot the factor is a power of 1 - q: -1/2 for a jump, and otherwise 0.
    factor = np.exp(log_factor(inside) + rate * (u - inside))
    return (
        value - (factor - 1) * deficit,
        factor * (slope - rate * deficit * np.exp(u)),
        factor * deficit,
    )


@lru_cache(maxsize=32)
def _log_factor(activation: Activation) -> Any:
    """A spline in u, which begins flat at 0."""
    from scipy.interpolate import CubicSpline

    squares = activation.hermite[3:] ** 2
    unit = Unit(activation, removed=activation.hermite[:3])
    exact = squares.sum() * np.array([decorrelation(unit, unit, gap) for gap in np.exp(-_KNOTS)])
    log_ratios = np.log(exact / _series_at(squares, _KNOTS)[2])
    # Where the series is still right, the two differ only by the error of its coefficients. A step there would be
    # taken for a slope of g.
    log_ratios -= np.interp(_SETTLED, _KNOTS, log_ratios) * np.exp(np.minimum(_SETTLED - _KNOTS, 0))
    return CubicSpline(
        _KNOTS, np.where(_KNOTS > _SETTLED, log_ratios, 0), bc_type=("clamped", "natural")
    )


def _series_at(squares: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same three from the series, whose `squares` begin at degree 3."""
    degrees = np.arange(3, 3 + squares.size)
    exponents = np.log1p(-np.exp(-u))[:, None] * degrees
    powers = np.exp(np.maximum(exponents, -600))
    return (
        powers @ squares,
        powers @ (degrees * squares) / -np.expm1(-u),
        -np.expm1(exponents) @ squares,
    )
