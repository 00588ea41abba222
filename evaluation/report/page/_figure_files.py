"""One figure of a report: its files, and what the page needs to show it on any screen."""

import base64
import io
from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.transforms import Bbox

from evaluation.registry import registry
from evaluation.report.drawing import Layout, Results, draw, numbers
from evaluation.report.tables import plain_tabular
from evaluation.store import csv_text

_DPI = 200
_PAD = 0.03  # inches around a tile
_FILES = {
    "PDF": "figures/{}.pdf",
    "PNG": "figures/{}.png",
    "CSV": "figures/{}.csv",
    "table as CSV": "figures/{}.table.csv",
    "table as LaTeX": "tables/{}.tex",
}


class Tile(NamedTuple):
    """A part of a figure, in inches from its top left corner."""

    left: float
    top: float
    width: float
    height: float


class ShownFigure(NamedTuple):
    name: str
    title: str
    caption: str
    table: pd.DataFrame | None  # as text
    png: str  # in base 64
    width: float
    height: float
    panels: list[Tile]  # to set one below another on a phone; empty for a lone panel
    legend: list[Tile]
    links: dict[str, str]  # each file's path, by the text of its link
    files: dict[str, str | bytes]  # each file's content, by its path


def file_names(name: str) -> list[str]:
    """Return all the files that a figure may have, relative to the run's folder."""
    return [pattern.format(name) for pattern in _FILES.values()]


def shown_figure(name: str, results: Results) -> ShownFigure | None:
    """Return the figure, or None if it has nothing to show or its package is not installed."""
    layout = Layout()
    drawing = draw(name, results, layout) if name in registry().figures else None
    if drawing is None:
        return None
    figure = drawing.figure
    engine = figure.get_layout_engine()
    if engine:  # run it only once, since it takes most of the time of saving
        engine.execute(figure)
        figure.set_layout_engine(None)
    pdf = _saved(figure, "pdf")
    figure.set_dpi(_DPI)  # so that the tiles are measured as the PNG is drawn
    png = _saved(figure, "png", dpi=_DPI)
    contents: dict[str, str | bytes] = {"PDF": pdf, "PNG": png, "CSV": csv_text(numbers(figure))}
    table = None
    if drawing.table is not None and len(drawing.table):
        table = drawing.table.dropna(axis=1, how="all").map(_as_text)
        contents["table as CSV"] = csv_text(drawing.table)
        contents["table as LaTeX"] = plain_tabular(table)
    links = {kind: _FILES[kind].format(name) for kind in contents}
    # A package's figure may have parts that are no panels, such as a colour bar.
    is_tiled = len(layout.axes) > 1 and layout.axes == figure.axes and not figure.texts
    return ShownFigure(
        name=name,
        title=drawing.title,
        caption=drawing.caption,
        table=table,
        png=base64.b64encode(png).decode(),
        width=figure.get_figwidth(),
        height=figure.get_figheight(),
        panels=[_tile(figure, ax.get_tightbbox()) for ax in layout.axes] if is_tiled else [],
        legend=[_tile(figure, box) for box in _legend_columns(figure)] if is_tiled else [],
        links=links,
        files={links[kind]: content for kind, content in contents.items()},
    )


def _saved(figure: Any, form: str, **settings: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=form, **settings)
    return file.getvalue()


def _as_text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _legend_columns(figure: Any) -> list[Bbox]:
    """Return the box around each column of the figure's legend, in pixels."""
    columns = defaultdict(list)
    for legend in figure.legends:
        for text in legend.get_texts():
            font_pixels = text.get_fontsize() * figure.dpi / 72
            symbol = (legend.handlelength + legend.handletextpad) * font_pixels
            box = text.get_window_extent()
            entry = Bbox.from_extents(box.x0 - symbol, box.y0, box.x1, box.y1)
            columns[round(box.x0)].append(entry)
    return [Bbox.union(entries) for entries in columns.values()]


def _tile(figure: Any, box: Any) -> Tile:
    inches = box.transformed(figure.dpi_scale_trans.inverted()).padded(_PAD)
    return Tile(inches.x0, figure.get_figheight() - inches.y1, inches.width, inches.height)
