"""The benchmark's tasks, their instances, and the error of predictions on an instance.

A task is a named and versioned problem in tasks.toml. Each of its seeds gives an instance, whose
optimum is stored in references.json.
"""

import json
import tomllib
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.likelihood import get_likelihood
from bayes_fl.teacher import Problem, inputs_of, stream
from bayes_fl.utils import InputError, choice, digest, require_version, write_atomically
from evaluation.methods import mean_label
from evaluation.registry import Registry, Settings

_DEFINITION = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
SUITE: str = _DEFINITION["suite"]
# Scripts write these two files, and everything else only reads them.
REFERENCES = Path(__file__).with_name("references.json")
BASELINES = Path(__file__).with_name("baselines.json")
_FORMAT_VERSION = 1

# Rounding to float32 moves a fingerprint by about 1e-7. One new value among the paper's 12 million
# moves it by 3e-4.
_FINGERPRINT_TOLERANCE = 1e-5
_GOLDEN = (np.sqrt(5) - 1) / 2
_ROWS_AT_ONCE = 4096

_LEAST_GAIN = 2.0  # the factor by which rescaling must lower the error of a wrong scale
_LEAST_CORRELATION = 0.5  # without any, rescaling only turns the predictions into a constant
_GIVE_THE_MEAN = "Give the mean label, 2 P(y = 1) - 1"
# What is said of predictions on another scale than the targets, by the code that results store.
WRONG_SCALES = {
    "labels": f"take only two values, so they seem to be labels. {_GIVE_THE_MEAN}",
    "probabilities": f"are never negative, so they seem to be probabilities. {_GIVE_THE_MEAN}",
    "scores": "lie far outside -1 to 1, so they are no mean labels. Give 2 P(y = 1) - 1",
    "units": "seem to be shifted, stretched or of the wrong sign. Give them on the scale of y",
}


class TaskData(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    targets: np.ndarray  # the teacher's values on X_test, which no method may see


@dataclass(frozen=True, eq=False)
class TaskInstance:
    """A task with one of its seeds."""

    task: str
    version: int
    problem: Problem
    test_size: int
    reference: dict[str, Any]  # empty until `scripts.compute_references` has stored it

    @property
    def name(self) -> str:
        """The name of its files."""
        return f"{self.task}-{self.problem.seed}"

    @property
    def key(self) -> str:
        """The name of its stored results, which hold for one version of the task only."""
        return f"{self.task}-v{self.version}-{self.problem.seed}"

    def draw_unchecked(self) -> TaskData:
        """Return the data that its seed gives on this machine."""
        teacher, X, y = self.problem.draw()
        rng = stream(self.problem.seed, "test")
        X_test = inputs_of(teacher).draw(rng, self.test_size, self.problem.d)
        return TaskData(X, y, X_test, teacher.predict(X_test))

    def draw(self) -> TaskData:
        """Return its data. Refuse any but those for which the reference was computed."""
        data = self.draw_unchecked()
        for part, values in data._asdict().items():
            if not has_fingerprint(values, self.reference["fingerprints"][part]):
                raise InputError(
                    f"The fingerprint of {part} in {self.name} does not match: NumPy "
                    f"{np.__version__} draws other data from this seed than the benchmark's, so "
                    "the stored optimum does not apply. "
                    f"Use NumPy {self.reference['versions']['numpy']}, which made the reference."
                )
        return data

    def assess(self, predictions: Any, data: TaskData) -> dict[str, Any]:
        """Return the `error` and `se` of predictions on `data.X_test`, and any `wrong_scale`."""
        values = _checked_predictions(predictions, self.test_size)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = (values - data.targets) ** 2
            error = squares.mean()
            se = squares.std(ddof=1) / np.sqrt(squares.size)
        if not np.isfinite(se):
            raise InputError("The predictions are so large that their error is not finite.")
        assessed: dict[str, Any] = {"error": float(error), "se": float(se)}
        has_classes = get_likelihood(self.problem.likelihood).has_classes
        if scale := _wrong_scale(values, data.targets, has_classes):
            assessed["wrong_scale"] = scale
        return assessed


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

    @cached_property
    def instances(self) -> list[TaskInstance]:
        """One for each seed."""
        return [self._instance(seed) for seed in self.seeds]

    @property
    def references(self) -> dict[int, dict[str, Any]]:
        """By seed, the optimum's `error` and `error_interval`, its features, and their origin."""
        return {instance.problem.seed: instance.reference for instance in self.instances}

    def summary(self) -> dict[str, Any]:
        """Return its fields and its references as JSON values."""
        references = [{"seed": seed} | reference for seed, reference in self.references.items()]
        return asdict(self) | {"seeds": list(self.seeds), "references": references}

    def _instance(self, seed: int) -> TaskInstance:
        problem = Problem(**self.problem, seed=seed)
        instance = TaskInstance(self.name, self.version, problem, self.test_size, reference={})
        return replace(instance, reference=deepcopy(_references().get(instance.key, {})))


def tasks(names: str | Iterable[str] | None = None) -> list[Task]:
    """Return the benchmark's tasks, or those with these `names`."""
    every = [table["name"] for table in _DEFINITION["tasks"]]
    wanted = [names] if isinstance(names, str) else names or every
    chosen = {choice("task", name, every) for name in wanted}
    seeds = tuple(_DEFINITION["seeds"])
    return [
        Task(**deepcopy(table), seeds=seeds, test_size=_DEFINITION["test_size"])
        for table in _DEFINITION["tasks"]
        if table["name"] in chosen
    ]


@cache
def all_tasks() -> list[Task]:
    """Return the tasks that this folder shares. Users get copies, which they may change."""
    return tasks()


def all_instances() -> list[TaskInstance]:
    return [instance for task in all_tasks() for instance in task.instances]


def instance_with(problem: Settings) -> TaskInstance | None:
    """Return the benchmark's instance whose problem has these settings, if there is one."""
    return _instances_by_problem().get(digest(problem))


@cache
def _instances_by_problem() -> dict[str, TaskInstance]:
    return {digest(instance.problem.settings()): instance for instance in all_instances()}


def register(registry: Registry) -> None:
    """Hand the sweep the stored optima, and the score on the instances' test inputs."""
    registry.add_solved_instances(instance_with)
    registry.add_scores(f"{__name__}:score_on_test_inputs")


def score_on_test_inputs(estimator: Any, teacher: Any, problem: Any) -> dict[str, Any]:
    """Return the row's `test` on an instance of the benchmark: the score that files get too."""
    instance = instance_with(problem.settings())
    if instance is None:
        return {}
    data = instance.draw()
    assessed = instance.assess(mean_label(estimator, teacher, data.X_test), data)
    return {"test": {"instance": instance.key} | assessed}


# The stored files


def read_stored(path: Path) -> dict[str, Any]:
    """Return the entries of a file like `REFERENCES` or `BASELINES`."""
    content = json.loads(path.read_bytes())
    require_version(path, content["format_version"], _FORMAT_VERSION)
    return content["entries"]


def write_stored(path: Path, entries: dict[str, Any]) -> None:
    """Write such a file with one entry to a line, so that a change shows as one."""
    lines = ",\n".join(
        f" {json.dumps(name)}: {json.dumps(entry, allow_nan=False)}"
        for name, entry in entries.items()
    )
    write_atomically(path, f'{{"format_version": {_FORMAT_VERSION}, "entries": {{\n{lines}\n}}}}\n')


@cache
def _references() -> dict[str, Any]:
    return read_stored(REFERENCES)


# Fingerprints. NumPy does not promise that a seed gives the same numbers in a later release, and
# linear algebra differs between machines in the last digits. The first must be caught, and the
# second must not be, which rules out a hash.


def fingerprint(values: np.ndarray) -> list[float]:
    """Return three numbers that identify an array, and that rounding hardly moves.

    Two are the real and imaginary parts of a sum that turns each entry by an angle of its own. The
    angles come from no random generator, and the sum is of order 1 for random entries. The third
    number is the root mean square.
    """
    table = values.reshape(len(values), -1)
    across = _turns(table.shape[1], np.sqrt(2))
    blocks = [table[first : first + _ROWS_AT_ONCE] for first in range(0, len(table), _ROWS_AT_ONCE)]
    row_sums = [block @ across.real + 1j * (block @ across.imag) for block in blocks]
    norm = np.sqrt(sum(np.sum(np.square(block, dtype=float)) for block in blocks))
    total = _turns(len(table), _GOLDEN) @ np.concatenate(row_sums) / norm
    return [round(float(part), 9) for part in (total.real, total.imag, norm / np.sqrt(table.size))]


def has_fingerprint(values: np.ndarray, expected: list[float]) -> bool:
    return np.allclose(fingerprint(values), expected, rtol=0, atol=_FINGERPRINT_TOLERANCE)


def _turns(count: int, irrational: float) -> np.ndarray:
    return np.exp(2j * np.pi * irrational * np.arange(1, count + 1))


# Checks of predictions


def _checked_predictions(predictions: Any, size: int) -> np.ndarray:
    """Return the predictions as a vector, if they are `size` finite real numbers."""
    values = np.asarray(predictions)
    if values.dtype.kind not in "fiu":
        raise InputError(f"The predictions must be real numbers, not of the type {values.dtype}.")
    if values.shape not in ((size,), (size, 1)):
        raise InputError(
            f"The predictions have the shape {values.shape}, but X_test has {size:,} rows."
        )
    values = values.ravel().astype(float)
    bad = np.flatnonzero(~np.isfinite(values))
    if bad.size:
        raise InputError(
            f"The predictions are not finite in {bad.size:,} row(s), first at index {bad[0]}."
        )
    return values


def _wrong_scale(predictions: np.ndarray, targets: np.ndarray, has_classes: bool) -> str | None:
    """Return the key in `WRONG_SCALES` that fits these finite predictions, or None if none does."""
    distinct = np.unique(predictions)
    if distinct.size == 1:
        return None
    if has_classes and distinct.size == 2 and np.all(distinct % 1 == 0):
        return "labels"
    if has_classes and distinct[0] >= 0:
        return "probabilities"
    if not _gains_by_rescaling(predictions, targets):
        return None
    return "scores" if has_classes and np.mean(predictions**2) > 1 else "units"


def _gains_by_rescaling(predictions: np.ndarray, targets: np.ndarray) -> bool:
    """Return whether a line through the predictions is much closer to the targets than they are."""
    if np.allclose(predictions, targets, atol=1e-6):  # the errors would be rounding's
        return False
    # Predictions in tiny units would have a variance of 0.
    correlation = np.corrcoef(predictions / np.abs(predictions).max(), targets)[0, 1]
    error = np.mean((predictions - targets) ** 2)
    error_of_line = targets.var() * (1 - correlation**2)
    return bool(abs(correlation) > _LEAST_CORRELATION and error > _LEAST_GAIN * error_of_line)
