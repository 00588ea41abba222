"""What figures draw from, and onto: a run's finished rows, their names and groups, the theory, and the axes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evaluation.report.drawing._layout import Layout, set_title
from evaluation.report.drawing._shared_axes import drawing_problem
from evaluation.report.drawing._style import marker_size, nth_style
from evaluation.report.wording import display_names, literal, problem_title, varying_columns
from evaluation.store import MAX_PANELS


class Panel(NamedTuple):
    """The rows of one panel, whose problems differ only in n and seed."""

    title: str
    rows: pd.DataFrame
    theory: dict[str, Any] | None


class Results:
    """The finished rows of a run, each with the `name` that legends show, and the theory for them.

    `ranks` numbers the names that already have a colour, and gains the others.
    """

    def __init__(
        self, table: pd.DataFrame, manifest: dict[str, Any], ranks: dict[str, int] | None = None
    ) -> None:
        seeds = (
            table[table["error"].notna() & (table["optimum_kind"] != "theory")]
            .groupby("label")["seed"]
            .nunique()
        )
        fewer = {
            label: f", {count} seed{'s' * (count > 1)}"
            for label, count in seeds.items()
            if count < seeds.max()
        }
        names = zip(display_names(table, for_figure=True), table["label"], strict=True)
        table = table.assign(
            name=[name + fewer.get(label, "") for name, label in names],
            series=table["series"].map(literal),
        )
        self._ranks = {} if ranks is None else ranks
        for name in table["name"].unique():
            self._ranks.setdefault(name, len(self._ranks))
        self._groups: dict[str, int] = {}
        self.rows = table[table["status"] == "ok"]
        self._theory = manifest["theory"]
        self._drawn = list(table["family"].unique()[:MAX_PANELS])
        self._varying = varying_columns(table)
        self._has_details = table.attrs.get("has_details", True)
        self.layout = Layout()

    def families(self, rows: pd.DataFrame | None = None) -> list[Panel]:
        rows = self.rows if rows is None else rows
        groups = [(key, rows[rows["family"] == key]) for key in self._drawn]
        return [
            Panel(problem_title(group.iloc[0], self._varying), group, self._theory[key])
            for key, group in groups
            if len(group)
        ]

    def split(self, rows: pd.DataFrame, column: str) -> list[Panel]:
        """The families, with a panel of its own for each value of `column`."""
        return [
            family._replace(title=", ".join(filter(None, [family.title, str(value)])), rows=part)
            for family in self.families(rows)
            for value, part in family.rows.groupby(column, sort=False)
        ][:MAX_PANELS]

    def of(self, method: str) -> pd.DataFrame:
        """The method's rows, if the table has their `details`, which results.csv has not."""
        return self.rows[(self.rows["method"] == method) & self._has_details]

    def style(self, name: str) -> dict[str, Any]:
        """A method looks the same in every figure."""
        return nth_style(self._ranks.setdefault(name, len(self._ranks))) | {
            "markersize": marker_size(1)
        }

    def group_style(self, name: str) -> dict[str, Any]:
        """For a figure whose curves are not the run's methods, so that they too begin with the first colours."""
        return nth_style(self._groups.setdefault(name, len(self._groups)))

    def new_figure(
        self, count: int = 1, columns: int | None = None, height: float = 1.0
    ) -> tuple[Figure, list[Axes]]:
        """A figure with so many panels, each `height` times the usual, or the axes that `plot` was given."""
        return self.layout.new_figure(count, columns, height)

    def panels(
        self, families: list[Panel], **shape: Any
    ) -> tuple[Figure, Iterator[tuple[Axes, Panel]]]:
        figure, axes = self.new_figure(len(families), **shape)
        for ax, family in zip(axes, families, strict=True):
            set_title(ax, family.title)
        return figure, zip(axes, families, strict=True)

    def shareable_panels(
        self, families: list[Panel]
    ) -> tuple[Figure, Iterator[tuple[Axes, Panel]]]:
        """As `panels`, except that the problems share an axes if `plot` was given only one, now or before."""
        given = self.layout.given
        if given is None:
            return self.panels(families)
        if len(given) == 1 and len(families) > 1:
            figure, (ax,) = self.new_figure(1)
            each: Iterator[tuple[Axes, Panel]] = ((ax, family) for family in families)
        else:
            figure, each = self.panels(families)
        return figure, _marking_problems(each)


def _marking_problems(each: Iterator[tuple[Axes, Panel]]) -> Iterator[tuple[Axes, Panel]]:
    for ax, family in each:
        with drawing_problem(ax, family.rows):
            yield ax, family
