"""One method's errors on the benchmark's instances, read from a user's folder.

The folder holds either files of predictions, which any program can make from the exported data, or
a run of the harness.
"""

import difflib
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bayes_fl.utils import InputError, read_text, replacing, require_writable, unknown
from evaluation.store import Row, Store, build_rows
from evaluation.suite._tasks import (
    TaskInstance,
    all_instances,
    all_tasks,
    instance_with,
    tasks as find_tasks,
)

_FORMAT_VERSION = 1  # of the exported data
_MOST_FAULTS = 5
_MOST_NAMES = 3
_ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"}
_IN_SUBFOLDERS = ("*/*.npy", "*/*/*.npy")  # an unpacked archive often adds a level
_NOT_AN_ARRAY = "It is not a whole array of numbers as numpy.save writes one"


class InstanceResult(NamedTuple):
    error: float  # on the test inputs
    se: float  # from their finite number
    seconds: float | None = None
    wrong_scale: str | None = None  # a key of WRONG_SCALES


@dataclass
class Submission:
    """One method's results, by whichever way they came in.

    Attributes:
        told: What it knew of the problem beyond X and y, or None if it does not say.
        results: By the instance's key.
        faults: Sentences on why results are absent.
        hardware: That on which its seconds were measured.
        failed: The number of its cells that failed in the harness.
    """

    name: str
    told: str | None = None
    results: dict[str, InstanceResult] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    hardware: str | None = None
    failed: int = 0

    def __post_init__(self) -> None:
        self.name = _one_line(self.name)
        self.told = self.told and _one_line(self.told)
        self.hardware = self.hardware and _one_line(self.hardware)

    def stored(self) -> dict[str, Any]:
        """Return its entry in baselines.json."""
        return {name: value for name, value in vars(self).items() if name != "name"}

    @classmethod
    def from_stored(cls, name: str, stored: dict[str, Any]) -> "Submission":
        """Return the submission that has this entry in baselines.json."""
        results = {key: InstanceResult(*values) for key, values in stored["results"].items()}
        return replace(cls(name, **stored), results=results)


def _one_line(text: str) -> str:
    """Return the text with one space for each run of white space and control characters."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def join_told(lists: Iterable[str | None]) -> str:
    """Return all that several fits were told, as one list with commas like each of theirs."""
    things = dict.fromkeys(thing for text in filter(None, lists) for thing in text.split(", "))
    return ", ".join(thing for thing in things if thing != "nothing") or "nothing"


def open_submissions(folder: str | Path) -> list[Submission]:
    """Return the folder's submissions that have a result. Refuse a folder without any."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. "
            "Give the one that holds the files NAME-SEED.npy, and unpack an archive first."
        )
    found = read_run(folder) if _is_run(folder) else [_read_predictions(folder)]
    usable = [submission for submission in found if submission.results]
    if not usable:
        faults = [fault for submission in found for fault in submission.faults]
        reasons = [fault for fault in faults if not fault.startswith("The task")]
        reasons = reasons[:_MOST_FAULTS] or [_contents(folder)]
        raise InputError(" ".join([f"{folder} has nothing to score.", *reasons]))
    return usable


def _contents(folder: Path) -> str:
    """Return a sentence on what the folder holds in place of results."""
    if _is_run(folder):
        return "Its run has fitted no estimator to an instance that `bayes-fl tasks` lists."
    names = sorted(path.name for path in folder.iterdir())
    held = ", ".join(names[:_MOST_NAMES]) or "nothing"
    if len(names) > _MOST_NAMES:
        held += f" and {len(names) - _MOST_NAMES:,} more"
    return (
        f"It holds {held}. "
        "Save the predictions on each X_test as NAME-SEED.npy, such as sparse-1000.npy."
    )


# A run of the harness


def _is_run(folder: Path) -> bool:
    """Return whether the harness has stored cells here. A run.json alone can be the user's own."""
    return (folder / "run.json").exists() and bool(Store(folder).keys_on_disk())


def read_run(folder: Path) -> list[Submission]:
    """Return a submission for each estimator that has cells on the benchmark's instances."""
    store = Store(folder)
    manifest = store.manifest()
    by_label = defaultdict(list)
    for planned, row in zip(manifest["rows"], build_rows(manifest, store.record), strict=True):
        instance = instance_with(planned["problem"])
        if instance and (row.test or row.status != "ok"):
            by_label[row.label].append((instance, row))
    return [_submission_of(label, cells) for label, cells in by_label.items()]


def _submission_of(label: str, cells: list[tuple[TaskInstance, Row]]) -> Submission:
    results = {}
    told = []
    failures = defaultdict(list)  # the instances' names, by the message
    for instance, row in cells:
        if row.status == "failed":
            failures[row.message].append(instance.name)
        elif row.test:
            test = row.test
            results[test["instance"]] = InstanceResult(
                test["error"], test["se"], row.seconds, test.get("wrong_scale")
            )
            # A width that was given as `k` or `k_c` is knowledge of the teacher too.
            told += [row.told, row.width_rule]
    _, first = cells[0]
    return Submission(
        name=label,
        told=join_told(told) if told else None,
        results=results,
        faults=[f"It failed on {', '.join(names)}. {text}" for text, names in failures.items()],
        settings={"method": first.method} | json.loads(first.settings),
        failed=sum(map(len, failures.values())),
    )


# Files: the data go out, and predictions come back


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
            data = instance.draw()
            arrays = {"X": data.X, "y": data.y, "X_test": data.X_test}
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays, format_version=_FORMAT_VERSION)
            files.append(path)
    return files


class _Description(BaseModel):
    """What an entrant says of their method, in method.json. `seconds` go by the instance's name."""

    model_config = ConfigDict(extra="forbid", strict=True)

    name: str | None = None
    told: str | list[str] | None = None
    hardware: str | None = None
    seconds: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}


def _read_predictions(folder: Path) -> Submission:
    """Return the files' results. One that cannot be scored is a fault, and costs only its task."""
    names = [instance.name for instance in all_instances()]
    about = _read_description(folder / "method.json", names)
    submission = Submission(
        name=_one_line(about.name or "") or folder.resolve().name,
        told=(", ".join(about.told) or "nothing") if isinstance(about.told, list) else about.told,
        faults=list(_stray_files(folder, names)),
        hardware=about.hardware,
    )
    for task in all_tasks():
        paths = {instance: folder / f"{instance.name}.npy" for instance in task.instances}
        if absent := [path.name for path in paths.values() if not path.exists()]:
            submission.faults.append(f"The task {task.name} lacks {', '.join(absent)}.")
        for instance, path in paths.items():
            if path.name in absent:
                continue
            data = instance.draw()  # a wrong fingerprint is no fault of the file's, and stops all
            try:
                assessed = instance.assess(_read_array(path), data)
            except InputError as error:
                submission.faults.append(f"{path.name} is not scored. {error}")
            else:
                seconds = about.seconds.get(instance.name)
                submission.results[instance.key] = InstanceResult(**assessed, seconds=seconds)
    return submission


def _read_description(path: Path, names: list[str]) -> _Description:
    if not path.exists():
        return _Description()
    try:
        about = _Description.model_validate_json(read_text("description", path, 10**6))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"][:2])
        keys = ", ".join(_Description.model_fields)
        raise InputError(f"{path}: {place}{first['msg']}. Its keys are {keys}.") from None
    for name in about.seconds:
        if name not in names:
            raise InputError(f"{path}: seconds: {unknown('instance', name, names)}")
    return about


def _read_array(path: Path) -> np.ndarray:
    """Return the file's array mapped into memory, so that one of the wrong size is never read."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways
        raise InputError(f"{_NOT_AN_ARRAY} ({error}).") from None
    if array.offset + array.nbytes != path.stat().st_size:
        raise InputError(f"{_NOT_AN_ARRAY} (the file is longer than its header says).")
    return array


def _stray_files(folder: Path, names: list[str]) -> Iterator[str]:
    """Yield a sentence for each file or subfolder that seems meant to be scored, and is not."""
    expected = [f"{name}.npy" for name in names]
    absent = {file for file in expected if not (folder / file).exists()}
    for path in sorted(folder.iterdir()):
        if path.name in expected or path.name.startswith(".") or path.is_dir():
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
