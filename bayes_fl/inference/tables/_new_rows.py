"""Predicting rows that may have cells of a kind that the fit never met.

Such a cell is a new category, or a gap in a column that had few or none. The model has learned
nothing about it, so the row is completed in several ways, and the predictions for those are pooled.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pandas as pd

from bayes_fl.inference.tables._encoding import MISSING, Encoding, as_categories
from bayes_fl.utils import listed

_COMPLETIONS = 32  # of a row
_ROWS_AT_ONCE = 256
_LEVELS = (np.arange(400) + 0.5) / 400  # the quantiles that stand for the law of a label
_PENALTIES = np.logspace(-6, 4, 21)


class RowPredictor(Protocol):
    """A fitted model, which predicts rows that have no NaN."""

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Return the mean label, with the shape (row,) or (row, output)."""

    def quantiles(self, X: np.ndarray, levels: list[float]) -> np.ndarray:
        """Return those of a fresh label, with the shape (level, row) or (level, row, output)."""


def unmet_cells(encoding: Encoding, table: pd.DataFrame, inputs: np.ndarray) -> Iterator[str]:
    """Yield a sentence for each column that has cells of a kind that the fit never met."""
    for place, column in enumerate(encoding.columns):
        is_unmet = np.isnan(inputs[:, place])
        if not is_unmet.any() or (column.holds_numbers and column.gaps):
            continue
        values = as_categories(table.iloc[is_unmet, place]).unique()
        named = ["a missing value" if value == MISSING else repr(value) for value in values]
        yield (
            f"Column {column.name!r} has {listed(named)} in {is_unmet.sum():,} of {len(table):,} "
            "rows, which the fit never met there. Their predictions average over the values that "
            "the other columns make likely."
        )


def means(predictor: RowPredictor, inputs: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the mean label of each row. `fitted` are some rows of the fit, which complete NaN."""
    is_whole = ~np.isnan(inputs).any(axis=1)
    if is_whole.all():
        return predictor.mean(inputs)
    of_whole = predictor.mean(inputs[is_whole])
    outputs = of_whole.shape[1:]
    found = np.empty((len(inputs), *outputs))
    found[is_whole] = of_whole
    for rows, completed in _completions(inputs, fitted):
        found[rows] = predictor.mean(completed).reshape(len(rows), -1, *outputs).mean(axis=1)
    return found


def quantiles(
    predictor: RowPredictor, inputs: np.ndarray, fitted: np.ndarray, levels: list[float]
) -> np.ndarray:
    """Return the quantiles of a fresh label, as (level, row, ...). See `means` for `fitted`."""
    is_whole = ~np.isnan(inputs).any(axis=1)
    if is_whole.all():
        return predictor.quantiles(inputs, levels)
    of_whole = predictor.quantiles(inputs[is_whole], levels)
    outputs = of_whole.shape[2:]
    found = np.empty((len(levels), len(inputs), *outputs))
    found[:, is_whole] = of_whole
    for rows, completed in _completions(inputs, fitted):
        of_completions = predictor.quantiles(completed, _LEVELS.tolist()).swapaxes(0, 1)
        labels = of_completions.reshape(len(rows), -1, *outputs)
        found[:, rows] = np.quantile(labels, levels, axis=1)
    return found


def _completions(inputs: np.ndarray, fitted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some of the rows with NaN, and the inputs of each one's completions in turn."""
    fitted = pd.DataFrame(fitted).drop_duplicates().to_numpy(float)
    incomplete = np.flatnonzero(np.isnan(inputs).any(axis=1))
    patterns, pattern_of = np.unique(np.isnan(inputs[incomplete]), axis=0, return_inverse=True)
    for number, unknown in enumerate(patterns):
        alike = incomplete[pattern_of == number]
        estimates, errors = _estimates(fitted, unknown, inputs[alike])
        for first in range(0, len(alike), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            completed = np.repeat(inputs[alike[part], None].astype(float), len(errors), axis=1)
            completed[..., unknown] = estimates[part, None] + errors
            yield alike[part], completed.reshape(-1, inputs.shape[1])


def _estimates(
    fitted: np.ndarray, unknown: np.ndarray, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `unknown` inputs of each row by ridge regression, and a sample of its errors."""
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(fitted)
    known_fitted = np.where(unknown, 0, scaler.transform(fitted))
    known_new = np.where(unknown, 0, scaler.transform(inputs))
    targets = fitted[:, unknown]
    ridge = RidgeCV(_PENALTIES, alpha_per_target=True).fit(known_fitted, targets)

    residuals = targets - ridge.predict(known_fitted).reshape(targets.shape)
    # The errors are as large as those of rows that are left out, and add up to 0.
    errors = StandardScaler().fit_transform(residuals[:_COMPLETIONS]) * np.sqrt(-ridge.best_score_)
    return ridge.predict(known_new).reshape(len(inputs), -1), errors
