"""Scores along training: each seed's curve on one grid, their mean, and the power law that they follow."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

_GRID_POINTS = 80
_LEAST_SPAN = 4.0  # the ratio of a power law's ends
_DEVIATION = 1.2  # the most by which the mean curve departs from its power law
POWER_LAWS = (
    " Each exponent is a mean over seeds of the slope in logarithms, with its 95% interval. It holds from and to the "
    f"values given, which are those of the longest fall over which the mean curve stays within {_DEVIATION - 1:.0%} of "
    "one power law. The interval does not allow for that choice."
)


def with_curve(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The rows whose curves have these columns, and of each method only those with its largest n."""
    rows = rows.dropna(subset="curve").drop_duplicates(["key", "series"])
    rows = rows[np.array([set(columns) <= set(curve) for curve in rows["curve"]], bool)]
    return rows[rows["n"] == rows.groupby(["family", "name"])["n"].transform("max")]


def on_grid(rows: pd.DataFrame, x: str, y: str = "error", grid: Any = None) -> pd.DataFrame:
    """A column for each row, named by its seed, interpolated in logarithms. By default over the x that all reach."""
    curves = [pd.DataFrame({x: curve[x], y: curve[y]}, dtype=float) for curve in rows["curve"]]
    if grid is None:
        low, high = (
            max(curve[x].iloc[0] for curve in curves),
            min(curve[x].iloc[-1] for curve in curves),
        )
        is_shared = all(curve[x].equals(curves[0][x]) for curve in curves)
        grid = curves[0][x].to_numpy() if is_shared else np.geomspace(low, high, _GRID_POINTS)

    def values(curve: pd.DataFrame) -> np.ndarray:
        logarithms = np.log(curve.clip(lower=1e-300))
        return np.exp(np.interp(np.log(grid), logarithms[x], logarithms[y], left=np.nan))

    return pd.DataFrame(
        np.column_stack([values(curve) for curve in curves]), grid, rows["seed"].to_numpy()
    )


def plot_band(ax: Axes, seeds: pd.DataFrame, label: str, color: Any, **style: Any) -> None:
    """The mean over seeds, in a band of its standard error."""
    mean, se = seeds.mean(axis=1), seeds.sem(axis=1).fillna(0)
    ax.plot(mean, color=color, label=label, **style)
    ax.fill_between(
        mean.index, mean - se, mean + se, color=color, alpha=0.2, linewidth=0, label=f"_{label}"
    )


def power_law(seeds: pd.DataFrame) -> dict[str, float] | None:
    """The exponent with its interval and its range, or None if no stretch is a falling power law."""
    logarithms = np.log(seeds.dropna())
    log_x = np.log(logarithms.index.to_numpy(float))
    if (window := _best_window(log_x, logarithms.mean(axis=1).to_numpy())) is None:
        return None
    slopes = np.polyfit(log_x[window], logarithms.to_numpy()[window], 1)[0]
    low, high = logarithms.index[window][[0, -1]]
    return mean_slope(slopes) | {"from": float(low), "to": float(high)}


def mean_slope(slopes: Any) -> dict[str, float]:
    """From one slope for each seed, since the points of a run are not independent."""
    slopes = pd.Series(slopes, dtype=float)
    margin = slopes.sem() * stats.t.ppf(0.975, len(slopes) - 1)
    return {
        "exponent": slopes.mean(),
        "95% low": slopes.mean() - margin,
        "95% high": slopes.mean() + margin,
    }


def _best_window(log_x: np.ndarray, log_y: np.ndarray) -> slice | None:
    """Its length times its fall is largest, so that neither a plateau nor a single drop is chosen."""
    best, record = None, 0.0
    for first, last in combinations(range(len(log_x)), 2):
        window, span = slice(first, last + 1), log_x[last] - log_x[first]
        size = span * (log_y[first] - log_y[last])
        if size <= record or span < np.log(_LEAST_SPAN) - 1e-9 or last - first < 2:
            continue
        line = np.polyval(np.polyfit(log_x[window], log_y[window], 1), log_x[window])
        if np.abs(log_y[window] - line).max() <= np.log(_DEVIATION):
            best, record = window, size
    return best
