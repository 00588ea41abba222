"""The mean-field network against kernels on the sphere, and the phases of its training."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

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
    shaded,
)

_TIME = r"learning rate $\times$ steps"
_PHASE_ENDS = {"plateau_end": "the plateau ends", "fall_end": "the fall ends"}


def against_kernels(results: Results) -> Drawing | None:
    """Draw the errors against n, beside the least that an inner-product kernel can have."""
    rows = results.rows.dropna(subset="error")
    panels = results.families(rows[rows["link"].str.startswith("gegenbauer:")])
    if not panels:
        return None
    figure, each = results.panels(panels)
    for ax, panel in each:
        first = panel.rows.iloc[0]
        sizes = np.geomspace(panel.rows["n"].min(), panel.rows["n"].max()).round()
        floor = [kernel_floor(first["link"], n, first["d"]) for n in sizes]
        ax.plot(sizes, floor, color=ink(), label="floor for every inner-product kernel")
        plot_errors(ax, panel, results)
    caption = "Exact errors; means over seeds with standard errors."
    return Drawing(figure, "Gradient descent against kernels", caption + SHIFTED)


def phases(results: Results) -> Drawing | None:
    """Draw the population's error and gaps over time, with any network of the same problem."""
    rows = results.of("population")
    if rows.empty:
        return None
    figure, (errors, gaps) = results.new_figure(2)
    networks = results.of("mean-field").dropna(subset="curve")
    table = []
    for row, colour in shaded(rows.itertuples()):
        found = row.details
        label = f"$d$ = {row.d:,}"
        errors.plot(found["times"], found["errors"], color=colour, label=label)
        ends = [found[name] for name in _PHASE_ENDS if found[name] is not None]
        heights = np.interp(ends, found["times"], found["errors"])
        errors.plot(ends, heights, "|", color=colour, markersize=marker_size(2.4))
        for gap, line, degree in zip(found["gaps"], ("-", "--"), (2, 4), strict=True):
            gaps.plot(found["times"], gap, line, color=colour, label=f"_{label}, degree {degree}")
        alike = networks[networks["family"] == row.family]
        if len(alike):
            _plot_network(errors, alike, found["times"][-1], colour)
        times = {
            heading: "never" if found[name] is None else f"{found[name]:.2f}"
            for name, heading in _PHASE_ENDS.items()
        }
        table.append({"d": f"{row.d:,}"} | times)
    errors.set(xlabel=_TIME, ylabel=ERROR)
    gaps.set(xlabel=_TIME, ylabel="gap in degree 2 (solid), 4 (dashed)")
    log_axes(errors, "y")
    caption = (
        "Lines: infinitely many samples and neurons. Ticks part the three phases: a plateau that "
        "grows as log d, a fast fall until one gap changes sign, and a slow decay."
    )
    return Drawing(figure, "The three phases", caption, pd.DataFrame(table))


def _plot_network(ax: Axes, rows: pd.DataFrame, last_time: float, colour: Any) -> None:
    """Draw the mean error over time of the networks that have the most samples."""
    n = rows["n"].max()
    curves = pd.concat(map(pd.DataFrame, rows.loc[rows["n"] == n, "curve"]))
    mean = curves[curves["time"] <= last_time].groupby("time")["error"].mean()
    label = f"network, $d$ = {rows['d'].iloc[0]}, $n$ = {n:,}"
    ax.plot(mean, "o", color=colour, markersize=marker_size(0.6), label=label)
