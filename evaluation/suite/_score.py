"""From a method's errors to each task's ratio to the optimum, and to the one score.

Both are geometric means with 90% intervals: first over a task's instances, and then over tasks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayes_fl.utils import InputError, plain
from bayes_fl.verdict import notebook_table, with_interval
from evaluation.store import stored_reference
from evaluation.suite._submissions import Submission, open_submissions
from evaluation.suite._tasks import SUITE, WRONG_SCALES, Task, all_instances, all_tasks

# The optimum is the best on average over teachers, so luck can take a method a few per cent below
# it, but not so far as these.
_LEAST_TASK_RATIO = 0.9
_LEAST_INSTANCE_RATIO = 0.75
_NO_SKILL = 1.3  # times the error of the best constant
_SMALLEST_ERROR = 1e-30  # stands for an error of 0, which the teacher itself has
_SUMMARY = (
    *("name", "told", "score", "score_interval", "suspicious", "seconds"),
    *("tasks", "missing", "failed", "warnings"),
)


class GeometricMean(NamedTuple):
    log: float
    variance: float  # of `log`
    degrees: float  # of freedom, of that variance

    @property
    def value(self) -> float:
        return float(np.exp(self.log))

    @property
    def interval(self) -> tuple[float, float]:
        reach = stdtrit(self.degrees, 0.95) * np.sqrt(self.variance)
        return float(np.exp(self.log - reach)), float(np.exp(self.log + reach))


def over_instances(
    errors: np.ndarray, divisors: np.ndarray, known_se: np.ndarray | float = 0.0
) -> GeometricMean:
    """Return the mean of errors / divisors over a task's instances.

    The scatter of the ratios holds every source of noise, the method's own luck included. But so
    few instances can scatter too little by chance. The variance is therefore at least that of
    `known_se`, the ratios' relative standard errors.
    """
    logs = np.log(errors.clip(_SMALLEST_ERROR)) - np.log(divisors.clip(_SMALLEST_ERROR))
    variance = max(logs.var(ddof=1), np.mean(np.square(known_se))) / logs.size
    return GeometricMean(float(logs.mean()), float(variance), degrees=logs.size - 1)


def over_tasks(means: Sequence[GeometricMean]) -> GeometricMean:
    """Return the mean of the tasks' means, with Welch and Satterthwaite's degrees of freedom.

    The tasks are fixed, so their differences are no noise.
    """
    logs, variances, degrees = np.transpose(means)
    total = variances.sum()
    pooled_degrees = total**2 / np.sum(variances**2 / degrees) if total else degrees.sum()
    return GeometricMean(float(logs.mean()), float(total / len(means) ** 2), float(pooled_degrees))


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
        """Whether it is so far below the optimum somewhere that it must have seen the teacher."""
        return any(task.is_suspicious for task in self._tasks.values())

    @property
    def seconds(self) -> float | None:
        """The time for one instance of every task that has a ratio, if each is known."""
        each = [task.seconds for task in self._tasks.values()]
        return sum(filter(None, each)) if each and None not in each else None

    @property
    def _overall(self) -> GeometricMean:
        return over_tasks([task.mean for task in self._tasks.values()])

    def summary(self) -> dict[str, Any]:
        """Return the public attributes as JSON values."""
        return {"suite": SUITE} | {name: plain(getattr(self, name)) for name in _SUMMARY}

    def describe(self) -> str:
        """Return the text that the command prints."""
        lines = [f"{'task':14}{'ratio':>7}  {'90% interval':18}{'seconds':>8}"]
        for name, task in self._tasks.items():
            ratio = f"{ratio_text(task.mean.value):>7}  {span_text(task.mean.interval):18}"
            mark = "  SUSPICIOUS" if task.is_suspicious else ""
            lines.append(f"{name:14}{ratio}{seconds_text(task.seconds):>8}{mark}")
        lines.append(f"Told: {self.told or 'not stated'}.")
        if self.missing:
            missing = ", ".join(self.missing)
            lines.append(f"There is no score without all tasks. Missing: {missing}.")
        else:
            lines.append(
                f"{self.name} is {ratio_text(self._overall.value)} times optimal on bayes-fl "
                f"{SUITE} (90% interval {span_text(self._overall.interval)})."
            )
        return "\n".join(lines)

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
        title = f"{self.name}: times the optimum on bayes-fl {SUITE}"
        return notebook_table(title, lines, self.warnings)


def score_predictions(folder: str | Path) -> Score:
    """Return the score of the files `NAME-SEED.npy`, which hold predictions on each `X_test`.

    The folder that `benchmark` wrote can be scored too. A file that is missing or unusable is named
    in `warnings`.

    Args:
        folder: It holds the predictions, and perhaps `method.json`.
    """
    submissions = open_submissions(folder)
    if len(submissions) > 1:
        raise InputError(
            f"{folder} holds {len(submissions)} methods. Compare them with `bayes-fl leaderboard`."
        )
    return score_submission(submissions[0])


def score_submission(submission: Submission) -> Score:
    """Return its score, with a warning for each fault and for each doubt about its predictions."""
    scored = {
        task.name: _score_task(task, submission)
        for task in all_tasks()
        if all(instance.key in submission.results for instance in task.instances)
    }
    doubts = [doubt for task in scored.values() for doubt in _doubts(task)]
    return Score(
        name=submission.name,
        told=submission.told,
        missing=[task.name for task in all_tasks() if task.name not in scored],
        warnings=[*submission.faults, *_wrong_scales(submission), *doubts],
        failed=submission.failed,
        _tasks=scored,
    )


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
    )


def _wrong_scales(submission: Submission) -> Iterator[str]:
    """Yield a sentence for each wrong scale, which names the instances that have it."""
    present = [instance for instance in all_instances() if instance.key in submission.results]
    for scale, description in WRONG_SCALES.items():
        names = [one.name for one in present if submission.results[one.key].wrong_scale == scale]
        if names:
            yield f"The predictions for {', '.join(names)} {description}."


def _doubts(scored: TaskScore) -> Iterator[str]:
    """Yield a sentence if the task's errors are too good to be honest, or too bad to be meant."""
    if scored.is_suspicious:
        yield (
            f"SUSPICIOUS: the ratio on {scored.task.name} is {scored.mean.value:.3g}, and "
            f"{scored.ratios.min():.3g} on one instance. No method beats the optimum by so much, "
            "so the teacher or its seed has reached this one."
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


def seconds_text(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:,.0f}" if seconds >= 10 else f"{seconds:.1f}"
