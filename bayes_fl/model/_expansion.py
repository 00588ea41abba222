"""Exact inner products E f(x) g(x) between networks, for x ~ N(0, I).

For rows a and b, E s(a.x) t(b.x) = sum_l c_l(|a|) c'_l(|b|) cos(a, b)^l, where c_l(r) are the
Hermite coefficients of z -> s(r z), and c'_l(r) those of z -> t(r z). The series is finite, and its
last two entries hold the power that it leaves out. Where that could matter, a pair's product is
found by quadrature instead.

A bias only changes a unit's coefficients. With several outputs, a product is the mean over them.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.model._activations import NEGLIGIBLE_TAIL, Activation
from bayes_fl.model._close_pairs import Unit, decorrelation
from bayes_fl.model._network import Network
from bayes_fl.numerics import unit_rows

# Most pairs of rows are nearly orthogonal, and the first few degrees settle them: 0.3^16 = 4e-9.
_NEAR = 0.3
_SHORT = 16
_PAIRS_AT_ONCE = 4096
_DOUBT = 1e-3  # how much of a pair's squared distance the degrees that are left out may decide


class Origin(NamedTuple):
    """The units that an expansion was made from."""

    activation: Activation
    norms: np.ndarray  # (batch, k)
    readouts: np.ndarray  # (k,)
    series: np.ndarray  # (batch, k, degrees): as in `Expansion`, but from degree 0 and unblurred
    blur: np.ndarray  # (k,): the `cosines` of `Expansion.blurred`
    may_be_steep: bool  # False if no unit's series leaves out power that matters
    biases: np.ndarray | None = None  # (batch, k)

    def units(self, chosen: np.ndarray) -> "Origin":
        return self._replace(
            norms=self.norms[:, chosen],
            readouts=self.readouts[chosen],
            series=self.series[:, chosen],
            blur=self.blur[chosen],
            biases=None if self.biases is None else self.biases[:, chosen],
        )

    def unit(self, member: int, index: int) -> tuple[Unit, float]:
        """Return one unit's nonlinear part, and the root of its power."""
        series = self.series[member, index]
        unit = Unit(self.activation, series[:2], self.norms[member, index], self.readouts[index])
        if self.biases is not None:
            unit = unit._replace(bias=self.biases[member, index])
        # ReLU's must agree with the closed form, which gives a unit's product with itself.
        elif self.activation.name == "relu":
            return unit, abs(unit.readout) * unit.norm * np.sqrt(1 / 4 - 1 / (2 * np.pi))
        return unit, float(np.linalg.norm(series[2:]))


class Expansion(NamedTuple):
    """A batch of networks, split by Hermite degree. Every array has the batch on its first axis."""

    mean: np.ndarray  # (batch,) or (batch, output): degree 0
    linear: np.ndarray  # (batch, d) or (batch, d, output): degree 1
    directions: np.ndarray  # (batch, k, d): rows of unit norm
    series: np.ndarray  # (batch, k, degrees): readout times c_l(norm), for l = 2, 3, ...
    relu_weights: np.ndarray | None  # (batch, k): readout times norm, if the activation is ReLU
    origin: Origin | None = None  # without it, products rest on `series` alone
    # With several outputs the readouts are here, as (k, output), and elsewhere they count as 1.
    mixing: np.ndarray | None = None

    def units(self, chosen: np.ndarray) -> "Expansion":
        """Return the same with the nonlinear part of only the `chosen` units."""
        relu_weights = None if self.relu_weights is None else self.relu_weights[:, chosen]
        return self._replace(
            directions=self.directions[:, chosen],
            series=self.series[:, chosen],
            relu_weights=relu_weights,
            origin=self.origin and self.origin.units(chosen),
            mixing=None if self.mixing is None else self.mixing[chosen],
        )

    def blurred(self, cosines: np.ndarray) -> "Expansion":
        """Return each unit's nonlinear part, averaged over the rows at the cosine u to its own.

        That multiplies degree l by u^l.
        """
        damping = cosines[:, None] ** np.arange(2, 2 + self.series.shape[-1])
        origin = self.origin and self.origin._replace(blur=self.origin.blur * cosines)
        return self._replace(series=self.series * damping, relu_weights=None, origin=origin)


def expand_batch(
    rows: np.ndarray,
    readouts: np.ndarray,
    activation: Activation,
    linear: np.ndarray,
    intercept: float | np.ndarray,
    biases: np.ndarray | None = None,
) -> Expansion:
    """Return the expansion of a batch, which is the first axis of `rows`, `linear` and `biases`."""
    if readouts.ndim == 2:
        units = expand_batch(rows, np.ones(len(readouts)), activation, np.zeros(1), 0.0, biases)
        assert units.origin
        means, slopes = np.moveaxis(units.origin.series[..., :2], -1, 0)
        return units._replace(
            mean=means @ readouts + intercept,
            linear=(units.directions.mT * slopes[:, None]) @ readouts + linear,
            mixing=readouts,
        )

    norms = np.linalg.norm(rows, axis=-1)
    directions = unit_rows(rows)
    relu_weights = None
    if activation.name == "relu" and biases is None:
        relu_weights = readouts * norms
        series = relu_weights[..., None] * activation.hermite
        series[..., 0] = relu_weights / np.sqrt(2 * np.pi)
    elif rows.shape[1]:
        series = readouts[:, None] * activation.scaled_hermite(norms, biases)
    else:
        series = np.zeros((*norms.shape, activation.hermite.size))
    may_be_steep = relu_weights is not None or _may_be_steep(series)
    return Expansion(
        mean=series[..., 0].sum(axis=1) + intercept,
        linear=(series[:, None, :, 1] @ directions)[:, 0] + linear,
        directions=directions,
        series=series[..., 2:],
        relu_weights=relu_weights,
        origin=Origin(
            activation, norms, readouts, series, np.ones(readouts.size), may_be_steep, biases
        ),
    )


def _may_be_steep(series: np.ndarray) -> bool:
    """Return whether some unit's series leaves out power that matters."""
    tail = series[..., -2:]
    head = series[..., 2:6]  # it stands in for the whole nonlinear power, which is slower to sum
    return bool(np.any(np.vecdot(tail, tail) > NEGLIGIBLE_TAIL * np.vecdot(head, head)))


def expand(network: Network) -> Expansion:
    """Return the expansion of one network, as a batch of one."""
    network.activation.require_unchanged()
    return expand_batch(
        network.rows[None],
        network.readouts,
        network.activation,
        network.linear[None],
        network.intercept,
        None if network.biases is None else network.biases[None],
    )


def cosines(a: Expansion, b: Expansion) -> np.ndarray:
    """Return the cosines between their rows, with the shape (batch, unit of a, unit of b)."""
    return np.clip(a.directions @ b.directions.swapaxes(1, 2), -1, 1)


def inner(a: Expansion, b: Expansion) -> np.ndarray:
    """Return E f_a f_b for each member of the batch. A batch of one pairs with every member."""
    low_degrees = a.mean * b.mean + np.sum(a.linear * b.linear, axis=1)
    return low_degrees.reshape(len(low_degrees), -1).mean(axis=1) + nonlinear_inner(a, b)


def nonlinear_inner(a: Expansion, b: Expansion) -> np.ndarray:
    """Return the part of `inner` that comes from degrees 2 and up."""
    cosine = cosines(a, b)
    shared = np.ones(cosine.shape[1:])  # how much of the outputs two units have in common
    if a.mixing is not None and b.mixing is not None:
        shared = a.mixing @ b.mixing.T / a.mixing.shape[1]
    if a.relu_weights is not None and b.relu_weights is not None:
        # ReLU's series converges slowly, so this is its kernel less the first two degrees.
        kernel = (np.sqrt(1 - cosine**2) + cosine * np.arcsin(cosine) - 1) / (2 * np.pi)
        return (a.relu_weights[:, None] @ (shared * kernel) @ b.relu_weights[..., None])[:, 0, 0]

    batch = len(cosine)
    left, right = (np.broadcast_to(x.series, (batch, *x.series.shape[1:])) for x in (a, b))
    near = np.nonzero(np.abs(cosine) > _NEAR)
    total = np.zeros(batch)
    for first in range(0, near[0].size, _PAIRS_AT_ONCE):
        member, i, j = (index[first : first + _PAIRS_AT_ONCE] for index in near)
        close = cosine[member, i, j]
        powers = np.cumprod(np.broadcast_to(close[:, None], (close.size, left.shape[2])), axis=1)
        terms = close * np.einsum("pl,pl,pl->p", left[member, i], right[member, j], powers)
        if a.origin and b.origin and (a.origin.may_be_steep or b.origin.may_be_steep):
            left_out = np.vecdot(left[member, i, -2:], right[member, j, -2:]) * powers[:, -2]
            allowed = np.abs(terms) * np.maximum(NEGLIGIBLE_TAIL, _DOUBT * (1 - np.abs(close)))
            for pair in np.flatnonzero(np.abs(left_out) > allowed):
                terms[pair] = _by_quadrature(a, b, member[pair], i[pair], j[pair], terms[pair])
        total += np.bincount(member, shared[i, j] * terms, minlength=batch)

    cosine[near] = 0
    power = shared * cosine
    for degree in range(_SHORT - 2):
        power *= cosine
        total += np.einsum(
            "bi,bi->b", left[..., degree], np.matvec(power, right[..., degree].copy())
        )
    return total


def _by_quadrature(
    a: Expansion, b: Expansion, member: int, i: int, j: int, by_series: float
) -> float:
    """Return the nonlinear product of unit i of `a` and unit j of `b`."""
    assert a.origin and b.origin
    in_a = member % len(a.series)  # a batch of one pairs with every member
    in_b = member % len(b.series)
    first, first_size = a.origin.unit(in_a, i)
    second, second_size = b.origin.unit(in_b, j)
    sign = np.sign(a.directions[in_a, i] @ b.directions[in_b, j])
    # 1 - cos would lose the digits of a small angle.
    chord = a.directions[in_a, i] - sign * b.directions[in_b, j]
    blur = a.origin.blur[i] * b.origin.blur[j]
    gap = 1 - blur + blur * (chord @ chord) / 2
    are_alike = all(
        getattr(first, name) == getattr(second, name) for name in ("activation", "norm", "bias")
    )
    if gap == 0 and are_alike:
        return by_series  # the power that is left out is all that this needs
    return first_size * second_size * (1 - decorrelation(first, second, gap, sign))
