"""Training curves of a narrow and the widest student."""

import numpy as np
import pandas as pd

from evaluation.report.drawing import Drawing, Results, ink, log_axes, nth_colour
from evaluation.report.wording import optimum_name


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset=["curve", "width"])
    complete = np.array([{"error", "train_loss"} <= set(curve) for curve in rows["curve"]], bool)
    families = results.split(rows[complete], "series")
    if not families:
        return None
    figure, each = results.panels(families)
    ranks: dict[int, int] = {}  # a width has one colour in all panels
    for ax, family in each:
        rows = family.rows[family.rows["n"] == family.rows["n"].min()].drop_duplicates("key")
        first, widths = rows.iloc[0], rows["width"].unique()
        narrow = min(widths, key=lambda width: abs(width - (first["k_c"] if family.theory else 0)))
        for width in sorted({narrow, max(widths)}):
            colour = nth_colour(ranks.setdefault(width, len(ranks)))
            curves = pd.concat(
                map(pd.DataFrame, rows.loc[rows["width"] == width, "curve"])
            ).groupby("epoch")
            mean, se = curves.mean(), curves.sem().fillna(0)
            ax.plot(mean["error"] + first["noise_var"], color=colour, label=f"width {width}, test")
            band = (mean["error"] + first["noise_var"] + sign * se["error"] for sign in (-1, 1))
            ax.fill_between(
                mean.index,
                *band,
                color=colour,
                alpha=0.2,
                linewidth=0,
                label=f"_width {width}, test",
            )
            ax.plot(mean["train_loss"], "--", color=colour, label=f"width {width}, training")
        if rows["reference_error"].notna().all():
            optimum = rows["reference_error"].mean() + first["noise_var"]
            ax.axhline(optimum, color=ink(), label=f"Bayes-optimal ({optimum_name(rows)})")
        ax.set(xlabel=f"passes, at $n$ = {first['n']:,}", ylabel="loss, with the label noise")
        log_axes(ax, "xy")
    caption = (
        "The student whose width is nearest k_c, and the widest. The test loss is exact; the student never sees it. "
        "A tuned method's curve is that of its last fit, which starts from the weights that the search left."
    )
    return Drawing(figure, "Training curves", caption)
