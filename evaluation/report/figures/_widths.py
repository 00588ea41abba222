"""Error against the student's width."""

from evaluation.report.drawing import (
    ERROR,
    Drawing,
    Results,
    ink,
    log_axes,
    marker_size,
    plot_means,
    shades,
    share_range,
    spread_out,
)


def draw(results: Results) -> Drawing | None:
    families = [
        family
        for family in results.split(results.rows.dropna(subset="width"), "series")
        if family.rows["width"].nunique() > 1
    ]
    if not families:
        return None
    figure, each = results.panels(families)
    sizes = spread_out((n for family in families for n in family.rows["n"]), 6)
    for ax, family in each:
        for n, colour in zip(sizes, shades(len(sizes)), strict=True):
            rows = family.rows[family.rows["n"] == n].drop_duplicates("key")
            if rows.empty:
                continue
            plot_means(ax, rows, "width", "error", f"$n$ = {n:,}", color=colour, marker="o")
            if family.theory:
                point = family.theory["points"][str(n)]
                ax.axvline(point["k_c"], color=colour, linestyle=":", label=f"_$n$ = {n:,}: $k_c$")
                ax.plot(
                    point["k_c"],
                    point["total_error"],
                    "*",
                    color=colour,
                    markersize=marker_size(2.4),
                    label=f"_$n$ = {n:,} (theory)",
                )
                ax.plot(
                    [],
                    [],
                    "*:",
                    color=ink(),
                    markersize=marker_size(2),
                    label="$k_c$ and the optimal error (theory)",
                )
        ax.set(xlabel="student width", ylabel=ERROR)
        ax.locator_params("x", integer=True)
        log_axes(ax, "y")
    share_range(results.layout.axes)
    return Drawing(
        figure, "Error against student width", "Mean over seeds with its standard error."
    )
