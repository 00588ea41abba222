"""The misclassification rate and the log loss against n, beside their optima."""

from matplotlib.axes import Axes

from evaluation.report.drawing import (
    SAMPLES,
    SHIFTED,
    Drawing,
    Panel,
    Results,
    ink,
    log_axes,
    plot_means,
    set_title,
    size_axis,
    slots,
)

_AXES = {"misclassification": "misclassification rate", "log_loss": "log loss (nats)"}


def draw(results: Results) -> Drawing | None:
    if not (families := results.families(results.rows.dropna(subset="misclassification"))):
        return None
    figure, axes = results.new_figure(len(_AXES) * len(families), columns=len(_AXES))
    places = [(family, column) for family in families for column in _AXES]
    for ax, (family, column) in zip(axes, places, strict=True):
        _plot_score(ax, family, column, results)
    caption = (
        "Mean over seeds with its standard error. Both scores include the noise of the labels, so neither falls to 0. "
        "A regressor's prediction is read as the mean label, and cut off just inside -1 and 1."
    )
    return Drawing(figure, "Misclassification and log loss", caption + SHIFTED)


def _plot_score(ax: Axes, family: Panel, column: str, results: Results) -> None:
    if family.theory:
        ax.plot(
            "n", column, data=family.theory["curve"], color=ink(), label="Bayes-optimal (theory)"
        )
    slot = slots(ax, family.rows, column)
    for name, rows in family.rows.groupby("name", sort=False):
        plot_means(
            ax, rows, "n", column, str(name), slot=slot[str(name)], **results.style(str(name))
        )
    set_title(ax, family.title)
    ax.set(xlabel=SAMPLES, ylabel=_AXES[column])
    size_axis(ax, family.rows["n"])
    log_axes(ax, "y")
