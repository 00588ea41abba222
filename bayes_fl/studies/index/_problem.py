"""A problem whose labels depend on a few directions of the input, through any link."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_fl.model import Network
from bayes_fl.studies.links import Link, LinkLike, Zonal, get_link
from bayes_fl.teacher import Instance, Problem, Teacher, draw_instance, draw_rows, draw_samples
from bayes_fl.utils import InputError, checked, positive, whole


@dataclass(frozen=True, eq=False)
class MultiIndex:
    """f(x) = link(rows @ x)."""

    rows: np.ndarray
    link: Link

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.link(np.asarray(X) @ self.rows.T)


def _canonical_link(what: str, spec: LinkLike) -> LinkLike:
    return get_link(spec).name if isinstance(spec, str) else spec


@dataclass(frozen=True, kw_only=True)
class IndexProblem:
    """y = link(w_1 . x, ..., w_k . x) + noise, for n inputs x ~ N(0, I_d) and orthonormal w_i.

    Args:
        d: The input dimension.
        n: The number of samples.
        link: `phase-retrieval` (z^2), `product` (z1 z2), `sign-product`, `easy-hard` (z1 + z2^2),
            the name of an activation, `hermite:c1:c2:...`, `gegenbauer:h2:h4` (which sees only
            x / |x|), or a NumPy function with one argument for each index, also as a
            `package.module:function` path.
        noise_var: Variance of the Gaussian label noise.
        seed: Determines the teacher, the data and every method's own randomness.
    """

    d: int = checked(whole, 2, 10**9)
    n: int = checked(whole, 1, 10**18)
    link: LinkLike = checked(_canonical_link, default="phase-retrieval")
    noise_var: float = checked(positive, or_zero=True, default=0.0)
    seed: int = checked(whole, 0, 2**63 - 1, default=0)

    def __post_init__(self) -> None:
        whole("d", self.d, self.k)

    @property
    def k(self) -> int:
        """The number of indices."""
        return get_link(self.link).k

    def teacher(self) -> Teacher:
        """Return the teacher, with `rows` and `predict`. For an activation it is a `Network`."""
        link = get_link(self.link)
        rows = draw_rows(self.seed, self.k, self.d, "orthogonal")
        if link.zonal:
            return Zonal(rows, np.array(link.zonal)[:, None])
        return Network(rows, [1.0], link.activation) if link.activation else MultiIndex(rows, link)

    def draw(self) -> Instance:
        """Return the teacher and its n samples. Those of a smaller n are a prefix."""
        return draw_instance(self.teacher(), self.n, self.noise_var, self.seed)

    def stream(self, size: int = 4096) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Return the same samples as pairs (X, y) of this `size`, holding one at a time."""
        return draw_samples(self.teacher(), self.n, self.noise_var, self.seed, whole("size", size))

    def settings(self) -> dict[str, Any]:
        """Return the settings as a cell's key holds them."""
        link = get_link(self.link)
        own = {"fingerprint": link.fingerprint} if link.fingerprint else {}
        return vars(self) | own | {"k": link.k, "link": link.name}

    def as_network(self) -> Problem:
        """Return the same instance as a network of one unit, whose posterior can be sampled."""
        activation = get_link(self.link).activation
        if activation is None:
            raise InputError(
                "Sampling needs a link that is an activation, such as phase-retrieval."
            )
        return Problem(
            d=self.d,
            k=1,
            n=self.n,
            noise_var=self.noise_var,
            activation=activation.name,
            readout="constant",
            rows="orthogonal",
            seed=self.seed,
        )
