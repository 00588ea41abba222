"""From a method's errors to each task's ratio, and to the one score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.utils import plain
from bayes_fl.verdict import notebook_table, with_interval
from evaluation.entries._means import GeometricMean, over_instances, over_tasks
from evaluation.entries._submission import Submission
from evaluation.store import stored_reference
from evaluation.suite import SUITE, WRONG_SCALES, Task, tasks

# The optimum is the best on average over teachers, so luck can take a method a few per cent below it, but not so far.
_LEAST_TASK_RATIO = 0.9
_LEAST_INSTANCE_RATIO = 0.75
_NO_SKILL = 1.3  # times the error of the best constant
_SUMMARY = (
    "name",
    "told",
    "score",
    "score_interval",
    "suspicious",
    "seconds",
    "tasks",
    "missing",
    "failed",
    "warnings",
)


class TaskScore(NamedTuple):
    task: Task
    errors: np.ndarray  # of each instance
    ratios: np.ndarray
    mean: GeometricMean
    test_se: float  # the relative standard error of the mean that the test inputs cause
    seconds: float | None  # for one instance

    @property
    def is_suspicious(self) -> bool:
        return bool(
            self.mean.value < _LEAST_TASK_RATIO or self.ratios.min() < _LEAST_INSTANCE_RATIO
        )

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.task.name,
            "version": self.task.version,
            "ratio": self.mean.value,
            "ratio_interval": list(self.mean.interval),
            "ratios": self.ratios.tolist(),
            "errors": self.errors.tolist(),
            "test_se": self.test_se,
            "seconds": self.seconds,
            "suspicious": self.is_suspicious,
        }


@dataclass(frozen=True, eq=False)
class Score:
    """A method's result on the benchmark. `score` is None while any task is `missing`."""

    name: str
    told: str | None
    missing: list[str]  # the tasks that lack a result for some instance
    warnings: list[str]
    failed: int  # the instances on which the harness saw it raise an error
    _tasks: dict[str, TaskScore]

    @property
    def tasks(self) -> list[dict[str, Any]]:
        return [task.summary() for task in self._tasks.values()]

    @property
    def score(self) -> float | None:
        """The geometric mean of the tasks' ratios to the optimum."""
        return None if self.missing else self._overall.value

    @property
    def score_interval(self) -> tuple[float, float] | None:
        return None if self.missing else self._overall.interval

    @property
    def suspicious(self) -> bool:
        """Whether it is so far below the optimum somewhere that it must have seen the teacher."""
        return any(task.is_suspicious for task in self._tasks.values())

    @property
    def seconds(self) -> float | None:
        """For one instance of every task that has a ratio."""
        each = [task.seconds for task in self._tasks.values()]
        return sum(filter(None, each)) if each and None not in each else None

    @property
    def _overall(self) -> GeometricMean:
        return over_tasks([task.mean for task in self._tasks.values()])

    def summary(self) -> dict[str, Any]:
        return {"suite": SUITE} | {name: plain(getattr(self, name)) for name in _SUMMARY}

    def __repr__(self) -> str:
        return f"Score(name={self.name!r}, score={self.score}, missing={self.missing})"

    def _repr_html_(self) -> str:
        lines = {
            name: with_interval(task.mean.value, task.mean.interval)
            for name, task in self._tasks.items()
        }
        if self.missing:
            lines["missing"] = ", ".join(self.missing)
        else:
            lines["score"] = with_interval(self._overall.value, self._overall.interval)
        return notebook_table(
            f"{self.name}: times the optimum on bayes-fl {SUITE}", lines, self.warnings
        )


def score_submission(submission: Submission) -> Score:
    scored, missing = {}, []
    for task in tasks():
        if all(instance.key in submission.results for instance in task.instances):
            scored[task.name] = _score_task(task, submission)
        else:
            missing.append(task.name)
    doubts = [doubt for task in scored.values() for doubt in _doubts(task)]
    warnings = [*submission.faults, *_wrong_scales(submission), *doubts]
    return Score(submission.name, submission.told, missing, warnings, submission.failed, scored)


def _score_task(task: Task, submission: Submission) -> TaskScore:
    results = [submission.results[instance.key] for instance in task.instances]
    errors = [result.error for result in results]
    ses = [result.se for result in results]
    seconds = [result.seconds for result in results if result.seconds is not None]
    references = [stored_reference(instance.reference) for instance in task.instances]
    optima = np.array([reference.error for reference in references])
    from_tests = np.divide(ses, np.maximum(errors, np.finfo(float).tiny))
    from_references = [reference.relative_se for reference in references]
    return TaskScore(
        task=task,
        errors=np.array(errors),
        ratios=np.array(errors) / optima,
        mean=over_instances(np.array(errors), optima, np.hypot(from_tests, from_references)),
        test_se=float(np.linalg.norm(from_tests) / len(errors)),
        seconds=float(np.mean(seconds)) if len(seconds) == len(results) else None,
    )


def _wrong_scales(submission: Submission) -> Iterator[str]:
    """Yield a sentence for each wrong scale, which names the instances that have it."""
    names = {instance.key: instance.name for task in tasks() for instance in task.instances}
    scales = {
        names[key]: result.wrong_scale for key, result in submission.results.items() if key in names
    }
    for scale, description in WRONG_SCALES.items():
        if affected := [name for name in scales if scales[name] == scale]:
            yield f"The predictions for {', '.join(affected)} {description}."


def _doubts(scored: TaskScore) -> Iterator[str]:
    if scored.is_suspicious:
        yield (
            f"SUSPICIOUS: the ratio on {scored.task.name} is {scored.mean.value:.3g}, and {scored.ratios.min():.3g} on "
            "one instance. No method beats the optimum by so much, so the teacher or its seed has reached this one."
        )
    pairs = zip(scored.task.instances, scored.errors, strict=True)
    if useless := [
        one.name for one, error in pairs if error > _NO_SKILL * one.reference["constant_error"]
    ]:
        yield (
            f"The predictions for {', '.join(useless)} are worse than a constant. Check that they are for that "
            "instance's X_test, in its order, and on the scale of y."
        )
