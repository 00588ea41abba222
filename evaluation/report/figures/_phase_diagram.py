"""Over n and the readouts' exponent: where a feature can be learned, and where methods learn it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report.drawing import SAMPLES, Drawing, Panel, Results, ink, log_axes, set_title
from evaluation.report.wording import problem_title, varying_columns, with_commas

Diagram = dict[float, Panel]  # families that differ only in the exponent, by that exponent

_SHARES = (0.2, 0.4, 0.7)  # of k: the ranks of the features shown
_MARGIN = 1.5  # of the range of n
_REGIONS = {
    "cannot be learned (theory)": "#cfcfcf",
    "cannot be learned, but is stable once known": "#f6dfb8",
    "can be learned (theory)": "#e6f3fa",
}


def phase_diagram(results: Results) -> Drawing | None:
    """Draw a panel for each of up to three features."""
    shown = [
        (title, diagram, rank)
        for title, diagram in _diagrams(results).items()
        for rank in _ranks(diagram)
    ]
    if not shown:
        return None
    figure, axes = results.new_figure(len(shown), height=1.15)
    for ax, (title, diagram, rank) in zip(axes, shown, strict=True):
        counts = pd.DataFrame(_counts(diagram), columns=["label", "name", "exponent", "n", "count"])
        _plot_regions(ax, diagram, rank)
        for (label, name), own in counts.groupby(["label", "name"], sort=False):
            _plot_boundary(ax, own, rank, label, results.style(name))
        set_title(ax, with_commas(title, f"feature {rank}"))
        ax.set(xlabel=SAMPLES, ylabel=r"readout exponent $\beta$", yticks=list(diagram))
        log_axes(ax, "x")
    caption = (
        "The optimum learns a feature to the right of the solid line, its threshold. Between the "
        "dashed spinodal and that line, a chain that starts from the teacher keeps it. A method's "
        "line is where its mean count of features comes within 1/2 of the feature's rank, by "
        "interpolation in log n. Its distance from the threshold is the gap between optimal and "
        "algorithmic. A triangle says that this lies beyond the n that were run. The regions are "
        "for large d, and at a finite d a feature can be learned somewhat sooner."
    )
    return Drawing(figure, "The phase diagram", caption)


def _diagrams(results: Results) -> dict[str, Diagram]:
    """Return by its title each diagram that has two exponents or more."""
    others = [column for column in varying_columns(results.rows) if column != "readout"]
    diagrams: dict[str, Diagram] = defaultdict(dict)
    for panel in results.families():
        first = panel.rows.iloc[0]
        if first["readout"].startswith("power:") and "n_thresholds" in panel.theory:
            exponent = float(first["readout"].removeprefix("power:"))
            diagrams[problem_title(first, others)][exponent] = panel
    return {title: dict(sorted(own.items())) for title, own in diagrams.items() if len(own) > 1}


def _ranks(diagram: Diagram) -> list[int]:
    k = min(len(panel.theory["n_thresholds"]) for panel in diagram.values())
    return sorted({max(1, round(share * k)) for share in _SHARES})


def _counts(diagram: Diagram) -> Iterator[tuple[str, str, float, float, float]]:
    """Yield a label, a method's name, an exponent, an n, and the features learned there."""
    for exponent, panel in diagram.items():
        for row in panel.rows.itertuples():
            curve = row.curve if isinstance(row.curve, dict) else {}
            if pd.notna(row.k_c_mean):
                yield f"$k_c$ measured by {row.name}", row.name, exponent, row.n, row.k_c_mean
            elif "steps" in curve and "features_found" in curve:  # one pass has every n along it
                for n, count in zip(curve["n"], curve["features_found"], strict=True):
                    yield row.name, row.name, exponent, n, count
            elif pd.notna(row.features_found):
                yield row.name, row.name, exponent, row.n, row.features_found


def _plot_regions(ax: Axes, diagram: Diagram, rank: int) -> None:
    """Shade the theory's three regions, and set the range of n."""
    sizes = pd.concat([panel.rows["n"] for panel in diagram.values()])
    far = 1e3 * _MARGIN * sizes.max()

    def transitions(name: str) -> list[float]:
        # One that is out of all reach is stored as null.
        return [min(panel.theory[name][rank - 1] or far, far) for panel in diagram.values()]

    exponents = list(diagram)
    spinodals = transitions("n_spinodals")
    thresholds = transitions("n_thresholds")
    least = min(sizes.min(), *spinodals) / _MARGIN
    borders = [least, spinodals, thresholds, far]
    for (label, colour), left, right in zip(_REGIONS.items(), borders, borders[1:], strict=False):
        ax.fill_betweenx(exponents, left, right, color=colour, linewidth=0, label=label, zorder=0)
    ax.plot(thresholds, exponents, color=ink(), label="threshold")
    ax.plot(spinodals, exponents, "--", color=ink(), label="spinodal")
    ax.set_xlim(least, _MARGIN * sizes.max())


def _plot_boundary(
    ax: Axes, counts: pd.DataFrame, rank: int, label: str, style: dict[str, Any]
) -> None:
    crossings = {
        exponent: crossing(own.groupby("n")["count"].mean(), rank - 0.5)
        for exponent, own in counts.groupby("exponent")
    }
    places = pd.DataFrame.from_dict(crossings, orient="index", columns=["n", "side"])
    ax.plot(places["n"].where(places["side"] == ""), places.index, label=label, **style)
    for side, beyond in places[places["side"] != ""].groupby("side"):
        mark: dict[str, Any] = style | {"marker": side, "fillstyle": "none", "linestyle": "none"}
        ax.plot(beyond["n"], beyond.index, label=f"_{label}, beyond", **mark)


def crossing(counts: pd.Series, level: float) -> tuple[float, str]:
    """Return the n from which the counts stay at the level or above, and an empty text.

    If that n is outside their range, return the nearer end and `<` or `>`.
    """
    sizes = counts.index.to_numpy(float)
    below = np.flatnonzero(counts < level)
    if not below.size:
        return sizes[0], "<"
    if below[-1] == len(counts) - 1:
        return sizes[-1], ">"
    across = slice(below[-1], below[-1] + 2)
    return float(np.exp(np.interp(level, counts.iloc[across], np.log(sizes[across])))), ""
