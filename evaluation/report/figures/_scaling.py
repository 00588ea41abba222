"""Scaling laws: the error's exponents on each side of n*, and its collapse onto k_c d / n."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from evaluation.report.drawing import (
    ERROR,
    SHIFTED,
    Drawing,
    Panel,
    Results,
    ink,
    log_axes,
    marker_size,
    plot_means,
)
from evaluation.report.figures._error import plot_errors
from evaluation.report.wording import as_typed


def draw(results: Results) -> Drawing | None:
    families = [
        _summarised(family) for family in results.families(results.rows.dropna(subset="error"))
    ]
    if not families:
        return None
    figure, each = results.shareable_panels(families)
    for ax, family in each:
        plot_errors(ax, family, results)
        if (
            family.theory
            and family.theory["curve"]["n"][0]
            < family.theory["n_star"]
            < family.theory["curve"]["n"][-1]
        ):
            ax.axvline(family.theory["n_star"], color=ink(), linestyle=":", label="crossover $n^*$")
    caption = (
        "The oracle width has the lowest mean test error at each n, which no real method could choose. Exponents "
        "are least-squares slopes of log error against log n, with 95% intervals over seeds. The asymptotic values "
        "hold for large k, far from n*; the theory's own slope over the same n shows how far off that is here."
    )
    table = pd.DataFrame([row for family in families for row in _exponents(family)])
    return Drawing(figure, "Scaling with n", caption + SHIFTED, table if len(table) else None)


def draw_collapse(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="error")
    families = [_summarised(family) for family in results.families(rows[rows["k_c"].fillna(0) > 0])]
    if not families:
        return None
    figure, each = results.shareable_panels(families)
    for ax, family in each:
        assert family.theory
        first, curve = family.rows.iloc[0], pd.DataFrame(family.theory["curve"]).query("k_c > 0")
        load = curve["k_c"] * first["d"] / curve["n"]
        ax.plot(
            load,
            curve["total_error"],
            ".",
            markersize=marker_size(0.6),
            color=ink(),
            label="Bayes-optimal (theory)",
        )
        ends = np.array([load.min(), load.max()])
        ax.plot(
            ends,
            first["noise_var"] * ends,
            "--",
            color=ink(),
            label=r"noise variance $\times\,k_c\,d/n$",
        )
        for name, rows in family.rows.groupby("name", sort=False):
            rows = rows.assign(load=rows["k_c"] * rows["d"] / rows["n"])
            plot_means(ax, rows, "load", "error", str(name), by="n", **results.style(str(name)))
        ax.set(xlabel=r"$k_c\,d/n$", ylabel=ERROR)
        log_axes(ax, "xy")
    caption = (
        "k_c d / n counts the learnable parameters for each sample. Above n* the optimum tends to the dashed line. "
        "Below n* the unlearned features add to it, and its slope is 1 only where k_c is far below k."
    )
    return Drawing(figure, "Collapse onto k_c d / n", caption)


def _summarised(family: Panel) -> Panel:
    """A scan over widths becomes its widths `k` and `k_c` and its oracle."""
    parts = []
    for series, rows in family.rows.groupby("series", sort=False):
        if rows["label"].nunique() < 2:
            parts.append(rows)
            continue
        unique = rows.drop_duplicates("key")
        mean = unique.groupby(["n", "width"])["error"].transform("mean")
        best = unique[mean == mean.groupby(unique["n"]).transform("min")]
        parts += [
            rows[rows["width_rule"] != ""],
            best.assign(name=f"{series}, best width (oracle)"),
        ]
    return family._replace(rows=pd.concat(parts))


def _exponents(family: Panel) -> Iterator[dict[str, Any]]:
    if not family.theory:
        return
    points = family.theory["points"]
    below = family.rows["n"] < family.theory["n_star"]
    regimes = zip(("n < n*", "n > n*"), (below, ~below), family.theory["exponents"], strict=True)
    for regime, chosen, asymptotic in regimes:
        rows = family.rows[chosen]
        optimum = rows.drop_duplicates("n").assign(
            name="Bayes-optimal (theory)",
            error=lambda row: [points[str(n)]["total_error"] for n in row["n"]],
            converged=True,
            seed=0,
        )
        for name, part in pd.concat([optimum, rows]).groupby("name", sort=False):
            if part["n"].nunique() > 1:
                slope, margin = fit_exponent(part)
                yield ({"problem": as_typed(family.title)} if family.title else {}) | {
                    "regime": regime,
                    "method": as_typed(str(name))
                    + ("" if part["converged"].dropna().all() else ", NOT CONVERGED"),
                    "exponent": slope,
                    "95% low": slope - margin,
                    "95% high": slope + margin,
                    "asymptotic": np.nan if asymptotic is None else asymptotic,
                }


def fit_exponent(points: pd.DataFrame) -> tuple[float, float]:
    """The mean slope and half its 95% interval. One seed's points share data, so each seed gives one slope."""
    points = points[points["error"] > 0]
    runs = [run for _, run in points.groupby("seed") if run["n"].nunique() > 1]
    slopes = pd.Series(
        [np.polyfit(np.log(run["n"]), np.log(run["error"]), 1)[0] for run in runs], dtype=float
    )
    return float(slopes.mean()), float(slopes.sem() * stats.t.ppf(0.975, len(slopes) - 1))
