"""The samples that spherical SGD needs, against its trial rate and against d."""

import numpy as np
import pandas as pd

from evaluation.report import Drawing, Results, ink, literal, log_axes
from evaluation.studies.index import arrival, detail, plot_arrivals

_CAPTION = (
    "Medians and quartiles over seeds; a run that never arrives counts as infinitely late, and an infinite quartile "
    "has no bar. Dashed: the prediction from the drift alone. "
    "Every run starts at an overlap of d^(-1/2) with the teacher. "
)


def _runs(results: Results, learning_rate: str) -> pd.DataFrame:
    rows = results.of("first-hit")
    rows = rows.assign(
        **{
            name: detail(rows, name)
            for name in ("rule", "trial_rate", "control", "samples", "crossover")
        }
    )
    noisy = [
        f"{link}, noise {noise:g}" if noise else link
        for link, noise in zip(rows["link"], rows["noise_var"], strict=True)
    ]
    chosen = detail(rows, "learning_rate_setting") == learning_rate
    return rows.assign(link=noisy)[chosen].astype(
        {"samples": float, "crossover": float, "control": bool}
    )


def _table(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    def describe(runs: pd.DataFrame) -> pd.Series:
        median = arrival(runs["first_hit"])
        final = runs["squared_overlap"].dropna() ** 0.5
        return pd.Series(
            {
                "arrived": f"{runs['first_hit'].count()} of {len(runs)}",
                "median samples": f"{median:,.0f}" if np.isfinite(median) else "never",
                "predicted": ""
                if runs.name[-1]
                else f"{runs['samples'].fillna(np.inf).iloc[0]:,.0f}",
                "median final overlap": f"{final.median():.2f}" if len(final) else "",
            }
        )

    table = rows.groupby([*keys, "control"]).apply(describe).reset_index()
    table = table.assign(control=table["control"].map({True: "labels ignore x", False: ""}))
    return table.loc[:, table.ne("").any()]


def draw_by_rate(results: Results) -> Drawing | None:
    rows = _runs(results, "scaled")
    if not (rows["trial_rate"] > 0).any():
        return None
    figure, (ax,) = results.new_figure(1)
    for (link, d, rule), runs in rows[~rows["control"] & (rows["trial_rate"] > 0)].groupby(
        ["link", "d", "rule"], sort=False
    ):
        style = results.group_style(str(rule))
        plot_arrivals(ax, runs, "trial_rate", f"{rule}, {literal(link)}, $d$ = {d}", **style)
        ax.plot(
            runs.groupby("trial_rate")["samples"].first(),
            "--",
            color=style["color"],
            label=f"_{rule}, predicted",
        )
        if np.isfinite(crossover := runs["crossover"].iloc[0]):
            ax.axvline(
                crossover,
                color=style["color"],
                linestyle=":",
                label=f"predicted crossover, {crossover:.2g}",
            )
    for (link, d), runs in rows[~rows["control"] & (rows["trial_rate"] == 0)].groupby(
        ["link", "d"], sort=False
    ):
        if np.isfinite(median := arrival(runs["first_hit"])):
            ax.axhline(median, color=ink(), label=f"online, {literal(link)}, $d$ = {d}")
    ax.set_yscale("log")
    if rows["first_hit"].notna().any():  # the prediction falls far below at large rates
        ax.set_ylim(rows["first_hit"].min() / 2, rows["first_hit"].max() * 1.5)
    ax.set(
        xlabel=r"trial rate: $\eta$ for alternating, $\eta\,d$ for reuse",
        ylabel="samples to an overlap of 0.5",
    )
    log_axes(ax, "xy")
    caption = (
        _CAPTION
        + "The step grows with the rate, and at large rates the overlap hits 0.5 without staying there."
    )
    return Drawing(
        figure,
        "Samples against the learning rate",
        caption,
        _table(rows, ["link", "d", "rule", "trial_rate"]),
    )


def draw_by_dimension(results: Results) -> Drawing | None:
    rows = _runs(results, "matched")
    if rows["d"].nunique() < 2:
        return None
    figure, (ax,) = results.new_figure(1)
    for (link, rule, rate), runs in rows[~rows["control"]].groupby(
        ["link", "rule", "trial_rate"], sort=False
    ):
        style, times = (
            results.group_style(str(rule)),
            runs["first_hit"].astype(float).groupby(runs["d"]),
        )
        medians = times.agg(arrival).loc[np.isfinite]
        slope = (
            f": slope {np.polyfit(np.log(medians.index), np.log(medians), 1)[0]:.1f}"
            if len(medians) > 1
            else ""
        )
        plot_arrivals(
            ax, runs, "d", f"{rule}, trial rate {rate:g}, {literal(link)}{slope}", **style
        )
        ax.plot(
            runs.groupby("d")["samples"].first(),
            "--",
            color=style["color"],
            label=f"_{rule}, predicted",
        )
    ax.set(xlabel="dimension $d$", ylabel="samples to an overlap of 0.5")
    log_axes(ax, "xy")
    caption = _CAPTION + "Each rule has the step that matches its own noise."
    return Drawing(
        figure,
        "Samples against the dimension",
        caption,
        _table(rows, ["link", "rule", "trial_rate", "d"]),
    )
