"""A leaderboard as one HTML file, which explains itself to a reader who has seen nothing else."""

import base64
import io
from statistics import fmean
from typing import Any

from bayes_fl.utils import __version__
from evaluation.report import template
from evaluation.suite._figure import drawn_rows, score_against_compute
from evaluation.suite._score import BUDGET, NOT_STATED, amount_text, ratio_text, span_text
from evaluation.suite._tables import shown_name
from evaluation.suite._tasks import Suite, Task

Row = dict[str, Any]


def page(rows: list[Row], rival: str, suite: Suite) -> str:
    """Return the page."""
    return template("leaderboard.html.jinja").render(
        suite=suite.name,
        version=__version__,
        budget=BUDGET,
        rival=rival,
        rows=[_described(row, place) for place, row in enumerate(rows)],
        tasks=[_task_facts(task, rows) for task in suite.tasks],
        figure=_figure(rows) if drawn_rows(rows) else None,
        ratio=ratio_text,
        span=span_text,
        amount=amount_text,
    )


def _described(row: Row, place: int) -> Row:
    """Return the row with what only the page needs."""
    return row | {
        "shown": shown_name(row),
        "anchor": f"method-{place + 1}",
        "told": row["told"] or NOT_STATED,
        "hardware": row["hardware"] or NOT_STATED,
        "by_task": {task["name"]: task for task in row["tasks"]},
    }


def _task_facts(task: Task, rows: list[Row]) -> dict[str, Any]:
    """Return the task with its mean optimum, and the least ratio of a method that is trusted."""
    trusted = (own for row in rows if not row["suspicious"] for own in row["tasks"])
    ratios = [own["ratio"] for own in trusted if own["name"] == task.name]
    references = list(task.references.values())
    return vars(task) | {
        "best": min(ratios, default=None),
        "error": fmean(reference["error"] for reference in references),
        "conditional_on": references[0]["conditional_on"],
    }


def _figure(rows: list[Row]) -> str:
    """Return the figure as an SVG file in base64."""
    written = io.BytesIO()
    figure = score_against_compute(rows, with_names=False)
    figure.savefig(written, format="svg", metadata={"Date": None})
    return base64.b64encode(written.getvalue()).decode()
