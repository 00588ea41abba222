"""The search for features by approximate message passing, for an odd activation with a linear part.

Each *seeker* solves TAP's equations for one more feature in the residual r: its mean row m has the squared norm q, and

    omega = X m - (1 - q) g,    g = a S'(omega) (r - a S(omega)),    field = X^T g - (sum dg/domega) m,

where a is the readout that it assumes, and S the activation smoothed over the variance 1 - q. The terms in the last
g and m are Onsager's. They keep a seeker from freezing on noise, so it can assume a feature twice as strong as a
sampled candidate can. Its prior leans towards the *lead*, the linear term that the known features leave, and a small
random field at the start sends each seeker to another feature. It needs inputs from N(0, I).
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.model import Activation
from bayes_fl.numerics import COMPILER_OPTIONS, Blocks, matmul, unit_rows
from bayes_fl.search._evidence import Kernel

SEEKERS = 16  # in one chain's thread
_LONGEST_LEAD = 0.4
_DEGREE = 7  # of the Hermite series for S
_CAUGHT = 0.65  # the q from which a seeker holds a feature; on noise it stays below about 0.5
_AT_REST = 0.05  # the length of a round's change in m


class Manner(NamedTuple):
    strengths: tuple[
        float, float
    ]  # the range of signal-to-noise ratios, over that at which a sampled row freezes
    nudges: tuple[float, float]  # the range of the random field's norm
    nudged_rounds: int
    most_rounds: int


DIRECT = Manner((1.5, 2.0), (0.1, 0.2), 6, 20)  # for features that the lead points to
ROAMING = Manner(
    (1.0, 1.7), (0.15, 0.4), 10, 40
)  # for the last ones, which a seeker must come upon


class Sought(NamedTuple):
    directions: np.ndarray  # of the seekers that hold a feature, the surest first
    rounds: int  # passes over the data


def seek(
    activation: Activation,
    residual: Blocks,
    lead: np.ndarray,
    manner: Manner,
    rng: np.random.Generator,
) -> Sought:
    """The `residual` has unit variance, and `lead` is the expected direction of a feature for each unit of readout."""
    n, d = int(residual.n), lead.size
    snr = Kernel(activation).freezing * rng.uniform(*manner.strengths, (SEEKERS, 1))
    readouts = np.sqrt(snr * d / n)
    priors = readouts * lead
    priors *= _LONGEST_LEAD / np.maximum(
        np.linalg.norm(priors, axis=1, keepdims=True), _LONGEST_LEAD
    )
    nudges = rng.uniform(*manner.nudges, (SEEKERS, 1)) * unit_rows(
        rng.standard_normal((SEEKERS, d))
    )
    blocks = 1 << math.ceil(
        math.log2(max(16, n / residual.y.shape[1]))
    )  # so that many n share a compilation
    arrays = (np.asarray(values, np.float32) for values in (readouts, priors, nudges))
    counts = manner.nudged_rounds, manner.most_rounds
    rounds, means, caught = map(
        np.asarray, _iterate(activation, blocks, residual, *arrays, *counts)
    )
    held = means[caught].astype(float)
    return Sought(unit_rows(held[np.argsort(-np.sum(held**2, axis=1))]), int(rounds))


@partial(jax.jit, static_argnames=("activation", "blocks"), compiler_options=COMPILER_OPTIONS)
def _iterate(
    activation: Activation,
    blocks: int,
    residual: Blocks,
    readouts: Array,
    priors: Array,
    nudges: Array,
    nudged_rounds: int,
    most_rounds: int,
) -> tuple[Array, Array, Array]:
    """The rounds made, each seeker's m, and whether it holds a feature. It ends once a quarter rest on one."""
    d, size = priors.shape[1], residual.y.shape[1]
    prior_variances = 1 - _squared_norms(priors)

    def data_field(means: Array, pulls: Array) -> tuple[Array, Array]:
        overlaps = _squared_norms(means)

        def add_block(
            index: Array, totals: tuple[Array, Array, Array]
        ) -> tuple[Array, Array, Array]:
            force, stiffness, pulls = totals
            x = residual.X[index]
            weights = readouts * (index * size + jnp.arange(size) < residual.n)[None]
            value, slope, bend = _smoothed(
                activation, matmul(means, x) - (1 - overlaps) * pulls[index], overlaps
            )
            misfit = residual.y[index][None] - weights * value
            pull = weights * slope * misfit
            stiffness += jnp.sum(
                (weights * slope) ** 2 - weights * bend * misfit, axis=1, keepdims=True
            )
            return force + matmul(pull, x.T), stiffness, pulls.at[index].set(pull)

        zeros = jnp.zeros_like(means), jnp.zeros_like(overlaps), pulls
        force, stiffness, pulls = jax.lax.fori_loop(
            0, (residual.n + size - 1) // size, add_block, zeros
        )
        return force + stiffness * means, pulls

    def one_round(state: tuple[Array, ...]) -> tuple[Array, ...]:
        done, before, _, pulls = state
        field, pulls = data_field(before, pulls)
        field += d * (priors + nudges * (done < nudged_rounds)) / prior_variances
        precisions = (
            d + jnp.sqrt(d**2 + 4 * _squared_norms(field))
        ) / 2  # those that keep a row on the sphere
        means = field / precisions
        resting = (_squared_norms(means) > _CAUGHT) & (_squared_norms(means - before) < _AT_REST**2)
        return done + 1, means, resting[:, 0], pulls

    def goes_on(state: tuple[Array, ...]) -> Array:
        return (state[0] < most_rounds) & (jnp.sum(state[2]) < SEEKERS // 4)

    no_pulls = jnp.zeros((blocks, SEEKERS, size), jnp.float32)
    start: tuple[Array, ...] = jnp.int32(0), priors + nudges, jnp.zeros(SEEKERS, bool), no_pulls
    rounds, means, _, _ = jax.lax.while_loop(goes_on, one_round, start)
    return rounds, means, _squared_norms(means)[:, 0] > _CAUGHT


def _smoothed(activation: Activation, omega: Array, overlaps: Array) -> list[Array]:
    """S and its first two derivatives, by the Hermite polynomials of variance q."""
    polynomials = [jnp.ones_like(omega), omega]
    for degree in range(1, _DEGREE):
        polynomials.append(omega * polynomials[-1] - degree * overlaps * polynomials[-2])
    terms = {
        degree: float(activation.hermite[degree]) / math.sqrt(math.factorial(degree))
        for degree in range(3, _DEGREE + 1, 2)
    }

    def derivative(order: int) -> Array:
        parts = (
            weight * math.perm(degree, order) * polynomials[degree - order]
            for degree, weight in terms.items()
        )
        return sum(parts, jnp.zeros_like(omega))

    return [derivative(order) for order in range(3)]


def _squared_norms(rows: Array) -> Array:
    return jnp.sum(rows**2, axis=1, keepdims=True)
