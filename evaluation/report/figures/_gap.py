"""The figures of the gap between an algorithm and the optimum: its causes, and where it is wide."""

import json
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize

from evaluation.report.drawing import (
    SAMPLES,
    SHIFTED,
    Drawing,
    Results,
    ink,
    log_axes,
    luminance,
    nth_colour,
    nth_style,
    plot_means,
    plot_methods,
    set_title,
    size_axis,
)
from evaluation.report.summary import INSTANCE, means_over_seeds
from evaluation.report.wording import optimum_name, problem_title, varying_columns, wrapped
from evaluation.store import Role

_CAUSES = {
    "excess_missed": "missed features",
    "excess_estimation": "estimation",
    "excess_spurious": "spurious units",
}
_MOST_SPLIT = 16  # methods in `error-split`
_NAME_LETTERS = 24  # in a line of a method's name there
_BAR = 0.27  # the thickness of a bar
_GAP_PARTS = {"gap_specialisation": "failing to specialise", "gap_rest": "the rest"}
_MOST_MAPPED = 7  # methods in `gap-map`
_MOST_LABELLED = 150  # cells of a heat map that have room for their numbers
_MAP_AXES = {"d": "dimension $d$", "k": "teacher width $k$", "noise_var": "noise variance"}


def error_split(results: Results) -> Drawing | None:
    """Draw bars for the three causes of each method's excess error, at the largest n."""
    rows = results.rows.dropna(subset="excess_missed")
    algorithms = rows[rows["role"] == Role.ALGORITHM]  # the others have next to no excess
    panels = results.families(algorithms if len(algorithms) else rows)
    if not panels:
        return None
    # Each method needs room for three bars, and for its name.
    names = [panel.rows["name"].unique() for panel in panels]
    methods = min(_MOST_SPLIT, max(map(len, names)))
    lines = max(wrapped(name, _NAME_LETTERS).count("\n") + 2 for own in names for name in own)
    figure, each = results.panels(panels, columns=2, height=0.3 + 0.05 * methods * max(3, lines))
    for ax, panel in each:
        _plot_causes(ax, panel.rows[panel.rows["n"] == panel.rows["n"].max()])
    caption = (
        "What a method loses beyond the optimum to features that it misses, to imprecise fits of "
        "those that it finds, and to units that hold no feature. The three sum to the ratio less "
        "1. A linear model can find the strongest feature's direction, but not fit it. The axis is "
        "linear up to 1 and logarithmic beyond."
    )
    return Drawing(figure, "Excess error by cause", caption)


def _plot_causes(ax: Axes, rows: pd.DataFrame) -> None:
    means = means_over_seeds(rows, ["name"], ["reference_error", *_CAUSES]).head(_MOST_SPLIT)
    places = np.arange(len(means))
    for rank, (cause, label) in enumerate(_CAUSES.items()):
        excess = means[cause] / means["reference_error"]
        bars = ax.barh(
            places + (rank - 1) * _BAR, excess, _BAR, color=nth_colour(rank), label=label
        )
        texts = [f"{value:z,.{2 if abs(value) < 10 else 0}f}" for value in excess]
        ax.bar_label(bars, texts, padding=2, fontsize="x-small")
    names = [
        wrapped(name, _NAME_LETTERS) + ("\nnot converged" if unconverged else "")
        for name, unconverged in means["unconverged"].items()
    ]
    ax.set_yticks(places, names, fontsize="small")
    ax.invert_yaxis()
    ax.axvline(0, color=ink())
    ax.set_xscale("symlog", linthresh=1)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)  # for the values
    ax.xaxis.set_major_formatter("{x:g}")
    quantity = r"$(e-e_\mathrm{opt})/e_\mathrm{opt}$"
    ax.set_xlabel(f"{quantity} at $n$ = {rows['n'].iloc[0]:,}\n(optimum: {optimum_name(rows)})")


def specialisation(results: Results) -> Drawing | None:
    """Draw how much of each method's gap to the optimum only finding features could close."""
    rows = results.rows.dropna(subset="gap_rest")
    rows = rows[rows["start"].isna() & (rows["role"] == Role.ALGORITHM)]
    rows = rows.assign(**{part: rows[part] / rows["reference_error"] for part in _GAP_PARTS})
    panels = results.split(rows, "name")
    if not panels:
        return None
    figure, each = results.panels(panels)
    for ax, panel in each:
        for rank, (part, label) in enumerate(_GAP_PARTS.items()):
            plot_means(ax, panel.rows, "n", part, label, **nth_style(rank))
        ax.set(xlabel=SAMPLES, ylabel=r"parts of $(e-e_\mathrm{opt})/e_\mathrm{opt}$")
        size_axis(ax, panel.rows["n"])
    caption = (
        "The part of a method's gap that lies below the universal error can only be closed by "
        "finding features, or finding them better. The rest could be closed without finding any. "
        "The two sum to the ratio less 1."
    )
    return Drawing(figure, "The gap to the optimum, split at the universal error", caption)


def optimisers(results: Results) -> Drawing | None:
    """Draw each optimiser's ratio and features, against samples and against passes."""
    rows = results.rows.dropna(subset=["ratio", "features_found"])
    epochs = [json.loads(settings).get("epochs") for settings in rows["settings"]]
    rows = rows.assign(
        epochs=pd.to_numeric(epochs, errors="coerce"),
        name=[re.sub(r",? \S*epochs ?= ?[\d,]*\d", "", name) for name in rows["name"]],
    )
    panels = results.families(rows.dropna(subset="epochs"))
    if not panels:
        return None
    figure, axes = results.new_figure(4 * len(panels), columns=2, height=0.85)
    # These names are in no other figure, so they can have the first colours.
    styles = {name: nth_style(rank) for rank, name in enumerate(rows["name"].unique())}
    free_axes = iter(axes)
    for title, rows, theory in panels:
        n = rows["n"].max()
        longest = rows[rows["epochs"] == rows.groupby("name")["epochs"].transform("max")]
        for x, shown, xlabel in (
            ("n", longest, SAMPLES),
            ("epochs", rows[rows["n"] == n], f"passes over the data, at $n$ = {n:,}"),
        ):
            ax = next(free_axes)
            set_title(ax, title)
            plot_methods(ax, shown, "ratio", styles.__getitem__, x)
            ax.set(xlabel=xlabel, ylabel=f"error / optimum ({optimum_name(rows)})")
            log_axes(ax, "y")

            ax = next(free_axes)
            set_title(ax, title)
            plot_methods(ax, shown, "features_found", styles.__getitem__, x, log=False)
            ax.set(xlabel=xlabel, ylabel="features found")
            if theory:
                k_c = shown.groupby(x)["k_c"].first().astype(float)
                ax.plot(k_c, ":_", color=ink(), label="$k_c$ (theory)")
    caption = (
        "Means over seeds with their standard errors. Against samples, each method has its most "
        "epochs. Against passes, each point is a whole run with its own schedule. A tuned run "
        "takes six times as many, or more."
    )
    return Drawing(figure, "Optimisers, against samples and compute", caption + SHIFTED)


class _HeatMap(NamedTuple):
    title: str
    rows: pd.DataFrame
    column: str
    norm: Normalize
    digits: str  # the format of a cell's number
    colours: str = "viridis"


def gap_map(results: Results) -> Drawing | None:
    """Draw heat maps of the optimum and of each method, over the problems and n."""
    rows = results.rows.dropna(subset="error")
    if rows[["ratio", "features_found"]].isna().all(axis=None):
        return None
    places, ylabel = _places(rows)
    rows = rows.assign(place=places)
    counts = Normalize(0, rows["k"].max())
    ratios = LogNorm(1, np.nanmax([2, rows["ratio"].max()]))
    instances = rows.drop_duplicates(INSTANCE).assign(converged=True)
    title = f"optimal error ({optimum_name(rows)})"
    maps = [
        _HeatMap("$k_c$ (theory)", instances, "k_c", counts, ".0f"),
        _HeatMap(title, instances, "reference_error", LogNorm(), ".2g", "cividis"),
    ]
    tap = rows[rows["role"] == Role.TAP]
    if len(tap):
        tap = tap.assign(excess=tap["k_c_mean"] - tap["k_c"].astype(float))
        maps += [
            _HeatMap("$k_c$ (TAP, mean count)", tap, "k_c_mean", counts, ".1f"),
            _HeatMap("$k_c$: TAP less theory", tap, "excess", CenteredNorm(), "+z.1f", "RdBu_r"),
        ]
    methods = list(rows[~rows["role"].isin([Role.TAP, Role.THEORY])].groupby("name", sort=False))
    for name, own in methods[:_MOST_MAPPED]:
        title = f"error / optimum ({optimum_name(own)}): {name}"
        maps += [
            _HeatMap(f"features found: {name}", own, "features_found", counts, ".1f"),
            _HeatMap(title, own, "ratio", ratios, ".2f", "magma_r"),
        ]
    figure, axes = results.new_figure(len(maps), columns=2, height=0.75)
    for ax, heat_map in zip(axes, maps, strict=True):
        set_title(ax, heat_map.title)
        ax.set(xlabel=SAMPLES, ylabel=ylabel)
        if heat_map.rows[heat_map.column].notna().any():
            _plot_heat_map(ax, heat_map)
    caption = (
        "Means over seeds. A cell marked x holds a run that did not converge, and one marked * "
        "lacks a seed."
    )
    if len(methods) > _MOST_MAPPED:
        caption += f" Only the first {_MOST_MAPPED} methods are shown."
    return Drawing(figure, "Optimal against algorithmic", caption)


def _places(rows: pd.DataFrame) -> tuple[Any, str]:
    """Return each row's place on a heat map's y axis, and the label of that axis."""
    varying = varying_columns(rows) or ["readout"]
    if varying == ["readout"] and rows["readout"].str.startswith("power:").all():
        return rows["readout"].str.removeprefix("power:").astype(float), r"readout exponent $\beta$"
    if len(varying) == 1 and varying[0] in _MAP_AXES:
        return rows[varying[0]], _MAP_AXES[varying[0]]
    return [problem_title(row, varying) for _, row in rows[varying].iterrows()], ""


def _plot_heat_map(ax: Axes, heat_map: _HeatMap) -> None:
    column = heat_map.column
    summary = means_over_seeds(heat_map.rows, ["place", "n"], [column]).sort_index()
    means = summary[column].unstack()
    image = ax.imshow(means, heat_map.colours, heat_map.norm, origin="lower", aspect="auto")
    is_crowded = len(means.columns) > 6
    sizes = [f"{n:,}" for n in means.columns]
    ax.set_xticks(range(len(sizes)), sizes, fontsize="small", rotation=45 if is_crowded else 0)
    ax.set_yticks(range(len(means)), map(str, means.index), fontsize="small")
    ax.grid(False)
    if means.size > _MOST_LABELLED:
        return
    is_dark = luminance(image.to_rgba(means.to_numpy())[..., :3]) < 0.5
    seeds = heat_map.rows["seed"].nunique()
    for (place, n), cell in summary.dropna(subset=column).iterrows():
        x = means.columns.get_loc(n)
        y = means.index.get_loc(place)
        text = format(cell[column], heat_map.digits)
        text += " x" if cell["unconverged"] else ""
        text += "*" if cell[f"{column}_count"] < seeds else ""
        size = "xx-small" if is_crowded else "small"
        colour = "white" if is_dark[y, x] else "black"
        ax.text(x, y, text, ha="center", va="center", fontsize=size, color=colour)
