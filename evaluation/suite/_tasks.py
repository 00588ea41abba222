"""The benchmark's tasks and suites, which tasks.toml defines.

A *task* is a named and versioned problem, and each of its seeds gives an instance. A *suite* is a
named list of tasks, over which a score is taken.
"""

import tomllib
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bayes_fl.teacher import Problem
from bayes_fl.utils import InputError, choice, digest, unknown, whole
from evaluation.registry import Settings
from evaluation.suite._instances import FIRST_FRESH_SEED, TaskInstance, fresh_seeds

_DEFINITION = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
_TASKS: dict[str, Any] = {table["name"]: table for table in _DEFINITION["tasks"]}
_SUITES: dict[str, Any] = _DEFINITION["suites"]
TASK_NAMES = tuple(_TASKS)

Names = str | Iterable[str] | None


@dataclass(frozen=True, eq=False)
class Task:
    """One problem of the benchmark.

    Attributes:
        name: What commands and files call it.
        version: It rises when the task is corrected.
        purpose: What it tests, in a sentence.
        seeds: The seed of each instance.
        problem: The arguments of `Problem`, but for the seed.
        optimum: The `design` of the chains that find a reference, and their first `gradients`.
        test_size: The number of test inputs of each instance.
    """

    name: str
    version: int
    purpose: str
    problem: dict[str, Any]
    optimum: dict[str, Any]
    seeds: tuple[int, ...]
    test_size: int

    @cached_property
    def instances(self) -> list[TaskInstance]:
        """One for each seed."""
        return [self.instance(seed) for seed in self.seeds]

    @property
    def references(self) -> dict[int, dict[str, Any]]:
        """By seed, the optimum's `error` and `error_interval`, its features, and their origin."""
        return {instance.problem.seed: instance.reference for instance in self.instances}

    def instance(self, seed: int) -> TaskInstance:
        """Return the instance that has this seed."""
        problem = Problem(**self.problem, seed=seed)
        return TaskInstance(self.name, self.version, problem, self.test_size)

    def summary(self) -> dict[str, Any]:
        """Return its fields and its references as JSON values."""
        references = [
            {"seed": instance.problem.seed, "name": instance.name} | instance.reference
            for instance in self.instances
        ]
        return asdict(self) | {"seeds": list(self.seeds), "references": references}


@dataclass(frozen=True, eq=False)
class Suite:
    """A suite's tasks, with their stored instances or with those of the seed `fresh`."""

    name: str
    fresh: int | None = None

    @staticmethod
    def choose(name: str | None, fresh: int | None = None, holding: Iterable[str] = ()) -> "Suite":
        """Return the named suite, or without a name the first that has all tasks in `holding`."""
        if name is None:
            needed = set(holding)
            name = next(one for one, table in _SUITES.items() if needed <= set(table["tasks"]))
        return Suite(choice("suite", name, _SUITES), None if fresh is None else _seed(fresh))

    @property
    def title(self) -> str:
        """What a paper calls it."""
        return f"bayes-fl {self.name}" + ("" if self.fresh is None else " (fresh instances)")

    @cached_property
    def tasks(self) -> list[Task]:
        table = _SUITES[self.name]
        seeds = tuple(_DEFINITION["seeds"][: table.get("instances")])
        stored = [replace(task_named(name), seeds=seeds) for name in table["tasks"]]
        if self.fresh is None:
            return stored
        return [
            replace(task, seeds=fresh_seeds(self.fresh, task.name, len(seeds))) for task in stored
        ]

    @property
    def instances(self) -> list[TaskInstance]:
        return [instance for task in self.tasks for instance in task.instances]

    def tasks_named(self, names: Iterable[str]) -> list[Task]:
        """Return those of its tasks, in its order. Refuse a task that it lacks."""
        own = [task.name for task in self.tasks]
        if lacking := [name for name in names if name not in own]:
            raise InputError(
                f"The suite {self.name} has no task {lacking[0]}. It has {', '.join(own)}."
            )
        return [task for task in self.tasks if task.name in names]

    def instance_named(self, name: str) -> TaskInstance:
        """Return the instance with this name, or the one that `TASK-1` counts from the first."""
        by_name = {instance.name: instance for instance in self.instances}
        by_place = {
            f"{task.name}-{place}": instance
            for task in self.tasks
            for place, instance in enumerate(task.instances, start=1)
        }
        if name not in by_name | by_place:
            raise unknown("instance", name, by_place)
        return (by_name | by_place)[name]


def _seed(given: object) -> int:
    return whole("The seed of fresh instances", given, 0, 2**128)


def task_named(name: str) -> Task:
    """Return a copy of the task, with its stored instances."""
    seeds = tuple(_DEFINITION["seeds"])
    return Task(**deepcopy(_TASKS[name]), seeds=seeds, test_size=_DEFINITION["test_size"])


def task_names(given: Names) -> list[str]:
    """Return the names of the tasks that the user means by one name, several or none."""
    wanted = [given] if isinstance(given, str) else given or ()
    return [choice("task", name, TASK_NAMES) for name in wanted]


def tasks_in(names: Iterable[str]) -> set[str]:
    """Return the tasks with whose names these names of instances, files or results begin."""
    return {task for name in names for task in TASK_NAMES if name.startswith(f"{task}-")}


def tasks(names: Names = None, *, suite: str | None = None, fresh: int | None = None) -> list[Task]:
    """Return the benchmark's tasks.

    Args:
        names: Those of some tasks; by default all of the suite.
        suite: `v1`, `v2` or `quick`. By default it is `v1`, unless only `v2` has one of the names.
        fresh: A seed for new instances, in place of the stored ones.
    """
    wanted = task_names(names)
    chosen = Suite.choose(suite, fresh, holding=wanted)
    return chosen.tasks_named(wanted) if wanted else chosen.tasks


def instance_with(problem: Settings) -> TaskInstance | None:
    """Return the stored or fresh instance whose problem has these settings, if there is one."""
    seed = problem["seed"]
    if seed not in _DEFINITION["seeds"] and seed < FIRST_FRESH_SEED:
        return None
    task = _tasks_by_problem().get(digest(problem | {"seed": None}))
    return task.instance(seed) if task else None


@cache
def _tasks_by_problem() -> dict[str, Task]:
    every = map(task_named, TASK_NAMES)
    return {digest(Problem(**task.problem).settings() | {"seed": None}): task for task in every}
