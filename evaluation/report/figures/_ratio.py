"""Each method's error as a multiple of the optimum, against n."""

from evaluation.report.drawing import (
    COMMON,
    SAMPLES,
    SHIFTED,
    Drawing,
    Results,
    ink,
    log_axes,
    plot_means,
    share_range,
    size_axis,
    slots,
)
from evaluation.report.wording import optimum_name


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="ratio")
    rows = rows[(rows["optimum_kind"] != "theory") | (rows["reference_kind"] != "theory")]
    # A sampler against a sampled optimum is a check of the optimum, which the report tabulates apart.
    is_check = (
        (rows["optimum_kind"] == rows["reference_kind"])
        .groupby([rows["family"], rows["name"]])
        .transform("any")
    )
    compared = rows[~is_check]
    if not (families := results.families(compared if len(compared) else rows)):
        return None
    figure, each = results.shareable_panels(families)
    optimum = optimum_name(rows)  # the panels share a legend
    for ax, family in each:
        ax.axhline(1, color=ink(), label=f"the optimum ({optimum})", gid=COMMON)
        slot = slots(ax, family.rows, "ratio")
        for name, part in family.rows.groupby("name", sort=False):
            plot_means(
                ax, part, "n", "ratio", str(name), slot=slot[str(name)], **results.style(str(name))
            )
        ax.set(xlabel=SAMPLES, ylabel=r"ratio to the optimum $e/e_\mathrm{opt}$")
        size_axis(ax, family.rows["n"])
        log_axes(ax, "y")
    share_range(results.layout.axes)
    caption = (
        "Each run's error is divided by the optimum of its own instance, or by the theory's where the legend says so. "
        "Points are means of those ratios over seeds, with standard errors that allow for the optimum's uncertainty."
    )
    return Drawing(figure, "Ratio to the optimum against n", caption + SHIFTED)
