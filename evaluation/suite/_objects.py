"""The way in for an estimator that exists only in this process, as one from a notebook does.

Workers cannot import such an object, so it is fitted here. What it leaves is a folder of
predictions, which is scored like any other.
"""

import inspect
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from bayes_fl.utils import InputError, progress_bar, replacing, source_hash, write_atomically
from evaluation.methods import Clock, mean_label, unit_seconds
from evaluation.registry import Settings, family_of
from evaluation.suite._files import DESCRIPTION, Description, read_description
from evaluation.suite._instances import TaskInstance
from evaluation.suite._submissions import join_told
from evaluation.suite._tasks import Suite


def as_estimator(given: Any, settings: Settings) -> Any:
    """Return an unfitted copy of the object, or an object of the class, with these settings."""
    if not (hasattr(given, "fit") and hasattr(given, "predict")):
        raise InputError(
            f"The method must be a name, or have the methods fit and predict, unlike {given!r}."
        )
    if "tell" in settings:
        raise InputError(
            "To have an object told things, give its class the attribute told_settings, "
            'as in told_settings = ("activation",).'
        )
    if inspect.isclass(given):
        return given(**settings)
    if settings:
        raise InputError("An estimator object has its own settings, so leave out `settings`.")
    return clone(given, safe=False)


def write_predictions(
    estimator: Any,
    instances: list[TaskInstance],
    suite: Suite,
    folder: Path,
    about: Description,
    progress: bool,
) -> dict[str, list[str]]:
    """Fit a copy to each instance that the folder lacks. Return the failed ones, by the error."""
    about = _begin(folder, suite, about.model_copy(update={"estimator": _identity(estimator)}))
    failures = defaultdict(list)
    with progress_bar("instances", progress) as report:
        for done, instance in enumerate(instances):
            report(done / len(instances), instance.name)
            if instance.name in about.seconds and _file(folder, instance.name).exists():
                continue
            try:
                _enter(estimator, instance, folder, about)
            except Exception as error:  # the user's code may raise anything
                failures[f"{type(error).__name__}: {error}"].append(instance.name)
    return failures


def _identity(estimator: Any) -> str:
    """Return a hash of the object, with the code and the globals of a class from a notebook.

    An object that cannot be pickled gets a new one each time, and so is never resumed.
    """
    with suppress(Exception):
        pickled = joblib.wrap_non_picklable_objects(estimator, keep_wrapper=False)
        return joblib.hash([pickled, source_hash(type(estimator))])
    return joblib.hash(time.time())


def _begin(folder: Path, suite: Suite, about: Description) -> Description:
    """Return the description to go on with. Predictions of an earlier object are put aside."""
    earlier = read_description(folder, suite)
    is_foreign = folder.exists() and not earlier.estimator and any(folder.iterdir())
    if is_foreign:
        raise InputError(f"{folder} holds other files. Give an estimator object a new folder.")
    if earlier.estimator == about.estimator:
        told = join_told([str(earlier.told or ""), str(about.told or "")])
        about = earlier.model_copy(update={"name": about.name, "told": told})
    elif earlier.estimator:
        files = list(folder.glob("*.npy"))
        aside = folder / ".earlier" / earlier.estimator
        aside.mkdir(parents=True, exist_ok=True)
        for path in (*files, folder / DESCRIPTION):
            path.replace(aside / path.name)
    _write_description(folder, about)
    return about


def _enter(template: Any, instance: TaskInstance, folder: Path, about: Description) -> None:
    """Write one instance's predictions, and add its times to the description."""
    data = instance.draw()
    estimator = clone(template, safe=False)
    told = _tell(estimator, instance)
    began = time.perf_counter()
    with Clock() as clock:
        estimator.fit(data.X, data.y)
        predictions = mean_label(estimator, instance.problem.teacher(), data.X_test)
    about.seconds[instance.name] = time.perf_counter() - began
    about.cpu_seconds[instance.name] = clock.seconds
    about.unit_seconds = unit_seconds()
    about.told = join_told([*told, str(about.told or "")])
    with replacing(_file(folder, instance.name)) as temporary, temporary.open("wb") as file:
        np.save(file, np.asarray(predictions), allow_pickle=False)
    _write_description(folder, about)


def _tell(estimator: Any, instance: TaskInstance) -> list[str]:
    """Give the estimator those of its `told_settings` that have their defaults, and name them."""
    known = family_of(vars(instance.problem)).known(instance.problem)
    parameters = inspect.signature(type(estimator)).parameters
    wanted = [name for name in getattr(estimator, "told_settings", ()) if name in known]
    told = [
        name
        for name in wanted
        if name in parameters and np.array_equal(getattr(estimator, name), parameters[name].default)
    ]
    for name in told:
        setattr(estimator, name, known[name])
    return told


def _file(folder: Path, name: str) -> Path:
    return folder / f"{name}.npy"


def _write_description(folder: Path, about: Description) -> None:
    write_atomically(folder / DESCRIPTION, about.model_dump_json(indent=1, exclude_none=True))
