"""The results table: one row for each method on each instance, beside the optimum."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_fl.utils import digest, write_atomically
from evaluation.store._store import Store

if TYPE_CHECKING:
    import pandas as pd

MAX_PANELS = 12  # the problems that figures show, and that have their theory's curve stored
_PARTS = ("missed", "estimation", "spurious")
_MEASURED_WIDTH = ("k_c_measured", "k_c_interval_low", "k_c_interval_high", "k_lower", "k_upper")
COLUMNS = [
    *("method", "label", "d", "k", "n", "noise_var", "activation", "remove_linear", "readout", "rows", "link", "seed"),
    *("status", "error", "error_se", "reference_error", "reference_kind", "ratio", "features_found", "k_c"),
    *("width", "mean_matched_overlap", *(f"{kind}_{part}" for kind in ("error", "excess") for part in _PARTS)),
    *("squared_overlap", "first_hit", *_MEASURED_WIDTH),
    *("half_gibbs_error", "half_gibbs_error_se", "start", "converged", "gradients", "seconds", "compile_seconds"),
    *("told", "note", "message", "settings", "posterior_file", "key"),
]
ARRAYS = ["overlaps", "matched_overlaps", "curve", "details"]
_INTERNAL = ["family", "series", "width_rule", "traceback", "versions", "device"]
# A problem has a link or the four others. Empty text, unlike None, survives grouping.
_ABSENT = {"activation": "", "remove_linear": False, "readout": "", "rows": "", "link": ""}
_WHOLE = ("features_found", "k_c", "width", "gradients", "first_hit", *_MEASURED_WIDTH)
_REAL = [name for name in COLUMNS if any(word in name for word in ("error", "excess", "ratio", "overlap", "seconds"))]


def load_results(folder: str | Path) -> "pd.DataFrame":
    """A run's table, finished or not: the columns of results.csv, then overlaps, training curves and details."""
    store = Store(folder)
    table = to_frame(build_rows(store.manifest(), store.record))
    return table[COLUMNS + own_columns(table) + ARRAYS]


def own_columns(table: "pd.DataFrame") -> list[str]:
    """The settings of problem families that a package has added."""
    return table.attrs.get("own_columns", [])


def build_rows(
    manifest: dict[str, Any], record_of: Callable[[str, str | None], dict[str, Any] | None]
) -> list[dict[str, Any]]:
    rows = [
        _row(planned, record_of(planned["key"], planned.get("sources")) or {"status": "pending"})
        for planned in manifest["rows"]
    ]
    # Where there is no theory, the most precise converged posterior of the same instance is the reference.
    sampled: dict[tuple[str, int, int], float] = {}
    for row in sorted((row for row in rows if _is_reference(row)), key=lambda row: (row["error_se"], row["key"])):
        sampled.setdefault((row["family"], row["n"], row["seed"]), row["error"])
    for row in rows:
        if theory := manifest["theory"][row["family"]]:
            _compare_with_theory(row, theory["points"][str(row["n"])])
        elif reference := sampled.get((row["family"], row["n"], row["seed"])):
            row.update(reference_error=reference, reference_kind="sampled")
        if row["error"] is not None and row["reference_error"]:
            row["ratio"] = row["error"] / row["reference_error"]
    return rows


def _row(planned: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    result, settings = record.get("result", {}), planned["settings"]
    known = {name: settings.get(name) for name in ("start", "width")} | record | result | planned
    known |= _ABSENT | planned["problem"]
    row = {name: known.get(name) for name in (*COLUMNS, *ARRAYS, *_INTERNAL)}
    own = {name: value for name, value in planned["problem"].items() if name not in (*row, "fingerprint")}
    row |= {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in own.items()}
    row["settings"] = json.dumps(settings, sort_keys=True)
    if not isinstance(row["width"], int):
        row["width"] = None
    if not isinstance(row["readout"], str):
        row["readout"] = f"custom:{digest(row['readout'])[:8]}"
    if row["matched_overlaps"]:
        row["mean_matched_overlap"] = sum(row["matched_overlaps"]) / len(row["matched_overlaps"])
    if row["converged"] is False:
        row["message"] = "NOT CONVERGED: " + "; ".join(result["reasons"])
    if planned["width_rule"] == "k_c":
        row["note"] = "; ".join(filter(None, ["width set to the theory's k_c", row["note"]]))
    if record.get("posterior_bytes", 0) > 0:
        row["posterior_file"] = Store("").posterior_path(row["key"]).as_posix()
    return row | {"approximate": bool(result.get("collapsed_features"))}


def _is_reference(row: dict[str, Any]) -> bool:
    return bool(row["converged"]) and row["start"] not in ("random", None) and not row["approximate"]


def _compare_with_theory(row: dict[str, Any], theory: dict[str, Any]) -> None:
    row.update(reference_error=theory["error"], reference_kind="theory", k_c=theory["k_c"])
    if row["error_missed"] is not None:
        optimal = theory["unlearned_error"], theory["estimation_error"], 0.0
        row.update(
            {f"excess_{part}": row[f"error_{part}"] - least for part, least in zip(_PARTS, optimal, strict=True)}
        )


def to_frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    types = dict.fromkeys(_WHOLE, "Int64") | dict.fromkeys(_REAL, "float64") | {"converged": "boolean"}
    table = pd.DataFrame(rows).astype(types)
    own = [name for name in table if name not in (*COLUMNS, *ARRAYS, *_INTERNAL, "approximate")]
    table[own] = table[own].astype(object).fillna("")
    table.attrs["own_columns"] = own
    return table


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r"))
        return f"'{value}" if risky else value

    table = table[COLUMNS + own_columns(table)]
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(**{name: table[name].map(inert) for name in text})
    write_atomically(path, safe.to_csv(index=False, lineterminator="\n"))
