"""The results table: one row for each method on each instance, beside the optimum."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_fl.utils import digest, write_atomically
from evaluation.store._ratios import ERROR_PARTS, add_ratios, optimum_rule
from evaluation.store._store import Store

if TYPE_CHECKING:
    import pandas as pd

MAX_PANELS = 12  # the problems that figures show, and that have their theory's curve stored
_MEASURED_WIDTH = ("k_c_measured", "k_c_interval_low", "k_c_interval_high", "k_lower", "k_upper")
COLUMNS = [
    *("method", "label", "d", "k", "n", "noise_var", "activation", "remove_linear", "readout", "rows", "link", "seed"),
    *("inputs", "status", "error", "error_se", "reference_error", "reference_kind", "ratio", "features_found", "k_c"),
    *("width", "mean_matched_overlap", *(f"{kind}_{part}" for kind in ("error", "excess") for part in ERROR_PARTS)),
    *("universal_total_error", "gap_specialisation", "gap_rest"),
    *("squared_overlap", "first_hit", *_MEASURED_WIDTH),
    *("k_c_mean", "error_interval_low", "error_interval_high"),
    *("half_gibbs_error", "half_gibbs_error_se", "start", "converged", "gradients", "seconds", "compile_seconds"),
    *("told", "note", "message", "settings", "posterior_file", "key", "family", "approximate", "mismatched"),
]
ARRAYS = ["overlaps", "matched_overlaps", "curve", "details"]
_INTERNAL = ["series", "width_rule", "traceback", "versions", "device", "warnings"]
# A problem has a link or the four others. Empty text, unlike None, survives grouping.
ABSENT = {"activation": "", "remove_linear": False, "readout": "", "rows": "", "link": ""}
FINGERPRINTS = ("fingerprint", "inputs_fingerprint")
_WHOLE = ("features_found", "k_c", "width", "gradients", "first_hit", *_MEASURED_WIDTH)
_REAL = [name for name in COLUMNS if re.search("error|excess|gap|ratio|overlap|seconds|mean", name)]


def load_results(folder: str | Path) -> "pd.DataFrame":
    """A run's table, finished or not: the columns of results.csv, then overlaps, training curves and details."""
    store = Store(folder)
    table = to_frame(build_rows(manifest := store.manifest(), store.record))
    # For `plot`. It is text, since pandas copies every other kind of attribute at each operation.
    table.attrs["manifest"] = json.dumps({"config": {"optimum": optimum_rule(manifest)}, "theory": manifest["theory"]})
    return table[COLUMNS + own_columns(table) + ARRAYS]


def own_columns(table: "pd.DataFrame") -> list[str]:
    """The settings of problem families that a package has added."""
    return table.attrs.get("own_columns", [])


def build_rows(
    manifest: dict[str, Any], record_of: Callable[[str, Any], dict[str, Any] | None]
) -> list[dict[str, Any]]:
    def built(part: str) -> list[dict[str, Any]]:
        planned = manifest.get(part, ())
        return [_row(one, record_of(one["key"], one.get("sources")) or {"status": "pending"}) for one in planned]

    add_ratios(rows := built("rows"), built("optima"), manifest)
    return rows


def _row(planned: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    result, settings = record.get("result", {}), planned["settings"]
    known = {name: settings.get(name) for name in ("start", "width")} | record | result | planned
    known |= ABSENT | {"inputs": "gaussian"} | planned["problem"]
    row = {name: known.get(name) for name in (*COLUMNS, *ARRAYS, *_INTERNAL)}
    own = {name: value for name, value in planned["problem"].items() if name not in (*row, *FINGERPRINTS)}
    row |= {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in own.items()}
    row["settings"] = json.dumps(settings, sort_keys=True)
    if not isinstance(row["width"], int):
        row["width"] = None
    if not isinstance(row["readout"], str):
        row["readout"] = f"custom:{digest(row['readout'])[:8]}"
    if isinstance(row["inputs"], list):
        row["inputs"] = f"spectrum:{digest(row['inputs'])[:8]}"
    row["error_interval_low"], row["error_interval_high"] = result.get("error_interval", (None, None))
    if row["matched_overlaps"]:
        row["mean_matched_overlap"] = sum(row["matched_overlaps"]) / len(row["matched_overlaps"])
    if row["converged"] is False:
        row["message"] = "NOT CONVERGED: " + "; ".join(result["reasons"])
    if planned["width_rule"] == "k_c":
        row["note"] = "; ".join(filter(None, ["width set to the theory's k_c", row["note"]]))
    if record.get("posterior_bytes", 0) > 0:
        row["posterior_file"] = Store("").posterior_path(row["key"]).as_posix()
    return row | {"approximate": bool(result.get("collapsed_features"))}


def to_frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    types = dict.fromkeys(_WHOLE, "Int64") | dict.fromkeys(_REAL, "float64") | {"converged": "boolean"}
    table = pd.DataFrame(rows).astype(types)
    own = [name for name in table if name not in (*COLUMNS, *ARRAYS, *_INTERNAL)]
    table[own] = table[own].astype(object).fillna("")
    table.attrs["own_columns"] = own
    return table


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    write_atomically(path, csv_text(table[COLUMNS + own_columns(table)]))


def csv_text(table: "pd.DataFrame") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A negative decimal is no formula."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r"))
        return f"'{value}" if risky and not re.fullmatch(r"-\d+\.\d+", value) else value

    text = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(**{name: table[name].map(inert) for name in text})
    return safe.to_csv(index=False, lineterminator="\n")
