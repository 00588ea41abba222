"""Scaling laws: the error's exponents on each side of n*, and its collapse onto k_c d / n."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evaluation.report.drawing import (
    ERROR,
    SHIFTED,
    THEORY,
    Drawing,
    Panel,
    Results,
    ink,
    log_axes,
    log_slope,
    marker_size,
    mean_slope,
    plot_means,
)
from evaluation.report.figures._errors import plot_errors
from evaluation.report.wording import as_typed


def scaling(results: Results) -> Drawing | None:
    """Draw the error against n with the crossover n*, above a table of exponents."""
    panels = list(map(_chosen_widths, results.families(results.rows.dropna(subset="error"))))
    if not panels:
        return None
    figure, each = results.shareable_panels(panels)
    for ax, panel in each:
        plot_errors(ax, panel, results)
        theory = panel.theory
        if theory and theory["curve"]["n"][0] < theory["n_star"] < theory["curve"]["n"][-1]:
            ax.axvline(theory["n_star"], color=ink(), linestyle=":", label="crossover $n^*$")
    caption = (
        "The oracle width has the lowest mean test error at each n, which no real method could "
        "choose. Exponents are least-squares slopes of log error against log n, with 95% intervals "
        "over seeds. The asymptotic values hold for large k, far from n*; the theory's own slope "
        "over the same n shows how far off that is here."
    )
    table = pd.DataFrame([row for panel in panels if panel.theory for row in _exponents(panel)])
    return Drawing(figure, "Scaling with n", caption + SHIFTED, table)


def collapse(results: Results) -> Drawing | None:
    """Draw the error against the load k_c d / n."""
    rows = results.rows.dropna(subset="error")
    panels = list(map(_chosen_widths, results.families(rows[rows["k_c"].fillna(0) > 0])))
    if not panels:
        return None
    figure, each = results.shareable_panels(panels)
    for ax, panel in each:
        first = panel.rows.iloc[0]
        curve = pd.DataFrame(panel.theory["curve"]).query("k_c > 0")
        load = curve["k_c"] * first["d"] / curve["n"]
        ax.plot(load, curve["total_error"], ".", ms=marker_size(0.6), color=ink(), label=THEORY)
        ends = np.array([load.min(), load.max()])
        label = r"noise variance $\times\,k_c\,d/n$"
        ax.plot(ends, first["noise_var"] * ends, "--", color=ink(), label=label)
        for name, own in panel.rows.groupby("name", sort=False):
            own = own.assign(load=own["k_c"] * own["d"] / own["n"])
            plot_means(ax, own, "load", "error", name, by="n", **results.style(name))
        ax.set(xlabel=r"$k_c\,d/n$", ylabel=ERROR)
        log_axes(ax, "xy")
    caption = (
        "k_c d / n counts the learnable parameters for each sample. Above n* the optimum tends to "
        "the dashed line. Below n* the unlearned features add to it, and its slope is 1 only where "
        "k_c is far below k."
    )
    return Drawing(figure, "Collapse onto k_c d / n", caption)


def _chosen_widths(panel: Panel) -> Panel:
    """Return the panel with only the widths `k`, `k_c` and the best of each scan over widths."""
    parts = []
    for series, rows in panel.rows.groupby("series", sort=False):
        if rows["label"].nunique() < 2:
            parts.append(rows)
            continue
        cells = rows.drop_duplicates("key")
        mean = cells.groupby(["n", "width"])["error"].transform("mean")
        best = cells[mean == mean.groupby(cells["n"]).transform("min")]
        parts.append(rows[rows["width_rule"] != ""])  # the widths that were given as k or k_c
        parts.append(best.assign(name=f"{series}, best width (oracle)"))
    return panel._replace(rows=pd.concat(parts, ignore_index=True))


def _exponents(panel: Panel) -> Iterator[dict[str, Any]]:
    """Yield a row of the table for the theory and for each method, on each side of n*."""
    is_below = panel.rows["n"] < panel.theory["n_star"]
    regimes = {"n < n*": panel.rows[is_below], "n > n*": panel.rows[~is_below]}
    for (regime, rows), asymptotic in zip(regimes.items(), panel.theory["exponents"], strict=True):
        sizes = rows.drop_duplicates("n")
        errors = [panel.theory["points"][str(n)]["total_error"] for n in sizes["n"]]
        optimum = sizes.assign(name=THEORY, error=errors, converged=True, seed=0)
        for name, own in pd.concat([optimum, rows]).groupby("name", sort=False):
            if own["n"].nunique() < 2:
                continue
            doubt = "" if own["converged"].dropna().all() else ", NOT CONVERGED"
            yield {
                **panel.problem_cell,
                "regime": regime,
                "method": as_typed(name) + doubt,
                **fit_exponent(own),
                "asymptotic": np.nan if asymptotic is None else asymptotic,
            }


def fit_exponent(points: pd.DataFrame) -> dict[str, float]:
    """Return the mean over seeds of the error's exponent in n, with its 95% interval."""
    runs = [run for _, run in points[points["error"] > 0].groupby("seed")]
    return mean_slope([log_slope(run["n"], run["error"]) for run in runs if run["n"].nunique() > 1])
