"""What earlier releases stored in a run's folder, brought to format version 2 as it is read.

No other code knows of an earlier release. The functions take JSON values and return new ones, and
no file is rewritten. Releases 0.1 to 0.3 all wrote version 1, so they differ only in their keys.
"""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
# From a problem, its sizes n and whether a curve is wanted, to today's theory or None.
SolveTheory = Callable[[Json, list[int], bool], Json | None]

FORMAT_VERSION = 2

# Release 0.1 did not record the user's code. The sources None say that it is unknown.
_CELL_DEFAULTS = {"code": "", "sources": None, "for_optimum": False, "revision": 1}
# The relative_sd of 0.2 allows for a theory that is 30% off.
_POINT_DEFAULTS = {"relative_sd": 0.2, "k_spinodal": None, "universal_total_error": None}
_SAMPLERS = ("hmc", "nuts", "mclmc")
_GRADIENT_METHODS = ("adam", "sgd", "optax")
_ADDED_COLUMNS = (
    "tuned",
    "mixed",
    "error_bounds_low",
    "error_bounds_high",
    "failed_checks",
    "reference_interval_low",
    "reference_interval_high",
    "ratio_interval_low",
    "ratio_interval_high",
    "reference_label",
    "reference_condition",
    "reference_key",
    "reference_posterior_file",
    "likelihood",
    "inner",
    "misclassification",
    "log_loss",
    "reference_misclassification",
    "reference_log_loss",
    "k_spinodal",
)


def current_record(record: Json) -> Json:
    """Return a cell's record in the current format."""
    if record["format_version"] == FORMAT_VERSION:
        return record
    current = record | {
        "format_version": FORMAT_VERSION,
        "cell": _CELL_DEFAULTS | record["cell"],
    }
    result = record.get("result", {})
    if result.get("tuned") and result.get("warnings") and not result.get("warning_codes"):
        codes = ["tuning_edge"] * len(result["warnings"])  # the only warning that tuning gave
        current["result"] = result | {"warning_codes": codes}
    return current


def current_manifest(manifest: Json, solve_theory: SolveTheory) -> Json:
    """Return the content of a run.json in the current format."""
    if manifest["format_version"] == FORMAT_VERSION:
        return manifest
    is_merged = "merged_from" in manifest
    problems = {row["family"]: row["problem"] for row in manifest["rows"]}
    return manifest | {
        "format_version": FORMAT_VERSION,
        "config": manifest["config"] | {"optimum": manifest["config"].get("optimum") or "auto"},
        "rows": [_current_plan(row, is_merged) for row in manifest["rows"]],
        "optima": [_current_plan(row, is_merged) for row in manifest.get("optima", [])],
        "theory": {
            family: theory and _current_theory(theory, problems[family], solve_theory)
            for family, theory in manifest["theory"].items()
        },
    }


def current_table_row(row: Json) -> Json:
    """Return a row of a results.csv with the columns that were added after it was written."""
    if "optimum_kind" not in row:
        role = _role(row.get("method"), row.get("start"))
        is_algorithm = role == "algorithm" or row.get("mismatched")
        row = row | {"optimum_kind": None if is_algorithm else role}
    return dict.fromkeys(_ADDED_COLUMNS) | row


def _current_plan(row: Json, is_merged: bool) -> Json:
    """Return a manifest's entry for one cell, with its role and its former defaults."""
    row = _CELL_DEFAULTS | row
    settings = row["settings"]
    row["role"] = _role(row["method"], settings.get("start"))
    is_first_revision = row["revision"] == 1
    says_how_to_train = settings.keys() & {"tune", "learning_rate", "protocol", "online"}
    if row["method"] in _GRADIENT_METHODS and is_first_revision and not says_how_to_train:
        row["former_defaults"] = {"tune": False}
    if "start" in settings and (is_first_revision or is_merged):
        row["former_defaults"] = {"start": settings["start"]}
    return row


def _role(method: str | None, start: str | None) -> str:
    if method in ("tap", "theory"):
        return method
    return "sampled" if method in _SAMPLERS and start != "random" else "algorithm"


def _current_theory(theory: Json, problem: Json, solve_theory: SolveTheory) -> Json:
    """Return a family's theory with its whole error and its uncertainty.

    Release 0.1 stored only the nonlinear error. Its theory is solved again, unless that needs the
    user's code or files, in which case the nonlinear error has to serve as an approximation.
    """
    has_curve = "curve" in theory
    lacks_whole_error = any("total_error" not in point for point in theory["points"].values())
    if lacks_whole_error:
        solved = solve_theory(problem, sorted(map(int, theory["points"])), has_curve)
        if solved:
            return solved
    points = {
        n: _POINT_DEFAULTS | {"total_error": point.get("error")} | point
        for n, point in theory["points"].items()
    }
    is_approximate = lacks_whole_error or theory.get("approximate", False)
    current = theory | {"points": points, "approximate": is_approximate}
    if has_curve:
        curve = theory["curve"]
        unknown = [None] * len(curve["n"])
        defaults = {"total_error": curve.get("error"), "universal_total_error": unknown}
        current["curve"] = defaults | curve
    return current
