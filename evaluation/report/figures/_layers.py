"""Each hidden layer's overlap against n, for deep teachers."""

import numpy as np
from matplotlib.axes import Axes

from evaluation.report.drawing import (
    SAMPLES,
    SHIFTED,
    Drawing,
    Panel,
    Results,
    ink,
    plot_means,
    set_title,
    size_axis,
    slots,
)


def draw(results: Results) -> Drawing | None:
    if not (families := results.families(results.rows.dropna(subset="layer_overlaps"))):
        return None
    depths = [int(family.rows["layer_overlaps"].map(len).max()) for family in families]
    figure, axes = results.new_figure(sum(depths), columns=max(depths))
    places = [
        (family, layer)
        for family, depth in zip(families, depths, strict=True)
        for layer in range(depth)
    ]
    for ax, (family, layer) in zip(axes, places, strict=True):
        _plot_layer(ax, family, layer, results)
    caption = (
        "The mean absolute cosine of a layer's rows with the teacher's, after matching the units of this layer and of "
        "those below. The matching lifts an unlearned layer above the theory's 0 by chance. A student with fewer "
        "layers has only the first."
    )
    return Drawing(figure, "Overlaps by layer", caption + SHIFTED)


def _plot_layer(ax: Axes, family: Panel, layer: int, results: Results) -> None:
    if family.theory:
        curve = family.theory["curve"]
        overlaps = [np.nan if point is None else point[layer] for point in curve["layer_overlaps"]]
        ax.plot(curve["n"], overlaps, color=ink(), label="Bayes-optimal (theory)")
    rows = family.rows.assign(overlap=family.rows["layer_overlaps"].str[layer]).dropna(
        subset="overlap"
    )
    slot = slots(ax, rows, "overlap", log=False)
    for name, own in rows.groupby("name", sort=False):
        plot_means(
            ax, own, "n", "overlap", str(name), slot=slot[str(name)], **results.style(str(name))
        )
    set_title(ax, ", ".join(filter(None, [family.title, f"layer {layer + 1}"])))
    ax.set(xlabel=SAMPLES, ylabel="mean matched overlap")
    size_axis(ax, family.rows["n"])
    ax.update_datalim([(1, 0), (1, 1)], updatex=False)
    ax.autoscale_view()
