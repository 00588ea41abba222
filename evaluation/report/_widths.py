"""Error against the student's width."""

from evaluation.report._canvas import Drawing, add_legend, log_axes, panels, plot_means, shades, share_range, spread_out
from evaluation.report._results import Results


def draw(results: Results) -> Drawing | None:
    families = [
        family
        for family in results.split(results.rows.dropna(subset="width"), "series")
        if family.rows["width"].nunique() > 1
    ]
    if not families:
        return None
    figure, each = panels(families)
    sizes = spread_out((n for family in families for n in family.rows["n"]), 6)
    for ax, family in each:
        for n, colour in zip(sizes, shades(len(sizes)), strict=True):
            rows = family.rows[family.rows["n"] == n].drop_duplicates("key")
            if rows.empty:
                continue
            plot_means(ax, rows, "width", "error", f"n = {n:,}", color=colour, marker="o")
            if family.theory:
                point = family.theory["points"][str(n)]
                ax.axvline(point["k_c"], color=colour, linestyle=":", linewidth=1)
                ax.plot(point["k_c"], point[results.theory_column], "*", color=colour, markersize=12)
                ax.plot([], [], "*:", color="black", markersize=10, label="k_c and the optimal error (theory)")
        ax.set(xlabel="student width", ylabel="error")
        log_axes(ax, "y")
    share_range(figure)
    add_legend(figure)
    return Drawing(figure, "Error against student width", "Mean over seeds with its standard error.")
