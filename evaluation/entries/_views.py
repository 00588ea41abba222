"""A score as text for the terminal, and the leaderboard as Markdown, LaTeX or a page."""

from collections.abc import Sequence
from typing import Any

from evaluation.entries._score import Score
from evaluation.suite import SUITE, tasks

FORMATS = ("markdown", "latex", "html")
_NONE = "-"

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
    """Two tables, since one with every column would fit no page."""
    import pandas as pd

    from evaluation.report import markdown_table, plain_tabular, template

    standings, by_task = _standings(rows, rival), _by_task(rows)
    if form == "html":
        page = template("leaderboard.html.jinja")
        return page.render(suite=SUITE, rows=rows, rival=rival, standings=standings, by_task=by_task, tasks=tasks())
    if form == "latex":
        return "\n".join(plain_tabular(pd.DataFrame(columns)) for columns in (standings, by_task))
    numbers = {*standings, *by_task} - {"method", "told"}
    return "\n".join(markdown_table(columns, numbers) for columns in (standings, by_task))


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
    columns = {task.name.replace("-", " "): [own.get(task.name, _NONE) for own in ratios] for task in tasks()}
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
