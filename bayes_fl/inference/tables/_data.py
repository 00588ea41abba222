"""A user's inputs and labels, checked and encoded. Floats with no gaps are never copied whole."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_fl.inference.tables._column_types import encode_classes, typed_table
from bayes_fl.inference.tables._encoding import Encoding, fit_encoding
from bayes_fl.utils import InputError, as_numbers, as_table

_MIN_ROWS = 5
_ROWS_AT_ONCE = 4096


class Data(NamedTuple):
    """The rows that have a label, as numbers, and what was done to make them so."""

    X: np.ndarray
    y: np.ndarray  # (row,), or (row, target) for several targets
    columns: tuple[str, ...] | None  # the names of the inputs, if they have any
    kinds: tuple[str, str] = ("f", "f")  # NumPy's letters for the types in which X and y were given
    classes: tuple[Any, ...] | None = None  # that y = 0, 1, ... stand for
    encoding: Encoding | None = None  # if the table had categories or gaps
    labelled: np.ndarray | None = None  # whether each row of the table has a label, unless all do
    targets: tuple[Any, ...] | None = None  # their names or positions, if there are several

    @property
    def unlabelled_rows(self) -> int:
        """The number of rows that were left out for want of a label."""
        return 0 if self.labelled is None else int(np.sum(~self.labelled))

    def preparation(self) -> Iterator[str]:
        """Yield a sentence for each thing that was done to the table."""
        if count := self.unlabelled_rows:
            total = count + len(self.y)
            what = "at least one target" if self.targets else "the label"
            yield f"{what} is missing in {count:,} of the {total:,} rows, which are left out"
        if self.encoding:
            yield from self.encoding.sentences()

    def settings(self) -> dict[str, Any]:
        """Return what a result keeps of the table, as JSON values."""
        settings: dict[str, Any] = {"n": len(self.y), "d": self.X.shape[1], "columns": self.columns}
        if self.classes:
            settings["classes"] = self.classes
        if self.targets:
            settings["targets"] = self.targets
        if self.unlabelled_rows:
            settings["unlabelled_rows"] = self.unlabelled_rows
        if self.encoding:
            names = [column.name for column in self.encoding.columns]
            settings["columns"] = names if isinstance(names[0], str) else None
            settings["encoding"] = self.encoding.settings()
        return settings

    def column_name(self, index: int | np.integer) -> str:
        """Return what a message calls this input: its name in quotes, or its position."""
        return repr(self.columns[index] if self.columns else int(index))

    def target_columns(self) -> dict[str, np.ndarray]:
        """Return the labels of each target, under what a message calls it."""
        if not self.targets:
            return {"the target": self.y}
        pairs = zip(self.targets, self.y.T, strict=True)
        return {f"the target {name!r}": column for name, column in pairs}

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield X and y in float64, a few thousand rows at a time."""
        for first in range(0, len(self.y), _ROWS_AT_ONCE):
            chosen = slice(first, first + _ROWS_AT_ONCE)
            yield self.X[chosen].astype(float, order="C"), self.y[chosen].astype(float)

    def fingerprint(self) -> str:
        """Return the hash by which a checkpoint knows these data."""
        content = hashlib.sha256()
        if self.targets:  # the bytes below do not show where the inputs end
            content.update(f"{len(self.targets)} targets".encode())
        for X, y in self.blocks():
            given = self.encoding.without_fills(X) if self.encoding else X
            content.update(np.column_stack([given, y]).tobytes())
        return content.hexdigest()[:20]


def checked_data(X: Any, y: Any, has_classes: bool = False) -> Data:
    """Return the rows that have a label, with categories encoded and gaps filled."""
    table = as_table("X", X)
    names = column_names(X)
    labels, classes = _labels(y, has_classes)
    _require_same_rows(X, y, len(table), len(labels))
    targets = _target_names(y, labels)
    labelled = ~np.isnan(labels).any(axis=1) if targets else ~np.isnan(labels)
    if targets and labelled.sum() < _MIN_ROWS <= len(labels):
        raise _too_few_whole_rows(labels, targets)
    if not labelled.all():
        table = table[labelled]
        labels = labels[labelled]
    if len(table) < _MIN_ROWS or not table.shape[1]:
        raise InputError(
            f"X needs at least {_MIN_ROWS} rows with a label and one column, but has shape "
            f"{table.shape}."
        )
    encoding, inputs = fit_encoding(typed_table("X", table), names)
    if encoding.changes_nothing:
        input_kind = _kind(X)
    else:
        input_kind = "f" if np.any(inputs % 1) else "i"
        names = encoding.input_names()
    data = Data(
        X=inputs,
        y=labels,
        columns=names,
        kinds=(input_kind, "f" if has_classes else _kind(y)),
        classes=classes,
        encoding=None if encoding.changes_nothing else encoding,
        labelled=None if labelled.all() else labelled,
        targets=targets,
    )
    _require_something_to_learn(data)
    return data


def _labels(y: Any, has_classes: bool) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """Return the labels as numbers, with NaN for those that are missing, and the classes if any."""
    if isinstance(y, str):
        raise InputError(
            f"y must hold the labels, not their name. Give table.drop(columns={y!r}) and "
            f"table[{y!r}]."
        )
    if has_classes:
        return encode_classes(y)
    labels = as_numbers("y", y, gaps=True)
    if not labels.shape[1]:
        raise InputError("y has no columns.")
    return labels[:, 0] if labels.shape[1] == 1 else labels, None


def _target_names(y: Any, labels: np.ndarray) -> tuple[Any, ...] | None:
    """Return the names of several targets, or else their positions. A lone target gives None."""
    if labels.ndim == 1:
        return None
    return column_names(y, "y") or tuple(range(labels.shape[1]))


def _too_few_whole_rows(labels: np.ndarray, targets: tuple[Any, ...]) -> InputError:
    """Return the refusal of several targets that are seldom known together."""
    gaps = np.isnan(labels).sum(axis=0)
    return InputError(
        f"A row that lacks any target is left out, and fewer than {_MIN_ROWS} rows have all of "
        f"them. The target {targets[gaps.argmax()]!r} is missing in {gaps.max():,} of the "
        f"{len(labels):,} rows. Fit it by itself."
    )


def _require_same_rows(X: Any, y: Any, rows: int, labels: int) -> None:
    if rows != labels:
        raise InputError(f"X has {rows:,} rows and y has {labels:,}.")
    have_index = all(isinstance(one, pd.DataFrame | pd.Series) for one in (X, y))
    if not have_index or X.index.equals(y.index):
        return
    if X.index.sort_values().equals(y.index.sort_values()):
        raise InputError(
            "X and y have the same row labels in different orders. Give y.loc[X.index]."
        )


def _require_something_to_learn(data: Data) -> None:
    for name, y in data.target_columns().items():
        if not np.ptp(y):
            raise InputError(f"T{name[1:]} is {y[0]:g} in every row, so there is nothing to learn.")
        begins_alike = np.all(data.X[:_ROWS_AT_ONCE] == y[:_ROWS_AT_ONCE, None], axis=0)
        for column in np.flatnonzero(begins_alike).tolist():
            if np.array_equal(data.X[:, column], y):
                raise InputError(f"Column {data.column_name(column)} of X is {name} itself.")


def fitted_columns(what: str, X: Any, names: tuple[str, ...] | None, count: int) -> pd.DataFrame:
    """Return the columns of X that a fit used. They are found by name if both have names."""
    table = as_table(what, X)
    given = column_names(X) if names else None
    if names and given:
        if missing := [name for name in names if name not in given]:
            raise InputError(f"{what} lacks the column {missing[0]!r}, which the fit needs.")
        table = table[list(names)]
    if table.shape[1] != count:
        raise InputError(f"{what} must have shape (samples, {count}), not {np.shape(X)}.")
    return table


def _kind(given: Any) -> str:
    """Return NumPy's letter for the cells: b for truth values, i for integers, or else f."""
    dtypes = given.dtypes if isinstance(given, pd.DataFrame) else [np.asarray(given).dtype]
    kinds = {dtype.kind for dtype in dtypes}
    if kinds == {"b"}:
        return "b"
    return "i" if kinds <= {"i", "u"} else "f"


def column_names(X: Any, what: str = "X") -> tuple[str, ...] | None:
    """Return the names of a table's columns, or None unless all of them are text."""
    names = tuple(getattr(X, "columns", ()))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{what} has two columns named {repeated!r}.")
    return names if names and all(isinstance(name, str) for name in names) else None


# Choosing some of many rows. The choice depends only on their number, so that it can be made again.


def spaced(count: int, most: int) -> np.ndarray:
    """Return at most `most` indices below `count`, evenly spread."""
    return np.arange(min(count, most)) * count // min(count, most)


def some_rows(n: int, most: int) -> np.ndarray:
    """Return at most `most` random rows in order. A stride could match a table's own period."""
    if n <= most:
        return np.arange(n)
    return np.sort(np.random.default_rng(n).choice(n, most, replace=False))


def probe_rows(n: int, count: int) -> np.ndarray:
    """Return `count` random rows, whose predictions a run records. They repeat if n is less."""
    return np.resize(np.random.default_rng(n).choice(n, min(n, count), replace=False), count)
