"""The results table: one row for each method on each instance, beside the optimum."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_fl.teacher import CLASS_SCORES
from bayes_fl.utils import digest, write_atomically
from evaluation.registry import registry
from evaluation.store._migration import revision_of
from evaluation.store._ratios import ERROR_PARTS, add_ratios
from evaluation.store._reference import optimum_kind
from evaluation.store._remarks import FAILURE, WARNING, Remark, stored_remarks, without_warnings
from evaluation.store._store import Store

if TYPE_CHECKING:
    import pandas as pd

MAX_PANELS = 12  # the problems that figures show, and that have their theory's curve stored
_MEASURED_WIDTH = ("k_c_measured", "k_c_interval_low", "k_c_interval_high", "k_lower", "k_upper")
_REFERENCE_INTERVAL = ("reference_interval_low", "reference_interval_high")
# A table that an earlier release wrote lacks these.
LATER_COLUMNS = [
    *("optimum_kind", "mixed", "error_bounds_low", "error_bounds_high", "failed_checks"),
    *(*_REFERENCE_INTERVAL, "ratio_interval_low", "ratio_interval_high"),
    *("reference_label", "reference_condition", "reference_key", "reference_posterior_file"),
    *("likelihood", "inner", *CLASS_SCORES, *(f"reference_{name}" for name in CLASS_SCORES)),
    "k_spinodal",
]
COLUMNS = [
    *(
        "method",
        "label",
        "d",
        "k",
        "n",
        "noise_var",
        "activation",
        "remove_linear",
        "readout",
        "rows",
        "link",
        "seed",
    ),
    *(
        "inputs",
        "status",
        "error",
        "error_se",
        "reference_error",
        "reference_kind",
        "ratio",
        "features_found",
        "k_c",
    ),
    *(
        "width",
        "mean_matched_overlap",
        *(f"{kind}_{part}" for kind in ("error", "excess") for part in ERROR_PARTS),
    ),
    *("universal_total_error", "gap_specialisation", "gap_rest"),
    *("squared_overlap", "first_hit", *_MEASURED_WIDTH),
    *("k_c_mean", "error_interval_low", "error_interval_high"),
    *(
        "half_gibbs_error",
        "half_gibbs_error_se",
        "start",
        "converged",
        "gradients",
        "seconds",
        "compile_seconds",
    ),
    *(
        "told",
        "note",
        "message",
        "settings",
        "tuned",
        "posterior_file",
        "key",
        "family",
        "approximate",
        "mismatched",
    ),
    *LATER_COLUMNS,
]
PROBLEM_COLUMNS = (
    "d",
    "k",
    "noise_var",
    "activation",
    "remove_linear",
    "readout",
    "rows",
    "link",
    "inputs",
    "likelihood",
    "inner",
)
ARRAYS = ["overlaps", "matched_overlaps", "curve", "details", "layer_overlaps"]
_INTERNAL = [
    "series",
    "width_rule",
    "traceback",
    "versions",
    "device",
    "warnings",
    "remarks",
    "stated",
    "for_optimum",
]
_INTERNAL += ["test", "stored_optimum"]  # on an instance of the benchmark
# A problem has a link or the four others. Empty text, unlike None, survives grouping.
ABSENT = {"activation": "", "remove_linear": False, "readout": "", "rows": "", "link": ""}
ABSENT |= {"likelihood": "gaussian", "inner": ""}
FINGERPRINTS = ("fingerprint", "inputs_fingerprint")
_WHOLE = (
    "features_found",
    "k_c",
    "k_spinodal",
    "width",
    "gradients",
    "first_hit",
    *_MEASURED_WIDTH,
)
_REAL = [
    name
    for name in COLUMNS
    if re.search("error|excess|gap|ratio|overlap|seconds|mean|misclassification|loss", name)
]
_REAL += _REFERENCE_INTERVAL


def own_columns(table: "pd.DataFrame") -> list[str]:
    """The settings of problem families that a package has added."""
    return table.attrs.get("own_columns", [])


def build_rows(
    manifest: dict[str, Any],
    record_of: Callable[[str, Any], dict[str, Any] | None],
    with_optima: bool = False,
) -> list[dict[str, Any]]:
    """`with_optima` adds the cells that were computed only `for_optimum`, and so are not in results.csv."""
    rows = []
    for part in ("rows", "optima"):
        for planned in manifest.get(part, ()):
            record = record_of(planned["key"], planned.get("sources")) or {"status": "pending"}
            rows.append(_row(planned, record) | {"for_optimum": part == "optima"})
    add_ratios(rows, manifest)
    return [row for row in rows if with_optima or not row["for_optimum"]]


def _row(planned: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    result, settings = record.get("result", {}), planned["settings"]
    known = {name: settings.get(name) for name in ("start", "width")} | record | result | planned
    known |= ABSENT | {"inputs": "gaussian"} | planned["problem"]
    row = {name: known.get(name) for name in (*COLUMNS, *ARRAYS, *_INTERNAL)}
    own = {
        name: value
        for name, value in planned["problem"].items()
        if name not in (*row, *FINGERPRINTS)
    }
    row |= {
        name: json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in own.items()
    }
    row["settings"] = json.dumps(settings, sort_keys=True)
    if not isinstance(row["width"], int):
        row["width"] = None
    if not isinstance(row["readout"], str):
        row["readout"] = f"custom:{digest(row['readout'])[:8]}"
    if isinstance(row["inputs"], list):
        row["inputs"] = f"spectrum:{digest(row['inputs'])[:8]}"
    if isinstance(row["inner"], list):
        row["inner"] = str(row["inner"])
    row["error_interval_low"], row["error_interval_high"] = result.get("error_interval") or (
        None,
        None,
    )
    row["error_bounds_low"], row["error_bounds_high"] = result.get("error_bounds") or (None, None)
    row["remarks"] = stored_remarks(result)
    failed_checks = dict.fromkeys(
        remark.code for remark in row["remarks"] if remark.level == FAILURE
    )
    row["failed_checks"] = ", ".join(failed_checks) or None
    if row["matched_overlaps"]:
        row["mean_matched_overlap"] = sum(row["matched_overlaps"]) / len(row["matched_overlaps"])
    if row["converged"] is False:
        row["message"] = "NOT CONVERGED: " + "; ".join(result["reasons"])
    if planned["width_rule"] == "k_c":
        row["note"] = "; ".join(filter(None, ["width set to the theory's k_c", row["note"]]))
    row["stated"] = without_warnings(row["note"], row["warnings"])
    if _is_outdated(record):
        sentence = f"outdated: {row['method']} has been corrected since this cell was stored"
        row["remarks"].append(Remark(WARNING, "outdated", sentence))
        row["note"] = "; ".join(filter(None, [row["note"], sentence]))
    if record.get("posterior_bytes", 0) > 0:
        row["posterior_file"] = Store("").posterior_path(row["key"]).as_posix()
    return row | {
        "approximate": bool(result.get("collapsed_features")),
        "optimum_kind": optimum_kind(row),
    }


def _is_outdated(record: dict[str, Any]) -> bool:
    """Return whether the record holds a result of an earlier revision of its method."""
    cell = record.get("cell", {})
    method = registry().methods.get(cell.get("method"))
    return record["status"] == "ok" and method is not None and revision_of(cell) < method.revision


def to_frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    types = dict.fromkeys(_WHOLE, "Int64") | dict.fromkeys(_REAL, "float64")
    types |= dict.fromkeys(("converged", "mixed"), "boolean")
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
        risky = isinstance(value, str) and (
            value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r")
        )
        return f"'{value}" if risky and not re.fullmatch(r"-\d+\.\d+", value) else value

    text = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(**{name: table[name].map(inert) for name in text})
    return safe.to_csv(index=False, lineterminator="\n")
