"""Where a figure goes: onto new axes or the user's, with one legend for all of them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from bayes_fl.utils import InputError
from evaluation.report.wording import wrapped

NOT_CONVERGED, FEWER_SEEDS = "not converged", "fewer seeds"
_MAX_ENTRIES = 30
_LETTER = 0.56  # a letter's mean width, in font sizes
_HANDLE = 7  # letters that an entry's symbol and padding take


class Layout:
    """The axes of one figure: those that were `given`, or else those of a figure from `make`."""

    def __init__(
        self, given: list[Axes] | None = None, make: Callable[..., Figure] = Figure
    ) -> None:
        self.given, self._make = given, make
        self.axes: list[Axes] = []
        self._theirs = {id(artist) for ax in given or () for artist in labelled(ax)}

    def new_figure(
        self, count: int, columns: int | None = None, height: float = 1.0
    ) -> tuple[Any, list[Axes]]:
        if self.given is not None:
            if len(self.given) != count:
                raise InputError(
                    f"This figure has {count} panel(s), but ax has {len(self.given)}. Give that many axes, or first "
                    "select one problem or method from the table, as in table.query(\"readout == 'power:1'\")."
                )
            self.axes = self.given
            return self.axes[0].figure, self.axes
        columns = min(count, columns or (2 if count == 4 else 3))
        rows, (wide, high) = math.ceil(count / columns), rcParams["figure.figsize"]
        wide *= 1 if columns < 3 else 0.7  # three panels fit across a page
        figure = self._make(figsize=(wide * columns, high * height * rows), layout="constrained")
        self.axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        return figure, self.axes

    def legend_entries(self) -> dict[str, Any]:
        """One artist for each label. Ours that repeat a label are hidden from any legend that the user makes later."""
        entries: dict[str, Any] = {}
        for ax in self.axes:
            seen = set()
            for artist in labelled(ax):
                if (label := str(artist.get_label() or "_")).startswith("_"):
                    continue
                if label in seen and id(artist) not in self._theirs:
                    artist.set_label(f"_{label}")
                seen.add(label)
                entries.setdefault(label, artist)
        return dict(
            sorted(entries.items(), key=lambda entry: entry[0] in (NOT_CONVERGED, FEWER_SEEDS))
        )

    def add_legend(self, entries: dict[str, Any]) -> None:
        """Inside the first of the user's axes, or below a figure of ours, which grows to hold it."""
        if not entries:
            return
        handles, first = list(entries.values())[:_MAX_ENTRIES], self.axes[0]
        figure: Any = first.figure
        room = letters_across(first if self.given else figure, rcParams["legend.fontsize"])
        labels = [wrapped(label, room - _HANDLE) for label in list(entries)[:_MAX_ENTRIES]]
        title = (
            f"the first {_MAX_ENTRIES} of {len(entries)}" if len(entries) > _MAX_ENTRIES else None
        )
        if self.given:
            first.legend(handles, labels, title=title)
            return
        longest = max(len(line) for label in labels for line in label.split("\n"))
        columns = max(1, min(4, room // (longest + _HANDLE)))
        legend = figure.legend(
            handles, labels, title=title, loc="outside lower center", ncols=columns, frameon=False
        )
        figure.set_figheight(
            figure.get_figheight() + legend.get_window_extent().height / figure.dpi
        )


def labelled(ax: Axes) -> Iterator[Any]:
    yield from (*ax.lines, *ax.containers, *ax.collections, *ax.patches)


def letters_across(box: Any, font_size: Any) -> int:
    """How many letters fit across an axes or a figure."""
    points = 72 * box.bbox.width / box.figure.dpi
    return int(points / (_LETTER * FontProperties(size=font_size).get_size_in_points()))


def set_title(ax: Axes, title: str) -> None:
    """An empty one leaves the user's own in place."""
    if title:
        ax.set_title(wrapped(title, int(1.1 * letters_across(ax, rcParams["axes.titlesize"]))))
