"""Gradient descent on an index teacher over time, and when it escapes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_fl.studies.hard_directions import DescentSettings
from evaluation.report import (
    Drawing,
    Results,
    ink,
    literal,
    log_axes,
    marker_size,
    nth_colour,
    set_title,
)
from evaluation.studies.index import by_link, plot_arrivals, shared_settings

_MOST = 4  # runs shown
_MODEL = {"width": 1, "init": "random", "standardize": False} | vars(DescentSettings())


def draw(results: Results) -> Drawing | None:
    rows = results.of("gradient-descent").dropna(subset=["curve", "squared_overlap"])
    rows = rows[np.array([bool(curve["hessian"]) for curve in rows["curve"]], bool)]
    rows = rows.assign(model=shared_settings(rows, _MODEL))
    runs = list(rows.drop_duplicates(["family", "n", "label"]).head(_MOST).itertuples())
    if not runs:
        return None
    figure, axes = results.new_figure(3 * len(runs), columns=len(runs), height=0.7)
    for column, run in enumerate(runs):
        losses, overlaps, spectrum = axes[column :: len(runs)]
        steps = np.array(run.curve["epoch"]) + 1
        losses.plot(
            steps, run.curve["train_loss"], "--", color=nth_colour(0), label="training loss"
        )
        losses.plot(steps, run.curve["test_loss"], color=nth_colour(0), label="test loss")
        for index, series in enumerate(np.transpose(run.curve["overlaps"])):
            overlaps.plot(
                steps,
                series,
                color=nth_colour(2 + index),
                label=f"overlap with direction {index + 1}",
            )
        _plot_spectrum(spectrum, run.curve["hessian"])
        theories = results.of("dmft")
        alike = (theories["link"] == run.link) & (theories["noise_var"] == run.noise_var)
        alike &= shared_settings(theories, _MODEL) == run.model
        for theory in theories.loc[
            alike & (theories["n"] / theories["d"] == run.n / run.d), "details"
        ].head(1):
            for ax, name, line in (
                (losses, "loss", "-"),
                (spectrum, "eigenvalue", "-"),
                (spectrum, "edge", ":"),
            ):
                label = "the bulk's edge (DMFT)" if name == "edge" else "DMFT, which never escapes"
                ax.plot(
                    np.arange(len(theory[name])) + 1, theory[name], line, color=ink(), label=label
                )
        set_title(losses, f"{literal(run.link)}, $d$ = {run.d}, $n/d$ = {run.n / run.d:g}")
        overlaps.set_ylim(0, 1.02)
        for ax, name in ((losses, "loss"), (overlaps, "overlap"), (spectrum, "lowest eigenvalues")):
            ax.set(
                ylabel=name,
                xlabel="step $t+1$" if ax is spectrum else "",
                xlim=(0.9, 1.1 * steps[-1]),
            )
            log_axes(ax, "x")
    caption = (
        "One run a column, that of the first seed. The training loss falls at once, and the test loss only when "
        "the overlap rises. The Hessian's bulk is itself negative, so only an aligned eigenvector signals learning."
    )
    return Drawing(figure, "Grokking", caption)


def _plot_spectrum(ax: Axes, hessians: list[dict[str, Any]]) -> None:
    points = pd.concat(map(pd.DataFrame, hessians))
    for aligned, colour, label in (
        (False, "grey", "eigenvalue"),
        (True, nth_colour(1), "its squared overlap $>0.15$"),
    ):
        chosen = points[(points["alignments"] > 0.15) == aligned]
        ax.plot(
            chosen["epoch"] + 1,
            chosen["eigenvalues"],
            "o",
            color=colour,
            markersize=marker_size(0.6 + 0.2 * aligned),
            label=label,
        )


def draw_escape(results: Results) -> Drawing | None:
    families = by_link(results.of("gradient-descent").dropna(subset="squared_overlap"))
    groups = [
        (family.title, name, d, rows)
        for family in families
        for (name, d), rows in family.rows.groupby(["name", "d"], sort=False)
        if rows["delta"].nunique() > 1 and rows["seed"].nunique() > 1
    ]
    if not groups:
        return None
    figure, (ax,) = results.new_figure(1)
    for title, name, d, rows in groups:
        label = f"{name}, {title}, $d$ = {d:,}"
        plot_arrivals(ax, rows, "delta", label, **results.group_style(label))
    ax.set(xlabel="$n/d$", ylabel="steps until the overlap passes 0.5")
    log_axes(ax, "xy")
    caption = "Medians and quartiles over seeds. A run that never escapes counts as infinitely late, and has no bar."
    return Drawing(figure, "Escape time against n/d", caption)
