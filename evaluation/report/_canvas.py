"""The one way to draw: panels, axes, legends, and means over seeds with their error bars."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from evaluation.report._results import Panel


class Drawing(NamedTuple):
    """A Matplotlib figure as the report shows it, with an optional table below."""

    figure: Figure
    title: str
    caption: str
    table: pd.DataFrame | None = None


def new_figure(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    width, height = (7.0, 4.4) if count == 1 else (4.4, 3.4)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def panels(families: list[Panel]) -> tuple[Figure, Iterator[tuple[Axes, Panel]]]:
    figure, axes = new_figure(len(families))
    for ax, family in zip(axes, families, strict=True):
        ax.set_title(family.title, fontsize=10)
    return figure, zip(axes, families, strict=True)


def plot_means(ax: Axes, rows: pd.DataFrame, x: str, y: str, label: str, by: str | None = None, **style: Any) -> None:
    """Means over seeds at each x, or each `by`, with standard errors.

    A point is crossed out if a run did not converge, and circled if it lacks seeds that other points have.
    """
    grouped = rows.astype({x: float, y: float}).groupby(by or x)
    place, mean, se = grouped[x].first(), grouped[y].mean(), grouped[y].sem()
    if y == "error":
        se = se.fillna(grouped["error_se"].mean())  # one seed: the Monte Carlo error is all that is known
    sampled = rows["start"].notna().any()
    style = {"linestyle": "none" if sampled else "-", "linewidth": 1, "markersize": 5, "zorder": 3 + sampled} | style
    ax.errorbar(place, mean, se.fillna(0), label=label, capsize=2, **style)
    if (fewer := grouped[y].count() < grouped[y].count().max()).any():
        ax.plot(place[fewer], mean[fewer], "o", color="black", fillstyle="none", markersize=12, label="fewer seeds")
    cross_out(ax, mean.set_axis(place)[grouped["converged"].min().eq(False).to_numpy(bool, na_value=False)])


def cross_out(ax: Axes, points: pd.Series) -> None:
    if len(points):
        ax.plot(points.index, points, "x", color="black", markersize=10, zorder=5, label="not converged")


def log_axes(ax: Axes, which: str) -> None:
    """Log scales, with labels at 1, 2 and 5 where the range is short."""
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        low, high = axis.get_view_interval()
        if 0 < high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 4 * low else range(1, 10)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.7g}"))
        axis.set_minor_formatter(NullFormatter())


def share_range(figure: Figure) -> None:
    """One vertical range for all panels, so that they can be compared by eye."""
    lows, highs = zip(*(ax.get_ylim() for ax in figure.axes), strict=True)
    for ax in figure.axes:
        ax.set_ylim(min(lows), max(highs))


def shades(count: int) -> np.ndarray:
    """Colours for an ordered quantity."""
    return colormaps["viridis"](np.linspace(0, 0.85, count))


def spread_out(values: Any, most: int) -> list[Any]:
    """Up to `most` of the distinct values, evenly chosen, in order."""
    ordered = sorted(set(values))
    return [ordered[index] for index in np.unique(np.linspace(0, len(ordered) - 1, most).round().astype(int))]


def add_legend(figure: Figure) -> None:
    artists: list[Any] = [artist for ax in figure.axes for artist in (*ax.lines, *ax.containers)]
    entries = {artist.get_label(): artist for artist in artists}
    entries = {
        str(label): artist
        for label, artist in entries.items()
        if not str(label).startswith(("_child", "_no", "_container"))
    }
    labels = [label if len(label) <= 80 else label[:77] + "..." for label in list(entries)[:24]]
    columns = max(1, min(4, int(figure.get_figwidth() / (0.5 + 0.056 * max(map(len, labels), default=0)))))
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(labels) / columns))
    figure.legend(
        list(entries.values())[:24], labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
