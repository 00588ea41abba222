"""A list of readouts, or of eigenvalues, from a file, as people, spreadsheets, pandas and NumPy write one."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bayes_fl.model._readout_text import numbers_in, plain_text
from bayes_fl.utils import InputError, read_bytes, read_text, real

_INDEX_NAMES = ("index", "i", "id", "rank", "feature")


def read_numbers(noun: str, path: str, k: int) -> tuple[float, ...]:
    """`noun` names one number, in messages and as a column.

    k is how many the problem expects. It sets the largest size, and tells a column's name 0 from a number.
    """
    limit, suffix = min(10**6 + 1000 * k, 40 * 10**6), Path(path).suffix.lower()
    content = (read_bytes if suffix == ".npy" else read_text)(f"{noun} file", path, limit)
    try:
        return (
            _from_npy(content, noun)
            if isinstance(content, bytes)
            else parse_readouts(content, k, noun)
        )
    except InputError as error:
        raise InputError(f"{noun.capitalize()} file {path!r}: {error}") from None


def _from_npy(content: bytes, noun: str) -> tuple[float, ...]:
    try:
        values = np.atleast_1d(
            np.squeeze(np.lib.format.read_array(io.BytesIO(content), allow_pickle=False))
        )
    except (ValueError, MemoryError) as error:
        raise InputError(f"NumPy cannot read it as numbers: {error}") from None
    return tuple(real(f"each {noun}", value) for value in values.tolist())


def parse_readouts(text: str, k: int | None = None, noun: str = "readout") -> tuple[float, ...]:
    """Numbers in a row, in a column, or beside their index, below any title and header."""
    lines = _named_column(plain_text(text).split("\n"), noun)
    if not (table := numbers_in(lines)):
        raise InputError(
            f"it has no line of numbers alone. Put the {noun}s in one row or one column."
        )
    if len(table) == 1 or all(len(row) == 1 for row in table):
        values = tuple(value for row in table for value in row)
        if lines[0].strip(' "').lower() in _INDEX_NAMES and len(values) > 1 and _counts_up(values):
            raise InputError(f"it has an index, but no column of {noun}s.")
        if lines[0] == "0" and len(table) == k and "." in text:  # pandas names a column 0
            warnings.warn(
                f"The {noun}s' first line, 0, is read as a number. If it is a header, one is missing.",
                stacklevel=2,
            )
        return values[1:] if len(table) - 1 == k and table[0] == [0] else values
    if all(len(row) == 2 for row in table) and _counts_up([row[0] for row in table]):
        return tuple(row[1] for row in table)
    if (
        len(table) == 2
        and len(table[0]) == k
        and _counts_up(table[0])
        and table[1][:-k] in ([], [0])
    ):
        return tuple(table[1][-k:])  # one row of pandas, below the numbers of its columns
    if grouped := re.search(r"\b\d{1,3}(,\d{3}\.|\.\d{3},)\d+\b(?![.,]\d)", text):
        raise InputError(
            f"{grouped[0]!r} is ambiguous. Write numbers without a separator of thousands."
        )
    raise InputError(
        f"it has several rows and columns. Put the {noun}s in one, or name their column {noun}."
    )


def _counts_up(index: Sequence[object]) -> bool:
    return any(
        list(index) in (list(r), list(map(str, r)))
        for r in (range(len(index)), range(1, len(index) + 1))
    )


def _named_column(lines: list[str], noun: str) -> list[str]:
    """If the lines are a table with a column named `noun`, or with one column beside its index, that column."""
    for delimiter in ",;\t":
        try:
            rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
        except csv.Error:
            continue
        for number, row in enumerate(rows):
            names = [cell.strip().lower().removesuffix("s") for cell in row]
            if len(row) < 2 or (noun not in names and number > 0):
                continue
            body = rows[number + 1 :]
            filled = [other for other in body if "".join(other).strip()]
            if (
                filled
                and all(len(other) == len(row) for other in filled)
                and (column := _column(names, filled, noun)) is not None
            ):
                # A semicolon keeps its meaning that commas are decimal.
                cells = [
                    other[column].strip() or "<empty>" if "".join(other).strip() else ""
                    for other in body
                ]
                while cells and cells[-1] in ("", "<empty>"):  # other columns may be longer
                    cells.pop()
                return [""] * (number + 1) + [cell + delimiter.strip(",") for cell in cells]
    return lines


def _column(names: list[str], rows: list[list[str]], noun: str) -> int | None:
    if noun in names:
        return names.index(noun)
    index = [row[0].strip() for row in rows]
    if len(names) != 2 or not re.fullmatch(r"[\w .-]+", names[1]):
        return None
    # pandas leaves its index without a name, and names a column 0.
    is_pandas = not names[0] and (names[1] == "0" or names[1][0].isalpha())
    is_numbered = (
        names[0] in _INDEX_NAMES or (names[0][:1].isalpha() and names[1] == "0")
    ) and _counts_up(index)
    return 1 if (is_pandas and all(index)) or is_numbered else None
