"""One method on one problem, as a row of the same table that a sweep makes, with nothing stored."""

from pathlib import Path
from typing import Any

from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, require_memory, require_writable
from evaluation.config import Cell, make_entry, optimum_entries
from evaluation.methods import PassFile, lookup, method_name, spell_settings
from evaluation.store import ARRAYS, COLUMNS, build_rows
from evaluation.sweep._compute import compute
from evaluation.sweep._manifest import build_manifest


def fit_one(
    problem: AnyProblem,
    method: str,
    settings: dict[str, Any],
    optimum: str,
    reference: bool,
    checkpoint: Path | None = None,
) -> dict[str, Any]:
    method = method_name(method)
    if not lookup(method).predicts:
        raise InputError(
            f"{method} fits no predictor. Use it in a config, or see `bayes-fl theory` and `bayes-fl width`."
        )
    entries = [make_entry(problem, method, spell_settings(lookup(method), settings))]
    if checkpoint:
        _require_checkpoint(checkpoint, entries[0].cell)
    if not reference and optimum in ("tap", "sampled"):
        raise InputError(f"--optimum {optimum} needs the computation that --no-reference turns off.")
    if reference or optimum == "theory":
        entries += optimum_entries(entries, optimum, sampling=True)
    require_memory(f"{method} at this size", max(entry.cell.cost.memory for entry in entries))
    records = {}
    for entry in entries:
        own_checkpoint = checkpoint if entry is entries[0] else None
        records[entry.cell.key] = record = compute(entry.cell, own_checkpoint, progress=True).record
        # A converged sampler is its own optimum.
        is_own = lookup(method).samples_optimum(entries[0].cell.settings) and optimum == "auto"
        if record["status"] != "ok" or (is_own and record["result"]["converged"]):
            break
    row = build_rows(build_manifest({"optimum": optimum}, entries, curves=False), lambda key, _: records.get(key))[0]
    return {name: row[name] for name in COLUMNS + ARRAYS + ["traceback"] * (row["status"] != "ok")}


def _require_checkpoint(path: Path, cell: Cell) -> None:
    method = lookup(cell.method)
    if not method.is_online(cell.settings):
        raise InputError("--checkpoint is for one pass, with --set online=true. For chains, `bayes-fl sample` has one.")
    require_writable(path)
    PassFile.of(path, cell.problem, method.path, cell.settings).require_own()
