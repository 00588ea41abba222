"""The one way to draw means over seeds: as points with error bars and marks, or as a band."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from evaluation.report.drawing._layout import FEWER_SEEDS, NOT_CONVERGED
from evaluation.report.drawing._style import ink, marker_size, size_axis
from evaluation.report.summary import means_over_seeds
from evaluation.store import Role

SAMPLES = "samples $n$"
ERROR = "error $e$"
THEORY = "Bayes-optimal (theory)"
SHIFTED = " Points that would hide one another are moved a little sideways."
_SLOTS = (0, 1, -1, 2, -2, 3, -3)  # sideways steps, in the order in which they are taken
_STEP = 1.25  # in marker sizes
_TOUCHING = 0.04  # the share of a panel's height within which two markers touch


def plot_methods(
    ax: Axes,
    rows: pd.DataFrame,
    y: str,
    style_of: Callable[[str], dict[str, Any]],
    x: str = "n",
    log: bool = True,
) -> None:
    """Draw each method's means against a size `x`, so that none hides another.

    `log` says whether the y axis is going to be logarithmic.
    """
    slot = slots(ax, rows, y, x, log)
    for name, own in rows.groupby("name", sort=False):
        plot_means(ax, own, x, y, name, slot=slot[name], **style_of(name))
    size_axis(ax, rows[x])


def plot_means(
    ax: Axes,
    rows: pd.DataFrame,
    x: str,
    y: str,
    label: str,
    by: str | None = None,
    slot: int = 0,
    **style: Any,
) -> None:
    """Draw the mean of `y` at each `x`, or each `by`, so many `slot`s to the right.

    A point is crossed out if a run did not converge, and circled if it lacks seeds.
    """
    summary = means_over_seeds(rows, [by or x], [y]).sort_index()
    grouped = rows.groupby(by or x)
    points = summary[y].set_axis(grouped[x].first().astype(float))
    se = summary[f"{y}_uncertainty"]
    if y == "error":  # of one seed, only the Monte Carlo error is known
        se = se.fillna(grouped["error_se"].mean())
    is_optimum = (rows["role"] != Role.ALGORITHM).any()
    # Hollow markers, and caps that are wider than they are, leave a short bar in view.
    usual: dict[str, Any] = {
        "fillstyle": "none",
        "capsize": rcParams["errorbar.capsize"] or marker_size(0.7),
        "linestyle": "none" if is_optimum else "-",
        "zorder": 4 if is_optimum else 3,
    }
    bars = ax.errorbar(points.index, points, se.fillna(0), label=label, **usual | style)
    drawn = bars.get_children()
    fewer = points[(summary[f"{y}_count"] < summary["cells"].max()).to_numpy()]
    if len(fewer):
        size = marker_size(2.8)
        drawn += ax.plot(fewer, "o", color=ink(), fillstyle="none", ms=size, label=FEWER_SEEDS)
    drawn += cross_out(ax, points[summary["unconverged"].to_numpy() > 0])
    shift(ax, drawn, slot)


def plot_band(ax: Axes, seeds: pd.DataFrame, label: str, color: Any, **style: Any) -> None:
    """Draw the mean of curves, one in each column, in a band of its standard error."""
    mean = seeds.mean(axis=1)
    se = seeds.sem(axis=1).fillna(0)
    ax.plot(mean, color=color, label=label, **style)
    shade(ax, mean.index, mean - se, mean + se, color, f"_{label}")


def shade(ax: Axes, x: Any, low: Any, high: Any, color: Any, label: str) -> None:
    ax.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0, label=label)


def cross_out(ax: Axes, points: pd.Series) -> list[Any]:
    """Mark points as not converged, and return the artists."""
    if points.empty:
        return []
    size = marker_size(1.8)
    return ax.plot(points, "x", color=ink(), markersize=size, zorder=5, label=NOT_CONVERGED)


def shift(ax: Axes, artists: list[Any], slot: int) -> None:
    """Move artists sideways on the page. Their data, and so the saved numbers, stay as they are."""
    if slot:
        figure: Any = ax.figure
        moved = offset_copy(ax.transData, figure, x=slot * marker_size(_STEP), units="points")
        for artist in artists:
            artist.set_transform(moved)


def slots(ax: Axes, rows: pd.DataFrame, y: str, x: str = "n", log: bool = True) -> dict[str, int]:
    """Return for each name the nearest slot in which it hides no point of an earlier name."""
    if rows.empty:
        return {}
    heights = rows[y].astype(float).groupby([rows["name"], rows[x]], sort=False).mean()
    heights = heights.unstack(sort=False)
    in_view = pd.Series([*heights.to_numpy().ravel(), *ax.dataLim.intervaly])
    if log:
        heights = np.log(heights.where(heights > 0))
        in_view = np.log(in_view[in_view > 0])
    in_view = in_view[np.isfinite(in_view)]
    reach = _TOUCHING * (in_view.max() - in_view.min())
    points = dict(zip(heights.index, heights.to_numpy(), strict=True))
    taken: dict[str, int] = {}
    for name, own in points.items():
        touched = {taken[other] for other in taken if (abs(points[other] - own) <= reach).any()}
        taken[name] = next((slot for slot in _SLOTS if slot not in touched), 0)
    return taken
