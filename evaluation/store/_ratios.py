"""Which optimum each row is divided by, and what follows for the row."""

import math
from collections import defaultdict
from itertools import combinations
from typing import Any

from bayes_fl.teacher import CLASS_SCORES
from evaluation.store._reference import (
    Z_90,
    Reference,
    Row,
    may_serve,
    measured_references,
    stored_reference,
    theory_reference,
)
from evaluation.store._remarks import WARNING, Remark

ERROR_PARTS = ("missed", "estimation", "spurious")

_ORDER = {"auto": ("sampled", "tap", "theory")}


def add_ratios(rows: list[Row], manifest: dict[str, Any]) -> None:
    """`rows` include those that were computed only `for_optimum`."""
    instances = defaultdict(list)
    for row in rows:
        instances[row["family"], row["n"], row["seed"]].append(row)
    for (family, n, _), own in instances.items():
        _add_to_instance(own, n, manifest["theory"][family], manifest["config"]["optimum"])


def _add_to_instance(rows: list[Row], n: int, theory: dict[str, Any] | None, rule: str) -> None:
    is_approximate = bool(theory and theory.get("approximate"))
    references = measured_references(rows)
    if stored := next(filter(None, (row["stored_optimum"] for row in rows)), None):
        references.append(stored_reference(stored))
    if theory:
        point = theory["points"][str(n)]
        universal = point.get("universal_total_error")
        for row in rows:
            row.update(
                k_c=point["k_c"],
                k_spinodal=point.get("k_spinodal"),
                universal_total_error=universal,
            )
        references.append(theory_reference(theory, n))
    used = next(
        (one for kind in _ORDER.get(rule, (rule,)) for one in references if one.kind == kind), None
    )
    is_theory = used is not None and used.kind == "theory"
    lost = (
        [row for row in rows if row["for_optimum"] and not may_serve(row)]
        if used is None or is_theory
        else []
    )
    is_out_of_reach = used is None and not any(
        row["optimum_kind"] or row["for_optimum"] for row in rows
    )
    for row in rows:
        if used:
            _name_reference(row, used)
        if row["error"] is None:
            continue
        for other in lost:
            if other is not row:
                _warn(
                    row,
                    "no_optimum",
                    f"{other['method']} gave no optimum ({other['message'] or other['status']})",
                )
        if is_out_of_reach and row.get("readout"):  # a study's problem may have no optimum at all
            _warn(
                row,
                "no_optimum",
                'there is no theory, and the optimum is sampled only with optimum = "sampled"',
            )
        if is_theory and is_approximate:
            _warn(row, "approximate_theory", "its optimum is a theory that is approximate here")
        if used:
            _divide(row, used)
            _split_gap(row, used)
    _warn_of_disagreements(rows, references, used)


def _warn(row: Row, code: str, sentence: str) -> None:
    row["note"] = "; ".join(filter(None, [row["note"], sentence]))
    row["remarks"].append(Remark(WARNING, code, sentence))


def _name_reference(row: Row, reference: Reference) -> None:
    low, high = reference.interval or (None, None)
    row.update(
        reference_error=reference.error,
        reference_interval_low=low,
        reference_interval_high=high,
        reference_kind=reference.kind,
        reference_label=reference.label,
        reference_condition=reference.condition,
        reference_key=reference.key,
        reference_posterior_file=reference.posterior_file,
    )
    row.update(
        {
            f"reference_{name}": value
            for name, value in zip(CLASS_SCORES, reference.class_scores, strict=True)
        }
    )


def _divide(row: Row, reference: Reference) -> None:
    if not reference.error > 0:
        return
    row["ratio"] = row["error"] / reference.error
    if row["key"] == reference.key:
        return
    for caution in reference.cautions:
        _warn(row, "optimum_warning", f"its optimum has a warning: {caution}")
    # Two measurements of the optimum may share their doubts, so their ratio gets no interval.
    if (
        row["optimum_kind"] is None
        and reference.interval
        and reference.interval[0] > 0
        and row["error"] > 0
    ):
        low, high = reference.interval
        own = Z_90 * (row["error_se"] or 0.0) / row["error"]
        below = math.hypot(own, math.log(high / reference.error))
        above = math.hypot(own, math.log(reference.error / low))
        row["ratio_interval_low"] = row["ratio"] * math.exp(-below)
        row["ratio_interval_high"] = row["ratio"] * math.exp(above)


def _split_gap(row: Row, reference: Reference) -> None:
    if row["universal_total_error"] is not None:
        # On one instance the optimum can lie above the universal error, which is for an average one.
        cut = min(row["error"], max(row["universal_total_error"], reference.error))
        row.update(gap_specialisation=cut - reference.error, gap_rest=row["error"] - cut)
    if row["error_missed"] is not None and reference.error_missed is not None:
        least = reference.error_missed, reference.error - reference.error_missed, 0.0
        for part, unavoidable in zip(ERROR_PARTS, least, strict=True):
            row[f"excess_{part}"] = row[f"error_{part}"] - unavoidable


def _warn_of_disagreements(
    rows: list[Row], references: list[Reference], used: Reference | None
) -> None:
    """The measurements that disagree are warned, and so is every algorithm that is divided by one of them."""
    measured = [reference for reference in references if reference.kind != "theory"]
    pairs = [pair for pair in combinations(measured, 2) if pair[0].disagrees_with(pair[1])]
    involved = {reference.key: reference for pair in pairs for reference in pair}
    if not involved:
        return
    values = ", ".join(reference.describe() for reference in involved.values())
    choice = f"the ratios use {used.label}" if used else "no ratio uses them"
    for row in rows:
        is_divided = row["optimum_kind"] is None and row["ratio"] is not None
        if (row["reference_key"] if is_divided else row["key"]) in involved:
            _warn(row, "optima_disagree", f"the optima disagree, as {values}, and {choice}")
