"""From a table with categories and gaps to a model's inputs, for a fit and for its predictions.

Input i stands for column i. The further inputs that a column needs follow those of all columns.

Gaps are filled by scikit-learn's `IterativeImputer`, which is kept as numbers that a file can hold.
A median would break what correlated columns have in common, and so swamp their differences.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_fl.inference.tables._column_types import holds_categories
from bayes_fl.utils import InputError, as_numbers, as_text, listed, require_memory

MISSING = "(missing)"  # the category of a gap
_ENOUGH_GAPS = 10  # in a column, for a fit to learn what a gap there says about the label
_PREDICTORS = 32  # of a column with gaps, at most: those that are most correlated with it


class Column(NamedTuple):
    """What a fit met in one column of its table."""

    name: str | int
    gaps: int = 0
    categories: tuple[str, ...] = ()  # none if it holds numbers
    is_empty: bool = False

    @property
    def marks(self) -> tuple[str, ...]:
        """The values that get an input of 0 and 1. One input is enough for two categories."""
        if self.categories:
            return self.categories[1:] if len(self.categories) == 2 else self.categories
        return (MISSING,) if self.gaps and not self.is_empty else ()

    @property
    def holds_numbers(self) -> bool:
        return not self.categories and not self.is_empty

    def input_names(self) -> list[str]:
        """Return the names of the column's inputs, such as `age` and `age=(missing)`."""
        own = [] if self.categories else [str(self.name)]
        return own + [f"{self.name}={value}" for value in self.marks]


class Fill(NamedTuple):
    """A linear estimate of one input from some others, in the user's units."""

    place: int
    median: float  # stands in while other inputs are estimated from this one
    predictors: list[int]
    slopes: list[float]
    intercept: float
    low: float  # an estimate stays within the range of the known values
    high: float
    lost_variance: float  # of the whole input, since estimates vary less than true values would


class Encoding(NamedTuple):
    """The columns of a fit's table, and how their gaps are filled."""

    columns: tuple[Column, ...]
    fills: tuple[Fill, ...] = ()

    @property
    def changes_nothing(self) -> bool:
        """Whether the table was all numbers, with no gaps."""
        return not any(column.gaps or column.categories for column in self.columns)

    def input_names(self) -> tuple[str, ...]:
        """Return the names of all inputs, in their order."""
        names = [column.input_names() for column in self.columns]
        firsts = [own[0] for own in names]
        return (*firsts, *(name for own in names for name in own[1:]))

    def places(self) -> Iterator[tuple[Column, list[int]]]:
        """Yield each column with the positions of its inputs."""
        further = len(self.columns)
        for place, column in enumerate(self.columns):
            count = len(column.input_names()) - 1
            yield column, [place, *range(further, further + count)]
            further += count

    def indicators(self) -> list[int]:
        """Return the positions of the inputs of 0 and 1 that mark a category or a gap."""
        found = []
        for column, places in self.places():
            found += places if column.categories else places[1:]
        return found

    def inputs(self, table: pd.DataFrame) -> np.ndarray:
        """Return the inputs for new rows, with NaN for cells that the fit learned nothing about."""
        inputs = self.unfilled_inputs(table)
        for column, (_, *further) in self.places():
            if column.holds_numbers and 0 < column.gaps < _ENOUGH_GAPS:
                inputs[:, further] = 0
        learned = [fill for fill in self.fills if self.columns[fill.place].gaps >= _ENOUGH_GAPS]
        _apply_fills(learned, inputs)
        return inputs

    def without_fills(self, inputs: np.ndarray) -> np.ndarray:
        """Return the inputs with 0 for filled cells, whose last digits depend on the machine."""
        given = inputs.copy()
        for column, (own, *further) in self.places():
            if column.holds_numbers and further:
                given[inputs[:, further[0]] == 1, own] = 0
        return given

    def sentences(self) -> Iterator[str]:
        """Yield what was done to each column that was not plain numbers."""
        for column in self.columns:
            name = f"column {column.name!r}"
            gaps = f"{column.gaps:,} missing value{'' if column.gaps == 1 else 's'}"
            if column.is_empty:
                yield f"{name} has only missing values, and is left out"
            elif column.categories:
                named = [repr(value) for value in column.categories if value != MISSING]
                extra = f", and one more for its {gaps}" if column.gaps else ""
                kinds = "category" if len(named) == 1 else "categories"
                count = f"{len(named):,} {kinds}"
                yield f"{name} is one-hot encoded as {count} ({listed(named)}){extra}"
            elif column.gaps:
                yield f"{name} has {gaps}, filled in from the other columns and marked by an input"

    def settings(self) -> dict[str, Any]:
        """Return it as JSON values, which `from_settings` reads."""
        return {
            "columns": [column._asdict() for column in self.columns],
            "fills": [fill._asdict() for fill in self.fills],
            "inputs": self.input_names(),
        }

    @staticmethod
    def from_settings(data: dict[str, Any]) -> "Encoding":
        """Return the encoding in a result's settings of its data. Plain numbers store none."""
        if "encoding" not in data:
            return Encoding(tuple(map(Column, data["columns"] or range(data["d"]))))
        stored = data["encoding"]
        columns = tuple(Column(**column) for column in stored["columns"])
        return Encoding(columns, tuple(Fill(**fill) for fill in stored["fills"]))

    def unfilled_inputs(self, table: pd.DataFrame) -> np.ndarray:
        """Return the inputs with NaN for a missing number and for an unknown category."""
        if self.changes_nothing:
            return as_numbers("X", table, gaps=True)
        count = len(self.input_names())
        require_memory(f"A table of {count:,} inputs", 8.0 * len(table) * count)
        inputs = np.zeros((len(table), count))
        for column, places in self.places():
            cells = table.iloc[:, places[0]]
            if column.categories:
                inputs[:, places] = _one_hot(column, cells)
            elif column.holds_numbers:
                numbers = as_numbers("X", cells.to_frame(str(column.name)), gaps=True)
                inputs[:, places[:1]] = numbers
                inputs[:, places[1:]] = np.isnan(numbers)
        return inputs


def fit_encoding(table: pd.DataFrame, names: tuple[str, ...] | None) -> tuple[Encoding, np.ndarray]:
    """Return the encoding of a `typed_table`, and its inputs. Clean floats are not copied."""
    known_as: list[str | int] = list(names or range(table.shape[1]))
    columns = tuple(_examined(name, table.iloc[:, place]) for place, name in enumerate(known_as))
    encoding = Encoding(columns)
    inputs = encoding.unfilled_inputs(table)
    if any(column.gaps and column.holds_numbers for column in columns):
        encoding = Encoding(columns, _fit_fills(inputs))
        _apply_fills(encoding.fills, inputs)
    return encoding, inputs


def as_categories(cells: pd.Series) -> pd.Series:
    """Return the category of each cell, as text."""
    return as_text(cells).mask(lambda text: text.isna(), MISSING)


def _examined(name: str | int, cells: pd.Series) -> Column:
    """Return what the cells of one column hold."""
    gaps = int(cells.isna().sum())
    if gaps == len(cells):
        return Column(name, gaps, is_empty=True)
    if holds_categories(cells):
        return Column(name, gaps, categories=tuple(sorted(as_categories(cells).unique())))
    return Column(name, gaps)


def _one_hot(column: Column, cells: pd.Series) -> np.ndarray:
    """Return the column's inputs, which are NaN in a row whose category it does not have."""
    values = as_categories(cells)
    places = pd.Index(column.marks).get_indexer(values)
    inputs = (places[:, None] == np.arange(len(column.marks))).astype(float)
    inputs[~values.isin(column.categories)] = np.nan
    return inputs


def _fit_fills(inputs: np.ndarray) -> tuple[Fill, ...]:
    """Return an estimate of each input that has NaN, in the order in which they are applied."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.feature_selection import SelectKBest, r_regression
    from sklearn.impute import IterativeImputer
    from sklearn.linear_model import BayesianRidge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    count = min(_PREDICTORS, inputs.shape[1] - 1)
    most_correlated = SelectKBest(lambda X, y: np.abs(r_regression(X, y)), k=count)
    regression = make_pipeline(most_correlated, BayesianRidge())
    imputer = IterativeImputer(
        regression, max_iter=1, initial_strategy="median", skip_complete=True
    )
    scaler = StandardScaler()
    with np.errstate(all="ignore"):
        standardised = scaler.fit_transform(inputs)
        if not np.isfinite(scaler.var_).all():
            raise InputError("The squares of the data overflow. Rescale the columns.")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            imputer.fit(standardised)

    fills = []
    for place, others, (selection, ridge) in imputer.imputation_sequence_:
        predictors = others[selection.get_support()]
        scale = scaler.scale_[place]
        slopes = scale * ridge.coef_ / scaler.scale_[predictors]
        at_centre = scaler.mean_[place] + scale * ridge.intercept_
        intercept = at_centre - slopes @ scaler.mean_[predictors]
        column = inputs[:, place]
        fill = Fill(
            place=int(place),
            median=float(np.nanmedian(column)),
            predictors=predictors.tolist(),
            slopes=slopes.tolist(),
            intercept=float(intercept),
            low=float(np.nanmin(column)),
            high=float(np.nanmax(column)),
            lost_variance=float(np.isnan(column).mean() * scale**2 / ridge.alpha_),
        )
        fills.append(fill)
    return tuple(fills)


def _apply_fills(fills: Sequence[Fill], inputs: np.ndarray) -> None:
    """Replace NaN in place in the inputs that have a fill. One that needs a NaN stays NaN."""
    gaps = [np.isnan(inputs[:, fill.place]) for fill in fills]
    for fill, rows in zip(fills, gaps, strict=True):
        inputs[rows, fill.place] = fill.median
    for fill, rows in zip(fills, gaps, strict=True):
        estimates = inputs[np.ix_(rows, fill.predictors)] @ fill.slopes + fill.intercept
        inputs[rows, fill.place] = np.clip(estimates, fill.low, fill.high)
