"""A table for a paper: means over seeds and a paired comparison, as LaTeX, Markdown or CSV."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.utils import InputError, choice, unknown
from evaluation.report.tables._latex import Section, paper_tabular
from evaluation.report.tables._markdown import markdown_table
from evaluation.report.wording import (
    INSTANCE,
    carried_se,
    display_names,
    flag_text,
    flags,
    for_latex,
    is_own_optimum,
    optimum_of,
    optimum_sources,
    optimum_words,
    problem_name,
    varying_columns,
    with_error,
)
from evaluation.store import COLUMNS, KINDS, csv_text

FORMATS = ("markdown", "latex", "csv")
USUAL_COLUMNS = ("error", "ratio", "squared_overlap", "k_c_measured")
_NO_RESULTS = ("d", "k", "n", "noise_var", "seed")
_SYMBOLS = {"k_c": "$k_c$", "k_c_measured": "measured $k_c$"}
_SE = "_sem"  # the standard error of a mean over seeds; `error_se` is a column of results.csv
_CARRIED = (
    "ratio_optimum_se"  # the standard error that the optimum's intervals give to a mean ratio
)
# These describe the optimum of all the instances at a problem and n, and so are the same for each method there.
_OPTIMUM, _OPTIMUM_SE, _OPTIMUM_KIND = "optimum_error", "optimum_error_se", "optimum_from"


def means(
    table: pd.DataFrame, columns: Sequence[str] = (), compare: str | None = None
) -> pd.DataFrame:
    """A row for each method on each problem. `compare` adds the first column's paired difference from that method."""
    columns = _checked_columns(table, columns)
    problem = [*varying_columns(table), "n"]
    table = table.astype(dict.fromkeys(columns, float)).assign(ok=table["status"] == "ok")
    table = table.iloc[
        table["family"].factorize()[0].argsort(kind="stable")
    ]  # each problem's rows together
    if compare is not None:
        table = table.assign(difference=table[columns[0]] - _paired(table, compare, columns[0]))
        columns.append("difference")
    grouped = table.assign(method=display_names(table)).groupby([*problem, "method"], sort=False)
    groups = [rows for _, rows in grouped]
    summary: dict[str, Any] = {}
    for name in columns:
        summary |= {name: grouped[name].mean(), name + _SE: grouped[name].sem()}
        if name == "ratio":
            summary["optimum"] = [optimum_sources(rows) for rows in groups]
    if compare is not None:
        summary["lower"] = grouped["difference"].agg(lambda values: (values < 0).sum()).astype(int)
        summary["pairs"] = grouped["difference"].count()
    summary |= {
        "seeds": grouped["ok"].sum(),
        "remarks": [flag_text(flags(rows, columns)) for rows in groups],
    }
    if "ratio" not in columns:
        return pd.DataFrame(summary).reset_index()
    summary[_CARRIED] = [carried_se(rows, "ratio") for rows in groups]
    summary["is_optimum"] = [is_own_optimum(rows) for rows in groups]
    return pd.DataFrame(summary).reset_index().merge(_optima(table, problem), "left", problem)


def _checked_columns(table: pd.DataFrame, asked: Sequence[str]) -> list[str]:
    numeric = [name for name in table[COLUMNS].select_dtypes("number") if name not in _NO_RESULTS]
    columns = list(dict.fromkeys(choice("column", name, numeric) for name in asked))
    if empty := [name for name in columns if table[name].isna().all()]:
        raise InputError(f"No finished cell of this run has a value for {empty[0]}.")
    columns = columns or [name for name in USUAL_COLUMNS if table[name].notna().any()]
    if not columns:
        raise InputError(
            "No finished cell has an error, an overlap or a measured k_c. Choose a column with --column."
        )
    return columns


def _optima(table: pd.DataFrame, problem: list[str]) -> pd.DataFrame:
    found = []
    for place, rows in table.groupby(problem, sort=False):
        mean, se = optimum_of(rows)
        kinds = optimum_words(rows[rows["ok"]].drop_duplicates(INSTANCE))
        found.append([*place, mean, se, kinds])
    return pd.DataFrame(found, columns=[*problem, _OPTIMUM, _OPTIMUM_SE, _OPTIMUM_KIND]).astype(
        table[problem].dtypes
    )


def _paired(table: pd.DataFrame, compare: str, column: str) -> pd.Series:
    """For each row, the chosen method's value on the same instance; missing in that method's own rows."""
    labels = list(table["label"].unique())
    found = (
        [compare]
        if compare in labels
        else list(table.loc[table["method"] == compare, "label"].unique())
    )
    if not found:
        raise unknown("label", compare, labels)
    if len(found) > 1:
        raise InputError(
            f"The method {compare} has several labels. Compare with one of: {', '.join(found)}."
        )
    is_chosen, instance = (
        table["label"] == found[0],
        [table[name] for name in ("family", "n", "seed")],
    )
    return table[column].where(is_chosen).groupby(instance).transform("first").mask(is_chosen)


def render(summary: pd.DataFrame, form: str) -> str:
    """CSV keeps every digit, and has each standard error in a column of its own."""
    if form == "csv":
        return csv_text(summary)
    return _latex(summary) if form == "latex" else _markdown(summary)


def _markdown(summary: pd.DataFrame) -> str:
    names = {
        name: [_as_name(name, value) for value in summary[name]]
        for name in [*_problem(summary), "method"]
    }
    numbers = _numbers(summary, latex=False)
    words = {}
    if "ratio" in summary:
        numbers["optimum"] = list(map(with_error, summary[_OPTIMUM], summary[_OPTIMUM_SE]))
        words["from"] = [] if _only_kind(summary) else summary["optimum"].tolist()
    numbers["seeds"] = summary["seeds"].astype(str).tolist()
    words["remarks"] = summary["remarks"].tolist()
    columns = {name: texts for name, texts in (names | numbers | words).items() if any(texts)}
    heads = {name: name if name.startswith("k_c") else name.replace("_", " ") for name in columns}
    numeric = [*numbers, *(name for name in names if summary[name].dtype.kind in "if")]
    return markdown_table(
        {heads[name]: texts for name, texts in columns.items()},
        [heads.get(name, "") for name in numeric],
    )


def _latex(summary: pd.DataFrame) -> str:
    """The problem and its optimum head a section, and remarks are footnotes, so that the table fits a page."""
    numbers = pd.DataFrame(_numbers(summary, latex=True), index=summary.index)
    seeds = set(summary["seeds"])
    if len(seeds) > 1:
        numbers["seeds"] = summary["seeds"].astype(str)
    sections = []
    for _, rows in summary.groupby(_problem(summary), sort=False):
        names = [_as_name("method", name) for name in rows["method"]]
        cells = numbers.loc[rows.index].to_numpy().tolist()
        sections.append(
            Section(
                _heading(rows.iloc[0], _problem(summary)), names, cells, rows["remarks"].tolist()
            )
        )
    heads = [_SYMBOLS.get(name) or for_latex(name.replace("_", " ")) for name in numbers]
    count = "the seeds" if len(seeds) > 1 else "1 seed" if seeds == {1} else f"{seeds.pop()} seeds"
    return paper_tabular(
        ["method", *heads], sections, rf"Means over {count}, $\pm$ their standard errors."
    )


def _heading(row: pd.Series, problem: list[str]) -> str:
    *varying, _ = problem
    size = f"$n = {row['n']:,}$".replace(",", "{,}")
    heading = ", ".join(filter(None, [for_latex(problem_name(row, varying)), size]))
    if pd.isna(row.get(_OPTIMUM)):
        return heading
    return f"{heading}: optimum {with_error(row[_OPTIMUM], row[_OPTIMUM_SE], latex=True)} ({row[_OPTIMUM_KIND]})"


def _problem(summary: pd.DataFrame) -> list[str]:
    """The columns before the method's, of which n is the last."""
    return list(summary.columns[: summary.columns.get_loc("method")])


def _as_name(column: str, value: Any) -> str:
    return f"{value:,}" if column == "n" else " ".join(str(value).split())


def _numbers(summary: pd.DataFrame, latex: bool) -> dict[str, list[str]]:
    texts = {}
    for name in (name for name in summary if f"{name}{_SE}" in summary):
        values, errors, head = summary[name], summary[f"{name}{_SE}"], name
        if name == "ratio":
            values, errors = values.mask(summary["is_optimum"]), np.fmax(errors, summary[_CARRIED])
            head = f"ratio ({kind})" if (kind := _only_kind(summary)) else name
        texts[head] = [with_error(*pair, latex) for pair in zip(values, errors, strict=True)]
    if "lower" in summary:
        counts = zip(summary["lower"], summary["pairs"], strict=True)
        texts["lower"] = [f"{lower} of {pairs}" if pairs else "" for lower, pairs in counts]
    return {head: column for head, column in texts.items() if any(column)}


def _only_kind(summary: pd.DataFrame) -> str | None:
    """The name of the optimum, if every ratio divides by the same kind."""
    kinds = set(summary["optimum"]) - {""}
    kind = KINDS.get(kinds.pop()) if len(kinds) == 1 else None
    return kind.name if kind else None
