"""Telling that predictions are on another scale than the targets."""

import numpy as np

_LEAST_GAIN = 2.0  # the factor by which rescaling must lower the error
_LEAST_CORRELATION = 0.5  # without any, rescaling only turns the predictions into a constant

# What the predictions then are, by the code that `wrong_scale` returns.
WRONG_SCALES = {
    "labels": "take only two values, so they seem to be labels. Give the mean label, 2 P(y = 1) - 1",
    "probabilities": "are never negative, so they seem to be probabilities. Give the mean label, 2 P(y = 1) - 1",
    "scores": "lie far outside -1 to 1, so they are no mean labels. Give 2 P(y = 1) - 1",
    "units": "seem to be shifted, stretched or of the wrong sign. Give them on the scale of y",
}


def wrong_scale(predictions: np.ndarray, targets: np.ndarray, has_classes: bool) -> str | None:
    """Return the key in `WRONG_SCALES` that fits these finite predictions, or None if none does."""
    distinct = np.unique(predictions)
    if distinct.size == 1:
        return None
    if has_classes and distinct.size == 2 and np.all(distinct % 1 == 0):
        return "labels"
    if has_classes and distinct[0] >= 0:
        return "probabilities"
    if not _gains_by_rescaling(predictions, targets):
        return None
    return "scores" if has_classes and np.mean(predictions**2) > 1 else "units"


def _gains_by_rescaling(predictions: np.ndarray, targets: np.ndarray) -> bool:
    """Return whether a line through the predictions is much closer to the targets than they are."""
    if np.allclose(predictions, targets, atol=1e-6):  # the errors would be rounding's
        return False
    # Predictions in tiny units would have a variance of 0.
    correlation = np.corrcoef(predictions / np.abs(predictions).max(), targets)[0, 1]
    error = np.mean((predictions - targets) ** 2)
    error_of_line = targets.var() * (1 - correlation**2)
    return bool(abs(correlation) > _LEAST_CORRELATION and error > _LEAST_GAIN * error_of_line)
