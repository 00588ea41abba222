"""The summary of a run: means over seeds, with their errors and findings.

The page, the figures, LaTeX and the console all take their numbers from here. A summary is a
DataFrame with one row for each group of cells. For each averaged column `c` it has these columns.

| Column | Meaning |
|---|---|
| `c`, `c_count` | The mean, and the number of seeds that have a value |
| `c_sem` | Its standard error from the scatter between seeds |
| `c_optimum_se` | The one that the optima's intervals alone give to a ratio or an optimum |
| `c_uncertainty` | The larger of the two, which is the one that is shown |

The scatter already holds each seed's own uncertainty, so the two errors are not added. But a few
seeds can agree by luck, and a single one has no scatter.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.verdict import FAILURE, NOTE, PENDING, WARNING, Finding, Verdict
from evaluation.report.wording import counted, with_error
from evaluation.store import SOURCES, Z_90, Role

INSTANCE = ["family", "n", "seed"]
_INTERVALS = {"ratio": "ratio_interval", "reference_error": "reference_interval"}
_COLUMN_WORDS = {
    "ratio": "optimum and ratio",
    "features_found": "features",
    "squared_overlap": "overlap",
}
_WARNINGS_OF_THE_RATIO = {
    "optimum_warning": "with a warning on the optimum",
    "no_optimum": "without its own optimum",
    "approximate_theory": "divided by an approximate theory",
    "no_bound": "divided by a reference that bounds nothing",
}
_WARNING_WORDS = _WARNINGS_OF_THE_RATIO | {
    "outdated": "outdated",
    "assumed_noise": "with an assumed noise",
    "tuning_edge": "tuned to the edge of the grid",
    "optima_disagree": "where the optima disagree",
}


def means_over_seeds(rows: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Return the numbers of a summary, indexed by the columns `by` in the order of the rows.

    Besides those for each of `columns`, it has the counts of `cells`, of finished `seeds`, and of
    `unconverged` cells.
    """
    keys = [rows[name] for name in by]
    grouped = rows[list(columns)].astype(float).groupby(keys, sort=False)
    mean = grouped.mean()
    count = grouped.count()
    sem = grouped.sem()
    summary: dict[str, Any] = {}
    for name in columns:
        carried = _carried_se(rows, keys, name) / count[name] if name in _INTERVALS else np.nan
        summary[name] = mean[name]
        summary[f"{name}_count"] = count[name]
        summary[f"{name}_sem"] = sem[name]
        summary[f"{name}_optimum_se"] = carried
        summary[f"{name}_uncertainty"] = np.fmax(sem[name], carried)
    marks = {
        "cells": 1,
        "seeds": rows["status"] == "ok",
        "unconverged": rows["converged"].eq(False).to_numpy(bool, na_value=False),
    }
    return pd.DataFrame(summary | dict(pd.DataFrame(marks).groupby(keys, sort=False).sum()))


def _carried_se(rows: pd.DataFrame, keys: list[pd.Series], column: str) -> pd.Series:
    """Return the standard error that the optima's intervals give to each group's sum."""
    low = rows[f"{_INTERVALS[column]}_low"]
    high = rows[f"{_INTERVALS[column]}_high"]
    se = rows[column] * (high - low) / (high + low) / Z_90
    # The theory is one value for all seeds, so its errors add up, and not their squares.
    is_shared = rows["reference_kind"] == "theory"
    parts = pd.DataFrame({"shared": se * is_shared, "own_variance": se**2 * ~is_shared})
    sums = parts.groupby(keys, sort=False).sum(min_count=1)
    return np.sqrt(sums["shared"] ** 2 + sums["own_variance"])


def summarise(
    rows: pd.DataFrame,
    by: Sequence[str],
    columns: Sequence[str],
    checked: Sequence[str] = tuple(_COLUMN_WORDS),
) -> pd.DataFrame:
    """Return `means_over_seeds` with more columns, and with `by` as columns too.

    `findings` is what a reader of the means in the `checked` columns must know, and `remarks` is
    that as text. `optimum` says where the optimum comes from, and `is_optimum` marks rows that are
    divided only by themselves.
    """
    summary = means_over_seeds(rows, by, columns)
    needed = ["status", "converged", "verdict", "reference_kind", *checked]
    is_theory = (rows["role"] == Role.THEORY) & (rows["reference_kind"] == "theory")
    is_own = is_theory | (rows["key"] == rows["reference_key"])
    cells = rows[list(dict.fromkeys(needed))].assign(is_own=is_own.where(rows["ratio"].notna()))
    groups = [part for _, part in cells.groupby([rows[name] for name in by], sort=False)]
    findings = [findings_of(part, checked) for part in groups]
    return summary.assign(
        findings=findings,
        remarks=[", ".join(finding.sentence for finding in found) for found in findings],
        optimum=[_optimum_sources(part) for part in groups],
        is_optimum=[set(part["is_own"].dropna()) == {True} for part in groups],
    ).reset_index()


def summarise_optimum(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return the mean optimum of each group's finished instances, indexed by the columns `by`.

    The columns are `optimum_error`, `optimum_error_se` and, in words, `optimum_from`.
    """
    instances = rows[rows["status"] == "ok"].drop_duplicates(INSTANCE)
    means = means_over_seeds(instances, by, ["reference_error"])
    kinds = instances.groupby(list(by), sort=False)["reference_kind"]
    return pd.DataFrame(
        {
            "optimum_error": means["reference_error"],
            "optimum_error_se": means["reference_error_uncertainty"],
            "optimum_from": [_optimum_words(own.value_counts()) for _, own in kinds],
        }
    )


def mean_text(line: Any, column: str, latex: bool = False) -> str:
    """Return the mean in one row of a summary with its uncertainty, or an empty text."""
    return with_error(line[column], line[f"{column}_uncertainty"], latex)


def findings_of(rows: pd.DataFrame, columns: Sequence[str]) -> list[Finding]:
    """Return what qualifies these rows' means in `columns`, in a few words that count seeds."""
    statuses = Counter(rows["status"])
    counts = {
        Finding("failed", "FAILED", FAILURE): statuses["failed"],
        Finding("not_converged", "NOT CONVERGED", FAILURE): rows["converged"].eq(False).sum(),
        **_warning_counts(rows["verdict"], with_ratio="ratio" in columns),
        Finding("pending", "pending", PENDING): statuses["pending"],
    }
    seeds = counted(len(rows), "seed")
    findings = [
        finding._replace(sentence=f"{count:,} of {seeds} {finding.sentence}")
        for finding, count in counts.items()
        if count
    ]
    for column in columns:
        count = rows[column][rows["status"] == "ok"].count()
        if 0 < count < statuses["ok"]:
            words = _COLUMN_WORDS.get(column, column)
            sentence = f"{words} over only {count} of {statuses['ok']} seeds"
            findings.append(Finding("fewer_seeds", sentence, WARNING))
    return findings


def _warning_counts(verdicts: Sequence[Verdict], with_ratio: bool) -> Counter[Finding]:
    """Return how many cells have each kind of warning. One that failed a check counts for none."""
    counts: Counter[Finding] = Counter()
    for verdict in verdicts:
        if verdict.failures:
            continue
        flags = [
            _flag_of(doubt)
            for doubt in verdict.doubts
            if with_ratio or doubt.code not in _WARNINGS_OF_THE_RATIO
        ]
        counts.update(dict.fromkeys(filter(None, flags), 1))
    return counts


def _flag_of(doubt: Finding) -> Finding | None:
    """Return the words for a doubt, or None if it does not change how a mean is to be read."""
    if doubt.code in _WARNING_WORDS:
        level = NOTE if doubt.is_harmless else WARNING
        return Finding(doubt.code, _WARNING_WORDS[doubt.code], level)
    return None if doubt.is_harmless else Finding("", "with a warning", WARNING)


def _optimum_sources(rows: pd.DataFrame) -> str:
    """Return the kind of optimum of the finished rows, or each with its count if they differ."""
    counts = Counter(rows["reference_kind"][rows["status"] == "ok"].dropna())
    if len(counts) < 2:
        return "".join(counts)
    return ", ".join(f"{kind} ({counted(count, 'seed')})" for kind, count in counts.most_common())


def _optimum_words(counts: pd.Series) -> str:
    """Return where the optimum comes from as part of a sentence, from each kind's count."""
    if len(counts) < 2:
        return "".join(SOURCES[kind].name for kind in counts.index)
    each = ", ".join(f"{SOURCES[kind].name} for {count}" for kind, count in counts.items())
    return f"{each} of the seeds"
