"""Running a config into a folder, or one method into a row of the same table."""

import json
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import (
    InputError,
    progress_bar,
    require_memory,
    require_writable,
    shows_progress,
    terminating_as_ctrl_c,
)
from evaluation.config import Cell, Entry, Source, make_entry, optimum_entries
from evaluation.methods import PassFile, lookup, method_name, share_of_pass, spell_settings
from evaluation.registry import Settings
from evaluation.store import ARRAYS, COLUMNS, Outcome, Store, build_rows, is_no_optimum
from evaluation.sweep._compute import compute
from evaluation.sweep._manifest import build_manifest
from evaluation.sweep._plan import Plan, make_plan, require_room, with_fallbacks
from evaluation.sweep._workers import execute_locally, execute_on_dask

if TYPE_CHECKING:
    import pandas as pd


def run(
    config: Source,
    out: str | Path,
    *,
    scale: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool | None = None,
) -> "pd.DataFrame":
    """Compute the cells that `out` lacks, write its table and report, and return the table.

    A cell that fails does not raise: see the `status` column. Workers are spawned, so a script must
    call this under `if __name__ == "__main__":`.

    Args:
        config: A preset's name, a TOML file, or a dict of the same shape.
        out: The run's folder. Running again resumes it.
        scale: The name of a `[scale.NAME]` table to apply, such as `paper`.
        jobs: Worker processes; by default as many as the cores and the memory allow.
        scheduler: The address of a Dask scheduler to use instead.
        shard: `I/N` computes only the I-th of N parts, counting from 1.
        progress: Whether to show progress. By default it is shown in a terminal or a notebook.
    """
    from evaluation.store import load_results

    progress = shows_progress(progress)
    store = Store(out)
    plan = make_plan(config, store, scale, jobs, scheduler, shard)
    complete(plan, store, scheduler, progress)
    table = load_results(out)
    require_own_folder(plan, store)  # last, so that it vouches for the table too
    return table


def complete(plan: Plan, store: Store, scheduler: str | None, progress: bool) -> None:
    """Execute the plan, warn of cells that could not be stored, and write the report."""
    from evaluation.report import write_report

    if unstored := execute(plan, store, scheduler, progress).unstored:
        warnings.warn(unstored, stacklevel=3)
    write_report(store.folder)


def require_own_folder(plan: Plan, store: Store) -> None:
    """Refuse a folder in which another config has been started since this plan was."""
    if json.dumps(store.manifest()["config"]) != json.dumps(plan.config.model_dump(), default=str):
        raise InputError(
            f"Another config was started in {store.folder} meanwhile, and the report there is of "
            "that one. This run's cells are stored: run it again for its own report."
        )


class Executed(NamedTuple):
    failed: int  # the number of cells
    unstored: str  # what could not be stored, and why; empty if all was


def execute(plan: Plan, store: Store, scheduler: str | None, progress: bool) -> Executed:
    """Compute and store the missing cells, and then any that stand in for a failed optimum."""
    first = _execute_round(plan, store, scheduler, progress)
    further = with_fallbacks(plan._replace(missing=[]), store)
    if first.unstored or len(further.entries) == len(plan.entries):
        return first
    require_own_folder(plan, store)
    rest = execute(further, store, scheduler, progress)
    return Executed(failed=first.failed + rest.failed, unstored=rest.unstored)


def _execute_round(plan: Plan, store: Store, scheduler: str | None, progress: bool) -> Executed:
    if plan.missing and not scheduler:
        require_room(plan)
    has_figures = plan.config.figures != []
    store.begin(build_manifest(plan.config.model_dump(), plan.entries, curves=has_figures))
    if not plan.missing:
        return Executed(failed=0, unstored="")

    unsaved: list[tuple[Cell, Outcome]] = []
    try:
        with terminating_as_ctrl_c(), progress_bar("cells", progress) as report:
            tally = _Tally(plan, store, report)
            if scheduler:
                outcomes = execute_on_dask(plan.missing, scheduler)
            else:
                checkpoint_of = store.checkpoint_path
                outcomes = execute_locally(plan.missing, plan.jobs, checkpoint_of, tally.watch)
            with closing(outcomes):
                for cell, outcome in outcomes:
                    _warn_of_lost_optimum(cell, outcome)
                    unsaved.append((cell, outcome))  # first, in case of an interruption
                    if _try_to_save(store, cell, outcome) is None:
                        unsaved.pop()
                    tally.count(cell, outcome, len(unsaved))
    finally:  # space may have been freed meanwhile
        attempts = [_try_to_save(store, cell, outcome) for cell, outcome in unsaved]

    errors = [error for error in attempts if error]
    if not errors:
        return Executed(tally.failed, unstored="")
    others = f" {len(errors) - 1} more could not be stored." if len(errors) > 1 else ""
    unstored = f"{errors[0]}.{others} Stored cells are safe, and running again resumes."
    return Executed(tally.failed, unstored)


def _try_to_save(store: Store, cell: Cell, outcome: Outcome) -> str | None:
    """Store the outcome. Return why that failed, or None if it did not."""
    try:
        store.save(cell, outcome)
    except OSError as error:
        return f"Cannot store cell {cell.key} ({cell.method}) in {store.folder}: {error.strerror}"
    return None


def _warn_of_lost_optimum(cell: Cell, outcome: Outcome) -> None:
    """Warn if a cell for the optimum has failed, since it has no row to say so."""
    if cell.for_optimum and outcome.record["status"] != "ok":
        where = f"n = {cell.problem['n']}, seed {cell.problem['seed']}"
        warnings.warn(
            f"The optimum by {cell.method} at {where} failed: {outcome.record['message']}",
            stacklevel=4,
        )


class _Tally:
    """What a run's progress bar says. Cells are weighed by their estimated seconds."""

    def __init__(self, plan: Plan, store: Store, report: Callable[[float, str], None]) -> None:
        self.failed = 0
        self._store = store
        self._report = report
        self._began = time.monotonic()
        self._cells = len(plan.cells)
        self._done = len(plan.cells) - len(plan.missing)
        self._total = sum(cell.cost.seconds for cell in plan.missing)
        self._spent = 0.0
        self._status = f"{self._done}/{self._cells} done"
        report(0, self._status)

    def count(self, cell: Cell, outcome: Outcome, unsaved: int) -> None:
        """Move the bar for a cell that has finished."""
        self._done += 1
        self._spent += cell.cost.seconds
        self.failed += outcome.record["status"] != "ok"
        elapsed = time.monotonic() - self._began
        left = timedelta(seconds=round(elapsed * max(0, self._total - self._spent) / self._spent))
        held = f", {unsaved} waiting for disk space" if unsaved else ""
        self._status = (
            f"{self._done}/{self._cells} done, {self.failed} failed{held}, about {left} left"
        )
        self._report(self._spent / self._total, self._status)

    def watch(self, running: list[Cell]) -> None:
        """Move the bar for the long passes among these cells, by their checkpoints."""
        spent = self._spent
        passes = []
        for cell in running:
            if share := share_of_pass(self._store.checkpoint_path(cell)):
                spent += share * cell.cost.seconds
                passes.append(f"{share:.0%}")
        if passes:
            status = f"{self._status}; one pass at {', '.join(passes[:4])}"
            self._report(spent / self._total, status)


def fit_one(
    problem: AnyProblem,
    method: str,
    settings: Settings,
    optimum: str,
    reference: bool,
    checkpoint: Path | None = None,
) -> dict[str, Any]:
    """Return the row that a sweep would give one method on one problem, and store nothing.

    Without `reference`, no cell is computed for the optimum.
    """
    method = method_name(method)
    if not lookup(method).predicts:
        raise InputError(
            f"{method} fits no predictor. "
            "Use it in a config, or see `bayes-fl theory` and `bayes-fl width`."
        )
    entry = make_entry(problem, method, spell_settings(lookup(method), settings))
    if checkpoint:
        _require_checkpoint(checkpoint, entry.cell)
    if not reference and optimum in ("tap", "sampled"):
        raise InputError(
            f"--optimum {optimum} needs the computation that --no-reference turns off."
        )
    records: dict[str, dict[str, Any]] = {}

    def optima() -> list[Entry]:
        """Return the entries that the optimum needs, given the records so far."""
        if not reference and optimum != "theory":
            return []
        return optimum_entries([entry], optimum, lambda cell: is_no_optimum(records.get(cell.key)))

    memory = max(one.cell.cost.memory for one in [entry, *optima()])
    require_memory(f"{method} at this size", memory)
    record = compute(entry.cell, checkpoint, progress=True).record
    records[entry.cell.key] = record

    entries = [entry]
    is_sampler = lookup(method).samples_optimum(entry.cell.settings)
    is_own_optimum = optimum == "auto" and is_sampler and not is_no_optimum(record)
    if record["status"] == "ok" and not is_own_optimum:
        while missing := [one.cell for one in optima() if one.cell.key not in records]:
            records[missing[0].key] = compute(missing[0], progress=True).record
        entries += optima()

    manifest = build_manifest({"optimum": optimum}, entries, curves=False)
    row = build_rows(manifest, lambda key, _: records.get(key))[0]
    names = COLUMNS + ARRAYS + ([] if row.status == "ok" else ["traceback"])
    return {name: getattr(row, name) for name in names}


def _require_checkpoint(path: Path, cell: Cell) -> None:
    """Refuse a checkpoint that the cell cannot use, or that would be written over another file."""
    method = lookup(cell.method)
    if not method.is_online(cell.settings):
        raise InputError(
            "--checkpoint is for one pass, with --set online=true. "
            "For chains, `bayes-fl sample` has one."
        )
    require_writable(path)
    PassFile.of(path, cell.problem, method.path, cell.settings).require_own()
