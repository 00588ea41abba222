"""A figure's numbers, read back from what was drawn, so that the two cannot differ."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.figure import Figure

from evaluation.report.wording import as_typed

Point = dict[str, Any]

_COLUMNS = ["panel", "title", "series", "x_label", "y_label", "x", "y", "low", "high", "value"]
_MADE_UP = ("_child", "_container", "_nolegend")  # Matplotlib's labels for artists without one


def numbers(figure: Figure) -> pd.DataFrame:
    """Return a row for each point. `low` and `high` end a bar or a band. `value` fills a cell."""
    rows = []
    for panel, ax in enumerate(figure.axes, 1):
        for artist, points in _series(ax):
            label = str(artist.get_label())
            names = {
                "panel": panel,
                "title": as_typed(ax.get_title()),
                "series": "" if label.startswith(_MADE_UP) else as_typed(label.removeprefix("_")),
                "x_label": as_typed(ax.get_xlabel()),
                "y_label": as_typed(ax.get_ylabel()),
            }
            rows += [names | point for point in points]
    return pd.DataFrame(rows, columns=_COLUMNS).dropna(subset=["y", "x"], how="all")


def _series(ax: Axes) -> Iterator[tuple[Any, list[Point]]]:
    """Yield each artist that shows numbers, with its points."""
    for container in ax.containers:
        if isinstance(container, ErrorbarContainer):
            line, _, bars = container.lines
            ends = _ends(bars[0]) if container.has_yerr else {}
            yield container, [point | ends.get(point["x"], {}) for point in _points(ax, line)]
        elif isinstance(container, BarContainer):
            yield container, _bars(ax, container)
    parts = {id(part) for container in ax.containers for part in container.get_children()}
    for line in ax.lines:
        if id(line) not in parts:
            yield line, _points(ax, line)
    for band in ax.collections:
        if id(band) not in parts and isinstance(band, LineCollection | PolyCollection):
            yield band, list(_ends(band).values())
    for image in ax.images:
        cells: np.ndarray = np.ma.filled(np.ma.asarray(image.get_array(), float), np.nan)
        if cells.ndim == 2:
            ys = _tick_names(ax.yaxis, range(cells.shape[0]))
            xs = _tick_names(ax.xaxis, range(cells.shape[1]))
            values = np.ndenumerate(cells)
            yield image, [{"x": xs[j], "y": ys[i], "value": value} for (i, j), value in values]


def _points(ax: Axes, line: Any) -> list[Point]:
    """Return a line's points. One across the whole panel has only one of the two coordinates."""
    xy = line.get_xydata()
    if line.get_transform() is ax.get_xaxis_transform():
        return [{"x": x} for x in dict.fromkeys(xy[:, 0])]
    if line.get_transform() is ax.get_yaxis_transform():
        return [{"y": y} for y in dict.fromkeys(xy[:, 1])]
    return [{"x": x, "y": y} for x, y in xy[~np.isnan(xy).any(axis=1)]]


def _bars(ax: Axes, bars: Any) -> list[Point]:
    if bars.orientation == "horizontal":
        names = _tick_names(ax.yaxis, [bar.get_center()[1] for bar in bars])
        return [{"x": x, "y": y} for x, y in zip(bars.datavalues, names, strict=True)]
    names = _tick_names(ax.xaxis, [bar.get_center()[0] for bar in bars])
    return [{"x": x, "y": y} for x, y in zip(names, bars.datavalues, strict=True)]


def _ends(collection: Any) -> dict[float, Point]:
    """Return the lowest and the highest y of a band or of error bars, by x."""
    corners = np.vstack([np.empty((0, 2)), *(path.vertices for path in collection.get_paths())])
    heights = pd.Series(corners[:, 1]).groupby(corners[:, 0])
    ends = zip(heights.min().items(), heights.max(), strict=True)
    return {x: {"x": x, "low": low, "high": high} for (x, low), high in ends}


def _tick_names(axis: Any, places: Any) -> list[str]:
    """Return the label of the tick that is nearest to each place."""
    ticks = axis.get_ticklocs()
    labels = axis.get_major_formatter().format_ticks(ticks)
    return [as_typed(labels[np.abs(ticks - place).argmin()]) if labels else "" for place in places]
