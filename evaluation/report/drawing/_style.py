"""Colours, markers and sizes. All follow the Matplotlib style in force, which for a report is `REPORT_STYLE`."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.colors import to_hex, to_rgb
from matplotlib.rcsetup import cycler

_MARKERS = "osD^vP*<>hp"
_LUMINANCE = (0.3, 0.59, 0.11)
# The palette of Okabe and Ito, then three of Paul Tol's, which colour-blind readers can tell apart.
_PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#777777",
    "#332288",
    "#882255",
    "#999933",
)
# A panel is as wide as a journal's column, so that a saved figure needs no scaling.
REPORT_STYLE: Any = {
    "figure.figsize": (3.4, 2.6),
    "font.size": 8,
    "axes.titlesize": "medium",
    "legend.fontsize": 7,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "axes.prop_cycle": cycler(color=_PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "text.usetex": False,
    "pdf.fonttype": 42,
}


def ink() -> Any:
    """The colour of theories and marks: black, except on a dark background."""
    return rcParams["text.color"]


def marker_size(factor: float) -> float:
    return factor * rcParams["lines.markersize"]


def nth_colour(rank: int) -> str:
    """The style's colours in turn, and when they run out, others that are far from them."""
    colours = _extended(
        tuple(map(to_hex, rcParams["axes.prop_cycle"].by_key().get("color", _PALETTE)))
    )
    return colours[rank % len(colours)]


def nth_style(rank: int) -> dict[str, Any]:
    return {"color": nth_colour(rank), "marker": _MARKERS[rank % len(_MARKERS)]}


@cache
def _extended(given: tuple[str, ...]) -> list[str]:
    grid = np.array(list(product(np.linspace(0.15, 0.8, 6), repeat=3)))
    candidates = grid[
        (luminance(grid) > 0.2) & (luminance(grid) < 0.7)
    ]  # visible on white and on black
    chosen = [to_rgb(colour) for colour in dict.fromkeys(given)]
    for _ in candidates:
        distances = np.linalg.norm(candidates[:, None] - np.array(chosen), axis=2).min(axis=1)
        chosen.append(tuple(candidates[distances.argmax()]))
    return list(dict.fromkeys(map(to_hex, chosen)))


def luminance(rgb: Any) -> Any:
    return np.dot(rgb, _LUMINANCE)


def shades(count: int) -> np.ndarray:
    """Colours for an ordered quantity, from the style's colour map."""
    return colormaps[rcParams["image.cmap"]](np.linspace(0, 0.85, count))
