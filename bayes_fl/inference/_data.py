"""A user's inputs and labels, checked. They are never copied whole if they are floats already."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_fl.utils import InputError, as_numbers, read_arrays, read_table, unknown

_MIN_ROWS = 5
_OR_DROP = "Mend that line, or leave the column out with --drop."
_ROWS_AT_ONCE = 4096


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    columns: tuple[str, ...] | None  # if X had names for them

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


def checked_data(X: Any, y: Any) -> Data:
    if isinstance(y, str):
        raise InputError(f"y must hold the labels, not their name. Give table.drop(columns={y!r}) and table[{y!r}].")
    inputs, labels = as_numbers("X", X), as_numbers("y", y)
    if labels.shape[1] != 1:
        raise InputError(f"y must be one column, but has {labels.shape[1]}.")
    if len(inputs) != len(labels):
        raise InputError(f"X has {len(inputs):,} rows and y has {len(labels):,}.")
    if len(labels) < _MIN_ROWS or not inputs.shape[1]:
        raise InputError(f"X needs at least {_MIN_ROWS} rows and one column, but has shape {inputs.shape}.")
    tables = [one for one in (X, y) if isinstance(one, pd.DataFrame | pd.Series)]
    if len(tables) == 2 and not X.index.equals(y.index) and X.index.sort_values().equals(y.index.sort_values()):
        raise InputError("X and y have the same row labels in different orders. Give y.loc[X.index].")
    data = Data(inputs, labels[:, 0], _names(X))
    if not np.ptp(data.y):
        raise InputError(f"The target is {data.y[0]:g} in every row, so there is nothing to learn.")
    for column in np.flatnonzero(np.all(inputs[:_ROWS_AT_ONCE] == labels[:_ROWS_AT_ONCE], axis=0)).tolist():
        if np.array_equal(inputs[:, column], data.y):
            raise InputError(f"Column {data.columns[column] if data.columns else column!r} of X is the target itself.")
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


def _names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    if len(set(names)) < len(names):
        raise InputError(f"X has two columns named {next(name for name in names if names.count(name) > 1)!r}.")
    return names if names and all(isinstance(name, str) for name in names) else None


def read_data(path: Path, target: str | None, drop: Sequence[str], decimal: str, skip_lines: int) -> tuple[Any, Any]:
    """The inputs and labels of a CSV file, or of an .npz file with the arrays `X` and `target`."""
    if path.suffix.lower() == ".npz":
        arrays = read_arrays("data", path)
        if drop:
            raise InputError("The columns of an .npz file have no names to drop.")
        return tuple(arrays[_named("array", name, list(arrays))] for name in ("X", target or "y"))  # type: ignore[return-value]
    if decimal not in (".", ","):
        raise InputError(f"The decimal mark must be . or , and not {decimal!r}.")
    table = read_table("data", path, decimal, skip_lines)
    names = list(table.columns)
    if target is None:
        raise InputError(f"Name the column to predict with --target. Choose from: {', '.join(names)}.")
    target = _named("target column", target, names)
    table = table.drop(columns=[_named("column", name, names) for name in drop if name != target])
    if (second := f"{target}.1") in table:  # pandas numbers a name that repeats
        raise InputError(f"{path} has two columns named {target!r}, or one named {second!r}. Rename or drop it.")
    try:
        numbers = pd.DataFrame(as_numbers(str(path), table), columns=table.columns)
    except InputError as error:
        advice = "If it is the decimal mark, give --decimal ," if "ambiguous comma" in str(error) else _OR_DROP
        raise InputError(f"{error} {advice}") from None
    return numbers.drop(columns=target), numbers[target]


def _named(what: str, given: str, names: list[str]) -> str:
    """Letter case matters only if it tells two names apart."""
    alike = [name for name in names if name.casefold() == given.strip().casefold()]
    if given not in names and len(alike) != 1:
        raise unknown(what, given, names)
    return given if given in names else alike[0]
