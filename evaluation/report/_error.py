"""Error against n."""

from itertools import cycle

from matplotlib.axes import Axes

from evaluation.report._canvas import Drawing, add_legend, log_axes, panels, plot_means
from evaluation.report._results import Panel, Results

_UNIVERSAL = "universal error: the best without features (theory)"


def draw(results: Results) -> Drawing | None:
    if not (families := results.families(results.rows.dropna(subset="error"))):
        return None
    figure, each = panels(families)
    for ax, family in each:
        plot_errors(ax, family, results)
        if family.theory and any((curve := family.theory["curve"]).get("universal_total_error", ())):
            ax.plot(curve["n"], curve["universal_total_error"], "--", color="black", linewidth=1, label=_UNIVERSAL)
            log_axes(ax, "y")
    add_legend(figure)
    caption = "Mean over seeds with its standard error; with one seed, the Monte Carlo error. Label noise is left out."
    if any(family.theory for family in families):
        caption += " Each small step in the theory's curve is a feature being learned."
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
        ax.plot("n", results.theory_column, data=family.theory["curve"], color="black", label="Bayes-optimal (theory)")
    sizes = cycle((6, 9, 12, 15))
    for name, rows in family.rows.groupby("name", sort=False):
        style = results.style(str(name))
        if rows["error_interval_low"].notna().any():
            # The optima of one instance nearly coincide, so each one's marker goes around the last.
            style |= {"markersize": next(sizes), "fillstyle": "none", "linestyle": "none"}
        plot_means(ax, rows, "n", "error", str(name), **style)
        if rows["error_interval_low"].notna().any():
            low, high = (rows.groupby("n")[f"error_interval_{end}"].mean() for end in ("low", "high"))
            ax.vlines(low.index, low, high, color=style["color"], alpha=0.3, linewidth=7)
    if not (family.rows["method"] == "tap").any() and len(rows := family.rows[family.rows["reference_kind"] == "tap"]):
        # Only at an n where every instance has it, so that it is a mean over the same seeds as the methods.
        seeds = rows.groupby("n")["seed"].nunique()
        means = rows.drop_duplicates(["n", "seed"]).groupby("n")["reference_error"].mean()
        if len(means := means[seeds == family.rows.groupby("n")["seed"].nunique()[seeds.index]]):
            ax.plot(means, "*", color="black", markersize=8, label="Bayes-optimal on these instances (TAP)")
    ax.set(xlabel="samples n", ylabel="error")
    log_axes(ax, "xy")
