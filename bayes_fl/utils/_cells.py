"""From the cells of a user's table to numbers or text. A refusal names the column and the row."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.utils._checks import InputError

_ROWS_AT_ONCE = 8192
_TRUTH_VALUES = {"true": "1", "false": "0"}
_SPACES = "[ \u00a0\u202f]"  # spreadsheets group thousands with spaces that do not break
# None is not among these, since it is also the name of a category.
_GAP_MARKS = (
    *("", "NA", "na", "N/A", "n/a"),  # R, and people
    *("NaN", "nan", "NAN", "-NaN", "-nan", "<NA>", "NaT"),  # NumPy and pandas
    *("#N/A", "#NA", "#N/A N/A"),  # spreadsheets
    *("NULL", "null", "Null", "\\N"),  # databases
    *("?", "."),  # the UCI repository and Weka; SAS and Stata
)


def as_table(what: str, given: Any) -> pd.DataFrame:
    """Return a table, a column or nested lists as a DataFrame, without copying an array."""
    try:
        if hasattr(given, "to_pandas"):
            given = given.to_pandas()
        elif not isinstance(given, pd.DataFrame | pd.Series):
            given = np.asanyarray(given)  # which keeps a mask, whose entries become gaps
        return pd.DataFrame(given, copy=False)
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
            fault = _why_no_number(str(cells.iloc[row]), decimal)
            raise InputError(f"{what} has {fault}, in {_place(table, row, column)}.")
        table = table.copy(deep=False)
        table.isetitem(column, numbers.to_numpy(float, na_value=np.nan))

    is_single = all(dtype == np.float32 for dtype in table.dtypes)
    values = table.to_numpy(np.float32 if is_single else float)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        block = values[first : first + _ROWS_AT_ONCE]
        is_refused = np.isinf(block) if gaps else ~np.isfinite(block)
        for row, column in np.argwhere(is_refused):
            fault = "a missing value" if np.isnan(block[row, column]) else "an infinite value"
            raise InputError(f"{what} has {fault} in {_place(table, first + row, column)}.")
    return values


def _parsed(cells: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """Return the number in each cell, or NaN where it is none with these marks."""
    text = cells.astype(str).str.strip().str.lower().replace(_TRUTH_VALUES)
    if thousands:
        mark = _SPACES if thousands == " " else re.escape(thousands)
        grouped = rf"[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+({re.escape(decimal)}\d*)?"
        is_grouped = text.str.fullmatch(grouped, na=False)
        text = text.mask(is_grouped, text.str.replace(mark, "", regex=True))
    if decimal == ",":
        has_point = text.str.contains(".", regex=False, na=False)
        text = text.mask(has_point).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce")


def _why_no_number(cell: str, decimal: str) -> str:
    """Return the cell and its fault, as words for a message."""
    other_mark = "," if decimal == "." else "."
    is_numeric = re.fullmatch(r"\s*[+-]?[\d.,]*\d(e[+-]?\d+)?\s*", cell, re.IGNORECASE)
    if is_numeric and other_mark in cell:
        return f"{cell!r}, with an ambiguous {'comma' if other_mark == ',' else 'point'}"
    return f"{cell!r}, which is not a number"


def _place(table: pd.DataFrame, row: int, column: int) -> str:
    """Return where a cell is, as words for a message. A table from a file has lines as rows."""
    unit = "line" if table.index.name == "line" else "row"
    name = table.columns.tolist()[column]
    if table.shape[1] == 1 and not isinstance(name, str):
        return f"{unit} {table.index[row]}"
    return f"column {name!r}, {unit} {table.index[row]}"
