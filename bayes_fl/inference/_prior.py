"""A `Model`'s unknowns and their prior, for white inputs and labels of unit variance.

    w_i ~ N(0, I/d),    b_i ~ N(0, 0.5^2),    log noise_var ~ N(log 0.1, 2.5^2),
    v_i ~ N(mean a_i, (scatter a_i)^2),    with a_i proportional to i^-beta and sum_i a_i^2 Var s(z) = 1,
    mean ~ N(0, 1),    beta ~ Gamma(2, rate 2),    scatter ~ LogUniform(0.003, 2).

A small scatter is an exact power law, and a mean of 0 gives Gaussian readouts whose scales follow one.

The likelihood does not change if two units trade places or, for an odd activation, if one changes all its signs.
A chain therefore leaves each unit where it is, with the step size that suits it, and samples its signed `rank` i.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import Array

BIAS_SD = 0.5
LOG_NOISE_MEAN, LOG_NOISE_SD = float(np.log(0.1)), 2.5
_BETA_SHAPE, _BETA_RATE = 2.0, 2.0
_SCATTERS = (
    0.003,
    2.0,
)  # without a floor, an exact power law would make a funnel that no step size suits


class Unknowns(NamedTuple):
    """Any axes in front of those shown are a batch."""

    rows: Array  # (unit, input)
    biases: Array
    readouts: Array
    ranks: Array
    hyper: Array  # the mean, log beta, and the logit of log scatter within its range
    intercept: Array
    log_noise: Array

    def flat(self) -> Array:
        xp, batch = self.rows.__array_namespace__(), self.rows.shape[:-2]
        return xp.concatenate([xp.reshape(part, (*batch, -1)) for part in self], axis=-1)


def unflatten(flat: Array, width: int) -> Unknowns:
    d = (flat.shape[-1] - 5) // width - 3
    rows, biases, readouts, ranks, hyper, last = flat.__array_namespace__().split(
        flat, np.cumsum([width * d, width, width, width, 3]), axis=-1
    )
    return Unknowns(
        rows.reshape(*flat.shape[:-1], width, d),
        biases,
        readouts,
        ranks,
        hyper,
        last[..., 0],
        last[..., 1],
    )


def constrain(hyper: Array) -> tuple[Array, Array, Array]:
    """The mean, beta and the scatter."""
    xp, (low, high) = hyper.__array_namespace__(), _SCATTERS
    share = (1 + xp.tanh(hyper[..., 2] / 2)) / 2
    return hyper[..., 0], xp.exp(hyper[..., 1]), low * (high / low) ** share


@dataclass(frozen=True)
class Prior:
    activation: Activation
    width: int

    @property
    def unit_sd(self) -> float:
        """Of a unit's output."""
        return float(np.linalg.norm(self.activation.hermite[1:]))

    @property
    def is_linear(self) -> bool:
        return bool(np.linalg.norm(self.activation.hermite[2:]) < 1e-6 * self.unit_sd)

    @property
    def intercept_sd(self) -> float:
        """Wide enough to cancel the units' own mean."""
        return float(np.sqrt(1 + self.width * (self.activation.hermite[0] / self.unit_sd) ** 2))

    def readout_law(self, hyper: Array, ranks: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of each unit's readout."""
        xp = hyper.__array_namespace__()
        mean, beta, scatter = (value[..., None] for value in constrain(hyper))
        sizes = xp.exp(-beta * xp.log(xp.abs(ranks)))
        sizes = sizes / (self.unit_sd * xp.sqrt(xp.sum(sizes**2, axis=-1, keepdims=True)))
        return xp.sign(ranks) * mean * sizes, scatter * sizes

    def draw(self, count: int, d: int, rng: np.random.Generator) -> Unknowns:
        shape, beta = (count, self.width), rng.gamma(_BETA_SHAPE, 1 / _BETA_RATE, count)
        hyper = np.column_stack([rng.normal(size=count), np.log(beta), rng.logistic(size=count)])
        ranks = np.broadcast_to(np.arange(1.0, self.width + 1), shape)
        return Unknowns(
            rng.normal(0, d**-0.5, (*shape, d)),
            rng.normal(0, BIAS_SD, shape),
            rng.normal(*self.readout_law(hyper, ranks)),
            ranks,
            hyper,
            rng.normal(0, self.intercept_sd, count),
            rng.normal(LOG_NOISE_MEAN, LOG_NOISE_SD, count),
        )


def log_hyperprior(hyper: Array) -> Array:
    """Less a constant, and with the Jacobians of `constrain`."""
    mean, log_beta, logit = hyper
    return (
        -(mean**2) / 2
        + _BETA_SHAPE * log_beta
        - _BETA_RATE * jnp.exp(log_beta)
        + logit
        - 2 * jax.nn.softplus(logit)
    )


def log_normal(value: Array, mean: Array, sd: Array) -> Array:
    """Less a constant."""
    return -(((value - mean) / sd) ** 2) / 2 - jnp.log(sd)
