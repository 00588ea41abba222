"""A learning problem, and the teacher and data that its seed determines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from bayes_fl._checks import InputError, choice, flag, positive, whole
from bayes_fl._machine import require_memory
from bayes_fl.model._activations import Activation, ActivationLike, get_activation
from bayes_fl.model._network import BLOCK, Network
from bayes_fl.model._readouts import canonical_readout, readout_values

ROWS = ("gaussian", "sphere", "orthogonal")
MAX_K = 10**6
_STREAMS = ("teacher", "inputs", "noise", "method", "test")  # append only: the position seeds the stream


def stream(seed: int, purpose: str) -> np.random.Generator:
    """The random numbers for one purpose, independent of those for every other."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAMS.index(purpose),)))


class Instance(NamedTuple):
    """A teacher with its training inputs (float32) and noisy labels (float64)."""

    teacher: Any  # a Network, unless it is an IndexProblem's
    X: np.ndarray
    y: np.ndarray


def draw_rows(seed: int, k: int, d: int, law: str) -> np.ndarray:
    require_memory(f"A teacher with k = {k:,} and d = {d:,}", 24.0 * k * d)
    rows = stream(seed, "teacher").standard_normal((k, d))
    if law == "orthogonal":
        basis, triangle = np.linalg.qr(rows.T)
        return (basis * np.sign(np.diag(triangle))).T  # the signs make the law uniform
    return rows / (np.sqrt(d) if law == "gaussian" else np.linalg.norm(rows, axis=1, keepdims=True))


def draw_samples(
    teacher: Any, n: int, noise_var: float, seed: int, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The first n samples of the seed's endless series, `size` at a time."""
    inputs, noise = stream(seed, "inputs"), stream(seed, "noise")
    for first in range(0, n, size):
        X = inputs.standard_normal((size, teacher.rows.shape[1]), dtype=np.float32)
        y = teacher.predict(X) + np.sqrt(noise_var) * noise.standard_normal(size)
        yield X[: n - first], y[: n - first]


def draw_instance(teacher: Any, n: int, noise_var: float, seed: int) -> Instance:
    d = teacher.rows.shape[1]
    require_memory(f"The data for n = {n:,} and d = {d:,}", n * (4.0 * d + 24))
    X, y = np.empty((n, d), np.float32), np.empty(n)
    # Whole blocks, since the rounding of a matrix product depends on its shape.
    for index, block in enumerate(draw_samples(teacher, n, noise_var, seed, BLOCK)):
        X[index * BLOCK : (index + 1) * BLOCK], y[index * BLOCK : (index + 1) * BLOCK] = block
    return Instance(teacher, X, y)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """y = sum_i v_i s(w_i . x) + noise, for n inputs x ~ N(0, I_d) and k features w_i.

    Args:
        noise_var: Variance of the Gaussian label noise.
        activation: s, as a built-in name, a `package.module:function` path or a JAX function.
        readout: v, as `power:B`, `exp:L`, `linear:A:B`, `constant`, `file:PATH` or k numbers.
            They are scaled to unit norm and sorted by decreasing size.
        remove_linear: Use s(z) - c_1 z, which has no linear Hermite coefficient.
        rows: The law of the w_i: `gaussian`, `sphere` or `orthogonal`.
        seed: Determines the teacher, the data and every method's own randomness.
    """

    d: int
    k: int
    n: int
    noise_var: float
    activation: ActivationLike = "tanh2"
    readout: str | Sequence[float] = "power:1"
    remove_linear: bool = False
    rows: str = "sphere"
    seed: int = 0

    def __post_init__(self) -> None:
        vars(self).update(
            d=whole("d", self.d, 2, 10**9),
            k=whole("k", self.k, 1, MAX_K),
            n=whole("n", self.n, 1, 10**18),
            noise_var=positive("noise_var", self.noise_var),
            readout=canonical_readout(self.readout),
            remove_linear=flag("remove_linear", self.remove_linear),
            rows=choice("row distribution", self.rows, ROWS),
            seed=whole("seed", self.seed, 0, 2**63 - 1),
        )
        if not 1e-30 <= self.noise_var <= 1e30:
            raise InputError(f"noise_var must lie between 1e-30 and 1e30, not {self.noise_var!r}.")
        if self.rows == "orthogonal" and self.k > self.d:
            raise InputError(f"Orthogonal rows need k <= d, but k is {self.k} and d is {self.d}.")
        name, _ = self._activation.name, self.readouts
        if isinstance(self.activation, str):
            vars(self).update(activation=name)

    @property
    def _activation(self) -> Activation:
        return get_activation(self.activation, self.remove_linear)

    @property
    def readouts(self) -> np.ndarray:
        """The k readouts, of unit norm and decreasing size."""
        return readout_values(self.readout, self.k)  # type: ignore[arg-type]

    def teacher(self) -> Network:
        """The teacher, which depends on neither n nor the noise."""
        return Network(draw_rows(self.seed, self.k, self.d, self.rows), self.readouts, self._activation)

    def draw(self) -> Instance:
        """The teacher and its n samples. Those of a smaller n are a prefix, bit for bit."""
        return draw_instance(self.teacher(), self.n, self.noise_var, self.seed)

    def _settings(self) -> dict[str, Any]:
        """The fields as JSON values; a function is known by its name and fingerprint."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        readout = self.readout if isinstance(self.readout, str) else list(self.readout)
        own = {"fingerprint": self._activation.fingerprint} if self._activation.fingerprint else {}
        return settings | own | {"activation": self._activation.name, "readout": readout}
