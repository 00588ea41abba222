"""Recovering an index teacher's directions: against n/d, and along gradient descent."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_fl.studies.hard_directions import DescentSettings
from evaluation.report import (
    Drawing,
    Results,
    as_typed,
    ink,
    literal,
    log_axes,
    marker_size,
    nth_colour,
    plot_means,
    set_title,
    shaded,
)
from evaluation.studies.index import by_link, plot_arrivals, setting, shared_settings

_CURVES = {"spectral": ":", "gamp": "--", "optimal": "-"}
_THRESHOLDS = {
    "weak_threshold": "weak recovery",
    "information_threshold": "information-theoretic",
    "algorithmic_threshold": "GAMP's threshold",
}
_PUBLISHED = 6.0  # delta_NN for GeLU on noiseless phase retrieval, in arXiv:2602.01434
_MOST_RUNS = 4  # in `grokking`
_MODEL = {"width": 1, "init": "random", "standardize": False} | vars(DescentSettings())


def recovery(results: Results) -> Drawing | None:
    """Draw the squared overlap and the share of successes against n/d, with the thresholds."""
    panels = by_link(results.rows.dropna(subset="squared_overlap"))
    if not panels:
        return None
    figure, axes = results.new_figure(2 * len(panels), columns=2)
    table = []
    for panel, left, right in zip(panels, axes[::2], axes[1::2], strict=True):
        rows = panel.rows.assign(success=panel.rows["squared_overlap"] > 0.25)
        for (name, d), own in rows.groupby(["name", "d"], sort=False):
            label = f"{name}, $d$ = {d:,}"
            style = results.group_style(label)
            plot_means(left, own, "delta", "squared_overlap", label, linestyle="none", **style)
            plot_means(right, own, "delta", "success", label, linestyle="-", **style)
        first = rows.iloc[0]
        theories = _of_same_labels(results.of("overlap-theory"), first)["details"]
        theory: dict[str, Any] = next(iter(theories), {})
        for name, line in _CURVES.items():
            if name in theory:
                left.plot(
                    theory["delta"], theory[name], line, color=ink(), label=f"{name} (theory)"
                )
        thresholds = {label: theory.get(name, 0) for name, label in _THRESHOLDS.items()}
        for row in _of_same_labels(results.of("descent-threshold"), first).itertuples():
            thresholds[f"{row.name} (DMFT)"] = row.details["limit"]
        thresholds = {label: delta for label, delta in thresholds.items() if delta}
        table += [
            panel.problem_cell | {"threshold": as_typed(label), "n/d": f"{delta:.3f}"}
            for label, delta in thresholds.items()
        ]
        deltas = [*rows["delta"], *thresholds.values()]
        for ax, ylabel in ((left, "squared overlap"), (right, "share of runs that succeed")):
            for label, delta in thresholds.items():
                ax.axvline(delta, color="grey", zorder=1, label=f"_{label}")
            ax.set(xlabel="$n/d$", xlim=(min(deltas) / 1.15, max(deltas) * 1.15))
            ax.set(ylabel=ylabel, ylim=(-0.04, 1.04))
            set_title(ax, panel.title)
            log_axes(ax, "x")
            ax.grid(False, axis="x")
    caption = (
        "Means over seeds with their standard errors. A run succeeds if its overlap is above 0.5. "
        "Grey lines mark the thresholds in the table. A sampler's point is the mean absolute "
        "cosine of its draws, which equals the best estimator's squared overlap."
    )
    return Drawing(figure, "Recovery against n/d", caption, pd.DataFrame(table))


def _of_same_labels(rows: pd.DataFrame, other: Any) -> pd.DataFrame:
    """Return the rows that have the link and the noise of the other row."""
    return rows[(rows["link"] == other.link) & (rows["noise_var"] == other.noise_var)]


def threshold(results: Results) -> Drawing | None:
    """Draw the threshold of gradient descent over time, and the growth below it."""
    rows = results.of("descent-threshold")
    if rows.empty:
        return None
    figure, (left, right) = results.new_figure(2)
    table = []
    for rank, row in enumerate(rows.itertuples()):
        _plot_threshold(left, row.details, row.name, nth_colour(rank))
        if row.details["limit"] is not None:
            table += [
                {"method": as_typed(row.name), "fit": name, "limit": f"{limit:.2f}"}
                for name, limit in row.details["fits"].items()
            ]
    is_published_problem = (rows["link"] == "phase-retrieval") & (rows["noise_var"] == 0)
    if (is_published_problem & (setting(rows, "activation", "gelu") == "gelu")).any():
        left.axhline(_PUBLISHED, color=ink(), ls="--", label=r"published $\delta_\mathrm{NN}$")
    left.set(xlabel="step $t$", ylabel="$n/d$ above which there is an outlier")

    first = rows["details"].iloc[0]
    for (delta, growth), colour in shaded(zip(first["deltas"], first["growth"], strict=True)):
        right.plot(np.abs(np.array(growth, float)), color=colour, label=f"$n/d$ = {delta:g}")
    right.set(xlabel="step $t$", ylabel="growth along the teacher", ylim=(0.5, 1000))
    log_axes(right, "y")
    caption = (
        "Left: the threshold in DMFT, for infinite d. Right: below it, the early outlier still "
        "amplifies the overlap of 1/sqrt(d) that a random start has. At finite d that can be "
        "enough to escape."
    )
    return Drawing(figure, "The threshold of gradient descent", caption, pd.DataFrame(table))


def _plot_threshold(ax: Axes, found: dict[str, Any], name: str, colour: Any) -> None:
    mean = np.array(found["thresholds"], float)
    se = np.array(found["thresholds_se"], float)
    steps = np.arange(mean.size)
    band = {"color": colour, "linewidth": 0}
    ax.plot(steps, mean, color=colour, label=rf"{name}: $\delta^*(t)$")
    ax.fill_between(steps, mean - se, mean + se, alpha=0.3, **band)
    limit = found["limit"]
    if limit is not None:
        margin = found["limit_uncertainty"]
        label = rf"limit of $\delta^*(t)$, ${limit:.1f}\pm{margin:.1f}$"
        ax.fill_between(
            steps[[0, -1]], limit - margin, limit + margin, alpha=0.15, label=label, **band
        )


def grokking(results: Results) -> Drawing | None:
    """Draw the losses, the overlaps and the Hessian of a few runs over time, one in each column."""
    rows = results.of("gradient-descent").dropna(subset=["curve", "squared_overlap"])
    rows = rows.loc[[bool(curve["hessian"]) for curve in rows["curve"]]]
    rows = rows.assign(model=shared_settings(rows, _MODEL))
    runs = list(rows.drop_duplicates(["family", "n", "label"]).head(_MOST_RUNS).itertuples())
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
        for index, overlap in enumerate(np.transpose(run.curve["overlaps"]), 1):
            label = f"overlap with direction {index}"
            overlaps.plot(steps, overlap, color=nth_colour(1 + index), label=label)
        _plot_spectrum(spectrum, run.curve["hessian"])
        theory = _dmft_of(run, results)
        if theory:
            for ax, name, line, label in (
                (losses, "loss", "-", "DMFT, which never escapes"),
                (spectrum, "eigenvalue", "-", "DMFT, which never escapes"),
                (spectrum, "edge", ":", "the bulk's edge (DMFT)"),
            ):
                times = np.arange(len(theory[name])) + 1
                ax.plot(times, theory[name], line, color=ink(), label=label)
        set_title(losses, f"{literal(run.link)}, $d$ = {run.d}, $n/d$ = {run.n / run.d:g}")
        losses.set(ylabel="loss")
        overlaps.set(ylabel="overlap", ylim=(0, 1.02))
        spectrum.set(ylabel="lowest eigenvalues", xlabel="step $t+1$")
        for ax in (losses, overlaps, spectrum):
            ax.set_xlim(0.9, 1.1 * steps[-1])
            log_axes(ax, "x")
    caption = (
        "One run a column, that of the first seed. The training loss falls at once, and the test "
        "loss only when the overlap rises. The Hessian's bulk is itself negative, so only an "
        "aligned eigenvector signals learning."
    )
    return Drawing(figure, "Grokking", caption)


def _dmft_of(run: Any, results: Results) -> dict[str, Any] | None:
    """Return the prediction for the problem and the settings of a run, if there is one."""
    rows = _of_same_labels(results.of("dmft"), run)
    has_same_delta = rows["n"] / rows["d"] == run.n / run.d
    has_same_model = shared_settings(rows, _MODEL) == run.model
    return next(iter(rows.loc[has_same_delta & has_same_model, "details"]), None)


def _plot_spectrum(ax: Axes, hessians: list[dict[str, Any]]) -> None:
    points = pd.concat(map(pd.DataFrame, hessians))
    is_aligned = points["alignments"] > 0.15
    for chosen, colour, size, label in (
        (points[~is_aligned], "grey", 0.6, "eigenvalue"),
        (points[is_aligned], nth_colour(1), 0.8, "its squared overlap $>0.15$"),
    ):
        steps = chosen["epoch"] + 1
        ax.plot(steps, chosen["eigenvalues"], "o", color=colour, ms=marker_size(size), label=label)


def escape(results: Results) -> Drawing | None:
    """Draw the steps that gradient descent takes to escape, against n/d."""
    curves = {
        f"{name}, {panel.title}, $d$ = {d:,}": rows
        for panel in by_link(results.of("gradient-descent").dropna(subset="squared_overlap"))
        for (name, d), rows in panel.rows.groupby(["name", "d"], sort=False)
        if rows["delta"].nunique() > 1 and rows["seed"].nunique() > 1
    }
    if not curves:
        return None
    figure, (ax,) = results.new_figure(1)
    for label, rows in curves.items():
        plot_arrivals(ax, rows, "delta", label, **results.group_style(label))
    ax.set(xlabel="$n/d$", ylabel="steps until the overlap passes 0.5")
    log_axes(ax, "xy")
    caption = (
        "Medians and quartiles over seeds. A run that never escapes counts as infinitely late, and "
        "has no bar."
    )
    return Drawing(figure, "Escape time against n/d", caption)
