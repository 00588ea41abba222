"""What figures draw from: a run's finished rows, their names and groups, and the theory for them."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluation._figures import COLOURS, MARKERS, MAX_PANELS

_FAMILY = ("d", "k", "noise_var", "activation", "remove_linear", "readout", "rows", "link")
_START_NOTES = {
    "guided": "guided: conditional on the theory's k_c",
    "teacher": "teacher start",
    "random": "random start",
}


class Family(NamedTuple):
    """The rows whose problems differ only in n and seed."""

    title: str
    rows: pd.DataFrame
    theory: dict[str, Any] | None


class Results:
    """The finished rows of a run, each with the `name` that legends show, and the theory for them."""

    def __init__(self, table: pd.DataFrame, theory: dict[str, Any]) -> None:
        table = table.assign(name=display_names(table))
        self._order = {name: rank for rank, name in enumerate(table["name"].unique())}
        self.rows = table[table["status"] == "ok"]
        self._theory = theory
        self._drawn = list(table["family"].unique()[:MAX_PANELS])
        self._varying = varying_columns(table)

    def families(self, rows: pd.DataFrame | None = None) -> list[Family]:
        rows = self.rows if rows is None else rows
        groups = [(key, rows[rows["family"] == key]) for key in self._drawn]
        return [Family(self._title(group), group, self._theory[key]) for key, group in groups if len(group)]

    def split(self, rows: pd.DataFrame, column: str) -> list[Family]:
        """The families, with a panel of its own for each value of `column`."""
        return [
            family._replace(title=", ".join(filter(None, [family.title, str(value)])).replace(" (", "\n("), rows=part)
            for family in self.families(rows)
            for value, part in family.rows.groupby(column, sort=False)
        ][:MAX_PANELS]

    def by_link(self, rows: pd.DataFrame) -> list[Family]:
        """The rows of index problems, by link and noise. Each row gains `delta`, which is n/d."""
        rows = rows[rows["link"] != ""].assign(delta=lambda rows: rows["n"] / rows["d"])
        return [
            Family(f"{link}" + (f", noise variance {noise_var:g}" if noise_var else ""), group, None)
            for (link, noise_var), group in rows.groupby(["link", "noise_var"], sort=False)
        ][:MAX_PANELS]

    def of(self, method: str, like: Family | None = None) -> pd.DataFrame:
        """One method's rows; with `like`, only those of that family's link and noise."""
        rows = self.rows[self.rows["method"] == method]
        for column in ("link", "noise_var") if like else ():
            rows = rows[rows[column] == like.rows[column].iloc[0]]  # type: ignore[union-attr]
        return rows

    def _title(self, rows: pd.DataFrame) -> str:
        return ", ".join(f"{column} = {rows[column].iloc[0]}" for column in self._varying)

    def style(self, name: str) -> dict[str, Any]:
        """A method looks the same in every figure."""
        rank = self._order.setdefault(name, len(self._order))
        return {"color": COLOURS[rank % len(COLOURS)], "marker": MARKERS[rank % len(MARKERS)]}


def varying_columns(table: pd.DataFrame) -> list[str]:
    return [column for column in _FAMILY if table[column].nunique() > 1]


def display_names(table: pd.DataFrame) -> list[str]:
    """Labels with what must be said wherever a result is shown: a chain's start, and any approximation."""
    collapsed = set(table.loc[table["approximate"], "label"])

    def name(label: str, start: object) -> str:
        notes = [_START_NOTES.get(str(start)), "tail collapsed" if label in collapsed else None]
        return f"{label} ({'; '.join(filter(None, notes))})" if any(notes) else label

    return [name(label, start) for label, start in zip(table["label"], table["start"], strict=True)]


def arrival(hits: pd.Series, level: float = 0.5) -> float:
    """A quantile of `first_hit`, rounded down to one of the runs. A run that never arrived is infinitely late."""
    return float(hits.astype(float).fillna(np.inf).quantile(level, interpolation="lower"))


def setting(rows: pd.DataFrame, name: str, default: Any = None) -> pd.Series:
    return rows["settings"].map(lambda text: json.loads(text).get(name, default))


def shared_settings(rows: pd.DataFrame, defaults: dict[str, Any]) -> pd.Series:
    """The values of these settings as text, by which a run and a prediction can be matched."""
    given = ({name: json.loads(text).get(name, usual) for name, usual in defaults.items()} for text in rows["settings"])
    texts = [", ".join(f"{name}={value}".removesuffix(".0") for name, value in own.items()) for own in given]
    return pd.Series(texts, rows.index, dtype=str)


def detail(rows: pd.DataFrame, name: str) -> pd.Series:
    return rows["details"].map(lambda details: details[name])
