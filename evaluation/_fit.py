"""One method on one problem, as a row of the same table that a sweep makes, with nothing stored."""

from typing import Any

from bayes_fl._checks import InputError
from bayes_fl._machine import require_memory
from bayes_fl.model._index_problem import AnyProblem
from bayes_fl.model._problem import Problem
from bayes_fl.theory._solution import theory_or_none
from evaluation._building import spell_settings
from evaluation._cells import make_entry
from evaluation._compute import compute
from evaluation._manifest import build_manifest
from evaluation._methods import lookup, method_name
from evaluation._table import ARRAYS, COLUMNS, build_rows


def fit_one(problem: AnyProblem, method: str, settings: dict[str, Any], reference: bool) -> dict[str, Any]:
    method = method_name(method)
    if lookup(method).kind == "analysis":
        raise InputError(f"{method} fits no predictor. Use it in a config, or for width, `bayes-fl width`.")
    entries = [make_entry(problem, method, spell_settings(method, settings))]
    if (
        reference
        and lookup(method).kind != "sampler"
        and isinstance(problem, Problem)
        and theory_or_none(problem) is None
    ):
        entries.append(make_entry(problem, "mclmc", {}))
    require_memory(f"{method} at this size", max(entry.cell.cost.memory for entry in entries))
    records = {}
    for entry in entries:
        records[entry.cell.key] = record = compute(entry.cell, progress=True).record
        if record["status"] != "ok":
            break
    row = build_rows(build_manifest({}, entries, curves=False), records.get)[0]
    return {name: row[name] for name in COLUMNS + ARRAYS + ["traceback"] * (row["status"] != "ok")}
