"""Colours, markers, titles and ticks. All follow the Matplotlib style in force."""

from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler

from evaluation.report.wording import wrapped

_MARKERS = "osD^vP*<>hp"
_LETTER = 0.56  # a letter's mean width, in font sizes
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
# On a logarithmic axis whose ends differ by up to this factor, the multiples of each power of 10
# that get a label. A label takes more room along x.
_MULTIPLES: dict[str, dict[float, tuple[float, ...]]] = {
    "x": {4: (1, 1.5, 2, 3, 5, 7), 25: (1, 2, 5), 200: (1, 3)},
    "y": {12: (1, 1.5, 2, 3, 5, 7), 70: (1, 2, 3, 5), 300: (1, 2, 5), 2000: (1, 3)},
}
_NEARLY_LINEAR = 3  # ends that differ by less than this factor get evenly spaced ticks
_PLAIN_NUMBER = "{x:,.7g}"


def ink() -> Any:
    """Return the colour of theories and marks, which is black except on a dark background."""
    return rcParams["text.color"]


def marker_size(factor: float) -> float:
    return factor * rcParams["lines.markersize"]


def nth_colour(rank: int) -> str:
    """Return the style's colours in turn, and when they run out, others that are far from them."""
    given = rcParams["axes.prop_cycle"].by_key().get("color", _PALETTE)
    colours = _extended(tuple(map(to_hex, given)))
    return colours[rank % len(colours)]


def nth_style(rank: int) -> dict[str, Any]:
    return {"color": nth_colour(rank), "marker": _MARKERS[rank % len(_MARKERS)]}


@cache
def _extended(given: tuple[str, ...]) -> list[str]:
    """Return the colours, followed by others of which each is farthest from all before it."""
    grid = np.array(list(product(np.linspace(0.15, 0.8, 6), repeat=3)))
    visible = grid[(luminance(grid) > 0.2) & (luminance(grid) < 0.7)]  # on white and on black
    chosen = [to_rgb(colour) for colour in dict.fromkeys(given)]
    for _ in visible:
        distances = np.linalg.norm(visible[:, None] - np.array(chosen), axis=2).min(axis=1)
        chosen.append(tuple(visible[distances.argmax()]))
    return list(dict.fromkeys(map(to_hex, chosen)))


def luminance(rgb: Any) -> Any:
    return np.dot(rgb, (0.3, 0.59, 0.11))


def shaded(items: Iterable[Any]) -> list[tuple[Any, Any]]:
    """Return each of some ordered items with its colour from the style's colour map."""
    items = list(items)
    colours = colormaps[rcParams["image.cmap"]](np.linspace(0, 0.85, len(items)))
    return list(zip(items, colours, strict=True))


def spread_out(values: Iterable[Any], most: int) -> list[Any]:
    """Return up to `most` of the distinct values, evenly chosen and in order."""
    ordered = sorted(set(values))
    indices = np.linspace(0, len(ordered) - 1, most).round().astype(int)
    return [ordered[index] for index in np.unique(indices)]


def letters_across(box: Any, font_size: Any) -> int:
    """Return how many letters fit across an axes or a figure."""
    points = 72 * box.bbox.width / box.figure.dpi
    return int(points / (_LETTER * FontProperties(size=font_size).get_size_in_points()))


def set_title(ax: Axes, title: str) -> None:
    """Set a title that wraps to fit. An empty one leaves the user's own in place."""
    if title:
        ax.set_title(wrapped(title, int(1.1 * letters_across(ax, rcParams["axes.titlesize"]))))


class _RoundTicks(ticker.LogLocator):
    """Hands over to the locator that suits the range, also one that the user sets later."""

    def __init__(self, axis_name: str) -> None:
        super().__init__()
        self._axis_name = axis_name

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        if 0 < high < _NEARLY_LINEAR * low:
            even = ticker.MaxNLocator(4 if self._axis_name == "x" else 8, steps=(1, 2, 5, 10))
            return np.array([tick for tick in even.tick_values(low, high) if tick > 0])
        for factor, multiples in _MULTIPLES[self._axis_name].items():
            if high < factor * low:
                return ticker.LogLocator(subs=multiples, numticks=99).tick_values(low, high)
        return super().tick_values(low, high)


def log_axes(ax: Axes, which: str) -> None:
    """Make the axes `x`, `y` or `xy` logarithmic, with enough labels to read values off."""
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        axis.set_major_locator(_RoundTicks(name))
        axis.set_minor_formatter(ticker.NullFormatter())
        low, high = axis.get_view_interval()
        is_short = high < max(_MULTIPLES[name]) * low
        if low > 1e-4 and high < (1e6 if is_short else 1e4):
            axis.set_major_formatter(_PLAIN_NUMBER)
        else:
            every_tick = (np.inf, np.inf)
            axis.set_major_formatter(ticker.LogFormatterSciNotation(minor_thresholds=every_tick))


def size_axis(ax: Axes, sizes: Iterable[float]) -> None:
    """Make x logarithmic, with a tick at each size that was run, also by an earlier figure here."""
    earlier = getattr(ax.xaxis.get_minor_locator(), "locs", [])
    sizes = sorted({*earlier, *map(float, sizes)})
    ax.set_xscale("log")
    ax.xaxis.set_minor_locator(ticker.FixedLocator(sizes))
    if len(sizes) == 1:  # its half and its double give the axis a scale
        sizes = [max(1, round(factor * sizes[0])) for factor in (0.5, 1, 2)]
        ax.update_datalim([(size, 1) for size in sizes], updatey=False)
        ax.autoscale_view(scaley=False)
    ax.xaxis.set_major_locator(ticker.FixedLocator(_sizes_with_room(ax, sizes)))
    ax.xaxis.set_major_formatter(_PLAIN_NUMBER)
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _sizes_with_room(ax: Axes, sizes: list[float]) -> list[float]:
    """Return the sizes that have room for a label. Both ends always have."""
    if not sizes:
        return []
    letters = len(_PLAIN_NUMBER.format(x=sizes[-1])) + 1
    share = letters / max(letters, letters_across(ax, rcParams["xtick.labelsize"]))
    least_ratio = (sizes[-1] / sizes[0]) ** share
    kept = sizes[:1]
    for size in sizes[1:-1]:
        if kept[-1] * least_ratio <= size <= sizes[-1] / least_ratio:
            kept.append(size)
    return [*kept, sizes[-1]]


def include_unit_range(ax: Axes) -> None:
    """Keep 0 and 1 in view along y, which also gives whole ticks to a count that never changes."""
    ax.update_datalim([(1, 0), (1, 1)], updatex=False)
    ax.autoscale_view()


def share_range(axes: list[Axes]) -> None:
    """Give all panels one logarithmic range along y, which can still grow."""
    ends = [(1, y) for ax in axes for y in (ax.dataLim.minposy, ax.dataLim.y1)]
    for ax in axes:
        ax.update_datalim(ends, updatex=False)
        ax.autoscale_view()
        log_axes(ax, "y")
