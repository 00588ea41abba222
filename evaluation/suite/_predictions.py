"""The error of predictions on an instance's test inputs, and the mistakes that entrants make."""

from typing import Any

import numpy as np

from bayes_fl.teacher import mean_square
from bayes_fl.utils import InputError

_LEAST_GAIN = 2.0  # the factor by which rescaling must lower the error of a wrong scale
_LEAST_CORRELATION = 0.5  # without any, rescaling only turns the predictions into a constant
_SLACK = 0.2  # by which a regression on the classes may miss a sum of 1
_GIVE_THE_MEAN = "Give the mean label, 2 P(y = 1) - 1"
# What is said of predictions on another scale than the targets, by the code that results store.
WRONG_SCALES = {
    "labels": f"take only two values, so they seem to be labels. {_GIVE_THE_MEAN}",
    "probabilities": f"are never negative, so they seem to be probabilities. {_GIVE_THE_MEAN}",
    "scores": "lie far outside -1 to 1, so they are no mean labels. Give 2 P(y = 1) - 1",
    "shares": "are no probabilities. Give each row one for every class, with a sum of 1",
    "one-hot": "are all 0 or 1, so they seem to be labels. Give the classes' probabilities",
    "units": "seem to be shifted, stretched or of the wrong sign. Give them on the scale of y",
}


def assess(predictions: Any, targets: np.ndarray, has_classes: bool) -> dict[str, Any]:
    """Return the predictions' `error` with its `se`, and any key of `WRONG_SCALES` that fits."""
    values = _checked(predictions, targets.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        error, se = mean_square(values - targets)
    if not np.isfinite(se):
        raise InputError("The predictions are so large that their error is not finite.")
    assessed: dict[str, Any] = {"error": float(error), "se": float(se)}
    if scale := _wrong_scale(values, targets, has_classes):
        assessed["wrong_scale"] = scale
    return assessed


def _checked(predictions: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the predictions as finite real numbers of this shape. A vector may be a column."""
    values = np.asarray(predictions)
    if values.dtype.kind not in "fiu":
        raise InputError(f"The predictions must be real numbers, not of the type {values.dtype}.")
    if values.shape not in (shape, (*shape, 1)):
        columns = f", and each needs {shape[1]} numbers" if shape[1:] else ""
        raise InputError(
            f"The predictions have the shape {values.shape}, "
            f"but X_test has {shape[0]:,} rows{columns}."
        )
    values = values.reshape(shape).astype(float)
    bad = np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
    if bad.size:
        raise InputError(
            f"The predictions are not finite in {bad.size:,} row(s), first at index {bad[0]}."
        )
    return values


def _wrong_scale(predictions: np.ndarray, targets: np.ndarray, has_classes: bool) -> str | None:
    """Return the key in `WRONG_SCALES` that fits these finite predictions, or None if none does."""
    distinct = np.unique(predictions)
    if distinct.size == 1:
        return None
    if has_classes and targets.ndim == 2:
        return _wrong_probabilities(predictions)
    if has_classes and distinct.size == 2 and np.all(distinct % 1 == 0):
        return "labels"
    if has_classes and distinct[0] >= 0:
        return "probabilities"
    if not _gains_by_rescaling(predictions.ravel(), targets.ravel()):
        return None
    return "scores" if has_classes and np.mean(predictions**2) > 1 else "units"


def _wrong_probabilities(predictions: np.ndarray) -> str | None:
    """Return the key in `WRONG_SCALES` that fits predictions for many classes, or None."""
    if np.isin(predictions, (0, 1)).all():
        return "one-hot"
    return None if np.allclose(predictions.sum(axis=1), 1, atol=_SLACK) else "shares"


def _gains_by_rescaling(predictions: np.ndarray, targets: np.ndarray) -> bool:
    """Return whether a line through the predictions is much closer to the targets than they are."""
    if np.allclose(predictions, targets, atol=1e-6):  # the errors would be rounding's
        return False
    # Predictions in tiny units would have a variance of 0.
    correlation = np.corrcoef(predictions / np.abs(predictions).max(), targets)[0, 1]
    error = np.mean((predictions - targets) ** 2)
    error_of_line = targets.var() * (1 - correlation**2)
    return bool(abs(correlation) > _LEAST_CORRELATION and error > _LEAST_GAIN * error_of_line)
