"""The problem setting `inputs`: its one spelling, and the covariance or rows that it stands for."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl import utils  # whose readers load pandas, so they are looked up only when needed
from bayes_fl.numerics import second_moment
from bayes_fl.utils import InputError, choice, positive, reading, require_memory

WHITE = "gaussian"
_EXAMPLES = {
    WHITE: WHITE,
    "power": "power:0.5",
    "spectrum": "spectrum:eigenvalues.txt",
    "file": "file:rows.npy",
}
_FEWEST_ROWS = 10
_MOST_HELD_OUT = 10_000  # every recorded draw of a sampler is scored on them

Inputs = str | tuple[float, ...]  # a law, a file of rows, or the covariance's eigenvalues


@dataclass(frozen=True, eq=False)
class RealInputs:
    """The rows of a user's data set, as a teacher's inputs."""

    rows: np.ndarray  # float32, centred, and scaled by one factor to a mean square of 1
    fingerprint: str  # a hash of the file's numbers

    @property
    def held_out(self) -> int:
        """The number of rows that are kept for measuring errors."""
        return min(len(self.rows) // 5, _MOST_HELD_OUT)

    @cached_property
    def variances(self) -> np.ndarray:
        """The covariance's eigenvalues."""
        return np.maximum(np.linalg.eigvalsh(second_moment(self.rows)), 0)

    def split(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the indices of the held-out rows, and those of the others in order of use."""
        return np.split(rng.permutation(len(self.rows)), [self.held_out])


def canonical_inputs(what: str, spec: Any, d: int) -> Inputs:
    """Return the one spelling of the setting.

    A spectrum's file becomes its numbers, a flat spectrum `gaussian`, and a path an absolute one.
    """
    if isinstance(spec, list | tuple):
        return _eigenvalues(spec, d)
    if not isinstance(spec, str):
        if np.ndim(spec) != 1:
            raise InputError(
                f"{what} must be a law such as 'power:0.5' or a list of d eigenvalues, not "
                f"{type(spec).__name__}. For rows of your own, save them with numpy.save and give "
                "'file:PATH'."
            )
        return _eigenvalues(np.asarray(spec).tolist(), d)

    name, _, argument = (part.strip() for part in spec.partition(":"))
    law = choice("input law", name, _EXAMPLES)
    unreadable = f"Cannot read the input law {spec!r}. Write it like {_EXAMPLES[law]!r}"
    if bool(argument) != (":" in _EXAMPLES[law]):
        raise InputError(f"{unreadable}.")
    if law == "spectrum":
        return _eigenvalues(utils.read_numbers("eigenvalue", argument, d), d)
    if law == "file":
        columns = _current_rows(argument).rows.shape[1]
        if columns != d:
            advice = (
                " Leave out any column of labels or row numbers." if 0 < columns - d <= 2 else ""
            )
            raise InputError(
                f"The input file {argument!r} has {columns} columns, but d is {d}.{advice}"
            )
        return f"file:{Path(argument).expanduser().resolve()}"
    try:
        exponent = float(argument or 0)
    except ValueError:
        advice = ", with a decimal point" if "," in argument else ""
        raise InputError(f"{unreadable}{advice}.") from None
    positive(f"The exponent of {spec!r}", exponent, or_zero=True)
    return f"power:{repr(exponent).removesuffix('.0')}" if exponent else WHITE


def _eigenvalues(given: list | tuple, d: int) -> Inputs:
    """Return the checked eigenvalues, or `gaussian` if they are all equal."""
    if len(given) != d:
        raise InputError(f"{len(given)} eigenvalues were given for the inputs, but d is {d}.")
    values = tuple(positive("Each eigenvalue", value, or_zero=True) for value in given)
    if not any(values):
        raise InputError("At least one eigenvalue must be above 0.")
    return values if len(set(values)) > 1 else WHITE


def input_variances(inputs: Inputs, d: int) -> np.ndarray | None:
    """Return the covariance's eigenvalues, of mean 1, or None for white inputs.

    For Gaussian inputs they are also its diagonal.
    """
    if inputs == WHITE:
        return None
    if real := real_inputs(inputs):
        return real.variances
    if isinstance(inputs, str):
        require_memory(f"A spectrum with d = {d:,}", 64.0 * d)
        values = np.arange(1.0, d + 1) ** -float(inputs.removeprefix("power:"))
    else:
        values = np.divide(inputs, max(inputs))
    return values / values.mean()


def real_inputs(inputs: Inputs) -> RealInputs | None:
    """Return the rows of a setting `file:PATH`, or None for any other setting."""
    if isinstance(inputs, str) and inputs.startswith("file:"):
        return _current_rows(inputs.removeprefix("file:"))
    return None


def _current_rows(path: str) -> RealInputs:
    """Return the file's rows. It is read again only once it has changed."""
    with reading("input file", path) as found:
        status = found.stat()
    return _read_rows(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4)
def _read_rows(path: str, version: tuple[int, ...]) -> RealInputs:
    """Return the file's rows. `version` serves only as a part of the cache's key."""
    given = utils.read_matrix("input file", path)
    if len(given) < _FEWEST_ROWS:
        raise InputError(
            f"The input file {path!r} has {len(given)} rows, and needs at least {_FEWEST_ROWS}."
        )
    if (given == given[0]).all():
        raise InputError(f"The rows of the input file {path!r} are all the same.")
    rows = np.array(given, dtype=float, order="C")
    fingerprint = hashlib.sha256(rows.data).hexdigest()[:12]
    rows /= max(rows.max(), -rows.min())  # so that no square overflows
    rows -= rows.mean(axis=0)
    rows *= np.sqrt(rows.size) / np.linalg.norm(rows)
    return RealInputs(rows.astype(np.float32), fingerprint)
