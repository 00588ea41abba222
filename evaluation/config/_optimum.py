"""The cells that a run needs, beyond its own, for the optimum that its ratios divide by."""

from dataclasses import replace

from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, digest
from evaluation.config._cells import Cell, Entry, make_entry
from evaluation.config._sizes import problem_from
from evaluation.methods import lookup
from evaluation.registry import family_of
from evaluation.suite import instance_with

FIRST_RELEASE = "0.1"  # the rule of that release: the theory without the linear part, else a sampler of the config's


def optimum_entries(entries: list[Entry], optimum: str, sampling: bool = False, start: str = "both") -> list[Entry]:
    """At most one for each instance. Refuses an `optimum` that some problem does not have."""
    instances: dict[str, list[Cell]] = {}
    for cell in (entry.cell for entry in entries if optimum != FIRST_RELEASE and lookup(entry.cell.method).predicts):
        instances.setdefault(digest(cell.problem), []).append(cell)
    added, by_problem = [], {}
    for cells in instances.values():
        if optimum == "benchmark" and instance_with(cells[0].problem) is None:
            raise InputError("The optimum `benchmark` is only for the problems and seeds that `bayes-fl tasks` lists.")
        is_sampled = any(lookup(cell.method).samples_optimum(cell.settings) for cell in cells)
        if optimum == "auto" and all(lookup(cell.method).is_online(cell.settings) for cell in cells):
            continue
        key = digest(cells[0].problem | {"seed": None}), is_sampled
        if key not in by_problem:
            by_problem[key] = _entry(problem_from(cells[0].problem), optimum, is_sampled, sampling, start)
        if entry := by_problem[key]:
            cell = replace(entry.cell, problem=cells[0].problem)
            if cell.key not in {other.key for other in cells}:
                added.append(entry._replace(cell=replace(cell, for_optimum=True)))
    return added


def _entry(problem: AnyProblem, optimum: str, is_sampled: bool, sampling: bool, start: str) -> Entry | None:
    family = family_of(vars(problem))
    if optimum == "theory" and family.theory(problem) is None:
        raise InputError("The optimum `theory` was asked for, but a problem has none. Use `auto` or `sampled`.")
    if optimum == "auto":
        method = family.optimum_method(problem, sampling and not is_sampled)
    else:
        method = {"tap": "tap", "sampled": None if is_sampled else "mclmc"}.get(optimum)
    try:
        return make_entry(problem, method, {}, default_start=start) if method else None
    except InputError as error:
        raise InputError(f"The optimum `{optimum}` cannot be computed. {error}") from None
