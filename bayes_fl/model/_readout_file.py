"""A list of readouts from a file, as people, spreadsheets, pandas and NumPy write one."""

import csv
import io
import math
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bayes_fl.utils import InputError, read_bytes, read_text, real

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPOILT = re.compile(r"#.*|n/?a|<na>|null|none|[-?]|.\.\d+", re.IGNORECASE)  # a bad value, not a header
_COMMENT = re.compile(r"#(?![A-Z/]+(0!|[!?])|N/A).*|//.*|^\s*%.*")  # but not a spreadsheet's #DIV/0!
_PRINTED = re.compile(
    r"(np\.\w+|array)\(|, *dtype=\w+|(?<=[\d.\]])\)(?=[\s,\]]|$)|^(Name: .*)?dtype: \w+$", re.MULTILINE
)
_GROUPED = re.compile(r"\d[\u00a0\u2009\u202f]\d{3}(?![\d.])")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))


def read_readouts(path: str, k: int) -> tuple[float, ...]:
    """k is what the problem expects. It sets the largest size, and tells a column's name 0 from a readout."""
    limit, suffix = min(10**6 + 1000 * k, 40 * 10**6), Path(path).suffix.lower()
    content = (read_bytes if suffix == ".npy" else read_text)("readout file", path, limit)
    try:
        return _from_npy(content) if isinstance(content, bytes) else parse_readouts(content, k)
    except InputError as error:
        raise InputError(f"Readout file {path!r}: {error}") from None


def _from_npy(content: bytes) -> tuple[float, ...]:
    try:
        values = np.atleast_1d(np.squeeze(np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)))
    except (ValueError, MemoryError) as error:
        raise InputError(f"NumPy cannot read it as numbers: {error}") from None
    return tuple(real("each readout", value) for value in values.tolist())


def parse_readouts(text: str, k: int | None = None) -> tuple[float, ...]:
    """Numbers in a row, in a column, or beside their index, below any title and header."""
    table: list[list[float]] = []
    for number, line in enumerate(_named_column(_plain_text(text).split("\n")), start=1):
        line = re.sub(r"[\[\]]", " ", _COMMENT.sub("", line))
        cells = _cells(line)
        if words := [cell for cell in cells if not _NUMBER.fullmatch(cell)]:
            if table or not _is_title(cells, number):
                advice = "" if table else " If the line is a title, put # before it."
                raise InputError(f"line {number} has {words[0]!r} where a number should be.{advice}")
        elif cells:
            table.append([_number(cell, number, commas_are_decimal=";" in line) for cell in cells])
    if not table:
        raise InputError("it has no line of numbers alone. Put the readouts in one row or one column.")
    if len(table) == 1 or all(len(row) == 1 for row in table):
        values = tuple(value for row in table for value in row)
        return values[1:] if len(table) - 1 == k and table[0] == [0] else values  # pandas names a column 0
    if all(len(row) == 2 for row in table) and _counts_up([row[0] for row in table]):
        return tuple(row[1] for row in table)
    if len(table) == 2 and len(table[0]) == k and _counts_up(table[0]) and table[1][:-k] in ([], [0]):
        return tuple(table[1][-k:])  # one row of pandas, below the numbers of its columns
    raise InputError("it has several rows and columns. Put the readouts in one, or name their column readout.")


def _plain_text(text: str) -> str:
    """With ASCII in place of other digits, dashes and spaces, and without what Python prints around numbers."""
    if found := _GROUPED.search(text):
        raise InputError(
            f"the space in {found[0]!r} is ambiguous: it may separate thousands. Remove it, or use a comma."
        )
    # Superscripts and fractions stay, to be refused: 10 squared must not become 102.
    plain = {ord(c): unicodedata.normalize("NFKC", c) for c in set(text) if unicodedata.category(c) != "No"}
    text = text.translate(plain).translate(_DASHES)
    text = _PRINTED.sub("", text) if re.search(r"np\.\w+\(|array\(|dtype", text) else text
    if re.fullmatch(r'\s*\{\s*("\w+"\s*:[^,{}]+,?\s*)+\}\s*', text):  # a Series as JSON
        return "\n".join(re.findall(r":([^,{}\n]+)", text))
    return re.sub(r"\[[^\[\]#]*\]", lambda found: found[0].replace("\n", " "), text)  # a list that was wrapped


def _is_title(cells: list[str], number: int) -> bool:
    """A line of words may be skipped, unless it could be a readout with a label, a unit or a slip in it."""
    numeric = [cell for cell in cells if any(map(str.isnumeric, cell)) and not cell[0].isalpha()]
    words = [cell for cell in cells if cell[0].isalpha()]
    if not numeric:
        return not any(map(_NUMBER.fullmatch, cells)) and not (len(cells) == 1 and _SPOILT.fullmatch(cells[0]))
    if words[:1] != cells[:1]:
        return False
    if all(re.fullmatch(r"\(?(19|20)\d\d(-\d\d-\d\d)?[.:)]?", cell) for cell in numeric):  # a year or a date
        return True
    if len(words) > 1:
        warnings.warn(
            f"Line {number} of the readouts holds a number, but reads as a title and is skipped.", stacklevel=2
        )
    return len(words) > 1


def _counts_up(index: Sequence[object]) -> bool:
    return any(list(index) in (list(r), list(map(str, r))) for r in (range(len(index)), range(1, len(index) + 1)))


def _named_column(lines: list[str]) -> list[str]:
    """If the lines are a table with a column named `readout`, or with one column beside its index, that column."""
    for delimiter in ",;\t":
        try:
            rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
        except csv.Error:
            continue
        for number, row in enumerate(rows):
            names = [cell.strip().lower().removesuffix("s") for cell in row]
            is_first = len(row) == 2 and number == 0 and not _NUMBER.fullmatch(row[0].strip())
            below = (
                [other for other in rows[number + 1 :] if "".join(other).strip()]
                if is_first or "readout" in names
                else []
            )
            if len(row) < 2 or not below or any(len(other) != len(row) for other in below):
                continue
            index = [other[0].strip() for other in below]
            is_indexed = (not names[0] and names[1] and all(index)) or (
                len(index) > 1 and _counts_up(index) and names[1][:1].isalpha()
            )
            if "readout" in names or is_indexed:
                # A semicolon keeps its meaning that commas are decimal.
                column, mark = names.index("readout") if "readout" in names else 1, delimiter.strip(",")
                cells = [
                    "".join(other[column : column + 1]).strip() or "?" * bool("".join(other).strip() and is_indexed)
                    for other in rows[number + 1 :]
                ]
                return [""] * (number + 1) + [cell + mark for cell in cells]
    return lines


def _cells(line: str) -> list[str]:
    """Split a line. A comma separates, except in a piece such as 0,5 that may be one number."""
    cells: list[str] = []
    for piece in re.split(r"[\s;|]+|(?<=[\"']),", line):
        piece = piece.strip(",\"'")
        cells += [piece] if _DECIMAL_COMMA.fullmatch(piece) else piece.split(",")
    return [bare for cell in cells if (bare := cell.strip("\"'"))]


def _number(cell: str, line: int, commas_are_decimal: bool) -> float:
    if "," in cell and (not commas_are_decimal or _THOUSANDS.fullmatch(cell)):
        raise InputError(
            f"the comma in {cell!r} on line {line} is ambiguous: it may be a decimal comma or a separator. "
            f"Write {cell.replace(',', '.')!r} for one number, or put a space after a comma that separates."
        )
    value = float(cell.replace(",", "."))
    if not math.isfinite(value):
        raise InputError(f"line {line} has {cell!r}, which is not a finite number.")
    return value
