"""The samples of a search, which reach the estimator in the form in which they were given."""

import numbers
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import (  # all four are in its public API
    _safe_indexing,
    check_array,
    get_tags,
    indexable,
)

from bayes_fl.utils import InputError

FEWEST_SAMPLES = 10


class Samples(NamedTuple):
    X: Any
    y: Any

    def part(self, rows: np.ndarray, estimator: Any, fitted_on: np.ndarray) -> "Samples":
        """These rows. Of a precomputed kernel, the estimator gets only the columns of the rows that it is fitted on."""
        X = _safe_indexing(self.X, rows)
        if isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.pairwise:
            X = _safe_indexing(X, fitted_on, axis=1)
        return Samples(X, _safe_indexing(self.y, rows))


def as_samples(X: Any, y: Any, are_classes: bool) -> Samples:
    """Only the labels are checked, since the loss needs them. What X may hold is for the estimator to say."""
    try:
        X, y = indexable(_from_list(X), _from_list(y))
        dtype = None if are_classes else float
        check_array(
            y, dtype=dtype, ensure_2d=False, ensure_min_samples=FEWEST_SAMPLES, input_name="y"
        )
    except (TypeError, ValueError) as error:
        label = "a class" if are_classes else "a finite number"
        raise InputError(
            f"tune needs {FEWEST_SAMPLES} samples or more, each with {label} as its label: {error}"
        ) from None
    return Samples(X, y)


def has_names(y: Any) -> bool:
    """Return whether any label is text, as only a class can be."""
    return any(isinstance(label, str | bytes) for label in np.array(y, dtype=object).flat)


def _from_list(values: Any) -> Any:
    """Lists of numbers as an array. Others, such as lists of texts or of records, stay as they are."""
    if not isinstance(values, list | tuple):
        return values
    entries = np.array(values, dtype=object)
    return (
        np.array(values)
        if all(isinstance(entry, numbers.Number) for entry in entries.flat)
        else values
    )
