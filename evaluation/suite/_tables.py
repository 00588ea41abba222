"""A leaderboard's rows as Markdown, LaTeX, CSV and a notebook's table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evaluation.report import markdown_table, plain_tabular
from evaluation.store import csv_text
from evaluation.suite._score import NOT_STATED, amount_text, ratio_text, span_text
from evaluation.suite._tasks import Suite

_NONE = "-"
# These are whole numbers in CSV, also beside an empty cell.
_COUNTS = ("rank", "budget_rank", "lower_on", "compared_on")
_MOST_TASKS = 11  # that fit across a page of a paper

Row = dict[str, Any]


def render(rows: list[Row], rival: str, suite: Suite, form: str) -> str:
    """Return the leaderboard as `markdown`, `latex` or `csv`."""
    names = [task.name for task in suite.tasks]
    if form == "csv":
        numbers = pd.DataFrame([_csv_line(row, rival, names) for row in rows])
        return csv_text(numbers.astype(dict.fromkeys(_COUNTS, "Int64")))

    # One table with every column would fit no page.
    parts = [names[first : first + _MOST_TASKS] for first in range(0, len(names), _MOST_TASKS)]
    tables = [_standings(rows, rival), *(_by_task(rows, part) for part in parts)]
    if form == "latex":
        return "\n".join(map(plain_tabular, tables))
    texts = [
        markdown_table(table.to_dict("list"), set(table) - {"method", "told"}) for table in tables
    ]
    return "\n".join(texts)


def notebook_view(rows: list[Row], rival: str) -> str:
    """Return the standings as an HTML table."""
    return _standings(rows, rival).to_html(index=False, border=0)


def _standings(rows: list[Row], rival: str) -> pd.DataFrame:
    return pd.DataFrame([_standings_line(row, rival) for row in rows])


def _standings_line(row: Row, rival: str) -> dict[str, str]:
    compared = row["compared"] or {}
    return {
        "method": shown_name(row),
        "score": _with_span(row["score"], row["score_interval"]),
        f"over {rival}": _with_span(compared.get("ratio"), compared.get("ratio_interval", ())),
        "lower on": f"{compared['lower']} of {compared['instances']}" if compared else _NONE,
        "total compute": _NONE if row["missing"] else amount_text(row["compute"]),
        "small-budget rank": str(row["budget_rank"] or _NONE),
        "told": row["told"] or NOT_STATED,
    }


def _by_task(rows: list[Row], names: list[str]) -> pd.DataFrame:
    """Return each method's ratio on these tasks."""
    lines = []
    for row in rows:
        ratios = {task["name"]: ratio_text(task["ratio"]) for task in row["tasks"]}
        cells = {name.replace("-", " "): ratios.get(name, _NONE) for name in names}
        lines.append({"method": shown_name(row)} | cells)
    return pd.DataFrame(lines)


def _csv_line(row: Row, rival: str, names: list[str]) -> Row:
    """Return the method's line of the CSV file, with every digit and one value to a column."""
    compared = row["compared"] or {}
    ratios = {task["name"]: task["ratio"] for task in row["tasks"]}
    totals = {
        name: None if row["missing"] else row[name]
        for name in ("seconds", "cpu_seconds", "compute")
    }
    return {
        "rank": row["rank"],
        "method": row["name"],
        **_with_ends("score", row["score"], row["score_interval"]),
        "rival": rival,
        **_with_ends("over_rival", compared.get("ratio"), compared.get("ratio_interval")),
        "lower_on": compared.get("lower"),
        "compared_on": compared.get("instances"),
        **totals,
        "budget_rank": row["budget_rank"],
        "told": row["told"] or NOT_STATED,
        "suspicious": row["suspicious"],
        **{name: ratios.get(name) for name in names},
    }


def _with_ends(name: str, value: float | None, interval: Sequence[float] | None) -> Row:
    """Return the columns of a value and of the two ends of its interval."""
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def shown_name(row: Row) -> str:
    return f"{row['name']} (SUSPICIOUS)" if row["suspicious"] else row["name"]


def _with_span(value: float | None, interval: Sequence[float]) -> str:
    return _NONE if value is None else f"{ratio_text(value)} ({span_text(interval)})"
