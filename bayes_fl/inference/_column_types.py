"""Which columns of a user's table hold numbers and which hold categories. Any other is refused."""

import numpy as np
import pandas as pd

from bayes_fl.utils import InputError, as_numbers, as_text

_FEW = 12  # different numbers that may be the names of categories, as in 2, 3, 4, 5more
_STRAY_CELLS = 2  # among numbers, so many words are mistakes,
_STRAY_SHARE = 0.05  # and so is this share of the cells
_MANY = 20  # categories; more of them must each have
_ROWS_FOR_EACH = 5  # this many rows on average

_CURRENCY = "[$\u20ac\u00a3\u00a5]"
_DIGITS = r"[.,]?\d[\d.,'\s\u00a0\u202f]*(?:e[+-]?\d+)?"
_SIGN = "[-+\u2212]?"
_AMOUNT = rf"{_SIGN}{_CURRENCY}?\s*{_SIGN}{_DIGITS}(?:%|{_CURRENCY})?"
_DATE = r"\d{1,4}[-/. ]+(?:\d{1,2}|[a-z]{3,9})[-/. ]+\d{1,4}(?:[ t].*)?|[a-z]{3,9} \d{1,2}, \d{4}"
_TIME = r"\d{1,2}:\d\d(?::[\d.]+)?(?: ?[ap]m)?"
_WITH_UNIT = rf"{_SIGN}{_DIGITS}[^\d]+"


def typed_table(
    what: str,
    table: pd.DataFrame,
    decimal: str = ".",
    thousands: str | None = None,
) -> pd.DataFrame:
    """Return the table with each column as numbers or as pandas' categories, and gaps as NaN.

    A column of numbers with a stray word is refused, and so is one of names or identifiers.
    """
    typed = table.copy(deep=False)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind not in "fiub":
            typed.isetitem(place, _typed_column(what, table.iloc[:, place], decimal, thousands))
    return typed


def holds_categories(cells: pd.Series) -> bool:
    """Return whether the column has pandas' type for categories."""
    return isinstance(cells.dtype, pd.CategoricalDtype)


def _typed_column(
    what: str,
    cells: pd.Series,
    decimal: str,
    thousands: str | None,
) -> np.ndarray | pd.Categorical:
    text = as_text(cells)
    counts = text.value_counts()
    is_declared = holds_categories(cells)
    # Two numbers say the same as numbers and as categories.
    if not is_declared or len(counts) <= 2:
        named = cells.to_frame(str(cells.name))
        try:
            return as_numbers(what, named, decimal, thousands, gaps=True)[:, 0]
        except InputError:
            if not is_declared and not _are_categories(counts):
                raise
    if _are_identifiers(counts):
        raise InputError(
            f"{what} has names or identifiers in column {cells.name!r}: {len(counts):,} different "
            f"values in {counts.sum():,} cells, such as {counts.index[0]!r}. Leave the column out."
        )
    return pd.Categorical(text)


def _are_categories(counts: pd.Series) -> bool:
    """Return whether text that is not all numbers holds categories, from its values' counts.

    Otherwise it holds quantities that cannot be read: numbers with stray words, other marks or
    units, or dates and times.
    """
    values = counts.index.astype(str).str.lower()
    is_quantity = values.str.fullmatch(f"(?:{_AMOUNT}|{_DATE}|{_TIME})")
    has_unit = values.str.fullmatch(_WITH_UNIT)
    if np.sum(is_quantity | has_unit) > max(_FEW, len(values) / 2):
        return False
    words = counts[~is_quantity & (values != "none")].sum()
    stray = max(_STRAY_CELLS, _STRAY_SHARE * counts.sum())
    return bool(words > stray or not is_quantity.any())


def _are_identifiers(counts: pd.Series) -> bool:
    """Return whether the values recur too seldom for anything to be learned about them."""
    if len(counts) > _MANY:
        return bool(counts.mean() < _ROWS_FOR_EACH)
    return len(counts) > 2 and bool(counts.mean() < 2)
