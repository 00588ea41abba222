"""Error against n."""

from matplotlib.axes import Axes

from evaluation.report._canvas import ERROR, SAMPLES, Drawing, log_axes, plot_means
from evaluation.report._results import Panel, Results
from evaluation.report._style import ink, marker_size

_UNIVERSAL = "universal error (theory)"


def draw(results: Results) -> Drawing | None:
    if not (families := results.families(results.rows.dropna(subset="error"))):
        return None
    figure, each = results.panels(families)
    for ax, family in each:
        plot_errors(ax, family, results)
        if family.theory and any((curve := family.theory["curve"]).get("universal_total_error", ())):
            ax.plot(curve["n"], curve["universal_total_error"], "--", color=ink(), label=_UNIVERSAL)
            log_axes(ax, "y")
    caption = "Mean over seeds with its standard error; with one seed, the Monte Carlo error. Label noise is left out."
    if any(family.theory for family in families):
        caption += " Each small step in the theory's curve is a feature being learned."
    if any(family.theory and "universal_total_error" in family.theory["curve"] for family in families):
        caption += " The universal error is the least that is possible without finding any feature."
    if any(family.theory and family.theory.get("approximate") for family in families):
        caption += (
            " For an activation with a second Hermite coefficient, or correlated inputs, the theory is approximate."
        )
    if results.rows["error_interval_low"].notna().any():
        caption += " A pale bar is the mean of the instances' 90% intervals."
        if results.rows["start"].dropna().ne("tap").any():
            caption += " For chains that do not start from TAP, it leaves out any state that they did not visit."
    return Drawing(figure, "Error against n", caption)


def plot_errors(ax: Axes, family: Panel, results: Results) -> None:
    if family.theory:
        ax.plot("n", results.theory_column, data=family.theory["curve"], color=ink(), label="Bayes-optimal (theory)")
    for name, rows in family.rows.groupby("name", sort=False):
        style = results.style(str(name))
        plot_means(ax, rows, "n", "error", str(name), **style)
        if rows["error_interval_low"].notna().any():
            low, high = (rows.groupby("n")[f"error_interval_{end}"].mean() for end in ("low", "high"))
            ax.vlines(
                low.index,
                low,
                high,
                color=style["color"],
                alpha=0.3,
                linewidth=marker_size(1),
                label=f"_{name}: 90% interval",
            )
    if not (family.rows["method"] == "tap").any() and len(rows := family.rows[family.rows["reference_kind"] == "tap"]):
        # Only at an n where every instance has it, so that it is a mean over the same seeds as the methods.
        seeds = rows.groupby("n")["seed"].nunique()
        means = rows.drop_duplicates(["n", "seed"]).groupby("n")["reference_error"].mean()
        if len(means := means[seeds == family.rows.groupby("n")["seed"].nunique()[seeds.index]]):
            ax.plot(means, "*", color=ink(), fillstyle="none", markersize=marker_size(1.8), label="Bayes-optimal (TAP)")
    ax.set(xlabel=SAMPLES, ylabel=ERROR)
    log_axes(ax, "xy")
