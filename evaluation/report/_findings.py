"""What a run found, for the top of its report: each method's gap, k_c, and whatever went wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from evaluation.report._digits import with_error
from evaluation.report._names import display_names, optimum_name, problem_title, varying_columns
from evaluation.report._text import as_typed
from evaluation.store import MAX_PANELS, NO_OPTIMUM

_MOST = 5  # methods or sizes named in one sentence
_MEASURES = {"ratio": "times the optimum", "squared_overlap": "squared overlap", "error": "error"}


class Finding(NamedTuple):
    """For problems that differ only in n and seed."""

    title: str
    sentences: list[str]
    table: pd.DataFrame | None


def findings(table: pd.DataFrame) -> list[Finding]:
    varying, table = varying_columns(table), table.assign(name=display_names(table))
    found = []
    for _, rows in list(table[table["status"] == "ok"].groupby("family", sort=False))[:MAX_PANELS]:
        sentences, methods = list(_widths(rows)), rows[rows["method"] != "theory"]
        if methods.empty:
            sentences.append(f"The theory's error is {_from_to(rows, 'error')}.")
        elif methods["ratio"].notna().any():
            sentences.append(f"The optimum ({optimum_name(methods)}) is {_from_to(methods, 'reference_error')}.")
        if (gaps := _gaps(methods)) is not None or sentences:
            found.append(Finding(as_typed(problem_title(rows.iloc[0], varying)), sentences, gaps))
    return found


def _from_to(rows: pd.DataFrame, column: str) -> str:
    means = rows.drop_duplicates(["n", "seed", column]).groupby("n")[column].mean().dropna()
    return " and ".join(f"{with_error(means[n])} at n = {n:,}" for n in sorted({means.index[0], means.index[-1]}))


def _widths(rows: pd.DataFrame) -> Iterator[str]:
    if rows["k_c"].notna().any():
        k = rows["k"].iloc[0]
        yield f"By the theory, the number of learnable features, k_c, is {_from_to(rows, 'k_c')}, out of {k:,}."
    for label, part in rows.dropna(subset="k_c_mean").groupby("label", sort=False):
        yield f"The mean count by {label} is {_from_to(part, 'k_c_mean')}{_doubt(part)}."


def _doubt(rows: pd.DataFrame) -> str:
    return " (not all converged)" if rows["converged"].eq(False).any() else ""


def _gaps(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Each method at its largest n, the best first."""
    if (column := next((name for name in _MEASURES if rows[name].notna().any()), None)) is None:
        return None
    lines = []
    for name, part in rows.dropna(subset=column).groupby("name", sort=False):
        last, by_n = part[part["n"] == part["n"].max()], part.groupby("n")[column].mean()
        lines.append(
            {
                "method": f"{name}{_doubt(part)}",
                _MEASURES[column]: with_error(last[column].mean(), last[column].sem()),
                "at n": f"{last['n'].iloc[0]:,}",
                "over all n": " to ".join(dict.fromkeys(map(with_error, by_n.agg(["min", "max"])))) * (len(by_n) > 1),
                "features found": with_error(last["features_found"].astype(float).mean()),
                "rank": last[column].mean() * (-1 if column == "squared_overlap" else 1),
            }
        )
    gaps = pd.DataFrame(lines).sort_values("rank", kind="stable").drop(columns="rank")
    return gaps.loc[:, gaps.ne("").any()]


def troubles(table: pd.DataFrame) -> dict[str, str]:
    """For each kind of trouble that the run has, how many rows have it, and which."""
    kinds = {
        "failed": table["status"] == "failed",
        "unconverged": table["converged"].eq(False).fillna(False),
        "pending": table["status"] == "pending",
        "without_optimum": table["note"].astype(str).str.contains(NO_OPTIMUM, na=False),
    }
    return {kind: _which(table[chosen], table) for kind, chosen in kinds.items() if chosen.any()}


def _which(rows: pd.DataFrame, table: pd.DataFrame) -> str:
    counts, texts = table["label"].value_counts(), []
    for label, part in rows.groupby("label", sort=False):
        sizes = _listed([f"{n:,}" for n in sorted(set(part["n"]))])
        texts.append(f"{label} in {len(part)} of {counts[label]} cells (n = {sizes})")
    return _listed(texts)


def _listed(texts: list[str]) -> str:
    return "; ".join(texts[:_MOST]) + (f"; and {len(texts) - _MOST} more" if len(texts) > _MOST else "")
