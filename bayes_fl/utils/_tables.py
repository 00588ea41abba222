"""A user's table of numbers, from a file or from memory. A message about a bad cell names its column and row."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.utils._checks import InputError, choice
from bayes_fl.utils._files import read_text
from bayes_fl.utils._machine import machine_memory
from bayes_fl.utils._table_layout import (
    SEPARATORS,
    LayoutError,
    column_names,
    find_separator,
    first_records,
    misaligned,
    records,
)

_ROWS_AT_ONCE = 8192
_TRUTH_VALUES = {"true": "1", "false": "0"}
_GROUPED = r"[1-9]\d{0,2}\.\d{3}(?![\w.,])"  # such as 1.250
_SPACES = "[ \u00a0\u202f]"  # spreadsheets group thousands with spaces that do not break
_NUMBER_BEGINS = r"(?<![\w.,])"
# None is not among these, since it is also the name of a category.
_GAP_MARKS = (
    *("", "NA", "na", "N/A", "n/a"),  # R, and people
    *("NaN", "nan", "NAN", "-NaN", "-nan", "<NA>", "NaT"),  # NumPy and pandas
    *("#N/A", "#NA", "#N/A N/A"),  # spreadsheets
    *("NULL", "null", "Null", "\\N"),  # databases
    *("?", "."),  # the UCI repository and Weka; SAS and Stata
)


def read_table(
    what: str,
    path: str | Path,
    decimal: str | None = ".",
    skip_lines: int = 0,
    named: bool = True,
    *,
    separator: str | None = None,
    thousands: str | None = None,
    row_labels: bool = False,
    verbatim: bool = False,
    keep_text: bool = False,
) -> pd.DataFrame:
    """A CSV file whose first line names the columns. Its index is each row's line in the file.

    Unless it must be `named`, a first line of numbers is a row too, if they do not count the columns as pandas does.
    With no `decimal` mark given it is a point, unless the file's points could all group thousands. With `thousands`,
    the cells stay text for `as_numbers`, since pandas would drop that mark wherever it stands. If `verbatim`,
    only an empty cell is missing, so that a category may be called None. With `keep_text`, all
    cells stay text, so that one may be called 01.
    """
    text = "".join(
        read_text(what, path, machine_memory() // 8).split("\n", skip_lines)[skip_lines:]
    )
    first_line = skip_lines + 1
    if separator and separator not in SEPARATORS.values():
        separator = SEPARATORS[choice("separator", separator.replace("\\t", "tab"), SEPARATORS)]
    try:
        separator = separator or find_separator(text, first_line, decimal or ".")
        names, text, first_line = _split_header(text, separator, first_line, named, row_labels)
        if not decimal and separator in ";\t":
            _require_decimal_points(text, first_line)
        keep_text = keep_text or bool(thousands)
        table = _read_rows(text, first_line, names, separator, decimal or ".", keep_text, verbatim)
    except (ValueError, csv.Error) as error:
        reason = str(error).rpartition("error: ")[2].strip().rstrip(".")
        advice = error.advice if named and isinstance(error, LayoutError) else ""
        raise InputError(
            f"Cannot read the {what} {str(path)!r} as a table: {reason}. {advice}".strip()
        ) from error
    if names is None:
        return table.dropna(how="all", axis=1).rename(columns=lambda index: index + 1)
    kept = {index: name for index, name in enumerate(names) if name}
    # A spreadsheet pads with empty columns, and pandas and R write row labels first. Neither has a name.
    for index in range(int(row_labels), table.shape[1]):
        if index not in kept and table[index].notna().any():
            warnings.warn(
                f"Column {index + 1} of {str(path)!r} has no name, and is left out.", stacklevel=2
            )
    return table[list(kept)].set_axis(_numbered(list(kept.values())), axis=1)


def _split_header(
    text: str, separator: str, first_line: int, named: bool, row_labels: bool
) -> tuple[list[str] | None, str, int]:
    """The names if there are any, the text of the rows, and the line on which that begins."""
    first = first_records(text, separator, first_line)
    if len(first) < 2:
        raise LayoutError("it has no rows below its first line")
    header, row = first[:2]
    if not named and _is_data(header.cells):
        return None, text, first_line
    names = column_names(header, row, row_labels)
    if _are_values(names):
        raise LayoutError(
            f"line {header.line} should name the columns, but holds numbers", "Add a line of names."
        )
    return names, text.split("\n", row.line - first_line)[-1], row.line


def _is_data(cells: list[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    counts = any(filled == [str(first + index) for index in range(len(filled))] for first in (0, 1))
    return not counts and bool(pd.notna(pd.to_numeric(filled, errors="coerce")).any())


def _are_values(names: list[str]) -> bool:
    """Whole numbers may be names, such as years or pandas' 0, 1, 2, but a row of them seldom rises throughout."""
    numbers = pd.to_numeric([name.replace(",", ".") for name in names if name], errors="coerce")
    if np.sum(numbers % 1 > 0) > len(names) / 2:
        return True
    return bool(np.isfinite(numbers).all() and np.any(np.diff(numbers) <= 0))


def _require_decimal_points(text: str, first_line: int) -> None:
    """Where the comma is the decimal mark, spreadsheets separate cells by semicolons or tabs, and 1.250 is 1250."""
    if re.search(rf"{_NUMBER_BEGINS}(?!{_GROUPED})\d*\.\d+(?![\d.,])", text):
        return
    if grouped := re.search(_NUMBER_BEGINS + _GROUPED, text):
        line = first_line + text.count("\n", 0, grouped.start())
        raise LayoutError(
            f"the point of {grouped[0]!r} in line {line} could be a decimal mark, or group thousands",
            "Give --decimal . for the first, or --decimal , --thousands . for the second.",
        )


def _read_rows(
    text: str,
    first_line: int,
    names: list[str] | None,
    separator: str,
    decimal: str,
    keep_text: bool,
    verbatim: bool,
) -> pd.DataFrame:
    """The rows that are not blank, with columns that are numbered from 0."""
    # pandas fills a short row up and takes a long one's first cells for a label, so the cells are counted here.
    widths = pd.Series(
        {record.line: len(record.cells) for record in records(text, separator, first_line)}
    )
    table = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=separator,
        header=None,
        names=range(
            max(widths.max(), len(names or ())) + 1
        ),  # one more, for spaces at the end of a line
        decimal=decimal,
        dtype=str if keep_text else None,
        keep_default_na=not verbatim,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,  # so that rows keep their line numbers
        low_memory=False,
    )
    table = table.set_axis(widths.index[: len(table)].rename("line")).dropna(how="all")
    if names is not None:
        _require_aligned(table, widths[table.index], names, separator)
    return table


def _require_aligned(
    table: pd.DataFrame, widths: pd.Series, names: list[str], separator: str
) -> None:
    """Refuse a row whose cells may stand under the wrong names. A text out of place shows itself, a number does not."""
    count = max((index + 1 for index, name in enumerate(names) if name), default=1)
    for index in range(count, table.shape[1]):
        filled = table[index].dropna()
        is_note = index < len(names) and _is_text(filled)
        if len(filled) and not is_note:
            raise misaligned(filled.index[0], widths[filled.index[0]], count)
    short = widths[widths < count]
    may_omit_note = separator != " " and _is_text(table[count - 1].dropna())
    if len(short) and not may_omit_note:
        raise misaligned(short.index[0], short.iloc[0], count)


def _is_text(cells: pd.Series) -> bool:
    numbers = pd.to_numeric(cells.astype(str).str.replace("[.,]", "", regex=True), errors="coerce")
    return bool(len(cells)) and cells.dtype.kind not in "fiub" and bool(numbers.isna().all())


def _numbered(names: list[str]) -> list[str]:
    """A name that repeats gets a number, as pandas gives it: a, a.1, a.2."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        numbered.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return numbered


def read_matrix(what: str, path: str | Path) -> np.ndarray:
    """The finite numbers of an .npy file, of the array X of an .npz file, or of a CSV file with or without a header."""
    suffix, name = Path(path).suffix.lower(), f"The {what} {str(path)!r}"
    if suffix == ".npy":
        try:
            with Path(path).expanduser().open("rb") as file:
                given = np.lib.format.read_array(file, allow_pickle=False)
        except (OSError, ValueError, MemoryError) as error:
            raise InputError(
                f"Cannot read the {what} {str(path)!r} as an .npy file of numbers: {error}."
            ) from error
    elif suffix == ".npz":
        if "X" not in (arrays := read_arrays(what, path)):
            raise InputError(
                f"{name} needs an array named X, but has {', '.join(arrays) or 'none'}."
            )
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
        raise InputError(
            f"Cannot read the {what} {str(path)!r} as an .npz file of numbers: {reason}."
        ) from error


def as_table(what: str, given: Any) -> pd.DataFrame:
    """Return a table, a column or nested lists as a DataFrame, without copying an array."""
    try:
        cells = given.to_pandas() if hasattr(given, "to_pandas") else _unmasked(given)
        return pd.DataFrame(cells, copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} must be a table with rows of equal length: {error}") from error


def as_text(cells: pd.Series) -> pd.Series:
    """Return the cells as text without spaces around it, and NaN for those that mark a gap."""
    text = cells.astype(object).map(_spelled, na_action="ignore").astype(object)
    return text.mask(text.isin(_GAP_MARKS))


def _spelled(cell: Any) -> str:
    """Return a cell's text. 4.0 is spelled 4, since a gap makes pandas turn integers to floats."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def as_numbers(
    what: str, given: Any, decimal: str = ".", thousands: str | None = None, *, gaps: bool = False
) -> np.ndarray:
    """Return the floats of a table or a column, of shape (row, column). Floats are not copied.

    The two marks apply to cells that are text. A missing value is NaN if `gaps` are allowed. Any
    other cell that is no finite number is refused.
    """
    table = as_table(what, given)

    def fault(row: int, column: int, text: str) -> InputError:
        named = table.shape[1] > 1 or isinstance(table.columns[0], str)
        place = f"column {table.columns.tolist()[column]!r}, " if named else ""
        return InputError(
            f"{what} has {text} in {place}{'line' if table.index.name == 'line' else 'row'} {table.index[row]}."
        )

    for column, dtype in enumerate(table.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            continue
        cells = table.iloc[:, column]
        numbers = cells if dtype.kind in "fiub" else _parsed(cells, decimal, thousands)
        unread = np.flatnonzero(numbers.isna())
        text = as_text(cells.iloc[unread])
        is_gap = text.isna() | text.eq("None")  # among numbers, None is how Python writes a gap
        if not is_gap.all():
            row = unread[~is_gap][0]
            cell = str(cells.iloc[row])
            raise fault(row, column, f"{cell!r}, {_why_no_number(cell, decimal)},")
        table = table.copy(deep=False)
        table.isetitem(column, numbers.to_numpy(float, na_value=np.nan))
    single = all(dtype == np.float32 for dtype in table.dtypes)
    values = table.to_numpy(np.float32 if single else float)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        block = values[first : first + _ROWS_AT_ONCE]
        if (bad := np.argwhere(np.isinf(block) if gaps else ~np.isfinite(block))).size:
            row, column = first + bad[0, 0], bad[0, 1]
            raise fault(
                row,
                column,
                "a missing value" if np.isnan(values[row, column]) else "an infinite value",
            )
    return values


def _parsed(cells: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """NaN for a cell that is not a number with these marks."""
    text = cells.astype(str).str.strip().str.lower().replace(_TRUTH_VALUES)
    if thousands:
        mark = _SPACES if thousands == " " else re.escape(thousands)
        grouped = text.str.fullmatch(
            rf"[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+({re.escape(decimal)}\d*)?", na=False
        )
        text = text.mask(grouped, text.str.replace(mark, "", regex=True))
    if decimal == ",":
        text = text.mask(text.str.contains(".", regex=False, na=False)).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce")


def _why_no_number(cell: str, decimal: str) -> str:
    other, name = (",", "comma") if decimal == "." else (".", "point")
    if other in cell and re.fullmatch(r"\s*[+-]?[\d.,]*\d(e[+-]?\d+)?\s*", cell, re.IGNORECASE):
        return f"with an ambiguous {name}"
    return "which is not a number"


def _unmasked(given: Any) -> Any:
    """Other libraries' arrays as NumPy's. pandas itself turns masked entries into missing values."""
    return given if isinstance(given, pd.DataFrame | pd.Series) else np.asanyarray(given)
