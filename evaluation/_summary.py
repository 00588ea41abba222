"""The report's table of means over seeds."""

import pandas as pd

from evaluation._figures._results import display_names, varying_columns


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

    def text(column: str, form: str, error_form: str = "") -> list[str]:
        return [
            ""
            if pd.isna(value)
            else f"{value:{form}}" + (f" \u00b1 {error:{error_form}}" if error_form and error > 0 else "")
            for value, error in zip(mean[column], se[column].fillna(0), strict=True)
        ]

    words = {"failed": "FAILED", "unconverged": "NOT CONVERGED", "pending": "pending"}
    summary = {
        "error": text("error", ".3g", ".1g"),
        "optimum": text("reference_error", ".3g"),
        "from": grouped["reference_kind"].first().fillna(""),
        "ratio": text("ratio", ".2f", ".2f"),
        "features found": text("features_found", ".1f"),
        "squared overlap": text("squared_overlap", ".3f", ".3f"),
        "measured k_c": text("k_c_measured", ".1f", ".1f"),
        "k_c": text("k_c", ".0f"),
        "seeds": counts["ok"],
        "flags": [
            ", ".join(f"{row[key]} {word}" for key, word in words.items() if row[key])
            for row in counts.to_dict("records")
        ],
    }
    texts = pd.DataFrame(summary, index=mean.index)
    texts = texts[texts.drop(columns="seeds").ne("").any(axis=1)]
    return texts.loc[:, texts.ne("").any()].reset_index()
