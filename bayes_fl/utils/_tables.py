"""Tables in files: CSV as people and programs save it, and NumPy's .npy and .npz.

`read_cells` is the one call that turns text into cells. The rest finds the separator and the
header, and checks that each cell stands under its name. What a file leaves open is never guessed.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_fl.utils._cells import as_numbers
from bayes_fl.utils._checks import InputError, choice
from bayes_fl.utils._files import read_text, reading
from bayes_fl.utils._machine import machine_memory

AS_NPY = " as an .npy file of numbers"

_SEPARATORS = {",": ",", ";": ";", "|": "|", "tab": "\t", "space": " "}
_THOUSANDS = {".": ".", ",": ",", "'": "'", " ": " ", "space": " "}
_SAMPLE = 50  # rows that the separator is found from
_NUMBER_BEGINS = r"(?<![\w.,])"
_GROUPED = r"[1-9]\d{0,2}\.\d{3}(?![\w.,])"  # such as 1.250
_SKIP = "If there are lines above the header, give their number with --skip-lines."


@dataclass(kw_only=True)
class CsvFormat:
    """What the user says of a CSV file. The names are those of the flags of `bayes-fl infer`."""

    separator: str | None = None  # by default, the one that fits the first rows
    decimal: str | None = None  # by default a point, unless all points could group thousands
    thousands: str | None = None
    skip_lines: int = 0  # above the header
    row_labels: bool = False  # whether each row begins with a cell that the header does not name

    def __post_init__(self) -> None:
        if self.separator and self.separator not in _SEPARATORS.values():
            name = self.separator.replace("\\t", "tab")
            self.separator = _SEPARATORS[choice("separator", name, _SEPARATORS)]
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be . or , and not {self.decimal!r}.")
        if self.thousands is None:
            return
        if self.thousands not in _THOUSANDS:
            raise InputError(
                f"The mark for thousands must be one of . , ' and space, not {self.thousands!r}."
            )
        if self.thousands == self.decimal:
            raise InputError(
                f"{self.decimal!r} cannot be both the decimal mark and the mark for thousands."
            )
        self.decimal = self.decimal or ("," if self.thousands == "." else ".")
        self.thousands = _THOUSANDS[self.thousands]

    @property
    def marks(self) -> tuple[str, str | None]:
        """The decimal mark and the mark for thousands, as `as_numbers` takes them."""
        return self.decimal or ".", self.thousands


class LayoutError(InputError):
    """A fault of a table's layout, and the flag of `bayes-fl infer` that would settle it."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.advice = advice


class Record(NamedTuple):
    """The cells of one row of a file."""

    line: int  # on which it begins, from 1; a quoted cell may hold line ends
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


def read_table(
    what: str, path: str | Path, form: CsvFormat, *, keep_text: bool = False
) -> pd.DataFrame:
    """Return a CSV file whose first line names the columns. The index is each row's line.

    Only an empty cell is missing, so that a category may be called None. With `keep_text`, all
    cells stay text, so that one may be called 01.
    """
    text = read_text(what, path, machine_memory() // 8)
    with reading(what, path, " as a table"):
        try:
            return _parse_table(text, path, form, keep_text=keep_text, needs_header=True)
        except LayoutError as error:
            raise InputError(f"{error}. {error.advice}") from None


def read_matrix(what: str, path: str | Path) -> np.ndarray:
    """Return the finite numbers of an .npy file, of X in an .npz file, or of a CSV file."""
    suffix = Path(path).suffix.lower()
    name = f"The {what} {str(path)!r}"
    given: Any
    if suffix == ".npy":
        with reading(what, path, AS_NPY) as found, found.open("rb") as file:
            given = np.lib.format.read_array(file, allow_pickle=False)
    elif suffix == ".npz":
        arrays = read_arrays(what, path)
        if "X" not in arrays:
            names = ", ".join(arrays) or "none"
            raise InputError(f"{name} needs an array named X, but has {names}.")
        given = arrays["X"]
    else:
        text = read_text(what, path, machine_memory() // 8)
        with reading(what, path, " as a table"):
            form = CsvFormat(decimal=".")
            given = _parse_table(text, path, form, keep_text=False, needs_header=False)
    if given.ndim != 2:
        raise InputError(f"{name} must hold an array of shape (rows, columns), not {given.shape}.")
    return as_numbers(name, given)


def read_arrays(what: str, path: str | Path) -> dict[str, np.ndarray]:
    """Return the arrays of an .npz file. Nothing is unpickled."""
    with reading(what, path, " as an .npz file of numbers") as found, found.open("rb") as file:
        return dict(np.lib.npyio.NpzFile(file))


# From text to cells


def records(text: str, separator: str) -> Iterator[Record]:
    """Yield each row of the text with its line, blank ones too."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if separator == " " and cells[-1:] == [""]:  # spaces that end a line separate nothing
            cells.pop()
        yield Record(line, cells)
        line = 1 + reader.line_num


def read_cells(
    text: str, separator: str, first_line: int = 1, **options: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the rows from `first_line` on that are not blank, and the number of cells of each.

    Rows are indexed by their line, and columns from 1. Only an empty cell is NaN. The `options`
    are those of `pandas.read_csv`.
    """
    text = text.split("\n", first_line - 1)[-1]
    # pandas fills a short row up without a word, so the cells are counted here.
    counted = [(row.line, len(row.cells), row.is_blank) for row in records(text, separator)]
    rows = pd.DataFrame(counted, columns=["line", "width", "is_blank"])
    table = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=separator,
        header=None,
        names=range(1, rows["width"].max() + 2),  # with one more, for spaces that end a line
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,  # so that rows keep their lines
        low_memory=False,
        **options,
    )
    filled = rows[~rows["is_blank"]]
    lines = pd.Index(filled["line"] + first_line - 1)
    cells = table.iloc[filled.index, : filled["width"].max()]
    return cells.set_axis(lines), filled["width"].set_axis(lines)


def counts_up(cells: Iterable[Any]) -> bool:
    """Return whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as numbers or as text."""
    given = list(cells)
    counts = [range(first, first + len(given)) for first in (0, 1)]
    return any(given in (list(count), list(map(str, count))) for count in counts)


def require_decimal_points(text: str, first_line: int = 1) -> None:
    """Refuse text whose points could all group thousands, as they may beside semicolons."""
    rows = text.split("\n", first_line - 1)[-1]
    if re.search(rf"{_NUMBER_BEGINS}(?!{_GROUPED})\d*\.\d+(?![\d.,])", rows):
        return
    if grouped := re.search(_NUMBER_BEGINS + _GROUPED, rows):
        line = first_line + rows.count("\n", 0, grouped.start())
        raise LayoutError(
            f"the point of {grouped[0]!r} in line {line} could be a decimal mark, or group "
            "thousands",
            "Give --decimal . for the first, or --decimal , --thousands . for the second.",
        )


# From cells to a table with names


def _parse_table(
    text: str, path: str | Path, form: CsvFormat, *, keep_text: bool, needs_header: bool
) -> pd.DataFrame:
    """Return the columns that have a name. Without `needs_header`, the first line may be a row."""
    skipped = form.skip_lines
    text = "\n" * skipped + "".join(text.split("\n", skipped)[skipped:])
    separator = form.separator or _find_separator(text, form)
    first_rows = _first_rows(text, separator)
    if len(first_rows) < 2:
        raise LayoutError("it has no rows below its first line")
    header, first_row, *_ = first_rows
    if not needs_header and _is_data(header.cells):
        table, _ = read_cells(text, separator)
        return table.dropna(how="all", axis=1)

    names = _column_names(header, first_row, form.row_labels)
    if not form.decimal and separator in ";\t":  # which spreadsheets use beside decimal commas
        require_decimal_points(text, first_row.line)
    # pandas would drop the mark for thousands wherever it stands, so `as_numbers` reads those.
    dtype = str if keep_text or form.thousands else None
    table, widths = read_cells(
        text, separator, first_row.line, decimal=form.decimal or ".", dtype=dtype
    )
    table = table.reindex(columns=range(1, max(table.shape[1], len(names)) + 1))
    _require_aligned(table, widths, names, separator)

    # A spreadsheet pads with empty columns, and pandas writes its index first. Neither has a name.
    named = {column: name for column, name in enumerate(names, start=1) if name}
    for column in table.columns[int(form.row_labels) :]:
        if column not in named and table[column].notna().any():
            message = f"Column {column} of {str(path)!r} has no name, and is left out."
            warnings.warn(message, stacklevel=2)
    return table[list(named)].set_axis(_numbered(named.values()), axis=1)


def _first_rows(text: str, separator: str) -> list[Record]:
    filled = (row for row in records(text, separator) if not row.is_blank)
    return list(islice(filled, _SAMPLE))


def _find_separator(text: str, form: CsvFormat) -> str:
    """Return the one that splits the first two rows, and if possible all into as many cells."""
    splitting = []
    fitting = []
    for separator in _SEPARATORS.values():
        counts = [len(row.cells) for row in _first_rows(text, separator)]
        if len(counts) > 1 and min(counts[:2]) > 1:
            splitting.append(separator)
            if len(set(counts)) == 1:
                fitting.append(separator)
    # Spaces also occur in names and after commas, and a decimal comma occurs in numbers.
    for unlikely in (" ", form.decimal):
        splitting = [separator for separator in splitting if separator != unlikely] or splitting
    found = [separator for separator in splitting if separator in fitting] or splitting
    if len(found) > 1:
        either = " or ".join(map(repr, found))
        raise LayoutError(f"its separator could be {either}", "Name it with --separator.")
    if found:
        return found[0]

    rows = text.strip().partition("\n")[2]  # the name of a single column may have spaces
    if re.search(r"[,;|\t]", text.strip()) or re.search(r"\S +\S", rows):
        cause = f"no separator splits both line {form.skip_lines + 1} and a row below it"
        raise LayoutError(f"{cause} into columns", _SKIP)
    return "|"  # there is one column, so any separator will do


def _is_data(cells: list[str]) -> bool:
    """Return whether a first line has a number, and does not count the columns as pandas does."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return not counts_up(filled) and bool(pd.notna(pd.to_numeric(filled, errors="coerce")).any())


def _column_names(header: Record, first_row: Record, row_labels: bool) -> list[str]:
    """Return a name for each cell of a row. It is empty for a column that has none."""
    names = [cell.strip() for cell in header.cells]
    if names[0] == "#" and len(names) == len(first_row.cells) + 1:
        names = names[1:]  # NumPy writes its header as a comment
    if row_labels:
        if len(first_row.cells) <= len(names):
            raise LayoutError(
                f"line {first_row.line} has no more cells than there are names, so none is a row "
                "label without one",
                "Leave --row-labels out.",
            )
        names = ["", *names]
    # pandas gives this name to a column that had none, and writes it when the table is saved again.
    names = ["" if name.startswith("Unnamed: ") else name for name in names]
    if _are_values(names):
        cause = f"line {header.line} should name the columns, but holds numbers"
        raise LayoutError(cause, "Add a line of names.")
    return names


def _are_values(names: list[str]) -> bool:
    """Return whether the names look like a row. Rising whole numbers, such as years, do not."""
    numbers = pd.to_numeric([name.replace(",", ".") for name in names if name], errors="coerce")
    if np.sum(numbers % 1 > 0) > len(names) / 2:
        return True
    return bool(np.isfinite(numbers).all() and np.any(np.diff(numbers) <= 0))


def _require_aligned(
    table: pd.DataFrame, widths: pd.Series, names: list[str], separator: str
) -> None:
    """Refuse a row whose cells may stand under the wrong names.

    A text out of place shows itself and a number does not, so only a last note may come and go.
    """
    last = max((column for column, name in enumerate(names, start=1) if name), default=1)

    def misaligned(line: int, advice: str) -> LayoutError:
        cause = f"line {line} has {widths[line]} cells, but the header names {last}"
        return LayoutError(cause, f"{_SKIP} {advice}")

    for column in table.columns[last:]:
        filled = table[column].dropna()
        is_note = column <= len(names) and _is_text(filled)
        if len(filled) and not is_note:
            raise misaligned(
                filled.index[0],
                "If each row begins with a label that has no name, as R writes them, give "
                "--row-labels. Otherwise name every column, and quote a cell that holds the "
                "separator.",
            )
    short_lines = widths.index[widths < last]
    may_omit_note = separator != " " and _is_text(table[last].dropna())
    if len(short_lines) and not may_omit_note:
        advice = "Otherwise fill in what is missing, or quote a name that holds the separator."
        raise misaligned(short_lines[0], advice)


def _is_text(cells: pd.Series) -> bool:
    """Return whether there are cells, and none of them is a number with any marks."""
    if cells.empty or cells.dtype.kind in "fiub":
        return False
    digits = cells.astype(str).str.replace("[.,]", "", regex=True)
    return bool(pd.to_numeric(digits, errors="coerce").isna().all())


def _numbered(names: Iterable[str]) -> list[str]:
    """Return the names with a number after one that repeats, as pandas does: a, a.1, a.2."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        numbered.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return numbered
