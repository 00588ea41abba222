"""The error along one pass, against samples and against steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evaluation.report.drawing import (
    ERROR,
    POWER_LAWS,
    Drawing,
    Panel,
    Results,
    ink,
    log_axes,
    on_grid,
    plot_band,
    power_law,
    set_title,
    with_curve,
)
from evaluation.report.wording import as_typed

SEEN = "samples seen $n$"


def draw(results: Results) -> Drawing | None:
    families = [
        _widest(family) for family in results.families(with_curve(results.rows, "n", "steps"))
    ]
    if not families:
        return None
    figure, axes = results.new_figure(2 * len(families), columns=2)
    panels = iter(axes)
    for family in families:
        for x, xlabel in (("n", SEEN), ("steps", "steps")):
            set_title(ax := next(panels), family.title)
            for name, rows in family.rows.groupby("name", sort=False):
                plot_band(
                    ax,
                    on_grid(rows, x),
                    str(name),
                    results.group_style(rows["series"].iloc[0])["color"],
                )
            if x == "n" and (optimum := _optimum(family.rows)) is not None:
                ax.plot(optimum, color=ink(), label="Bayes-optimal (theory)")
            ax.set(xlabel=xlabel, ylabel=ERROR)
            log_axes(ax, "xy")
    caption = (
        "Each sample is used once. Curves are means over seeds with their standard errors, and of several widths only "
        "the largest is shown. The optimum is that of a learner that keeps all n samples."
    )
    table = pd.DataFrame([row for family in families for row in _exponents(family)])
    return Drawing(
        figure, "One pass over the data", caption + POWER_LAWS, table if len(table) else None
    )


def widest(rows: pd.DataFrame) -> pd.DataFrame:
    widths = rows["width"].fillna(0)
    return rows[widths == widths.groupby([rows["family"], rows["series"]]).transform("max")]


def _widest(family: Panel) -> Panel:
    return family._replace(rows=widest(family.rows))


def _optimum(rows: pd.DataFrame) -> pd.Series | None:
    curve = rows.loc[rows["n"] == rows["n"].max(), "curve"].iloc[0]
    return pd.Series(curve["optimum"], curve["n"], float) if "optimum" in curve else None


def _exponents(family: Panel) -> Iterator[dict[str, Any]]:
    problem = {"problem": as_typed(family.title)} if family.title else {}
    for name, rows in family.rows.groupby("name", sort=False):
        if (law := power_law(on_grid(rows, "n"))) is None:
            continue
        if (optimum := _optimum(rows)) is not None:
            same = optimum.loc[law["from"] : law["to"]]
            law["the optimum's there"] = np.polyfit(np.log(same.index), np.log(same), 1)[0]
        yield problem | {"method": as_typed(str(name)), "against": "samples"} | law
