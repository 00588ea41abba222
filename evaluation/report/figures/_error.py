"""Error against n."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from evaluation.report.drawing import (
    ERROR,
    SAMPLES,
    SHIFTED,
    Drawing,
    Panel,
    Results,
    ink,
    log_axes,
    marker_size,
    plot_means,
    shift,
    size_axis,
    slots,
)
from evaluation.report.wording import INSTANCE, optimum_name
from evaluation.store import start_named

_UNIVERSAL = "universal error (theory)"


def draw(results: Results) -> Drawing | None:
    if not (families := results.families(results.rows.dropna(subset="error"))):
        return None
    figure, each = results.shareable_panels(families)
    for ax, family in each:
        plot_errors(ax, family, results)
        if family.theory and any(
            (curve := family.theory["curve"]).get("universal_total_error", ())
        ):
            ax.plot(curve["n"], curve["universal_total_error"], "--", color=ink(), label=_UNIVERSAL)
            log_axes(ax, "y")
    caption = "Mean over seeds with its standard error; with one seed, the Monte Carlo error. Label noise is left out."
    if any(family.theory for family in families):
        caption += " Each small step in the theory's curve is a feature being learned."
    if any(
        family.theory and "universal_total_error" in family.theory["curve"] for family in families
    ):
        caption += " The universal error is the least that is possible without finding any feature."
    if any(family.theory and family.theory.get("approximate") for family in families):
        caption += (
            " The theory is approximate for an activation with a second Hermite coefficient, for correlated inputs, "
            "for classes, and for a deep teacher with unequal readouts."
        )
    if results.rows[["error_interval_low", "reference_interval_low"]].notna().any(axis=None):
        caption += " A pale bar is the mean of the instances' 90% intervals."
        starts = map(
            start_named,
            results.rows.loc[results.rows["error_interval_low"].notna(), "start"].unique(),
        )
        if names := [start.name for start in starts if start and not start.covers_states]:
            caption += f" For some chains ({'; '.join(names)}) it leaves out any state that they did not visit."
    return Drawing(figure, "Error against n", caption + SHIFTED)


def plot_errors(ax: Axes, family: Panel, results: Results) -> None:
    if family.theory:
        ax.plot(
            "n",
            "total_error",
            data=family.theory["curve"],
            color=ink(),
            label="Bayes-optimal (theory)",
        )
    optimum = _unshown_optimum(family.rows)
    slot = slots(ax, pd.concat([optimum, family.rows]) if len(optimum) else family.rows, "error")
    for name, rows in family.rows.groupby("name", sort=False):
        _plot_with_interval(ax, rows, str(name), slot[str(name)], results.style(str(name)))
    for name, rows in optimum.groupby("name"):
        style = {"color": ink(), "marker": "*", "markersize": marker_size(1.6)}
        _plot_with_interval(ax, rows, str(name), slot[str(name)], style)
    ax.set(xlabel=SAMPLES, ylabel=ERROR)
    size_axis(ax, family.rows["n"])
    log_axes(ax, "y")


def _plot_with_interval(
    ax: Axes, rows: pd.DataFrame, name: str, slot: int, style: dict[str, Any]
) -> None:
    plot_means(ax, rows, "n", "error", name, slot=slot, **style)
    if rows["error_interval_low"].notna().any():
        low, high = (rows.groupby("n")[f"error_interval_{end}"].mean() for end in ("low", "high"))
        pale = {"color": style["color"], "alpha": 0.3, "linewidth": marker_size(0.8)}
        shift(ax, [ax.vlines(low.index, low, high, label=f"_{name}: 90% interval", **pale)], slot)


def _unshown_optimum(rows: pd.DataFrame) -> pd.DataFrame:
    """What the ratios divide by, as the rows of one more method. It is empty if the figure shows that anyway."""
    instances = rows.drop_duplicates(INSTANCE)
    is_measured = instances["reference_kind"].notna() & (instances["reference_kind"] != "theory")
    if instances.loc[is_measured, "reference_key"].isin(rows["key"]).all():
        return rows.iloc[:0]
    low, high = instances["reference_interval_low"], instances["reference_interval_high"]
    return instances.assign(
        name=f"Bayes-optimal ({optimum_name(instances[is_measured])})",
        error=instances["reference_error"].where(is_measured),
        error_se=0.0,
        error_interval_low=low,
        error_interval_high=high,
        optimum_kind=instances["reference_kind"],
        converged=pd.array([True] * len(instances), "boolean"),
    )
