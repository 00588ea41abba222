"""A user's table of numbers, from a file or from memory. A message about a bad cell names its column and row."""

import csv
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.utils._checks import InputError
from bayes_fl.utils._files import read_text
from bayes_fl.utils._machine import machine_memory

_ROWS_AT_ONCE = 8192


def read_table(
    what: str, path: str | Path, decimal: str = ".", skip_lines: int = 0, named: bool = True
) -> pd.DataFrame:
    """A CSV file whose first line names the columns. Its index is each row's line in the file.

    Unless it must be `named`, a first line of numbers is a row too, if they do not count the columns as pandas does.
    """
    text = read_text(what, path, machine_memory() // 8)
    try:
        header = text.split("\n", skip_lines + 1)[skip_lines]
        separator = csv.Sniffer().sniff(header, ",;\t| ").delimiter
        named = named or not _is_data(next(csv.reader([header.strip()], delimiter=separator, skipinitialspace=True)))
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            header=0 if named else None,
            decimal=decimal,
            skiprows=skip_lines,
            skipinitialspace=True,
            skip_blank_lines=False,  # so that rows keep their line numbers
            low_memory=False,
        )
    except (ValueError, IndexError, csv.Error) as error:
        reason = str(error).rpartition("error: ")[2].strip().rstrip(".")
        raise InputError(f"Cannot read the {what} {str(path)!r} as a table: {reason}.") from error
    if not named:
        table = table.rename(columns=lambda index: index + 1).rename(index=lambda index: index + skip_lines + 1)
        return table.rename_axis("line").dropna(how="all").dropna(how="all", axis=1)
    should = f"Line {skip_lines + 1} of the {what} {str(path)!r} should name the columns"
    if not table.index.equals(pd.RangeIndex(len(table))):  # pandas takes surplus cells for row labels
        raise InputError(f"{should}, but the next line has more cells.")
    if (pd.to_numeric(table.columns, errors="coerce") % 1 > 0).sum() > table.shape[1] / 2:
        raise InputError(f"{should}, but holds numbers.")
    table.index = pd.RangeIndex(skip_lines + 2, skip_lines + 2 + len(table), name="line")
    table = table.rename(columns=str.strip).dropna(how="all")
    # A spreadsheet pads with empty columns, and pandas and R write row labels first. Neither has a name.
    unnamed = [name for name in table.columns if name.startswith("Unnamed: ")]
    if labels := [name for name in unnamed if table[name].notna().any()]:
        warnings.warn(f"Column {int(labels[0][9:]) + 1} of {str(path)!r} has no name, and is left out.", stacklevel=2)
    return table.drop(columns=unnamed)


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    counts = any(filled == [str(first + index) for index in range(len(filled))] for first in (0, 1))
    return not counts and bool(pd.notna(pd.to_numeric(filled, errors="coerce")).any())


def read_matrix(what: str, path: str | Path) -> np.ndarray:
    """The finite numbers of an .npy file, of the array X of an .npz file, or of a CSV file with or without a header."""
    suffix, name = Path(path).suffix.lower(), f"The {what} {str(path)!r}"
    if suffix == ".npy":
        try:
            with Path(path).expanduser().open("rb") as file:
                given = np.lib.format.read_array(file, allow_pickle=False)
        except (OSError, ValueError, MemoryError) as error:
            raise InputError(f"Cannot read the {what} {str(path)!r} as an .npy file of numbers: {error}.") from error
    elif suffix == ".npz":
        if "X" not in (arrays := read_arrays(what, path)):
            raise InputError(f"{name} needs an array named X, but has {', '.join(arrays) or 'none'}.")
        given = arrays["X"]
    else:
        return as_numbers(name, read_table(what, path, named=False))
    if given.ndim != 2:
        raise InputError(f"{name} must hold an array of shape (rows, columns), not {given.shape}.")
    return as_numbers(name, given)


def read_arrays(what: str, path: str | Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file. Nothing is unpickled."""
    try:
        with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the {what} {str(path)!r} as an .npz file of numbers: {reason}.") from error


def as_numbers(what: str, given: Any) -> np.ndarray:
    """The finite floats of a table or a column, of shape (row, column). Floats are not copied."""
    try:
        table = pd.DataFrame(given.to_pandas() if hasattr(given, "to_pandas") else _unmasked(given), copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} must be a table of numbers with rows of equal length: {error}") from error

    def fault(row: int, column: int, text: str) -> InputError:
        named = table.shape[1] > 1 or isinstance(table.columns[0], str)
        place = f"column {table.columns.tolist()[column]!r}, " * named
        return InputError(
            f"{what} has {text} in {place}{'line' if table.index.name == 'line' else 'row'} {table.index[row]}."
        )

    for column in [index for index, dtype in enumerate(table.dtypes) if dtype.kind not in "fiub"]:
        cells = table.iloc[:, column]
        numbers = pd.to_numeric(cells.astype(str).replace({"True": "1", "False": "0"}), errors="coerce")
        if (text := np.flatnonzero(numbers.isna() & cells.notna())).size:
            cell = str(cells.iloc[text[0]])
            comma = re.fullmatch(r"\s*[+-]?[\d.]*,\d+(e[+-]?\d+)?\s*", cell, re.IGNORECASE)
            kind = "with an ambiguous comma" if comma else "which is not a number"
            raise fault(text[0], column, f"{cell!r}, {kind},")
        table = table.copy(deep=False)
        table.isetitem(column, numbers.to_numpy(float))
    single = all(dtype == np.float32 for dtype in table.dtypes)
    values = table.to_numpy(np.float32 if single else float)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        if (bad := np.argwhere(~np.isfinite(values[first : first + _ROWS_AT_ONCE]))).size:
            row, column = first + bad[0, 0], bad[0, 1]
            raise fault(row, column, "a missing value" if np.isnan(values[row, column]) else "an infinite value")
    return values


def _unmasked(given: Any) -> Any:
    """Other libraries' arrays as NumPy's. pandas itself turns masked entries into missing values."""
    return given if isinstance(given, pd.DataFrame | pd.Series) else np.asanyarray(given)
