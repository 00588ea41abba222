"""From a method's errors to each task's ratio to the optimum, and to the one score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.utils import plain
from bayes_fl.verdict import notebook_table, with_interval
from evaluation.store import stored_reference
from evaluation.suite._instances import WIDEST, TaskInstance
from evaluation.suite._means import GeometricMean, over_instances, over_tasks
from evaluation.suite._predictions import WRONG_SCALES
from evaluation.suite._submissions import Submission
from evaluation.suite._tasks import Suite, Task

BUDGET = 100  # the units of compute that the small budget allows for an instance of any task
NOT_STATED = "not stated"
# The optimum is the best on average over teachers, so luck can take a method a few per cent below
# it, but not so far as these.
_LEAST_TASK_RATIO = 0.9
_LEAST_INSTANCE_RATIO = 0.75
_NO_SKILL = 1.3  # times the error of the best constant
_CHECK = (
    "Luck gives that to an optimal method at most once in 20, so it may have seen the teacher. "
    "Check it on new instances, with --fresh SEED."
)
_SUMMARY = (
    *("suite", "fresh", "name", "told", "score", "score_interval", "suspicious"),
    *("seconds", "cpu_seconds", "compute", "within_budget"),
    *("tasks", "instances", "missing", "failed", "warnings"),
)


class TaskScore(NamedTuple):
    """A method's result on one task. Its times are means over the instances."""

    task: Task
    errors: np.ndarray  # of each instance
    ratios: np.ndarray
    mean: GeometricMean
    test_se: float  # the relative standard error of the mean that the test inputs cause
    seconds: float | None
    cpu_seconds: float | None
    compute: float | None  # `cpu_seconds` in units

    @property
    def is_far_below_1(self) -> bool:
        return bool(
            self.mean.value < _LEAST_TASK_RATIO or self.ratios.min() < _LEAST_INSTANCE_RATIO
        )

    @property
    def is_suspicious(self) -> bool:
        return self.is_far_below_1 or self.mean.interval[1] < 1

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
            "cpu_seconds": self.cpu_seconds,
            "compute": self.compute,
            "suspicious": self.is_suspicious,
        }


@dataclass(frozen=True, eq=False)
class Score:
    """A method's result on the benchmark.

    Attributes:
        name: That of the method.
        told: What it knew of the problems beyond X and y, or None if that is not stated.
        instances: The ratio to the optimum on each instance that has a result, by its name.
        missing: The tasks that lack a result for some instance. With any, `score` is None.
        warnings: A sentence for each result that is absent or doubtful.
        failed: The number of instances on which the method raised an error.
    """

    name: str
    told: str | None
    instances: dict[str, float]
    missing: list[str]
    warnings: list[str]
    failed: int
    _computes: dict[str, float | None]  # by the instance's name
    _suite: Suite
    _tasks: dict[str, TaskScore]

    @property
    def suite(self) -> str:
        """The name of the suite."""
        return self._suite.name

    @property
    def fresh(self) -> int | None:
        """The seed of the fresh instances, or None for the stored ones."""
        return self._suite.fresh

    @property
    def tasks(self) -> list[dict[str, Any]]:
        """The `ratio` of each task that has one, with its interval and its instances' values."""
        return [task.summary() for task in self._tasks.values()]

    @property
    def score(self) -> float | None:
        """The geometric mean of the tasks' ratios to the optimum."""
        return None if self.missing else self._overall.value

    @property
    def score_interval(self) -> tuple[float, float] | None:
        """The 90% interval of the score."""
        return None if self.missing else self._overall.interval

    @property
    def suspicious(self) -> bool:
        """Whether it is clearly below the optimum, on one task or in its score."""
        is_below = self.score_interval is not None and self.score_interval[1] < 1
        return is_below or any(task.is_suspicious for task in self._tasks.values())

    @property
    def seconds(self) -> float | None:
        """The wall time for one instance of every task that has a ratio, if each is known."""
        return _total([task.seconds for task in self._tasks.values()])

    @property
    def cpu_seconds(self) -> float | None:
        """The processor time for the same, less compilation."""
        return _total([task.cpu_seconds for task in self._tasks.values()])

    @property
    def compute(self) -> float | None:
        """That processor time in units of a matrix product, which was timed on the same machine."""
        return _total([task.compute for task in self._tasks.values()])

    @property
    def within_budget(self) -> bool:
        """Whether it is known to take at most 100 units for an instance, on every task."""
        each = [task.compute for task in self._tasks.values()]
        return not self.missing and all(one is not None and one <= BUDGET for one in each)

    @property
    def _overall(self) -> GeometricMean:
        return over_tasks([task.mean for task in self._tasks.values()])

    def summary(self) -> dict[str, Any]:
        """Return the public attributes as JSON values."""
        return {name: plain(getattr(self, name)) for name in _SUMMARY}

    def describe(self) -> str:
        """Return the table of ratios, the score and the warnings, as text."""
        return "\n".join([self._table(), *(f"Warning: {warning}" for warning in self.warnings)])

    def _table(self) -> str:
        width = 2 + max(map(len, ["task", *self._tasks, *self._lone_instances]))
        lines = [f"{'task':{width}}{'ratio':>7}  {'90% interval':18}{'compute':>8}"]
        for name, task in self._tasks.items():
            ratio = f"{ratio_text(task.mean.value):>7}  {span_text(task.mean.interval):18}"
            mark = "  SUSPICIOUS" if task.is_suspicious else ""
            lines.append(f"{name:{width}}{ratio}{amount_text(task.compute):>8}{mark}")
        for name, value in self._lone_instances.items():
            compute = amount_text(self._computes[name])
            lines.append(f"{name:{width}}{ratio_text(value):>7}  {'':18}{compute:>8}")
        lines.append(f"Told: {self.told or NOT_STATED}.")
        if self.missing:
            missing = ", ".join(self.missing)
            lines.append(
                f"There is no score on {self.suite} without all tasks. Missing: {missing}."
            )
        else:
            lines.append(
                f"{self.name} is {ratio_text(self._overall.value)} times optimal on "
                f"{self._suite.title} (90% interval {span_text(self._overall.interval)})."
            )
        return "\n".join(lines)

    @property
    def _lone_instances(self) -> dict[str, float]:
        """The ratios of the instances whose task has none."""
        counted = {one.name for scored in self._tasks.values() for one in scored.task.instances}
        return {name: ratio for name, ratio in self.instances.items() if name not in counted}

    def __repr__(self) -> str:
        return f"Score(name={self.name!r}, score={self.score}, missing={self.missing})"

    def _repr_html_(self) -> str:
        lines = {
            name: with_interval(task.mean.value, task.mean.interval)
            for name, task in self._tasks.items()
        }
        lines |= {name: ratio_text(value) for name, value in self._lone_instances.items()}
        if self.missing:
            lines["missing"] = ", ".join(self.missing)
        else:
            lines["score"] = with_interval(self._overall.value, self._overall.interval)
        title = f"{self.name}: times the optimum on {self._suite.title}"
        return notebook_table(title, lines, self.warnings)


def score_submission(submission: Submission, suite: Suite) -> Score:
    """Return its score, with a warning for each fault and for each doubt about its predictions."""
    results = submission.results
    present = [instance for instance in suite.instances if instance.key in results]
    scored = {
        task.name: _score_task(task, submission)
        for task in suite.tasks
        if all(instance.key in results for instance in task.instances)
    }
    doubts = [doubt for task in scored.values() for doubt in _doubts(task)]
    score = Score(
        name=submission.name,
        told=submission.told,
        instances={one.name: results[one.key].error / one.reference["error"] for one in present},
        missing=[task.name for task in suite.tasks if task.name not in scored],
        warnings=[*submission.faults, *_wrong_scales(submission, present), *doubts],
        failed=submission.failed,
        _computes={one.name: results[one.key].compute for one in present},
        _suite=suite,
        _tasks=scored,
    )
    if score.score_interval and score.score_interval[1] < 1:
        score.warnings.append(f"SUSPICIOUS: the score's interval lies wholly below 1. {_CHECK}")
    score.warnings.extend(_wide_references(present))
    return score


def _score_task(task: Task, submission: Submission) -> TaskScore:
    results = [submission.results[instance.key] for instance in task.instances]
    references = [stored_reference(instance.reference) for instance in task.instances]
    errors = np.array([result.error for result in results])
    optima = np.array([reference.error for reference in references])
    # These are relative standard errors.
    test_ses = [result.se for result in results] / errors.clip(np.finfo(float).tiny)
    optimum_ses = [reference.relative_se for reference in references]
    seconds = [result.seconds for result in results if result.seconds is not None]
    return TaskScore(
        task=task,
        errors=errors,
        ratios=errors / optima,
        mean=over_instances(errors, optima, known_se=np.hypot(test_ses, optimum_ses)),
        test_se=float(np.linalg.norm(test_ses) / len(errors)),
        seconds=float(np.mean(seconds)) if len(seconds) == len(results) else None,
        cpu_seconds=_mean([result.cpu_seconds for result in results]),
        compute=_mean([result.compute for result in results]),
    )


def _mean(values: list[float | None]) -> float | None:
    """Return the mean of the values that are known, if any is."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _total(values: list[float | None]) -> float | None:
    """Return the sum, or None unless there are values and all are known."""
    return sum(filter(None, values)) if values and None not in values else None


def _wide_references(instances: list[TaskInstance]) -> Iterator[str]:
    """Yield a sentence for each fresh optimum whose chains ran out before it was precise."""
    for instance in instances:
        reference = instance.reference
        half_width = np.ptp(reference["error_interval"]) / 2 / reference["error"]
        if half_width > WIDEST:
            yield f"The optimum of {instance.name} is known only to ±{half_width:.0%}."


def _wrong_scales(submission: Submission, present: list[TaskInstance]) -> Iterator[str]:
    """Yield a sentence for each wrong scale, which names the instances that have it."""
    for scale, description in WRONG_SCALES.items():
        names = [one.name for one in present if submission.results[one.key].wrong_scale == scale]
        if names:
            yield f"The predictions for {', '.join(names)} {description}."


def _doubts(scored: TaskScore) -> Iterator[str]:
    """Yield a sentence if the task's errors are too good to be honest, or too bad to be meant."""
    if scored.is_far_below_1:
        yield (
            f"SUSPICIOUS: the ratio on {scored.task.name} is {scored.mean.value:.3g}, and "
            f"{scored.ratios.min():.3g} on one instance. No method beats the optimum by so much, "
            "so the teacher or its seed has reached this one."
        )
    elif scored.is_suspicious:
        yield (
            f"SUSPICIOUS: the interval on {scored.task.name}, {span_text(scored.mean.interval)}, "
            f"lies wholly below 1. {_CHECK}"
        )
    useless = [
        instance.name
        for instance, error in zip(scored.task.instances, scored.errors, strict=True)
        if error > _NO_SKILL * instance.reference["constant_error"]
    ]
    if useless:
        yield (
            f"The predictions for {', '.join(useless)} are worse than a constant. Check that they "
            "are for that instance's X_test, in its order, and on the scale of y."
        )


def ratio_text(value: float) -> str:
    return f"{value:#.3g}".removesuffix(".")


def span_text(interval: Sequence[float]) -> str:
    return " to ".join(map(ratio_text, interval))


def amount_text(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"{amount:,.0f}" if amount >= 10 else f"{amount:.1f}"
