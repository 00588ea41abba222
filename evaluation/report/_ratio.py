"""Each method's error as a multiple of the optimum, against n."""

from evaluation.report._canvas import SAMPLES, Drawing, log_axes, plot_means, share_range
from evaluation.report._names import optimum_name
from evaluation.report._results import Results
from evaluation.report._style import ink


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="ratio")
    if not (families := results.families(rows[(rows["method"] != "theory") | (rows["reference_kind"] != "theory")])):
        return None
    figure, each = results.panels(families)
    optimum = optimum_name(rows)  # the panels share a legend
    for ax, family in each:
        ax.axhline(1, color=ink(), label=f"the optimum ({optimum})")
        for name, part in family.rows.groupby("name", sort=False):
            plot_means(ax, part, "n", "ratio", str(name), **results.style(str(name)))
        ax.set(xlabel=SAMPLES, ylabel=r"ratio to the optimum $e/e_\mathrm{opt}$")
        log_axes(ax, "xy")
    share_range(results.layout.axes)
    caption = (
        "Each run's error is divided by the optimum of its own instance, or by the theory's where the legend says so. "
        "Points are means of those ratios over seeds, with their standard errors."
    )
    return Drawing(figure, "Ratio to the optimum against n", caption)
