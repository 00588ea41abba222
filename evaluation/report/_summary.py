"""The report's table of means over seeds."""

from collections.abc import Iterable

import pandas as pd

from evaluation.report._digits import with_error
from evaluation.report._names import display_names, varying_columns

_PARTIAL = {"ratio": "optimum and ratio", "features_found": "features", "squared_overlap": "overlap"}
_ENDS = ["error_interval_low", "error_interval_high"]
_MAX_NOTES = 8


def ratio_table(table: pd.DataFrame) -> pd.DataFrame:
    """Each method at each problem, as text: means over seeds with their standard errors."""
    keys = [*varying_columns(table), "n", "method"]
    table = table.assign(
        method=display_names(table),
        **{name: table[name].astype(float) for name in ("features_found", "k_c_measured")},
        ok=table["status"] == "ok",
        reference_error=table["reference_error"].where(table["status"] == "ok"),
    )
    grouped = table.groupby(keys, sort=False)
    columns = ["error", "ratio", "features_found", "squared_overlap", "k_c_measured", "reference_error", "k_c"]
    mean, se = grouped[columns + _ENDS].mean(), grouped[columns].sem()

    def text(column: str, with_se: bool = True) -> list[str]:
        errors = se[column].fillna(0) * with_se
        return [with_error(value, error) for value, error in zip(mean[column], errors, strict=True)]

    summary = {
        "error": text("error"),
        "90% interval": [_interval(*ends) for ends in mean[_ENDS].to_numpy()],
        "optimum": text("reference_error", with_se=False),
        "from": [optimum_sources(rows) for _, rows in grouped],
        "ratio": text("ratio"),
        "features found": text("features_found", with_se=False),
        "squared overlap": text("squared_overlap"),
        "measured k_c": text("k_c_measured"),
        "k_c": text("k_c", with_se=False),
        "seeds": grouped["ok"].sum(),
        "flags": [flags(rows) for _, rows in grouped],
    }
    texts = pd.DataFrame(summary, index=mean.index)
    texts = texts[texts.drop(columns="seeds").ne("").any(axis=1)]
    return texts.loc[:, texts.ne("").any()].reset_index()


def _interval(low: float, high: float) -> str:
    """The mean of the instances' own intervals."""
    return "" if pd.isna(low) else f"{low:.3g} to {high:.3g}"


def optimum_sources(rows: pd.DataFrame) -> str:
    counts = rows.loc[rows["ok"], "reference_kind"].value_counts()
    return ", ".join(f"{kind} ({count})" if len(counts) > 1 else str(kind) for kind, count in counts.items())


def flags(rows: pd.DataFrame, columns: Iterable[str] = _PARTIAL) -> str:
    """What a reader of these rows' means in `columns` must know."""
    counts = {
        "FAILED": (rows["status"] == "failed").sum(),
        "NOT CONVERGED": rows["converged"].eq(False).sum(),
        "with a warning": (
            rows["warnings"].astype(object).map(bool, na_action="ignore").eq(True) & rows["converged"]
        ).sum(),
        "pending": (rows["status"] == "pending").sum(),
    }
    found, done = [f"{count} {word}" for word, count in counts.items() if count], rows[rows["ok"]]
    for column in columns:
        if 0 < (count := done[column].count()) < len(done):
            found.append(f"{_PARTIAL.get(column, column)} over only {count} of {len(done)} seeds")
    return ", ".join(found)


def notes(table: pd.DataFrame) -> dict[str, list[str]]:
    """For each label, what the method was told and what its results are conditional on."""

    def of(rows: pd.DataFrame) -> list[str]:
        told = [f"told: {text}" for text in rows["told"].dropna().unique()]
        return told + list(rows["note"].dropna().astype(str).str.split("; ").explode().unique()[:_MAX_NOTES])

    return {str(label): texts for label, rows in table.groupby("label", sort=False) if (texts := of(rows))}
