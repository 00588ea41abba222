"""Where each method's error comes from."""

from typing import Any

import numpy as np

from evaluation.report.drawing import Drawing, Results, ink, nth_colour
from evaluation.report.wording import optimum_name, wrapped

_MOST = 16  # methods shown
_LETTERS = 24  # in a line of a method's name
_VALUES: Any = {"padding": 2, "fontsize": "x-small"}
_PARTS = {"missed": "missed features", "estimation": "estimation", "spurious": "spurious units"}


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="excess_missed")
    algorithms = rows[
        rows["optimum_kind"].isna()
    ]  # a measurement of the optimum has next to no excess
    families = results.families(algorithms if len(algorithms) else rows)
    if not families:
        return None
    # Each method needs room for three bars, and for its name.
    methods = min(_MOST, max(family.rows["name"].nunique() for family in families))
    lines = max(
        wrapped(name, _LETTERS).count("\n") + 2
        for family in families
        for name in family.rows["name"].unique()
    )
    figure, each = results.panels(families, columns=2, height=0.3 + 0.05 * methods * max(3, lines))
    for ax, family in each:
        n = family.rows["n"].max()
        grouped = family.rows[family.rows["n"] == n].groupby("name", sort=False)
        means = (
            grouped[["reference_error", *(f"excess_{part}" for part in _PARTS)]].mean().head(_MOST)
        )
        places = np.arange(len(means))
        for rank, (part, label) in enumerate(_PARTS.items()):
            excess = means[f"excess_{part}"] / means["reference_error"]
            bars = ax.barh(
                places + (rank - 1) * 0.27, excess, 0.27, color=nth_colour(rank), label=label
            )
            ax.bar_label(
                bars, [f"{value:z,.{2 if abs(value) < 10 else 0}f}" for value in excess], **_VALUES
            )
        marks = grouped["converged"].min().eq(False).fillna(False)
        names = [
            wrapped(name, _LETTERS) + ("\nnot converged" if marks[name] else "")
            for name in means.index
        ]
        ax.set_yticks(places, names, fontsize="small")
        ax.axvline(0, color=ink())
        ax.set_xscale("symlog", linthresh=1)
        ax.use_sticky_edges = False
        ax.margins(x=0.15)  # for the values
        ax.xaxis.set_major_formatter("{x:g}")
        optimum = optimum_name(family.rows[family.rows["n"] == n])
        ax.set(
            xlabel=rf"$(e-e_\mathrm{{opt}})/e_\mathrm{{opt}}$ at $n$ = {n:,}"
            + f"\n(optimum: {optimum})"
        )
        ax.invert_yaxis()
    caption = (
        "What a method loses beyond the optimum to features that it misses, to imprecise fits of those that it finds, "
        "and to units that hold no feature. The three sum to the ratio less 1. A linear model can find the strongest "
        "feature's direction, but not fit it. The axis is linear up to 1 and logarithmic beyond."
    )
    return Drawing(figure, "Excess error by cause", caption)
