"""What a column's digits say: how finely it was written, whether it varies at all, and whether a cell is wild."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from bayes_fl.inference._data import Data, some_rows
from bayes_fl.verdict import Finding

_SAMPLE = 256  # cells whose digits are counted
_ROUNDINGS = 8  # steps of a float by which results of the same arithmetic may differ
_CONSTANT = (
    1e-13  # of its size: a column of float64 that varies by less has only gathered rounding errors
)
_RESIDUE = 1e-12  # what rounding leaves of 0.1 + 0.2 - 0.3 is smaller, and has few binary digits
_COARSE = 30.0  # steps of float32 in a standard deviation
_WILD_SDS, _WILD_RANGES, _WILD_SHARE = 10.0, 1.5, 0.1


def is_constant(column: np.ndarray) -> bool:
    """Up to the rounding of float64 or of float32."""
    size, extent = float(np.abs(column).max()), float(np.ptp(column))
    if extent <= _CONSTANT * size:
        return True
    if size < _RESIDUE:
        return not np.any(np.ldexp(column.astype(float), 64) % 1)
    if extent > _ROUNDINGS * np.finfo(np.float32).eps * size:
        return False
    levels = np.unique(column)
    return len(levels) <= _ROUNDINGS and bool(np.any(levels % 1)) and any(map(_is_single, levels))


def resolution(column: np.ndarray) -> float:
    """The step between the column's largest values: that of its floats, or of the digits with which it was written."""
    cells, size = column[some_rows(len(column), _SAMPLE)], float(np.abs(column).max())
    written = [Decimal(repr(float(cell))).normalize() for cell in cells if cell]
    decimals = max((-int(cell.as_tuple().exponent) for cell in written), default=0)
    digits = max((len(cell.as_tuple().digits) for cell in written), default=1)
    of_text = max(10.0**-decimals, 10.0 ** (Decimal(size).adjusted() + 1 - digits))
    return max(of_text, size * float(np.finfo(np.float32 if _is_single(cells) else float).eps))


def _is_single(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.all(values.astype(np.float32) == values))


def suspect_cells(data: Data) -> Iterator[Finding]:
    """Doubts about the data that hold whatever the model is."""
    columns = {f"column {data.column_name(index)}": column for index, column in enumerate(data.X.T)}
    columns["the target"] = data.y
    wild = [
        f"{value:g} in {name}" for name, column in columns.items() for value in _wild_values(column)
    ]
    if wild:
        yield Finding(
            "wild_cell",
            f"a value lies far from all others, and counts as a number even if it marks a missing one: {listed(wild)}",
        )
    if _ends_in_sum(data.y) and any(map(_ends_in_sum, data.X.T)):
        yield Finding(
            "wild_cell",
            "the last row holds the sums of the others: remove it if it is a row of totals",
        )
    if coarse := [name for name, column in columns.items() if _is_coarse(column)]:
        yield Finding(
            "rounding",
            f"float32 has rounded away much of what varies in {listed(coarse)}: give the data as float64",
        )


def listed(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _wild_values(column: np.ndarray) -> list[float]:
    """The smallest or the largest value, if few cells hold it and a wide gap parts it from the others."""
    column = column.astype(float)
    low, high = column.min(), column.max()
    wild = []
    for value, opposite in ((low, high), (high, low)):
        others = column[column != value]
        if len(column) - len(others) > max(1, _WILD_SHARE * len(column)):
            continue
        between = others[others != opposite]  # the opposite end may be wild too
        usual = between if len(between) > len(column) / 2 and np.ptp(between) else others
        gap = np.abs(others - value).min()
        with np.errstate(over="ignore"):
            if np.ptp(usual) and gap > max(_WILD_SDS * usual.std(), _WILD_RANGES * np.ptp(usual)):
                wild.append(float(value))
    return wild


def _ends_in_sum(column: np.ndarray) -> bool:
    return bool(column[-1]) and bool(
        np.isclose(column[-1], column[:-1].sum(dtype=float), rtol=1e-4, atol=0)
    )


def _is_coarse(column: np.ndarray) -> bool:
    """Whether it came as float32, with an offset that has taken nearly all its digits."""
    step = float(np.finfo(np.float32).eps * np.abs(column).max())
    if not 0 < column.std(dtype=float) < _COARSE * step or not _is_single(column):
        return False
    is_exact = step < 1 and not np.any(column % 1)
    return not is_exact and not is_constant(column)
