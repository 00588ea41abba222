"""The way in for an estimator: a sweep fits it to every instance, with resuming, jobs and Dask."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bayes_fl.utils import InputError
from evaluation.config import METHOD_KEYS, load_current_code, make_entry
from evaluation.methods import lookup, method_name, spell_settings
from evaluation.registry import Settings
from evaluation.store import Store
from evaluation.suite._score import Score, score_submission
from evaluation.suite._submissions import read_run
from evaluation.suite._tasks import SUITE, Task, all_tasks, tasks as find_tasks
from evaluation.sweep import complete, make_plan, require_own_folder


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
    """Fit an estimator to the benchmark's instances, and return the score of all that `out` holds.

    Workers are spawned, so a script must call this under `if __name__ == "__main__":`.

    Args:
        method: A baseline's name, or your estimator as `package.module:Class`.
        out: A run's folder. Running again resumes it, or adds other tasks.
        tasks: The names of the tasks to compute now; by default all.
        settings: The method's settings, as in a config, except that a list is one value and not a
            grid.
        label: Its name on the leaderboard; by default the method with its settings.
        jobs: Worker processes; by default as many as the cores and the memory allow.
        scheduler: The address of a Dask scheduler to use instead.
        progress: Show a progress bar on standard error.
    """
    method = method_name(method)
    chosen = find_tasks(tasks)
    settings = _checked_settings(method, dict(settings or {}))
    refusals = _refusals(method, settings)
    if all(task.name in refusals for task in chosen):
        raise InputError(refusals[chosen[0].name])
    instances = [instance for task in chosen for instance in task.instances]
    for instance in instances:
        instance.draw()  # which checks its fingerprints

    if not label:
        words = [f"{key}={value}" for key, value in settings.items()]
        label = " ".join([method.rpartition(":")[2], *words])
    # The config lists every task, so that the folder keeps those of earlier calls.
    accepted = [task for task in all_tasks() if task.name not in refusals]
    config = _config(method, settings, label, accepted)
    store = Store(out)
    plan = make_plan(config, store, jobs=jobs, scheduler=scheduler)
    problems = [instance.problem.settings() for instance in instances]
    plan = plan._replace(
        cells=[cell for cell in plan.cells if cell.problem in problems],
        missing=[cell for cell in plan.missing if cell.problem in problems],
    )
    complete(plan, store, scheduler, progress)
    require_own_folder(plan, store)

    (submission,) = read_run(store.folder)
    for task in chosen:
        if task.name in refusals:
            submission.faults.append(f"It refuses {task.name}. {refusals[task.name]}")
    return score_submission(submission)


def _checked_settings(method: str, settings: Settings) -> Settings:
    """Return the settings under the method's own names, if it can be entered with them."""
    load_current_code([method, settings])
    if not lookup(method).learns:
        raise InputError(
            f"{method} is given the whole problem. "
            "The benchmark is for methods that learn from X and y."
        )
    for key in settings:
        if key.lower() in METHOD_KEYS:
            raise InputError(
                f"{key} cannot be a method's setting. The tasks fix the problems and the seeds."
            )
    return spell_settings(lookup(method), settings)


def _refusals(method: str, settings: Settings) -> dict[str, str]:
    """Return the method's reason for each task that it refuses, by the task's name."""
    refusals = {}
    for task in all_tasks():
        try:
            make_entry(task.instances[0].problem, method, settings)
        except InputError as error:
            refusals[task.name] = str(error)
    return refusals


def _config(method: str, settings: Settings, label: str, tasks: list[Task]) -> Settings:
    """Return the config of a sweep with this one method on these tasks."""
    # In a config a list is a grid, so a value that is a list becomes a grid of one.
    table = {"name": method, "label": label} | {
        key: [list(value)] if isinstance(value, list | tuple) else value
        for key, value in settings.items()
    }
    return {
        "title": f"{label} on the benchmark bayes-fl {SUITE}",
        "optimum": "benchmark",
        "figures": [],
        "problem": {},
        "methods": [table | {"problem": task.problem, "seeds": list(task.seeds)} for task in tasks],
    }
