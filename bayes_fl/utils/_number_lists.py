"""A list of readouts or eigenvalues in a file, as people, spreadsheets, pandas and NumPy write one.

Such a file is a table of one row or one column, with things around it. These are the steps:

1. `_plain_text` takes off what Python prints around numbers, and other scripts' digits.
2. `_named_column` keeps only the list's column, if the text is a table with a header.
3. `_bare_numbers` takes off titles, comments and punctuation.
4. `read_cells` and `as_numbers` read what is left, as they read any table.
5. `_without_index` takes off the numbers that only count the others.
"""

import csv
import io
import re
import unicodedata
import warnings
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_fl.utils._cells import as_numbers
from bayes_fl.utils._checks import InputError, real
from bayes_fl.utils._files import read_bytes, read_text, reading
from bayes_fl.utils._tables import (
    AS_NPY,
    Record,
    counts_up,
    read_cells,
    records,
    require_decimal_points,
)

_NUMBER = re.compile(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)")
# It finds the 0,5 of `0,5; 0,25`, but nothing in `1,2,3`, where the commas can only separate.
_DECIMAL_COMMA = re.compile(r"(?<![^\s;|\"']),*([+-]?\d+,\d+([eE][+-]?\d+)?),*(?![^\s;|\"'])")
_COMMA_FOR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPACE_FOR_THOUSANDS = re.compile(r"\d[\u00a0\u2009\u202f]\d{3}(?!\d)")
_BOTH_MARKS = re.compile(r"\b\d{1,3}(,\d{3}\.|\.\d{3},)\d+\b(?![.,]\d)")  # such as 1,250.5
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))

_COMMENT = re.compile(r"#(?![A-Z/]+(0!|[!?])|N/A).*|//.*|^\s*%.*")  # but not Excel's #DIV/0!
_PRINTED = re.compile(  # what a repr of NumPy's or pandas' adds
    r"(?m)(np\.\w+|array)\(|, *dtype=\w+|(?<=[\d.\]])\)(?=[\s,\]]|$)|^(Name: .*)?dtype: \w+$"
)
_SERIES_AS_JSON = re.compile(r'\s*\{\s*("\w+"\s*:[^,{}]+,?\s*)+\}\s*')
_BRACKETED = re.compile(r"\[[^\[\]#/%]*\]")

# Text that is a missing or mistyped number, as in `#REF!`, `NA` or `O.5`, and so no header.
_BAD_VALUE = re.compile(r"(?i)#.*|n/?a|<na>|null|none|[-?]|.\.\d+")
_COUNT = re.compile(r"\d[\d/-]*\.?")
_YEAR = re.compile(r"(19|20)\d\d(-\d\d-\d\d)?\.?")
_NUMBERED_TITLES = ("d", "k", "n", "beta", "seed", "run", "experiment", "table")
_INDEX_NAMES = ("index", "i", "id", "rank", "feature")


def read_numbers(noun: str, path: str, count: int) -> tuple[float, ...]:
    """Return the list in a text file or an .npy file.

    `noun` names one number, in messages and as a column. `count` is how many are expected, which
    limits the file's size, and tells a column's name 0 from a number.
    """
    what = f"{noun} file"
    limit = min(10**6 + 1000 * count, 40 * 10**6)
    if Path(path).suffix.lower() == ".npy":
        content = read_bytes(what, path, limit)
        with reading(what, path, AS_NPY):
            array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
            values = np.atleast_1d(array.squeeze()).tolist()
            return tuple(real(f"each {noun}", value) for value in values)
    text = read_text(what, path, limit)
    with reading(what, path):
        return parse_numbers(text, noun, count)


def parse_numbers(text: str, noun: str, count: int) -> tuple[float, ...]:
    """Return the list in a text. The arguments are those of `read_numbers`."""
    text = _plain_text(text)
    lines = _named_column(text, noun) or text.split("\n")
    bare = _bare_numbers(lines)
    if not bare.strip():
        raise InputError(
            f"it has no line of numbers alone. Put the {noun}s in one row or one column."
        )
    table, _ = read_cells(bare, " ", dtype=object)
    cells = pd.Series(table.to_numpy().ravel(), index=table.index.repeat(table.shape[1]))
    numbers = as_numbers("it", cells, gaps=True).reshape(table.shape)
    chosen = _without_index(numbers, count)
    if chosen is None:
        if grouped := _BOTH_MARKS.search(text):
            raise InputError(
                f"{grouped[0]!r} is ambiguous. Write numbers without a separator of thousands."
            )
        raise InputError(
            f"it has several rows and columns. Put the {noun}s in one, or name their column {noun}."
        )
    as_numbers("it", cells.iloc[chosen])  # which refuses a gap
    # Stored keys hold these numbers, and some releases of pandas round the last digit otherwise.
    values = tuple(map(float, cells.iloc[chosen]))

    if lines[0].strip(' "').lower() in _INDEX_NAMES and len(values) > 1 and counts_up(values):
        raise InputError(f"it has an index, but no column of {noun}s.")
    # pandas heads a column with 0. Among decimals, a bare 0 may be that and not a value.
    may_be_header = lines[0] == "0" and "." in text
    if may_be_header and len(table) == count:
        warnings.warn(
            f"The {noun}s' first line, 0, is read as a number. If it is a header, one is missing.",
            stacklevel=2,
        )
    return values


def _plain_text(text: str) -> str:
    """Return the text with ASCII digits, dashes and spaces, and each printed list on one line."""
    if grouped := _SPACE_FOR_THOUSANDS.search(text):
        raise InputError(
            f"the space in {grouped[0]!r} is ambiguous: it may separate thousands. Remove it, or "
            "use a comma."
        )
    text = text.translate({ord(character): _ascii(character) for character in set(text)})
    text = text.translate(_DASHES)
    if re.search(r"np\.\w+\(|array\(|dtype", text):
        text = _PRINTED.sub("", text)
    if _SERIES_AS_JSON.fullmatch(text):
        return "\n".join(re.findall(r":([^,{}\n]+)", text))
    return _BRACKETED.sub(lambda found: found[0].replace("\n", " "), text)


def _ascii(character: str) -> str:
    """Return the character's plain form. A superscript stays, or 10 squared would become 102."""
    if character.isdecimal():
        return str(int(character))
    is_superscript_or_fraction = unicodedata.category(character) == "No"
    return character if is_superscript_or_fraction else unicodedata.normalize("NFKC", character)


def _named_column(text: str, noun: str) -> list[str] | None:
    """Return each line's cell in the list's column, or None if no header shows such a column."""
    for separator in ",;\t":
        with suppress(csv.Error):
            rows = [row for row in records(text, separator) if not row.is_blank]
            for place, header in enumerate(rows):
                names = [cell.strip().lower().removesuffix("s") for cell in header.cells]
                if len(names) < 2 or (place > 0 and noun not in names):
                    continue
                body = rows[place + 1 :]
                if {len(row.cells) for row in body} != {len(names)}:
                    continue
                if noun in names:
                    return _column_as_lines(body, names.index(noun), separator)
                if _begins_with_index(names, body):
                    return _column_as_lines(body, 1, separator)
    return None


def _begins_with_index(names: list[str], body: list[Record]) -> bool:
    """Return whether the table has two columns, of which the first only labels the rows."""
    if len(names) != 2 or not re.fullmatch(r"[\w .-]+", names[1]):
        return False
    index = [row.cells[0].strip() for row in body]
    is_unnamed_series = names[1] == "0"  # pandas gives that name, and none to the index
    if not names[0]:
        return all(index) and (is_unnamed_series or names[1][0].isalpha())
    is_index_name = names[0] in _INDEX_NAMES or (is_unnamed_series and names[0][0].isalpha())
    return is_index_name and counts_up(index)


def _column_as_lines(body: list[Record], column: int, separator: str) -> list[str]:
    """Return the column's cells, each on its own line of the file."""
    cells = {row.line: row.cells[column].strip() for row in body}
    last = max((line for line, cell in cells.items() if cell), default=1)  # others may be longer
    end = ";" if separator == ";" else ""  # which still says that a comma is decimal
    lines = [cells.get(line) for line in range(1, last + 1)]
    return ["" if cell is None else (cell or "N/A") + end for cell in lines]


def _bare_numbers(lines: list[str]) -> str:
    """Return the lines with only their cells and single spaces. Titles become blank lines."""
    lines = [re.sub(r"[\[\]]", " ", _COMMENT.sub("", line)) for line in lines]
    for number, line in enumerate(lines, start=1):
        cells = _cells(line)
        words = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        if cells and not words:
            break
        if words and not _is_title(cells, number):
            advice = " If the line is a title, put # before it." if len(cells) > 1 else ""
            raise InputError(f"line {number} has {words[0]!r} where a number should be.{advice}")
        lines[number - 1] = ""
    if any(";" in line for line in lines):
        require_decimal_points("\n".join(lines))
    pointed = (_with_points(line, number) for number, line in enumerate(lines, start=1))
    return "\n".join(" ".join(_cells(line)) for line in pointed)


def _cells(line: str) -> list[str]:
    """Return what stands between the line's separators, without quotes around it."""
    cells = (cell.strip("\"'") for cell in re.split(r"[\s;|,]+", line))
    return [cell for cell in cells if cell]


def _with_points(line: str, number: int) -> str:
    """Return the line with points for its decimal commas, which only semicolons make plain."""

    def with_point(found: re.Match) -> str:
        cell = found[1]
        pointed = cell.replace(",", ".")
        if ";" not in line or _COMMA_FOR_THOUSANDS.fullmatch(cell):
            raise InputError(
                f"the comma in {cell!r} on line {number} is ambiguous: it may be a decimal comma "
                f"or a separator. Write {pointed!r} for one number, or put a space after a comma "
                "that separates."
            )
        return pointed

    return _DECIMAL_COMMA.sub(with_point, line)


def _is_title(cells: list[str], number: int) -> bool:
    """Return whether a line with words cannot be a number with a label, a unit or a slip in it."""
    parts = re.findall(r"=|[^\s=:()]+", " ".join(cells))
    words = [part for part in parts if part[0].isalpha()]
    numbers = [part for part in parts if part not in words and any(map(str.isnumeric, part))]
    if not numbers:
        is_bad_value = len(cells) == 1 and _BAD_VALUE.fullmatch(cells[0])
        return not is_bad_value and not any(map(_NUMBER.fullmatch, cells))
    if parts[0] not in words:
        return False
    if len(words) > 1:  # a sentence may count things, or give a setting as in beta = 0.7
        unset = [part for before, part in pairwise(parts) if part in numbers and before != "="]
        is_title = all(map(_COUNT.fullmatch, unset))
    else:
        is_title = words[0].lower() in _NUMBERED_TITLES or all(map(_YEAR.fullmatch, numbers))
    if is_title:
        message = f"Line {number} of the file holds a number, but reads as a title and is skipped."
        warnings.warn(message, stacklevel=2)
    return is_title


def _without_index(numbers: np.ndarray, count: int) -> slice | None:
    """Return the list's part of the table's cells, taken row by row, or None if it is not plain."""
    rows, columns = numbers.shape
    if columns == 1 and rows == count + 1 and numbers[0, 0] == 0:  # pandas names a column 0
        return np.s_[1:]
    if rows == 1 or columns == 1:
        return np.s_[:]
    if columns == 2 and counts_up(numbers[:, 0]):
        return np.s_[1::2]
    # One row of pandas stands below the numbers of its columns, and may begin with its index.
    is_headed = rows == 2 and counts_up(numbers[0, :count]) and np.isnan(numbers[0, count:]).all()
    if not is_headed or columns < count:
        return None
    before_values = numbers[1, :-count].tolist()  # as the 0 in `,0,1` above `0,0.7,0.2`
    if before_values in ([], [0]):
        return np.s_[-count:]
    return None
