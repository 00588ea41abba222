"""What every kind of problem shares: its random streams, and the samples that they give."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model import WHITE_INPUTS, AnyNetwork, BoundArchitecture, InputLaw, Network, Stack
from bayes_fl.numerics import BLOCK
from bayes_fl.utils import InputError, require_memory

# Append only, since a purpose's position seeds its stream.
_STREAMS = ("teacher", "inputs", "noise", "method", "test", "inner", "biases", "queries")

Batch = tuple[np.ndarray, np.ndarray]


@runtime_checkable
class Teacher(Protocol):
    """A function that labels inputs, with the directions that it depends on.

    Ours are networks, which also know their inputs and their likelihood. Any other is taken to
    have inputs from N(0, I).
    """

    @property
    def rows(self) -> np.ndarray: ...

    def predict(self, X: np.ndarray) -> np.ndarray: ...


def require_teacher(teacher: object) -> None:
    """Refuse anything else, such as a problem in place of its teacher."""
    if not isinstance(teacher, Teacher):
        kind = type(teacher).__name__
        raise InputError(f"teacher must be what problem.teacher() returns, not {kind}.")


def inputs_of(teacher: Teacher) -> InputLaw:
    """Return the law of the teacher's inputs."""
    return teacher.inputs if isinstance(teacher, AnyNetwork) else WHITE_INPUTS


def input_shape_of(teacher: Teacher) -> tuple[int, ...]:
    """Return the shape of one of the teacher's inputs."""
    return teacher.input_shape if isinstance(teacher, AnyNetwork) else teacher.rows.shape[1:]


class Instance(NamedTuple):
    """A teacher with its training inputs (float32) and noisy labels (float64).

    Attributes:
        teacher: The network that made the labels.
        X: The inputs, of shape (n, d), or with an architecture's `input_shape` in place of d.
        y: Their labels, of shape (n,), or (n, outputs) for several outputs that are no classes.
    """

    teacher: Any
    X: np.ndarray
    y: np.ndarray

    def __repr__(self) -> str:
        arrays = f"X={_outline(self.X)}, y={_outline(self.y)}"
        return f"Instance(teacher=<{_described(self.teacher)}>, {arrays})"


def _outline(array: np.ndarray) -> str:
    """Return an array's type and shape, without its values."""
    return f"<{np.asarray(array).dtype} array of shape {np.shape(array)}>"


def _described(teacher: Any) -> str:
    """Return what kind of teacher it is, with its sizes and without its weights."""
    kind = type(teacher).__name__
    if isinstance(teacher, BoundArchitecture):
        return repr(teacher.architecture)
    if isinstance(teacher, Network | Stack):
        widths = [len(rows) for rows in teacher.weights.layers]
        sizes = [*teacher.input_shape, *widths, math.prod(teacher.output_shape)]
        return f"{kind} of sizes {'-'.join(map(str, sizes))}, {teacher.activation.name}"
    if isinstance(teacher, Teacher):
        return f"{kind} with rows of shape {np.shape(teacher.rows)}"
    return kind


@runtime_checkable
class AnyProblem(Protocol):
    """A frozen dataclass that determines one instance. It also has `d`, `n` and `noise_var`."""

    @property
    def k(self) -> int: ...

    @property
    def seed(self) -> int: ...

    def draw(self) -> Instance: ...

    def settings(self) -> dict[str, Any]:
        """Return its fields and k as JSON values, with a `fingerprint` for any function."""


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Return the random numbers for one purpose, independent of those for every other."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAMS.index(purpose),)))


def draw_rows(seed: int, k: int, d: int, law: str) -> np.ndarray:
    """Return the k features of this seed's teacher."""
    return draw_layer(stream(seed, "teacher"), k, d, law)


def draw_layer(rng: np.random.Generator, k: int, d: int, law: str) -> np.ndarray:
    """Return k rows of length d from the law `gaussian`, `sphere` or `orthogonal`."""
    require_memory(f"A teacher with k = {k:,} and d = {d:,}", 24.0 * k * d)
    rows = rng.standard_normal((k, d))
    if law == "orthogonal":
        basis, triangle = np.linalg.qr(rows.T)
        return (basis * np.sign(np.diag(triangle))).T  # the signs make the law uniform
    return rows / (np.sqrt(d) if law == "gaussian" else np.linalg.norm(rows, axis=1, keepdims=True))


class Stream(Iterator[Batch]):
    """The first `n` samples as pairs (X, y) of this `size`. Only one block is held at a time.

    Samples are made in whole blocks whatever the batches are, since the rounding of a matrix
    product depends on its shape. `make_block` is given a block's number, and takes its random
    numbers from the `generators`.
    """

    def __init__(
        self,
        make_block: Callable[[int], Batch],
        generators: list[np.random.Generator],
        n: int,
        size: int,
    ) -> None:
        self._make_block = make_block
        self._generators = generators
        self._n = n
        self._size = size
        self.seen = 0
        self._load_block()

    def __next__(self) -> Batch:
        if self.seen == self._n:
            raise StopIteration
        return self.take(self._size)

    def take(self, count: int) -> Batch:
        """Return the next so many samples, or all that are left."""
        count = min(count, self._n - self.seen)
        d = self._X[0].size
        if count * d > 10**7:  # asking the system takes longer than a small batch does
            require_memory(f"The data for n = {count:,} and d = {d:,}", count * (4.0 * d + 24))
        X = np.empty((count, *self._X.shape[1:]), np.float32)
        y = np.empty((count, *self._y.shape[1:]))
        filled = 0
        while filled < count:
            first = self.seen % BLOCK
            size = min(count - filled, BLOCK - first)
            X[filled : filled + size] = self._X[first : first + size]
            y[filled : filled + size] = self._y[first : first + size]
            filled += size
            self.seen += size
            if self.seen % BLOCK == 0 and self.seen < self._n:
                self._load_block()
        return X, y

    @property
    def position(self) -> dict[str, Any]:
        """JSON values, from which `seek` goes on without drawing the earlier samples again."""
        return {"seen": self.seen, "states": self._states}

    def seek(self, position: dict[str, Any]) -> None:
        """Go on from a stored `position`."""
        for generator, state in zip(self._generators, position["states"], strict=True):
            generator.bit_generator.state = state
        self.seen = position["seen"]
        if self.seen < self._n:
            self._load_block()

    def _load_block(self) -> None:
        self._states = [generator.bit_generator.state for generator in self._generators]
        self._X, self._y = self._make_block(self.seen // BLOCK)


def draw_samples(
    teacher: Teacher,
    n: int,
    noise_var: float,
    seed: int,
    size: int,
    likelihood: Likelihood = GAUSSIAN,
    real_block: Callable[[int], np.ndarray] | None = None,
) -> Stream:
    """Return the seed's first n samples, `size` at a time. `real_block` gives real inputs."""
    input_rng = stream(seed, "inputs")
    noise_rng = stream(seed, "noise")
    shape = input_shape_of(teacher)
    d = math.prod(shape)
    require_memory(f"A block of samples with d = {d:,}", 12.0 * BLOCK * d)
    output = teacher.output if isinstance(teacher, AnyNetwork) else teacher.predict

    def make_block(index: int) -> Batch:
        X = real_block(index) if real_block else inputs_of(teacher).draw(input_rng, BLOCK, *shape)
        f = output(X)
        if not np.isfinite(f).all():
            raise InputError("The teacher's output is not finite on some of its inputs.")
        return X, likelihood.draw(f, noise_var, noise_rng)

    return Stream(make_block, [input_rng, noise_rng], n, size)


def draw_instance(teacher: Teacher, n: int, noise_var: float, seed: int) -> Instance:
    """Return the teacher with the seed's first n samples, under Gaussian noise."""
    X, y = next(draw_samples(teacher, n, noise_var, seed, size=n))
    return Instance(teacher, X, y)
