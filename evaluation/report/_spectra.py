"""The error and the effective width for several laws of the inputs, on the same axes."""

from matplotlib.ticker import MaxNLocator

from evaluation.report._canvas import Drawing, add_legend, log_axes, new_figure, plot_means, shades
from evaluation.report._results import Results


def draw(results: Results) -> Drawing | None:
    if results.rows["inputs"].nunique() < 2:
        return None
    families = results.families()
    figure, (errors, widths) = new_figure(2)
    for family, colour in zip(families, shades(len(families)), strict=True):
        widths.plot([], [], color=colour, label=family.title)
        if family.theory:
            curve = family.theory["curve"]
            errors.plot(curve["n"], curve[results.theory_column], color=colour)
            widths.step(curve["n"], curve["k_c"], where="mid", color=colour)
        for name, rows in family.rows.dropna(subset="error").groupby("name", sort=False):
            marker = results.style(str(name))["marker"]
            plot_means(errors, rows, "n", "error", "_nolegend_", color=colour, marker=marker, linestyle="none")
            widths.plot([], [], marker, color="grey", label=name)
    errors.set(xlabel="samples n", ylabel="error")
    widths.set(xlabel="samples n", ylabel="effective width k_c")
    widths.yaxis.set_major_locator(MaxNLocator(integer=True))
    log_axes(errors, "xy")
    log_axes(widths, "x")
    add_legend(figure)
    caption = (
        "Lines are the theory, which is approximate for correlated inputs. Points are means over seeds with their "
        "standard errors. Each error is measured under the law of its own inputs."
    )
    return Drawing(figure, "The optimum for each law of the inputs", caption)
