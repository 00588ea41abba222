"""Heat maps over the readout law and n."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize

from evaluation.report.drawing import SAMPLES, Drawing, Results, luminance, set_title
from evaluation.report.wording import optimum_name, problem_title, varying_columns

_MOST = 7  # methods shown
_AXES = {"d": "dimension $d$", "k": "teacher width $k$", "noise_var": "noise variance"}


def draw(results: Results) -> Drawing | None:
    rows = results.rows.dropna(subset="error")
    if rows.empty:
        return None
    varying = varying_columns(rows) or ["readout"]
    rows = rows.assign(place=[problem_title(row, varying) for _, row in rows[varying].iterrows()])
    axis = ""
    if varying == ["readout"] and rows["readout"].str.startswith("power:").all():
        rows = rows.assign(place=rows["readout"].str.removeprefix("power:").astype(float))
        axis = r"readout exponent $\beta$"
    elif len(varying) == 1 and varying[0] in _AXES:
        rows, axis = rows.assign(place=rows[varying[0]]), _AXES[varying[0]]
    if rows["ratio"].isna().all() and rows["features_found"].isna().all():
        return None

    tap = rows[rows["optimum_kind"] == "tap"]
    others = rows[~rows["optimum_kind"].isin(["tap", "theory"])]
    features, ratios = (
        Normalize(0, rows["k"].max()),
        LogNorm(1, np.nanmax([2, rows["ratio"].max()])),
    )
    optimum = rows.drop_duplicates(["family", "n", "seed"]).assign(converged=True)
    maps = [
        (optimum, "k_c", "$k_c$ (theory)", features, "{:.0f}"),
        (optimum, "reference_error", f"optimal error ({optimum_name(rows)})", LogNorm(), "{:.2g}"),
    ]
    if len(tap):
        excess = tap.assign(excess=tap["k_c_mean"] - tap["k_c"].astype(float))
        maps += [
            (tap, "k_c_mean", "$k_c$ (TAP, mean count)", features, "{:.1f}"),
            (excess, "excess", "$k_c$: TAP less theory", CenteredNorm(), "{:+z.1f}"),
        ]
    for name, group in list(others.groupby("name", sort=False))[:_MOST]:
        maps += [
            (group, "features_found", f"features found: {name}", features, "{:.1f}"),
            (group, "ratio", f"error / optimum ({optimum_name(group)}): {name}", ratios, "{:.2f}"),
        ]
    figure, axes = results.new_figure(len(maps), columns=2, height=0.75)
    for ax, arguments in zip(axes, maps, strict=True):
        _heat_map(ax, *arguments)
        ax.set(xlabel=SAMPLES, ylabel=axis)
    caption = "Means over seeds. A cell marked x holds a run that did not converge, and one marked * lacks a seed."
    if others["name"].nunique() > _MOST:
        caption += f" Only the first {_MOST} methods are shown."
    return Drawing(figure, "Optimal against algorithmic", caption)


def _heat_map(
    ax: Axes, rows: pd.DataFrame, column: str, title: str, norm: Normalize, text: str
) -> None:
    grouped = rows.astype({column: float}).groupby(["place", "n"])
    means = grouped[column].mean().unstack()
    unconverged = grouped["converged"].min().eq(False).fillna(False).unstack(fill_value=False)
    incomplete = (grouped[column].count() < rows["seed"].nunique()).unstack(fill_value=False)
    set_title(ax, title)
    if means.isna().all(axis=None):
        return
    colours = {"reference_error": "cividis", "ratio": "magma_r", "excess": "RdBu_r"}.get(
        column, "viridis"
    )
    image = ax.imshow(means, origin="lower", aspect="auto", cmap=colours, norm=norm)
    ax.set_xticks(
        range(means.shape[1]),
        [f"{n:,}" for n in means.columns],
        fontsize="small",
        rotation=45 * (means.shape[1] > 6),
    )
    ax.set_yticks(range(means.shape[0]), [str(place) for place in means.index], fontsize="small")
    ax.grid(False)
    for (i, j), value in np.ndenumerate(
        means.to_numpy() if means.size <= 150 else np.empty((0, 0))
    ):
        if np.isfinite(value):
            dark = luminance(image.cmap(norm(value))[:3]) < 0.5
            mark = " x" * bool(unconverged.iloc[i, j]) + "*" * bool(incomplete.iloc[i, j])
            ax.text(
                j,
                i,
                text.format(value) + mark,
                ha="center",
                va="center",
                fontsize="small" if means.shape[1] < 7 else "xx-small",
                color="white" if dark else "black",
            )
