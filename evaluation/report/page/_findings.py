"""What a run found on each problem: which algorithm came closest to the optimum, and by how much."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from scipy.special import stdtrit

from evaluation.report.page._narrow_table import Block, Line, Sheet
from evaluation.report.wording import (
    INSTANCE,
    counted,
    estimate,
    first_few,
    flags,
    optimum_name,
    problem_name,
    quoted,
    sizes_text,
    with_error,
)
from evaluation.store import MAX_PANELS


class Measure(NamedTuple):
    column: str
    heading: str
    winning: str  # what the best algorithm did
    having: str  # what an algorithm has
    sign: int = 1  # -1 if more is better


MEASURES = (
    Measure(
        "ratio", "times the optimum", "came closest to the optimum", "{} times the optimal error"
    ),
    Measure(
        "squared_overlap",
        "squared overlap",
        "came closest to the teacher",
        "a squared overlap of {}",
        -1,
    ),
    Measure("error", "error", "did best", "an error of {}"),
)


class Finding(NamedTuple):
    """For problems that differ only in n and seed."""

    title: str
    headline: str
    sentences: list[str]
    ranking: Sheet | None


def findings(table: pd.DataFrame, varying: list[str]) -> list[Finding]:
    """`table` has each row's `name`."""
    found = []
    for _, rows in list(table.groupby("family", sort=False))[:MAX_PANELS]:
        comparison, ranking = _compare(rows[rows["optimum_kind"].isna()])
        finished = rows[rows["status"] == "ok"]
        if sentences := [*comparison, *_optimum(finished), *_widths(finished)]:
            found.append(
                Finding(problem_name(rows.iloc[0], varying), sentences[0], sentences[1:], ranking)
            )
    return found


def measure_of(rows: pd.DataFrame) -> Measure | None:
    """The first of those that the most methods have."""
    counts = {
        measure: rows.loc[rows[measure.column].notna(), "label"].nunique() for measure in MEASURES
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _compare(rows: pd.DataFrame) -> tuple[list[str], Sheet | None]:
    """Like with like: at one n, and on the same instances."""
    measure = measure_of(rows.dropna(subset="error"))
    if measure is None:
        return [], None
    by_size = {
        n: _on_shared_seeds(part, measure)
        for n, part in rows.dropna(subset=measure.column).groupby("n")
    }
    # The largest n that the most algorithms share, if possible on two seeds or more.
    n = max(by_size, key=lambda n: (by_size[n].shape[1], len(by_size[n].dropna()) > 1, n))
    values = by_size[n]
    ranking = _ranking(rows[rows["n"] == n], values, measure)
    best, *others = ranking.lines
    having = measure.having.format(best.values[measure.heading])
    if rows.loc[(rows["n"] == n) & (rows["name"] == best.name), "converged"].eq(False).any():
        having += ", though it did not converge"
    if others:
        sentences = [f"At n = {n:,}, {quoted(best.name)} {measure.winning}, with {having}."]
        sentences.append(_runner_up(values, others[0].values[measure.heading]))
        sentences += _other_sizes(by_size, best.name, set(values))
    else:
        sentences = [f"At n = {n:,}, {quoted(best.name)} has {having}."]
    if absent := [
        quoted(name) for name in rows.dropna(subset="error")["name"].unique() if name not in values
    ]:
        sentences.append(f"Without a result at that size, and so left out: {first_few(absent)}.")
    return sentences, ranking


def _ranking(rows: pd.DataFrame, values: pd.DataFrame, measure: Measure) -> Sheet:
    """`rows` are of one n, and `values` has the algorithms and the seeds that are compared there."""
    lines = []
    for name in values:
        own = rows[rows["name"] == name]
        compared = own[own["seed"].isin(values.index)]
        numbers = {
            measure.heading: with_error(*estimate(compared, measure.column)),
            "error": with_error(*estimate(compared, "error")),
            "features found": with_error(estimate(compared, "features_found").mean),
        }
        lines.append(Line(name, numbers, flags(own, [measure.column])))
    if values.isna().any(axis=None):
        seeds = "each on its own seeds"
    elif len(values) < rows["seed"].nunique():
        seeds = f"over the {counted(len(values), 'seed')} that they share"
    else:
        seeds = f"over {counted(len(values), 'seed')}"
    return Sheet("", "algorithm", [Block(f"At n = {rows['n'].iloc[0]:,}, {seeds}", lines)])


def _on_shared_seeds(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """A column for each algorithm, the best first. It has the seeds that all share, or every seed if none is shared."""
    values = rows.groupby(["seed", "name"], sort=False)[measure.column].first().unstack()
    shared = values.dropna()
    values = shared if len(shared) else values
    return values[(measure.sign * values.mean()).sort_values(kind="stable").index]


def _runner_up(values: pd.DataFrame, text: str) -> str:
    best, second = values.columns[:2]
    gaps = (values[second] - values[best]).dropna()
    opening = f"Next is {quoted(second)}, with {text}"
    if len(gaps) < 2:
        return f"{opening}, but it takes two or more shared seeds to tell whether that gap is real."
    gap = with_error(abs(gaps.mean()), gaps.sem())
    if abs(gaps.mean()) > stdtrit(len(gaps) - 1, 0.975) * gaps.sem():
        return f"{opening}. Their gap on the same instances, {gap}, is significant in a paired t-test at 5%."
    return f"{opening}. Their gap on the same instances, {gap}, could be chance, by a paired t-test at 5%."


def _other_sizes(by_size: dict[int, pd.DataFrame], best: str, compared: set[str]) -> list[str]:
    """Only sizes at which the same algorithms were run count."""
    leaders = pd.Series(
        {n: values.columns[0] for n, values in by_size.items() if set(values) == compared}
    )
    others = leaders[leaders != best]
    if others.empty:
        return (
            ["The lead is the same at every other size that they share."]
            if len(leaders) > 1
            else []
        )
    leads = [
        f"{quoted(name)} at {sizes_text(part.index)}"
        for name, part in others.groupby(others, sort=False)
    ]
    return [f"At other sizes the lead goes to {first_few(leads)}."]


def _optimum(rows: pd.DataFrame) -> Iterator[str]:
    is_theory = rows["optimum_kind"] == "theory"
    others = rows[~is_theory].dropna(subset="ratio")
    if len(others):
        yield f"The optimum ({optimum_name(others)}) is {_from_to(others, 'reference_error')}."
    elif is_theory.any():
        yield f"The theory's error is {_from_to(rows[is_theory], 'error')}."


def _widths(rows: pd.DataFrame) -> Iterator[str]:
    if rows["k_c"].notna().any():
        k = rows["k"].iloc[0]
        yield f"By the theory, the number of learnable features, k_c, is {_from_to(rows, 'k_c')}, out of {k:,}."
    for label, part in rows.dropna(subset="k_c_mean").groupby("label", sort=False):
        doubt = " (not all converged)" if part["converged"].eq(False).any() else ""
        yield f"The mean count by {quoted(label)} is {_from_to(part, 'k_c_mean')}{doubt}."


def _from_to(rows: pd.DataFrame, column: str) -> str:
    means = rows.drop_duplicates(INSTANCE).groupby("n")[column].mean().dropna()
    return " and ".join(
        f"{with_error(means[n])} at n = {n:,}" for n in sorted({means.index[0], means.index[-1]})
    )
