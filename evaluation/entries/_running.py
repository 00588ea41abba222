"""The way in for an estimator: the harness fits it to every instance, with resuming, jobs and Dask."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bayes_fl.utils import InputError
from evaluation.config import load_current_code, make_entry
from evaluation.entries._rows import read_run
from evaluation.entries._score import Score, score_submission
from evaluation.methods import lookup, method_name, spell_settings
from evaluation.registry import Settings
from evaluation.store import Store
from evaluation.suite import SUITE, Task, tasks as find_tasks
from evaluation.sweep import execute, make_plan, require_own_folder

_OURS = (
    "name",
    "label",
    "problem",
    "seeds",
)  # the keys of a config's method that are not its settings


def benchmark(
    method: str,
    out: str | Path,
    *,
    tasks: str | Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    label: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Score:
    """Fit an estimator to the benchmark's instances, and score all that `out` then holds of it.

    Workers are spawned, so a script must call this under `if __name__ == "__main__":`.

    Args:
        method: A baseline's name, or your estimator as `package.module:Class`.
        out: A run's folder. Running again resumes it, or adds other tasks.
        tasks: The names of the tasks to compute now; by default all.
        settings: The method's settings, as in a config, except that a list is one value and not a grid.
        label: Its name on the leaderboard; by default the method with its settings.
        jobs: Worker processes; by default as many as the cores and the memory allow.
        scheduler: The address of a Dask scheduler to use instead.
        progress: Show a progress bar on standard error.
    """
    from evaluation.report import write_report

    method, chosen = method_name(method), find_tasks(tasks)
    load_current_code([method, dict(settings or {})])
    settings = _checked(method, dict(settings or {}))
    refusals = {
        task.name: refusal for task in find_tasks() if (refusal := _refusal(method, settings, task))
    }
    if all(task.name in refusals for task in chosen):
        raise InputError(refusals[chosen[0].name])
    instances = [instance for task in chosen for instance in task.instances]
    for instance in instances:
        instance.draw()  # checks its fingerprints

    label = label or " ".join(
        [method.rpartition(":")[2], *(f"{key}={value}" for key, value in settings.items())]
    )
    accepted = [task for task in find_tasks() if task.name not in refusals]
    store = Store(out)
    plan = make_plan(_config(method, settings, label, accepted), store, None, jobs, scheduler, None)
    problems = [instance.problem.settings() for instance in instances]
    plan = plan._replace(
        cells=[cell for cell in plan.cells if cell.problem in problems],
        missing=[cell for cell in plan.missing if cell.problem in problems],
    )
    if unstored := execute(plan, store, scheduler, progress).unstored:
        warnings.warn(unstored, stacklevel=2)
    require_own_folder(plan, store)
    write_report(out)

    (submission,) = read_run(store.folder)
    submission.faults += [
        f"It refuses {task.name}. {refusals[task.name]}" for task in chosen if task.name in refusals
    ]
    return score_submission(submission)


def _checked(method: str, settings: Settings) -> Settings:
    if not lookup(method).learns:
        raise InputError(
            f"{method} is given the whole problem. The benchmark is for methods that learn from X and y."
        )
    if taken := [key for key in settings if key.lower() in _OURS]:
        raise InputError(
            f"{taken[0]} cannot be a method's setting. The tasks fix the problems and the seeds."
        )
    return spell_settings(lookup(method), settings)


def _refusal(method: str, settings: Settings, task: Task) -> str | None:
    try:
        make_entry(task.instances[0].problem, method, settings)
    except InputError as error:
        return str(error)
    return None


def _config(method: str, settings: Settings, label: str, tasks: list[Task]) -> dict[str, Any]:
    """It lists every task, so that the folder keeps those of earlier calls."""
    single = {
        key: [list(value)] if isinstance(value, list | tuple) else value
        for key, value in settings.items()
    }
    shared = {"name": method, "label": label} | single
    return {
        "title": f"{label} on the benchmark bayes-fl {SUITE}",
        "optimum": "benchmark",
        "figures": [],
        "problem": {},
        "methods": [
            shared | {"problem": task.problem, "seeds": list(task.seeds)} for task in tasks
        ],
    }
