"""What a measurement returns. A cell is a text, a number, or a mean with its standard error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    caption: str = ""


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class Figures:
    tables: Sequence[Table] = ()
    targets: Sequence[Target] = ()
    headline: str = ""  # for the README


def mean(values: ArrayLike) -> list[float]:
    numbers = np.asarray(values, float)
    return [numbers.mean(), stats.sem(numbers) if numbers.size > 1 else 0.0]


def count(passed: ArrayLike) -> str:
    flags = np.asarray(passed, bool)
    return f"{flags.sum()} of {flags.size}"


def span(values: ArrayLike, form: str = ".3g") -> str:
    return f"{np.min(values):{form}} to {np.max(values):{form}}"


def without_settings(labels: pd.Series) -> pd.Series:
    """A label gains the settings that vary, as in `Adam width=8`."""
    return labels.str.replace(r",? \w+=.*", "", regex=True)


def means_by(table: pd.DataFrame, column: str, down: str = "label", across: str = "n") -> list[Row]:
    """Means over seeds, with a row for each value of `down` and a column for each of `across`."""
    return [
        {"": name}
        | {
            f"{across} = {place:,}": mean(cells[column].dropna())
            for place, cells in rows.groupby(across)
        }
        for name, rows in table.dropna(subset=column).groupby(down, sort=False)
    ]


def exponents(table: pd.DataFrame) -> list[Row]:
    """A report's table of exponents, with each interval and each range in one cell."""
    rows = []
    for row in table.to_dict("records"):
        low, high = row.pop("95% low"), row.pop("95% high")
        row["exponent"] = f"{row['exponent']:.2f}" + f" ({low:.2f} to {high:.2f})" * bool(
            np.isfinite(low)
        )
        if "from" in row:
            row["holds over"] = f"{row.pop('from'):.2g} to {row.pop('to'):.2g}".replace(
                "e+0", "e"
            ).replace("e+", "e")
        rows.append(row)
    return rows
