"""The one way to draw: means over seeds with their error bars and marks, and logarithmic axes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatterSciNotation, LogLocator, NullFormatter

from evaluation.report._layout import FEWER_SEEDS, NOT_CONVERGED
from evaluation.report._style import ink, marker_size

SAMPLES, ERROR = "samples $n$", "error $e$"


class Drawing(NamedTuple):
    """A Matplotlib figure as the report shows it, with an optional table below."""

    figure: Figure
    title: str
    caption: str
    table: pd.DataFrame | None = None


def plot_means(ax: Axes, rows: pd.DataFrame, x: str, y: str, label: str, by: str | None = None, **style: Any) -> None:
    """Means over seeds at each x, or each `by`, with standard errors. Markers are hollow, so none hides another.

    A point is crossed out if a run did not converge, and circled if it lacks seeds that other points have.
    """
    grouped = rows.astype({x: float, y: float}).groupby(by or x)
    place, mean, se = grouped[x].first(), grouped[y].mean(), grouped[y].sem()
    if y == "error":
        se = se.fillna(grouped["error_se"].mean())  # one seed: the Monte Carlo error is all that is known
    is_optimum = bool((rows["start"].notna() | rows["method"].isin(["tap", "theory"])).any())
    style = {"linestyle": "none" if is_optimum else "-", "fillstyle": "none", "zorder": 3 + is_optimum} | style
    ax.errorbar(place, mean, se.fillna(0), label=label, **style)
    if (fewer := grouped[y].count() < grouped[y].count().max()).any():
        ring: dict[str, Any] = {"color": ink(), "fillstyle": "none", "markersize": marker_size(2.8)}
        ax.plot(place[fewer], mean[fewer], "o", label=FEWER_SEEDS, **ring)
    cross_out(ax, mean.set_axis(place)[grouped["converged"].min().eq(False).to_numpy(bool, na_value=False)])


def cross_out(ax: Axes, points: pd.Series) -> None:
    if len(points):
        ax.plot(points.index, points, "x", color=ink(), markersize=marker_size(1.8), zorder=5, label=NOT_CONVERGED)


def log_axes(ax: Axes, which: str) -> None:
    """Log scales, with labels between the powers of 10 where the range is short."""
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        low, high = axis.get_view_interval()
        # A label takes more room along x than along y.
        choices = (
            {4: (1, 1.5, 2, 3, 5, 7), 25: (1, 2, 5), 200: (1, 3)} if name == "x" else {6: range(1, 10), 100: (1, 2, 5)}
        )
        if subs := next((subs for span, subs in choices.items() if 0 < high < span * low), None):
            axis.set_major_locator(LogLocator(subs=subs))
        if low > 1e-4 and high < (1e6 if subs else 1e4):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.7g}"))
        else:
            axis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf)))
        axis.set_minor_formatter(NullFormatter())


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
    return [ordered[index] for index in np.unique(np.linspace(0, len(ordered) - 1, most).round().astype(int))]
