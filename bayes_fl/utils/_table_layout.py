"""Which cells of a text table belong under which name. Where the file does not show it, nothing is guessed."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

SEPARATORS = {",": ",", ";": ";", "|": "|", "tab": "\t", "space": " "}
_SAMPLE = 50  # rows that the separator is found from
_SKIP = "If there are lines above the header, give their number with --skip-lines."


class LayoutError(ValueError):
    """The cause, and what the user of a command with flags can do about it."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.advice = advice


class Record(NamedTuple):
    line: int  # on which it begins, from 1; a quoted cell may hold line ends
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


def records(text: str, separator: str, first_line: int) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = first_line
    for cells in reader:
        if (
            separator == " " and cells and not cells[-1]
        ):  # spaces at the end of a line separate nothing
            cells.pop()
        yield Record(line, cells)
        line = first_line + reader.line_num


def first_records(text: str, separator: str, first_line: int) -> list[Record]:
    filled = (record for record in records(text, separator, first_line) if not record.is_blank)
    return list(islice(filled, _SAMPLE))


def find_separator(text: str, first_line: int, decimal: str) -> str:
    """The one that splits both the first line and the rows below it, if possible into equally many cells."""
    splitting, fitting = [], []
    for separator in SEPARATORS.values():
        counts = [len(record.cells) for record in first_records(text, separator, first_line)]
        if len(counts) > 1 and min(counts[:2]) > 1:
            splitting.append(separator)
            if len(set(counts)) == 1:
                fitting.append(separator)
    # Spaces also occur in names and after commas, and a decimal comma occurs in numbers.
    for unlikely in (" ", decimal):
        splitting = [separator for separator in splitting if separator != unlikely] or splitting
    found = [separator for separator in splitting if separator in fitting] or splitting
    if not found and _has_one_column(text):
        return "|"
    if not found:
        raise LayoutError(
            f"no separator splits both line {first_line} and a row below it into columns", _SKIP
        )
    if len(found) > 1:
        raise LayoutError(
            f"its separator could be {' or '.join(map(repr, found))}", "Name it with --separator."
        )
    return found[0]


def _has_one_column(text: str) -> bool:
    """Return whether no line has a separator. The name of the column may have spaces."""
    header, _, rows = text.strip().partition("\n")
    return not re.search(r"[,;|\t]", header) and not re.search(r"[,;|\t]|\S +\S", rows)


def column_names(header: Record, first_row: Record, row_labels: bool) -> list[str]:
    """A name for each cell of a row. It is empty for a column that has none."""
    names = [cell.strip() for cell in header.cells]
    if (
        names[0] == "#" and len(names) == len(first_row.cells) + 1
    ):  # NumPy writes its header as a comment
        names = names[1:]
    if row_labels:
        if len(first_row.cells) <= len(names):
            raise LayoutError(
                f"line {first_row.line} has no more cells than there are names, so none is a row label without one",
                "Leave --row-labels out.",
            )
        names = ["", *names]
    # pandas gives this name to a column that had none, and writes it when the table is saved again.
    return ["" if name.startswith("Unnamed: ") else name for name in names]


def misaligned(line: int, cells: int, names: int) -> LayoutError:
    cause = f"line {line} has {cells} cells, but the header names {names}"
    if cells < names:
        return LayoutError(
            cause,
            f"{_SKIP} Otherwise fill in what is missing, or quote a name that holds the separator.",
        )
    return LayoutError(
        cause,
        f"{_SKIP} If each row begins with a label that has no name, as R writes them, give --row-labels. "
        "Otherwise name every column, and quote a cell that holds the separator.",
    )
