"""Each feature's overlap."""

import numpy as np
import pandas as pd

from evaluation.report._canvas import Drawing, add_legend, cross_out, panels, shades, spread_out
from evaluation.report._results import Results


def draw(results: Results) -> Drawing | None:
    families = results.split(results.rows.dropna(subset="overlaps"), "name")
    if not families:
        return None
    figure, each = panels(families)
    sizes = spread_out((n for family in families for n in family.rows["n"]), 6)
    for ax, family in each:
        for n, colour in zip(sizes, shades(len(sizes)), strict=True):
            rows = family.rows[family.rows["n"] == n]
            if rows.empty:
                continue
            overlaps = pd.DataFrame(rows["overlaps"].tolist()).rename(columns=lambda index: index + 1)
            mean, se = overlaps.mean(), overlaps.sem().fillna(0)
            unconverged = not rows["converged"].all()
            marker = "x" if unconverged else "o"
            ax.errorbar(mean.index, mean, se, fmt=marker, color=colour, markersize=3.5, linewidth=0.7)
            ax.plot([], [], "o-", color=colour, markersize=3.5, label=f"n = {n:,}")
            if unconverged:
                cross_out(ax, pd.Series([np.nan]))  # for the legend
            if family.theory:
                predicted = family.theory["points"][str(n)]["overlaps"]
                ax.step(np.arange(len(predicted)) + 1, predicted, where="mid", color=colour, linewidth=1)
        ax.set(xlabel="feature, by decreasing readout", ylabel="overlap")
    add_legend(figure)
    caption = "Points: the mean cosine between a draw's row and the teacher's. Lines: the theory."
    return Drawing(figure, "Overlaps by feature", caption)
