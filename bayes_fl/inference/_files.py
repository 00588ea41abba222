"""The inputs and labels in the file that a user gives to `bayes-fl infer`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_fl.utils import InputError, as_numbers, read_arrays, read_table, unknown

_THOUSANDS = {".": ".", ",": ",", "'": "'", " ": " ", "space": " "}
_ADVICE = {
    "ambiguous comma": "If it is the decimal mark, give --decimal , and if it groups thousands, give --thousands ,",
    "ambiguous point": "If it groups thousands, give --thousands . and otherwise write it as a decimal comma.",
}
_OR_DROP = "Mend that line, or leave the column out with --drop."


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
    """The inputs and labels of a CSV file, or of an .npz file with the arrays `X` and `target`."""
    if path.suffix.lower() == ".npz":
        arrays = read_arrays("data", path)
        if drop:
            raise InputError("The columns of an .npz file have no names to drop.")
        return arrays[_named("array", "X", list(arrays))], arrays[_named("array", target or "y", list(arrays))]
    decimal, thousands = _checked_marks(decimal, thousands)
    layout: dict[str, Any] = {"separator": separator, "thousands": thousands, "row_labels": row_labels}
    table = read_table("data", path, decimal, skip_lines, verbatim=has_classes, **layout)
    names = list(table.columns)
    if target is None:
        raise InputError(f"Name the column to predict with --target. Choose from: {', '.join(names)}.")
    target = _named("target column", target, names)
    dropped = {_named("column", name, names) for name in drop}
    table = table.drop(columns=list(dropped - {target}))
    if (second := f"{target}.1") in table:  # a name that repeats is numbered
        raise InputError(f"{path} has two columns named {target!r}, or one named {second!r}. Rename or drop it.")
    classes = table.pop(target) if has_classes else None
    try:
        numbers = pd.DataFrame(as_numbers(str(path), table, decimal or ".", thousands), columns=table.columns)
    except InputError as error:
        advice = next((advice for fault, advice in _ADVICE.items() if fault in str(error)), _OR_DROP)
        if f"in column {target!r}" in str(error) and table[target].nunique() <= 2:
            advice = "If these are two classes, give --likelihood logistic."
        raise InputError(f"{error} {advice}") from None
    if classes is not None:
        return numbers, classes
    return numbers.drop(columns=target), numbers[target]


def _checked_marks(decimal: str | None, thousands: str | None) -> tuple[str | None, str | None]:
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be . or , and not {decimal!r}.")
    if thousands is None:
        return decimal, None
    if thousands not in _THOUSANDS:
        raise InputError(f"The mark for thousands must be one of . , ' and space, not {thousands!r}.")
    if thousands == decimal:
        raise InputError(f"{decimal!r} cannot be both the decimal mark and the mark for thousands.")
    return decimal or ("," if thousands == "." else "."), _THOUSANDS[thousands]


def _named(what: str, given: str, names: list[str]) -> str:
    """Letter case, and the # with which NumPy begins a header, matter only if they tell two names apart."""
    if given in names:
        return given
    alike = [name for name in names if given.strip().casefold() in (name.casefold(), name.casefold().lstrip("# "))]
    if len(alike) != 1:
        raise unknown(what, given, names)
    return alike[0]
