"""Running a config: compute the cells that are missing, store them, and report."""

import json
import warnings
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bayes_fl.utils import InputError, progress_bar, terminating_as_ctrl_c
from evaluation.config import Cell, Source
from evaluation.store import Outcome, Store
from evaluation.sweep._dask import execute_on_dask
from evaluation.sweep._manifest import build_manifest
from evaluation.sweep._plan import Plan, make_plan, require_room, with_fallbacks
from evaluation.sweep._tally import Tally
from evaluation.sweep._workers import execute_locally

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
    progress: bool = False,
) -> "pd.DataFrame":
    """Compute the cells that `out` lacks, write its table and report, and return the table.

    A cell that fails does not raise: see the `status` column. Workers are spawned, so a script must call
    this under `if __name__ == "__main__":`.

    Args:
        config: A preset's name, a TOML file, or a dict of the same shape.
        scale: The name of a `[scale.NAME]` table to apply, such as `paper`.
        jobs: Worker processes; by default as many as the cores and the memory allow.
        scheduler: The address of a Dask scheduler to use instead.
        shard: `I/N` computes only the I-th of N parts, counting from 1.
        progress: Show a progress bar on standard error.
    """
    from evaluation.report import write_report
    from evaluation.store import load_results

    store = Store(out)
    plan = make_plan(config, store, scale, jobs, scheduler, shard)
    if unstored := execute(plan, store, scheduler, progress).unstored:
        warnings.warn(unstored, stacklevel=2)
    write_report(out)
    table = load_results(out)
    require_own_folder(plan, store)
    return table


class Executed(NamedTuple):
    failed: int
    unstored: str  # what could not be stored, and why; empty if all was


def execute(plan: Plan, store: Store, scheduler: str | None, progress: bool) -> Executed:
    """Compute and store the missing cells, and then those that stand in for an optimum which did not converge."""
    first = _execute_round(plan, store, scheduler, progress)
    further = with_fallbacks(plan._replace(missing=[]), store)
    if first.unstored or len(further.entries) == len(plan.entries):
        return first
    require_own_folder(plan, store)
    rest = execute(further, store, scheduler, progress)
    return Executed(first.failed + rest.failed, rest.unstored)


def _execute_round(plan: Plan, store: Store, scheduler: str | None, progress: bool) -> Executed:
    if plan.missing and not scheduler:
        require_room(plan)
    store.begin(build_manifest(plan.config.model_dump(), plan.entries))
    if not plan.missing:
        return Executed(0, "")
    unsaved: list[tuple[Cell, Outcome]] = []
    try:
        with terminating_as_ctrl_c(), progress_bar("cells", progress) as report:
            tally = Tally(plan, store, report)
            outcomes = (
                execute_on_dask(plan.missing, scheduler)
                if scheduler
                else execute_locally(plan.missing, plan.jobs, store.checkpoint_path, tally.watch)
            )
            with closing(outcomes):
                for cell, outcome in outcomes:
                    _warn_of_lost_optimum(cell, outcome)
                    unsaved.append((cell, outcome))  # first, in case of an interruption
                    if not _save(store, cell, outcome):
                        unsaved.pop()
                    tally.count(cell, outcome, len(unsaved))
    finally:  # space may have been freed meanwhile
        errors = [error for cell, outcome in unsaved if (error := _save(store, cell, outcome))]
    others = f" {len(errors) - 1} more could not be stored." if len(errors) > 1 else ""
    return Executed(
        tally.failed,
        f"{errors[0]}.{others} Stored cells are safe, and running again resumes." if errors else "",
    )


def _warn_of_lost_optimum(cell: Cell, outcome: Outcome) -> None:
    """It has no row to say so."""
    if cell.for_optimum and outcome.record["status"] != "ok":
        where = f"n = {cell.problem['n']}, seed {cell.problem['seed']}"
        warnings.warn(
            f"The optimum by {cell.method} at {where} failed: {outcome.record['message']}",
            stacklevel=4,
        )


def require_own_folder(plan: Plan, store: Store) -> None:
    if json.dumps(store.manifest()["config"]) != json.dumps(plan.config.model_dump(), default=str):
        raise InputError(
            f"Another config was started in {store.folder} meanwhile, and the report there is of that one. "
            "This run's cells are stored: run it again for its own report."
        )


def _save(store: Store, cell: Cell, outcome: Outcome) -> str:
    """Empty, or why it failed."""
    try:
        store.save(cell, outcome)
    except OSError as error:
        return f"Cannot store cell {cell.key} ({cell.method}) in {store.folder}: {error.strerror}"
    return ""
