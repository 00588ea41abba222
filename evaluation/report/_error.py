"""Error against n."""

from matplotlib.axes import Axes

from evaluation.report._canvas import Drawing, add_legend, log_axes, panels, plot_means
from evaluation.report._results import Panel, Results


def draw(results: Results) -> Drawing | None:
    if not (families := results.families(results.rows.dropna(subset="error"))):
        return None
    figure, each = panels(families)
    for ax, family in each:
        plot_errors(ax, family, results)
    add_legend(figure)
    caption = "Mean over seeds with its standard error; with one seed, the Monte Carlo error. Label noise is left out."
    if any(family.theory for family in families):
        caption += " Each small step in the theory's curve is a feature being learned."
    return Drawing(figure, "Error against n", caption)


def plot_errors(ax: Axes, family: Panel, results: Results) -> None:
    if family.theory:
        ax.plot("n", "error", data=family.theory["curve"], color="black", label="Bayes-optimal (theory)")
    for name, rows in family.rows.groupby("name", sort=False):
        plot_means(ax, rows, "n", "error", str(name), **results.style(str(name)))
    ax.set(xlabel="samples n", ylabel="error")
    log_axes(ax, "xy")
