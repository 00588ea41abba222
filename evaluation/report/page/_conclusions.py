"""What a run found on each problem: which algorithm came closest to the optimum, and how close."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from evaluation.report.page._ranking import Ranking, Standings
from evaluation.report.page._sheets import SCORES, Block, Line, Sheet, scores_of
from evaluation.report.summary import INSTANCE, findings_of, mean_text, means_over_seeds
from evaluation.report.wording import (
    counted,
    first_few,
    listed,
    optimum_name,
    problem_name,
    quoted,
    sizes_text,
    with_error,
)
from evaluation.store import MAX_PANELS, Role


def conclusions(
    table: pd.DataFrame, varying: list[str], rankings: dict[str, Ranking]
) -> list[Sheet]:
    """Return each family's sentences and ranking. `table` has each row's `name`."""
    sheets = []
    for family, rows in list(table.groupby("family", sort=False))[:MAX_PANELS]:
        ranking = rankings.get(family)
        algorithms = rows[rows["role"] == Role.ALGORITHM]
        finished = rows[rows["status"] == "ok"]
        headline, *on_the_gap = _on_the_lead(ranking) if ranking else [""]
        topics: list[Iterable[str]] = [
            [headline],
            on_the_gap,
            _on_failures(algorithms, ranking),
            _on_the_rest(algorithms, ranking) if ranking else [],
            _on_the_optimum(finished),
            _on_the_width(finished),
        ]
        statements = list(filter(None, map(" ".join, topics)))
        if statements:
            title = problem_name(rows.iloc[0], varying)
            blocks = [_ranking_block(ranking)] if ranking else []
            sheets.append(Sheet(title, "algorithm", blocks, statements))
    return sheets


def _compared_means(ranking: Ranking) -> pd.DataFrame:
    """Return each algorithm's means over the seeds on which the algorithms are compared."""
    rows = ranking.rows
    is_compared = rows["seed"].isin(ranking.standings.values.index)
    return means_over_seeds(rows[is_compared], ["name"], SCORES)


def _ranking_block(ranking: Ranking) -> Block:
    """Return a line for each ranked algorithm, and then one for each that has not finished."""
    rows = ranking.rows
    values = ranking.standings.values
    means = _compared_means(ranking)
    lines = []
    for name in [*values, *ranking.unfinished]:
        scores = scores_of(means.loc[name], ranking.measure) if name in values else {}
        flags = findings_of(rows[rows["name"] == name], [ranking.measure.column])
        lines.append(Line(name, scores, flags))
    if values.isna().any(axis=None):
        seeds = "each on its own seeds"
    elif len(values) < rows["seed"].nunique():
        seeds = f"over the {counted(len(values), 'seed')} that they share"
    else:
        seeds = f"over {counted(len(values), 'seed')}"
    return Block(f"At n = {ranking.n:,}, {seeds}", lines)


def _on_the_lead(ranking: Ranking) -> Iterator[str]:
    """Yield the headline, which names a winner only if chance cannot explain it, and its test."""
    standings = ranking.standings
    measure = ranking.measure
    means = _compared_means(ranking)

    def score(name: str) -> str:
        text = mean_text(means.loc[name], measure.column)
        own = ranking.rows[ranking.rows["name"] == name]
        return f"{text} (not converged)" if own["converged"].eq(False).any() else text

    first, *others = standings.names
    opening = f"At n = {ranking.n:,},"
    if others and ranking.unfinished:
        opening += " among those that finished,"
    having = measure.having.format(score(first))
    if not others:
        yield f"{opening} {quoted(first)} has {having}."
        return

    second = others[0]
    rivals = standings.rivals()
    if second in rivals:
        scores = f"{quoted(first)} has {having}, and {quoted(second)} has {score(second)}"
        yield f"{opening} no algorithm has a clear lead: {scores}."
    else:
        winning = "has the best mean" if rivals else measure.winning
        yield f"{opening} {quoted(first)} {winning}, with {having}."
        yield f"Next is {quoted(second)}, with {score(second)}."
    yield _on_the_gap(standings, second)
    further = [quoted(name) for name in rivals if name != second]
    if further and len(standings.gaps(second)) > 1:
        yield f"The gap from {quoted(first)} to {listed(further)} is within the noise."


def _on_the_gap(standings: Standings, second: str) -> str:
    gaps = standings.gaps(second)
    if len(gaps) < 2:
        return "It takes two or more shared seeds to tell whether a gap is real."
    opening = f"Their gap on the same instances, {with_error(gaps.mean(), gaps.sem())},"
    if second in standings.rivals():
        return f"{opening} could be chance, by a paired t-test at 5%. More seeds may settle it."
    return f"{opening} is significant in a paired t-test at 5%."


def _on_failures(algorithms: pd.DataFrame, ranking: Ranking | None) -> Iterator[str]:
    """Yield a sentence for each algorithm that failed at any size."""
    ranked = ranking.standings.names if ranking else []
    for name, own in algorithms.groupby("name", sort=False):
        failed = own[own["status"] == "failed"]
        if failed.empty:
            continue
        share = f"{len(failed):,} of {counted(len(own), 'cell')}"
        outcome = "" if name in ranked else ", and is not ranked"
        yield f"{quoted(name)} failed in {share}, at {sizes_text(failed['n'])}{outcome}."


def _on_the_rest(algorithms: pd.DataFrame, ranking: Ranking) -> Iterator[str]:
    """Yield who leads at the other sizes, and which algorithms the ranking lacks."""
    if len(ranking.standings.names) > 1:
        yield from _on_other_sizes(ranking)
    is_expected = algorithms["error"].notna() | (algorithms["status"] == "pending")
    failed = algorithms.loc[algorithms["status"] == "failed", "name"]
    named = {*ranking.standings.names, *failed}
    absent = [
        quoted(name) for name in algorithms["name"][is_expected].unique() if name not in named
    ]
    if absent:
        yield f"Without a result at n = {ranking.n:,}, and so left out: {first_few(absent)}."


def _on_other_sizes(ranking: Ranking) -> Iterator[str]:
    """Yield who has a clear lead at the other sizes at which the same algorithms were run."""
    sizes = defaultdict(list)
    for n, standings in ranking.by_size.items():
        if n != ranking.n and set(standings.names) == set(ranking.standings.names):
            sizes[standings.leader].append(n)
    unclear = sizes.pop(None, [])
    if list(sizes) == [ranking.standings.leader] and not unclear:
        yield "The lead is the same at every other size that they share."
        return
    for leader, own in sizes.items():
        yield f"At {sizes_text(own)}, {quoted(leader)} has a clear lead."
    if unclear:
        yield f"At {sizes_text(unclear)}, no lead is clear."


def _on_the_optimum(rows: pd.DataFrame) -> Iterator[str]:
    is_theory = rows["role"] == Role.THEORY
    divided = rows[~is_theory].dropna(subset="ratio")
    if len(divided):
        errors = _at_both_ends(divided, "reference_error")
        yield f"The optimum ({optimum_name(divided)}) is {errors}."
    elif is_theory.any():
        yield f"The theory's error is {_at_both_ends(rows[is_theory], 'error')}."


def _on_the_width(rows: pd.DataFrame) -> Iterator[str]:
    if rows["k_c"].notna().any():
        has_rank = (rows["architecture"] == "attention").all()
        what = "effective rank" if has_rank else "number of learnable features, k_c,"
        yield (
            f"By the theory, the {what} is "
            f"{_at_both_ends(rows, 'k_c')}, out of {rows['k'].iloc[0]:,}."
        )
    for label, own in rows.dropna(subset="k_c_mean").groupby("label", sort=False):
        doubt = " (not all converged)" if own["converged"].eq(False).any() else ""
        yield f"The mean count by {quoted(label)} is {_at_both_ends(own, 'k_c_mean')}{doubt}."


def _at_both_ends(rows: pd.DataFrame, column: str) -> str:
    """Return the column's mean over the instances at the least and at the largest n, in words."""
    means = rows.drop_duplicates(INSTANCE).groupby("n")[column].mean().dropna()
    ends = sorted({means.index[0], means.index[-1]})
    return " and ".join(f"{with_error(means[n])} at n = {n:,}" for n in ends)
