"""The lines of a readout file: which hold numbers, which are titles, and which are ambiguous."""

import math
import re
import unicodedata
import warnings
from itertools import pairwise

from bayes_fl.utils import InputError

_NUMBER = re.compile(
    r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE
)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPOILT = re.compile(
    r"#.*|n/?a|<na>|<empty>|null|none|[-?]|.\.\d+", re.IGNORECASE
)  # a bad value, not a header
_COMMENT = re.compile(
    r"#(?![A-Z/]+(0!|[!?])|N/A).*|//.*|^\s*%.*"
)  # but not a spreadsheet's #DIV/0!
_PRINTED = re.compile(
    r"(np\.\w+|array)\(|, *dtype=\w+|(?<=[\d.\]])\)(?=[\s,\]]|$)|^(Name: .*)?dtype: \w+$",
    re.MULTILINE,
)
_GROUPED = re.compile(r"\d[\u00a0\u2009\u202f]\d{3}(?!\d)")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
_YEAR = re.compile(r"(19|20)\d\d(-\d\d-\d\d)?\.?")
_NUMBERED = ("d", "k", "n", "beta", "seed", "run", "experiment", "table")


def plain_text(text: str) -> str:
    """With ASCII in place of other digits, dashes and spaces, and without what Python prints around numbers."""
    if found := _GROUPED.search(text):
        raise InputError(
            f"the space in {found[0]!r} is ambiguous: it may separate thousands. Remove it, or use a comma."
        )
    # Superscripts and fractions stay, to be refused: 10 squared must not become 102.
    plain = {
        ord(c): unicodedata.normalize("NFKC", c)
        for c in set(text)
        if unicodedata.category(c) != "No"
    }
    text = text.translate(plain).translate(_DASHES)
    text = _PRINTED.sub("", text) if re.search(r"np\.\w+\(|array\(|dtype", text) else text
    if re.fullmatch(r'\s*\{\s*("\w+"\s*:[^,{}]+,?\s*)+\}\s*', text):  # a Series as JSON
        return "\n".join(re.findall(r":([^,{}\n]+)", text))
    return re.sub(
        r"\[[^\[\]#/%]*\]", lambda found: found[0].replace("\n", " "), text
    )  # a list that was wrapped


def numbers_in(lines: list[str]) -> list[list[float]]:
    """The numbers of each line that has any, below the titles."""
    table: list[list[float]] = []
    for number, line in enumerate(lines, start=1):
        line = re.sub(r"[\[\]]", " ", _COMMENT.sub("", line))
        cells = _cells(line)
        if words := [cell for cell in cells if not _NUMBER.fullmatch(cell)]:
            if table or not _is_title(cells, number):
                advice = " If the line is a title, put # before it." * (
                    not table and len(cells) > 1
                )
                raise InputError(
                    f"line {number} has {words[0]!r} where a number should be.{advice}"
                )
        elif cells:
            table.append([_number(cell, number, commas_are_decimal=";" in line) for cell in cells])
    return table


def _is_title(cells: list[str], number: int) -> bool:
    """A line of words may be skipped, unless it could be a readout with a label, a unit or a slip in it."""
    parts = re.findall(r"=|[^\s=:()]+", " ".join(cells))
    numeric = [part for part in parts if any(map(str.isnumeric, part)) and not part[0].isalpha()]
    if not numeric:
        return not any(map(_NUMBER.fullmatch, cells)) and not (
            len(cells) == 1 and _SPOILT.fullmatch(cells[0])
        )
    # A sentence may count things, or give a setting as in beta = 0.7. One word may have a year, or be such as Run.
    if sum(part[0].isalpha() for part in parts) > 1:
        is_title = all(
            before == "=" or re.fullmatch(r"\d[\d/-]*\.?", part)
            for before, part in pairwise(parts)
            if part in numeric
        )
    else:
        is_title = parts[0].lower() in _NUMBERED or all(map(_YEAR.fullmatch, numeric))
    if is_title := is_title and parts[0][0].isalpha():
        warnings.warn(
            f"Line {number} of the file holds a number, but reads as a title and is skipped.",
            stacklevel=2,
        )
    return is_title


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
