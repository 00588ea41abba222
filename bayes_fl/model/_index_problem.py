"""A problem whose labels depend on a few directions of the input, through any link."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_fl._checks import InputError, positive, whole
from bayes_fl.model._links import Link, LinkLike, get_link
from bayes_fl.model._network import Network
from bayes_fl.model._problem import Instance, Problem, draw_instance, draw_rows, draw_samples
from bayes_fl.model._zonal import Zonal


@dataclass(frozen=True, eq=False)
class MultiIndex:
    """f(x) = link(rows @ x)."""

    rows: np.ndarray
    link: Link

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.link(np.asarray(X) @ self.rows.T)


Teacher = Network | MultiIndex | Zonal


@dataclass(frozen=True, kw_only=True)
class IndexProblem:
    """y = link(w_1 . x, ..., w_k . x) + noise, for n inputs x ~ N(0, I_d) and orthonormal w_i.

    Args:
        link: `phase-retrieval` (z^2), `product` (z1 z2), `sign-product`, `easy-hard` (z1 + z2^2), the name of an
            activation, `hermite:c1:c2:...`, `gegenbauer:h2:h4` (which sees only x / |x|), or a NumPy function
            with one argument for each index, also as a `package.module:function` path.
        noise_var: Variance of the Gaussian label noise.
        seed: Determines the teacher, the data and every method's own randomness.
    """

    d: int
    n: int
    link: LinkLike = "phase-retrieval"
    noise_var: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        vars(self).update(
            d=whole("d", self.d, max(2, self.k), 10**9),
            n=whole("n", self.n, 1, 10**18),
            link=self._link.name if isinstance(self.link, str) else self.link,
            noise_var=positive("noise_var", self.noise_var, or_zero=True),
            seed=whole("seed", self.seed, 0, 2**63 - 1),
        )

    @property
    def _link(self) -> Link:
        return get_link(self.link)

    @property
    def k(self) -> int:
        """The number of indices."""
        return self._link.k

    def teacher(self) -> Teacher:
        """It has `rows` and `predict`, and is a `Network` if the link is an activation."""
        link, rows = self._link, draw_rows(self.seed, self.k, self.d, "orthogonal")
        if link.zonal:
            return Zonal(rows, np.array(link.zonal)[:, None])
        return Network(rows, [1.0], link.activation) if link.activation else MultiIndex(rows, link)

    def draw(self) -> Instance:
        """The teacher and its n samples. Those of a smaller n are a prefix."""
        return draw_instance(self.teacher(), self.n, self.noise_var, self.seed)

    def stream(self, size: int = 4096) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The same samples as (X, y) in batches, of which only one is held at a time."""
        return draw_samples(self.teacher(), self.n, self.noise_var, self.seed, whole("size", size))

    def _settings(self) -> dict[str, Any]:
        """The fields as JSON values; a function is known by its name and fingerprint."""
        own = {"fingerprint": self._link.fingerprint} if self._link.fingerprint else {}
        return vars(self) | own | {"k": self.k, "link": self._link.name}


AnyProblem = Problem | IndexProblem


def problem_from(settings: dict[str, Any]) -> AnyProblem:
    """The inverse of `_settings`."""
    derived = ("fingerprint", "k") if "link" in settings else ("fingerprint",)
    kind: Any = IndexProblem if "link" in settings else Problem
    problem = kind(**{name: value for name, value in settings.items() if name not in derived})
    if "fingerprint" in settings and settings["fingerprint"] != problem._settings().get("fingerprint"):
        raise InputError(f"{settings.get('link') or settings['activation']!r} has changed since the run began.")
    return problem


def as_network(problem: AnyProblem) -> Problem:
    """The same instance as a `Problem`, which for a link has one unit."""
    if isinstance(problem, Problem):
        return problem
    if not isinstance(problem, IndexProblem):
        raise InputError(f"Sampling takes a Problem, and draws its data itself; not {type(problem).__name__}.")
    if problem._link.activation is None or not problem.noise_var:
        raise InputError("Sampling needs label noise and a link that is an activation, such as phase-retrieval.")
    shared: Any = {name: getattr(problem, name) for name in ("d", "n", "noise_var", "seed")}
    return Problem(k=1, activation=problem._link.activation.name, readout="constant", rows="orthogonal", **shared)


def require_teacher(teacher: object) -> None:
    if not isinstance(teacher, Teacher):
        raise InputError(f"teacher must be what problem.teacher() returns, not {type(teacher).__name__}.")


def require_network(what: str, problem: object) -> Problem:
    if isinstance(problem, IndexProblem):
        raise InputError(f"{what} needs a network teacher, a `Problem`. For a link, see `bayes_fl.studies`.")
    if not isinstance(problem, Problem):
        raise InputError(f"{what} takes a Problem, not {type(problem).__name__}.")
    return problem
