"""The correlation of two units by quadrature, for rows too close for a Hermite series.

Standard normal z and z' with the correlation cos(t) are z = cos(t/2) u + sin(t/2) v and
z' = cos(t/2) u - sin(t/2) v, for independent u and v. For each v, the integral over u is split
wherever either unit has a cut. So it resolves the strip in which z and z' lie on opposite sides of
a jump, however narrow that is.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre

from bayes_fl.model._activations import Activation
from bayes_fl.model._piecewise_polynomials import cuts_of

_REACH = 9.0  # standard deviations
_U_EDGES = np.array([-_REACH, -5, -2.3, 0, 2.3, 5, _REACH])
# They are dense near 0, where a jump gives the integrand a kink.
_V_EDGES = np.array([0, 0.2, 0.6, 1.2, 2, 3, 4.4, 6.5])
_U_RULE = legendre.leggauss(8)
_V_RULE = legendre.leggauss(4)


class Unit(NamedTuple):
    """z -> readout activation(norm z + bias), less the first Hermite terms, the `removed` ones."""

    activation: Activation
    removed: np.ndarray
    norm: float = 1.0
    readout: float = 1.0
    bias: float = 0.0

    def __call__(self, z: np.ndarray) -> np.ndarray:
        on_monic = [
            value / math.sqrt(math.factorial(degree)) for degree, value in enumerate(self.removed)
        ]
        values = self.activation.in_blocks(self.norm * z + self.bias)
        return self.readout * values - hermite_e.hermeval(z, on_monic)

    def cuts(self) -> np.ndarray:
        """Return the z at which it has a jump or a kink."""
        # The reach grows in steps, so that similar norms share one search.
        steps = max(0, math.ceil(math.log((_REACH * self.norm + abs(self.bias)) / 12, 1.25)))
        cuts = (cuts_of(self.activation, 12 * 1.25**steps) - self.bias) / self.norm
        return cuts[np.abs(cuts) < _REACH]


def decorrelation(first: Unit, second: Unit, gap: float, sign: float = 1.0) -> float:
    """Return 1 - E f(z) g(z') / sqrt(E f^2 E g^2), if z and z' correlate by sign (1 - gap).

    It is a sum of squared differences, so it keeps its digits however small it is.
    """
    along = math.sqrt(1 - gap / 2)
    across = math.sqrt(gap / 2)
    v, v_weights = _rule_for_v()
    shifts = across * v[:, None]
    edges = np.hstack(
        [
            np.tile(_U_EDGES, (v.size, 1)),
            (first.cuts() - shifts) / along,
            (sign * second.cuts() + shifts) / along,
        ]
    )
    u, u_weights = _normal_rule(np.sort(np.clip(edges, -_REACH, _REACH), axis=1), _U_RULE)
    weights = v_weights[:, None] * u_weights

    def normalised(values: np.ndarray) -> np.ndarray:
        return values / np.sqrt(np.vdot(weights, values**2))

    difference = normalised(first(along * u + shifts)) - normalised(
        second(sign * (along * u - shifts))
    )
    return float(np.vdot(weights, difference**2) / 2)


@cache
def _rule_for_v() -> tuple[np.ndarray, np.ndarray]:
    return _normal_rule(np.concatenate([-_V_EDGES[:0:-1], _V_EDGES]), _V_RULE)


def _normal_rule(
    edges: np.ndarray, rule: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for a standard normal variable, with a `rule` between two edges."""
    halves = np.diff(edges)[..., None] / 2
    nodes = edges[..., :-1, None] + halves * (1 + rule[0])
    weights = halves * rule[1] * np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)
    shape = (*edges.shape[:-1], -1)
    return nodes.reshape(shape), weights.reshape(shape)
