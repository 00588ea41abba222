"""The error and the effective width for several laws of the inputs, on the same axes."""

from matplotlib.ticker import MaxNLocator

from evaluation.report.drawing import (
    ERROR,
    SAMPLES,
    Drawing,
    Results,
    log_axes,
    plot_means,
    shades,
    size_axis,
)


def draw(results: Results) -> Drawing | None:
    if results.rows["inputs"].nunique() < 2:
        return None
    families = results.families()
    figure, (errors, widths) = results.new_figure(2)
    for family, colour in zip(families, shades(len(families)), strict=True):
        widths.plot([], [], color=colour, label=family.title)
        if family.theory:
            curve = family.theory["curve"]
            errors.plot(
                curve["n"], curve["total_error"], color=colour, label=f"_{family.title} (theory)"
            )
            widths.step(
                curve["n"],
                curve["k_c"],
                where="mid",
                color=colour,
                label=f"_{family.title} (theory)",
            )
        for name, rows in family.rows.dropna(subset="error").groupby("name", sort=False):
            marker = results.style(str(name))["marker"]
            plot_means(
                errors,
                rows,
                "n",
                "error",
                f"_{family.title}, {name}",
                color=colour,
                marker=marker,
                linestyle="none",
            )
            widths.plot([], [], marker, color="grey", fillstyle="none", label=name)
    errors.set(xlabel=SAMPLES, ylabel=ERROR)
    widths.set(xlabel=SAMPLES, ylabel="effective width $k_c$")
    widths.update_datalim([(1, 0), (1, 1)], updatex=False)
    widths.yaxis.set_major_locator(MaxNLocator(integer=True))
    log_axes(errors, "y")
    for ax in (errors, widths):
        size_axis(ax, results.rows["n"])
    caption = (
        "Lines are the theory, which is approximate for correlated inputs. Points are means over seeds with their "
        "standard errors. Each error is measured under the law of its own inputs."
    )
    return Drawing(figure, "The optimum for each law of the inputs", caption)
