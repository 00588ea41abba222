"""Scores along training: each seed's curve on one grid, and the power law that they follow."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

_GRID_POINTS = 80
_LEAST_SPAN = 4.0  # the ratio of a power law's ends
_DEVIATION = 1.2  # the most by which the mean curve departs from its power law
POWER_LAWS = (
    " Each exponent is a mean over seeds of the slope in logarithms, with its 95% interval. It "
    "holds from and to the values given, which are those of the longest fall over which the mean "
    f"curve stays within {_DEVIATION - 1:.0%} of one power law. The interval does not allow for "
    "that choice."
)


def with_curve(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the rows whose curves have these columns, of each method only at its largest n."""
    rows = rows.dropna(subset="curve").drop_duplicates(["key", "series"])
    rows = rows.loc[[set(columns) <= set(curve) for curve in rows["curve"]]]
    return rows[rows["n"] == rows.groupby(["family", "name"])["n"].transform("max")]


def on_grid(rows: pd.DataFrame, x: str, grid: Any = None) -> pd.DataFrame:
    """Return each row's error against `x`, interpolated in logarithms, in a column for its seed.

    By default the grid spans the x that all rows reach.
    """
    places = [curve[x] for curve in rows["curve"]]
    if grid is None and all(own == places[0] for own in places):
        grid = np.array(places[0], float)
    elif grid is None:
        first = max(own[0] for own in places)
        last = min(own[-1] for own in places)
        grid = np.geomspace(first, last, _GRID_POINTS)

    def errors(curve: dict[str, Any]) -> np.ndarray:
        log_x, log_error = np.log(np.array([curve[x], curve["error"]], float).clip(min=1e-300))
        return np.exp(np.interp(np.log(grid), log_x, log_error, left=np.nan))

    columns = np.column_stack([errors(curve) for curve in rows["curve"]])
    return pd.DataFrame(columns, index=grid, columns=rows["seed"].to_numpy())


def log_slope(x: Any, y: Any) -> Any:
    """Return the least-squares slope of log y against log x, for each column if y has several."""
    return np.polyfit(np.log(np.asarray(x, float)), np.log(np.asarray(y, float)), 1)[0]


def mean_slope(slopes: Any) -> dict[str, float]:
    """Return the mean of one slope for each seed, with its 95% interval.

    The points of one seed share their data, so only the seeds are independent.
    """
    slopes = pd.Series(slopes, dtype=float)
    mean = slopes.mean()
    margin = slopes.sem() * stdtrit(len(slopes) - 1, 0.975)
    return {"exponent": mean, "95% low": mean - margin, "95% high": mean + margin}


def power_law(seeds: pd.DataFrame) -> dict[str, float] | None:
    """Return the exponent, its interval and its range, or None if no stretch is a falling law."""
    seeds = seeds.dropna()
    window = _best_window(
        np.log(seeds.index.to_numpy(float)), np.log(seeds).mean(axis=1).to_numpy()
    )
    if window is None:
        return None
    stretch = seeds.iloc[window]
    ends = {"from": float(stretch.index[0]), "to": float(stretch.index[-1])}
    return mean_slope(log_slope(stretch.index, stretch)) | ends


def _best_window(log_x: np.ndarray, log_y: np.ndarray) -> slice | None:
    """Return the straight stretch whose length times fall is largest: no plateau, and no drop."""
    best = None
    best_area = 0.0
    for first, last in combinations(range(len(log_x)), 2):
        span = log_x[last] - log_x[first]
        area = span * (log_y[first] - log_y[last])
        if area <= best_area or span < np.log(_LEAST_SPAN) - 1e-9 or last - first < 2:
            continue
        window = slice(first, last + 1)
        line = np.polyval(np.polyfit(log_x[window], log_y[window], 1), log_x[window])
        if np.abs(log_y[window] - line).max() <= np.log(_DEVIATION):
            best = window
            best_area = area
    return best
