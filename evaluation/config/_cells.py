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

from bayes_fl.likelihood import Likelihood
from bayes_fl.model import Architecture, weight_count
from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, current_code, digest, modules_named, plain
from evaluation.config._config import MAX_CELLS, Config, seed_list
from evaluation.config._sizes import make_problem, overridden
from evaluation.methods import lookup, method_name, spell_settings
from evaluation.registry import Cost, Settings, family_of, registry

# The keys of a [[methods]] table that are not the method's settings.
METHOD_KEYS = ("name", "label", "problem", "seeds")
_TOP_LEVEL_KEYS = ("figures", "title", "description", "optimum")
# Under these keys, a list with items of this type is one value. Only a list of lists is a grid.
_LIST_VALUES = {
    "readout": numbers.Real,
    "readouts": numbers.Real,
    "inputs": numbers.Real,
    "tell": str,
}
_TEACHER_BYTES = 24.0  # for each of a deep teacher's weights, while they are drawn
_WORKER_BYTES = 7e8  # Python with its libraries loaded


@dataclass(frozen=True)
class Cell:
    """One computation, as plain JSON values that hold everything which its result depends on.

    Attributes:
        problem: What the problem's `settings()` returns, the seed included.
        method: A registered name, or the path of a user's class.
        settings: The method's, as its `resolve` returns them.
        code: A hash of the file of a user's estimator.
        sources: Hashes of all the user's code that it runs. A record with others is out of date.
        for_optimum: Whether it has no row, and serves only to give ratios.
        revision: That of its method. A record of an earlier one is outdated.
    """

    problem: Settings
    method: str
    settings: Settings
    code: str = ""
    sources: dict[str, str] = field(default_factory=dict)
    for_optimum: bool = False
    revision: int = 1

    @cached_property
    def key(self) -> str:
        """The name under which its result is stored."""
        code = [self.code] if self.code else []
        return digest([self.problem, self.method, self.settings, *code])

    @cached_property
    def cost(self) -> Cost:
        """The method's rough cost, with the memory of the worker and of a deep teacher."""
        seconds, memory = lookup(self.method).cost(self.problem, self.settings)
        if inner := self.problem.get("inner"):
            memory += _TEACHER_BYTES * weight_count(self.problem["d"], inner, self.problem["k"])
        return Cost(seconds, _WORKER_BYTES + memory)


class Entry(NamedTuple):
    """A row of the table. Rows that differ only in name, such as widths `k` and 5, share a cell."""

    cell: Cell
    label: str
    series: str  # the label without the width
    width_rule: str  # `k_c`, `k`, or empty for a width given as a number


class _MethodGrid(NamedTuple):
    """One [[methods]] table, with the grids of settings and of problems that it spans."""

    name: str
    label: str | None
    settings: Settings
    problem: Settings
    seeds: list[int]


def expand(config: Config) -> list[Entry]:
    """Return an entry for each method, setting, problem and seed, those of a problem together."""
    named = [config.problem, config.methods]
    if "__main__" in modules_named(named) and not current_code(["__main__"]):
        raise InputError(
            "Workers cannot reach code that was typed at a prompt or in a notebook. "
            "Put it in a file such as mine.py, and write mine:NAME in place of __main__:NAME."
        )
    load_current_code(named)
    grids = [_method_grid(table, config) for table in config.methods]
    count = sum(_count(grid.problem) * _count(grid.settings) * len(grid.seeds) for grid in grids)
    if count > MAX_CELLS:
        raise InputError(f"The grid has {count:,} cells, and a run is limited to {MAX_CELLS:,}.")

    distinct = {}
    for problem, applied in _by_problem(grids):
        for entry in _entries_on(problem, applied):
            distinct[entry.label, entry.cell.key] = entry
    return list(distinct.values())


def _by_problem(grids: list[_MethodGrid]) -> list[tuple[AnyProblem, list[_MethodGrid]]]:
    """Return each distinct problem, with the methods that are applied to it."""
    keys: dict[str, str] = {}  # by the settings as given, so that a file of readouts is read once
    groups: dict[str, tuple[AnyProblem, list[_MethodGrid]]] = {}
    for grid in grids:
        for point in _points(grid.problem):
            for name, value in point.items():
                if callable(value) or isinstance(value, Architecture | Likelihood):
                    kind = "function" if callable(value) else "object"
                    raise InputError(
                        f'In a config, name your {name} as "package.module:{kind}", '
                        "so that workers find it."
                    )
            spelling = repr(plain(point))
            if spelling not in keys:
                problem = make_problem(point)
                keys[spelling] = digest(problem.settings())
                groups.setdefault(keys[spelling], (problem, []))
            _, applied = groups[keys[spelling]]
            applied.append(grid)
    return list(groups.values())


def _entries_on(problem: AnyProblem, grids: list[_MethodGrid]) -> Iterator[Entry]:
    """Yield the entries of these methods on one problem, for each of their seeds."""
    shared = problem.settings()
    key_of_label: dict[str, str] = {}
    for grid in grids:
        shown = [
            name
            for name, value in grid.settings.items()
            if grid.label is None or len(_values(name, value)) > 1
        ]
        for settings in _points(grid.settings):
            entry = make_entry(problem, grid.name, settings, grid.label, shown)
            if key_of_label.setdefault(entry.label, entry.cell.key) != entry.cell.key:
                raise InputError(f"Two different methods have the label {entry.label!r}.")
            for seed in grid.seeds:
                yield entry._replace(cell=replace(entry.cell, problem=shared | {"seed": seed}))


def make_entry(
    problem: AnyProblem,
    name: str,
    settings: Settings,
    label: str | None = None,
    shown: list[str] | None = None,
) -> Entry:
    """Return the method's entry. Its label ends with the `shown` settings, by default all."""
    method = lookup(name)
    resolved = method.resolve(settings, problem)
    cell = Cell(
        problem=problem.settings(),
        method=name,
        settings=resolved,
        code=method.code(),
        sources=sources_of(problem, name, resolved),
        revision=method.revision,
    )

    values = settings | resolved
    width_rule = ""
    if isinstance(settings.get("width"), str):
        values["width"] = width_rule = settings["width"].strip().lower().replace("-", "_")
    words = {key: f"{key}={values[key]}" for key in sorted(settings if shown is None else shown)}
    stem = label or name.rpartition(":")[2]
    return Entry(
        cell=cell,
        label=" ".join([stem, *words.values()]),
        series=" ".join([stem, *(words[key] for key in words if key != "width")]),
        width_rule=width_rule,
    )


def sources_of(problem: AnyProblem, method: str, settings: Settings) -> dict[str, str]:
    """Return hashes of all the user's code that this method's result on the problem depends on."""
    family = family_of(vars(problem))
    path = lookup(method).path
    modules = modules_named([path, settings, registry().scores])
    sources = current_code(modules | {family.problem.__module__, type(family).__module__})
    if current_code(modules_named(path)):
        sources["the class"] = path  # a registered name can move to another class of the same file
    if values := family.function_values(problem):
        sources["the function"] = str(values)
    return sources


def load_current_code(named: Any) -> None:
    """Use the files as they now are, for users' plugins and each `module:name` in these values."""
    current_code(modules_named(named) | registry().modules)
    if not registry().modules <= set(sys.modules):
        registry.cache_clear()


def _method_grid(table: Settings, config: Config) -> _MethodGrid:
    ours = {key.lower(): value for key, value in table.items() if key.lower() in METHOD_KEYS}
    settings = {key: value for key, value in table.items() if key.lower() not in METHOD_KEYS}
    if "name" not in ours:
        raise InputError(
            f'Each [[methods]] table needs a name, as in name = "adam". One has only {list(table)}.'
        )
    name = method_name(ours["name"])
    label = ours.get("label")
    if not isinstance(label, str | None):
        raise InputError(f"A label must be text, not {label!r}.")
    for key in settings:
        if key.lower() in _TOP_LEVEL_KEYS and ":" not in name:
            raise InputError(
                f"{key} is under [[methods]]. Top-level keys go above the first table."
            )
    method = lookup(name)
    settings = spell_settings(method, settings)
    return _MethodGrid(
        name=name,
        label=label,
        settings=_with_one_depth(settings) if method.path.startswith("baselines:") else settings,
        problem=_with_one_depth(overridden(config.problem, ours.get("problem", {}))),
        seeds=seed_list(ours.get("seeds", config.seeds)),
    )


def _with_one_depth(grid: Settings) -> Settings:
    """Return the grid in which a plain list of widths is one value of `inner`."""
    widths = grid.get("inner")
    is_one = isinstance(widths, list) and all(isinstance(width, numbers.Real) for width in widths)
    return grid | {"inner": [widths]} if is_one else grid


def _values(key: str, value: Any) -> list[Any]:
    """Return the values that a key takes in the grid."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not isinstance(value, list | range):
        return [value]
    if not value:
        raise InputError(f"{key} is an empty list.")
    is_one = key in _LIST_VALUES and isinstance(value[0], _LIST_VALUES[key])
    return [value] if is_one else list(value)


def _count(grid: Settings) -> int:
    return math.prod(len(_values(key, value)) for key, value in grid.items())


def _points(grid: Settings) -> Iterator[Settings]:
    """Yield every combination of the grid's values."""
    for values in product(*(_values(key, value) for key, value in grid.items())):
        yield dict(zip(grid, values, strict=True))
