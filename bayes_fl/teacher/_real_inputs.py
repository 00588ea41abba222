"""The rows of a user's data set as a teacher's inputs."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from bayes_fl.numerics import second_moment
from bayes_fl.utils import InputError

_FEWEST_ROWS = 10
_MOST_HELD_OUT = 10_000  # every recorded draw of a sampler is scored on them


@dataclass(frozen=True, eq=False)
class RealInputs:
    rows: np.ndarray  # float32, centred, and scaled by one factor to a mean square of 1
    fingerprint: str  # of the file's numbers

    @property
    def held_out(self) -> int:
        return min(len(self.rows) // 5, _MOST_HELD_OUT)

    @cached_property
    def variances(self) -> np.ndarray:
        """The covariance's eigenvalues."""
        return np.maximum(np.linalg.eigvalsh(second_moment(self.rows)), 0)

    def split(self, rng: np.random.Generator) -> list[np.ndarray]:
        """The indices of the held-out rows, and those of the others in the order in which they are used."""
        return np.split(rng.permutation(len(self.rows)), [self.held_out])


def read_inputs(path: str) -> RealInputs:
    """The file is read again only once it has changed."""
    try:
        status = Path(path).expanduser().stat()
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot read the input file {path!r}: {getattr(error, 'strerror', None) or error}."
        ) from None
    return _read(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4)
def _read(path: str, version: tuple[int, ...]) -> RealInputs:
    from bayes_fl.utils import read_matrix

    given = read_matrix("input file", path)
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
