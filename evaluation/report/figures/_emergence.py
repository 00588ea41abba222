"""Each feature's overlap along one pass, and the n at which it emerges."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report.drawing import (
    Drawing,
    Panel,
    Results,
    ink,
    log_axes,
    mean_slope,
    nth_colour,
    set_title,
    shades,
    spread_out,
    with_curve,
)
from evaluation.report.figures._one_pass import SEEN, widest
from evaluation.report.wording import as_typed

_SHOWN = 8  # features
_FEWEST = 3  # that must emerge in a run for it to have a slope


def draw(results: Results) -> Drawing | None:
    rows = widest(with_curve(results.rows, "n", "overlaps"))
    rows = rows[
        np.array([bool((details or {}).get("readouts")) for details in rows["details"]], bool)
    ]
    if not (families := results.split(rows, "name")):
        return None
    figure, axes = results.new_figure(2 * len(families), columns=2)
    for family, left, right in zip(families, axes[::2], axes[1::2], strict=True):
        _plot_overlaps(left, family.rows.iloc[0]["curve"])
        _plot_times(right, emergence_times(family.rows))
        set_title(left, family.title)
    caption = (
        "Left: the first seed, where a feature's overlap is its largest absolute cosine with a unit. Right: for every "
        "seed, the n from which it stays above 0.7. The exponent of that n in 1/v is a mean over seeds with its 95% "
        "interval. Features that never emerge are left out, which lowers it if they are many."
    )
    return Drawing(
        figure, "Features emerge one by one", caption, pd.DataFrame(map(_exponent, families))
    )


def emergence_times(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each seed and feature, with 1/|v| as `weakness`, and `n`, which is NaN if it never emerged."""
    runs = (
        pd.DataFrame(
            {"seed": seed, "readout": details["readouts"], "n": details["emergence"]}, dtype=float
        )
        for seed, details in zip(rows["seed"], rows["details"], strict=True)
    )
    times = pd.concat(runs).query("readout != 0")
    return times.assign(weakness=1 / times["readout"].abs())


def _plot_overlaps(ax: Axes, curve: dict[str, Any]) -> None:
    overlaps = np.transpose(curve["overlaps"])
    features = spread_out(range(len(overlaps)), _SHOWN)
    for feature, colour in zip(features, shades(len(features)), strict=True):
        ax.plot(curve["n"], overlaps[feature], color=colour, label=f"feature {feature + 1}")
    ax.set(xlabel=SEEN, ylabel="overlap", ylim=(0, 1.03))
    log_axes(ax, "x")


def _plot_times(ax: Axes, times: pd.DataFrame) -> None:
    ax.set(xlabel="$1/v_i$", ylabel="$n$ at which it emerges")
    if (times := times.dropna()).empty:
        return
    ax.plot(
        times["weakness"],
        times["n"],
        "o",
        color=nth_colour(0),
        fillstyle="none",
        label="one feature of one seed",
    )
    ends = np.array([times["weakness"].min(), times["weakness"].max()])
    ax.plot(
        ends,
        ends * (times["n"] / times["weakness"]).median(),
        "--",
        color=ink(),
        label="proportional to $1/v_i$",
    )
    log_axes(ax, "xy")


def _exponent(family: Panel) -> dict[str, Any]:
    times = emergence_times(family.rows)
    runs = [
        run for _, run in times.dropna().groupby("seed") if run["weakness"].nunique() >= _FEWEST
    ]
    slopes = [np.polyfit(np.log(run["weakness"]), np.log(run["n"]), 1)[0] for run in runs]
    emerged = f"{times['n'].count()} of {len(times)}"
    return {"method": as_typed(family.title), "emerged": emerged} | mean_slope(slopes)
