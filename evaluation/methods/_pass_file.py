"""The checkpoint of one pass. Our gradient methods are stored as arrays, any other as a pickle."""

import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.formats import (
    DamagedArchiveError,
    read_archive,
    unpickle,
    upgrade_pass,
    write_archive,
)
from bayes_fl.utils import InputError, current_code, digest, modules_named
from evaluation.methods._shapes import classes_of, made_up_samples
from evaluation.registry import Settings


class Progress(NamedTuple):
    """How far a pass has come."""

    position: dict[str, Any] | None  # in the stream
    calls: int
    points: list[dict[str, Any]]  # of the curve
    seconds: float


@dataclass(frozen=True)
class PassFile:
    """Where a pass is saved, if anywhere.

    Attributes:
        run: The problem, the method and its settings.
        code: A hash of the user's code that they name.
    """

    path: Path | None
    run: tuple[Settings, str, Settings]
    code: str

    @staticmethod
    def of(path: Path | None, problem: Settings, method: str, settings: Settings) -> "PassFile":
        """Return the file of this run, with the user's code as it is now."""
        run = problem, method, settings
        return PassFile(path, run, code=digest(current_code(modules_named(run))))

    def require_own(self) -> None:
        """Refuse a file that a user named, and that a pass would write over."""
        if self.path and self.path.exists() and self._stored() is None:
            raise InputError(
                f"{self.path} is not a checkpoint of this pass. Delete it or choose another name."
            )

    def load(self, estimator: Any, problem: Any) -> tuple[Any, Progress]:
        """Return the stored pass, or this new estimator if there is none from the same code."""
        header, arrays = self._stored() or ({}, {})
        if header.get("code") != self.code:
            return estimator, Progress(position=None, calls=0, points=[], seconds=0.0)
        if "pickle" in arrays:
            estimator = unpickle(arrays["pickle"].tobytes())
        else:
            estimator._restore_pass(arrays, *made_up_samples(problem), classes_of(problem))
        return estimator, Progress(**header["progress"])

    def save(self, estimator: Any, progress: Progress, n: int) -> None:
        """Write the file. A failure is only a warning, since the pass itself is unharmed."""
        if self.path is None or progress.position is None:
            return
        header = {"run": digest(self.run), "code": self.code, "progress": progress._asdict()}
        try:
            arrays = _arrays_of(estimator) | {"share": progress.position["seen"] / n}
            write_archive(self.path, header, arrays)
        except (OSError, pickle.PicklingError, AttributeError, TypeError) as error:
            warnings.warn(
                f"Cannot write the checkpoint {self.path}, so this pass cannot resume: {error}",
                stacklevel=2,
            )

    def _stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """Return the header and the arrays, if the file is whole and of this run."""
        if self.path is None:
            return None
        try:
            header, arrays = read_archive(self.path)
        except DamagedArchiveError:
            return None
        upgrade_pass(header, *self.run)
        return (header, arrays) if header.get("run") == digest(self.run) else None


def share_of_pass(path: Path) -> float | None:
    """Return how far the pass in this checkpoint has come, or None for any other file."""
    try:
        _, arrays = read_archive(path)
    except (DamagedArchiveError, InputError):
        return None
    return float(arrays["share"]) if "share" in arrays else None


def _arrays_of(estimator: Any) -> dict[str, Any]:
    if type(estimator).__module__.startswith("baselines.gradient."):
        return estimator._pass_arrays()
    return {"pickle": np.frombuffer(pickle.dumps(estimator), np.uint8)}
