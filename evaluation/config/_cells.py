"""A config's grid as cells: one method, with its settings, on one instance."""

import math
import numbers
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.model import weight_count
from bayes_fl.posterior import sampling_memory
from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, current_code, digest, modules_named, plain
from evaluation.config._config import MAX_CELLS, Config, seed_list
from evaluation.config._sizes import make_problem, overridden
from evaluation.methods import lookup, method_name, spell_settings
from evaluation.registry import Cost, Settings, family_of, registry

_TEACHER_BYTES = 24.0  # for each of a deep teacher's weights, while they are drawn
_WORKER_BYTES = 7e8  # Python with its libraries loaded


@dataclass(frozen=True)
class Cell:
    """Plain JSON values, and everything that the result depends on."""

    problem: dict[str, Any]
    method: str
    settings: dict[str, Any]
    code: str = ""  # a hash of the file of a user's estimator
    # Hashes of all the user's code that the result depends on. A record with others is out of date.
    sources: dict[str, str] = field(default_factory=dict)
    for_optimum: bool = False  # it has no row, and serves only to give ratios
    revision: int = 1  # of its method. A record of an earlier one is outdated.

    @cached_property
    def key(self) -> str:
        return digest([self.problem, self.method, self.settings, *filter(None, [self.code])])

    @cached_property
    def cost(self) -> Cost:
        d, k, n = (self.problem[size] for size in "dkn")
        seconds, memory = lookup(self.method).cost(d, k, n, self.settings)
        if inner := self.problem.get("inner"):
            weights = weight_count(d, inner, k)
            memory += _TEACHER_BYTES * weights
            if self.settings.get("start"):  # a sampler has all of the teacher's layers
                seconds *= weights / (d * k)
                memory = max(memory, sampling_memory(d, k, n, self.settings, inner))
        return Cost(seconds, _WORKER_BYTES + memory)


class Entry(NamedTuple):
    """A row of the table. Rows that differ only in name, such as widths `k_c` and 22, share a cell."""

    cell: Cell
    label: str
    series: str  # the label without the width
    width_rule: str  # `k_c`, `k`, or empty for a width given as a number


def sources_of(problem: AnyProblem, method: str, settings: Settings) -> dict[str, str]:
    family, path = family_of(vars(problem)), lookup(method).path
    modules = modules_named([path, settings, registry().scores]) | {
        family.problem.__module__,
        type(family).__module__,
    }
    # A registered name can be pointed at another class of the same file.
    others = {
        "the class": current_code(modules_named(path)) and path,
        "the function": family.function_values(problem),
    }
    return current_code(modules) | {name: str(value) for name, value in others.items() if value}


def load_current_code(named: Any) -> None:
    """Make the files on disk the code for every `package.module:name` in these values, and for users' plugins."""
    current_code(modules_named(named) | registry().modules)
    if not registry().modules <= set(sys.modules):
        registry.cache_clear()


class _Method(NamedTuple):
    name: str
    label: str | None
    grid: dict[str, Any]
    problem: dict[str, Any]
    seeds: list[int]


def expand(config: Config) -> list[Entry]:
    named = [config.problem, config.methods]
    if "__main__" in modules_named(named) and not current_code(["__main__"]):
        raise InputError(
            "Workers cannot reach code that was typed at a prompt or in a notebook. "
            "Put it in a file such as mine.py, and write mine:NAME in place of __main__:NAME."
        )
    load_current_code(named)
    methods = [_method(given, config) for given in config.methods]
    count = sum(
        _size(method.problem) * len(method.seeds) * _size(method.grid) for method in methods
    )
    if count > MAX_CELLS:
        raise InputError(f"The grid has {count:,} cells, and a run is limited to {MAX_CELLS:,}.")
    by_problem: dict[str, tuple[AnyProblem, list[_Method]]] = {}
    built: dict[
        str, tuple[str, AnyProblem]
    ] = {}  # so that a readout file is read once, whatever the methods
    for method in methods:
        for point in _grid(method.problem):
            if own := [key for key, value in point.items() if callable(value)]:
                raise InputError(
                    f'In a config, name your {own[0]} as "package.module:function", so that workers find it.'
                )
            if (text := repr(plain(point))) not in built:
                problem = make_problem(point)
                built[text] = digest(problem.settings()), problem
            key, problem = built[text]
            by_problem.setdefault(key, (problem, []))[1].append(method)

    entries: dict[tuple[str, str], Entry] = {}
    for problem, applied in by_problem.values():
        shared = problem.settings()
        labelled: dict[str, str] = {}
        for name, label, grid, _, seeds in applied:
            for settings in _grid(grid):
                varied = [key for key in grid if label is None or len(_values(key, grid[key])) > 1]
                entry = make_entry(problem, name, settings, label, varied)
                if labelled.setdefault(entry.label, entry.cell.key) != entry.cell.key:
                    raise InputError(f"Two different methods have the label {entry.label!r}.")
                for seed in seeds:
                    cell = replace(entry.cell, problem=shared | {"seed": seed})
                    entries[entry.label, cell.key] = entry._replace(cell=cell)
    return list(entries.values())


def make_entry(
    problem: AnyProblem,
    method: str,
    settings: dict[str, Any],
    label: str | None = None,
    shown: list[str] | None = None,
) -> Entry:
    """The label is followed by the `shown` settings, by default all."""
    resolved = lookup(method).resolve(settings, problem)
    width = settings.get("width")
    rule = width.strip().lower().replace("-", "_") if isinstance(width, str) else ""

    def name(keys: list[str]) -> str:
        parts = [
            f"{key}={rule if key == 'width' and rule else resolved.get(key, settings[key])}"
            for key in keys
        ]
        return " ".join([label or method.rpartition(":")[2], *parts])

    keys = sorted(settings if shown is None else shown)
    cell = Cell(
        problem=problem.settings(),
        method=method,
        settings=resolved,
        code=lookup(method).code(),
        sources=sources_of(problem, method, resolved),
        revision=lookup(method).revision,
    )
    return Entry(cell, name(keys), name([key for key in keys if key != "width"]), rule)


def _method(given: dict[str, Any], config: Config) -> _Method:
    own = {
        key.lower(): value
        for key, value in given.items()
        if key.lower() in ("name", "label", "problem", "seeds")
    }
    if "name" not in own:
        raise InputError(
            f'Each [[methods]] table needs a name, as in name = "adam". One has only {list(given)}.'
        )
    name, label = method_name(own["name"]), own.get("label")
    if not isinstance(label, str | None):
        raise InputError(f"A label must be text, not {label!r}.")
    if misplaced := [
        key
        for key in given
        if key.lower() in ("figures", "title", "description", "optimum") and ":" not in name
    ]:
        raise InputError(
            f"{misplaced[0]} is under [[methods]]. Top-level keys go above the first table."
        )
    grid = spell_settings(
        lookup(name), {key: value for key, value in given.items() if key.lower() not in own}
    )
    return _Method(
        name,
        label,
        _with_one_depth(grid) if lookup(name).path.startswith("baselines:") else grid,
        _with_one_depth(overridden(config.problem, own.get("problem", {}))),
        seed_list(own.get("seeds", config.seeds)),
    )


def _with_one_depth(grid: dict[str, Any]) -> dict[str, Any]:
    """A list of widths is one value of `inner`, and only a list of such lists is a grid."""
    widths = grid.get("inner")
    is_one = isinstance(widths, list) and all(isinstance(width, numbers.Real) for width in widths)
    return grid | {"inner": [widths]} if is_one else grid


def _values(key: str, value: Any) -> list[Any]:
    """The values that a key takes in the grid. A list of readouts, eigenvalues or things to tell is one value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not isinstance(value, list | range):
        return [value]
    if not value:
        raise InputError(f"{key} is an empty list.")
    is_one = isinstance(
        value[0],
        numbers.Real if key in ("readout", "readouts", "inputs") else str if key == "tell" else (),
    )
    return [value] if is_one else list(value)


def _size(grid: dict[str, Any]) -> int:
    return math.prod(len(_values(key, value)) for key, value in grid.items())


def _grid(grid: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for values in product(*(_values(key, value) for key, value in grid.items())):
        yield dict(zip(grid, values, strict=True))
