"""Which cells a run has to compute, in what order, and on how many workers."""

import re
from typing import Any, NamedTuple

from bayes_fl import numerics
from bayes_fl.utils import (
    InputError,
    cores,
    digest,
    machine_memory,
    require_memory,
    share_accelerator,
    unchanging_code,
    whole,
)
from evaluation.config import Cell, Config, Entry, Source, expand, load_config, optimum_entries
from evaluation.store import Store


class Plan(NamedTuple):
    config: Config
    entries: list[Entry]  # those for the optimum included
    cells: list[Cell]  # this shard's, the longest first
    missing: list[Cell]  # those of `cells` that are still to be computed
    most_jobs: int | None  # as the user gave it

    @property
    def jobs(self) -> int:
        """The number of workers: by default as many as the cores and the memory allow."""
        if not self.missing:
            return 1
        return min(self.most_jobs or self._jobs_that_fit(), len(self.missing))

    def _jobs_that_fit(self) -> int:
        """Return the most workers that this machine holds. Asking for a GPU's memory starts JAX."""
        memory = min(0.8 * machine_memory(), numerics.accelerator_memory())
        largest = max(cell.cost.memory for cell in self.missing)
        return min(cores(), max(1, int(memory / largest)))


@unchanging_code()
def make_plan(
    source: Source,
    store: Store | None = None,
    scale: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
) -> Plan:
    """Return the plan of a run. It refuses settings that cannot work, and writes nothing."""
    share_accelerator()  # a user's own function is tried out here, which starts JAX
    if scheduler and jobs is not None:
        raise InputError("Give --jobs or --scheduler, not both: a cluster has its own workers.")
    most_jobs = None if jobs is None else whole("jobs", jobs, 1, 1024)
    own_share = _shard_slice(shard)
    config = load_config(source, scale)
    entries = expand(config)
    entries += optimum_entries(entries, config.optimum)
    distinct = {entry.cell.key: entry.cell for entry in entries}
    longest_first = sorted(distinct.values(), key=lambda cell: (-cell.cost.seconds, cell.key))
    cells = longest_first[own_share]
    missing = [cell for cell in cells if store is None or not store.is_finished(cell)]
    plan = Plan(config, entries, cells, missing, most_jobs)
    return with_fallbacks(plan, store) if store else plan


def _shard_slice(shard: str | None) -> slice:
    """Return the places in a list that go to the shard `I/N`: every N-th, from the I-th."""
    if shard is None:
        return slice(None)
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"A shard is I/N with I from 1 to N, as in 3/8, not {shard!r}.")
    return slice(int(found[1]) - 1, None, int(found[2]))


@unchanging_code()
def with_fallbacks(plan: Plan, store: Store) -> Plan:
    """Return the plan with further cells for the instances whose optimum did not converge.

    Such a cell goes to the shard of the one that it stands in for.
    """
    shown = [entry for entry in plan.entries if not entry.cell.for_optimum]
    known = {entry.cell.key for entry in plan.entries}
    wanted = optimum_entries(shown, plan.config.optimum, store.gave_no_optimum)
    added = [entry for entry in wanted if entry.cell.key not in known]
    if not added:
        return plan
    lacking = {digest(cell.problem) for cell in plan.cells if store.gave_no_optimum(cell)}
    cells = [entry.cell for entry in added if digest(entry.cell.problem) in lacking]
    return plan._replace(
        entries=plan.entries + added,
        cells=plan.cells + cells,
        missing=plan.missing + [cell for cell in cells if not store.is_finished(cell)],
    )


def require_room(plan: Plan) -> None:
    """Refuse a plan whose largest cell does not fit in memory, alone or on every worker at once."""
    largest = max(plan.missing, key=lambda cell: cell.cost.memory)
    what = f"{largest.method} at n = {largest.problem['n']:,} and d = {largest.problem['d']:,}"
    require_memory(what, largest.cost.memory)
    require_memory(f"Running {what} with {plan.jobs} jobs", largest.cost.memory, plan.jobs)


def list_cells(plan: Plan) -> dict[str, Any]:
    """Return what a dry run shows: each cell with its cost, and the time for the missing ones."""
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
