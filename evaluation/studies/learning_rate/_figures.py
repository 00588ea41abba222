"""The samples that spherical SGD needs, against its trial rate and against d."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report import Drawing, Results, ink, literal, log_axes, log_slope
from evaluation.studies.index import arrival, detail, plot_arrivals

_SAMPLES = "samples to an overlap of 0.5"
_CAPTION = (
    "Medians and quartiles over seeds; a run that never arrives counts as infinitely late, and an "
    "infinite quartile has no bar. Dashed: the prediction from the drift alone. Every run starts "
    "at an overlap of d^(-1/2) with the teacher."
)


def by_rate(results: Results) -> Drawing | None:
    """Draw the samples against the trial rate, for the learning rate `scaled`."""
    rows = _runs(results, "scaled")
    if not (rows["trial_rate"] > 0).any():
        return None
    figure, (ax,) = results.new_figure(1)
    real = rows[~rows["control"]]
    is_online = real["trial_rate"] == 0
    for (link, d, rule), runs in real[~is_online].groupby(["link", "d", "rule"], sort=False):
        style = results.group_style(rule)
        _plot_rule(ax, runs, "trial_rate", f"{rule}, {literal(link)}, $d$ = {d}", style)
        crossover = runs["crossover"].iloc[0]
        if np.isfinite(crossover):
            label = f"predicted crossover, {crossover:.2g}"
            ax.axvline(crossover, color=style["color"], linestyle=":", label=label)
    for (link, d), runs in real[is_online].groupby(["link", "d"], sort=False):
        median = arrival(runs["first_hit"])
        if np.isfinite(median):
            ax.axhline(median, color=ink(), label=f"online, {literal(link)}, $d$ = {d}")
    ax.set_yscale("log")
    if rows["first_hit"].notna().any():  # the prediction falls far below at large rates
        ax.set_ylim(rows["first_hit"].min() / 2, rows["first_hit"].max() * 1.5)
    ax.set(xlabel=r"trial rate: $\eta$ for alternating, $\eta\,d$ for reuse", ylabel=_SAMPLES)
    log_axes(ax, "xy")
    caption = (
        f"{_CAPTION} The step grows with the rate, and at large rates the overlap hits 0.5 without "
        "staying there."
    )
    table = _table(rows, ["link", "d", "rule", "trial_rate"])
    return Drawing(figure, "Samples against the learning rate", caption, table)


def by_dimension(results: Results) -> Drawing | None:
    """Draw the samples against d, for the learning rate `matched`."""
    rows = _runs(results, "matched")
    if rows["d"].nunique() < 2:
        return None
    figure, (ax,) = results.new_figure(1)
    real = rows[~rows["control"]]
    for (link, rule, rate), runs in real.groupby(["link", "rule", "trial_rate"], sort=False):
        label = f"{rule}, trial rate {rate:g}, {literal(link)}"
        medians = runs["first_hit"].astype(float).groupby(runs["d"]).agg(arrival).loc[np.isfinite]
        if len(medians) > 1:
            label += f": slope {log_slope(medians.index, medians):.1f}"
        _plot_rule(ax, runs, "d", label, results.group_style(rule))
    ax.set(xlabel="dimension $d$", ylabel=_SAMPLES)
    log_axes(ax, "xy")
    caption = f"{_CAPTION} Each rule has the step that matches its own noise."
    table = _table(rows, ["link", "rule", "trial_rate", "d"])
    return Drawing(figure, "Samples against the dimension", caption, table)


def _runs(results: Results, learning_rate: str) -> pd.DataFrame:
    """Return the runs with this rule for the learning rate, with their details as columns."""
    rows = results.of("first-hit")
    names = ("rule", "trial_rate", "control", "samples", "crossover")
    rows = rows.assign(**{name: detail(rows, name) for name in names})
    rows["link"] = [
        f"{row.link}, noise {row.noise_var:g}" if row.noise_var else row.link
        for row in rows.itertuples()
    ]
    rows = rows[detail(rows, "learning_rate_setting") == learning_rate]
    return rows.astype({"samples": float, "crossover": float, "control": bool})


def _plot_rule(ax: Axes, runs: pd.DataFrame, x: str, label: str, style: dict[str, Any]) -> None:
    """Draw the samples that one rule took, and those that were predicted for it."""
    plot_arrivals(ax, runs, x, label, **style)
    predicted = runs.groupby(x)["samples"].first()
    ax.plot(predicted, "--", color=style["color"], label=f"_{runs['rule'].iloc[0]}, predicted")


def _table(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    lines = []
    for (*values, is_control), runs in rows.groupby([*keys, "control"]):
        median = arrival(runs["first_hit"])
        predicted = runs["samples"].fillna(np.inf).iloc[0]
        final = runs["squared_overlap"].dropna() ** 0.5
        texts = {
            "control": "labels ignore x" if is_control else "",
            "arrived": f"{runs['first_hit'].count()} of {len(runs)}",
            "median samples": f"{median:,.0f}" if np.isfinite(median) else "never",
            "predicted": "" if is_control else f"{predicted:,.0f}",
            "median final overlap": f"{final.median():.2f}" if len(final) else "",
        }
        lines.append(dict(zip(keys, values, strict=True)) | texts)
    table = pd.DataFrame(lines)
    return table.loc[:, table.ne("").any()]
