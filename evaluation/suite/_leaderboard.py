"""Our baselines' stored results with the user's beside them: ranked, paired, and as tables."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.utils import choice, unknown
from evaluation.suite._score import (
    Score,
    over_instances,
    over_tasks,
    ratio_text,
    score_submission,
    seconds_text,
    span_text,
)
from evaluation.suite._submissions import Submission, open_submissions
from evaluation.suite._tasks import BASELINES, SUITE, all_tasks, read_stored

FORMATS = ("markdown", "latex", "html", "csv")
_NONE = "-"
_COUNTS = ("rank", "lower_on", "compared_on")  # whole numbers in CSV, also beside an empty cell

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """`rows` go from the best score to the worst. Each is `compared` with the method `rival`."""

    rows: list[Row]
    rival: str

    def summary(self) -> dict[str, Any]:
        """Return the rows as JSON values."""
        return {"suite": SUITE, "rival": self.rival, "rows": self.rows}

    def text(self, form: str = "markdown") -> str:
        """Return its tables as `markdown` or `latex`, its numbers as `csv`, or a page as `html`."""
        import pandas as pd

        from evaluation.report import markdown_table, plain_tabular, template
        from evaluation.store import csv_text

        form = choice("format", form, FORMATS)
        if form == "csv":
            numbers = pd.DataFrame([_csv_line(row, self.rival) for row in self.rows])
            return csv_text(numbers.astype(dict.fromkeys(_COUNTS, "Int64")))
        # One table with every column would fit no page.
        standings = pd.DataFrame([_standings_line(row, self.rival) for row in self.rows])
        by_task = pd.DataFrame([_tasks_line(row) for row in self.rows])
        if form == "latex":
            return "\n".join(map(plain_tabular, (standings, by_task)))
        tables = {"standings": standings.to_dict("list"), "by_task": by_task.to_dict("list")}
        if form == "html":
            page = template("leaderboard.html.jinja")
            return page.render(**self.summary(), **tables, tasks=all_tasks())
        numeric = {*standings, *by_task} - {"method", "told"}
        return "\n".join(markdown_table(columns, numeric) for columns in tables.values())

    def __repr__(self) -> str:
        return self.text()


def leaderboard(
    folders: str | Path | Iterable[str | Path] = (), *, compare: str | None = None
) -> Leaderboard:
    """Rank the methods in these folders, of predictions or of `benchmark`, among our baselines.

    Args:
        folders: Your entries; by default none.
        compare: The name of the method that all others are compared with, instance by instance.
            By default it is the first of yours, or else the leader.
    """
    stored = read_stored(BASELINES)
    submissions = {name: Submission.from_stored(name, stored[name]) for name in stored}
    yours = []
    for folder in [folders] if isinstance(folders, str | Path) else folders:
        for submission in open_submissions(folder):
            name = _free_name(submission.name, submissions)
            submissions[name] = replace(submission, name=name)
            yours.append(name)

    scores = sorted(map(score_submission, submissions.values()), key=_standing)
    by_name = {score.name: score for score in scores}
    rival = compare or (yours[0] if yours else scores[0].name)
    if rival not in by_name:
        raise unknown("method to compare with", rival, by_name)
    rows = [
        {
            **score.summary(),
            "rank": _rank(score, scores),
            "yours": score.name in yours,
            "settings": submissions[score.name].settings,
            "hardware": submissions[score.name].hardware,
            "compared": None if score.name == rival else _paired(score, by_name[rival]),
        }
        for score in scores
    ]
    return Leaderboard(rows, rival)


def _free_name(name: str, taken: Container[str]) -> str:
    """Return the name, followed by a number if it is taken."""
    numbered = (f"{name} ({number})" for number in count(2))
    return name if name not in taken else next(other for other in numbered if other not in taken)


def _standing(score: Score) -> tuple[bool, int, float]:
    """Return the key to sort by. A method that lacks tasks or has seen the teacher comes last."""
    logs = [np.log(task["ratio"]) for task in score.tasks]
    return score.suspicious, len(score.missing), float(np.mean(logs)) if logs else 0.0


def _rank(score: Score, scores: list[Score]) -> int | None:
    """Return one more than the number of better scores, or None for a method that is not ranked."""
    if score.missing or score.suspicious:
        return None
    standing = _standing(score)
    return 1 + sum(_standing(other) < standing for other in scores)


def _paired(score: Score, rival: Score) -> dict[str, Any] | None:
    """Return its error over the rival's on the tasks that both have, or None if they share none.

    The optimum and each instance's luck cancel.
    """
    rivals = {task["name"]: np.array(task["errors"]) for task in rival.tasks}
    pairs = [
        (np.array(task["errors"]), rivals[task["name"]])
        for task in score.tasks
        if task["name"] in rivals
    ]
    if not pairs:
        return None
    mean = over_tasks([over_instances(own, other) for own, other in pairs])
    return {
        "ratio": mean.value,
        "ratio_interval": mean.interval,
        "lower": sum(int(np.sum(own < other)) for own, other in pairs),
        "instances": sum(own.size for own, _ in pairs),
    }


def _csv_line(row: Row, rival: str) -> Row:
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
        **{task.name: ratios.get(task.name) for task in all_tasks()},
    }


def _with_ends(name: str, value: float | None, interval: Sequence[float] | None) -> Row:
    """Return the columns of a value and of the two ends of its interval."""
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _standings_line(row: Row, rival: str) -> dict[str, str]:
    """Return the method's line of the first table, as text."""
    compared = row["compared"] or {}
    return {
        "method": _shown_name(row),
        "score": _with_span(row["score"], row["score_interval"]),
        f"over {rival}": _with_span(compared.get("ratio"), compared.get("ratio_interval", ())),
        "lower on": f"{compared['lower']} of {compared['instances']}" if compared else _NONE,
        "seconds": _NONE if row["missing"] else seconds_text(row["seconds"]),
        "told": row["told"] or "not stated",
    }


def _tasks_line(row: Row) -> dict[str, str]:
    """Return the method's line of the second table, with its ratio on each task."""
    ratios = {task["name"]: ratio_text(task["ratio"]) for task in row["tasks"]}
    cells = {task.name.replace("-", " "): ratios.get(task.name, _NONE) for task in all_tasks()}
    return {"method": _shown_name(row)} | cells


def _shown_name(row: Row) -> str:
    return f"{row['name']} (SUSPICIOUS)" if row["suspicious"] else row["name"]


def _with_span(value: float | None, interval: Sequence[float]) -> str:
    return _NONE if value is None else f"{ratio_text(value)} ({span_text(interval)})"
