"""What the columns of a user's table hold: numbers, categories, or a target's classes.

A column of anything else, such as dates, names or numbers with a stray word, is refused.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.utils import InputError, as_numbers, as_text, plain

_FEW = 12  # different numbers that may be the names of categories, as in 2, 3, 4, 5more
_STRAY_CELLS = 2  # among numbers, so many words are mistakes,
_STRAY_SHARE = 0.05  # and so is this share of the cells
_MANY = 20  # categories; more of them must each have
_ROWS_FOR_EACH = 5  # this many rows on average
_KEEP_THEIR_TYPES = (pd.Series, pd.DataFrame, pd.api.extensions.ExtensionArray, list)

_CURRENCY = "[$\u20ac\u00a3\u00a5]"
_DIGITS = r"[.,]?\d[\d.,'\s\u00a0\u202f]*(?:e[+-]?\d+)?"
_SIGN = "[-+\u2212]?"
_AMOUNT = rf"{_SIGN}{_CURRENCY}?\s*{_SIGN}{_DIGITS}(?:%|{_CURRENCY})?"
_DATE = r"\d{1,4}[-/. ]+(?:\d{1,2}|[a-z]{3,9})[-/. ]+\d{1,4}(?:[ t].*)?|[a-z]{3,9} \d{1,2}, \d{4}"
_TIME = r"\d{1,2}:\d\d(?::[\d.]+)?(?: ?[ap]m)?"
_WITH_UNIT = rf"{_SIGN}{_DIGITS}[^\d]+"


def typed_table(
    what: str, table: pd.DataFrame, decimal: str = ".", thousands: str | None = None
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
    what: str, cells: pd.Series, decimal: str, thousands: str | None
) -> np.ndarray | pd.Categorical:
    """Return the cells as floats if they are numbers, and otherwise as categories."""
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


# The classes of a target


def encode_classes(y: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Return 0, 1, ... or NaN for each label, and the classes, sorted as in scikit-learn."""
    labels = _label_column(y)
    is_missing = _are_missing(labels)
    found = labels[~is_missing].unique().tolist()
    are_numbers = all(isinstance(label, int | float) for label in found)
    classes = sorted(found, key=None if are_numbers else str)
    if len(classes) < 2:
        raise _too_few(classes, int(is_missing.sum()))
    places = {name: place for place, name in enumerate(classes)}
    numbers = np.full(len(labels), np.nan)
    numbers[~is_missing] = [places[label] for label in labels[~is_missing]]
    return numbers, tuple(classes)


def _are_missing(labels: pd.Series) -> np.ndarray:
    """Return whether each label is a gap. One of just two names may be NA, as for a continent."""
    if labels.notna().all() and labels.nunique() == 2:
        labels = labels.replace("NA", "a name")
    return as_text(labels).isna().to_numpy()


def _too_few(classes: list[Any], missing: int) -> InputError:
    """Return the refusal of a target with these classes and so many missing labels."""
    if not classes:
        return InputError("The target is missing in every row, so there is nothing to learn.")
    if missing:
        return InputError(
            f"The target is missing in {missing:,} rows and {classes[0]!r} in all others, so there "
            "is nothing to learn. If a mark such as NA stands for a class, give it another name."
        )
    return InputError(f"The target is {classes[0]!r} in every row, so there is nothing to learn.")


def _label_column(y: Any) -> pd.Series:
    """Return the labels as one column of JSON values, each of the type that it was given in."""
    try:
        table = pd.DataFrame(y if isinstance(y, _KEEP_THEIR_TYPES) else np.asanyarray(y))
    except (ValueError, TypeError) as error:
        raise InputError(f"y must be one column of labels: {error}") from error
    if table.shape[1] != 1:
        raise InputError(
            f"For classes y must be one column, but has {table.shape[1]}. Give each row's class by "
            "its name, or fit each column by itself."
        )
    return table.iloc[:, 0].astype(object).map(_storable, na_action="ignore").astype(object)


def _storable(label: Any) -> Any:
    """Return the label as a JSON value. Spaces around a name are no part of it."""
    label = plain(label.decode() if isinstance(label, bytes) else label)
    return label if label is None or isinstance(label, int | float) else str(label).strip()
