"""The inputs and labels in the file that a user gives to `bayes-fl infer`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_fl.inference._column_types import holds_categories, typed_table
from bayes_fl.inference._data import column_names, fitted_columns
from bayes_fl.utils import (
    InputError,
    as_numbers,
    as_table,
    as_text,
    read_arrays,
    read_table,
    unknown,
)

_THOUSANDS = {".": ".", ",": ",", "'": "'", " ": " ", "space": " "}
_ADVICE = {
    "ambiguous comma": "If it is the decimal mark, give --decimal , and if it groups thousands, give --thousands ,",
    "ambiguous point": "If it groups thousands, give --thousands . and otherwise write it as a decimal comma.",
    "names or identifiers": "The flag for that is --drop.",
}
_OR_DROP = "Mend that cell or empty it, or leave the column out with --drop."
_FOR_A_LABEL = "Mend that cell, or empty it to leave the row out."
_FOR_CLASSES = "If these are two classes, give --likelihood logistic."


def read_data(
    path: Path,
    target: str | None,
    drop: Sequence[str],
    decimal: str | None,
    skip_lines: int,
    *,
    separator: str | None = None,
    thousands: str | None = None,
    row_labels: bool = False,
    has_classes: bool = False,
) -> tuple[Any, Any]:
    """The inputs and labels of a CSV file, or of an .npz file with the arrays `X` and `target`.

    A column of a CSV file comes as numbers or as pandas' categories, with NaN for its gaps.
    """
    if path.suffix.lower() == ".npz":
        arrays = read_arrays("data", path)
        if drop:
            raise InputError("The columns of an .npz file have no names to drop.")
        return arrays[_named("array", "X", list(arrays))], arrays[
            _named("array", target or "y", list(arrays))
        ]
    decimal, thousands = _checked_marks(decimal, thousands)
    layout: dict[str, Any] = {
        "separator": separator,
        "thousands": thousands,
        "row_labels": row_labels,
    }
    table = read_table("data", path, decimal, skip_lines, verbatim=True, **layout)
    names = list(table.columns)
    if target is None:
        raise InputError(
            f"Name the column to predict with --target. Choose from: {', '.join(names)}."
        )
    target = _named("target column", target, names)
    dropped = {_named("column", name, names) for name in drop}
    table = table.drop(columns=list(dropped - {target}))
    if (second := f"{target}.1") in table:  # a name that repeats is numbered
        raise InputError(
            f"{path} has two columns named {target!r}, or one named {second!r}. Rename or drop it."
        )
    cells = table.pop(target)
    with _advising():
        inputs = typed_table(str(path), table, decimal or ".", thousands)
    if has_classes:
        return inputs, _classes(cells)
    return inputs, _quantities(str(path), cells, decimal or ".", thousands)


def read_new_rows(
    path: Path,
    fitted: Any,
    decimal: str | None,
    skip_lines: int,
    *,
    separator: str | None = None,
    thousands: str | None = None,
    row_labels: bool = False,
) -> pd.DataFrame:
    """Return the rows to predict in a CSV or .npz file, with the columns of the inputs `fitted`."""
    like = typed_table("X", as_table("X", fitted))
    if path.suffix.lower() == ".npz":
        arrays = read_arrays("new rows", path)
        table = arrays[_named("array", "X", list(arrays))]
    else:
        decimal, thousands = _checked_marks(decimal, thousands)
        layout: dict[str, Any] = {
            "separator": separator,
            "thousands": thousands,
            "row_labels": row_labels,
        }
        table = read_table(
            "new rows", path, decimal, skip_lines, verbatim=True, keep_text=True, **layout
        )
    table = fitted_columns(str(path), table, column_names(like), like.shape[1])
    for place, (_, cells) in enumerate(like.items()):
        if not holds_categories(cells):
            numbers = as_numbers(
                str(path), table.iloc[:, [place]], decimal or ".", thousands, gaps=True
            )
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


def _quantities(what: str, cells: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """Return the labels as floats, with NaN for gaps."""
    is_binary = cells.dtype.kind not in "fiub" and as_text(cells).nunique() <= 2
    with _advising(_FOR_CLASSES if is_binary else _FOR_A_LABEL):
        numbers = as_numbers(what, cells.to_frame(), decimal, thousands, gaps=True)
    return pd.Series(numbers[:, 0], cells.index, name=cells.name)


@contextmanager
def _advising(otherwise: str = _OR_DROP) -> Iterator[None]:
    """Add to the refusal of a cell what the user of the command can do about it."""
    try:
        yield
    except InputError as error:
        advice = next(
            (advice for fault, advice in _ADVICE.items() if fault in str(error)), otherwise
        )
        raise InputError(f"{error} {advice}") from None


def _checked_marks(decimal: str | None, thousands: str | None) -> tuple[str | None, str | None]:
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be . or , and not {decimal!r}.")
    if thousands is None:
        return decimal, None
    if thousands not in _THOUSANDS:
        raise InputError(
            f"The mark for thousands must be one of . , ' and space, not {thousands!r}."
        )
    if thousands == decimal:
        raise InputError(f"{decimal!r} cannot be both the decimal mark and the mark for thousands.")
    return decimal or ("," if thousands == "." else "."), _THOUSANDS[thousands]


def _named(what: str, given: str, names: list[str]) -> str:
    """Letter case, and the # with which NumPy begins a header, matter only if they tell two names apart."""
    if given in names:
        return given
    alike = [
        name
        for name in names
        if given.strip().casefold() in (name.casefold(), name.casefold().lstrip("# "))
    ]
    if len(alike) != 1:
        raise unknown(what, given, names)
    return alike[0]
