"""The way in for an estimator: a sweep fits it to every instance, with resuming, jobs and Dask."""

import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_fl.utils import InputError, shows_progress, unchanging_code, write_atomically
from evaluation.config import METHOD_KEYS, load_current_code, make_entry
from evaluation.methods import lookup, method_name, spell_settings
from evaluation.registry import Settings
from evaluation.store import Store
from evaluation.suite._files import DESCRIPTION, Description, read_description, read_predictions
from evaluation.suite._fresh import solve
from evaluation.suite._instances import TaskInstance
from evaluation.suite._runs import cells_of, is_run, read_run
from evaluation.suite._score import Score, score_submission
from evaluation.suite._submissions import Submission, declared, failure_sentences
from evaluation.suite._tasks import TASK_NAMES, Names, Suite, task_named, task_names, tasks_in
from evaluation.sweep import complete, make_plan, require_own_folder


def benchmark(
    method: Any,
    out: str | Path | None = None,
    *,
    suite: str | None = None,
    tasks: Names = None,
    instances: Names = None,
    fresh: int | None = None,
    settings: Mapping[str, Any] | None = None,
    label: str | None = None,
    told: str | Iterable[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> Score:
    """Fit an estimator to the benchmark's instances, and return the score of all that `out` holds.

    Workers are spawned, so a script must call this under `if __name__ == "__main__":`.

    Args:
        method: A baseline's name, or your estimator as `package.module:Class`. It may also be the
            class itself or an object with `fit` and `predict`, which is then fitted in this
            process, one copy to each instance.
        out: A folder for the results. Running again resumes it, or adds other tasks. Without one,
            only the score is kept.
        suite: `v1`, `v2` or `quick`. By default it is `v1`, unless only `v2` has one of the tasks.
        tasks: The names of the tasks to compute now; by default all of the suite.
        instances: Single instances to compute, such as `relu-1000`. `relu-1` is the first of that
            task, also among fresh ones.
        fresh: A seed for new instances, in place of the stored ones. Their optima are computed
            first, unless this machine has done so before.
        settings: The method's settings, as in a config, except that a list is one value and not a
            grid. For a class that is given itself, they are its arguments.
        label: Its name on the leaderboard; by default the method with its settings.
        told: What it knows of the problems besides what the harness tells it, such as `["k"]`.
            This only declares, and an empty list says that there is nothing more.
        jobs: Worker processes; by default as many as the cores and the memory allow.
        scheduler: The address of a Dask scheduler to use instead.
        progress: Whether to show progress. By default it is shown in a terminal or a notebook.
    """
    progress = shows_progress(progress)
    named_tasks = task_names(tasks)
    named_instances = [instances] if isinstance(instances, str) else list(instances or ())
    chosen = Suite.choose(suite, fresh, holding={*named_tasks, *tasks_in(named_instances)})
    wanted = [one for task in chosen.tasks_named(named_tasks) for one in task.instances]
    wanted += map(chosen.instance_named, named_instances)

    with tempfile.TemporaryDirectory() as scratch:
        entry = _Entry(
            suite=chosen,
            instances=list(dict.fromkeys(wanted)) or chosen.instances,
            folder=Path(scratch if out is None else out),
            settings=dict(settings or {}),
            label=label,
            told=declared(told),
            jobs=jobs,
            progress=progress,
        )
        if isinstance(method, str):
            submission = entry.by_name(method_name(method), scheduler)
        elif scheduler:
            raise InputError("A cluster cannot reach an object. Name its class as module:Class.")
        else:
            submission = entry.by_object(method)
    entry.solve([one for one in chosen.instances if one.key in submission.results])
    return score_submission(submission, chosen)


@dataclass(frozen=True, kw_only=True)
class _Entry:
    """What `benchmark` was asked to do, whichever form the method has."""

    suite: Suite
    instances: list[TaskInstance]  # those to compute now
    folder: Path
    settings: Settings
    label: str | None
    told: str | None
    jobs: int | None
    progress: bool

    def solve(self, instances: list[TaskInstance]) -> None:
        """Compute any optima that are not known yet."""
        solve(instances, self.jobs, self.progress)

    def by_object(self, given: Any) -> Submission:
        """Return the results of a class or an object, which is fitted in this process."""
        from evaluation.suite._objects import as_estimator, write_predictions

        estimator = as_estimator(given, self.settings)
        _check_fingerprints(self.instances)
        about = Description(name=self._label(type(estimator).__name__), told=self.told)
        failures = write_predictions(
            estimator, self.instances, self.suite, self.folder, about, self.progress
        )
        submission = read_predictions(self.folder, self.suite)
        unusable = [fault for fault in submission.faults if not fault.startswith("The task")]
        submission.faults = [*failure_sentences(failures), *unusable]
        submission.failed = sum(map(len, failures.values()))
        if submission.faults:  # no report has them, and the caller may read only the score
            warnings.warn(submission.faults[0], stacklevel=3)
        return submission

    def by_name(self, method: str, scheduler: str | None) -> Submission:
        """Return the results of a method that workers can import, from a sweep."""
        settings = _checked_settings(method, self.settings)
        # The config lists the folder's earlier instances too, so that the folder keeps them.
        earlier = [one for one, _ in cells_of(self.folder)] if is_run(self.folder) else []
        earlier = [instance for instance in earlier if instance.reference]
        refusals = _refusals(method, settings, [*self.instances, *earlier])
        accepted = [instance for instance in self.instances if instance.task not in refusals]
        if not accepted:
            raise InputError(refusals[self.instances[0].task])
        _check_fingerprints(accepted)
        self.solve(accepted)

        listed = [instance for instance in (*accepted, *earlier) if instance.task not in refusals]
        label = self._label(method.rpartition(":")[2])
        config = _config(method, settings, label, listed)
        self._sweep(config, accepted, scheduler)
        if self.told is not None:
            about = read_description(self.folder, self.suite).model_copy(update={"told": self.told})
            write_atomically(self.folder / DESCRIPTION, about.model_dump_json(exclude_unset=True))

        (submission,) = read_run(self.folder, self.suite)
        for task in dict.fromkeys(instance.task for instance in self.instances):
            if task in refusals:
                submission.faults.append(f"It refuses {task}. {refusals[task]}")
        return submission

    def _sweep(self, config: Settings, due: list[TaskInstance], scheduler: str | None) -> None:
        """Compute the config's cells on these instances, and write the folder's report."""
        store = Store(self.folder)
        plan = make_plan(config, store, jobs=self.jobs, scheduler=scheduler)
        problems = [instance.problem.settings() for instance in due]
        plan = plan._replace(
            cells=[cell for cell in plan.cells if cell.problem in problems],
            missing=[cell for cell in plan.missing if cell.problem in problems],
        )
        complete(plan, store, scheduler, self.progress)
        require_own_folder(plan, store)

    def _label(self, method: str) -> str:
        words = [f"{key}={value}" for key, value in self.settings.items()]
        return self.label or " ".join([method, *words])


def _check_fingerprints(instances: list[TaskInstance]) -> None:
    for instance in instances:
        instance.draw()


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


@unchanging_code()
def _refusals(method: str, settings: Settings, instances: list[TaskInstance]) -> dict[str, str]:
    """Return the method's reason for each of these instances' tasks that it refuses."""
    refusals = {}
    for task, instance in {instance.task: instance for instance in instances}.items():
        try:
            make_entry(instance.problem, method, settings)
        except InputError as error:
            refusals[task] = str(error)
    return refusals


def _config(method: str, settings: Settings, label: str, instances: list[TaskInstance]) -> Settings:
    """Return the config of a sweep with this one method on these instances."""
    # In a config a list is a grid, so a value that is a list becomes a grid of one.
    table = {"name": method, "label": label} | {
        key: [list(value)] if isinstance(value, list | tuple) else value
        for key, value in settings.items()
    }
    seeds = defaultdict(set)
    for instance in instances:
        seeds[instance.task].add(instance.problem.seed)
    return {
        "title": f"{label} on the benchmark of bayes-fl",
        "optimum": "benchmark",
        "figures": [],
        "problem": {},
        "methods": [
            table | {"problem": task_named(task).problem, "seeds": sorted(seeds[task])}
            for task in TASK_NAMES
            if task in seeds
        ],
    }
