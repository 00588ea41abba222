"""Each optimiser's gap and features, against samples and against compute."""

import json
import re

import pandas as pd

from evaluation.report.drawing import (
    SAMPLES,
    SHIFTED,
    Drawing,
    Results,
    ink,
    log_axes,
    nth_style,
    plot_means,
    set_title,
    size_axis,
    slots,
)
from evaluation.report.wording import optimum_name


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset=["ratio", "features_found"])
    rows = rows.assign(
        epochs=pd.to_numeric(
            [json.loads(settings).get("epochs") for settings in rows["settings"]], errors="coerce"
        ),
        name=[re.sub(r",? \S*epochs ?= ?[\d,]*\d", "", name) for name in rows["name"]],
    )
    if not (families := results.families(rows.dropna(subset="epochs"))):
        return None
    figure, axes = results.new_figure(4 * len(families), columns=2, height=0.85)
    panels = iter(axes)
    # These names are in no other figure, so they can have the first colours.
    styles = {name: nth_style(rank) for rank, name in enumerate(rows["name"].unique())}
    for title, rows, theory in families:
        n = rows["n"].max()
        views = {
            "n": (rows[rows["epochs"] == rows.groupby("name")["epochs"].transform("max")], SAMPLES),
            "epochs": (rows[rows["n"] == n], f"passes over the data, at $n$ = {n:,}"),
        }
        scores = {
            "ratio": f"error / optimum ({optimum_name(rows)})",
            "features_found": "features found",
        }
        for x, (shown, xlabel) in views.items():
            for y, ylabel in scores.items():
                set_title(ax := next(panels), title)
                slot = slots(ax, shown, y, x, log=y == "ratio")
                for name, part in shown.groupby("name", sort=False):
                    plot_means(ax, part, x, y, str(name), slot=slot[str(name)], **styles[name])
                if y == "features_found" and theory:
                    ax.plot(
                        shown.groupby(x)["k_c"].first().astype(float),
                        ":_",
                        color=ink(),
                        label="$k_c$ (theory)",
                    )
                ax.set(xlabel=xlabel, ylabel=ylabel)
                size_axis(ax, shown[x])
                if y == "ratio":
                    log_axes(ax, "y")
    caption = (
        "Means over seeds with their standard errors. Against samples, each method has its most epochs. Against "
        "passes, each point is a whole run with its own schedule. A tuned run takes six times as many, or more."
    )
    return Drawing(figure, "Optimisers, against samples and compute", caption + SHIFTED)
