"""Exact inner products E f(x) g(x) between networks, for x ~ N(0, I).

For rows a and b, E s(a.x) t(b.x) = sum_l c_l(|a|) c'_l(|b|) cos(a, b)^l, where c_l(r) are the Hermite
coefficients of z -> s(r z) and c'_l(r) those of z -> t(r z).
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.model._activations import Activation
from bayes_fl.model._network import Network
from bayes_fl.numerics import unit_rows

# Most pairs of rows are nearly orthogonal, and the first few degrees settle them: 0.3^16 = 4e-9.
_NEAR = 0.3
_SHORT = 16
_PAIRS_AT_ONCE = 4096


class Expansion(NamedTuple):
    """A batch of networks, split by Hermite degree. Every array has the batch on its first axis."""

    mean: np.ndarray  # (batch,): degree 0
    linear: np.ndarray  # (batch, d): degree 1
    directions: np.ndarray  # (batch, k, d): rows of unit norm
    series: np.ndarray  # (batch, k, degrees): readout times c_l(norm), for l = 2, 3, ...
    relu_weights: np.ndarray | None  # (batch, k): readout times norm, if the activation is ReLU

    def units(self, chosen: np.ndarray) -> "Expansion":
        """The same with the nonlinear part of only the `chosen` units."""
        relu_weights = None if self.relu_weights is None else self.relu_weights[:, chosen]
        return self._replace(
            directions=self.directions[:, chosen], series=self.series[:, chosen], relu_weights=relu_weights
        )


def expand_batch(
    rows: np.ndarray, readouts: np.ndarray, activation: Activation, linear: np.ndarray, intercept: float
) -> Expansion:
    """Networks with `rows` of shape (batch, k, d) and `linear` terms of shape (batch, d)."""
    norms = np.linalg.norm(rows, axis=-1)
    directions = unit_rows(rows)
    relu_weights = None
    if activation.name == "relu":
        relu_weights = readouts * norms
        series = relu_weights[..., None] * activation.hermite
        series[..., 0] = relu_weights / np.sqrt(2 * np.pi)
    elif rows.shape[1]:
        series = readouts[:, None] * activation.scaled_hermite(norms)
    else:
        series = np.zeros((*norms.shape, activation.hermite.size))
    return Expansion(
        mean=series[..., 0].sum(axis=1) + intercept,
        linear=(series[:, None, :, 1] @ directions)[:, 0] + linear,
        directions=directions,
        series=series[..., 2:],
        relu_weights=relu_weights,
    )


def expand(network: Network) -> Expansion:
    network.activation.require_unchanged()
    return expand_batch(
        network.rows[None], network.readouts, network.activation, network.linear[None], network.intercept
    )


def cosines(a: Expansion, b: Expansion) -> np.ndarray:
    return np.clip(a.directions @ b.directions.swapaxes(1, 2), -1, 1)


def inner(a: Expansion, b: Expansion) -> np.ndarray:
    """E f_a f_b for each member of the batch. A batch of one pairs with every member of the other."""
    return a.mean * b.mean + np.sum(a.linear * b.linear, axis=1) + nonlinear_inner(a, b)


def nonlinear_inner(a: Expansion, b: Expansion) -> np.ndarray:
    """The part of `inner` that comes from degrees 2 and up."""
    cosine = cosines(a, b)
    if a.relu_weights is not None and b.relu_weights is not None:
        # The arc-cosine kernel less its first two degrees. ReLU's series converges slowly near cos = 1.
        kernel = (np.sqrt(1 - cosine**2) + cosine * np.arcsin(cosine) - 1) / (2 * np.pi)
        return (a.relu_weights[:, None] @ kernel @ b.relu_weights[..., None])[:, 0, 0]

    batch = len(cosine)
    left, right = (np.broadcast_to(x.series, (batch, *x.series.shape[1:])) for x in (a, b))
    near = np.nonzero(np.abs(cosine) > _NEAR)
    total = np.zeros(batch)
    for first in range(0, near[0].size, _PAIRS_AT_ONCE):
        member, i, j = (index[first : first + _PAIRS_AT_ONCE] for index in near)
        close = cosine[member, i, j]
        powers = np.cumprod(np.broadcast_to(close[:, None], (close.size, left.shape[2])), axis=1)
        terms = np.einsum("pl,pl,pl->p", left[member, i], right[member, j], powers)
        total += np.bincount(member, terms * close, minlength=batch)

    cosine[near] = 0
    power = cosine.copy()
    for degree in range(_SHORT - 2):
        power *= cosine
        total += np.einsum("bi,bi->b", left[..., degree], np.matvec(power, right[..., degree].copy()))
    return total
