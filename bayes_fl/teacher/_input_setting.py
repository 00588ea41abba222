"""The problem setting `inputs`: its one spelling, and the covariance or rows that it stands for."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl import utils  # whose readers load pandas, so they are looked up only when needed
from bayes_fl.numerics import BLOCK, second_moment
from bayes_fl.utils import InputError, choice, file_setting, positive, reading, require_memory

WHITE = "gaussian"
QUERIES = ("rows", "gaussian")
_EXAMPLES = {
    WHITE: WHITE,
    "power": "power:0.5",
    "spectrum": "spectrum:eigenvalues.txt",
    "file": "file:rows.npy",
}
_FEWEST_ROWS = 10
_MOST_HELD_OUT = 10_000  # every recorded draw of a sampler is scored on them

Inputs = str | tuple[float, ...]  # a law, a file of rows, or the covariance's eigenvalues


@dataclass(frozen=True)
class RealInputs:
    """The rows of a user's data set, as a teacher's inputs.

    Attributes:
        rows: In float32. For a drawn teacher they are centred, and scaled by one factor to a mean
            square of 1. A given teacher gets them as they are.
        fingerprint: A hash of the user's numbers.
    """

    rows: np.ndarray = field(compare=False, repr=False)
    fingerprint: str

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


def gaussian_blocks(rows: np.ndarray, rng: np.random.Generator) -> Callable[[int], np.ndarray]:
    """Return a function from a block's number to Gaussian inputs with the moments of these rows."""
    d = rows.shape[1]
    require_memory(f"The covariance of {d:,} inputs", 40.0 * d**2 + 16.0 * rows.size)
    mean = rows.mean(axis=0, dtype=float)
    spreads = rows.std(axis=0, dtype=float)
    # The correlations keep their digits whatever the columns' units are. Their symmetric root is
    # unique, and so is the same on every machine.
    values, vectors = np.linalg.eigh(second_moment((rows - mean) / np.where(spreads, spreads, 1)))
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T * spreads
    seed = int(rng.integers(2**63))

    def block(index: int) -> np.ndarray:
        white = np.random.default_rng([seed, index]).standard_normal((BLOCK, d))
        return (mean + white @ root).astype(np.float32)

    return block


def own_rows(spec: Any) -> RealInputs | None:
    """Return a given teacher's rows, from a table or a file, or None if the setting is a law.

    A sample with several axes, such as an image, becomes one row.
    """
    spec = file_setting(spec)
    if isinstance(spec, RealInputs):
        return spec
    if isinstance(spec, str):
        return real_inputs(spec, standardise=False)
    if hasattr(spec, "detach"):  # a tensor of PyTorch
        spec = spec.detach().cpu().double().numpy()
    try:
        shape = np.shape(spec)
    except ValueError:
        raise InputError("The rows of inputs must all have the same length.") from None
    if len(shape) < 2:
        return None
    table = spec if len(shape) == 2 else np.reshape(spec, (shape[0], math.prod(shape[1:])))
    return _as_real_inputs("table of inputs", utils.as_numbers("inputs", table), standardise=False)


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
    if isinstance(inputs, str):
        require_memory(f"A spectrum with d = {d:,}", 64.0 * d)
        values = np.arange(1.0, d + 1) ** -float(inputs.removeprefix("power:"))
    else:
        values = np.divide(inputs, max(inputs))
    return values / values.mean()


def real_inputs(inputs: Inputs, standardise: bool = True) -> RealInputs | None:
    """Return the rows of a setting `file:PATH`, or None for any other setting."""
    if isinstance(inputs, str) and inputs.startswith("file:"):
        return _current_rows(inputs.removeprefix("file:"), standardise)
    return None


def _current_rows(path: str, standardise: bool = True) -> RealInputs:
    """Return the file's rows. It is read again only once it has changed."""
    with reading("input file", path) as found:
        status = found.stat()
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
    return _read_rows(path, standardise, version)


@lru_cache(maxsize=4)
def _read_rows(path: str, standardise: bool, version: tuple[int, ...]) -> RealInputs:
    """Return the file's rows. `version` serves only as a part of the cache's key."""
    given = utils.read_matrix("input file", path)
    return _as_real_inputs(f"input file {path!r}", given, standardise)


def _as_real_inputs(name: str, given: np.ndarray, standardise: bool) -> RealInputs:
    if len(given) < _FEWEST_ROWS:
        raise InputError(f"The {name} has {len(given)} rows, and needs at least {_FEWEST_ROWS}.")
    if (given == given[0]).all():
        raise InputError(f"The rows of the {name} are all the same.")
    rows = np.array(given, dtype=float, order="C")
    fingerprint = hashlib.sha256(rows.data).hexdigest()[:12]
    largest = max(rows.max(), -rows.min())
    if standardise:
        rows /= largest  # so that no square overflows
        rows -= rows.mean(axis=0)
        rows *= np.sqrt(rows.size) / np.linalg.norm(rows)
    elif largest > np.finfo(np.float32).max:
        raise InputError(f"The {name} has a number of size {largest:.2g}, which float32 lacks.")
    return RealInputs(rows.astype(np.float32), fingerprint)
