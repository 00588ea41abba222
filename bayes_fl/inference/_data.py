"""A user's inputs and labels, checked. They are never copied whole if they are floats already."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_fl.inference._classes import encode_classes
from bayes_fl.utils import InputError, as_numbers

_MIN_ROWS = 5
_ROWS_AT_ONCE = 4096


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    columns: tuple[str, ...] | None  # if X had names for them
    kinds: tuple[str, str] = ("f", "f")  # NumPy's letters for the types in which X and y were given
    classes: tuple[Any, Any] | None = None  # that y = 0 and y = 1 stand for

    def column_name(self, index: int | np.integer) -> str:
        return repr(self.columns[index] if self.columns else int(index))

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows in order, in float64."""
        for first in range(0, len(self.y), _ROWS_AT_ONCE):
            chosen = slice(first, first + _ROWS_AT_ONCE)
            yield self.X[chosen].astype(float, order="C"), self.y[chosen].astype(float)

    def fingerprint(self) -> str:
        content = hashlib.sha256()
        for block in self.blocks():
            content.update(np.column_stack(block).tobytes())
        return content.hexdigest()[:20]


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` indices below `count`, evenly spread."""
    return np.arange(min(count, most)) * count // min(count, most)


def some_rows(n: int, most: int) -> np.ndarray:
    """At most `most` rows, which depend on n alone. A fixed stride could fall in step with a table's own period."""
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(n).choice(n, most, replace=False))


def checked_data(X: Any, y: Any, has_classes: bool = False) -> Data:
    if isinstance(y, str):
        raise InputError(f"y must hold the labels, not their name. Give table.drop(columns={y!r}) and table[{y!r}].")
    inputs = as_numbers("X", X)
    numbers, classes = encode_classes(y) if has_classes else (y, None)
    labels = as_numbers("y", numbers)
    if labels.shape[1] != 1:
        raise InputError(f"y must be one column, but has {labels.shape[1]}.")
    if len(inputs) != len(labels):
        raise InputError(f"X has {len(inputs):,} rows and y has {len(labels):,}.")
    if len(labels) < _MIN_ROWS or not inputs.shape[1]:
        raise InputError(f"X needs at least {_MIN_ROWS} rows and one column, but has shape {inputs.shape}.")
    tables = [one for one in (X, y) if isinstance(one, pd.DataFrame | pd.Series)]
    if len(tables) == 2 and not X.index.equals(y.index) and X.index.sort_values().equals(y.index.sort_values()):
        raise InputError("X and y have the same row labels in different orders. Give y.loc[X.index].")
    data = Data(inputs, labels[:, 0], _names(X), (_kind(X), _kind(numbers)), classes)
    if not np.ptp(data.y):
        raise InputError(f"The target is {data.y[0]:g} in every row, so there is nothing to learn.")
    for column in np.flatnonzero(np.all(inputs[:_ROWS_AT_ONCE] == labels[:_ROWS_AT_ONCE], axis=0)).tolist():
        if np.array_equal(inputs[:, column], data.y):
            raise InputError(f"Column {data.column_name(column)} of X is the target itself.")
    return data


def checked_inputs(X: Any, columns: Sequence[str] | None, d: int) -> np.ndarray:
    """New inputs for a fitted model. If both have names, the columns are found by name."""
    if columns and (names := _names(X)):
        if missing := [name for name in columns if name not in names]:
            raise InputError(f"X lacks the column {missing[0]!r}, which the model was fitted on.")
        X = X[list(columns)]
    if (inputs := as_numbers("X", X)).shape[1] != d:
        raise InputError(f"X must have shape (samples, {d}), not {np.shape(X)}.")
    return inputs


def _kind(given: Any) -> str:
    """b for truth values, i for integers, and otherwise f."""
    dtypes = given.dtypes if isinstance(given, pd.DataFrame) else [np.asarray(given).dtype]
    kinds = {dtype.kind for dtype in dtypes}
    if kinds == {"b"}:
        return "b"
    return "i" if kinds <= {"i", "u"} else "f"


def _names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    if len(set(names)) < len(names):
        raise InputError(f"X has two columns named {next(name for name in names if names.count(name) > 1)!r}.")
    return names if names and all(isinstance(name, str) for name in names) else None
