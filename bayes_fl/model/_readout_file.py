"""A list of readouts from a text file, as people and spreadsheets write one."""

import csv
import math
import re
import unicodedata

from bayes_fl.utils import InputError, read_text

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPOILT = re.compile(r"[-+~<>(]?\.?\d.*|#.*|n/?a|null|none|[-?]", re.IGNORECASE)  # a bad value, not a header
_COMMENT = re.compile(r"#(?![A-Z/]+(0!|[!?])|N/A).*|//.*|^\s*%.*")  # but not a spreadsheet's #DIV/0!


def read_readouts(path: str) -> tuple[float, ...]:
    text = read_text("readout file", path)
    try:
        return parse_readouts(text)
    except InputError as error:
        raise InputError(f"Readout file {path!r}: {error}") from None


def parse_readouts(text: str) -> tuple[float, ...]:
    """Numbers in a row, in a column, or in a column beside their index, below any title and header."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    table: list[list[float]] = []
    for number, line in enumerate(_named_column(text.split("\n")), start=1):
        line = re.sub(r"[\[\]]", " ", _COMMENT.sub("", line))
        cells = _cells(line)
        words = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        if words and (table or (len(cells) == 1 and _SPOILT.fullmatch(words[0]))):
            raise InputError(f"line {number} has {words[0]!r} where a number should be.")
        if cells and not words:
            table.append([_number(cell, number, commas_are_decimal=";" in line) for cell in cells])
    if not table:
        raise InputError("it has no line of numbers alone. Put the readouts in one row or one column.")
    if len(table) == 1 or all(len(row) == 1 for row in table):
        return tuple(value for row in table for value in row)
    index = [row[0] for row in table]
    counts_up = index[0] in (0, 1) and index == [index[0] + i for i in range(len(index))]
    if counts_up and all(len(row) == 2 for row in table):
        return tuple(row[1] for row in table)
    raise InputError("it has several rows and columns. Put the readouts in one, or name their column readout.")


def _named_column(lines: list[str]) -> list[str]:
    """If the lines are a table with a column named `readout` among others, that column alone."""
    for delimiter in ",;\t":
        try:
            rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
        except csv.Error:
            continue
        for number, row in enumerate(rows):
            names = [cell.strip().lower().removesuffix("s") for cell in row]
            below = [other for other in rows[number + 1 :] if "".join(other).strip()] if "readout" in names else []
            if len(row) > 1 and below and all(len(other) == len(row) for other in below):
                # A semicolon keeps its meaning that commas are decimal.
                column, mark = names.index("readout"), delimiter.strip(",")
                return [""] * (number + 1) + [
                    "".join(other[column : column + 1]) + mark for other in rows[number + 1 :]
                ]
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
