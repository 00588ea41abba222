"""One figure of a report: its files, and what the page needs to show it on any screen."""

import base64
import io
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


class Shown(NamedTuple):
    name: str
    title: str
    caption: str
    table: pd.DataFrame | None  # as text
    png: str  # in base 64
    width: float
    height: float
    panels: list[Tile]  # to set one below another on a phone; empty for a lone panel
    legend: list[Tile]
    links: dict[str, str]
    files: dict[str, str | bytes]


def file_names(name: str) -> list[str]:
    """All that a figure may have, relative to the run's folder."""
    return [pattern.format(name) for pattern in _FILES.values()]


def shown_figure(name: str, results: Results) -> Shown | None:
    layout = Layout()
    # A figure that is not registered is of a package that is not installed here.
    if name not in registry().figures or (drawing := draw(name, results, layout)) is None:
        return None
    figure = drawing.figure
    if (
        engine := figure.get_layout_engine()
    ):  # once, since that is most of the time that saving takes
        engine.execute(figure)
        figure.set_layout_engine(None)
    pdf, png = io.BytesIO(), io.BytesIO()
    figure.savefig(pdf, format="pdf")
    figure.set_dpi(_DPI)  # so that the tiles are measured as the PNG was drawn
    figure.savefig(png, format="png", dpi=_DPI)
    contents: list[str | bytes] = [pdf.getvalue(), png.getvalue(), csv_text(numbers(figure))]
    table = None if drawing.table is None else drawing.table.dropna(axis=1, how="all").map(_as_text)
    if table is not None:
        contents += [csv_text(drawing.table), plain_tabular(table)]
    links = dict(zip(_FILES, file_names(name)[: len(contents)], strict=False))
    # A package's figure may have parts that are no panels, such as a colour bar.
    is_tiled = len(layout.axes) > 1 and layout.axes == figure.axes and not figure.texts
    return Shown(
        name=name,
        title=drawing.title,
        caption=drawing.caption,
        table=table,
        png=base64.b64encode(png.getvalue()).decode(),
        width=figure.get_figwidth(),
        height=figure.get_figheight(),
        panels=[_tile(figure, ax.get_tightbbox()) for ax in layout.axes] if is_tiled else [],
        legend=[_tile(figure, box) for box in _legend_columns(figure)] if is_tiled else [],
        links=links,
        files=dict(zip(links.values(), contents, strict=True)),
    )


def _as_text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _legend_columns(figure: Any) -> list[Bbox]:
    columns: dict[int, list[Bbox]] = {}
    for legend in figure.legends:
        for text in legend.get_texts():
            symbol = (
                (legend.handlelength + legend.handletextpad) * text.get_fontsize() * figure.dpi / 72
            )
            box = text.get_window_extent()
            columns.setdefault(round(box.x0), []).append(
                Bbox.from_extents(box.x0 - symbol, box.y0, box.x1, box.y1)
            )
    return [Bbox.union(boxes) for boxes in columns.values()]


def _tile(figure: Any, box: Any) -> Tile:
    inches = box.transformed(figure.dpi_scale_trans.inverted()).padded(_PAD)
    return Tile(inches.x0, figure.get_figheight() - inches.y1, inches.width, inches.height)
