"""Maximising Phi by L-BFGS, in coordinates where its expected curvature is 1.

Iterating the stationarity equations, as message passing does, is unstable along each mean and loses features.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from bayes_fl.tap._free_energy import Moments, Occupancy, Point, free_entropy
from bayes_fl.tap._smoothing import gaussian_weights
from bayes_fl.tap._target import Target

_MEMORY = 12
_LOG_VARIANCES = -60.0, 1.5  # bounds that only a wild trial step meets


class Maximum(NamedTuple):
    point: Point
    moments: Moments
    value: float
    remaining: float  # an estimate, in nats, of what further steps would gain
    evaluations: int


class _Whitening:
    """The map from a flat vector of unit curvature to a change of the point.

    For each input coordinate, the means and the free mean have the curvature diag(c) + (n/N) gamma gamma^T.
    """

    def __init__(
        self, target: Target, occupancy: Occupancy, point: Point, total: float, cavity: float
    ) -> None:
        spectrum, n, d = target.spectrum, target.n, point.means.shape[1]
        held, mean, square = occupancy
        q, a = np.sum(point.means**2, axis=1) + 1e-12, np.exp(point.log_variances)
        tilts = spectrum.moments(q + a)[1]
        steepness = np.maximum(
            np.sum(gaussian_weights(q) * spectrum.smooth(a).slopes ** 2, axis=1) - tilts**2, 0
        )
        curvature = np.append(d * held + n / np.sqrt(total * cavity) * square * steepness, d)
        free = np.sqrt(max(target.readout_power - square.sum(), 0) * target.free_slope)
        self._scales = _inverse_root(curvature)
        gamma = (
            np.sqrt(n / cavity) * self._scales * np.append(mean * (spectrum.slope + tilts), free)
        )
        root = np.sqrt(1 + gamma @ gamma)
        self._rank_one = gamma / np.sqrt(root * (1 + root))  # (I + g g^T)^(-1/2) = I - r r^T
        self._other_scales = _inverse_root(
            np.append(d / 2 * held, 1 + n * target.intercept_scale**2 / cavity)
        )
        self.size = (d + 1) * curvature.size

    def _mix(self, rows: np.ndarray) -> np.ndarray:
        return rows - np.outer(self._rank_one, self._rank_one @ rows)

    def move(self, point: Point, vector: np.ndarray) -> Point:
        table = vector.reshape(self._scales.size, -1)
        rows, others = (
            self._scales[:, None] * self._mix(table[:, 1:]),
            self._other_scales * table[:, 0],
        )
        log_variances = np.clip(point.log_variances + others[:-1], *_LOG_VARIANCES)
        return Point(
            point.means + rows[:-1],
            log_variances,
            point.free_mean + rows[-1],
            point.intercept + others[-1],
        )

    def pull(self, gradient: Point) -> np.ndarray:
        rows = self._mix(self._scales[:, None] * np.vstack([gradient.means, gradient.free_mean]))
        others = self._other_scales * np.append(gradient.log_variances, gradient.intercept)
        return np.column_stack([others, rows]).ravel()


def _inverse_root(curvature: np.ndarray) -> np.ndarray:
    """0 for a feature that no state holds, which then stays where it is."""
    return np.divide(1, np.sqrt(curvature), out=np.zeros_like(curvature), where=curvature > 0)


def maximise(
    target: Target,
    occupancy: Occupancy,
    start: Point,
    total: float,
    cavity: float,
    tolerance: float,
    budget: int,
) -> Maximum:
    """Climb from `start` until about `tolerance` nats remain. `total` and `cavity` are guesses of T and N."""
    whitening = _Whitening(target, occupancy, start, total, cavity)
    coupling = target.n / start.means.shape[1] / total
    best: list[Maximum] = []
    evaluations = 0
    # SciPy's first step has length 1, so the unit of length is set to that of a Newton step.
    unit, first = 1.0, None

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal evaluations
        if first is not None and not vector.any():
            return first[0], unit * first[1]
        point = whitening.move(start, unit * vector)
        value, gradient, moments = free_entropy(target, occupancy, coupling, point)
        pull = whitening.pull(gradient)
        evaluations += 1
        if not best or value > best[0].value:
            best[:] = [Maximum(point, moments, value, float(pull @ pull / 2), 0)]
        return -value, -unit * pull

    def stop(intermediate_result: OptimizeResult) -> None:
        if best[0].remaining < tolerance:
            raise StopIteration

    origin = np.zeros(whitening.size)
    first = loss(origin)
    if best[0].remaining >= tolerance:
        unit = 0.7 * min(np.linalg.norm(first[1]), np.sqrt(origin.size))
        options = {"maxcor": _MEMORY, "maxfun": budget, "maxls": 8, "ftol": 0, "gtol": 0}
        minimize(loss, origin, jac=True, method="L-BFGS-B", callback=stop, options=options)
    return best[0]._replace(evaluations=evaluations)
