"""The error and the spectrum after one giant step, against the step's size."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.studies.giant_step import GiantStepSettings
from evaluation.report import (
    ERROR,
    Drawing,
    Results,
    ink,
    literal,
    log_axes,
    nth_colour,
    plot_means,
    set_title,
    shades,
    spread_out,
)
from evaluation.studies.index import detail, setting, shared_settings

_X = r"exponent $\alpha$ of the step $n^\alpha$"


def _steps(results: Results) -> pd.DataFrame:
    """The giant steps that differ from the first only in the exponent and the seed."""
    rows = results.of("giant-step")
    rows = rows.assign(
        exponent=pd.to_numeric(setting(rows, "exponent", 0.3), errors="coerce")
    ).dropna(subset="exponent")
    return rows if rows.empty else _same_model(rows, rows)


def _same_model(rows: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    defaults = vars(GiantStepSettings()) | {"standardize": False}
    return _alike(
        rows[shared_settings(rows, defaults) == shared_settings(steps, defaults).iloc[0]], steps
    )


def _alike(rows: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["family"] == steps["family"].iloc[0]) & (rows["n"] == steps["n"].iloc[0])]


def draw(results: Results) -> Drawing | None:
    if (steps := _steps(results)).empty:
        return None
    figure, (ax,) = results.new_figure(1)
    plot_means(ax, steps, "exponent", "error", "giant step", color=nth_colour(0), marker="o")
    others = _alike(results.rows.dropna(subset="error"), steps)
    others = others[
        (others["method"] != "giant-step") | setting(others, "exponent", 0.3).isin([None, "none"])
    ]
    set_title(ax, literal(shared_settings(steps, vars(GiantStepSettings())).iloc[0]))
    for rank, (name, rows) in enumerate(others.groupby("name", sort=False), 1):
        ax.axhline(rows["error"].mean(), color=nth_colour(rank), label=str(name))
    for theory in _same_model(results.of("giant-step-theory"), steps)["details"].head(1):
        ax.axhline(
            theory["linear_error"], color=ink(), linestyle=":", label="best linear predictor"
        )
        limit = np.append(theory["errors"], np.nan)[np.minimum(theory["spikes"], 3)]
        limit[np.array(theory["exponents"]) > 1 / 3] = np.nan
        ax.plot(
            theory["exponents"], limit, color=ink(), label="limit of large $n$, up to two spikes"
        )
    ax.set(xlabel=_X, ylabel=ERROR)
    caption = (
        "Means over seeds with their standard errors, without the label noise. The limit is a staircase. At any "
        "size that can be simulated, the steps blur into a slope."
    )
    return Drawing(figure, "Error after one giant step", caption)


def draw_spikes(results: Results) -> Drawing | None:
    if (steps := _steps(results)).empty:
        return None
    figure, (spectrum, counts, alignments) = results.new_figure(3)
    shown = spread_out(steps["exponent"], 4)
    for exponent, colour in zip(shown, shades(len(shown)), strict=True):
        found = steps.loc[steps["exponent"] == exponent, "details"].iloc[0]
        values = np.array(found["singular_values"]) / found["bulk_edge"]
        spectrum.plot(
            np.arange(values.size) + 1, values, ".-", color=colour, label=rf"$\alpha={exponent:g}$"
        )
    spectrum.axhline(1.1, color=ink(), linestyle=":")
    spectrum.set(xlabel="rank", ylabel="relative singular value")
    log_axes(spectrum, "xy")
    plot_means(
        counts,
        steps.assign(spikes=detail(steps, "spikes")),
        "exponent",
        "spikes",
        "spikes",
        color=nth_colour(0),
        marker="o",
    )
    for theory in _same_model(results.of("giant-step-theory"), steps)["details"].head(1):
        counts.plot(theory["exponents"], theory["spikes"], color=ink(), label="predicted spikes")
    counts.set(xlabel=_X, ylabel="spikes")
    for index, shares in enumerate(zip(*detail(steps, "alignments"), strict=True)):
        style: dict[str, Any] = {"color": nth_colour(index + 1), "marker": "sD^"[index]}
        plot_means(
            alignments, steps.assign(share=shares), "exponent", "share", f"$u^{index + 1}$", **style
        )
    alignments.set(xlabel=_X, ylabel=r"share of $u^\ell$ in the top $\ell$ vectors")
    caption = (
        "Singular values are relative to the largest before the step, and a spike is one above the dotted line. "
        "u is the input's projection on the linear fit. "
        "A degree that the activation lacks, such as 3 for ReLU, has no spike."
    )
    return Drawing(figure, "Spikes in the features", caption)
