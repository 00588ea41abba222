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
    shaded,
    spread_out,
)
from evaluation.studies.index import detail, setting, shared_settings

_EXPONENT = r"exponent $\alpha$ of the step $n^\alpha$"
_USUAL_EXPONENT = 0.3
_MODEL = vars(GiantStepSettings())


def error(results: Results) -> Drawing | None:
    """Draw the error against the step's exponent, beside the other methods and the limit."""
    steps = _steps(results)
    if steps.empty:
        return None
    figure, (ax,) = results.new_figure(1)
    set_title(ax, literal(shared_settings(steps, _MODEL).iloc[0]))
    plot_means(ax, steps, "exponent", "error", "giant step", color=nth_colour(0), marker="o")
    rows = _on_same_problem(results.rows.dropna(subset="error"), steps)
    takes_no_step = setting(rows, "exponent", _USUAL_EXPONENT).isin([None, "none"])
    others = rows[(rows["method"] != "giant-step") | takes_no_step]
    for rank, (name, own) in enumerate(others.groupby("name", sort=False), 1):
        ax.axhline(own["error"].mean(), color=nth_colour(rank), label=name)
    theory = _theory(results, steps)
    if theory:
        ax.axhline(theory["linear_error"], color=ink(), ls=":", label="best linear predictor")
        limit = np.append(theory["errors"], np.nan)[np.minimum(theory["spikes"], 3)]
        limit[np.array(theory["exponents"]) > 1 / 3] = np.nan
        label = "limit of large $n$, up to two spikes"
        ax.plot(theory["exponents"], limit, color=ink(), label=label)
    ax.set(xlabel=_EXPONENT, ylabel=ERROR)
    caption = (
        "Means over seeds with their standard errors, without the label noise. The limit is a "
        "staircase. At any size that can be simulated, the steps blur into a slope."
    )
    return Drawing(figure, "Error after one giant step", caption)


def spikes(results: Results) -> Drawing | None:
    """Draw the features' spectrum, its spikes, and what they are aligned with."""
    steps = _steps(results)
    if steps.empty:
        return None
    figure, (spectrum, counts, alignments) = results.new_figure(3)

    for exponent, colour in shaded(spread_out(steps["exponent"], most=4)):
        found = steps.loc[steps["exponent"] == exponent, "details"].iloc[0]
        values = np.array(found["singular_values"]) / found["bulk_edge"]
        ranks = np.arange(values.size) + 1
        spectrum.plot(ranks, values, ".-", color=colour, label=rf"$\alpha={exponent:g}$")
    spectrum.axhline(1.1, color=ink(), linestyle=":")
    spectrum.set(xlabel="rank", ylabel="relative singular value")
    log_axes(spectrum, "xy")

    steps = steps.assign(spikes=detail(steps, "spikes"))
    plot_means(counts, steps, "exponent", "spikes", "spikes", color=nth_colour(0), marker="o")
    theory = _theory(results, steps)
    if theory:
        counts.plot(theory["exponents"], theory["spikes"], color=ink(), label="predicted spikes")
    counts.set(xlabel=_EXPONENT, ylabel="spikes")

    for degree, shares in enumerate(zip(*detail(steps, "alignments"), strict=True), 1):
        rows = steps.assign(share=shares)
        style: dict[str, Any] = {"color": nth_colour(degree), "marker": "sD^"[degree - 1]}
        plot_means(alignments, rows, "exponent", "share", f"$u^{degree}$", **style)
    alignments.set(xlabel=_EXPONENT, ylabel=r"share of $u^\ell$ in the top $\ell$ vectors")
    caption = (
        "Singular values are relative to the largest before the step, and a spike is one above the "
        "dotted line. u is the input's projection on the linear fit. A degree that the activation "
        "lacks, such as 3 for ReLU, has no spike."
    )
    return Drawing(figure, "Spikes in the features", caption)


def _steps(results: Results) -> pd.DataFrame:
    """Return the giant steps that differ from the first only in the exponent and the seed."""
    rows = results.of("giant-step")
    exponents = pd.to_numeric(setting(rows, "exponent", _USUAL_EXPONENT), errors="coerce")
    rows = rows.assign(exponent=exponents).dropna(subset="exponent")
    return rows if rows.empty else _of_same_model(rows, rows)


def _theory(results: Results, steps: pd.DataFrame) -> dict[str, Any] | None:
    """Return the prediction for the problem and the settings of these steps, if the run has it."""
    return next(iter(_of_same_model(results.of("giant-step-theory"), steps)["details"]), None)


def _of_same_model(rows: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    defaults = _MODEL | {"standardize": False}
    is_same = shared_settings(rows, defaults) == shared_settings(steps, defaults).iloc[0]
    return _on_same_problem(rows[is_same], steps)


def _on_same_problem(rows: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["family"] == steps["family"].iloc[0]) & (rows["n"] == steps["n"].iloc[0])]
