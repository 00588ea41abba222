"""A mean over seeds and its standard error, as every table and figure gives them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evaluation.store import Z_90

INSTANCE = ["family", "n", "seed"]
_INTERVALS = {"ratio": "ratio_interval", "reference_error": "reference_interval"}


class Estimate(NamedTuple):
    mean: float
    se: float  # NaN if nothing is known of it


def estimate(rows: pd.DataFrame, column: str) -> Estimate:
    """The scatter between seeds already holds each seed's own uncertainty, so the two are not added.

    But a few seeds can agree by luck, and one has no scatter, so the larger of the two counts.
    """
    values = rows[column].to_numpy(float, na_value=np.nan)
    values = values[~np.isnan(values)]
    if not values.size:
        return Estimate(np.nan, np.nan)
    scatter = values.std(ddof=1) / np.sqrt(values.size) if values.size > 1 else np.nan
    return Estimate(values.mean(), np.fmax(scatter, carried_se(rows, column)))


def carried_se(rows: pd.DataFrame, column: str) -> float:
    """The standard error that the optimum's intervals alone give to the mean of a ratio, or of the optimum."""
    if column not in _INTERVALS:
        return np.nan
    values = rows[column].to_numpy(float)
    low, high = (rows[f"{_INTERVALS[column]}_{end}"].to_numpy(float) for end in ("low", "high"))
    relative = (high - low) / (high + low) / Z_90
    ses = values * relative
    if np.isnan(ses).all():
        return np.nan
    # The theory is one value for all seeds, so a mean over them does not shrink its error.
    is_shared = (rows["reference_kind"] == "theory").to_numpy(bool)
    variance = np.nansum(ses[is_shared]) ** 2 + np.nansum(ses[~is_shared] ** 2)
    return float(np.sqrt(variance) / np.isfinite(values).sum())


def optimum_of(rows: pd.DataFrame) -> Estimate:
    """The mean optimum of the instances that these rows have finished."""
    return estimate(rows[rows["status"] == "ok"].drop_duplicates(INSTANCE), "reference_error")


def is_own_optimum(rows: pd.DataFrame) -> bool:
    """Whether these rows are divided only by themselves, so that their ratio says nothing."""
    divided = rows.dropna(subset="ratio")
    is_theory = (divided["optimum_kind"] == "theory") & (divided["reference_kind"] == "theory")
    return len(divided) > 0 and bool(
        (is_theory | (divided["key"] == divided["reference_key"])).all()
    )
