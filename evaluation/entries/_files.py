"""The way in for any program: data go out as files, and predictions come back as files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bayes_fl.utils import InputError, read_text, replacing, require_writable, unknown
from evaluation.entries._strays import strays
from evaluation.entries._submission import Result, Submission, one_line
from evaluation.suite import Task, TaskInstance, tasks as find_tasks

_FORMAT_VERSION = 1
_ABOUT = "method.json"
_NOT_AN_ARRAY = "It is not a whole array of numbers as numpy.save writes one"


class _About(BaseModel):
    """What an entrant says of their method."""

    model_config = ConfigDict(extra="forbid", strict=True)

    name: str | None = None
    told: str | list[str] | None = None
    hardware: str | None = None
    seconds: dict[
        str, Annotated[float, Field(ge=0, allow_inf_nan=False)]
    ] = {}  # by the name of the instance


def export_tasks(folder: str | Path, tasks: str | Iterable[str] | None = None) -> list[Path]:
    """Write `NAME-SEED.npz` for each instance, with `X`, `y` and `X_test`, and return the files.

    Args:
        folder: It is made if need be.
        tasks: The names of some tasks; by default all.
    """
    files = []
    for task in find_tasks(tasks):
        for instance in task.instances:
            path = Path(folder) / f"{instance.name}.npz"
            require_writable(path)
            X, y, X_test, _ = instance.draw()
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(
                    file,
                    allow_pickle=False,
                    X=X,
                    y=y,
                    X_test=X_test,
                    format_version=_FORMAT_VERSION,
                )
            files.append(path)
    return files


def read_predictions(folder: Path) -> Submission:
    """A file that cannot be scored is named among the faults, and costs only its own task."""
    every = find_tasks()
    names = [instance.name for task in every for instance in task.instances]
    about = _read_about(folder / _ABOUT, names)
    told = ", ".join(about.told) or "nothing" if isinstance(about.told, list) else about.told
    name = one_line(about.name or "") or folder.resolve().name
    submission = Submission(name, told, hardware=about.hardware)
    submission.faults += strays(folder, names)
    for task in every:
        submission.faults += _absent(folder, task)
        for instance in task.instances:
            if (path := _path(folder, instance)).exists():
                _add(submission, instance, path, about.seconds.get(instance.name))
    return submission


def _path(folder: Path, instance: TaskInstance) -> Path:
    return folder / f"{instance.name}.npy"


def _add(submission: Submission, instance: TaskInstance, path: Path, seconds: float | None) -> None:
    drawn = (
        instance.draw()
    )  # a fingerprint that does not match is no fault of the file's, and stops everything
    try:
        assessed = instance.assess(_read_array(path), drawn)
    except InputError as error:
        submission.faults.append(f"{path.name} is not scored. {error}")
    else:
        submission.results[instance.key] = Result(**assessed, seconds=seconds)


def _read_array(path: Path) -> np.ndarray:
    """Mapped, so that a file of the wrong size is refused without being read."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways
        raise InputError(f"{_NOT_AN_ARRAY} ({error}).") from None
    if array.offset + array.nbytes != path.stat().st_size:
        raise InputError(f"{_NOT_AN_ARRAY} (the file is longer than its header says).")
    return array


def _absent(folder: Path, task: Task) -> Iterator[str]:
    absent = [
        path.name for instance in task.instances if not (path := _path(folder, instance)).exists()
    ]
    if absent:
        yield f"The task {task.name} lacks {', '.join(absent)}."


def _read_about(path: Path, names: list[str]) -> _About:
    if not path.exists():
        return _About()
    try:
        about = _About.model_validate_json(read_text("description", path, 10**6))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"][:2])
        raise InputError(
            f"{path}: {place}{first['msg']}. Its keys are {', '.join(_About.model_fields)}."
        ) from None
    if wrong := [name for name in about.seconds if name not in names]:
        raise InputError(f"{path}: seconds: {unknown('instance', wrong[0], names)}")
    return about
