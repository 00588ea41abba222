"""What a method, a problem and an optimum are called in tables and figures."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from evaluation.report.wording._escaping import literal
from evaluation.store import KINDS, PROBLEM_COLUMNS, own_columns, start_named

_TITLES = {
    "d": "$d={}$",
    "k": "$k={}$",
    "noise_var": "noise variance {}",
    "activation": "{}",
    "link": "{}",
    "readout": "readouts {}",
    "rows": "{} rows",
    "inputs": "inputs {}",
    "likelihood": "likelihood {}",
    "inner": "inner layers {}",
}


def optimum_name(rows: pd.DataFrame) -> str:
    """Which optima these rows' ratios divide by."""
    return " or ".join(
        kind.name for key, kind in KINDS.items() if (rows["reference_kind"] == key).any()
    )


def optimum_sources(rows: pd.DataFrame) -> str:
    """The same, with a count for each if they differ."""
    counts = rows.loc[rows["status"] == "ok", "reference_kind"].value_counts()
    return ", ".join(
        f"{kind} ({count})" if len(counts) > 1 else str(kind) for kind, count in counts.items()
    )


def optimum_words(rows: pd.DataFrame) -> str:
    """The same for a sentence."""
    counts = rows.loc[rows["status"] == "ok", "reference_kind"].value_counts()
    if len(counts) < 2:
        return optimum_name(rows[rows["status"] == "ok"])
    return (
        ", ".join(f"{KINDS[kind].name} for {count}" for kind, count in counts.items())
        + " of the seeds"
    )


def varying_columns(table: pd.DataFrame) -> list[str]:
    return [
        column for column in (*PROBLEM_COLUMNS, *own_columns(table)) if table[column].nunique() > 1
    ]


def instance_names(table: pd.DataFrame) -> list[str]:
    """For each row, what tells its instance from the table's others, as plain text."""
    columns = ["n", *varying_columns(table)]
    rows = table[[*columns, "seed"]].to_dict("records")
    return [f"{problem_name(row, columns)}, seed {row['seed']}" for row in rows]


def problem_name(row: Any, columns: Sequence[str]) -> str:
    """The row's values in these columns, as plain text."""
    values = {
        column: row.get(column) for column in columns
    }  # a problem of another family lacks some
    return ", ".join(
        f"{column} = {value}" for column, value in values.items() if pd.notna(value) and value != ""
    )


def problem_title(row: pd.Series, columns: list[str]) -> str:
    """The row's values in these columns, for a figure."""

    def part(column: str, value: Any) -> str:
        text = literal(re.sub(r"^file:.*[/\\]", "file:", str(value)))
        if column == "remove_linear":
            return "without the linear part" if value else "with the linear part"
        if column == "inner" and not value:
            return "no inner layer"
        if column == "readout" and text.startswith("power:"):
            return rf"$\beta={text.removeprefix('power:')}$"
        return _TITLES[column].format(text) if column in _TITLES else f"{literal(column)} = {text}"

    return ", ".join(
        part(column, row[column]) for column in columns if row[column] != "" or column == "inner"
    )


def display_names(table: pd.DataFrame, for_figure: bool = False) -> list[str]:
    """Labels with what must be said wherever a result is shown: a chain's start, and any approximation."""
    collapsed, mismatched = (
        set(table.loc[table[mark].eq(True), "label"]) for mark in ("approximate", "mismatched")
    )

    def name(label: str, start_name: object, kind: object) -> str:
        start = start_named(start_name)
        notes = [
            start and start.name,
            "states from the teacher" if kind == "tap" else None,
            "not Bayes-optimal" if label in mismatched else None,
            "tail collapsed" if label in collapsed else None,
        ]
        note = "; ".join(filter(None, notes))
        if for_figure:  # the harness wrote that width into the label
            parts = re.split(r"(?<= width=)(k_c|k)(?= |$)", label)
            label = "".join(
                f"${part}$" if index % 2 else literal(part) for index, part in enumerate(parts)
            )
            note = literal(note).replace("k_c", "$k_c$")
        return f"{label} ({note})" if note else label

    # A user's estimator may have a setting `start` too, but it has no verdict.
    has_chains = (
        table["converged"].notna()
        | (table["optimum_kind"] == "sampled")
        | (table["start"] == "random")
    )
    return list(map(name, table["label"], table["start"].where(has_chains), table["optimum_kind"]))
