"""A table for a paper: means over seeds and a paired comparison, as LaTeX, Markdown or CSV."""

import io
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bayes_fl.utils import InputError, choice, unknown
from evaluation.report.summary import INSTANCE, mean_text, summarise, summarise_optimum
from evaluation.report.tables._latex import paper_tabular
from evaluation.report.wording import (
    counted,
    display_names,
    for_latex,
    for_markdown,
    problem_name,
    varying_columns,
    with_commas,
    with_error,
)
from evaluation.store import COLUMNS, SOURCES, csv_text

FORMATS = ("markdown", "latex", "csv")
USUAL_COLUMNS = ("error", "ratio", "squared_overlap", "k_c_measured")
_NO_RESULTS = ("d", "k", "n", "noise_var", "seed")
_SYMBOLS = {"k_c": "$k_c$", "k_c_measured": "measured $k_c$"}


class PaperTable(NamedTuple):
    """A summary with a row for each method on each problem, and which of its columns to show."""

    summary: pd.DataFrame
    problem: list[str]  # the columns that tell its problems apart, of which n is the last
    averaged: list[str]

    def published(self) -> pd.DataFrame:
        """Return the columns that the CSV and JSON forms have."""
        names = [*self.problem, "method"]
        for name in self.averaged:
            names += [name, f"{name}_sem", *(["optimum"] if name == "ratio" else [])]
        if "difference" in self.averaged:
            names += ["lower", "pairs"]
        names += ["seeds", "remarks"]
        if "ratio" in self.averaged:
            names += ["ratio_optimum_se", "is_optimum"]
            names += ["optimum_error", "optimum_error_se", "optimum_from"]
        return self.summary[names]


def means(
    table: pd.DataFrame, columns: Sequence[str] = (), compare: str | None = None
) -> PaperTable:
    """Return the means in `columns`, and the first one's paired difference from `compare`."""
    columns = _checked_columns(table, columns)
    problem = [*varying_columns(table), "n"]
    by = [*problem, "method"]
    # Each problem's rows go together.
    table = table.iloc[table["family"].factorize()[0].argsort(kind="stable")]
    if compare is not None:
        table = table.assign(difference=_difference(table, compare, columns[0]))
        columns.append("difference")
    table = table.assign(method=display_names(table))
    summary = summarise(table, by, columns, checked=columns)
    if compare is not None:
        is_lower = table.assign(lower=table["difference"] < 0).groupby(by, sort=False)["lower"]
        summary = summary.assign(lower=is_lower.sum().to_numpy(), pairs=summary["difference_count"])
    if "ratio" in columns:
        summary = summary.join(summarise_optimum(table, problem), on=problem)
        summary = summary.fillna({"optimum_from": ""})
    return PaperTable(summary, problem, columns)


def _checked_columns(table: pd.DataFrame, asked: Sequence[str]) -> list[str]:
    """Return the columns that were asked for, or else those usual ones that have values."""
    numeric = [name for name in table[COLUMNS].select_dtypes("number") if name not in _NO_RESULTS]
    columns = list(dict.fromkeys(choice("column", name, numeric) for name in asked))
    for name in columns:
        if table[name].isna().all():
            raise InputError(f"No finished cell of this run has a value for {name}.")
    columns = columns or [name for name in USUAL_COLUMNS if table[name].notna().any()]
    if not columns:
        raise InputError(
            "No finished cell has an error, an overlap or a measured k_c. "
            "Choose a column with --column."
        )
    return columns


def _difference(table: pd.DataFrame, compare: str, column: str) -> pd.Series:
    """Return each value less the chosen method's on the same instance. Its own rows have none."""
    labels = list(table["label"].unique())
    if compare not in labels:
        found = list(table.loc[table["method"] == compare, "label"].unique())
        if not found:
            raise unknown("label", compare, labels)
        if len(found) > 1:
            raise InputError(
                f"The method {compare} has several labels. Compare with one of: {', '.join(found)}."
            )
        compare = found[0]
    values = table[column].astype(float)
    is_chosen = table["label"] == compare
    by_instance = values.where(is_chosen).groupby([table[name] for name in INSTANCE])
    return (values - by_instance.transform("first")).mask(is_chosen)


def render(table: PaperTable, form: str) -> str:
    """Return the table in one of `FORMATS`. CSV keeps every digit."""
    if form == "csv":
        return csv_text(table.published())
    return _latex(table) if form == "latex" else _markdown(table)


def markdown_table(columns: Mapping[str, Sequence[str]], numbers: Container[str]) -> str:
    """Return Markdown for texts by their headings. Columns among `numbers` align to the right."""
    heads = [
        Column(Text(for_markdown(head)), justify="right" if head in numbers else "left")
        for head in columns
    ]
    grid = Table(*heads, box=box.MARKDOWN)
    for row in zip(*columns.values(), strict=True):
        grid.add_row(*(Text(for_markdown(text)) for text in row))
    written = io.StringIO()
    Console(file=written, width=10**6, color_system=None, force_jupyter=False).print(grid)
    return written.getvalue().strip() + "\n"


def _markdown(table: PaperTable) -> str:
    summary = table.summary
    texts: dict[str, Any] = {name: summary[name].map(str) for name in [*table.problem, "method"]}
    texts["n"] = summary["n"].map("{:,}".format)
    left = {"from", "remarks", *(name for name in texts if summary[name].dtype.kind not in "if")}
    texts |= _number_texts(table, latex=False)
    if "ratio" in table.averaged:
        texts["optimum"] = list(
            map(with_error, summary["optimum_error"], summary["optimum_error_se"])
        )
    texts["seeds"] = summary["seeds"].map(str)
    if "ratio" in table.averaged and not _only_source(summary):
        texts["from"] = summary["optimum"]
    texts["remarks"] = summary["remarks"]
    heads = {name: name if name.startswith("k_c") else name.replace("_", " ") for name in texts}
    columns = {heads[name]: list(column) for name, column in texts.items() if any(column)}
    return markdown_table(columns, numbers={heads[name] for name in texts.keys() - left})


def _latex(table: PaperTable) -> str:
    """Return LaTeX in which each problem and its optimum head a section, so that it fits a page."""
    summary = table.summary
    numbers = pd.DataFrame(_number_texts(table, latex=True), index=summary.index)
    if summary["seeds"].nunique() > 1:
        numbers["seeds"] = summary["seeds"].map(str)
        seeds = "the seeds"
    else:
        seeds = counted(summary["seeds"].iloc[0], "seed")
    numbers.columns = [_SYMBOLS.get(name) or for_latex(name.replace("_", " ")) for name in numbers]
    headings = [_heading(line, table.problem[:-1]) for line in summary.to_dict("records")]
    lines = summary[["remarks"]].assign(name=summary["method"], heading=headings)
    return paper_tabular(lines, numbers, rf"Means over {seeds}, $\pm$ their standard errors.")


def _heading(line: dict[str, Any], varying: list[str]) -> str:
    size = f"$n = {line['n']:,}$".replace(",", "{,}")
    heading = with_commas(for_latex(problem_name(line, varying)), size)
    if pd.isna(line.get("optimum_error")):
        return heading
    optimum = with_error(line["optimum_error"], line["optimum_error_se"], latex=True)
    return f"{heading}: optimum {optimum} ({line['optimum_from']})"


def _number_texts(table: PaperTable, latex: bool) -> dict[str, list[str]]:
    """Return the means with their errors, by the headings of their columns."""
    lines = table.summary.to_dict("records")
    texts = {}
    for name in table.averaged:
        source = _only_source(table.summary) if name == "ratio" else None
        texts[f"ratio ({source})" if source else name] = [
            "" if name == "ratio" and line["is_optimum"] else mean_text(line, name, latex)
            for line in lines
        ]
    if "difference" in table.averaged:
        texts["lower"] = [
            f"{line['lower']} of {line['pairs']}" if line["pairs"] else "" for line in lines
        ]
    return {head: column for head, column in texts.items() if any(column)}


def _only_source(summary: pd.DataFrame) -> str | None:
    """Return the name of the optimum, if every ratio divides by the same kind."""
    kinds = list(set(summary["optimum"]) - {""})
    return SOURCES[kinds[0]].name if len(kinds) == 1 and kinds[0] in SOURCES else None
