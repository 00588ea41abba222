"""Where the chains of a NumPyro model begin, and their coordinates, from its gradient alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayes_fl.inference.tables import spaced

_POINTS = 16  # at which the curvature is measured
_SCALE_ROUNDS = 8
_MIXING_ROUNDS = 5
_MAX_MIXED = 100  # unknowns; a round of the mixing takes a gradient for each, at each of its points
_MAX_GROWTH = 30.0  # the factor by which a round may change the scale of a direction
_SETTLED = 1.5  # and the factor below which no further round is made
_CLIMBS = 6
_CLIMB_GRADIENTS = 60


class Height(NamedTuple):
    log_density: float
    gradient: np.ndarray
    log_likelihood: float

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.log_density) and np.isfinite(self.gradient).all())


Density = Callable[[np.ndarray], Height]


def fit_scales(density: Density, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return scales at which a random unit step changes each coordinate's gradient by about 1."""
    points = points[spaced(len(points), _POINTS)]
    before = _gradients(density, points)
    points, before = (np.resize(values, (_POINTS, points.shape[1])) for values in (points, before))
    scales = np.full(points.shape[1], 0.01)
    for _ in range(_SCALE_ROUNDS):
        after = _gradients(density, points + scales * rng.choice([-1, 1], points.shape))
        change = np.nan_to_num(np.mean((scales * (after - before)) ** 2, axis=0), nan=np.inf)
        scales = scales * np.clip(change**-0.25, 0.1, 10)
    return scales


def fit_mixing(
    density: Density, points: np.ndarray, scales: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Return a matrix that does the same for every direction, or None if it would cost too much.

    NumPyro's dense mass matrix is the covariance of draws, which needs chains that already mix.
    This one does not.
    """
    size = len(scales)
    if size > _MAX_MIXED:
        return None
    points = points[spaced(len(points), int(np.clip(2 * _MAX_MIXED // size, 4, _POINTS)))]
    before = _gradients(density, points)
    mixing = measured = np.eye(size)
    for rounds_left in reversed(range(_MIXING_ROUNDS)):
        frame = scales[:, None] * mixing
        changes = []
        for point, gradient in zip(points, before, strict=True):
            kicks = np.sqrt(size) * np.linalg.qr(rng.standard_normal((size, size)))[0]
            changes.append((_gradients(density, point + kicks @ frame.T) - gradient) @ frame)
        stacked = np.vstack(changes)
        if not np.isfinite(stacked).all():
            return measured
        _, curvatures, directions = np.linalg.svd(
            stacked / np.sqrt(len(stacked)), full_matrices=False
        )
        # A direction that grows may meet a wall, which only a further round would see.
        growth = np.clip(curvatures**-0.5, 1 / _MAX_GROWTH, _MAX_GROWTH if rounds_left else 1)
        measured = mixing
        mixing = mixing @ (directions.T * growth) @ directions
        if np.abs(np.log(growth)).max() < np.log(_SETTLED):
            break
    return mixing


def climb(density: Density, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the first point on the way to a mode that fits the data about as well as the mode.

    A chain that starts far from the data falls through regions whose scales differ by orders of
    magnitude, and no one step size suits them. The mode itself is no start, since that of a
    hierarchical model lies in the neck of its funnel.
    """
    path = [(point, density(point))]
    for _ in range(_CLIMBS):
        origin, height = path[-1]
        path += _ascent(density, origin, height, fit_scales(density, origin[None], rng))
        if path[-1][1].log_density < height.log_density + 1:
            break
    enough = path[-1][1].log_likelihood - point.size
    return next((point for point, height in path if height.log_likelihood >= enough), point)


def _ascent(
    density: Density, origin: np.ndarray, start: Height, scales: np.ndarray
) -> list[tuple[np.ndarray, Height]]:
    """Return each point of a run of L-BFGS that is higher than all before it."""
    path = [(origin, start)]

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        point = origin + scales * position
        height = density(point)
        # A line search backs off from a finite wall, and gives up at an infinite one.
        if not height.is_finite:
            return 1 + abs(start.log_density), np.zeros_like(position)
        if height.log_density > path[-1][1].log_density:
            path.append((point, height))
        return start.log_density - height.log_density, -scales * height.gradient

    minimize(
        loss,
        np.zeros_like(origin),
        jac=True,
        method="L-BFGS-B",
        options={"maxfun": _CLIMB_GRADIENTS},
    )
    return path[1:]


def _gradients(density: Density, points: np.ndarray) -> np.ndarray:
    return np.array([density(point).gradient for point in points])
