"""The mean-field network against kernels on the sphere, and the phases of its training."""

import numpy as np
import pandas as pd

from bayes_fl.studies.beyond_kernels import kernel_floor
from evaluation.report import (
    ERROR,
    SHIFTED,
    Drawing,
    Results,
    ink,
    log_axes,
    marker_size,
    plot_errors,
    shades,
)


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="error")
    families = results.families(rows[rows["link"].str.startswith("gegenbauer:")])
    if not families:
        return None
    figure, each = results.panels(families)
    for ax, family in each:
        first, sizes = (
            family.rows.iloc[0],
            np.geomspace(family.rows["n"].min(), family.rows["n"].max()).round(),
        )
        floor = [kernel_floor(first["link"], n, first["d"]) for n in sizes]
        ax.plot(sizes, floor, color=ink(), label="floor for every inner-product kernel")
        plot_errors(ax, family, results)
    caption = "Exact errors; means over seeds with standard errors."
    return Drawing(figure, "Gradient descent against kernels", caption + SHIFTED)


def draw_phases(results: Results) -> Drawing | None:
    rows = results.of("population")
    if rows.empty:
        return None
    figure, (errors, gaps) = results.new_figure(2)
    networks, table = results.of("mean-field").dropna(subset="curve"), []
    for row, colour in zip(rows.itertuples(), shades(len(rows)), strict=True):
        found, ends = row.details, [row.details["plateau_end"], row.details["fall_end"]]
        errors.plot(found["times"], found["errors"], color=colour, label=f"$d$ = {row.d:,}")
        times = [time for time in ends if time is not None]
        errors.plot(
            times,
            np.interp(times, found["times"], found["errors"]),
            "|",
            color=colour,
            markersize=marker_size(2.4),
        )
        for gap, line, degree in zip(found["gaps"], ("-", "--"), (2, 4), strict=True):
            gaps.plot(
                found["times"], gap, line, color=colour, label=f"_$d$ = {row.d:,}, degree {degree}"
            )
        alike = networks[networks["family"] == row.family]
        if len(alike):
            curves = pd.concat(
                map(pd.DataFrame, alike.loc[alike["n"] == alike["n"].max(), "curve"])
            )
            mean = curves[curves["time"] <= found["times"][-1]].groupby("time")["error"].mean()
            errors.plot(
                mean,
                "o",
                color=colour,
                markersize=marker_size(0.6),
                label=f"network, $d$ = {row.d}, $n$ = {alike['n'].max():,}",
            )
        texts = ["never" if time is None else f"{time:.2f}" for time in ends]
        table.append({"d": f"{row.d:,}", "the plateau ends": texts[0], "the fall ends": texts[1]})
    errors.set(xlabel=r"learning rate $\times$ steps", ylabel=ERROR)
    gaps.set(xlabel=r"learning rate $\times$ steps", ylabel="gap in degree 2 (solid), 4 (dashed)")
    log_axes(errors, "y")
    caption = (
        "Lines: infinitely many samples and neurons. Ticks part the three phases: a plateau that grows as log d, a "
        "fast fall until one gap changes sign, and a slow decay."
    )
    return Drawing(figure, "The three phases", caption, pd.DataFrame(table))
