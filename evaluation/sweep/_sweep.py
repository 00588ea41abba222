"""Running a config: compute the cells that are missing, store them, and report."""

import sys
import time
from collections.abc import Generator
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_fl.utils import progress_bar
from evaluation.config import Cell, Source
from evaluation.store import Outcome, Store
from evaluation.sweep._dask import execute_on_dask
from evaluation.sweep._local import execute_locally
from evaluation.sweep._manifest import build_manifest
from evaluation.sweep._plan import Plan, make_plan, require_room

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
    """
    from evaluation.report import write_report
    from evaluation.store import load_results

    store = Store(out)
    execute(make_plan(config, store, scale, jobs, scheduler, shard), store, scheduler, progress)
    write_report(out)
    return load_results(out)


def execute(plan: Plan, store: Store, scheduler: str | None, progress: bool) -> int:
    """Compute and store the missing cells. Returns how many failed or could not be stored."""
    if plan.missing and not scheduler:
        require_room(plan)
    store.write_manifest(build_manifest(plan.config.model_dump(), plan.entries))
    if not plan.missing:
        return 0
    outcomes: Generator[tuple[Cell, Outcome], None, None] = (
        execute_on_dask(plan.missing, scheduler)
        if scheduler
        else execute_locally(plan.missing, plan.jobs, store.checkpoint_path)
    )
    began, total = time.monotonic(), sum(cell.cost.seconds for cell in plan.missing)
    done, spent = len(plan.cells) - len(plan.missing), 0.0
    failed: set[str] = set()
    unsaved: list[tuple[Cell, Outcome]] = []
    with closing(outcomes), progress_bar("cells", progress) as report:
        report(0, f"{done}/{len(plan.cells)} done")
        for cell, outcome in outcomes:
            if not _try_saving(store, cell, outcome):
                unsaved.append((cell, outcome))
            if outcome.record["status"] != "ok":
                failed.add(cell.key)
            done, spent = done + 1, spent + cell.cost.seconds
            left = timedelta(seconds=round((time.monotonic() - began) * max(0, total - spent) / spent))
            report(spent / total, f"{done}/{len(plan.cells)} done, {len(failed)} failed, about {left} left")
    # Space may have been freed meanwhile.
    return len(failed | {cell.key for cell, outcome in unsaved if not _try_saving(store, cell, outcome)})


def _try_saving(store: Store, cell: Cell, outcome: Outcome) -> bool:
    try:
        store.save(cell, outcome)
    except OSError as error:
        print(f"Cannot store cell {cell.key} ({cell.method}): {error}", file=sys.stderr)
        return False
    return True
