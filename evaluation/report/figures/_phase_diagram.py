"""Over n and the readouts' exponent: where a feature can be learned, and where each method learns it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report.drawing import SAMPLES, Drawing, Panel, Results, ink, log_axes, set_title
from evaluation.report.wording import problem_title, varying_columns

_SHARES = (0.2, 0.4, 0.7)  # of k: the ranks of the features shown
_MARGIN = 1.5  # of the range of n
_REGIONS = {
    "cannot be learned (theory)": "#cfcfcf",
    "cannot be learned, but is stable once known": "#f6dfb8",
    "can be learned (theory)": "#e6f3fa",
}


def draw(results: Results) -> Drawing | None:
    diagrams = _diagrams(results)
    panels = [
        (title, families, rank) for title, families in diagrams.items() for rank in _ranks(families)
    ]
    if not panels:
        return None
    figure, axes = results.new_figure(len(panels), height=1.15)
    for ax, (title, families, rank) in zip(axes, panels, strict=True):
        counts = pd.concat(
            [_counts(family).assign(exponent=exponent) for exponent, family in families.items()]
        )
        limits = _limits(counts, families, rank)
        _plot_regions(ax, families, rank, limits)
        for name, own in counts.groupby("name", sort=False):
            _plot_boundary(ax, own, rank, str(name), results.style(str(own["style"].iloc[0])))
        set_title(ax, ", ".join(filter(None, [title, f"feature {rank}"])))
        ax.set(
            xlabel=SAMPLES, ylabel=r"readout exponent $\beta$", xlim=limits, yticks=list(families)
        )
        log_axes(ax, "x")
    caption = (
        "The optimum learns a feature to the right of the solid line, its threshold. Between the dashed spinodal and "
        "that line, a chain that starts from the teacher keeps it. A method's line is where its mean count of features "
        "comes within 1/2 of the feature's rank, by interpolation in log n. Its distance from the threshold is the gap "
        "between optimal and algorithmic. A triangle says that this lies beyond the n that were run. The "
        "regions are for large d, and at a finite d a feature can be learned somewhat sooner."
    )
    return Drawing(figure, "The phase diagram", caption)


def _diagrams(results: Results) -> dict[str, dict[float, Panel]]:
    """The families that differ only in the exponent of a power law, by that exponent."""
    others = [column for column in varying_columns(results.rows) if column != "readout"]
    diagrams: dict[str, dict[float, Panel]] = {}
    for family in results.families():
        first = family.rows.iloc[0]
        if str(first["readout"]).startswith("power:") and "n_thresholds" in (family.theory or {}):
            exponent = float(first["readout"].removeprefix("power:"))
            diagrams.setdefault(problem_title(first, others), {})[exponent] = family
    return {
        title: dict(sorted(families.items()))
        for title, families in diagrams.items()
        if len(families) > 1
    }


def _ranks(families: dict[float, Panel]) -> list[int]:
    k = min(len((family.theory or {})["n_thresholds"]) for family in families.values())
    return sorted({max(1, round(share * k)) for share in _SHARES})


def _counts(family: Panel) -> pd.DataFrame:
    """The features that each row has at each n. One pass gives them for every n along it."""
    counts = []
    for row in family.rows.to_dict("records"):
        name = {"name": row["name"], "style": row["name"]}
        curve = row["curve"] if isinstance(row["curve"], dict) else {}
        if pd.notna(row["k_c_mean"]):
            counts.append(
                name
                | {
                    "name": f"$k_c$ measured by {row['name']}",
                    "n": row["n"],
                    "count": row["k_c_mean"],
                }
            )
        elif "steps" in curve and "features_found" in curve:
            counts += [
                name | {"n": n, "count": one}
                for n, one in zip(curve["n"], curve["features_found"], strict=True)
            ]
        elif pd.notna(row["features_found"]):
            counts.append(name | {"n": row["n"], "count": row["features_found"]})
    return pd.DataFrame(counts, columns=["name", "style", "n", "count"]).astype(
        {"n": float, "count": float}
    )


def _transitions(families: dict[float, Panel], name: str, rank: int) -> np.ndarray:
    """A transition that is out of all reach is stored as null."""
    return np.array(
        [(family.theory or {})[name][rank - 1] or np.inf for family in families.values()], float
    )


def _limits(counts: pd.DataFrame, families: dict[float, Panel], rank: int) -> tuple[float, float]:
    sizes = pd.concat([family.rows["n"] for family in families.values()])
    low = min(sizes.min(), _transitions(families, "n_spinodals", rank).min())
    return low / _MARGIN, max(sizes.max(), counts["n"].max()) * _MARGIN


def _plot_regions(
    ax: Axes, families: dict[float, Panel], rank: int, limits: tuple[float, float]
) -> None:
    exponents, far = list(families), 1e3 * limits[1]
    spinodals = np.minimum(_transitions(families, "n_spinodals", rank), far)
    thresholds = np.minimum(_transitions(families, "n_thresholds", rank), far)
    borders = [limits[0], spinodals, thresholds, far]
    for (label, colour), left, right in zip(_REGIONS.items(), borders, borders[1:], strict=False):
        ax.fill_betweenx(exponents, left, right, color=colour, linewidth=0, label=label, zorder=0)
    ax.plot(thresholds, exponents, color=ink(), label="threshold")
    ax.plot(spinodals, exponents, "--", color=ink(), label="spinodal")


def _plot_boundary(
    ax: Axes, counts: pd.DataFrame, rank: int, name: str, style: dict[str, Any]
) -> None:
    means = counts.groupby(["exponent", "n"])["count"].mean()
    crossings = {
        exponent: crossing(own.droplevel(0), rank - 0.5) for exponent, own in means.groupby(level=0)
    }
    places = pd.DataFrame.from_dict(crossings, orient="index", columns=["n", "side"])
    ax.plot(places["n"].where(places["side"] == ""), places.index, label=name, **style)
    for side, beyond in places[places["side"] != ""].groupby("side"):
        mark: dict[str, Any] = style | {"marker": side, "fillstyle": "none", "linestyle": "none"}
        ax.plot(beyond["n"], beyond.index, label=f"_{name}, beyond", **mark)


def crossing(counts: pd.Series, level: float) -> tuple[float, str]:
    """The n from which the counts stay at the level or above. If that is not among them, the end and `<` or `>`."""
    sizes, below = counts.index.to_numpy(float), np.flatnonzero(counts < level)
    if not below.size:
        return sizes[0], "<"
    if below[-1] == len(counts) - 1:
        return sizes[-1], ">"
    across = slice(below[-1], below[-1] + 2)
    return float(np.exp(np.interp(level, counts.iloc[across], np.log(sizes[across])))), ""
