"""Several problems on one axes, where the colour tells the problem and the marker the method."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.lines import Line2D

from evaluation.report.drawing._layout import FEWER_SEEDS, NOT_CONVERGED, labelled
from evaluation.report.drawing._style import nth_colour
from evaluation.report.wording import problem_title
from evaluation.store import PROBLEM_COLUMNS, own_columns

COMMON = "common"  # the gid of an artist that holds for every problem
_ORIGIN = (
    "bayes_fl_origin"  # an attribute of an artist, so that it goes when the user clears the axes
)


class _Origin(NamedTuple):
    rank: int  # of its problem, among those on the axes
    problem: dict[str, Any]
    label: str


@contextmanager
def drawing_problem(ax: Axes, rows: pd.DataFrame) -> Iterator[None]:
    """What is drawn within belongs to the problem of these rows. Once `ax` has two, each curve names its own."""
    earlier = {id(artist) for artist in labelled(ax)}
    yield
    problem = rows[[*PROBLEM_COLUMNS, *own_columns(rows)]].iloc[0].to_dict()
    problems = {origin.rank: origin.problem for _, origin in _origins(ax)}
    rank = next((rank for rank, other in problems.items() if other == problem), len(problems))
    problems[rank] = problem
    for artist in labelled(ax):
        if id(artist) not in earlier and not _is_common(artist):
            setattr(artist, _ORIGIN, _Origin(rank, problem, str(artist.get_label())))
    if len(problems) > 1:
        _tell_apart(ax, list(problems.values()))


def _origins(ax: Axes) -> list[tuple[Any, _Origin]]:
    return [
        (artist, getattr(artist, _ORIGIN)) for artist in labelled(ax) if hasattr(artist, _ORIGIN)
    ]


def _is_common(artist: Any) -> bool:
    if isinstance(artist, Container):
        return False
    return artist.get_gid() == COMMON or artist.get_label() in (NOT_CONVERGED, FEWER_SEEDS)


def _tell_apart(ax: Axes, problems: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(problems).fillna("")
    varying = [name for name in table if table[name].nunique() > 1]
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
