"""What every kind of problem shares: its random streams, and drawing a teacher's rows and samples from them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model import Stack
from bayes_fl.numerics import BLOCK
from bayes_fl.teacher._input_laws import inputs_of
from bayes_fl.teacher._stream import Batch, Stream
from bayes_fl.utils import InputError, require_memory

_STREAMS = (
    "teacher",
    "inputs",
    "noise",
    "method",
    "test",
    "inner",
)  # append only: the position seeds the stream


@runtime_checkable
class Teacher(Protocol):
    """A function that labels inputs, with the directions that it depends on."""

    @property
    def rows(self) -> np.ndarray: ...

    def predict(self, X: np.ndarray) -> np.ndarray: ...


class Instance(NamedTuple):
    """A teacher with its training inputs (float32) and noisy labels (float64).

    Attributes:
        teacher: The network that made the labels.
        X: The inputs, of shape (n, d).
        y: Their labels.
    """

    teacher: Any  # a Network or a Stack, unless it is an IndexProblem's
    X: np.ndarray
    y: np.ndarray


@runtime_checkable
class AnyProblem(Protocol):
    """A frozen dataclass that determines one instance. It also has the sizes `d` and `n`, and `noise_var`."""

    @property
    def k(self) -> int: ...

    @property
    def seed(self) -> int: ...

    def draw(self) -> Instance: ...

    def settings(self) -> dict[str, Any]:
        """Its fields and k as JSON values. A function is known by its name and a `fingerprint`."""


def stream(seed: int, purpose: str) -> np.random.Generator:
    """The random numbers for one purpose, independent of those for every other."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAMS.index(purpose),)))


def draw_rows(seed: int, k: int, d: int, law: str) -> np.ndarray:
    return draw_layer(stream(seed, "teacher"), k, d, law)


def draw_layer(rng: np.random.Generator, k: int, d: int, law: str) -> np.ndarray:
    require_memory(f"A teacher with k = {k:,} and d = {d:,}", 24.0 * k * d)
    rows = rng.standard_normal((k, d))
    if law == "orthogonal":
        basis, triangle = np.linalg.qr(rows.T)
        return (basis * np.sign(np.diag(triangle))).T  # the signs make the law uniform
    return rows / (np.sqrt(d) if law == "gaussian" else np.linalg.norm(rows, axis=1, keepdims=True))


def draw_samples(
    teacher: Any,
    n: int,
    noise_var: float,
    seed: int,
    size: int,
    likelihood: Likelihood = GAUSSIAN,
    real_block: Callable[[int], np.ndarray] | None = None,
) -> Stream:
    """The first n samples of the seed's series, `size` at a time. `real_block` gives inputs that are not drawn."""
    inputs, noise = stream(seed, "inputs"), stream(seed, "noise")
    d = teacher.rows.shape[1]
    require_memory(f"A block of samples with d = {d:,}", 12.0 * BLOCK * d)

    def make_block(index: int) -> Batch:
        X = real_block(index) if real_block else inputs_of(teacher).draw(inputs, BLOCK, d)
        return X, likelihood.draw(_output(teacher, X), noise_var, noise)

    return Stream(make_block, [inputs, noise], n, d, size)


def draw_instance(teacher: Any, n: int, noise_var: float, seed: int) -> Instance:
    return Instance(teacher, *next(draw_samples(teacher, n, noise_var, seed, n)))


def _output(teacher: Any, X: np.ndarray) -> np.ndarray:
    return teacher.output(X) if isinstance(teacher, Stack) else teacher.predict(X)


def require_teacher(teacher: object) -> None:
    if not isinstance(teacher, Teacher):
        raise InputError(
            f"teacher must be what problem.teacher() returns, not {type(teacher).__name__}."
        )
