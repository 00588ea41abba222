"""What figures draw from: a run's finished rows, their names and groups, and the theory for them."""

import re
from typing import Any, NamedTuple

import pandas as pd

from evaluation.store import MAX_PANELS, own_columns, theory_column

# The palette of Okabe and Ito, then three of Paul Tol's, which colour-blind readers can tell apart. There is one
# marker more than there are colours, so 110 methods all look different.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#332288", "#882255", "#999933")
MARKERS = "osD^vP*<>hp"
_FAMILY = ("d", "k", "noise_var", "activation", "remove_linear", "readout", "rows", "link", "inputs")
_OPTIMA = {"sampled": "sampled", "tap": "TAP", "theory": "theory"}
_START_NOTES = {
    "tap": "TAP start",
    "guided": "guided: conditional on the theory's k_c",
    "teacher": "teacher start",
    "random": "random start",
}


class Panel(NamedTuple):
    """The rows of one panel, whose problems differ only in n and seed."""

    title: str
    rows: pd.DataFrame
    theory: dict[str, Any] | None


class Results:
    """The finished rows of a run, each with the `name` that legends show, and the theory for them."""

    def __init__(self, table: pd.DataFrame, manifest: dict[str, Any]) -> None:
        seeds = table[table["error"].notna()].groupby("label")["seed"].nunique()
        fewer = {label: f", {count} seed{'s' * (count > 1)}" for label, count in seeds.items() if count < seeds.max()}
        table = table.assign(
            name=[name + fewer.get(label, "") for name, label in zip(display_names(table), table["label"], strict=True)]
        )
        self._order = {name: rank for rank, name in enumerate(table["name"].unique())}
        self.rows = table[table["status"] == "ok"]
        self._theory, self.theory_column = manifest["theory"], theory_column(manifest)
        self._drawn = list(table["family"].unique()[:MAX_PANELS])
        self._varying = varying_columns(table)

    def families(self, rows: pd.DataFrame | None = None) -> list[Panel]:
        rows = self.rows if rows is None else rows
        groups = [(key, rows[rows["family"] == key]) for key in self._drawn]
        return [Panel(self._title(group), group, self._theory[key]) for key, group in groups if len(group)]

    def split(self, rows: pd.DataFrame, column: str) -> list[Panel]:
        """The families, with a panel of its own for each value of `column`."""
        return [
            family._replace(title=", ".join(filter(None, [family.title, str(value)])).replace(" (", "\n("), rows=part)
            for family in self.families(rows)
            for value, part in family.rows.groupby(column, sort=False)
        ][:MAX_PANELS]

    def of(self, method: str) -> pd.DataFrame:
        return self.rows[self.rows["method"] == method]

    def _title(self, rows: pd.DataFrame) -> str:
        values = (re.sub(r"^file:.*[/\\]", "file:", str(rows[column].iloc[0])) for column in self._varying)
        return ", ".join(f"{column} = {value}" for column, value in zip(self._varying, values, strict=True))

    def style(self, name: str) -> dict[str, Any]:
        """A method looks the same in every figure."""
        rank = self._order.setdefault(name, len(self._order))
        return {"color": COLOURS[rank % len(COLOURS)], "marker": MARKERS[rank % len(MARKERS)]}


def optimum_name(rows: pd.DataFrame) -> str:
    """Which optima these rows' ratios divide by."""
    return " or ".join(name for kind, name in _OPTIMA.items() if (rows["reference_kind"] == kind).any())


def varying_columns(table: pd.DataFrame) -> list[str]:
    return [column for column in (*_FAMILY, *own_columns(table)) if table[column].nunique() > 1]


def display_names(table: pd.DataFrame) -> list[str]:
    """Labels with what must be said wherever a result is shown: a chain's start, and any approximation."""
    collapsed = set(table.loc[table["approximate"], "label"])
    mismatched = set(table.loc[table["mismatched"].eq(True), "label"])

    def name(label: str, start: object, method: str) -> str:
        notes = [
            _START_NOTES.get(str(start)),
            "states from the teacher" if method == "tap" else None,
            "not Bayes-optimal" if label in mismatched else None,
            "tail collapsed" if label in collapsed else None,
        ]
        return f"{label} ({'; '.join(filter(None, notes))})" if any(notes) else label

    return list(map(name, table["label"], table["start"], table["method"]))
