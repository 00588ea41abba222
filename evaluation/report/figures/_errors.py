"""The figures of the error: against n, as a ratio, for classes, by width and by the inputs' law."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evaluation.report.drawing import (
    COMMON,
    ERROR,
    SAMPLES,
    SHIFTED,
    THEORY,
    Drawing,
    Panel,
    Results,
    include_unit_range,
    ink,
    log_axes,
    marker_size,
    plot_means,
    plot_methods,
    shaded,
    share_range,
    shift,
    size_axis,
    slots,
    spread_out,
)
from evaluation.report.summary import INSTANCE
from evaluation.report.wording import listed, optimum_name, quoted
from evaluation.store import Role, start_named

_CLASS_SCORES = {"misclassification": "misclassification rate", "log_loss": "log loss (nats)"}


def error(results: Results) -> Drawing | None:
    """Draw the error against n, beside the optimum and the universal error."""
    panels = results.families(results.rows.dropna(subset="error"))
    if not panels:
        return None
    figure, each = results.shareable_panels(panels)
    for ax, panel in each:
        plot_errors(ax, panel, results)
        if _has_universal_error(panel):
            curve = panel.theory["curve"]
            label = "universal error (theory)"
            ax.plot(curve["n"], curve["universal_total_error"], "--", color=ink(), label=label)
            log_axes(ax, "y")
    return Drawing(figure, "Error against n", _error_caption(panels, results.rows) + SHIFTED)


def _has_universal_error(panel: Panel) -> bool:
    return _has_features(panel) and any(panel.theory["curve"]["universal_total_error"])


def _has_features(panel: Panel) -> bool:
    """Return whether it has a theory of features, which that of attention is not."""
    return bool(panel.theory) and (panel.rows["architecture"] != "attention").all()


def _error_caption(panels: list[Panel], rows: pd.DataFrame) -> str:
    caption = (
        "Lower is better. A point is the mean over seeds with its standard error, or for one seed "
        "with its Monte Carlo error. Label noise is left out."
    )
    measuring = rows.loc[rows["role"].isin([Role.SAMPLED, Role.TAP]), "label"].unique()
    if len(measuring):
        labels = listed(map(quoted, measuring))
        caption += f" The points of {labels} measure the optimum, and do not compete."
    if any(map(_has_features, panels)):
        caption += " Each small step in the theory's curve is a feature being learned."
    if any(map(_has_universal_error, panels)):
        caption += " The universal error is the least that is possible without finding any feature."
    if any(panel.theory.get("approximate") for panel in panels):
        caption += (
            " The theory is approximate for an activation with a second Hermite coefficient, for "
            "correlated inputs, for classes, for several outputs, and for a deep teacher with "
            "unequal readouts."
        )
    if rows[["error_interval_low", "reference_interval_low"]].notna().any(axis=None):
        caption += " A pale bar is the mean of the instances' 90% intervals."
    starts = map(start_named, rows.dropna(subset="error_interval_low")["start"].unique())
    partial = "; ".join(start.name for start in starts if start and not start.covers_states)
    if partial:
        caption += f" For some chains ({partial}) it leaves out any state that they did not visit."
    return caption


def plot_errors(ax: Axes, panel: Panel, results: Results) -> None:
    """Draw the theory, each method's error, and the measured optimum if no method shows it."""
    if panel.theory:
        ax.plot("n", "total_error", data=panel.theory["curve"], color=ink(), label=THEORY)
    optimum = _unshown_optimum(panel.rows)
    slot = slots(ax, pd.concat([optimum, panel.rows]) if len(optimum) else panel.rows, "error")
    for name, rows in panel.rows.groupby("name", sort=False):
        _plot_with_interval(ax, rows, name, slot[name], results.style(name))
    for name, rows in optimum.groupby("name"):
        star = {"color": ink(), "marker": "*", "markersize": marker_size(1.6)}
        _plot_with_interval(ax, rows, name, slot[name], star)
    ax.set(xlabel=SAMPLES, ylabel=ERROR)
    size_axis(ax, panel.rows["n"])
    log_axes(ax, "y")


def _plot_with_interval(
    ax: Axes, rows: pd.DataFrame, name: str, slot: int, style: dict[str, Any]
) -> None:
    plot_means(ax, rows, "n", "error", name, slot=slot, **style)
    if rows["error_interval_low"].notna().any():
        ends = rows.groupby("n")[["error_interval_low", "error_interval_high"]].mean()
        pale = {"color": style["color"], "alpha": 0.3, "linewidth": marker_size(0.8)}
        bars = ax.vlines(ends.index, *ends.to_numpy().T, label=f"_{name}: 90% interval", **pale)
        shift(ax, [bars], slot)


def _unshown_optimum(rows: pd.DataFrame) -> pd.DataFrame:
    """Return what the ratios divide by as the rows of a method, or none if it is among `rows`."""
    instances = rows.drop_duplicates(INSTANCE)
    is_measured = instances["reference_kind"].fillna("theory") != "theory"
    if instances.loc[is_measured, "reference_key"].isin(rows["key"]).all():
        return rows.iloc[:0]
    return instances.assign(
        name=f"Bayes-optimal ({optimum_name(instances[is_measured])})",
        error=instances["reference_error"].where(is_measured),
        error_se=0.0,
        error_interval_low=instances["reference_interval_low"],
        error_interval_high=instances["reference_interval_high"],
        role=Role.SAMPLED,
        converged=True,
    )


def ratio(results: Results) -> Drawing | None:
    """Draw each method's error as a multiple of the optimum, against n."""
    rows = results.rows.dropna(subset="ratio")
    rows = rows[(rows["role"] != Role.THEORY) | (rows["reference_kind"] != "theory")]
    # A sampler against a sampled optimum checks the optimum, which the report tabulates apart.
    is_same_kind = rows["role"] == rows["reference_kind"]
    compared = rows[~is_same_kind.groupby([rows["family"], rows["name"]]).transform("any")]
    panels = results.families(compared if len(compared) else rows)
    if not panels:
        return None
    figure, each = results.shareable_panels(panels)
    for ax, panel in each:
        ax.axhline(1, color=ink(), label=f"the optimum ({optimum_name(rows)})", gid=COMMON)
        plot_methods(ax, panel.rows, "ratio", results.style)
        ax.set(xlabel=SAMPLES, ylabel=r"ratio to the optimum $e/e_\mathrm{opt}$")
        log_axes(ax, "y")
    share_range(results.layout.axes)
    caption = (
        "Each run's error is divided by the optimum of its own instance, or by the theory's where "
        "the legend says so. Points are means of those ratios over seeds, with standard errors "
        "that allow for the optimum's uncertainty."
    )
    return Drawing(figure, "Ratio to the optimum against n", caption + SHIFTED)


def classes(results: Results) -> Drawing | None:
    """Draw the misclassification rate and the log loss against n, beside their optima."""
    families = results.families(results.rows.dropna(subset="misclassification"))
    if not families:
        return None
    figure, each = results.panels([one for one in families for _ in _CLASS_SCORES], columns=2)
    for (ax, panel), score in zip(each, list(_CLASS_SCORES) * len(families), strict=True):
        if panel.theory:
            ax.plot("n", score, data=panel.theory["curve"], color=ink(), label=THEORY)
        plot_methods(ax, panel.rows, score, results.style)
        ax.set(xlabel=SAMPLES, ylabel=_CLASS_SCORES[score])
        log_axes(ax, "y")
    caption = (
        "Mean over seeds with its standard error. Both scores include the noise of the labels, so "
        "neither falls to 0. A regressor's prediction is read as the mean label, and cut off just "
        "inside -1 and 1."
    )
    return Drawing(figure, "Misclassification and log loss", caption + SHIFTED)


def widths(results: Results) -> Drawing | None:
    """Draw the error against the student's width, for up to six sizes n."""
    panels = results.split(results.rows.dropna(subset="width"), "series")
    panels = [panel for panel in panels if panel.rows["width"].nunique() > 1]
    if not panels:
        return None
    figure, each = results.panels(panels)
    sizes = spread_out((n for panel in panels for n in panel.rows["n"]), most=6)
    for ax, panel in each:
        for n, colour in shaded(sizes):
            rows = panel.rows[panel.rows["n"] == n].drop_duplicates("key")
            if rows.empty:
                continue
            label = f"$n$ = {n:,}"
            plot_means(ax, rows, "width", "error", label, color=colour, marker="o")
            if panel.theory:
                _plot_optimal_width(ax, panel.theory["points"][str(n)], label, colour)
        ax.set(xlabel="student width", ylabel=ERROR)
        ax.locator_params("x", integer=True)
        log_axes(ax, "y")
    share_range(results.layout.axes)
    caption = "Mean over seeds with its standard error."
    return Drawing(figure, "Error against student width", caption)


def _plot_optimal_width(ax: Axes, point: dict[str, Any], label: str, colour: Any) -> None:
    ax.axvline(point["k_c"], color=colour, linestyle=":", label=f"_{label}: $k_c$")
    star = {"color": colour, "markersize": marker_size(2.4), "label": f"_{label} (theory)"}
    ax.plot(point["k_c"], point["total_error"], "*", **star)
    in_legend = "$k_c$ and the optimal error (theory)"
    ax.plot([], [], "*:", color=ink(), markersize=marker_size(2), label=in_legend)


def spectra(results: Results) -> Drawing | None:
    """Draw the error and the effective width for several laws of the inputs, on the same axes."""
    if results.rows["inputs"].nunique() < 2:
        return None
    figure, (errors, counts) = results.new_figure(2)
    for panel, colour in shaded(results.families()):
        counts.plot([], [], color=colour, label=panel.title)
        if panel.theory:
            line = {"data": panel.theory["curve"], "color": colour}
            errors.plot("n", "total_error", label=f"_{panel.title} (theory)", **line)
            counts.step("n", "k_c", where="mid", label=f"_{panel.title} (theory)", **line)
        for name, rows in panel.rows.dropna(subset="error").groupby("name", sort=False):
            marker = results.style(name)["marker"]
            label = f"_{panel.title}, {name}"
            style = {"color": colour, "marker": marker, "linestyle": "none"}
            plot_means(errors, rows, "n", "error", label, **style)
            counts.plot([], [], marker, color="grey", fillstyle="none", label=name)
    errors.set(xlabel=SAMPLES, ylabel=ERROR)
    log_axes(errors, "y")
    counts.set(xlabel=SAMPLES, ylabel="effective width $k_c$")
    counts.yaxis.set_major_locator(MaxNLocator(integer=True))
    for ax in (errors, counts):
        size_axis(ax, results.rows["n"])
    include_unit_range(counts)
    caption = (
        "Lines are the theory, which is approximate for correlated inputs. Points are means over "
        "seeds with their standard errors. Each error is measured under the law of its own inputs."
    )
    return Drawing(figure, "The optimum for each law of the inputs", caption)
