"""Selecting and drawing the rows of index problems."""

import json
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report import Panel, ink, literal
from evaluation.store import MAX_PANELS


def by_link(rows: pd.DataFrame) -> list[Panel]:
    """The rows of index problems, by link and noise. Each row gains `delta`, which is n/d."""
    rows = rows[rows["link"] != ""].assign(delta=lambda rows: rows["n"] / rows["d"])
    return [
        Panel(literal(link) + (f", noise variance {noise_var:g}" if noise_var else ""), group, None)
        for (link, noise_var), group in rows.groupby(["link", "noise_var"], sort=False)
    ][:MAX_PANELS]


def arrival(hits: pd.Series, level: float = 0.5) -> float:
    """A quantile of `first_hit`, rounded down to one of the runs. A run that never arrived is infinitely late."""
    return float(hits.astype(float).fillna(np.inf).quantile(level, interpolation="lower"))


def setting(rows: pd.DataFrame, name: str, default: Any = None) -> pd.Series:
    return rows["settings"].map(lambda text: json.loads(text).get(name, default))


def shared_settings(rows: pd.DataFrame, defaults: dict[str, Any]) -> pd.Series:
    """The values of these settings as text, by which a run and a prediction can be matched."""
    given = (
        {name: json.loads(text).get(name, usual) for name, usual in defaults.items()}
        for text in rows["settings"]
    )
    texts = [
        ", ".join(f"{name}={value}".removesuffix(".0") for name, value in own.items())
        for own in given
    ]
    return pd.Series(texts, rows.index, dtype=str)


def detail(rows: pd.DataFrame, name: str) -> pd.Series:
    return rows["details"].map(lambda details: details[name])


def plot_arrivals(ax: Axes, rows: pd.DataFrame, x: str, label: str, **style: Any) -> None:
    """The median `first_hit` at each x, with its quartiles. An infinite quartile has no bar."""
    times = rows["first_hit"].astype(float).groupby(rows[x])
    low, median, high = (times.agg(arrival, level) for level in (0.25, 0.5, 0.75))
    shown = np.isfinite(median)
    bars = [(median - low)[shown], (high.where(np.isfinite(high), median) - median)[shown]]
    ax.errorbar(median.index[shown], median[shown], bars, label=label, fillstyle="none", **style)
    if not shown.all():
        edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(
            median.index[~shown],
            np.ones((~shown).sum()),
            "^",
            color=style.get("color"),
            label=f"_{label}: never",
            **edge,
        )
        ax.plot([], [], "^", color=ink(), label="most runs never arrived")
