"""What a column's digits say: whether it varies, how finely, and whether a cell is wild."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import permutations

import numpy as np

from bayes_fl.inference.tables._data import Data, some_rows
from bayes_fl.utils import listed
from bayes_fl.verdict import Finding

_SAMPLE = 256  # cells whose digits are counted
_ROUNDINGS = 8  # steps of a float by which results of the same arithmetic may differ
_CONSTANT = 1e-13  # of its size: a float64 that varies by less has only gathered rounding errors
_RESIDUE = 1e-12  # what rounding leaves of 0.1 + 0.2 - 0.3 is smaller, and has few binary digits
_COARSE = 30.0  # steps of float32 in a standard deviation
_WILD_SDS = 10.0  # a wild value lies so many standard deviations from the nearest other,
_WILD_RANGES = 1.5  # and so many times the range of the others,
_WILD_SHARE = 0.1  # and fills at most this share of the cells


def is_constant(column: np.ndarray) -> bool:
    """Return whether the column is constant up to the rounding of float64 or of float32."""
    size = float(np.abs(column).max())
    extent = float(np.ptp(column))
    if extent <= _CONSTANT * size:
        return True
    if size < _RESIDUE:
        return not np.any(np.ldexp(column.astype(float), 64) % 1)
    if extent > _ROUNDINGS * np.finfo(np.float32).eps * size:
        return False
    levels = np.unique(column)
    return len(levels) <= _ROUNDINGS and bool(np.any(levels % 1)) and any(map(_is_single, levels))


def resolution(column: np.ndarray) -> float:
    """Return the step between the column's largest values, as floats or as they were written."""
    cells = column[some_rows(len(column), _SAMPLE)]
    size = float(np.abs(column).max())
    written = [Decimal(repr(float(cell))).normalize() for cell in cells if cell]
    decimals = max((-int(cell.as_tuple().exponent) for cell in written), default=0)
    digits = max((len(cell.as_tuple().digits) for cell in written), default=1)
    of_text = max(10.0**-decimals, 10.0 ** (Decimal(size).adjusted() + 1 - digits))
    of_floats = size * float(np.finfo(np.float32 if _is_single(cells) else float).eps)
    return max(of_text, of_floats)


def _is_single(values: np.ndarray) -> bool:
    """Return whether float32 holds all these values exactly."""
    with np.errstate(over="ignore"):
        return bool(np.all(values.astype(np.float32) == values))


def suspect_cells(data: Data) -> Iterator[Finding]:
    """Yield the doubts about the data that hold whatever the model is."""
    columns = {f"column {data.column_name(index)}": column for index, column in enumerate(data.X.T)}
    targets = data.target_columns()
    columns |= targets
    wild = [
        f"{value:g} in {name}" for name, column in columns.items() for value in _wild_values(column)
    ]
    if wild:
        yield Finding(
            "wild_cell",
            "a value lies far from all others, and counts as a number even if it marks a missing "
            f"one: {listed(wild)}",
        )
    if any(map(_ends_in_sum, targets.values())) and any(map(_ends_in_sum, data.X.T)):
        yield Finding(
            "wild_cell",
            "the last row holds the sums of the others: remove it if it is a row of totals",
        )
    coarse = [name for name, column in columns.items() if _is_coarse(column)]
    if coarse:
        yield Finding(
            "rounding",
            f"float32 has rounded away much of what varies in {listed(coarse)}: give the data as "
            "float64",
        )


def _wild_values(column: np.ndarray) -> list[float]:
    """Return the smallest and the largest value, where few cells hold it and it lies far out."""
    column = column.astype(float)
    wild = []
    for value, opposite in permutations([column.min(), column.max()]):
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
    """Return whether the last cell is the sum of the others, as in a row of totals."""
    total = column[:-1].sum(dtype=float)
    return bool(column[-1] and np.isclose(column[-1], total, rtol=1e-4, atol=0))


def _is_coarse(column: np.ndarray) -> bool:
    """Return whether the column came as float32, with an offset that took most of its digits."""
    step = float(np.finfo(np.float32).eps * np.abs(column).max())
    if not 0 < column.std(dtype=float) < _COARSE * step or not _is_single(column):
        return False
    is_exact = step < 1 and not np.any(column % 1)
    return not is_exact and not is_constant(column)
