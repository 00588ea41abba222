"""What a run found on each problem: which algorithm came closest to the optimum, and how close."""

from collections.abc import Iterator

import pandas as pd
from scipy.special import stdtrit

from evaluation.report.page._sheets import (
    SCORES,
    Block,
    Line,
    Measure,
    Sheet,
    measure_of,
    scores_of,
)
from evaluation.report.summary import INSTANCE, findings_of, means_over_seeds
from evaluation.report.wording import (
    counted,
    first_few,
    optimum_name,
    problem_name,
    quoted,
    sizes_text,
    with_error,
)
from evaluation.store import MAX_PANELS, Role


def conclusions(table: pd.DataFrame, varying: list[str]) -> list[Sheet]:
    """Return each family's sentences and ranking. `table` has each row's `name`."""
    sheets = []
    for _, rows in list(table.groupby("family", sort=False))[:MAX_PANELS]:
        comparison, ranking = _compare(rows[rows["role"] == Role.ALGORITHM])
        finished = rows[rows["status"] == "ok"]
        sentences = [*comparison, *_on_the_optimum(finished), *_on_the_width(finished)]
        if sentences:
            title = problem_name(rows.iloc[0], varying)
            sheets.append(Sheet(title, "algorithm", ranking, sentences))
    return sheets


def _compare(rows: pd.DataFrame) -> tuple[list[str], list[Block]]:
    """Return sentences and a ranking of algorithms, at one n and on the same instances."""
    scored = rows.dropna(subset="error")
    measure = measure_of(scored)
    if measure is None:
        return [], []
    by_size = {
        n: _on_shared_seeds(part, measure)
        for n, part in rows.dropna(subset=measure.column).groupby("n")
    }
    # The largest n that the most algorithms share, if possible on two seeds or more.
    n = max(by_size, key=lambda n: (by_size[n].shape[1], len(by_size[n].dropna()) > 1, n))
    values = by_size[n]
    rows = rows[rows["n"] == n]
    ranking = _ranking(rows, values, measure)
    best, *others = ranking.lines
    having = measure.having.format(best.values[measure.heading])
    if rows.loc[rows["name"] == best.name, "converged"].eq(False).any():
        having += ", though it did not converge"
    if others:
        sentences = [
            f"At n = {n:,}, {quoted(best.name)} {measure.winning}, with {having}.",
            _on_the_runner_up(values, others[0].values[measure.heading]),
            *_on_other_sizes(by_size, best.name, set(values)),
        ]
    else:
        sentences = [f"At n = {n:,}, {quoted(best.name)} has {having}."]
    absent = [quoted(name) for name in scored["name"].unique() if name not in values]
    if absent:
        sentences.append(f"Without a result at that size, and so left out: {first_few(absent)}.")
    return sentences, [ranking]


def _on_shared_seeds(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """Return a column for each algorithm, the best first, on the seeds that all share if any."""
    values = rows.groupby(["seed", "name"], sort=False)[measure.column].first().unstack()
    shared = values.dropna()
    values = shared if len(shared) else values
    return values[(measure.sign * values.mean()).sort_values(kind="stable").index]


def _ranking(rows: pd.DataFrame, values: pd.DataFrame, measure: Measure) -> Block:
    """Return the lines of one n. `values` has the algorithms and the seeds that are compared."""
    summary = means_over_seeds(rows[rows["seed"].isin(values.index)], ["name"], SCORES)
    lines = []
    for name in values:
        flags = findings_of(rows[rows["name"] == name], [measure.column])
        lines.append(Line(name, scores_of(summary.loc[name], measure), flags))
    if values.isna().any(axis=None):
        seeds = "each on its own seeds"
    elif len(values) < rows["seed"].nunique():
        seeds = f"over the {counted(len(values), 'seed')} that they share"
    else:
        seeds = f"over {counted(len(values), 'seed')}"
    return Block(f"At n = {rows['n'].iloc[0]:,}, {seeds}", lines)


def _on_the_runner_up(values: pd.DataFrame, score: str) -> str:
    best, second = values.columns[:2]
    gaps = (values[second] - values[best]).dropna()
    opening = f"Next is {quoted(second)}, with {score}"
    if len(gaps) < 2:
        return f"{opening}, but it takes two or more shared seeds to tell whether that gap is real."
    gap = abs(gaps.mean())
    is_real = gap > stdtrit(len(gaps) - 1, 0.975) * gaps.sem()
    judgement = "is significant in" if is_real else "could be chance, by"
    return (
        f"{opening}. Their gap on the same instances, {with_error(gap, gaps.sem())}, "
        f"{judgement} a paired t-test at 5%."
    )


def _on_other_sizes(
    by_size: dict[int, pd.DataFrame], best: str, compared: set[str]
) -> Iterator[str]:
    """Yield who leads at the other sizes at which the same algorithms were run."""
    leaders = pd.Series(
        {n: values.columns[0] for n, values in by_size.items() if set(values) == compared}
    )
    others = leaders[leaders != best]
    leads = [
        f"{quoted(name)} at {sizes_text(part.index)}"
        for name, part in others.groupby(others, sort=False)
    ]
    if leads:
        yield f"At other sizes the lead goes to {first_few(leads)}."
    elif len(leaders) > 1:
        yield "The lead is the same at every other size that they share."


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
