"""A score as text for the terminal, and the leaderboard as Markdown, LaTeX, CSV or a page."""

from collections.abc import Sequence
from typing import Any

from evaluation.entries._score import Score
from evaluation.suite import SUITE, tasks

FORMATS = ("markdown", "latex", "html", "csv")
_NONE = "-"
_COUNTS = ("rank", "lower_on", "compared_on")  # whole numbers, also beside an empty cell

Row = dict[str, Any]
Columns = dict[str, list[str]]


def describe_score(score: Score) -> str:
    lines = [f"{'task':14}{'ratio':>7}  {'90% interval':18}{'seconds':>8}"]
    for task in score.tasks:
        numbers = f"{_digits(task['ratio']):>7}  {_span(task['ratio_interval']):18}{_seconds(task['seconds']):>8}"
        lines.append(f"{task['name']:14}{numbers}{'  SUSPICIOUS' if task['suspicious'] else ''}")
    if score.score is None or score.score_interval is None:
        verdict = f"There is no score without all tasks. Missing: {', '.join(score.missing)}."
    else:
        interval = f"90% interval {_span(score.score_interval)}"
        verdict = f"{score.name} is {_digits(score.score)} times optimal on bayes-fl {SUITE} ({interval})."
    return "\n".join([*lines, f"Told: {score.told or 'not stated'}.", verdict])


def render_leaderboard(rows: list[Row], rival: str, form: str) -> str:
    """Return two tables, since one with every column would fit no page, or as CSV that one."""
    import pandas as pd

    from evaluation.report import markdown_table, plain_tabular, template
    from evaluation.store import csv_text

    if form == "csv":
        table = pd.DataFrame([_record(row, rival) for row in rows])
        return csv_text(table.astype(dict.fromkeys(_COUNTS, "Int64")))
    standings, by_task = _standings(rows, rival), _by_task(rows)
    if form == "html":
        page = template("leaderboard.html.jinja")
        return page.render(
            suite=SUITE, rows=rows, rival=rival, standings=standings, by_task=by_task, tasks=tasks()
        )
    if form == "latex":
        return "\n".join(plain_tabular(pd.DataFrame(columns)) for columns in (standings, by_task))
    numbers = {*standings, *by_task} - {"method", "told"}
    return "\n".join(markdown_table(columns, numbers) for columns in (standings, by_task))


def _record(row: Row, rival: str) -> Row:
    """Return the method's line of the CSV file, with every digit and one value to a column."""
    compared = row["compared"] or {}
    ratios = {task["name"]: task["ratio"] for task in row["tasks"]}
    return {
        "rank": row["rank"],
        "method": row["name"],
        **_with_ends("score", row["score"], row["score_interval"]),
        "rival": rival,
        **_with_ends("over_rival", compared.get("ratio"), compared.get("ratio_interval")),
        "lower_on": compared.get("lower"),
        "compared_on": compared.get("instances"),
        "seconds": None if row["missing"] else row["seconds"],
        "told": row["told"],
        "suspicious": row["suspicious"],
        **{task.name: ratios.get(task.name) for task in tasks()},
    }


def _with_ends(name: str, value: float | None, interval: Sequence[float] | None) -> Row:
    """Return the columns of a value and of the two ends of its interval."""
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _standings(rows: list[Row], rival: str) -> Columns:
    return {
        "method": list(map(_name, rows)),
        "score": [_with_span(row["score"], row["score_interval"]) for row in rows],
        f"over {rival}": [_comparison(row["compared"]) for row in rows],
        "lower on": [_wins(row["compared"]) for row in rows],
        "seconds": [_NONE if row["missing"] else _seconds(row["seconds"]) for row in rows],
        "told": [row["told"] or "not stated" for row in rows],
    }


def _by_task(rows: list[Row]) -> Columns:
    ratios = [{task["name"]: _digits(task["ratio"]) for task in row["tasks"]} for row in rows]
    columns = {
        task.name.replace("-", " "): [own.get(task.name, _NONE) for own in ratios]
        for task in tasks()
    }
    return {"method": list(map(_name, rows))} | columns


def _name(row: Row) -> str:
    return f"{row['name']} (SUSPICIOUS)" if row["suspicious"] else row["name"]


def _comparison(compared: Row | None) -> str:
    return _with_span(compared["ratio"], compared["ratio_interval"]) if compared else _NONE


def _wins(compared: Row | None) -> str:
    return f"{compared['lower']} of {compared['instances']}" if compared else _NONE


def _with_span(value: float | None, interval: Sequence[float]) -> str:
    return _NONE if value is None else f"{_digits(value)} ({_span(interval)})"


def _span(interval: Sequence[float]) -> str:
    return " to ".join(map(_digits, interval))


def _digits(value: float) -> str:
    return f"{value:#.3g}".removesuffix(".")


def _seconds(seconds: float | None) -> str:
    return _NONE if seconds is None else f"{seconds:,.{0 if seconds >= 10 else 1}f}"
