"""The cells that a run needs, beyond its own, for the optimum that its ratios divide by."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, digest
from evaluation.config._cells import Cell, Entry, make_entry
from evaluation.config._sizes import problem_from
from evaluation.methods import UNWEIGHED_LENGTH, lookup
from evaluation.registry import Cost, family_of, registry

# What `auto` may spend on one instance. It is the same on every machine, so that shards agree.
_LIMIT = Cost(seconds=7200.0, memory=8e9)
# One pass holds no data set and is quick, so its optimum must be cheap too.
_LIMIT_BESIDE_A_PASS = Cost(seconds=300.0, memory=2e9)


def optimum_entries(
    entries: list[Entry], optimum: str, gave_no_optimum: Callable[[Cell], bool] = lambda cell: False
) -> list[Entry]:
    """Return the entries to add for each instance's optimum. Refuse one that a problem lacks.

    `gave_no_optimum` says whether a cell has run, and has failed or not converged. Under `auto`
    another method then takes its place, so the list can grow as a run goes on.
    """
    by_instance = defaultdict(list)
    for entry in entries:
        if lookup(entry.cell.method).predicts:
            by_instance[digest(entry.cell.problem)].append(entry.cell)

    added = []
    candidates: dict[str, list[Entry]] = {}  # the same for all seeds of a problem
    for cells in by_instance.values():
        instance = cells[0].problem
        if optimum == "benchmark" and registry().solved_instance(instance) is None:
            raise InputError(
                "The optimum `benchmark` is only for the problems and seeds that "
                "`bayes-fl tasks` lists."
            )
        if optimum == "sampled" and any(map(_samples_optimum, cells)):
            continue
        problem_key = digest(instance | {"seed": None})
        if problem_key not in candidates:
            candidates[problem_key] = _candidates(problem_from(instance), optimum)
        needed = [
            entry._replace(cell=replace(entry.cell, problem=instance, for_optimum=True))
            for entry in candidates[problem_key]
        ]
        if optimum == "auto":
            needed = list(_until_one_serves(needed, cells, gave_no_optimum))
        own_keys = {cell.key for cell in cells}
        added += [entry for entry in needed if entry.cell.key not in own_keys]
    return added


def _candidates(problem: AnyProblem, optimum: str) -> list[Entry]:
    """Return an entry for each method that could give this optimum, the quickest first."""
    family = family_of(vars(problem))
    if optimum == "theory" and family.theory(problem) is None:
        raise InputError(
            "The optimum `theory` was asked for, but a problem has none. Use `auto` or `sampled`."
        )
    methods = {"auto": family.optimum_methods(problem), "tap": ["tap"], "sampled": ["mclmc"]}
    try:
        return [make_entry(problem, method, {}) for method in methods.get(optimum, [])]
    except InputError as error:
        raise InputError(f"The optimum `{optimum}` cannot be computed. {error}") from None


def _until_one_serves(
    candidates: list[Entry], cells: list[Cell], gave_no_optimum: Callable[[Cell], bool]
) -> Iterator[Entry]:
    """Yield the affordable candidates, up to the first that has given an optimum or yet may."""
    has_own_sampler = any(_samples_optimum(cell) and not gave_no_optimum(cell) for cell in cells)
    are_passes = all(lookup(cell.method).is_online(cell.settings) for cell in cells)
    limit = _LIMIT_BESIDE_A_PASS if are_passes else _LIMIT
    for entry in candidates:
        cost = entry.cell.cost
        if cost.seconds > limit.seconds or cost.memory > limit.memory:
            continue
        if has_own_sampler and _samples_optimum(entry.cell):
            return
        yield entry
        if not gave_no_optimum(entry.cell):
            return
        # A sampler's cost counts on TAP's weights, and those have now failed.
        limit = limit._replace(seconds=limit.seconds / UNWEIGHED_LENGTH)


def _samples_optimum(cell: Cell) -> bool:
    return lookup(cell.method).samples_optimum(cell.settings)
