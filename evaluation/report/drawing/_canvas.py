"""The one way to draw: means over seeds with their error bars and marks."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from evaluation.report.drawing._layout import FEWER_SEEDS, NOT_CONVERGED
from evaluation.report.drawing._style import ink, marker_size
from evaluation.report.drawing._ticks import log_axes
from evaluation.report.wording import estimate

_SLOTS = (0, 1, -1, 2, -2, 3, -3)  # sideways steps, in the order in which they are taken
_STEP = 1.25  # in marker sizes
_TOUCHING = 0.04  # the share of a panel's height within which two markers touch
SAMPLES, ERROR = "samples $n$", "error $e$"
SHIFTED = " Points that would hide one another are moved a little sideways."


class Drawing(NamedTuple):
    """A Matplotlib figure as the report shows it, with an optional table below.

    Attributes:
        figure: From `results.new_figure`.
        title: Its heading.
        caption: The text below it.
        table: A DataFrame, or None.
    """

    figure: Figure
    title: str
    caption: str
    table: pd.DataFrame | None = None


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
    """Means over seeds at each x, or each `by`, with standard errors, drawn so many `slot`s to the right.

    A point is crossed out if a run did not converge, and circled if it lacks seeds that other points have.
    """
    grouped = rows.astype({x: float, y: float}).groupby(by or x)
    place, mean = grouped[x].first(), grouped[y].mean()
    se = pd.Series([estimate(part, y).se for _, part in grouped], mean.index, float)
    if y == "error":
        se = se.fillna(
            grouped["error_se"].mean()
        )  # one seed: the Monte Carlo error is all that is known
    is_optimum = bool(rows["optimum_kind"].notna().any())
    # Hollow markers and caps that are wider than they are leave a short bar in view.
    usual: dict[str, Any] = {
        "fillstyle": "none",
        "capsize": rcParams["errorbar.capsize"] or marker_size(0.7),
    }
    usual |= {"linestyle": "none" if is_optimum else "-", "zorder": 4 if is_optimum else 3}
    drawn = ax.errorbar(place, mean, se.fillna(0), label=label, **usual | style).get_children()
    if (fewer := grouped[y].count() < grouped.size().max()).any():
        ring: dict[str, Any] = {"color": ink(), "fillstyle": "none", "markersize": marker_size(2.8)}
        drawn += ax.plot(place[fewer], mean[fewer], "o", label=FEWER_SEEDS, **ring)
    unconverged = grouped["converged"].min().eq(False).to_numpy(bool, na_value=False)
    drawn += cross_out(ax, mean.set_axis(place)[unconverged])
    shift(ax, drawn, slot)


def cross_out(ax: Axes, points: pd.Series) -> list[Any]:
    if points.empty:
        return []
    return ax.plot(
        points.index,
        points,
        "x",
        color=ink(),
        markersize=marker_size(1.8),
        zorder=5,
        label=NOT_CONVERGED,
    )


def shift(ax: Axes, artists: list[Any], slot: int) -> None:
    """Only on the page: their data, and so the figure's saved numbers, stay as they are."""
    figure: Any = ax.figure
    for artist in artists if slot else ():
        artist.set_transform(
            offset_copy(ax.transData, figure, x=slot * marker_size(_STEP), units="points")
        )


def slots(ax: Axes, rows: pd.DataFrame, y: str, x: str = "n", log: bool = True) -> dict[str, int]:
    """For each name, the nearest slot in which none of its points hides one of an earlier name."""
    if rows.empty:
        return {}
    means = rows.astype({y: float}).groupby(["name", x], sort=False)[y].mean().unstack(sort=False)
    values = pd.Series(
        [*means.to_numpy().ravel(), *ax.dataLim.intervaly]
    )  # with what the axes already show
    heights = means
    if log:
        heights, values = np.log(means.where(means > 0)), np.log(values[values > 0])
    values = values[np.isfinite(values)]
    reach = _TOUCHING * (values.max() - values.min())
    taken: dict[str, int] = {}
    for name, own in heights.iterrows():
        touched = {
            slot
            for other, slot in taken.items()
            if ((heights.loc[other] - own).abs() <= reach).any()
        }
        taken[str(name)] = next((slot for slot in _SLOTS if slot not in touched), 0)
    return taken


def share_range(axes: list[Axes]) -> None:
    """One vertical range for all logarithmic panels, so that they can be compared by eye. It can still grow."""
    ends = [(1, y) for ax in axes for y in (ax.dataLim.minposy, ax.dataLim.y1)]
    for ax in axes:
        ax.update_datalim(ends, updatex=False)
        ax.autoscale_view()
        log_axes(ax, "y")


def spread_out(values: Any, most: int) -> list[Any]:
    """Up to `most` of the distinct values, evenly chosen, in order."""
    ordered = sorted(set(values))
    return [
        ordered[index]
        for index in np.unique(np.linspace(0, len(ordered) - 1, most).round().astype(int))
    ]
