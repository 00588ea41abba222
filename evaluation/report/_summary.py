"""The report's table of means over seeds."""

import math

import pandas as pd

from evaluation.report._results import display_names, varying_columns


def ratio_table(table: pd.DataFrame) -> pd.DataFrame:
    """Each method at each problem, as text: means over seeds with their standard errors."""
    keys = [*varying_columns(table), "n", "method"]
    table = table.assign(
        method=display_names(table),
        **{name: table[name].astype(float) for name in ("features_found", "k_c_measured")},
        unconverged=table["converged"].eq(False).fillna(False),
        **{status: table["status"] == status for status in ("ok", "failed", "pending")},
    )
    grouped = table.groupby(keys, sort=False)
    columns = ["error", "ratio", "features_found", "squared_overlap", "k_c_measured", "reference_error", "k_c"]
    mean, se = grouped[columns].mean(), grouped[columns].sem()
    counts = grouped[["ok", "failed", "pending", "unconverged"]].sum()

    def text(column: str, decimals: int | None = None, with_se: bool = True) -> list[str]:
        errors = se[column].fillna(0) * with_se
        return [_with_error(value, error, decimals) for value, error in zip(mean[column], errors, strict=True)]

    words = {"failed": "FAILED", "unconverged": "NOT CONVERGED", "pending": "pending"}
    summary = {
        "error": text("error"),
        "optimum": text("reference_error", with_se=False),
        "from": grouped["reference_kind"].first().fillna(""),
        "ratio": text("ratio", 2),
        "features found": text("features_found", 1, with_se=False),
        "squared overlap": text("squared_overlap", 3),
        "measured k_c": text("k_c_measured", 1),
        "k_c": text("k_c", 0, with_se=False),
        "seeds": counts["ok"],
        "flags": [
            ", ".join(f"{row[key]} {word}" for key, word in words.items() if row[key])
            for row in counts.to_dict("records")
        ],
    }
    texts = pd.DataFrame(summary, index=mean.index)
    texts = texts[texts.drop(columns="seeds").ne("").any(axis=1)]
    return texts.loc[:, texts.ne("").any()].reset_index()


def _with_error(value: float, se: float, decimals: int | None) -> str:
    """Both to the same decimal place: by default that of the error's first digit, and at least three digits."""
    if pd.isna(value):
        return ""
    if decimals is None and not 1e-7 < abs(value) < 1e7:
        return f"{value:.2e}" + (f" \u00b1 {se:.0e}" if se > 0 else "")
    if decimals is None:
        digits = 2 - math.floor(math.log10(abs(value)))
        decimals = max(0, digits, min(digits + 2, -math.floor(math.log10(se))) if se > 0 else 0)
    return f"{value:.{decimals}f}" + (f" \u00b1 {se:.{decimals}f}" if se > 0 else "")
