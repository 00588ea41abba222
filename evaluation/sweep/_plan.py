"""Which cells a run has to compute, in what order, and on how many workers."""

import re
import warnings
from typing import Any, NamedTuple

from bayes_fl.utils import InputError, cores, machine_memory, require_memory, unchanging_code, whole
from evaluation.config import (
    Cell,
    Config,
    Entry,
    Source,
    expand,
    load_config,
    names_preset,
    optimum_entries,
)
from evaluation.store import Defaults, Store


class Plan(NamedTuple):
    config: Config
    entries: list[Entry]  # those for the optimum included
    defaults: Defaults
    cells: list[Cell]  # this shard's, the longest first
    missing: list[Cell]
    jobs: int


@unchanging_code()
def make_plan(
    source: Source, store: Store | None, scale: str | None, jobs: int | None, scheduler: str | None, shard: str | None
) -> Plan:
    """Refuses settings that cannot work, and writes nothing."""
    if scheduler and jobs is not None:
        raise InputError("Give --jobs or --scheduler, not both: a cluster has its own workers.")
    part, parts = _parse_shard(shard)
    config = load_config(source, scale)
    defaults = store.defaults() if store else Defaults()
    if store and defaults != Defaults() and names_preset(source):
        config = _as_begun(config, store)
    entries = expand(config, defaults.default_start)
    entries += optimum_entries(entries, config.optimum or defaults.default_optimum, start=defaults.default_start)
    unique = {entry.cell.key: entry.cell for entry in entries}
    cells = sorted(unique.values(), key=lambda cell: (-cell.cost.seconds, cell.key))[part - 1 :: parts]
    missing = [cell for cell in cells if store is None or not store.is_finished(cell)]
    workers = min(cores() if jobs is None else whole("jobs", jobs, 1, 1024), max(1, len(missing)))
    if missing and jobs is None:
        workers = min(workers, max(1, int(0.8 * machine_memory() / max(cell.cost.memory for cell in missing))))
    return Plan(config, entries, defaults, cells, missing, workers)


def _as_begun(preset: Config, store: Store) -> Config:
    """Presets change between releases, which resuming an earlier one's folder must not have to pay for."""
    stored = store.manifest()["config"]
    if any(stored[key] != getattr(preset, key) for key in ("title", "problem", "seeds")):
        return preset
    if stored["methods"] != preset.methods:
        warnings.warn(
            f"An earlier release began {store.folder}, so it keeps the methods that it had. "
            "For the present preset, use a new folder.",
            stacklevel=5,
        )
    return load_config(stored)


def require_room(plan: Plan) -> None:
    largest = max(plan.missing, key=lambda cell: cell.cost.memory)
    what = f"{largest.method} at n = {largest.problem['n']:,} and d = {largest.problem['d']:,}"
    require_memory(what, largest.cost.memory)
    require_memory(f"Running {what} with {plan.jobs} jobs", largest.cost.memory, plan.jobs)


def _parse_shard(shard: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", "1/1" if shard is None else shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"A shard is I/N with I from 1 to N, as in 3/8, not {shard!r}.")
    return int(found[1]), int(found[2])


def list_cells(plan: Plan) -> dict[str, Any]:
    labels = {entry.cell.key: entry.label for entry in plan.entries}
    missing = {cell.key for cell in plan.missing}
    cells = [
        {"key": cell.key, "label": labels[cell.key], "done": cell.key not in missing}
        | cell.problem
        | cell.cost._asdict()
        for cell in plan.cells
        if not cell.for_optimum
    ]
    times = [cell.cost.seconds for cell in plan.missing]
    return {
        "cells": cells,
        "to_compute": sum(not cell.for_optimum for cell in plan.missing),
        "optima_to_compute": sum(cell.for_optimum for cell in plan.missing),
        "jobs": plan.jobs,
        "seconds": max([sum(times) / plan.jobs, *times]),
    }
