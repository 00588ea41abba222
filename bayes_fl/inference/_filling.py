"""Filling gaps by scikit-learn's `IterativeImputer`, kept as numbers that a file can hold.

A median would break what correlated columns have in common, which whitening then magnifies.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_fl.utils import InputError

_PREDICTORS = 32  # of a column, at most: those that are most correlated with it


class Fill(NamedTuple):
    """A linear estimate of one input from some others, in the user's units."""

    place: int
    median: float  # stands in while other inputs are estimated from this one
    predictors: list[int]
    slopes: list[float]
    intercept: float
    low: float  # an estimate stays within the range of the known values
    high: float
    lost_variance: float  # of the whole input, since estimates vary less than true values would


def fit_fills(inputs: np.ndarray) -> tuple[Fill, ...]:
    """Return an estimate of each input that has NaN, in the order in which they are applied."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.feature_selection import SelectKBest, r_regression
    from sklearn.impute import IterativeImputer
    from sklearn.linear_model import BayesianRidge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    count = min(_PREDICTORS, inputs.shape[1] - 1)
    most_correlated = SelectKBest(lambda X, y: np.abs(r_regression(X, y)), k=count)
    regression = make_pipeline(most_correlated, BayesianRidge())
    imputer = IterativeImputer(
        regression,
        max_iter=1,
        initial_strategy="median",
        skip_complete=True,
    )
    scaler = StandardScaler()
    with np.errstate(all="ignore"):
        standardised = scaler.fit_transform(inputs)
        if not np.isfinite(scaler.var_).all():
            raise InputError("The squares of the data overflow. Rescale the columns.")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            imputer.fit(standardised)

    fills = []
    for place, others, (selection, ridge) in imputer.imputation_sequence_:
        predictors = others[selection.get_support()]
        scale = scaler.scale_[place]
        slopes = scale * ridge.coef_ / scaler.scale_[predictors]
        at_centre = scaler.mean_[place] + scale * ridge.intercept_
        intercept = at_centre - slopes @ scaler.mean_[predictors]
        column = inputs[:, place]
        fill = Fill(
            place=int(place),
            median=float(np.nanmedian(column)),
            predictors=predictors.tolist(),
            slopes=slopes.tolist(),
            intercept=float(intercept),
            low=float(np.nanmin(column)),
            high=float(np.nanmax(column)),
            lost_variance=float(np.isnan(column).mean() * scale**2 / ridge.alpha_),
        )
        fills.append(fill)
    return tuple(fills)


def apply_fills(fills: Sequence[Fill], inputs: np.ndarray) -> None:
    """Replace NaN in place in the inputs that have a fill. One that needs a NaN stays NaN."""
    gaps = [np.isnan(inputs[:, fill.place]) for fill in fills]
    for fill, rows in zip(fills, gaps, strict=True):
        inputs[rows, fill.place] = fill.median
    for fill, rows in zip(fills, gaps, strict=True):
        estimates = inputs[np.ix_(rows, fill.predictors)] @ fill.slopes + fill.intercept
        inputs[rows, fill.place] = np.clip(estimates, fill.low, fill.high)
