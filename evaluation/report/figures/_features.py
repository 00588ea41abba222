"""The figures of what is learned: overlaps by feature and by layer, k_c, and free energies."""

import json
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayes_fl.model import PERCEPTRON, Attention
from evaluation.report.drawing import (
    SAMPLES,
    SHIFTED,
    THEORY,
    Drawing,
    Results,
    cross_out,
    include_unit_range,
    ink,
    marker_size,
    plot_means,
    plot_methods,
    set_title,
    shade,
    shaded,
    size_axis,
    spread_out,
)
from evaluation.report.wording import literal, with_commas
from evaluation.store import start_named


def overlaps(results: Results) -> Drawing | None:
    """Draw each feature's overlap for up to six sizes n, with a panel for each method."""
    rows = results.rows[(results.rows["link"] == "") & (results.rows["architecture"] == PERCEPTRON)]
    is_matched = np.array([_is_permuted(row) for row in rows.itertuples()], bool)
    shown = rows["matched_overlaps"].where(is_matched, rows["overlaps"])
    rows = rows.assign(is_matched=is_matched, shown=shown).dropna(subset="shown")
    panels = results.split(rows, "name")
    if not panels:
        return None
    figure, each = results.panels(panels)
    sizes = spread_out((n for panel in panels for n in panel.rows["n"]), most=6)
    for ax, panel in each:
        matched = panel.rows["is_matched"].any()
        # A draw has the overlap q. The posterior mean, the best estimate, has its square root.
        power = 0.5 if matched and panel.rows["start"].isna().all() else 1
        for n, colour in shaded(sizes):
            runs = panel.rows[panel.rows["n"] == n]
            if runs.empty:
                continue
            label = f"$n$ = {n:,}"
            _plot_overlaps(ax, runs, label, colour)
            if panel.theory:
                best = np.array(panel.theory["points"][str(n)]["overlaps"]) ** power
                features = np.arange(best.size) + 1
                ax.step(features, best, where="mid", color=colour, label=f"_{label} (theory)")
        ax.set(xlabel="feature $i$", ylabel="matched overlap" if matched else "overlap $q_i$")
        ax.locator_params("x", integer=True)
        include_unit_range(ax)
    caption = (
        "Features are in order of decreasing readout. Points are the mean cosine between a row and "
        "the teacher's, and lines are the theory."
    )
    if any(panel.rows["is_matched"].any() for panel in panels):
        caption += (
            " Where rows come in any order, each is first matched to a feature, which lifts "
            "unlearned features above 0 by chance. An estimator is set against the square root of "
            "the theory's overlap, the best possible."
        )
    return Drawing(figure, "Overlaps by feature", caption)


def _is_permuted(row: Any) -> bool:
    """Return whether the student's row i need not belong to feature i."""
    start = start_named(row.start)
    if start is None:
        return not isinstance(row.overlaps, list)
    # Chains that allow for the states follow each feature through their swaps.
    loses_track = not start.covers_states and json.loads(row.settings).get("swaps")
    return row.start == "random" or bool(loses_track)


def _plot_overlaps(ax: Axes, runs: pd.DataFrame, label: str, colour: Any) -> None:
    seeds = pd.DataFrame(runs["shown"].tolist())
    means = seeds.mean().set_axis(seeds.columns + 1)
    style: dict[str, Any] = {"color": colour, "markersize": marker_size(0.7), "fillstyle": "none"}
    se = seeds.sem().fillna(0)
    ax.errorbar(means.index, means, se, fmt="o", label=f"_{label}", **style)
    ax.plot([], [], "o-", label=label, **style)  # it only enters the legend
    if runs["converged"].eq(False).any():
        cross_out(ax, means)


def layers(results: Results) -> Drawing | None:
    """Draw each hidden layer's overlap against n, for deep teachers."""
    panels = results.families(results.rows.dropna(subset="layer_overlaps"))
    if not panels:
        return None
    depths = [max(map(len, panel.rows["layer_overlaps"])) for panel in panels]
    figure, axes = results.new_figure(sum(depths), columns=max(depths))
    free_axes = iter(axes)
    for panel, depth in zip(panels, depths, strict=True):
        for layer in range(depth):
            ax = next(free_axes)
            if panel.theory:
                curve = panel.theory["curve"]
                best = [point[layer] if point else np.nan for point in curve["layer_overlaps"]]
                ax.plot(curve["n"], best, color=ink(), label=THEORY)
            rows = panel.rows.assign(overlap=panel.rows["layer_overlaps"].str[layer])
            plot_methods(ax, rows.dropna(subset="overlap"), "overlap", results.style, log=False)
            set_title(ax, with_commas(panel.title, f"layer {layer + 1}"))
            ax.set(xlabel=SAMPLES, ylabel="mean matched overlap")
            size_axis(ax, panel.rows["n"])
            include_unit_range(ax)
    caption = (
        "The mean absolute cosine of a layer's rows with the teacher's, after matching the units "
        "of this layer and of those below. The matching lifts an unlearned layer above the "
        "theory's 0 by chance. A student with fewer layers has only the first."
    )
    return Drawing(figure, "Overlaps by layer", caption + SHIFTED)


def effective_width(results: Results) -> Drawing | None:
    """Draw k_c and the features that each method finds, against n."""
    panels = [
        panel
        for panel in results.families()
        if panel.theory or panel.rows[["features_found", "k_c_measured"]].notna().any(axis=None)
    ]
    if not panels:
        return None
    figure, each = results.shareable_panels(panels)
    for ax, panel in each:
        has_rank = (panel.rows["architecture"] == Attention.name).all()
        steps: dict[str, Any] = {"where": "mid", "color": ink()}
        if panel.theory and has_rank:
            curve = panel.theory["curve"]
            ax.step(curve["n"], curve["k_c"], label="effective rank (theory)", **steps)
        elif panel.theory:
            steps["data"] = panel.theory["curve"]
            ax.step("n", "k_c", label="$k_c$ (theory)", **steps)
            ax.step("n", "k_spinodal", ":", label=r"$k_\mathrm{spinodal}$ (theory)", **steps)
        plot_methods(ax, _counted(panel.rows), "features_found", results.style, log=False)
        for name, rows in panel.rows.dropna(subset="k_c_measured").groupby("name", sort=False):
            label = f"{name}: measured {'rank' if has_rank else '$k_c$'}"
            _plot_measured_width(ax, rows, label, results.style(name))
        ax.set(xlabel=SAMPLES, ylabel="effective rank" if has_rank else "features learned")
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=(1, 2, 5, 10)))
        size_axis(ax, panel.rows["n"])
        include_unit_range(ax)
    caption = (
        "k_c is how many of the teacher's features the optimum learns, and k_spinodal how many it "
        "could keep if it started with them. Points are means over seeds."
    )
    is_attention = results.rows["architecture"] == Attention.name
    if is_attention.any():
        caption = ("Points are means over seeds." if is_attention.all() else caption) + (
            " The data show the attention's matrix through noise, and the effective rank counts "
            "the eigenvalues that lie beyond those of that noise."
        )
    if len(_counted(results.rows)):
        caption += " A feature is found when some unit's absolute cosine with it exceeds 0.7."
    if (results.rows["start"] == "guided").any():
        caption += (
            " A guided sampler starts with k_c of the teacher's rows, so its points do not "
            "measure k_c."
        )
    title = "Effective rank against n" if is_attention.all() else "Effective width against n"
    return Drawing(figure, title, caption + SHIFTED)


def _counted(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that count their features by overlaps, and do not measure k_c."""
    return rows[rows["features_found"].notna() & rows["k_c_measured"].isna()]


def _plot_measured_width(ax: Axes, rows: pd.DataFrame, label: str, style: dict[str, Any]) -> None:
    plot_means(ax, rows, "n", "k_c_measured", label, **style)
    bracket = ["k_c_interval_low", "k_c_interval_high", "k_lower", "k_upper"]
    means = rows.groupby("n")[bracket].mean().astype(float)
    if means.isna().any(axis=None):  # TAP has no bracket
        return
    colour = style["color"]
    label = literal("90% interval of ") + "$k_c$"
    shade(ax, means.index, means["k_c_interval_low"], means["k_c_interval_high"], colour, label)
    pale = {"color": colour, "alpha": 0.6, "markeredgewidth": 0}
    ax.plot(means["k_upper"], "v", label="most from teacher starts", **pale)
    ax.plot(means["k_lower"], "^", label="fewest from random starts", **pale)


def free_energy(results: Results) -> Drawing | None:
    """Draw the free energy of the feature seen farthest on each side of its threshold."""
    profiles = pd.DataFrame(
        row | {"feature": int(feature), "energy": row["details"]["free_energies"][int(feature) - 1]}
        for row in results.of("width").to_dict("records")
        for feature in row["details"]["profiles"]
    )
    if profiles.empty:
        return None
    features = [rows for _, rows in profiles.groupby(["family", "label", "seed", "feature"])]
    chosen = max(features, key=lambda rows: min(rows["energy"].max(), -rows["energy"].min()))
    figure, (ax,) = results.new_figure(1)
    for row, colour in shaded(chosen.sort_values("n").itertuples()):
        se = row.details["free_energies_se"][row.feature - 1]
        label = f"$n$ = {row.n:,}: {row.energy:+.1f} \u00b1 {se:.1f}"
        label += "" if row.converged else ", not converged"
        profile = np.array(row.details["profiles"][str(row.feature)], float)
        ax.plot(row.details["profile_overlaps"], profile, color=colour, label=label)
    ax.axvline(0.5, color=ink(), linestyle=":")
    ax.set(xlabel="overlap of the nearest row", xlim=(0, 1))
    ax.set(ylabel="free energy (nats)", ylim=(-1, 20))
    set_title(ax, f"feature {row.feature}, seed {row.seed}")
    caption = (
        "The legend gives the free energy of the learned state, right of the dotted line, less "
        "that of the unlearned one. The left well lies above 0 because the nearest of k rows "
        "overlaps by chance."
    )
    return Drawing(figure, "One feature's free energy", caption)
