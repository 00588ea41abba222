"""Selecting and drawing the rows of index problems."""

import json
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report import Panel, ink, literal
from evaluation.store import MAX_PANELS


def by_link(rows: pd.DataFrame) -> list[Panel]:
    """Return a panel for each link and noise. Each row gains `delta`, which is n/d."""
    rows = rows.assign(delta=rows["n"] / rows["d"])[rows["link"] != ""]
    panels = []
    for (link, noise_var), own in rows.groupby(["link", "noise_var"], sort=False):
        noise = f", noise variance {noise_var:g}" if noise_var else ""
        panels.append(Panel(literal(link) + noise, own, theory={}))
    return panels[:MAX_PANELS]


def setting(rows: pd.DataFrame, name: str, default: Any = None) -> pd.Series:
    """Return each row's value of one of its method's settings."""
    return rows["settings"].map(lambda text: json.loads(text).get(name, default))


def shared_settings(rows: pd.DataFrame, defaults: dict[str, Any]) -> pd.Series:
    """Return these settings of each row as text, by which a run and a prediction are matched."""

    def as_text(stored: str) -> str:
        values = defaults | json.loads(stored)
        return ", ".join(f"{name}={values[name]}".removesuffix(".0") for name in defaults)

    return rows["settings"].map(as_text)


def detail(rows: pd.DataFrame, name: str) -> pd.Series:
    """Return one entry of each row's `details`."""
    return rows["details"].map(lambda details: details[name])


def arrival(hits: pd.Series, level: float = 0.5) -> float:
    """Return a quantile of `first_hit`, rounded down to a run. No hit counts as infinitely late."""
    return float(hits.astype(float).fillna(np.inf).quantile(level, interpolation="lower"))


def plot_arrivals(ax: Axes, rows: pd.DataFrame, x: str, label: str, **style: Any) -> None:
    """Draw the median `first_hit` at each x, with its quartiles. An infinite one has no bar."""
    times = rows["first_hit"].astype(float).groupby(rows[x])
    low, median, high = (times.agg(arrival, level) for level in (0.25, 0.5, 0.75))
    shown = np.isfinite(median)
    bars = [(median - low)[shown], (high.where(np.isfinite(high), median) - median)[shown]]
    ax.errorbar(median.index[shown], median[shown], bars, label=label, fillstyle="none", **style)
    never = median.index[~shown]
    if len(never):
        at_top: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        colour = style.get("color")
        ax.plot(never, np.ones(len(never)), "^", color=colour, label=f"_{label}: never", **at_top)
        ax.plot([], [], "^", color=ink(), label="most runs never arrived")
