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

_COLUMNS = ["panel", "title", "series", "x_label", "y_label", "x", "y", "low", "high", "value"]


def numbers(figure: Figure) -> pd.DataFrame:
    """One row for each point. `low` and `high` end an error bar or a band, and `value` fills a heat map's cell."""
    rows = []
    for panel, ax in enumerate(figure.axes, 1):
        names = {"title": ax.get_title(), "x_label": ax.get_xlabel(), "y_label": ax.get_ylabel()}
        for artist, points in _series(ax):
            # A label that begins with an underscore only stays out of the legend, unless Matplotlib made it up.
            label = str(artist.get_label())
            series = (
                ""
                if label.startswith(("_child", "_container", "_nolegend"))
                else label.removeprefix("_")
            )
            texts = {name: as_typed(text) for name, text in (names | {"series": series}).items()}
            rows += [
                texts | {"panel": panel} | point
                for point in points.dropna(how="all").to_dict("records")
            ]
    return pd.DataFrame(rows, columns=_COLUMNS).dropna(subset=["y", "x"], how="all")


def _series(ax: Axes) -> Iterator[tuple[Any, pd.DataFrame]]:
    for container in ax.containers:
        if isinstance(container, ErrorbarContainer):
            points = _points(ax, container.lines[0])
            yield (
                container,
                points.merge(_ends(container.lines[2][0]), "left", "x")
                if container.has_yerr
                else points,
            )
        elif isinstance(container, BarContainer):
            across = container.orientation == "horizontal"
            places = [bar.get_center()[int(across)] for bar in container]
            names = _tick_names(ax.yaxis if across else ax.xaxis, places)
            values = container.datavalues
            yield (
                container,
                pd.DataFrame({"x": values, "y": names} if across else {"x": names, "y": values}),
            )
    parts = {id(part) for container in ax.containers for part in container.get_children()}
    for line in (line for line in ax.lines if id(line) not in parts):
        yield line, _points(ax, line)
    for band in ax.collections:
        if id(band) not in parts and isinstance(band, LineCollection | PolyCollection):
            yield band, _ends(band)
    for image in ax.images:
        cells: np.ndarray = np.ma.filled(np.ma.asarray(image.get_array(), float), np.nan)
        if cells.ndim == 2:
            rows, columns = np.indices(cells.shape).reshape(2, -1)
            place = {"x": _tick_names(ax.xaxis, columns), "y": _tick_names(ax.yaxis, rows)}
            yield image, pd.DataFrame(place | {"value": cells.ravel()})


def _points(ax: Axes, line: Any) -> pd.DataFrame:
    """A line across the whole panel has only one of the two coordinates."""
    points = pd.DataFrame(line.get_xydata(), columns=["x", "y"])
    for kept, transform in (("x", ax.get_xaxis_transform()), ("y", ax.get_yaxis_transform())):
        if line.get_transform() is transform:
            return points[[kept]].drop_duplicates()
    return points.dropna()


def _ends(collection: Any) -> pd.DataFrame:
    corners = np.vstack([np.empty((0, 2)), *(path.vertices for path in collection.get_paths())])
    return (
        pd.DataFrame(corners, columns=["x", "y"])
        .groupby("x", as_index=False)["y"]
        .agg(low="min", high="max")
    )


def _tick_names(axis: Any, places: Any) -> list[str]:
    """The label of the tick nearest to each place."""
    labels = axis.get_major_formatter().format_ticks(ticks := axis.get_ticklocs())
    return [as_typed(labels[np.abs(ticks - place).argmin()]) if labels else "" for place in places]
