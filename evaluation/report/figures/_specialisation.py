"""How much of each method's gap to the optimum only finding features could close."""

from evaluation.report.drawing import SAMPLES, Drawing, Results, nth_colour, plot_means, size_axis

_PARTS = {"gap_specialisation": "failing to specialise", "gap_rest": "the rest"}


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="gap_rest")
    rows = rows[rows["start"].isna() & rows["optimum_kind"].isna()]
    if not (
        families := results.split(
            rows.assign(**{part: rows[part] / rows["reference_error"] for part in _PARTS}), "name"
        )
    ):
        return None
    figure, each = results.panels(families)
    for ax, family in each:
        for rank, (part, label) in enumerate(_PARTS.items()):
            plot_means(ax, family.rows, "n", part, label, color=nth_colour(rank), marker="os"[rank])
        ax.set(xlabel=SAMPLES, ylabel=r"parts of $(e-e_\mathrm{opt})/e_\mathrm{opt}$")
        size_axis(ax, family.rows["n"])
    caption = (
        "The part of a method's gap that lies below the universal error can only be closed by finding features, or "
        "finding them better. The rest could be closed without finding any. The two sum to the ratio less 1."
    )
    return Drawing(figure, "The gap to the optimum, split at the universal error", caption)
