"""What a method, a problem and an optimum are called in tables and figures."""

import re
from typing import Any

import pandas as pd

from evaluation.report._text import literal
from evaluation.store import own_columns

_FAMILY = ("d", "k", "noise_var", "activation", "remove_linear", "readout", "rows", "link", "inputs")
OPTIMUM_NAMES = {"sampled": "sampled", "tap": "TAP", "theory": "theory"}
_START_NOTES = {
    "tap": "TAP start",
    "guided": "guided: conditional on the theory's {k_c}",
    "teacher": "teacher start",
    "random": "random start",
}
_TITLES = {
    "d": "$d={}$",
    "k": "$k={}$",
    "noise_var": "noise variance {}",
    "activation": "{}",
    "link": "{}",
    "readout": "readouts {}",
    "rows": "{} rows",
    "inputs": "inputs {}",
}


def optimum_name(rows: pd.DataFrame) -> str:
    """Which optima these rows' ratios divide by."""
    return " or ".join(name for kind, name in OPTIMUM_NAMES.items() if (rows["reference_kind"] == kind).any())


def varying_columns(table: pd.DataFrame) -> list[str]:
    return [column for column in (*_FAMILY, *own_columns(table)) if table[column].nunique() > 1]


def instance_names(table: pd.DataFrame) -> list[str]:
    """For each row, what tells its instance from the table's others, as plain text."""
    columns = ["n", *varying_columns(table)]
    return [
        ", ".join(f"{column} = {row[column]}" for column in columns if pd.notna(row[column]) and row[column] != "")
        + f", seed {row['seed']}"
        for row in table[[*columns, "seed"]].to_dict("records")
    ]


def problem_title(row: pd.Series, columns: list[str]) -> str:
    """The row's values in these columns, for a figure."""

    def part(column: str, value: Any) -> str:
        text = literal(re.sub(r"^file:.*[/\\]", "file:", str(value)))
        if column == "remove_linear":
            return "without the linear part" if value else "with the linear part"
        if column == "readout" and text.startswith("power:"):
            return rf"$\beta={text.removeprefix('power:')}$"
        return _TITLES[column].format(text) if column in _TITLES else f"{literal(column)} = {text}"

    return ", ".join(part(column, row[column]) for column in columns if row[column] != "")


def display_names(table: pd.DataFrame, for_figure: bool = False) -> list[str]:
    """Labels with what must be said wherever a result is shown: a chain's start, and any approximation."""
    collapsed, mismatched = (set(table.loc[table[mark].eq(True), "label"]) for mark in ("approximate", "mismatched"))

    def name(label: str, start: object, method: str) -> str:
        notes = [
            _START_NOTES.get(str(start), "").format(k_c="$k_c$" if for_figure else "k_c"),
            "states from the teacher" if method == "tap" else None,
            "not Bayes-optimal" if label in mismatched else None,
            "tail collapsed" if label in collapsed else None,
        ]
        if for_figure:  # the harness wrote that width into the label
            parts = re.split(r"(?<= width=)(k_c|k)(?= |$)", label)
            label = "".join(f"${part}$" if index % 2 else literal(part) for index, part in enumerate(parts))
        return f"{label} ({'; '.join(filter(None, notes))})" if any(notes) else label

    return list(map(name, table["label"], table["start"], table["method"]))
