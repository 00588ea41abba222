"""A distillation's report: one page, and its figure of the error against queries and width."""

import base64
import io
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_fl.utils import write_atomically
from evaluation.distillation._recovery import RECOVERED
from evaluation.distillation._result import Distillation, needs_text
from evaluation.distillation._task import Task
from evaluation.report import (
    REPORT_STYLE,
    Layout,
    ink,
    log_axes,
    marker_size,
    nth_style,
    size_axis,
    template,
)

_DPI = 200
_LEAST_SHOWN = 1e-12  # a logarithmic axis has no place for an error of 0


def write_page(result: Distillation, task: Task, repeats: int) -> None:
    """Write the page, and beside it the figure and the table of all students."""
    path = Path(result.report)
    rows = pd.DataFrame(result.rows)
    picture = io.BytesIO()
    with matplotlib.rc_context(REPORT_STYLE):
        figure = _figure(result, rows)
        figure.savefig(picture, format="png", dpi=_DPI)
    write_atomically(path.with_name("errors.png"), picture.getvalue())
    write_atomically(path.with_name("errors.csv"), rows.to_csv(index=False))
    page = template("distillation.html.jinja").render(
        result=result,
        teacher=task.problem.layers,
        needs={method: needs_text(needs) for method, needs in result.needed.items()},
        repeats=repeats,
        validation_rows=len(task.validation.X),
        test_rows=len(task.test.X),
        threshold=RECOVERED,
        png=base64.b64encode(picture.getvalue()).decode(),
        inches=figure.get_figwidth(),
        students=_as_text(rows.sort_values(["method", "queries", "repeat"], kind="stable")),
        units=_as_text(pd.DataFrame(result.units)),
    )
    write_atomically(path, page)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    def text(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    return table.map(text).rename(columns={"error_se": "standard error"})


def _figure(result: Distillation, rows: pd.DataFrame) -> Figure:
    layout = Layout()
    figure, (by_queries, by_width) = layout.new_figure(2, columns=2, height=1)
    rows = rows.assign(error=rows["error"].clip(lower=_LEAST_SHOWN))
    widths = []
    for rank, (method, own) in enumerate(rows.groupby("method")):
        style = nth_style(rank)
        _plot(by_queries, own[~own["narrowed"]], "queries", label=method, **style)
        narrowed = own.loc[own["narrowed"], "queries"]
        queries = narrowed.max() if len(narrowed) else own["queries"].max()
        at_queries = own[own["queries"] == queries]
        _plot(by_width, at_queries, "width", label=f"{method}, {queries:,} queries", **style)
        widths += list(at_queries["width"])
    by_width.legend(frameon=False)

    chosen = {by_queries: result.student_queries, by_width: max(result.sizes[1:-1])}
    for ax, place in chosen.items():
        ax.axhline(result.target_error, color=ink(), linestyle="--", label="target")
        label = "the student, on the test rows"
        error = max(result.error, _LEAST_SHOWN)
        ax.plot(place, error, "*", color=ink(), markersize=marker_size(2.4), label=label)
        ax.set_yscale("log")
        log_axes(ax, "y")
    by_queries.set(xlabel="queries", ylabel="error, as a share of the variance")
    by_width.set(xlabel="units in a hidden layer")
    if result.forecast:
        forecast = {"color": ink(), "markerfacecolor": "none", "markersize": marker_size(1.6)}
        by_queries.plot(result.forecast, result.target_error, "D", label="forecast", **forecast)
    size_axis(by_queries, rows["queries"])
    size_axis(by_width, widths)
    handles, labels = by_queries.get_legend_handles_labels()
    layout.add_legend(dict(zip(labels, handles, strict=True)))
    return figure


def _plot(ax: Axes, rows: pd.DataFrame, column: str, label: str, **style: Any) -> None:
    """Draw each student's error, and a line through the largest at each value of the column."""
    worst = rows.groupby(column)["error"].max()
    ax.plot(worst.index, worst, label=label, **style)
    ax.plot(rows[column], rows["error"], linestyle="", alpha=0.4, **style)
