"""A user's inputs and labels, checked and encoded. Floats with no gaps are never copied whole."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_fl.inference._classes import encode_classes
from bayes_fl.inference._column_types import typed_table
from bayes_fl.inference._encoding import Encoding, fit_encoding
from bayes_fl.utils import InputError, as_numbers, as_table

_MIN_ROWS = 5
_ROWS_AT_ONCE = 4096


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    columns: tuple[str, ...] | None  # the names of the inputs, if they have any
    kinds: tuple[str, str] = ("f", "f")  # NumPy's letters for the types in which X and y were given
    classes: tuple[Any, Any] | None = None  # that y = 0 and y = 1 stand for
    encoding: Encoding | None = None  # if the table had categories or gaps
    labelled: np.ndarray | None = None  # whether each row of the table has a label, unless all do

    @property
    def unlabelled_rows(self) -> int:
        return 0 if self.labelled is None else int(np.sum(~self.labelled))

    def preparation(self) -> Iterator[str]:
        """Yield a sentence for each thing that was done to the table."""
        if count := self.unlabelled_rows:
            total = count + len(self.y)
            yield f"the label is missing in {count:,} of the {total:,} rows, which are left out"
        if self.encoding:
            yield from self.encoding.sentences()

    def settings(self) -> dict[str, Any]:
        """Return what a result keeps of the table, as JSON values."""
        settings: dict[str, Any] = {"n": len(self.y), "d": self.X.shape[1], "columns": self.columns}
        if self.classes:
            settings["classes"] = self.classes
        if self.unlabelled_rows:
            settings["unlabelled_rows"] = self.unlabelled_rows
        if self.encoding:
            names = [column.name for column in self.encoding.columns]
            settings["columns"] = names if isinstance(names[0], str) else None
            settings["encoding"] = self.encoding.settings()
        return settings

    def column_name(self, index: int | np.integer) -> str:
        return repr(self.columns[index] if self.columns else int(index))

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows in order, in float64."""
        for first in range(0, len(self.y), _ROWS_AT_ONCE):
            chosen = slice(first, first + _ROWS_AT_ONCE)
            yield self.X[chosen].astype(float, order="C"), self.y[chosen].astype(float)

    def fingerprint(self) -> str:
        content = hashlib.sha256()
        for X, y in self.blocks():
            given = self.encoding.without_fills(X) if self.encoding else X
            content.update(np.column_stack([given, y]).tobytes())
        return content.hexdigest()[:20]


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` indices below `count`, evenly spread."""
    return np.arange(min(count, most)) * count // min(count, most)


def some_rows(n: int, most: int) -> np.ndarray:
    """At most `most` rows, which depend on n alone. A fixed stride could fall in step with a table's own period."""
    return (
        np.arange(n)
        if n <= most
        else np.sort(np.random.default_rng(n).choice(n, most, replace=False))
    )


def checked_data(X: Any, y: Any, has_classes: bool = False) -> Data:
    """Return the rows that have a label, with categories encoded and gaps filled."""
    table = as_table("X", X)
    names = column_names(X)
    labels, classes = _labels(y, has_classes)
    _require_same_rows(X, y, len(table), len(labels))
    labelled = ~np.isnan(labels)
    if not labelled.all():
        table = table[labelled]
        labels = labels[labelled]
    if len(table) < _MIN_ROWS or not table.shape[1]:
        raise InputError(
            f"X needs at least {_MIN_ROWS} rows with a label and one column, but has shape {table.shape}."
        )
    encoding, inputs = fit_encoding(typed_table("X", table), names)
    kinds = _kind(X), "f" if has_classes else _kind(y)
    data = Data(inputs, labels, names, kinds, classes)
    if not labelled.all():
        data = data._replace(labelled=labelled)
    if not encoding.changes_nothing:
        kinds = "f" if np.any(inputs % 1) else "i", kinds[1]
        data = data._replace(columns=encoding.input_names(), kinds=kinds, encoding=encoding)
    _require_something_to_learn(data)
    return data


def _labels(y: Any, has_classes: bool) -> tuple[np.ndarray, tuple[Any, Any] | None]:
    """Return a number for each label, which is NaN if it is missing, and the classes if any."""
    if isinstance(y, str):
        raise InputError(
            f"y must hold the labels, not their name. Give table.drop(columns={y!r}) and table[{y!r}]."
        )
    if has_classes:
        return encode_classes(y)
    labels = as_numbers("y", y, gaps=True)
    if labels.shape[1] != 1:
        raise InputError(f"y must be one column, but has {labels.shape[1]}.")
    return labels[:, 0], None


def _require_same_rows(X: Any, y: Any, rows: int, labels: int) -> None:
    if rows != labels:
        raise InputError(f"X has {rows:,} rows and y has {labels:,}.")
    tables = [one for one in (X, y) if isinstance(one, pd.DataFrame | pd.Series)]
    if (
        len(tables) == 2
        and not X.index.equals(y.index)
        and X.index.sort_values().equals(y.index.sort_values())
    ):
        raise InputError(
            "X and y have the same row labels in different orders. Give y.loc[X.index]."
        )


def _require_something_to_learn(data: Data) -> None:
    if not np.ptp(data.y):
        raise InputError(f"The target is {data.y[0]:g} in every row, so there is nothing to learn.")
    begins_alike = np.all(data.X[:_ROWS_AT_ONCE] == data.y[:_ROWS_AT_ONCE, None], axis=0)
    for column in np.flatnonzero(begins_alike).tolist():
        if np.array_equal(data.X[:, column], data.y):
            raise InputError(f"Column {data.column_name(column)} of X is the target itself.")


def fitted_columns(what: str, X: Any, names: tuple[str, ...] | None, count: int) -> pd.DataFrame:
    """Return the columns of X that a fit used. They are found by name if both have names."""
    table = as_table(what, X)
    if names and (given := column_names(X)):
        if missing := [name for name in names if name not in given]:
            raise InputError(f"{what} lacks the column {missing[0]!r}, which the fit needs.")
        table = table[list(names)]
    if table.shape[1] != count:
        raise InputError(f"{what} must have shape (samples, {count}), not {np.shape(X)}.")
    return table


def _kind(given: Any) -> str:
    """b for truth values, i for integers, and otherwise f."""
    dtypes = given.dtypes if isinstance(given, pd.DataFrame) else [np.asarray(given).dtype]
    kinds = {dtype.kind for dtype in dtypes}
    if kinds == {"b"}:
        return "b"
    return "i" if kinds <= {"i", "u"} else "f"


def column_names(X: Any) -> tuple[str, ...] | None:
    """Return the names of a table's columns, or None unless all of them are text."""
    names = tuple(getattr(X, "columns", ()))
    if len(set(names)) < len(names):
        raise InputError(
            f"X has two columns named {next(name for name in names if names.count(name) > 1)!r}."
        )
    return names if names and all(isinstance(name, str) for name in names) else None
