"""Monte Carlo diagnostics for series of shape (chain, draw). Every ESS and R-hat is ArviZ's.

References:
    Vehtari, Gelman, Simpson, Carpenter and Buerkner, "Rank-normalization, folding, and localization",
    arXiv:1903.08008.
"""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

MIN_DRAWS = 8
# A short series overestimates its ESS, and a run stops just when that estimate is high. On autoregressions
# stopped by the same rule, the mean's variance exceeds variance / ESS by about 1 + 30 / ESS.
_SHORT_RUN = 30.0


class Diagnostics(NamedTuple):
    """All but the mean are NaN for a series that is too short or does not move."""

    mean: float
    se: float
    ess: float  # of the bulk
    rhat: float
    ess_tail: float


def diagnose(series: np.ndarray, worth: float = np.inf) -> Diagnostics:
    """The mean with its standard error, and the rank-normalised ESS and R-hat.

    For the standard error, a chain is taken to be `worth` this many independent draws at most.
    """
    series = np.asarray(series, dtype=float)
    mean = float(series.mean())
    if not _moves(series):
        return Diagnostics(mean, np.nan, np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):
        ess, tail = (
            array_stats.ess(series),
            array_stats.ess(series, method="tail", prob=(0.05, 0.95)),
        )
    se = max(
        standard_error(series),
        float(np.sqrt(series.var(axis=1, ddof=1).mean() / (worth * len(series)))),
    )
    return Diagnostics(mean, se, float(ess), rank_rhat(series), float(tail))


def pooled_worth(parts: np.ndarray) -> float:
    """The independent draws that a chain is worth for a sum of independent `parts`, of shape (chain, draw, part).

    A short series cannot show a mode that is slower than itself, but the means of two chains differ by it. One such
    difference is too noisy to use, and those of many parts are not.
    """
    between, within = (
        parts.mean(axis=1).var(axis=0, ddof=1).sum(),
        parts.var(axis=1).mean(axis=0).sum(),
    )
    return float(within / between) if between > 0 and within > 0 else np.inf


def rank_rhat(series: np.ndarray) -> float:
    """ArviZ has no R-hat for one chain, so the two halves of a single series stand for two."""
    half = series.shape[1] // 2
    with np.errstate(all="ignore"):
        return float(
            array_stats.rhat(
                series if len(series) > 1 else np.vstack([series[:, :half], series[:, -half:]])
            )
        )


def standard_error(series: np.ndarray) -> float:
    """Of the mean."""
    ess = _mean_ess(series)
    return (
        float(np.sqrt(series.var(ddof=1) / ess * (1 + _SHORT_RUN / ess)))
        if np.isfinite(ess)
        else np.nan
    )


def _moves(series: np.ndarray) -> bool:
    return series.shape[1] >= MIN_DRAWS and bool(np.all(np.ptp(series, axis=1) > 0))


def _mean_ess(series: np.ndarray) -> float:
    """An estimate above the number of draws claims an anticorrelation that we do not count on."""
    return (
        min(float(array_stats.ess(series, method="mean")), series.size)
        if _moves(series)
        else np.nan
    )


def trend(series: np.ndarray) -> tuple[float, float]:
    """The change of a fitted line from the first draw to the last, and its standard error.

    The error comes from the residuals: the ESS of a series that drifts would hide the drift.
    """
    if series.shape[1] < MIN_DRAWS:
        return 0.0, np.nan
    time = np.linspace(-0.5, 0.5, series.shape[1])
    centred = series - series.mean(axis=1, keepdims=True)
    change = float(centred.mean(axis=0) @ time / (time @ time))
    residuals = centred - change * time
    return change, float(residuals.std() / time.std() / np.sqrt(_mean_ess(residuals)))
