"""The checkpoint of one pass. Our gradient methods are stored as arrays, and any other as a pickle."""

import json
import pickle
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.utils import (
    InputError,
    current_code,
    digest,
    modules_named,
    replacing,
    require_version,
)
from evaluation.registry import Settings

FORMAT_VERSION = 1
_UNREADABLE = (OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile)


class Progress(NamedTuple):
    position: dict[str, Any] | None  # in the stream
    calls: int
    points: list[dict[str, Any]]  # of the curve
    seconds: float


@dataclass(frozen=True)
class PassFile:
    path: Path | None
    run: str  # a hash of the problem, the method and its settings
    code: str  # a hash of the user's code
    marked_run: str  # `run` as release 0.3 hashed it for some of Optax's optimisers, with a mark among the settings

    @staticmethod
    def of(path: Path | None, problem: Settings, method: str, settings: Settings) -> "PassFile":
        run = [problem, method, settings]
        marked_run = [problem, method, settings | {"bayes_fl_revision": 2}]
        return PassFile(
            path, digest(run), digest(current_code(modules_named(run))), digest(marked_run)
        )

    def _is_of_this_run(self, header: dict[str, Any]) -> bool:
        return header.get("run") in (self.run, self.marked_run)

    def require_own(self) -> None:
        """Refuse a file that a user named, and that a pass would write over."""
        if self.path and self.path.exists() and not self._is_of_this_run(_header(self.path)):
            raise InputError(
                f"{self.path} is not a checkpoint of this pass. Delete it or choose another name."
            )

    def load(self, estimator: Any, d: int) -> tuple[Any, Progress]:
        """If the file is absent, damaged or from other code, the pass begins with this new estimator."""
        header = _header(self.path) if self.path else {}
        if self.path is None or not self._is_of_this_run(header) or header.get("code") != self.code:
            return estimator, Progress(None, 0, [], 0.0)
        with np.load(self.path) as stored:
            arrays = dict(stored)
        if "pickle" in arrays:
            estimator = pickle.loads(arrays["pickle"].tobytes())
        else:
            estimator._restore_pass(arrays, d)
        return estimator, Progress(**header["progress"])

    def save(self, estimator: Any, progress: Progress, n: int) -> None:
        """A failure is only a warning, since the pass itself is unharmed."""
        if self.path is None or progress.position is None:
            return
        header = {
            "format_version": FORMAT_VERSION,
            "run": self.run,
            "code": self.code,
            "progress": progress._asdict(),
        }
        try:
            arrays = _arrays_of(estimator) | {"share": progress.position["seen"] / n}
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
        except (OSError, pickle.PicklingError, AttributeError, TypeError) as error:
            warnings.warn(
                f"Cannot write the checkpoint {self.path}, so this pass cannot resume: {error}",
                stacklevel=2,
            )


def share_of_pass(path: Path) -> float | None:
    """How far the pass in this checkpoint has come; None for any other file, or for none."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return float(stored["share"])
    except _UNREADABLE:
        return None


def _arrays_of(estimator: Any) -> dict[str, Any]:
    if type(estimator).__module__.startswith("baselines.gradient."):
        return estimator._pass_arrays()
    return {"pickle": np.frombuffer(pickle.dumps(estimator), np.uint8)}


def _header(path: Path) -> dict[str, Any]:
    """Empty unless the whole file can be read."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            header = json.loads(dict(stored)["header"].item())
    except _UNREADABLE:
        return {}
    require_version(path, header.get("format_version"), FORMAT_VERSION)
    return header
