"""One data set of a task, with its test inputs and its optimum, which is called its *reference*.

A stored instance has a public seed, and its reference ships with the package. A *fresh* one has a
seed that follows from a reviewer's, and its reference is kept in the user's cache once computed.
"""

from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.likelihood import get_likelihood
from bayes_fl.teacher import Problem, inputs_of, stream
from bayes_fl.utils import InputError, __version__, cache_folder, digest
from evaluation.suite._fingerprints import has_fingerprint
from evaluation.suite._predictions import assess
from evaluation.suite._stored import REFERENCES, read_stored

# Fresh seeds lie from this one to twice it, where JSON and pandas still hold every whole number.
FIRST_FRESH_SEED = 2**52
FRESH_MARK = "-fresh-"  # in the name of every fresh instance
WIDEST = 0.03  # the half-width of a reference's interval, relative to its error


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

    @property
    def is_fresh(self) -> bool:
        return self.problem.seed >= FIRST_FRESH_SEED

    @property
    def name(self) -> str:
        """The name of its files."""
        return f"{self.task}{self._ending}"

    @property
    def key(self) -> str:
        """The name of its stored results, which hold for one version of the task only."""
        return f"{self.task}-v{self.version}{self._ending}"

    @property
    def _ending(self) -> str:
        """A fresh instance's files go to the entrant, so their names must not tell the seed."""
        seed = self.problem.seed
        return f"{FRESH_MARK}{digest(seed)[:6]}" if self.is_fresh else f"-{seed}"

    @property
    def reference(self) -> dict[str, Any]:
        """Its optimum, with how it was found. It is empty until that has been computed."""
        if not self.is_fresh:
            return self._stored_reference
        return read_stored(self.cache_file)[self.key] if self.cache_file.exists() else {}

    @cached_property
    def _stored_reference(self) -> dict[str, Any]:
        return deepcopy(_stored_references().get(self.key, {}))

    @property
    def cache_file(self) -> Path:
        """The file of a fresh instance's reference."""
        name = digest([self.problem.settings(), __version__])
        return cache_folder("optima") / f"{name}.json"

    def draw_unchecked(self) -> TaskData:
        """Return the data that its seed gives on this machine."""
        teacher, X, y = self.problem.draw()
        rng = stream(self.problem.seed, "test")
        X_test = inputs_of(teacher).draw(rng, self.test_size, *X.shape[1:])
        return TaskData(X, y, X_test, teacher.predict(X_test))

    def draw(self) -> TaskData:
        """Return its data. If it has a reference, refuse any but those for which that was made."""
        data = self.draw_unchecked()
        reference = self.reference
        for part, expected in reference.get("fingerprints", {}).items():
            if not has_fingerprint(getattr(data, part), expected):
                raise InputError(
                    f"The fingerprint of {part} in {self.name} does not match: NumPy "
                    f"{np.__version__} draws other data from this seed than the benchmark's, so "
                    f"the stored optimum does not apply. Use NumPy "
                    f"{reference['versions']['numpy']}, or new instances from --fresh SEED."
                )
        return data

    def assess(self, predictions: Any, data: TaskData) -> dict[str, Any]:
        """Return the `error` and `se` of predictions on `data.X_test`, and any `wrong_scale`."""
        has_classes = get_likelihood(self.problem.likelihood).has_classes
        return assess(predictions, data.targets, has_classes)


def fresh_seeds(reviewers_seed: int, task: str, count: int) -> tuple[int, ...]:
    """Return the seeds of the task's fresh instances. None of them tells another.

    They also depend on NumPy's random streams. If those change, the instances get new names, so no
    earlier prediction, cell or optimum can be taken for theirs.
    """
    rng = np.random.default_rng(0)
    streams = np.round([rng.standard_normal(), rng.standard_t(2), rng.random()], 9).tolist()
    hashes = (digest([reviewers_seed, task, place, streams]) for place in range(count))
    return tuple(FIRST_FRESH_SEED + int(one, 16) % FIRST_FRESH_SEED for one in hashes)


@cache
def _stored_references() -> dict[str, Any]:
    return read_stored(REFERENCES)
