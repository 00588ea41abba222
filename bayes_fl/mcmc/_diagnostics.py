"""Monte Carlo diagnostics for series of shape (chain, draw)."""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin

MIN_DRAWS = 8
# A short series overestimates its ESS, and a run stops just when that estimate is high. On autoregressions
# stopped by the same rule, the mean's variance exceeds variance / ESS by about 1 + 30 / ESS.
_SHORT_RUN = 30.0


class Diagnostics(NamedTuple):
    """All but the mean are NaN for a series that is too short or does not move."""

    mean: float
    se: float
    ess: float
    rhat: float


def diagnose(series: np.ndarray) -> Diagnostics:
    """The mean, with its standard error, total ESS and R-hat from chains split in half."""
    series = np.asarray(series, dtype=float)
    mean, half = float(series.mean()), series.shape[1] // 2
    if series.shape[1] < MIN_DRAWS or not np.all(np.ptp(series, axis=1) > 0):
        return Diagnostics(mean, np.nan, np.nan, np.nan)
    halves = np.concatenate([series[:, :half], series[:, -half:]])
    with np.errstate(all="ignore"):
        ess, rhat = float(effective_sample_size(halves, bias=True)), float(gelman_rubin(halves))
    # An estimate above the number of draws, or below 0, claims an anticorrelation that we do not count on.
    if ess < 0 or ess > halves.size:
        ess = float(halves.size)
    return Diagnostics(mean, float(np.sqrt(series.var(ddof=1) / ess * (1 + _SHORT_RUN / ess))), ess, rhat)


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
    return change, float(residuals.std() / time.std() / np.sqrt(diagnose(residuals).ess))
