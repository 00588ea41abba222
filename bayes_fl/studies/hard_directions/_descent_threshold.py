"""delta*(t): the n/d above which the Hessian at step t has a negative outlier along the teacher, and its limit.

The threshold is that of Montanari and Wang (arXiv:2602.01434).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_fl.studies.hard_directions._dmft import descent_dynamics
from bayes_fl.utils import InputError, whole


@dataclass(frozen=True, eq=False)
class DescentThreshold:
    thresholds: np.ndarray  # delta*(t) for t = 0, 1, ...; NaN where it lies outside `deltas`
    thresholds_se: np.ndarray
    limit: float  # the mean of `fits`
    limit_uncertainty: (
        float  # half their range, and their standard error over repeats, in quadrature
    )
    fits: dict[str, float]  # the limit under each form of extrapolation
    deltas: np.ndarray
    growth: np.ndarray  # (delta, t): that of the component along the teacher


def descent_threshold(
    steps: int = 100,
    *,
    deltas: Sequence[float] = (1.5, 2.5, 4, 6, 8, 10, 13, 17),
    repeats: int = 3,
    **settings: Any,
) -> DescentThreshold:
    """From `repeats` runs of `descent_dynamics`, with its `settings`, at each of `deltas`.

    It gives the n/d above which the Hessian at step t has a negative outlier along the teacher, and its limit for large
    t. The limit's uncertainty is the spread over the repeats and over three forms of extrapolation.

    Args:
        steps: The longest time t.
        deltas: The ratios n/d between which it interpolates.
        repeats: With other paths.
        **settings: The other arguments of `descent_dynamics`.
    """
    grid, steps = np.unique(np.asarray(deltas, dtype=float)), whole("steps", steps, 8)
    if grid.size < 2:
        raise InputError("deltas needs at least two values, with the threshold between them.")
    first = whole("seed", settings.pop("seed", 0), 0) * whole("repeats", repeats, 2)
    runs = [
        [descent_dynamics(delta, steps, seed=first + i, **settings) for delta in grid]
        for i in range(repeats)
    ]
    # An outlier that is not negative does not count, whatever its margin.
    margins = np.array(
        [[np.where(r.eigenvalue < 0, r.margin, -np.abs(r.margin)) for r in row] for row in runs]
    )
    curves = np.apply_along_axis(_last_crossing, 1, margins, grid)
    limits = [extrapolate(curve) for curve in curves]
    table = np.array([list(fits.values()) for fits in limits])
    means = table.mean(axis=0)
    return DescentThreshold(
        curves.mean(axis=0),
        curves.std(axis=0, ddof=1) / np.sqrt(repeats),
        float(means.mean()),
        float(np.hypot(np.ptp(means) / 2, table.mean(axis=1).std(ddof=1) / np.sqrt(repeats))),
        dict(zip(limits[0], means.tolist(), strict=True)),
        grid,
        np.mean([[run.growth for run in row] for row in runs], axis=0),
    )


def _last_crossing(margins: np.ndarray, deltas: np.ndarray) -> float:
    below = np.flatnonzero(margins <= 0)
    if not below.size or below[-1] == deltas.size - 1:
        return np.nan
    pair = slice(below[-1], below[-1] + 2)
    return float(
        np.interp(0, margins[pair], np.sqrt(deltas[pair])) ** 2
    )  # the margin grows about as sqrt(delta)


def extrapolate(thresholds: np.ndarray) -> dict[str, float]:
    """Polynomial fits to the last four fifths of the steps, at infinite t."""
    t = np.arange(max(1, thresholds.size // 5), thresholds.size)
    forms = {
        "linear in 1/t": (1 / t, 1),
        "quadratic in 1/t": (1 / t, 2),
        "linear in 1/sqrt(t)": (t**-0.5, 1),
    }
    known = np.isfinite(thresholds[t]).all()
    return {
        name: np.polyfit(x, thresholds[t], degree)[-1] if known else np.nan
        for name, (x, degree) in forms.items()
    }
