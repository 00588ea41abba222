"""The cells that a run needs, beyond its own, for the optimum that its ratios divide by."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, digest
from evaluation.config._cells import Cell, Entry, make_entry
from evaluation.config._sizes import problem_from
from evaluation.methods import lookup
from evaluation.registry import Cost, family_of
from evaluation.suite import instance_with

# What `auto` may spend on one instance, on one core. It is the same on every machine, so that shards agree.
_LIMIT = Cost(seconds=7200.0, memory=8e9)
# One pass holds no data set and is quick, so its optimum must be cheap too.
_LIMIT_BESIDE_A_PASS = Cost(seconds=300.0, memory=2e9)
_UNWEIGHED_LENGTH = (
    4  # `auto` samples only where TAP cannot weigh the states, and chains are then this much longer
)


def optimum_entries(
    entries: list[Entry], optimum: str, gave_no_optimum: Callable[[Cell], bool] = lambda cell: False
) -> list[Entry]:
    """Return the entries to add for each instance's optimum. Refuse an `optimum` that some problem does not have.

    `gave_no_optimum` says whether a cell has run, and has failed or not converged. Under `auto` another method then
    takes its place, so the list can grow as a run goes on.
    """
    instances: dict[str, list[Cell]] = {}
    for entry in entries:
        if lookup(entry.cell.method).predicts:
            instances.setdefault(digest(entry.cell.problem), []).append(entry.cell)

    added = []
    by_problem: dict[str, list[Entry]] = {}
    for cells in instances.values():
        instance = cells[0].problem
        if optimum == "benchmark" and instance_with(instance) is None:
            raise InputError(
                "The optimum `benchmark` is only for the problems and seeds that `bayes-fl tasks` lists."
            )
        if optimum == "sampled" and any(map(_samples_optimum, cells)):
            continue
        if (problem := digest(instance | {"seed": None})) not in by_problem:
            by_problem[problem] = _candidates(problem_from(instance), optimum)
        candidates = [
            entry._replace(cell=replace(entry.cell, problem=instance, for_optimum=True))
            for entry in by_problem[problem]
        ]
        needed = (
            _until_one_serves(candidates, cells, gave_no_optimum)
            if optimum == "auto"
            else candidates
        )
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
    """Yield the candidates that are within reach, up to the first that has given an optimum or may yet give one."""
    has_own_sampler = any(_samples_optimum(cell) and not gave_no_optimum(cell) for cell in cells)
    limit = _limit(cells)
    for entry in candidates:
        cost = entry.cell.cost
        if _samples_optimum(entry.cell):
            cost = cost._replace(seconds=_UNWEIGHED_LENGTH * cost.seconds)
        if cost.seconds > limit.seconds or cost.memory > limit.memory:
            continue
        if has_own_sampler and _samples_optimum(entry.cell):
            return
        yield entry
        if not gave_no_optimum(entry.cell):
            return


def _limit(cells: list[Cell]) -> Cost:
    """Return the most that the optimum of these cells' instance may cost."""
    if all(lookup(cell.method).is_online(cell.settings) for cell in cells):
        return _LIMIT_BESIDE_A_PASS
    return _LIMIT


def _samples_optimum(cell: Cell) -> bool:
    return lookup(cell.method).samples_optimum(cell.settings)
