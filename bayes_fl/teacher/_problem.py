"""A learning problem, and the teacher and data that its seed determines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_fl.model import (
    ActivationLike,
    KnownModel,
    Network,
    canonical_activation,
    canonical_readout,
    get_activation,
    readout_values,
)
from bayes_fl.teacher._instances import AnyProblem, Instance, draw_instance, draw_rows
from bayes_fl.utils import InputError, checked, choice, flag, plain, positive, whole

ROWS = ("gaussian", "sphere", "orthogonal")
MAX_K = 10**6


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

    d: int = checked(whole, 2, 10**9)
    k: int = checked(whole, 1, MAX_K)
    n: int = checked(whole, 1, 10**18)
    noise_var: float = checked(positive)
    activation: ActivationLike = checked(canonical_activation, default="tanh2")
    readout: str | Sequence[float] = checked(canonical_readout, default="power:1", given=("k",))
    remove_linear: bool = checked(flag, default=False)
    rows: str = checked(lambda _, given: choice("row distribution", given, ROWS), default="sphere")
    seed: int = checked(whole, 0, 2**63 - 1, default=0)

    def __post_init__(self) -> None:
        if not 1e-30 <= self.noise_var <= 1e30:
            raise InputError(f"noise_var must lie between 1e-30 and 1e30, not {self.noise_var!r}.")
        if self.rows == "orthogonal" and self.k > self.d:
            raise InputError(f"Orthogonal rows need k <= d, but k is {self.k} and d is {self.d}.")
        _ = self.model  # refuses an activation or readouts that do not fit the other settings

    @property
    def model(self) -> KnownModel:
        """What the Bayes-optimal student is told."""
        return KnownModel(get_activation(self.activation, self.remove_linear), self.readouts, self.noise_var)

    @property
    def readouts(self) -> np.ndarray:
        """The k readouts, of unit norm and decreasing size."""
        return readout_values(self.readout, self.k)  # type: ignore[arg-type]

    def teacher(self) -> Network:
        """The teacher, which depends on neither n nor the noise."""
        return Network(draw_rows(self.seed, self.k, self.d, self.rows), self.readouts, self.model.activation)

    def draw(self) -> Instance:
        """The teacher and its n samples. Those of a smaller n are a prefix, bit for bit."""
        return draw_instance(self.teacher(), self.n, self.noise_var, self.seed)

    def settings(self) -> dict[str, Any]:
        activation, readout = self.model.activation, self.readout
        own = {"fingerprint": activation.fingerprint} if activation.fingerprint else {}
        return vars(self) | own | {"activation": activation.name, "readout": plain(readout)}

    def as_network(self) -> "Problem":
        return self


def require_network(what: str, problem: object) -> Problem:
    if isinstance(problem, Problem):
        return problem
    if isinstance(problem, AnyProblem):
        raise InputError(f"{what} needs a network teacher, a `Problem`. For a link, see `bayes_fl.studies`.")
    raise InputError(f"{what} takes a Problem, not {type(problem).__name__}.")
