"""Which optimum each row is divided by."""

from typing import Any

from evaluation.config import FIRST_RELEASE

ERROR_PARTS = ("missed", "estimation", "spurious")
NO_OPTIMUM = "gave no optimum"  # in a row's note

Row = dict[str, Any]

_ORDER = {"auto": ("sampled", "tap", "theory"), FIRST_RELEASE: ("theory", "sampled")}


def optimum_rule(manifest: dict[str, Any]) -> str:
    return manifest["config"].get("optimum") or manifest.get("default_optimum", FIRST_RELEASE)


def add_ratios(rows: list[Row], optima: list[Row], manifest: dict[str, Any]) -> None:
    """`optima` are the rows that were computed only for this."""
    rule = optimum_rule(manifest)
    own: dict[tuple[str | None, object], Row] = {}
    # Of several posteriors of one instance, one whose states were weighed counts, and then the most precise.
    for row in sorted(
        filter(_kind, rows + optima), key=lambda row: (row["start"] != "tap", row["error_se"], row["key"])
    ):
        own.setdefault((_kind(row), _instance(row)), row)
    absent = {_instance(row): row for row in optima if not _kind(row)}
    for row in rows:
        found = {kind: own.get((kind, _instance(row))) for kind in ("sampled", "tap")}
        if theory := manifest["theory"][row["family"]]:
            point = theory["points"][str(row["n"])]
            row["k_c"], error = point["k_c"], point[theory_column(manifest)]
            row["universal_total_error"] = None if rule == FIRST_RELEASE else point.get("universal_total_error")
            if not (rule == FIRST_RELEASE and theory.get("approximate")):  # that release had no such theory
                found["theory"] = {"error": error, "error_missed": point["unlearned_error"]}
        kind = next((kind for kind in _ORDER.get(rule, (rule,)) if found.get(kind)), None)
        if kind in (None, "theory") and row["error"] is not None and (other := absent.get(_instance(row))):
            _remark(row, f"{other['method']} {NO_OPTIMUM} ({other['message'] or other['status']})")
        if kind == "theory" and row["error"] is not None and theory.get("approximate"):
            _remark(row, "its optimum is a theory that is approximate here")
        if kind:
            _compare(row, kind, found[kind] or {}, with_parts=kind == "theory" or rule != FIRST_RELEASE)


def theory_column(manifest: dict[str, Any]) -> str:
    return "error" if optimum_rule(manifest) == FIRST_RELEASE else "total_error"


def _instance(row: Row) -> tuple[str, int, int]:
    return row["family"], row["n"], row["seed"]


def _kind(row: Row) -> str | None:
    """The kind of optimum that the row is, if any."""
    if not row["converged"] or row["approximate"] or row["mismatched"]:
        return None
    return "tap" if row["method"] == "tap" else "sampled" if row["start"] not in ("random", None) else None


def _remark(row: Row, text: str) -> None:
    row["note"] = "; ".join(filter(None, [row["note"], text]))


def _compare(row: Row, kind: str, optimum: Row, with_parts: bool) -> None:
    row.update(reference_error=optimum["error"], reference_kind=kind)
    if row["error"] is not None and optimum["error"] > 0:
        row["ratio"] = row["error"] / optimum["error"]
        for warning in (optimum["warnings"] or ()) if kind == "tap" and optimum is not row else ():
            _remark(row, f"its optimum has a warning: {warning}")
    if row["error"] is not None and row["universal_total_error"] is not None:
        # On one instance the optimum can lie above the universal error, which is for an average one.
        cut = min(row["error"], max(row["universal_total_error"], optimum["error"]))
        row.update(gap_specialisation=cut - optimum["error"], gap_rest=row["error"] - cut)
    if None not in (row["error_missed"], optimum["error_missed"]) and with_parts:
        least = optimum["error_missed"], optimum["error"] - optimum["error_missed"], 0.0
        row.update({f"excess_{part}": row[f"error_{part}"] - x for part, x in zip(ERROR_PARTS, least, strict=True)})
