"""The figure of score against compute."""

from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evaluation.report import REPORT_STYLE, ink, literal, log_axes, nth_colour

_SIZE = (4.6, 3.6)  # inches
_ROOM = 13  # points between the centres of two labels
_LONGEST_NAME = 28  # letters, in the legend

Row = dict[str, Any]


def drawn_rows(rows: list[Row]) -> list[Row]:
    """Return the rows that have a rank and a known compute."""
    return [row for row in rows if row["rank"] and row["compute"]]


def score_against_compute(rows: list[Row], with_names: bool = True) -> Figure:
    """Return the figure. Each point bears its method's rank, which a legend can explain."""
    shown = drawn_rows(rows)
    with style.context(REPORT_STYLE):
        figure = Figure(figsize=(_SIZE[0] + 2 * with_names, _SIZE[1]), layout="constrained")
        ax = figure.subplots()
        ax.axhline(1, color=ink(), linestyle=":")
        _draw_frontier(ax, shown)
        for row in shown:
            _draw_point(ax, row)
        ax.set_xlabel("compute for one instance of every task (units)")
        ax.set_ylabel("score (error over the optimum's)")
        log_axes(ax, "xy")
        if with_names and shown:
            figure.legend(loc="outside right upper", frameon=False, handletextpad=0)
        _label_points(ax, shown)
    return figure


def _draw_frontier(ax: Axes, rows: list[Row]) -> None:
    """Draw the best score that each amount of compute has bought."""
    by_compute = sorted(rows, key=lambda row: row["compute"])
    best_so_far = np.minimum.accumulate([row["score"] for row in by_compute])
    computes = [row["compute"] for row in by_compute]
    ax.step(computes, best_so_far, where="post", color=ink(), alpha=0.3)


def _draw_point(ax: Axes, row: Row) -> None:
    """Draw a dot for our method and a diamond for the user's. It is filled within the budget."""
    colour = nth_colour(int(row["yours"]))
    name = row["name"] if len(row["name"]) <= _LONGEST_NAME else f"{row['name'][:_LONGEST_NAME]}…"
    ax.plot([row["compute"]] * 2, row["score_interval"], color=colour)
    ax.plot(
        row["compute"],
        row["score"],
        marker="D" if row["yours"] else "o",
        markersize=5,
        linestyle="",
        color=colour,
        markerfacecolor=colour if row["within_budget"] else ax.get_facecolor(),
        label=f"{row['rank']}  {literal(name)}",
    )


def _label_points(ax: Axes, rows: list[Row]) -> None:
    """Write each rank on the side of its point that is farthest from other points and labels."""
    figure: Any = ax.figure
    figure.draw_without_rendering()
    data = np.reshape([(row["compute"], row["score"]) for row in rows], (-1, 2))
    points = ax.transData.transform(data) * 72 / figure.dpi
    sides = 0.7 * _ROOM * np.array([(1, 0.4), (-1, 0.4), (0, 1), (0, -1), (1, -0.6), (-1, -0.6)])
    labels: list[np.ndarray] = []
    for place, row in enumerate(rows):
        others = np.array([*np.delete(points, place, axis=0), *labels, (np.inf, np.inf)])
        gaps = np.linalg.norm(points[place] + sides[:, None] - others, axis=2).min(axis=1)
        side = sides[np.argmax(gaps.clip(max=_ROOM))]
        labels.append(points[place] + side)
        ax.annotate(
            str(row["rank"]),
            data[place],
            side,
            textcoords="offset points",
            ha="center",
            va="center",
        )
