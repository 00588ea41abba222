"""A figure is a function from a run's `Results` to a `Drawing`. `plot` calls one for users."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_fl.utils import InputError, choice, import_object
from evaluation.registry import registry
from evaluation.report.drawing._layout import Layout, drawing_problem
from evaluation.report.drawing._style import marker_size, nth_style, set_title
from evaluation.report.wording import (
    as_typed,
    counted,
    display_names,
    literal,
    problem_title,
    varying_columns,
    with_commas,
)
from evaluation.store import MAX_PANELS, Role, open_results

# The methods on each of the user's figures, so that each has one colour in all of its panels.
_RANKS: WeakKeyDictionary[Any, dict[str, int]] = WeakKeyDictionary()


class Drawing(NamedTuple):
    """A Matplotlib figure as the report shows it, with an optional table below.

    Attributes:
        figure: The figure from `results.new_figure`.
        title: Its heading.
        caption: The text below it.
        table: A DataFrame, or None. An empty one is not shown.
    """

    figure: Figure
    title: str
    caption: str
    table: pd.DataFrame | None = None


class Panel(NamedTuple):
    """The rows of one panel, whose problems differ only in n and seed."""

    title: str
    rows: pd.DataFrame
    theory: dict[str, Any]  # as the manifest stores it, and empty if there is none

    @property
    def problem_cell(self) -> dict[str, str]:
        """The start of a row in a figure's table, which names the problem if there are several."""
        return {"problem": as_typed(self.title)} if self.title else {}


class Results:
    """The finished `rows` of a run, each with the `name` that legends show, and their theory.

    `ranks` numbers the names that already have a colour, and gains the others.
    """

    def __init__(
        self, table: pd.DataFrame, manifest: dict[str, Any], ranks: dict[str, int] | None = None
    ) -> None:
        table = table.assign(name=_legend_names(table), series=table["series"].map(literal))
        self.rows = table[table["status"] == "ok"]
        self.layout = Layout()
        self._ranks = {} if ranks is None else ranks
        for name in table["name"].unique():
            self._ranks.setdefault(name, len(self._ranks))
        self._group_ranks: dict[str, int] = {}
        self._theory = manifest["theory"]
        self._drawn = list(table["family"].unique()[:MAX_PANELS])
        self._varying = varying_columns(table)
        self._has_details = table.attrs.get("has_details", True)

    def families(self, rows: pd.DataFrame | None = None) -> list[Panel]:
        """Return a panel for each family that has some of these rows, by default of all rows."""
        rows = self.rows if rows is None else rows
        panels = []
        for family in self._drawn:
            own = rows[rows["family"] == family]
            if len(own):
                title = problem_title(own.iloc[0], self._varying)
                panels.append(Panel(title, own, self._theory[family] or {}))
        return panels

    def split(self, rows: pd.DataFrame, column: str) -> list[Panel]:
        """Return a panel for each family and each value of `column`."""
        return [
            Panel(with_commas(family.title, value), part, family.theory)
            for family in self.families(rows)
            for value, part in family.rows.groupby(column, sort=False)
        ][:MAX_PANELS]

    def of(self, method: str) -> pd.DataFrame:
        """Return the method's rows, or none if the table lacks their `details`."""
        return self.rows[(self.rows["method"] == method) & self._has_details]

    def style(self, name: str) -> dict[str, Any]:
        """Return the colour and the marker that a method has in every figure."""
        rank = self._ranks.setdefault(name, len(self._ranks))
        return nth_style(rank) | {"markersize": marker_size(1)}

    def group_style(self, name: str) -> dict[str, Any]:
        """Return a style for a curve that is no method's. These too begin with the first colour."""
        return nth_style(self._group_ranks.setdefault(name, len(self._group_ranks)))

    def new_figure(
        self, count: int = 1, columns: int | None = None, height: float = 1.0
    ) -> tuple[Figure, list[Axes]]:
        """Return a figure and `count` axes of this relative `height`, or those given to `plot`."""
        return self.layout.new_figure(count, columns, height)

    def panels(
        self, panels: list[Panel], **shape: Any
    ) -> tuple[Figure, Iterator[tuple[Axes, Panel]]]:
        """Return a figure, and each panel with its titled axes."""
        figure, axes = self.new_figure(len(panels), **shape)
        for ax, panel in zip(axes, panels, strict=True):
            set_title(ax, panel.title)
        return figure, zip(axes, panels, strict=True)

    def shareable_panels(self, panels: list[Panel]) -> tuple[Figure, Iterator[tuple[Axes, Panel]]]:
        """Return what `panels` does, but let the problems share the axes that `plot` was given."""
        given = self.layout.given
        if given is None:
            return self.panels(panels)
        if len(given) == 1 and len(panels) > 1:
            figure, (ax,) = self.new_figure(1)
            return figure, _marking_problems((ax, panel) for panel in panels)
        figure, each = self.panels(panels)
        return figure, _marking_problems(each)


def _legend_names(table: pd.DataFrame) -> list[str]:
    """Return each row's name, with the count of its method's seeds if others have more."""
    scored = table[table["error"].notna() & (table["role"] != Role.THEORY)]
    seeds = scored.groupby("label")["seed"].nunique()
    fewer = {label: counted(count, "seed") for label, count in seeds[seeds < seeds.max()].items()}
    names = zip(display_names(table, for_figure=True), table["label"], strict=True)
    return [with_commas(name, fewer.get(label, "")) for name, label in names]


def _marking_problems(each: Iterator[tuple[Axes, Panel]]) -> Iterator[tuple[Axes, Panel]]:
    for ax, panel in each:
        with drawing_problem(ax, panel.rows):
            yield ax, panel


def draw(name: str, results: Results, layout: Layout, legend: bool = True) -> Drawing | None:
    """Return the registered figure with its legend, or None if it has nothing to show."""
    if results.rows.empty:
        return None
    results.layout = layout
    with matplotlib.rc_context({"text.parse_math": True}):
        drawing: Drawing | None = import_object("figure", registry().figures[name])(results)
        entries = layout.legend_entries()
        if legend:
            layout.add_legend(entries)
    return drawing


def plot(
    source: str | Path | pd.DataFrame, figure: str = "error", ax: Any = None, *, legend: bool = True
) -> Any:
    """Draw one of a run's figures in the current Matplotlib style.

    Return its axes, or a list of them if it has several.

    Args:
        source: A run's folder, or its table from `run` or `load_results`, whose rows you may select
            and relabel.
        figure: A name that a config's `figures` may hold, such as `error` or `effective-width`.
        ax: The axes to draw on, or a sequence with one for each panel. By default pyplot makes a
            new figure. In `error`, `ratio`, `effective-width`, `scaling` and `collapse`, several
            problems can share one axes.
        legend: Whether to add a legend. Without it the artists still have their labels, for a
            legend of your own.
    """
    name = choice("figure", figure, registry().figures)
    given: Any = None if ax is None else list(np.ravel(np.array(ax, object)))
    if given is not None and not (given and all(isinstance(one, Axes) for one in given)):
        raise InputError(
            f"ax must be a Matplotlib Axes or a sequence of them, not {type(ax).__name__}."
        )
    table, manifest = open_results(source)
    count = table["family"].nunique()
    if count > MAX_PANELS:
        message = f"Panels show the first {MAX_PANELS} of {count} problems. Select rows for others."
        warnings.warn(message, stacklevel=2)
    # The second `.figure` leaves a subfigure.
    ranks = _RANKS.setdefault(given[0].figure.figure, {}) if given else {}
    layout = Layout(given, _pyplot_figure)
    drawing = draw(name, Results(table, manifest, ranks), layout, legend)
    if drawing is None:
        message = f"No finished row has anything for the figure {name!r}."
        if not table.attrs.get("has_details", True):
            message += " Give the folder: results.csv has no overlaps or curves."
        raise InputError(message)
    if given and not layout.axes:
        raise InputError(f"The figure {name!r} makes axes of its own, so it cannot take ax.")
    axes = layout.axes or drawing.figure.axes
    return axes[0] if len(axes) == 1 else axes


def _pyplot_figure(**settings: Any) -> Any:
    """Return a figure that `plt.show` and a notebook display. A report never needs pyplot."""
    from matplotlib import pyplot

    return pyplot.figure(**settings)
