"""A table for a paper: means over seeds and a paired comparison, as LaTeX, Markdown or CSV."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bayes_fl.utils import InputError, choice, unknown
from evaluation.report._digits import with_error
from evaluation.report._names import OPTIMUM_NAMES, display_names, varying_columns
from evaluation.report._summary import flags, optimum_sources
from evaluation.report._text import for_latex, for_markdown
from evaluation.store import COLUMNS, csv_text

FORMATS = ("markdown", "latex", "csv")
_USUAL = ("error", "ratio", "squared_overlap", "k_c_measured")
_NO_RESULTS = ("d", "k", "n", "noise_var", "seed")
_SYMBOLS = {"d": "$d$", "k": "$k$", "n": "$n$", "k_c": "$k_c$", "k_c_measured": "measured $k_c$"}
_SE = "_sem"  # the standard error of a mean over seeds; `error_se` is a column of results.csv


def means(table: pd.DataFrame, columns: Sequence[str] = (), compare: str | None = None) -> pd.DataFrame:
    """A row for each method on each problem. `compare` adds the first column's paired difference from that method."""
    numeric = [name for name in table[COLUMNS].select_dtypes("number") if name not in _NO_RESULTS]
    columns = list(dict.fromkeys(choice("column", name, numeric) for name in columns))
    if empty := [name for name in columns if table[name].isna().all()]:
        raise InputError(f"No finished cell of this run has a value for {empty[0]}.")
    columns = columns or [name for name in _USUAL if table[name].notna().any()]
    if not columns:
        raise InputError("No finished cell has an error, an overlap or a measured k_c. Choose a column with --column.")
    keys = [*varying_columns(table), "n", "method"]
    table = table.astype(dict.fromkeys(columns, float)).assign(ok=table["status"] == "ok")
    table = table.iloc[table["family"].factorize()[0].argsort(kind="stable")]  # each problem's rows together
    if compare is not None:
        table = table.assign(difference=table[columns[0]] - _paired(table, compare, columns[0]))
        columns.append("difference")
    grouped = table.assign(method=display_names(table)).groupby(keys, sort=False)
    summary: dict[str, Any] = {}
    for name in columns:
        summary |= {name: grouped[name].mean(), name + _SE: grouped[name].sem()}
        if name == "ratio":
            summary["optimum"] = [optimum_sources(rows) for _, rows in grouped]
    if compare is not None:
        summary["lower"] = grouped["difference"].agg(lambda values: (values < 0).sum()).astype(int)
        summary["pairs"] = grouped["difference"].count()
    summary |= {"seeds": grouped["ok"].sum(), "remarks": [flags(rows, columns) for _, rows in grouped]}
    return pd.DataFrame(summary).reset_index()


def _paired(table: pd.DataFrame, compare: str, column: str) -> pd.Series:
    """For each row, the chosen method's value on the same instance; missing in that method's own rows."""
    labels = list(table["label"].unique())
    found = [compare] if compare in labels else list(table.loc[table["method"] == compare, "label"].unique())
    if not found:
        raise unknown("label", compare, labels)
    if len(found) > 1:
        raise InputError(f"The method {compare} has several labels. Compare with one of: {', '.join(found)}.")
    is_chosen, instance = table["label"] == found[0], [table[name] for name in ("family", "n", "seed")]
    return table[column].where(is_chosen).groupby(instance).transform("first").mask(is_chosen)


def render(summary: pd.DataFrame, form: str) -> str:
    """CSV keeps every digit, and has each standard error in a column of its own."""
    if form == "csv":
        return csv_text(summary)
    texts = _texts(summary, latex=form == "latex")
    words = {name for name in summary if summary[name].dtype.kind not in "if"}
    sides: list[Any] = ["left" if name in words else "right" for name in texts]
    if form == "latex":
        texts.columns = [_SYMBOLS.get(name) or for_latex(name.replace("_", " ")) for name in texts]
        with pd.option_context("styler.render.max_elements", 2**62):
            return texts.style.hide(axis="index").to_latex(hrules=True, column_format="".join(s[0] for s in sides))
    heads = [Text(for_markdown(name if name.startswith("k_c") else name.replace("_", " "))) for name in texts]
    grid = Table(*(Column(head, justify=side) for head, side in zip(heads, sides, strict=True)), box=box.MARKDOWN)
    for row in texts.itertuples(index=False):
        grid.add_row(*map(Text, row))
    Console(file=(written := io.StringIO()), width=10**6, color_system=None, force_jupyter=False).print(grid)
    return written.getvalue().strip() + "\n"


def _texts(summary: pd.DataFrame, latex: bool) -> pd.DataFrame:
    escaped = for_latex if latex else for_markdown
    texts = {}
    for name, values in summary.items():
        if f"{name}{_SE}" in summary:
            texts[name] = [with_error(*pair, latex) for pair in zip(values, summary[f"{name}{_SE}"], strict=True)]
        elif name == "lower":
            texts[name] = [f"{a} of {b}" if b else "" for a, b in zip(values, summary["pairs"], strict=True)]
        elif name != "pairs" and not str(name).endswith(_SE):
            shown = (f"{value:,}" if name == "n" else " ".join(str(value).split()) for value in values)
            texts[name] = [escaped(text) for text in shown]
    table = pd.DataFrame(texts)
    if len(kinds := set(table.get("optimum", ())) - {""}) == 1 and (kind := OPTIMUM_NAMES.get(kinds.pop())):
        table = table.drop(columns="optimum").rename(columns={"ratio": f"ratio ({kind})"})  # a narrower table
    return table.loc[:, table.ne("").any()]
