"""One figure of a run, on the user's axes and in the user's style."""

import warnings
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_fl.utils import InputError, choice, import_object
from evaluation.registry import registry
from evaluation.report.drawing._canvas import Drawing
from evaluation.report.drawing._layout import Layout
from evaluation.report.drawing._results import Results
from evaluation.store import MAX_PANELS, open_results

# For each of the user's figures, the methods that it shows, so that each has one colour in all of its panels.
_RANKS: WeakKeyDictionary[Any, dict[str, int]] = WeakKeyDictionary()


def plot(
    source: str | Path | pd.DataFrame, figure: str = "error", ax: Any = None, *, legend: bool = True
) -> Any:
    """Draw one of a run's figures in the current Matplotlib style, and return its axes, or a list if it has several.

    Args:
        source: A run's folder, or its table from `run` or `load_results`, whose rows you may select and relabel.
        figure: A name that a config's `figures` may hold, such as `error`, `ratio` or `effective-width`.
        ax: The axes to draw on, or a sequence with one for each panel. By default pyplot makes a new figure.
            In `error`, `ratio`, `effective-width`, `scaling` and `collapse`, several problems can share one axes.
        legend: Whether to add a legend. Without it the artists still have their labels, for a legend of your own.
    """
    name = choice("figure", figure, registry().figures)
    given: Any = None if ax is None else list(np.ravel(np.array(ax, object)))
    if given is not None and not (given and all(isinstance(one, Axes) for one in given)):
        raise InputError(
            f"ax must be a Matplotlib Axes or a sequence of them, not {type(ax).__name__}."
        )
    table, manifest = open_results(source)
    if (count := table["family"].nunique()) > MAX_PANELS:
        warnings.warn(
            f"Panels show the first {MAX_PANELS} of {count} problems. Select rows for others.",
            stacklevel=2,
        )
    ranks = (
        _RANKS.setdefault(given[0].figure.figure, {}) if given else {}
    )  # the second .figure leaves a subfigure
    results, layout = Results(table, manifest, ranks), Layout(given, _pyplot_figure)
    if (drawing := draw(name, results, layout, legend)) is None:
        hint = (
            ""
            if table.attrs.get("has_details", True)
            else " Give the folder: results.csv has no overlaps or curves."
        )
        raise InputError(f"No finished row has anything for the figure {name!r}.{hint}")
    if given and not layout.axes:
        raise InputError(f"The figure {name!r} makes axes of its own, so it cannot take ax.")
    axes = layout.axes or drawing.figure.axes
    return axes[0] if len(axes) == 1 else axes


def draw(name: str, results: Results, layout: Layout, legend: bool = True) -> Drawing | None:
    """The registered figure with its legend, or None if it has nothing to show."""
    if results.rows.empty:
        return None
    results.layout = layout
    with matplotlib.rc_context({"text.parse_math": True}):
        drawing: Drawing | None = import_object("figure", registry().figures[name])(results)
        entries = layout.legend_entries()
        if legend:
            layout.add_legend(entries)
    return drawing


def _pyplot_figure(**settings: Any) -> Any:
    """One that `plt.show` and a notebook display. A report never needs pyplot."""
    from matplotlib import pyplot

    return pyplot.figure(**settings)
