"""The order of the algorithms on each problem, and which of its gaps chance cannot explain."""

from typing import NamedTuple

import pandas as pd
from scipy.special import stdtrit

from evaluation.report.page._sheets import Measure, measure_of
from evaluation.store import MAX_PANELS, Role

_QUANTILE = 0.975  # of a two-sided test at 5%


class Standings(NamedTuple):
    """The algorithms at one n.

    Attributes:
        values: A row for each seed, and a column for each algorithm, with the best mean first.
        sign: It is 1 if less is better, and otherwise -1.
    """

    values: pd.DataFrame
    sign: int

    @property
    def names(self) -> list[str]:
        return list(self.values)

    @property
    def leader(self) -> str | None:
        """The algorithm that is clearly ahead of every other, if there is one."""
        return None if self.rivals() else self.names[0]

    def gaps(self, name: str) -> pd.Series:
        """Return by how much an algorithm is behind the first, on each seed that both have."""
        return self.sign * (self.values[name] - self.values[self.names[0]]).dropna()

    def rivals(self) -> list[str]:
        """Return the algorithms that a paired t-test does not tell from the first."""
        return [name for name in self.names[1:] if not _is_significant(self.gaps(name))]


class Ranking(NamedTuple):
    """The algorithms of one family of problems.

    Attributes:
        n: The size at which the page ranks them.
        rows: Their cells at that size, finished or not.
    """

    measure: Measure
    by_size: dict[int, Standings]
    n: int
    rows: pd.DataFrame

    @property
    def standings(self) -> Standings:
        return self.by_size[self.n]

    @property
    def unfinished(self) -> list[str]:
        """The algorithms that are not ranked, since their cells have failed or are pending."""
        names = self.rows.loc[self.rows["status"] != "ok", "name"].unique()
        return [name for name in names if name not in self.standings.names]

    @property
    def needs_no_optimum(self) -> bool:
        """Whether the plain errors, which no optimum enters, give the same order."""
        if self.measure.column != "ratio":
            return True
        return _standings(self.rows, "error", sign=1).names == self.standings.names


def rank_families(table: pd.DataFrame) -> dict[str, Ranking]:
    """Return the ranking of each family that the page shows. `table` has each row's `name`."""
    rankings = {}
    for family, rows in list(table.groupby("family", sort=False))[:MAX_PANELS]:
        algorithms = rows[rows["role"] == Role.ALGORITHM]
        measure = measure_of(algorithms.dropna(subset="error"))
        if measure:
            rankings[family] = _ranking(algorithms, measure)
    return rankings


def _ranking(algorithms: pd.DataFrame, measure: Measure) -> Ranking:
    """Rank at the largest n that the most algorithms share, if possible on two seeds or more."""
    by_size = {
        n: _standings(rows, measure.column, measure.sign)
        for n, rows in algorithms.dropna(subset=measure.column).groupby("n")
    }

    def merit(n: int) -> tuple[int, bool, int]:
        shared_seeds = len(by_size[n].values.dropna())
        return len(by_size[n].names), shared_seeds > 1, n

    n = max(by_size, key=merit)
    return Ranking(measure, by_size, n, algorithms[algorithms["n"] == n])


def _standings(rows: pd.DataFrame, column: str, sign: int) -> Standings:
    """Return the order by a column, on the seeds that all algorithms share if there are any."""
    scored = rows.dropna(subset=column)
    values = scored.groupby(["seed", "name"], sort=False)[column].first().unstack()
    shared = values.dropna()
    values = shared if len(shared) else values
    order = (sign * values.mean()).sort_values(kind="stable").index
    return Standings(values[order], sign)


def _is_significant(gaps: pd.Series) -> bool:
    if len(gaps) < 2:
        return False
    return bool(gaps.mean() > stdtrit(len(gaps) - 1, _QUANTILE) * gaps.sem())
