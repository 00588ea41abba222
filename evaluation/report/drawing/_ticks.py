"""Ticks from which values can be read off a logarithmic axis."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    LogFormatterSciNotation,
    LogLocator,
    MaxNLocator,
    NullFormatter,
)

from evaluation.report.drawing._layout import letters_across

# For a range of up to this factor, the multiples of each power of 10 that get a label. One takes more room along x.
_MULTIPLES: dict[str, dict[float, Sequence[float]]] = {
    "x": {4: (1, 1.5, 2, 3, 5, 7), 25: (1, 2, 5), 200: (1, 3)},
    "y": {12: (1, 1.5, 2, 3, 5, 7), 70: (1, 2, 3, 5), 300: (1, 2, 5), 2000: (1, 3)},
}
_NEARLY_LINEAR = 3  # a range of less than this factor has evenly spaced ticks
_GAP = 1.5  # letters between two labels


class _RoundTicks(LogLocator):
    """It chooses when it is drawn, so it also suits limits that the user sets later."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        if 0 < high < _NEARLY_LINEAR * low:
            ticks = np.asarray(
                MaxNLocator(4 if self._name == "x" else 8, steps=(1, 2, 5, 10)).tick_values(
                    low, high
                )
            )
            return ticks[ticks > 0]
        for span, multiples in _MULTIPLES[self._name].items():
            if high < span * low:
                return LogLocator(subs=multiples, numticks=99).tick_values(low, high)
        return super().tick_values(low, high)


class _SizeTicks(_RoundTicks):
    """The sizes that were run, as many as have room for a label. Round numbers join a lone size."""

    def __init__(self, sizes: Iterable[float]) -> None:
        super().__init__("x")
        self.sizes = sorted(set(sizes))

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        wanted = [size for size in self.sizes if low <= size <= high]
        if len(wanted) > 1:
            wanted.insert(1, wanted.pop())  # both ends come first
        else:
            wanted += [
                tick
                for tick in super().tick_values(low, high)
                if low <= tick <= high and tick % 1 == 0
            ]
        ax: Any = self.axis.axes  # type: ignore[union-attr]
        letters_per_decade = letters_across(ax, rcParams["xtick.labelsize"]) / np.log10(high / low)

        def collide(first: float, second: float) -> bool:
            needed = (len(_size_label(first)) + len(_size_label(second))) / 2 + _GAP
            return bool(abs(np.log10(first / second)) * letters_per_decade < needed)

        kept: list[float] = []
        for tick in wanted:
            if not any(collide(tick, other) for other in kept):
                kept.append(tick)
        return np.sort(kept)


def _size_label(size: float, _: object = None) -> str:
    return f"{size:,.0f}" if size < 1e7 else f"{size:.3g}".replace("e+0", "e").replace("e+", "e")


def log_axes(ax: Axes, which: str) -> None:
    """Log scales, with labels between the powers of 10 where the range is short."""
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        low, high = axis.get_view_interval()
        axis.set_major_locator(_RoundTicks(name))
        is_short = high < max(_MULTIPLES[name]) * low
        if low > 1e-4 and high < (1e6 if is_short else 1e4):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.7g}"))
        else:
            axis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf)))
        axis.set_minor_formatter(NullFormatter())


def size_axis(ax: Axes, sizes: Iterable[float]) -> None:
    """A logarithmic x axis with a tick at each size that was run, also by an earlier figure on these axes."""
    earlier = getattr(ax.xaxis.get_major_locator(), "sizes", [])
    ticks = _SizeTicks([*earlier, *map(float, sizes)])
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(ticks)
    ax.xaxis.set_major_formatter(FuncFormatter(_size_label))
    ax.xaxis.set_minor_locator(FixedLocator(ticks.sizes))
    ax.xaxis.set_minor_formatter(NullFormatter())
