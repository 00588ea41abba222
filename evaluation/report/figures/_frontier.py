"""The error against floating-point operations, and its least over a method's widths."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report.drawing import (
    ERROR,
    POWER_LAWS,
    Drawing,
    Panel,
    Results,
    log_axes,
    on_grid,
    plot_band,
    power_law,
    with_curve,
)
from evaluation.report.wording import as_typed

_GRID_POINTS = 100


def draw(results: Results) -> Drawing | None:
    families = results.families(with_curve(results.rows, "flops", "error"))
    if not families:
        return None
    figure, each = results.panels(families)
    for ax, family in each:
        named: set[float] = (
            set()
        )  # a width is named once, since the curves of all methods end close together
        for series, rows in family.rows.groupby("series", sort=False):
            colour = results.group_style(str(series))["color"]
            if rows["name"].nunique() > 1:
                _plot_members(ax, rows, colour, named)
            held = "" if "steps" in rows["curve"].iloc[0] else f", $n$ = {rows['n'].max():,}"
            plot_band(ax, frontier(rows), f"{series}{held}", colour, linewidth=1.6)
        ax.set(xlabel="floating-point operations", ylabel=ERROR)
        log_axes(ax, "xy")
    caption = (
        "A thin line is one width or setting, and the thick one the least error that any of them has reached with "
        "that work. It is chosen by the test error, which no method sees. Curves are means over seeds. The work is "
        "that of the matrix products, and for a tuned method includes the search."
    )
    table = pd.DataFrame([row for family in families for row in _exponents(family)])
    return Drawing(
        figure, "The compute frontier", caption + POWER_LAWS, table if len(table) else None
    )


def frontier(rows: pd.DataFrame) -> pd.DataFrame:
    """For each seed, the least error so far over its rows."""
    first = (
        pd.Series([curve["flops"][0] for curve in rows["curve"]])
        .groupby(rows["seed"].to_numpy())
        .min()
        .max()
    )
    grid = np.geomspace(first, max(curve["flops"][-1] for curve in rows["curve"]), _GRID_POINTS)
    return on_grid(rows, "flops", grid=grid).cummin().T.groupby(level=0).min().T


def _plot_members(ax: Axes, rows: pd.DataFrame, colour: Any, named: set[float]) -> None:
    for name, own in rows.groupby("name", sort=False):
        mean = on_grid(own, "flops").mean(axis=1)
        ax.plot(mean, color=colour, linewidth=0.5, alpha=0.7, label=f"_{name}")
        if rows["width"].nunique() > 1 and (width := own["width"].iloc[0]) not in named:
            named.add(width)
            end = mean.index[-1], mean.iloc[-1]
            offset: dict[str, Any] = {"xytext": (2, 0), "textcoords": "offset points"}
            ax.annotate(
                f"{width:.0f}", end, color=colour, fontsize="x-small", va="center", **offset
            )


def _exponents(family: Panel) -> Iterator[dict[str, Any]]:
    problem = {"problem": as_typed(family.title)} if family.title else {}
    for series, rows in family.rows.groupby("series", sort=False):
        if rows["width"].nunique() < 2:
            continue
        last_errors = rows.astype({"error": float}).pivot_table(
            "error", "width", "seed", aggfunc="min"
        )
        for against, seeds in (("operations", frontier(rows)), ("width", last_errors)):
            if law := power_law(seeds):
                yield problem | {"method": as_typed(str(series)), "against": against} | law
