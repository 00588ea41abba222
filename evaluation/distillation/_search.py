"""The search for the fewest queries, and then for few units, with which a method suffices.

A student *meets* the target if the upper end of its error on the validation rows does. A number of
queries and a width *suffice* if the student of each repeat meets it. Every student is kept in a
file, so a search that is made again fits only what is new.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bayes_fl.model import PlainPerceptron
from bayes_fl.trained import load_perceptron, save_perceptron
from evaluation.distillation._students import Students
from evaluation.distillation._task import Error

_FAR_OFF = 4.0  # times the target or the wide student's error; no narrower student is tried


class OutOfTimeError(Exception):
    """A student would have to be fitted after the deadline."""


class Key(NamedTuple):
    """It names one student. The width is None for one that was not narrowed."""

    method: str
    queries: int
    repeat: int
    width: int | None = None


class Trial(NamedTuple):
    """A student, with its error on the validation rows."""

    key: Key
    network: PlainPerceptron
    error: Error

    @property
    def width(self) -> int:
        """The number of units in its widest hidden layer."""
        return max(self.network.sizes[1:-1])


@dataclass
class Search:
    """The students of one task that have been tried.

    Attributes:
        folder: It holds a file for each student.
        deadline: The reading of `time.monotonic` after which no fit begins, except for the first.
        announce: It is given the key of each student that is about to be fitted.
    """

    students: Students
    target: float
    repeats: int
    folder: Path
    announce: Callable[[Key], None]
    deadline: float = math.inf
    trials: dict[Key, Trial] = field(default_factory=dict)
    _has_fitted: bool = False

    def least_sufficient(self, method: str, ladder: list[int]) -> Trial | None:
        """Return a student with the fewest queries that suffice, and few units.

        It is None if none suffice. The method's best student is then narrowed, for the report.
        """
        for queries in ladder[self._first_promising(method, ladder) :]:
            keys = [Key(method, queries, repeat) for repeat in range(self.repeats)]
            if all(self._meets(self._wide(key)) for key in keys):
                return self._safely_narrow(keys)
        self._narrowed(self.best(method).key._replace(width=None))
        return None

    def best(self, method: str | None = None) -> Trial:
        """Return the student with the least error, of this method or of any."""
        own = [trial for trial in self.trials.values() if method in (None, trial.key.method)]
        return min(own, key=lambda trial: trial.error.mean)

    def _first_promising(self, method: str, ladder: list[int]) -> int:
        """Return the place of the rung after the last that fails, in a climb by every other one."""
        for place in range(0, len(ladder), 2):
            if self._meets(self._wide(Key(method, ladder[place], repeat=0))):
                return max(0, place - 1)
        return len(ladder) - 1

    def _safely_narrow(self, keys: list[Key]) -> Trial:
        """Return the first repeat's student, at the second least width that suffices.

        The least may pass by luck. A new student that is one step wider meets the target about as
        often as one that is not narrowed at all.
        """
        repeats = [self._narrowed(key) for key in keys]
        sufficient = [
            repeats[0][width]
            for width in sorted(repeats[0])
            if all(width in own and self._meets(own[width]) for own in repeats)
        ]
        return sufficient[1] if len(sufficient) > 1 else self._wide(keys[0])

    def _narrowed(self, key: Key) -> dict[int, Trial]:
        """Return ever narrower students by their widths, until one is far off."""
        wide = self._wide(key)
        limit = _FAR_OFF * max(self.target, wide.error.mean)
        found = {}
        latest = wide
        for width in self.students.narrower_widths:
            if latest.error.mean > limit:
                break
            if width < latest.width:
                fit = partial(self.students.narrower, wide.network, latest.network, width)
                latest = self._trial(key._replace(width=width), fit)
            found[width] = latest
        return found

    def _meets(self, trial: Trial) -> bool:
        return trial.error.upper <= self.target

    def _wide(self, key: Key) -> Trial:
        queries = self.students.task.queries(key.queries, key.repeat)
        return self._trial(key, partial(self.students.fit, key.method, queries, key.repeat))

    def _trial(self, key: Key, fit: Callable[[], PlainPerceptron]) -> Trial:
        """Return the student from memory, from its file, or else from `fit`."""
        if key in self.trials:
            return self.trials[key]
        name = "-".join(str(part) for part in key if part is not None)
        path = self.folder / f"{name.lower().replace(' ', '-')}.npz"
        if not path.exists():
            if self._has_fitted and time.monotonic() > self.deadline:
                raise OutOfTimeError
            self.announce(key)
            save_perceptron(fit(), path)
            self._has_fitted = True
        network = load_perceptron(path, self.students.activation)
        self.trials[key] = Trial(key, network, self.students.task.validation.error_of(network))
        return self.trials[key]
