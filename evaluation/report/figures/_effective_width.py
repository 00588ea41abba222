"""k_c and the features found against n, and the free energies behind a measured k_c."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evaluation.report.drawing import (
    SAMPLES,
    SHIFTED,
    Drawing,
    Results,
    ink,
    plot_means,
    set_title,
    shades,
    size_axis,
    slots,
)
from evaluation.report.wording import literal

_COUNTS = ["features_found", "k_c_measured"]


def draw(results: Results) -> Drawing | None:
    families = [f for f in results.families() if f.theory or f.rows[_COUNTS].notna().any(axis=None)]
    if not families:
        return None
    figure, each = results.shareable_panels(families)
    for ax, family in each:
        if family.theory:
            curve = family.theory["curve"]
            ax.step(curve["n"], curve["k_c"], where="mid", color=ink(), label="$k_c$ (theory)")
            ax.step(
                curve["n"],
                curve["k_spinodal"],
                ":",
                where="mid",
                color=ink(),
                label=r"$k_\mathrm{spinodal}$ (theory)",
            )
        counted = family.rows[family.rows["k_c_measured"].isna()].dropna(subset="features_found")
        slot = slots(ax, counted, "features_found", log=False)
        for name, rows in counted.groupby("name", sort=False):
            plot_means(
                ax,
                rows,
                "n",
                "features_found",
                str(name),
                slot=slot[str(name)],
                **results.style(str(name)),
            )
        for name, rows in family.rows.dropna(subset="k_c_measured").groupby("name", sort=False):
            _plot_measured(ax, rows, str(name), results.style(str(name)))
        ax.set(xlabel=SAMPLES, ylabel="features learned")
        ax.update_datalim(
            [(1, 0), (1, 1)], updatex=False
        )  # a count that never changes still needs whole ticks
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=(1, 2, 5, 10)))
        size_axis(ax, family.rows["n"])
    caption = (
        "k_c is how many of the teacher's features the optimum learns, and k_spinodal how many it could keep if it "
        "started with them. Points are means over seeds."
    )
    if (results.rows["features_found"].notna() & results.rows["k_c_measured"].isna()).any():
        caption += " A feature is found when some unit's absolute cosine with it exceeds 0.7."
    if (results.rows["start"] == "guided").any():
        caption += " A guided sampler starts with k_c of the teacher's rows, so its points do not measure k_c."
    return Drawing(figure, "Effective width against n", caption + SHIFTED)


def _plot_measured(ax: Axes, rows: pd.DataFrame, name: str, style: dict[str, Any]) -> None:
    colour = style["color"]
    means = (
        rows.groupby("n")[["k_c_interval_low", "k_c_interval_high", "k_lower", "k_upper"]]
        .mean()
        .astype(float)
    )
    plot_means(ax, rows, "n", "k_c_measured", f"{name}: measured $k_c$", **style)
    if means.isna().any(axis=None):  # TAP has no bracket
        return
    low, high, label = (
        means["k_c_interval_low"],
        means["k_c_interval_high"],
        literal("90% interval of ") + "$k_c$",
    )
    ax.fill_between(means.index, low, high, color=colour, alpha=0.2, linewidth=0, label=label)
    for column, marker, label in (
        ("k_upper", "v", "most from teacher"),
        ("k_lower", "^", "fewest from random"),
    ):
        ax.plot(
            means[column],
            marker,
            color=colour,
            alpha=0.6,
            markeredgewidth=0,
            label=f"{label} starts",
        )


def draw_profiles(results: Results) -> Drawing | None:
    measured = pd.DataFrame(
        row
        | {
            "feature": int(feature),
            "profile": profile,
            "energy": row["details"]["free_energies"][int(feature) - 1],
        }
        for row in results.of("width").to_dict("records")
        for feature, profile in row["details"]["profiles"].items()
    )
    if measured.empty:
        return None
    # The feature that was seen farthest on both sides of its transition.
    groups = (rows for _, rows in measured.groupby(["family", "label", "seed", "feature"]))
    rows = max(
        groups, key=lambda rows: min(rows["energy"].max(), -rows["energy"].min())
    ).sort_values("n")
    figure, (ax,) = results.new_figure(1)
    for row, colour in zip(rows.itertuples(), shades(len(rows)), strict=True):
        se = row.details["free_energies_se"][row.feature - 1]
        label = f"$n$ = {row.n:,}: {row.energy:+.1f} \u00b1 {se:.1f}" + (
            "" if row.converged else ", not converged"
        )
        ax.plot(
            row.details["profile_overlaps"], np.array(row.profile, float), color=colour, label=label
        )
    ax.axvline(0.5, color=ink(), linestyle=":")
    ax.set(
        xlabel="overlap of the nearest row", ylabel="free energy (nats)", xlim=(0, 1), ylim=(-1, 20)
    )
    set_title(ax, f"feature {row.feature}, seed {row.seed}")
    caption = (
        "The legend gives the free energy of the learned state, right of the dotted line, less that of the "
        "unlearned one. The left well lies above 0 because the nearest of k rows overlaps by chance."
    )
    return Drawing(figure, "One feature's free energy", caption)
