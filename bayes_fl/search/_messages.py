"""The search for features by approximate message passing, for an odd activation with a linear part.

Each *seeker* solves TAP's equations for one more feature in the residual r. Its mean row m has the
squared norm q, and

    omega = X m - (1 - q) g
    g     = a S'(omega) (r - a S(omega))
    field = X^T g - (sum dg/domega) m

where a is the readout that it assumes, and S is the activation smoothed over the variance 1 - q.
The terms in the last g and m are Onsager's. They keep a seeker from freezing on noise, so it can
assume a feature twice as strong as a sampled candidate can. Its prior leans towards the lead, which
`expected_rows` describes, and a small random field at the start sends each seeker to another
feature. It needs inputs from N(0, I).
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.model import Activation
from bayes_fl.numerics import COMPILER_OPTIONS, Blocks, matmul, unit_rows
from bayes_fl.search._evidence import UnitEvidence, expected_rows

SEEKERS = 16  # in one chain's thread
_DEGREE = 7  # of the Hermite series for S
_CAUGHT = 0.65  # the q from which a seeker holds a feature; on noise it stays below about 0.5
_AT_REST = 0.05  # the length of a round's change in m


class Manner(NamedTuple):
    """How boldly seekers search.

    Attributes:
        strengths: The range of their signal-to-noise ratios, over that at which a row freezes.
        nudges: The range of the random field's norm.
    """

    strengths: tuple[float, float]
    nudges: tuple[float, float]
    nudged_rounds: int
    most_rounds: int


# For features that the lead points to.
DIRECT = Manner(strengths=(1.5, 2.0), nudges=(0.1, 0.2), nudged_rounds=6, most_rounds=20)
# For the last ones, which a seeker must come upon.
ROAMING = Manner(strengths=(1.0, 1.7), nudges=(0.15, 0.4), nudged_rounds=10, most_rounds=40)


class Sought(NamedTuple):
    directions: np.ndarray  # of the seekers that hold a feature, the surest first
    rounds: int  # passes over the data


class _Round(NamedTuple):
    count: Any
    means: Array
    is_resting: Array  # whether each seeker rests on a feature
    pulls: Array  # g, of shape (block, seeker, sample)


def seek(
    activation: Activation,
    residual: Blocks,
    lead: np.ndarray,
    manner: Manner,
    rng: np.random.Generator,
) -> Sought:
    """Return the features that seekers find in a `residual` of unit variance."""
    n = int(residual.n)
    d = lead.size
    snr = UnitEvidence(activation).freezing * rng.uniform(*manner.strengths, (SEEKERS, 1))
    readouts = np.sqrt(snr * d / n)
    sizes = rng.uniform(*manner.nudges, (SEEKERS, 1))
    nudges = sizes * unit_rows(rng.standard_normal((SEEKERS, d)))
    # A power of two, so that many n share a compilation.
    blocks = 2 ** math.ceil(math.log2(max(16, n / residual.y.shape[1])))
    rounds, found = _iterate(
        activation,
        blocks,
        residual,
        readouts=np.float32(readouts),
        priors=np.float32(expected_rows(readouts, lead)),
        nudges=np.float32(nudges),
        manner=manner,
    )
    means = np.asarray(found, float)
    overlaps = np.sum(means**2, axis=1)
    surest = np.argsort(-overlaps)
    return Sought(unit_rows(means[surest[overlaps[surest] > _CAUGHT]]), int(rounds))


@partial(jax.jit, static_argnames=("activation", "blocks"), compiler_options=COMPILER_OPTIONS)
def _iterate(
    activation: Activation,
    blocks: int,
    residual: Blocks,
    readouts: Array,
    priors: Array,
    nudges: Array,
    manner: Manner,
) -> tuple[Array, Array]:
    """Return the rounds made, and each seeker's m. It ends once a quarter rest on a feature."""
    d = priors.shape[1]
    size = residual.y.shape[1]
    prior_variances = 1 - _squared_norms(priors)

    def data_field(means: Array, pulls: Array) -> tuple[Array, Array]:
        overlaps = _squared_norms(means)

        def add_block(index: Array, totals: tuple[Array, ...]) -> tuple[Array, ...]:
            force, stiffness, pulls = totals
            x = residual.X[index]
            a = readouts * (index * size + jnp.arange(size) < residual.n)[None]  # 0 in padding
            omega = matmul(means, x) - (1 - overlaps) * pulls[index]
            value, slope, bend = _smoothed(activation, omega, overlaps)
            misfit = residual.y[index][None] - a * value
            pull = a * slope * misfit
            stiffness += jnp.sum((a * slope) ** 2 - a * bend * misfit, axis=1, keepdims=True)
            return force + matmul(pull, x.T), stiffness, pulls.at[index].set(pull)

        zeros: tuple[Array, ...] = jnp.zeros_like(means), jnp.zeros_like(overlaps), pulls
        filled = (residual.n + size - 1) // size
        force, stiffness, pulls = jax.lax.fori_loop(0, filled, add_block, zeros)
        return force + stiffness * means, pulls

    def one_round(last: _Round) -> _Round:
        field, pulls = data_field(last.means, last.pulls)
        field += d * (priors + nudges * (last.count < manner.nudged_rounds)) / prior_variances
        # These precisions keep a row on the sphere.
        means = field / ((d + jnp.sqrt(d**2 + 4 * _squared_norms(field))) / 2)
        is_caught = _squared_norms(means) > _CAUGHT
        is_still = _squared_norms(means - last.means) < _AT_REST**2
        return _Round(last.count + 1, means, (is_caught & is_still)[:, 0], pulls)

    def goes_on(last: _Round) -> Array:
        return (last.count < manner.most_rounds) & (last.is_resting.sum() < SEEKERS // 4)

    no_pulls = jnp.zeros((blocks, SEEKERS, size), jnp.float32)
    first = _Round(jnp.int32(0), priors + nudges, jnp.zeros(SEEKERS, bool), no_pulls)
    last = jax.lax.while_loop(goes_on, one_round, first)
    return last.count, last.means


def _smoothed(activation: Activation, omega: Array, overlaps: Array) -> list[Array]:
    """Return S and its first two derivatives, by the Hermite polynomials of variance q."""
    polynomials = [jnp.ones_like(omega), omega]
    for degree in range(1, _DEGREE):
        polynomials.append(omega * polynomials[-1] - degree * overlaps * polynomials[-2])

    def derivative(order: int) -> Array:
        total = jnp.zeros_like(omega)
        for degree in range(3, _DEGREE + 1, 2):
            weight = float(activation.hermite[degree]) / math.sqrt(math.factorial(degree))
            total += weight * math.perm(degree, order) * polynomials[degree - order]
        return total

    return [derivative(order) for order in range(3)]


def _squared_norms(rows: Array) -> Array:
    return jnp.sum(rows**2, axis=1, keepdims=True)
