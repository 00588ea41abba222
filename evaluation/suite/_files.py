"""The way in for any program: the data go out as files, and predictions come back."""

import difflib
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bayes_fl.utils import InputError, read_text, replacing, require_writable, unknown
from evaluation.suite._instances import FRESH_MARK
from evaluation.suite._submissions import InstanceResult, Submission, declared, one_line
from evaluation.suite._tasks import TASK_NAMES, Names, Suite, task_named, tasks as find_tasks

DESCRIPTION = "method.json"
_FORMAT_VERSION = 1  # of the exported data
_ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"}
_IN_SUBFOLDERS = ("[!.]*/*.npy", "[!.]*/*/*.npy")  # an unpacked archive often adds a level
_NOT_AN_ARRAY = "It is not a whole array of numbers as numpy.save writes one"

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Description(BaseModel):
    """What an entrant says of their method, in method.json. Times go by the instance's name.

    `benchmark` writes `estimator`, a hash of the object that made the predictions.
    """

    model_config = ConfigDict(extra="forbid", strict=True)

    name: str | None = None
    about: str | None = None
    told: str | list[str] | None = None
    hardware: str | None = None
    seconds: dict[str, Seconds] = {}
    cpu_seconds: dict[str, Seconds] = {}
    unit_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    estimator: str | None = None


def export_tasks(
    folder: str | Path, tasks: Names = None, *, suite: str | None = None, fresh: int | None = None
) -> list[Path]:
    """Write a file for each instance, with `X`, `y` and `X_test`, and return the files.

    Args:
        folder: It is made if need be.
        tasks: The names of some tasks; by default all of the suite.
        suite: `v1`, `v2` or `quick`. By default it is `v1`, unless only `v2` has one of the tasks.
        fresh: A seed for new instances. Their files do not tell it.
    """
    files = []
    for task in find_tasks(tasks, suite=suite, fresh=fresh):
        for instance in task.instances:
            path = Path(folder) / f"{instance.name}.npz"
            require_writable(path)
            data = instance.draw()
            arrays = {"X": data.X, "y": data.y, "X_test": data.X_test}
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays, format_version=_FORMAT_VERSION)
            files.append(path)
    return files


def read_predictions(folder: Path, suite: Suite) -> Submission:
    """Return the files' results. One that cannot be scored is a fault, and costs only its task."""
    about = read_description(folder, suite)
    submission = Submission(
        name=one_line(about.name or "") or folder.resolve().name,
        told=declared(about.told),
        faults=list(_stray_files(folder, suite)),
        hardware=about.hardware,
        about=about.about,
    )
    if about.cpu_seconds and not about.unit_seconds:
        submission.faults.append(
            f"{DESCRIPTION} has cpu_seconds but no unit_seconds, so the compute is unknown. "
            "Give what `bayes-fl tasks --unit` prints on the machine that made the predictions."
        )
    for task in suite.tasks:
        paths = {instance: folder / f"{instance.name}.npy" for instance in task.instances}
        absent = [path.name for path in paths.values() if not path.exists()]
        if 0 < len(absent) < len(paths):  # the score names a task that is absent altogether
            submission.faults.append(f"The task {task.name} lacks {', '.join(absent)}.")
        for instance, path in paths.items():
            if path.name in absent:
                continue
            data = instance.draw()  # a wrong fingerprint is no fault of the file's, and stops all
            try:
                assessed = instance.assess(_read_array(path), data)
            except InputError as error:
                submission.faults.append(f"{path.name} is not scored. {error}")
                continue
            submission.results[instance.key] = InstanceResult(
                **assessed,
                seconds=about.seconds.get(instance.name),
                cpu_seconds=about.cpu_seconds.get(instance.name),
                unit_seconds=about.unit_seconds,
            )
    return submission


def read_description(folder: Path, suite: Suite) -> Description:
    """Return what the folder's method.json says, which is nothing if there is none."""
    path = folder / DESCRIPTION
    if not path.exists():
        return Description()
    try:
        about = Description.model_validate_json(read_text("description", path, 10**6))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"][:2])
        keys = ", ".join(Description.model_fields)
        raise InputError(f"{path}: {place}{first['msg']}. Its keys are {keys}.") from None
    names = _known_names(suite)
    for key in ("seconds", "cpu_seconds"):
        for name in getattr(about, key):
            if name not in names and FRESH_MARK not in name:
                raise InputError(f"{path}: {key}: {unknown('instance', name, names)}")
    return about


def _known_names(suite: Suite) -> list[str]:
    """Return those of the suite's instances, and of the stored instances of every other suite."""
    stored = [one for name in TASK_NAMES for one in task_named(name).instances]
    return list(dict.fromkeys(instance.name for instance in (*suite.instances, *stored)))


def _read_array(path: Path) -> np.ndarray:
    """Return the file's array mapped into memory, so that one of the wrong size is never read."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways
        raise InputError(f"{_NOT_AN_ARRAY} ({error}).") from None
    if array.offset + array.nbytes != path.stat().st_size:
        raise InputError(f"{_NOT_AN_ARRAY} (the file is longer than its header says).")
    return array


def _stray_files(folder: Path, suite: Suite) -> Iterator[str]:
    """Yield a sentence for each file or subfolder that seems meant to be scored, and is not."""
    names = _known_names(suite)
    expected = [f"{instance.name}.npy" for instance in suite.instances]
    absent = {file for file in expected if not (folder / file).exists()}
    for path in sorted(folder.iterdir()):
        if path.name in expected or path.name.startswith(".") or path.is_dir():
            continue
        is_of_another_suite = path.stem in names or FRESH_MARK in path.stem
        if is_of_another_suite and f"{path.stem}.npy" not in expected:
            continue
        if path.suffix == ".npz" and path.stem in names:
            wanted = f"{path.stem}.npy"
            if wanted in absent and not _is_exported(path):
                yield f"{path.name} is not scored. Save one array with numpy.save, as {wanted}."
        elif hint := _hint_for_name(path, expected):
            yield f"{path.name} is not scored, since no instance has that file. {hint}"
        elif absent and path.suffix.lower() in _ARCHIVES:
            yield f"{path.name} is not scored, since it is an archive. Unpack it."

    below = [path for pattern in _IN_SUBFOLDERS for path in folder.glob(pattern)]
    for subfolder in sorted({path.parent for path in below if path.name in absent}):
        yield (
            f"The predictions in the subfolder {subfolder} are not scored. "
            "Give that folder, or move them up."
        )


def _is_exported(path: Path) -> bool:
    """Return whether the file is an instance's data, as `export_tasks` writes them."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "X_test.npy" in archive.namelist()
    return False


def _hint_for_name(path: Path, expected: list[str]) -> str | None:
    """Return advice if the file is named like predictions."""
    stem = path.name.lower().partition(".")[0]
    if close := difflib.get_close_matches(f"{stem}.npy", expected, n=1, cutoff=0.8):
        return f"Did you mean {close[0]}, written by numpy.save?"
    return "The names are NAME-SEED.npy." if path.suffix.lower() == ".npy" else None
