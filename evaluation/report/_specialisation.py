"""How much of each method's gap to the optimum only finding features could close."""

from evaluation.report._canvas import Drawing, add_legend, log_axes, panels, plot_means
from evaluation.report._results import COLOURS, Results

_PARTS = {"gap_specialisation": "failing to specialise", "gap_rest": "the rest"}


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="gap_rest")
    rows = rows[rows["start"].isna() & (rows["method"] != "tap")]
    if not (
        families := results.split(
            rows.assign(**{part: rows[part] / rows["reference_error"] for part in _PARTS}), "name"
        )
    ):
        return None
    figure, each = panels(families)
    for ax, family in each:
        for (part, label), colour, marker in zip(_PARTS.items(), COLOURS, "os", strict=False):
            plot_means(ax, family.rows, "n", part, label, color=colour, marker=marker)
        ax.set(xlabel="samples n", ylabel="gap / optimum")
        log_axes(ax, "x")
    add_legend(figure)
    caption = (
        "The part of a method's gap that lies below the universal error can only be closed by finding features, or "
        "finding them better. The rest could be closed without finding any. The two sum to the ratio less 1."
    )
    return Drawing(figure, "The gap to the optimum, split at the universal error", caption)
