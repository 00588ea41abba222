"""Where a figure goes: onto new axes or the user's, with one legend for all of them.

Several problems can share one axes. The colour then tells the problem, and the marker the method.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_fl.utils import InputError
from evaluation.report.drawing._style import letters_across, nth_colour
from evaluation.report.wording import problem_title, wrapped
from evaluation.store import PROBLEM_COLUMNS, own_columns

NOT_CONVERGED = "not converged"
FEWER_SEEDS = "fewer seeds"
COMMON = "common"  # the gid of an artist that holds for every problem
_MAX_ENTRIES = 30
_HANDLE = 7  # letters that the symbol and the padding of a legend's entry take


class Layout:
    """The axes of one figure: those that were `given`, or else those of a figure from `make`."""

    def __init__(
        self, given: list[Axes] | None = None, make: Callable[..., Figure] = Figure
    ) -> None:
        self.given = given
        self.axes: list[Axes] = []
        self._make = make
        self._users_artists = {id(artist) for ax in given or () for artist in _artists(ax)}

    def new_figure(self, count: int, columns: int | None, height: float) -> tuple[Any, list[Axes]]:
        if self.given is not None:
            if len(self.given) != count:
                raise InputError(
                    f"This figure has {count} panel(s), but ax has {len(self.given)}. Give that "
                    "many axes, or first select one problem or method from the table, as in "
                    "table.query(\"readout == 'power:1'\")."
                )
            self.axes = self.given
            return self.axes[0].figure, self.axes
        columns = min(count, columns or (2 if count == 4 else 3))
        rows = math.ceil(count / columns)
        panel_width, panel_height = rcParams["figure.figsize"]
        if columns >= 3:
            panel_width *= 0.7  # so that three panels fit across a page
        size = (panel_width * columns, panel_height * height * rows)
        figure = self._make(figsize=size, layout="constrained")
        self.axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        return figure, self.axes

    def legend_entries(self) -> dict[str, Any]:
        """Return one artist for each label, and hide our repeats from any legend made later."""
        entries: dict[str, Any] = {}
        for ax in self.axes:
            seen = set()
            for artist in _artists(ax):
                label = str(artist.get_label() or "_")
                if label.startswith("_"):
                    continue
                if label in seen and id(artist) not in self._users_artists:
                    artist.set_label(f"_{label}")
                seen.add(label)
                entries.setdefault(label, artist)
        marks_last = sorted(entries, key=lambda label: label in (NOT_CONVERGED, FEWER_SEEDS))
        return {label: entries[label] for label in marks_last}

    def add_legend(self, entries: dict[str, Any]) -> None:
        """Put a legend inside the first of the user's axes, or below a figure of ours."""
        if not entries:
            return
        first = self.axes[0]
        figure: Any = first.figure
        room = letters_across(first if self.given else figure, rcParams["legend.fontsize"])
        handles = list(entries.values())[:_MAX_ENTRIES]
        labels = [wrapped(label, room - _HANDLE) for label in list(entries)[:_MAX_ENTRIES]]
        is_cut = len(entries) > _MAX_ENTRIES
        title = f"the first {_MAX_ENTRIES} of {len(entries)}" if is_cut else None
        if self.given:
            first.legend(handles, labels, title=title)
            return
        longest = max(len(line) for label in labels for line in label.split("\n"))
        columns = max(1, min(4, room // (longest + _HANDLE)))
        legend = figure.legend(
            handles, labels, title=title, loc="outside lower center", ncols=columns, frameon=False
        )
        legend_height = legend.get_window_extent().height / figure.dpi
        figure.set_figheight(figure.get_figheight() + legend_height)


def _artists(ax: Axes) -> list[Any]:
    """Return everything on the axes that can have a label."""
    return [*ax.lines, *ax.containers, *ax.collections, *ax.patches]


class _Origin(NamedTuple):
    """Which problem an artist shows. It is kept on the artist, so it goes when that does."""

    rank: int  # of the problem, among those on the axes
    problem: dict[str, Any]
    label: str


@contextmanager
def drawing_problem(ax: Axes, rows: pd.DataFrame) -> Iterator[None]:
    """Mark what is drawn within as of these rows' problem, and name it once `ax` has two."""
    earlier = {id(artist) for artist in _artists(ax)}
    yield
    problem = rows[[*PROBLEM_COLUMNS, *own_columns(rows)]].iloc[0].to_dict()
    problems = {origin.rank: origin.problem for _, origin in _origins(ax)}
    rank = next((rank for rank, other in problems.items() if other == problem), len(problems))
    problems[rank] = problem
    for artist in _artists(ax):
        if id(artist) not in earlier and not _is_common(artist):
            artist.bayes_fl_origin = _Origin(rank, problem, str(artist.get_label()))
    if len(problems) > 1:
        _tell_apart(ax, pd.DataFrame(problems.values(), index=list(problems)).fillna(""))


def _origins(ax: Axes) -> list[tuple[Any, _Origin]]:
    return [(one, one.bayes_fl_origin) for one in _artists(ax) if hasattr(one, "bayes_fl_origin")]


def _is_common(artist: Any) -> bool:
    if isinstance(artist, Container):
        return False
    return artist.get_gid() == COMMON or artist.get_label() in (NOT_CONVERGED, FEWER_SEEDS)


def _tell_apart(ax: Axes, problems: pd.DataFrame) -> None:
    """Give each artist the colour of its problem, and put that problem before its label."""
    varying = [name for name in problems if problems[name].nunique() > 1]
    for artist, origin in _origins(ax):
        if not isinstance(artist, Container):  # its parts are artists of their own
            artist.set_color(nth_colour(origin.rank))
        if isinstance(artist, Line2D):  # an error bar's caps have a colour of their own
            artist.set_markeredgecolor(nth_colour(origin.rank))
        if not origin.label.startswith("_"):
            title = problem_title(
                pd.Series(origin.problem).reindex(varying, fill_value=""), varying
            )
            artist.set_label(f"{title}: {origin.label}" if title else origin.label)
