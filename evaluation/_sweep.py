"""Running a config: plan the cells, compute those that are missing, store them, and report."""

import re
import sys
import time
from collections.abc import Generator
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bayes_fl._checks import InputError, whole
from bayes_fl._machine import cores, machine_memory, require_memory
from bayes_fl._progress import progress_bar
from evaluation._cells import Cell, Entry, expand
from evaluation._compute import Outcome
from evaluation._config import Config, Source, load_config
from evaluation._cost import estimate
from evaluation._executors import _dask, _local
from evaluation._manifest import build_manifest
from evaluation._store import Store

if TYPE_CHECKING:
    import pandas as pd


class Plan(NamedTuple):
    config: Config
    entries: list[Entry]
    cells: list[Cell]  # this shard's, the longest first
    missing: list[Cell]
    jobs: int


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
    from evaluation._report import write_report
    from evaluation._table import load_results

    store = Store(out)
    execute(make_plan(config, store, scale, jobs, scheduler, shard), store, scheduler, progress)
    write_report(out)
    return load_results(out)


def make_plan(
    source: Source,
    store: Store | None,
    scale: str | None,
    jobs: int | None,
    scheduler: str | None,
    shard: str | None,
) -> Plan:
    """Refuses settings that cannot work, and writes nothing."""
    if scheduler and jobs is not None:
        raise InputError("Give --jobs or --scheduler, not both: a cluster has its own workers.")
    part, parts = _parse_shard(shard)
    config = load_config(source, scale)
    entries = expand(config)
    unique = {entry.cell.key: entry.cell for entry in entries}
    cells = sorted(unique.values(), key=lambda cell: (-estimate(cell).seconds, cell.key))[part - 1 :: parts]
    missing = [cell for cell in cells if store is None or not store.is_finished(cell.key)]
    workers = min(cores() if jobs is None else whole("jobs", jobs, 1, 1024), max(1, len(missing)))
    if missing and jobs is None:
        workers = min(workers, max(1, int(0.8 * machine_memory() / max(estimate(cell).memory for cell in missing))))
    return Plan(config, entries, cells, missing, workers)


def _require_room(plan: Plan) -> None:
    largest = max(plan.missing, key=lambda cell: estimate(cell).memory)
    what = f"{largest.method} at n = {largest.problem['n']:,} and d = {largest.problem['d']:,}"
    require_memory(what, estimate(largest).memory)
    require_memory(f"Running {what} with {plan.jobs} jobs", plan.jobs * estimate(largest).memory)


def _parse_shard(shard: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", "1/1" if shard is None else shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"A shard is I/N with I from 1 to N, as in 3/8, not {shard!r}.")
    return int(found[1]), int(found[2])


def execute(plan: Plan, store: Store, scheduler: str | None, progress: bool) -> int:
    """Compute and store the missing cells. Returns how many failed or could not be stored."""
    if plan.missing and not scheduler:
        _require_room(plan)
    store.write_manifest(build_manifest(plan.config.model_dump(), plan.entries))
    if not plan.missing:
        return 0
    outcomes: Generator[tuple[Cell, Outcome], None, None] = (
        _dask.execute(plan.missing, scheduler)
        if scheduler
        else _local.execute(plan.missing, plan.jobs, store.checkpoint_path)
    )
    began, total = time.monotonic(), sum(estimate(cell).seconds for cell in plan.missing)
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
            done, spent = done + 1, spent + estimate(cell).seconds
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
