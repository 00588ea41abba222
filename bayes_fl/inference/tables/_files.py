"""The inputs and labels in the file that a user gives to `bayes-fl infer`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.inference.tables._column_types import holds_categories, typed_table
from bayes_fl.inference.tables._data import column_names, fitted_columns
from bayes_fl.utils import (
    CsvFormat,
    InputError,
    as_numbers,
    as_table,
    as_text,
    read_arrays,
    read_table,
    unknown,
)

# What a user can do about a refused cell, by the words of its refusal.
_ADVICE = {
    "ambiguous comma": (
        "If it is the decimal mark, give --decimal , and if it groups thousands, give --thousands ,"
    ),
    "ambiguous point": (
        "If it groups thousands, give --thousands . and otherwise write it as a decimal comma."
    ),
    "names or identifiers": "The flag for that is --drop.",
}
_OR_DROP = "Mend that cell or empty it, or leave the column out with --drop."
_FOR_A_LABEL = "Mend that cell, or empty it to leave the row out."
_FOR_CLASSES = "If these are two classes, give --likelihood logistic."
_FOR_MANY_CLASSES = "If these are classes, give --likelihood softmax."


def read_data(
    path: Path,
    target: str | Sequence[str] | None,
    drop: Sequence[str],
    decimal: str | None,
    skip_lines: int,
    *,
    has_classes: bool = False,
    **layout: Any,
) -> tuple[Any, Any]:
    """Return the inputs and labels of a CSV file, or the arrays `X` and `target` of an .npz file.

    Several targets come as a table. A column of a CSV file comes as numbers or as pandas'
    categories, with NaN for its gaps. `decimal`, `skip_lines` and `layout` are the fields of a
    `CsvFormat`.
    """
    wanted = [target] if isinstance(target, str) else list(target or ())
    if has_classes and len(wanted) > 1:
        raise InputError(f"A likelihood for classes takes one --target, not {len(wanted)}.")
    if path.suffix.lower() == ".npz":
        arrays = read_arrays("data", path)
        if drop:
            raise InputError("The columns of an .npz file have no names to drop.")
        return arrays[_named("array", "X", arrays)], _label_arrays(arrays, wanted or ["y"])

    form = CsvFormat(decimal=decimal, skip_lines=skip_lines, **layout)
    table = read_table("data", path, form)
    if not wanted:
        names = ", ".join(table.columns)
        raise InputError(f"Name the column to predict with --target. Choose from: {names}.")
    targets = _targets("target column", wanted, table.columns)
    dropped = {_named("column", name, table.columns) for name in drop}
    table = table.drop(columns=list(dropped - {*targets}))
    for name in targets:
        second = f"{name}.1"  # a name that repeats is numbered
        if second in table and second not in targets:
            raise InputError(
                f"{path} has two columns named {name!r}, or one named {second!r}. Rename or drop "
                "it."
            )
    with _advising(_OR_DROP):
        inputs = typed_table(str(path), table.drop(columns=targets), *form.marks)
    if has_classes:
        return inputs, _classes(table[targets[0]])
    labels = [_quantities(str(path), table[name], form) for name in targets]
    return inputs, pd.concat(labels, axis=1) if len(labels) > 1 else labels[0]


def _targets(what: str, wanted: list[str], names: Collection[str]) -> list[str]:
    """Return the names that were meant, none of which may repeat."""
    targets = [_named(what, name, names) for name in wanted]
    for name in targets:
        if targets.count(name) > 1:
            raise InputError(f"--target names {name!r} twice.")
    return targets


def _label_arrays(arrays: Any, wanted: list[str]) -> np.ndarray | pd.DataFrame:
    """Return the one array that is wanted, or a table of several vectors."""
    targets = _targets("array", wanted, arrays)
    if len(targets) == 1:
        return arrays[targets[0]]
    shapes = [arrays[name].shape for name in targets]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise InputError(
            f"Several targets must be vectors of one length, but have the shapes {shapes}."
        )
    return pd.DataFrame({name: arrays[name] for name in targets})


def read_new_rows(
    path: Path, fitted: Any, decimal: str | None, skip_lines: int, **layout: Any
) -> pd.DataFrame:
    """Return the rows to predict in a CSV or .npz file, with the columns of the inputs `fitted`."""
    like = typed_table("X", as_table("X", fitted))
    form = CsvFormat(decimal=decimal, skip_lines=skip_lines, **layout)
    if path.suffix.lower() == ".npz":
        arrays = read_arrays("new rows", path)
        table = arrays[_named("array", "X", arrays)]
    else:
        table = read_table("new rows", path, form, keep_text=True)
    table = fitted_columns(str(path), table, column_names(like), like.shape[1])
    for place, (_, cells) in enumerate(like.items()):
        if not holds_categories(cells):
            numbers = as_numbers(str(path), table.iloc[:, [place]], *form.marks, gaps=True)
            table.isetitem(place, numbers[:, 0])
    return table


def _classes(cells: pd.Series) -> pd.Series:
    """Return the labels with NaN for gaps. Numbers stay numbers though the gaps are words."""
    text = as_text(cells)
    if text.notna().all() and text.nunique() <= 2:
        return cells
    with suppress(ValueError):  # among numbers, None is a gap too
        return pd.to_numeric(text.mask(text == "None"), dtype_backend="numpy_nullable")
    return text


def _quantities(what: str, cells: pd.Series, form: CsvFormat) -> pd.Series:
    """Return the labels as floats, with NaN for gaps."""
    advice = _FOR_A_LABEL
    if cells.dtype.kind not in "fiub":
        names = as_text(cells).dropna().drop_duplicates()
        if len(names) <= 2:
            advice = _FOR_CLASSES
        elif not names.str.match(r"\W*\d").any():
            advice = _FOR_MANY_CLASSES
    with _advising(advice):
        numbers = as_numbers(what, cells.to_frame(), *form.marks, gaps=True)
    return pd.Series(numbers[:, 0], cells.index, name=cells.name)


@contextmanager
def _advising(otherwise: str) -> Iterator[None]:
    """Add to the refusal of a cell what the user of the command can do about it."""
    try:
        yield
    except InputError as error:
        advice = (advice for fault, advice in _ADVICE.items() if fault in str(error))
        raise InputError(f"{error} {next(advice, otherwise)}") from None


def _named(what: str, given: str, names: Collection[str]) -> str:
    """Return the name that was meant.

    Letter case, and the # with which NumPy begins a header, matter only if they tell two apart.
    """
    if given in names:
        return given
    wanted = given.strip().casefold()
    alike = [name for name in names if wanted in (name.casefold(), name.casefold().lstrip("# "))]
    if len(alike) != 1:
        raise unknown(what, given, names)
    return alike[0]
