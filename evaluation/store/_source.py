"""A run's table and manifest, from its folder or from a table that the user has selected from, relabelled or joined."""

import json
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_fl.utils import InputError
from evaluation.store._reference import optimum_kind
from evaluation.store._store import Store
from evaluation.store._table import (
    ABSENT,
    ARRAYS,
    COLUMNS,
    LATER_COLUMNS,
    MAX_PANELS,
    build_rows,
    own_columns,
    to_frame,
)
from evaluation.store._theory import is_self_contained, theory_over

_PROBLEM = [
    "d",
    "k",
    "n",
    "noise_var",
    "activation",
    "remove_linear",
    "readout",
    "rows",
    "inputs",
    "likelihood",
    "inner",
]
_WIDTH = r" width=(\w+)"  # as the harness writes it into a label


def open_results(source: str | Path | pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table with its internal columns. A given table's manifest has only the theory."""
    if isinstance(source, str | Path):
        manifest = (store := Store(source)).manifest()
        return to_frame(build_rows(manifest, store.record)), manifest
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"Give a run's folder or its table, not {type(source).__name__}.")
    table = _completed(source)
    stored = json.loads(source.attrs.get("manifest", '{"theory": {}}'))
    theories: dict[Any, Any] = {}
    for rank, (family, rows) in enumerate(table.groupby("family", sort=False)):
        problem, known = rows[_PROBLEM].head(1).to_dict("records")[0], stored["theory"].get(family)
        if rank >= MAX_PANELS or (family in stored["theory"] and known is None):
            theories[family] = None
            continue
        sizes = sorted(set(rows["n"].tolist()))
        theories[family] = theory_over(problem, sizes, True, [known] if known else [])
        if (
            theories[family] is None
            and rows["k_c"].notna().any()
            and not is_self_contained(problem)
        ):
            warnings.warn(
                "The theory is left out: it needs your own activation, readouts or inputs, and this table does not "
                "carry it. Give the run's folder, and join runs with `bayes-fl merge`.",
                stacklevel=3,
            )
    return table, stored | {"theory": theories}


def _completed(given: pd.DataFrame) -> pd.DataFrame:
    given = given.assign(**{name: None for name in ("tuned", *LATER_COLUMNS) if name not in given})
    if missing := [name for name in COLUMNS if name not in given]:
        raise InputError(
            f"The table lacks the column(s) {', '.join(missing[:5])}{', ...' * (len(missing) > 5)}. "
            "Give the run's folder, or rows of `load_results` with all their columns."
        )
    if given.empty:
        raise InputError("The table has no rows.")
    names = [name for name in (*COLUMNS, *own_columns(given), *ARRAYS) if name in given]
    cells = given[names].astype(object).where(given[names].notna(), None).to_dict("records")
    for row in cells:
        row |= {name: row[name] or usual for name, usual in ABSENT.items()}
        row["optimum_kind"] = optimum_kind(row)
    table = to_frame([dict.fromkeys(ARRAYS) | row for row in cells])
    table["label"] = table["label"].astype(str)
    table = table.drop_duplicates(["label", "key"])
    if len(twice := table[table.duplicated(["label", "family", "n", "seed"])]):
        raise InputError(f"Two different methods have the label {twice['label'].iloc[0]!r}.")
    rule = table["label"].str.extract(_WIDTH, expand=False)
    table = table.assign(
        series=table["label"].str.replace(_WIDTH, "", regex=True),
        width_rule=rule.where(rule.isin(["k", "k_c"]), ""),
    )
    table.attrs["has_details"] = "details" in given
    return table
