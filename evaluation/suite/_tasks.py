"""A task: a named and versioned problem, with its seeds and a stored reference for each."""

import tomllib
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from bayes_fl.teacher import Problem
from bayes_fl.utils import choice, digest
from evaluation.suite._instances import TaskInstance
from evaluation.suite._stored import REFERENCES, read_stored

_DEFINITION = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
SUITE: str = _DEFINITION["suite"]


@dataclass(frozen=True, eq=False)
class Task:
    """One problem of the benchmark.

    Args:
        purpose: What it tests, in a sentence.
        problem: The arguments of `Problem`, but for the seed.
        test_size: The number of test inputs of each instance.
    """

    name: str
    version: int
    purpose: str
    problem: dict[str, Any]
    seeds: tuple[int, ...]
    test_size: int

    @property
    def instances(self) -> list[TaskInstance]:
        return [self._instance(seed) for seed in self.seeds]

    @property
    def references(self) -> dict[int, dict[str, Any]]:
        """For each seed, the optimum's `error` and `error_interval`, the features learned, and how they were found."""
        return {instance.problem.seed: instance.reference for instance in self.instances}

    def summary(self) -> dict[str, Any]:
        references = [{"seed": seed} | reference for seed, reference in self.references.items()]
        return vars(self) | {"seeds": list(self.seeds), "references": references}

    def _instance(self, seed: int) -> TaskInstance:
        instance = TaskInstance(
            self.name, self.version, Problem(**self.problem, seed=seed), self.test_size, {}
        )
        return replace(instance, reference=deepcopy(_references().get(instance.key, {})))


def tasks(names: str | Iterable[str] | None = None) -> list[Task]:
    """The benchmark's tasks, or those with these `names`."""
    every = {given["name"]: _task(given) for given in _DEFINITION["tasks"]}
    wanted = [names] if isinstance(names, str) else list(names or every)
    chosen = {choice("task", name, every) for name in wanted}
    return [task for name, task in every.items() if name in chosen]


def instance_with(settings: dict[str, Any]) -> TaskInstance | None:
    """The benchmark's instance whose problem has these settings, if there is one."""
    return _by_settings().get(digest(settings))


def _task(given: dict[str, Any]) -> Task:
    return Task(
        **deepcopy(given), seeds=tuple(_DEFINITION["seeds"]), test_size=_DEFINITION["test_size"]
    )


@cache
def _references() -> dict[str, Any]:
    return read_stored(REFERENCES)


@cache
def _by_settings() -> dict[str, TaskInstance]:
    return {
        digest(instance.problem.settings()): instance
        for task in tasks()
        for instance in task.instances
    }
