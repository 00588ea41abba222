"""Where each method's error comes from."""

import numpy as np

from evaluation.report._canvas import Drawing, add_legend, panels
from evaluation.report._results import COLOURS, Results, optimum_name

_PARTS = {"missed": "missed features", "estimation": "estimation", "spurious": "spurious units"}


def draw(results: Results) -> Drawing | None:
    families = results.families(results.rows.dropna(subset="excess_missed"))
    if not families:
        return None
    figure, each = panels(families)
    for ax, family in each:
        n = family.rows["n"].max()
        grouped = family.rows[family.rows["n"] == n].groupby("name", sort=False)
        means = grouped[["reference_error", *(f"excess_{part}" for part in _PARTS)]].mean().head(16)
        places = np.arange(len(means))
        for rank, (part, label) in enumerate(_PARTS.items()):
            excess = means[f"excess_{part}"] / means["reference_error"]
            ax.barh(places + (rank - 1) * 0.27, excess, 0.27, color=COLOURS[rank], label=label)
        marks = grouped["converged"].min().eq(False).fillna(False)
        names = [name.replace(" (", "\n(") + ("\nnot converged" if marks[name] else "") for name in means.index]
        ax.set_yticks(places, names, fontsize=8)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_xscale("symlog", linthresh=1)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set(xlabel=f"excess error / optimum ({optimum_name(family.rows[family.rows['n'] == n])}), at n = {n:,}")
        ax.invert_yaxis()
    add_legend(figure)
    caption = (
        "What a method loses beyond the optimum to features that it misses, to imprecise fits of those that it finds, "
        "and to units that hold no feature. The three sum to the ratio less 1. A linear model can find the strongest "
        "feature's direction, but not fit it. The axis is linear up to 1 and logarithmic beyond."
    )
    return Drawing(figure, "Excess error by cause", caption)
