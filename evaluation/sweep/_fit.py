"""One method on one problem, as a row of the same table that a sweep makes, with nothing stored."""

from pathlib import Path
from typing import Any

from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, require_memory, require_writable
from evaluation.config import Cell, Entry, make_entry, optimum_entries
from evaluation.methods import PassFile, lookup, method_name, spell_settings
from evaluation.store import ARRAYS, COLUMNS, build_rows, is_no_optimum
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
        raise InputError(
            f"--optimum {optimum} needs the computation that --no-reference turns off."
        )
    own = entries[0].cell
    records: dict[str, dict[str, Any]] = {}

    def optima() -> list[Entry]:
        """Return the entries that the optimum needs, given the records so far."""
        if not reference and optimum != "theory":
            return []
        return optimum_entries(entries, optimum, lambda cell: is_no_optimum(records.get(cell.key)))

    require_memory(
        f"{method} at this size", max(entry.cell.cost.memory for entry in entries + optima())
    )
    records[own.key] = record = compute(own, checkpoint, progress=True).record
    is_own_optimum = (
        optimum == "auto"
        and lookup(method).samples_optimum(own.settings)
        and not is_no_optimum(record)
    )
    if record["status"] == "ok" and not is_own_optimum:
        while missing := [entry.cell for entry in optima() if entry.cell.key not in records]:
            records[missing[0].key] = compute(missing[0], progress=True).record
        entries += optima()
    row = build_rows(
        build_manifest({"optimum": optimum}, entries, curves=False), lambda key, _: records.get(key)
    )[0]
    return {name: row[name] for name in COLUMNS + ARRAYS + ["traceback"] * (row["status"] != "ok")}


def _require_checkpoint(path: Path, cell: Cell) -> None:
    method = lookup(cell.method)
    if not method.is_online(cell.settings):
        raise InputError(
            "--checkpoint is for one pass, with --set online=true. For chains, `bayes-fl sample` has one."
        )
    require_writable(path)
    PassFile.of(path, cell.problem, method.path, cell.settings).require_own()
