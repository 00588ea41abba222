"""Recovering an index teacher's directions against n/d, and the threshold of gradient descent."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report import (
    Drawing,
    Panel,
    Results,
    as_typed,
    ink,
    log_axes,
    nth_colour,
    plot_means,
    set_title,
    shades,
)
from evaluation.studies.index import by_link, setting

_CURVES = {"spectral": ":", "gamp": "--", "optimal": "-"}
_THRESHOLDS = {
    "weak": "weak recovery",
    "information": "information-theoretic",
    "algorithmic": "GAMP's threshold",
}
_PUBLISHED = 6.0  # delta_NN for GeLU on noiseless phase retrieval, in arXiv:2602.01434


def draw(results: Results) -> Drawing | None:
    families = by_link(results.rows.dropna(subset="squared_overlap"))
    if not families:
        return None
    figure, axes = results.new_figure(2 * len(families), columns=2)
    marks = []
    for family, left, right in zip(families, axes[::2], axes[1::2], strict=True):
        rows = family.rows.assign(success=(family.rows["squared_overlap"] > 0.25).astype(float))
        for (name, d), part in rows.groupby(["name", "d"], sort=False):
            label = f"{name}, $d$ = {d:,}"
            for ax, column in ((left, "squared_overlap"), (right, "success")):
                plot_means(
                    ax,
                    part,
                    "delta",
                    column,
                    label,
                    linestyle="-" if ax is right else "none",
                    **results.group_style(label),
                )
        thresholds = {}
        for theory in _alike(results.of("overlap-theory"), family)["details"].head(1):
            for name in (name for name in _CURVES if name in theory):
                left.plot(
                    theory["delta"],
                    theory[name],
                    _CURVES[name],
                    color=ink(),
                    label=f"{name} (theory)",
                )
            thresholds = {
                label: theory.get(f"{name}_threshold") for name, label in _THRESHOLDS.items()
            }
        for row in _alike(results.of("descent-threshold"), family).itertuples():
            thresholds[f"{row.name} (DMFT)"] = row.details["limit"]
        thresholds = {label: value for label, value in thresholds.items() if value}
        marks += [
            {"problem": as_typed(family.title), "threshold": as_typed(name), "n/d": f"{at:.3f}"}
            for name, at in thresholds.items()
        ]
        for ax, name in ((left, "squared overlap"), (right, "share of runs that succeed")):
            for label, value in thresholds.items():
                ax.axvline(value, color="grey", zorder=1, label=f"_{label}")
            ends = [*rows["delta"], *thresholds.values()]
            ax.set(
                xlabel="$n/d$",
                ylabel=name,
                xlim=(min(ends) / 1.15, max(ends) * 1.15),
                ylim=(-0.04, 1.04),
            )
            set_title(ax, family.title)
            log_axes(ax, "x")
            ax.grid(False, axis="x")
    caption = (
        "Means over seeds with their standard errors. A run succeeds if its overlap is above 0.5. Grey lines mark the "
        "thresholds in the table. A sampler's point is the mean absolute cosine of its draws, which equals the best "
        "estimator's squared overlap."
    )
    return Drawing(figure, "Recovery against n/d", caption, pd.DataFrame(marks) if marks else None)


def _alike(rows: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    first = panel.rows.iloc[0]
    return rows[(rows["link"] == first["link"]) & (rows["noise_var"] == first["noise_var"])]


def draw_threshold(results: Results) -> Drawing | None:
    rows = results.of("descent-threshold")
    if rows.empty:
        return None
    figure, (left, right) = results.new_figure(2)
    table: list[dict[str, Any]] = []
    for rank, row in enumerate(rows.itertuples()):
        colour = nth_colour(rank)
        mean, se = (np.array(row.details[name], float) for name in ("thresholds", "thresholds_se"))
        left.plot(mean, color=colour, label=rf"{row.name}: $\delta^*(t)$")
        left.fill_between(
            np.arange(mean.size), mean - se, mean + se, color=colour, alpha=0.3, linewidth=0
        )
        if (limit := row.details["limit"]) is not None:
            margin = row.details["limit_uncertainty"]
            label = rf"limit of $\delta^*(t)$, ${limit:.1f}\pm{margin:.1f}$"
            ends = limit - margin, limit + margin
            left.fill_between(
                [0, mean.size - 1], *ends, color=colour, alpha=0.15, linewidth=0, label=label
            )
            table += [
                {"method": as_typed(row.name), "fit": name, "limit": f"{at:.2f}"}
                for name, at in row.details["fits"].items()
            ]
    if (
        (rows["link"] == "phase-retrieval")
        & (rows["noise_var"] == 0)
        & (setting(rows, "activation", "gelu") == "gelu")
    ).any():
        left.axhline(
            _PUBLISHED, color=ink(), linestyle="--", label=r"published $\delta_\mathrm{NN}$"
        )
    left.set(xlabel="step $t$", ylabel="$n/d$ above which there is an outlier")
    _plot_growth(right, rows["details"].iloc[0])
    caption = (
        "Left: the threshold in DMFT, for infinite d. Right: below it, the early outlier still amplifies the overlap "
        "of 1/sqrt(d) that a random start has. At finite d that can be enough to escape."
    )
    return Drawing(
        figure, "The threshold of gradient descent", caption, pd.DataFrame(table) if table else None
    )


def _plot_growth(ax: Axes, found: dict[str, Any]) -> None:
    for delta, growth, colour in zip(
        found["deltas"], found["growth"], shades(len(found["deltas"])), strict=True
    ):
        ax.plot(np.abs(np.array(growth, float)), color=colour, label=f"$n/d$ = {delta:g}")
    ax.set(xlabel="step $t$", ylabel="growth along the teacher", ylim=(0.5, 1000))
    log_axes(ax, "y")
