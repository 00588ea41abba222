"""Each feature's overlap."""

import json
from typing import Any

import numpy as np
import pandas as pd

from evaluation.report.drawing import Drawing, Results, cross_out, marker_size, shades, spread_out
from evaluation.store import start_named


def draw(results: Results) -> Drawing | None:
    rows = results.rows[results.rows["link"] == ""]
    rows = rows.assign(matched=np.array([_is_permuted(row) for row in rows.itertuples()], bool))
    rows = rows.assign(
        shown=rows["overlaps"].where(~rows["matched"], rows["matched_overlaps"])
    ).dropna(subset="shown")
    if not (families := results.split(rows, "name")):
        return None
    figure, each = results.panels(families)
    sizes = spread_out((n for family in families for n in family.rows["n"]), 6)
    for ax, family in each:
        matched = family.rows["matched"].any()
        is_estimate = matched and family.rows["start"].isna().all()
        for n, colour in zip(sizes, shades(len(sizes)), strict=True):
            if (runs := family.rows[family.rows["n"] == n]).empty:
                continue
            overlaps = pd.DataFrame(runs["shown"].tolist()).rename(columns=lambda index: index + 1)
            mean, se, label = overlaps.mean(), overlaps.sem().fillna(0), f"$n$ = {n:,}"
            unconverged = not runs["converged"].all()
            style: dict[str, Any] = {
                "color": colour,
                "markersize": marker_size(0.7),
                "fillstyle": "none",
            }
            ax.errorbar(
                mean.index, mean, se, fmt="x" if unconverged else "o", label=f"_{label}", **style
            )
            ax.plot([], [], "o-", label=label, **style)
            if unconverged:
                cross_out(ax, pd.Series([np.nan]))  # for the legend
            if family.theory:
                # A draw has the overlap q, and the posterior mean, which is the best estimate, has its square root.
                predicted = np.array(family.theory["points"][str(n)]["overlaps"]) ** (
                    0.5 if is_estimate else 1
                )
                ax.step(
                    np.arange(predicted.size) + 1,
                    predicted,
                    where="mid",
                    color=colour,
                    label=f"_{label} (theory)",
                )
        ax.set(xlabel="feature $i$", ylabel="matched overlap" if matched else "overlap $q_i$")
        ax.locator_params("x", integer=True)
        ax.update_datalim([(1, 0), (1, 1)])
    caption = (
        "Features are in order of decreasing readout. Points are the mean cosine between a row and the teacher's, and "
        "lines are the theory."
    )
    if any(family.rows["matched"].any() for family in families):
        caption += (
            " Where rows come in any order, each is first matched to a feature, which lifts unlearned features above 0"
            " by chance. An estimator is set against the square root of the theory's overlap, the best possible."
        )
    return Drawing(figure, "Overlaps by feature", caption)


def _is_permuted(row: Any) -> bool:
    """Whether row i need not belong to feature i. Chains that allow for the states already follow each feature."""
    start = start_named(row.start)
    if start is None:
        return not isinstance(row.overlaps, list)
    return row.start == "random" or (
        not start.covers_states and bool(json.loads(row.settings).get("swaps"))
    )
