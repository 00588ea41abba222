"""A `Model`'s unknowns, their prior, and the moves that need only that prior.

For white inputs and labels of unit variance:

    w_i ~ N(0, I/d),    b_i ~ N(0, 0.5^2),    log noise_var ~ N(log 0.1, 2.5^2),
    v_i ~ N(mean a_i, (scatter a_i)^2),    a_i proportional to i^-beta,    sum_i a_i^2 Var s = 1,
    mean ~ N(0, 1),    beta ~ Gamma(2, rate 2),    scatter ~ LogUniform(0.003, 2).

A small scatter is an exact power law, and a mean of 0 gives Gaussian readouts whose scales follow
one.

Correlated columns are not white. Their rows w are still those of the white inputs, but along a
principal axis of the standardised columns, with the variance l,

    w ~ N(0, ((1 - e) l + e) / d),    logit e ~ N(-3, 2^2).

At a *white share* e of 0 that is isotropic on the standardised columns, so it expects little of
their weak axes. The share rises if the labels depend on those, as on a difference of two dates.

With several outputs a unit has a readout for each. Their mean is 0, so that neither a target's sign
nor the order of the classes matters. Each target has its own intercept and its own noise. A softmax
ignores what its outputs have in common, so for c classes only c - 1 orthonormal *contrasts* between
the outputs are unknowns.

The likelihood does not change if two units trade places or, for an odd activation, if one changes
all its signs. A chain therefore leaves each unit where it is, with the step size that suits it, and
samples its signed *rank* i.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import helmert

from bayes_fl.model import Activation, Layout, Weights
from bayes_fl.numerics import Array

BIAS_SD = 0.5
LOG_NOISE_MEAN = float(np.log(0.1))
LOG_NOISE_SD = 2.5
WHITE_LOGIT_MEAN = -3.0
WHITE_LOGIT_SD = 2.0
_BETA_SHAPE = 2.0
_BETA_RATE = 2.0
_LEAST_SCATTER = 0.003  # an exact power law would make a funnel that no step size suits
_MOST_SCATTER = 2.0
_SWEEPS = 24  # of the moves before each draw
_SMALLEST = 0.01  # a proposal's size is log-uniform between this and 1, so that none needs tuning
_HYPER_STEPS = (0.7, 0.7, 3.0)


class Unknowns(NamedTuple):
    """One point, or with further axes in front a batch of them."""

    rows: Array  # (unit, white input)
    biases: Array
    readouts: Array  # (unit,), or (unit, output)
    ranks: Array
    hyper: Array  # the mean, log beta, and the logit of log scatter within its range
    intercept: Array
    log_noise: Array
    white_logit: Array  # of the white share: one number, or none if the columns are white

    def flat(self) -> Array:
        """Return each point as one vector."""
        xp = self.rows.__array_namespace__()
        batch = self.rows.shape[:-2]
        return xp.concatenate([xp.reshape(part, (*batch, -1)) for part in self], axis=-1)


class Hyperparameters(NamedTuple):
    mean: Array
    beta: Array
    scatter: Array


def constrain(hyper: Array) -> Hyperparameters:
    """Return the hyperparameters that these free coordinates stand for."""
    xp = hyper.__array_namespace__()
    share = (1 + xp.tanh(hyper[..., 2] / 2)) / 2
    scatter = _LEAST_SCATTER * (_MOST_SCATTER / _LEAST_SCATTER) ** share
    return Hyperparameters(mean=hyper[..., 0], beta=xp.exp(hyper[..., 1]), scatter=scatter)


def white_share(white_logit: Array) -> Array:
    """Return the share of the rows' prior variance that is spread evenly over the white inputs."""
    xp = white_logit.__array_namespace__()
    return xp.exp(-xp.logaddexp(0.0, -white_logit))


def axis_variances(white_logit: Array, input_variances: Array) -> Array:
    """Return d times the prior variance of a row along each white input. Their mean is 1."""
    if not white_logit.size:
        return input_variances
    share = white_share(white_logit)
    return (1 - share) * input_variances + share


@dataclass(frozen=True)
class Prior:
    """The prior of a model with this activation and width.

    Attributes:
        outputs: The shape of the network's output for one row, which is () for a lone one.
        has_contrasts: Whether the outputs are those of a softmax.
        is_white: Whether the standardised columns are white, so that no white share is needed.
    """

    activation: Activation
    width: int
    outputs: tuple[int, ...] = ()
    has_contrasts: bool = False
    is_white: bool = True

    @property
    def free_outputs(self) -> tuple[int, ...]:
        """The shape of the unknown intercept, and of one unit's unknown readouts."""
        return (self.outputs[0] - 1,) if self.has_contrasts else self.outputs

    @property
    def noise_shape(self) -> tuple[int, ...]:
        """The shape of the noise variance, which classes share."""
        return () if self.has_contrasts else self.outputs

    @property
    def white_shape(self) -> tuple[int]:
        """The shape of the white share."""
        return (0,) if self.is_white else (1,)

    @property
    def contrasts(self) -> np.ndarray:
        """Orthonormal rows that each sum to 0, with the shape (contrast, class)."""
        return helmert(self.outputs[0])

    def unflatten(self, flat: Array) -> Unknowns:
        """Return the unknowns whose `flat` this is."""
        k = self.width
        shapes = [(k,), (k, *self.free_outputs), (k,), (3,), self.free_outputs, self.noise_shape]
        shapes.append(self.white_shape)
        d = (flat.shape[-1] - sum(map(math.prod, shapes))) // k
        return Unknowns(*Layout(((k, d), *shapes)).split(flat))

    def weights(self, drawn: Unknowns) -> Weights:
        """Return the network's weights, which have a readout and an intercept for each output."""
        readouts = self._for_each_output(drawn.readouts)
        intercept = self._for_each_output(drawn.intercept)
        return Weights(drawn.rows, readouts, intercept, biases=(drawn.biases,))

    def _for_each_output(self, free: Array) -> Array:
        if not self.has_contrasts:
            return free
        xp = free.__array_namespace__()
        contrasts = xp.asarray(self.contrasts, dtype=free.dtype)
        # A matrix product would lose digits on a GPU.
        terms = free[..., None] * xp.broadcast_to(contrasts, (*free.shape, *self.outputs))
        return terms.sum(axis=-2)

    @property
    def unit_sd(self) -> float:
        """The standard deviation of a unit's output."""
        return float(np.linalg.norm(self.activation.hermite[1:]))

    @property
    def is_linear(self) -> bool:
        return bool(np.linalg.norm(self.activation.hermite[2:]) < 1e-6 * self.unit_sd)

    @property
    def intercept_sd(self) -> float:
        """It is wide enough to cancel the units' own mean."""
        return float(np.sqrt(1 + self.width * (self.activation.hermite[0] / self.unit_sd) ** 2))

    def readout_law(self, hyper: Array, ranks: Array) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each unit's readouts.

        With several outputs both end in an axis of length 1.
        """
        xp = hyper.__array_namespace__()
        mean, beta, scatter = (value[..., None] for value in constrain(hyper))
        sizes = xp.exp(-beta * xp.log(xp.abs(ranks)))
        sizes = sizes / (self.unit_sd * xp.sqrt(xp.sum(sizes**2, axis=-1, keepdims=True)))
        if self.outputs:
            return xp.zeros_like(sizes)[..., None], (scatter * sizes)[..., None]
        return xp.sign(ranks) * mean * sizes, scatter * sizes

    def draw(
        self, count: int, d: int, rng: np.random.Generator, input_variances: Array = 1.0
    ) -> Unknowns:
        """Return a batch of draws."""
        shape = count, self.width
        beta = rng.gamma(_BETA_SHAPE, 1 / _BETA_RATE, count)
        hyper = np.column_stack([rng.normal(size=count), np.log(beta), rng.logistic(size=count)])
        ranks = np.broadcast_to(np.arange(1.0, self.width + 1), shape)
        white_logit = rng.normal(WHITE_LOGIT_MEAN, WHITE_LOGIT_SD, (count, *self.white_shape))
        variances = axis_variances(white_logit[:, None], input_variances)
        return Unknowns(
            rows=rng.normal(0, np.sqrt(variances / d), (*shape, d)),
            biases=rng.normal(0, BIAS_SD, shape),
            readouts=rng.normal(*self.readout_law(hyper, ranks), (*shape, *self.free_outputs)),
            ranks=ranks,
            hyper=hyper,
            intercept=rng.normal(0, self.intercept_sd, (count, *self.free_outputs)),
            log_noise=rng.normal(LOG_NOISE_MEAN, LOG_NOISE_SD, (count, *self.noise_shape)),
            white_logit=white_logit,
        )


def log_hyperprior(hyper: Array) -> Array:
    """Return it less a constant, and with the Jacobians of `constrain`."""
    mean, log_beta, logit = hyper
    of_beta = _BETA_SHAPE * log_beta - _BETA_RATE * jnp.exp(log_beta)
    of_scatter = logit - 2 * jax.nn.softplus(logit)
    return -(mean**2) / 2 + of_beta + of_scatter


def log_normal(value: Array, mean: Array, sd: Array) -> Array:
    """Return the normal log density, less a constant."""
    return -(((value - mean) / sd) ** 2) / 2 - jnp.log(sd)


def _log_unit_prior(readouts: Array, mean: Array, sd: Array) -> Array:
    """Return the log density of all the readouts of each unit, less a constant."""
    terms = log_normal(readouts, mean, sd)
    return terms.sum(axis=1) if terms.ndim > 1 else terms


def symmetry_moves(
    key: Array, prior: Prior, drawn: Unknowns, input_variances: Array = 1.0
) -> Unknowns:
    """Return the point after exact Metropolis moves that leave the network's function alone.

    They trade the ranks of units, draw the hyperparameters given the readouts, and rescale a
    homogeneous unit such as ReLU against its readout. Trajectories cannot do the first, and are
    slow at the other two.
    """
    k = prior.width
    dtype = drawn.rows.dtype
    has_signs = prior.activation.is_odd and not prior.outputs  # a mean of 0 has no sign
    # All from one call, since each adds much to the time of compilation. The last row of each is
    # for the moves after the sweeps.
    uniform = jax.random.uniform(key, (_SWEEPS + 1, 3 * k + 9), dtype, 1e-7, 1 - 1e-7)
    slacks = jnp.log(uniform[:, : k + 1])
    kicks = jax.scipy.special.logit(uniform[:, k + 1 : 2 * k + 4]) / 2
    choices = uniform[:, 2 * k + 4 :]
    places = jnp.arange(k)

    def log_prior(units: Array, hyper: Array) -> Array:
        """Return that of these units at the ranks 1, 2, ..., summed over a rank's free sign."""
        readouts = drawn.readouts[units]
        mean, sd = prior.readout_law(hyper, (places + 1).astype(dtype))
        if_positive = _log_unit_prior(readouts, mean, sd)
        if not has_signs:
            return if_positive
        return jnp.logaddexp(if_positive, log_normal(readouts, -mean, sd))

    def sweep(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        units, hyper = state
        partner = _partners(k, *choices[index, :2])
        gain = log_prior(units[partner], hyper) - log_prior(units, hyper)
        is_traded = gain + gain[partner] > slacks[index][jnp.minimum(places, partner)]
        units = jnp.where(is_traded, units[partner], units)

        sizes = jnp.array(_HYPER_STEPS, dtype) * _SMALLEST ** choices[index, 2:5]
        proposed = hyper + sizes * kicks[index, :3]
        before = log_hyperprior(hyper) + log_prior(units, hyper).sum()
        after = log_hyperprior(proposed) + log_prior(units, proposed).sum()
        return units, jnp.where(after - before > slacks[index, k], proposed, hyper)

    by_rank = jnp.zeros_like(places).at[jnp.abs(drawn.ranks).astype(places.dtype) - 1].set(places)
    by_rank, hyper = jax.lax.fori_loop(0, _SWEEPS, sweep, (by_rank, drawn.hyper))
    ranks = jnp.zeros_like(drawn.ranks).at[by_rank].set((places + 1).astype(dtype))
    if has_signs:
        mean, sd = prior.readout_law(hyper, ranks)
        chance_of_positive = jax.nn.sigmoid(2 * (drawn.readouts / sd) * (mean / sd))
        ranks = jnp.where(choices[-1, :k] < chance_of_positive, ranks, -ranks)
    drawn = drawn._replace(ranks=ranks, hyper=hyper)
    degree = _degree(prior.activation)
    if not degree:
        return drawn
    return _rescale(drawn, prior, input_variances, degree, kicks[-1, :k], slacks[-1, :k])


def _partners(k: int, for_distance: Array, for_offset: Array) -> Array:
    """Return each rank's partner in disjoint pairs, most often near, from two uniform numbers."""
    places = jnp.arange(k)
    distance = jnp.floor(k ** (for_distance**2)).astype(places.dtype)
    offset = jnp.floor(2 * distance * for_offset).astype(places.dtype)
    is_lower = (places + offset) // distance % 2 == 0
    partner = jnp.where(is_lower, places + distance, places - distance)
    return jnp.where((partner >= 0) & (partner < k), partner, places)


def _rescale(
    drawn: Unknowns, prior: Prior, input_variances: Array, degree: int, kicks: Array, slacks: Array
) -> Unknowns:
    """Propose (c w, c b, v / c^degree) for each unit (w, b, v), and return the outcome.

    With m readouts in v, the Jacobian is c^(d + 1 - m degree).
    """
    d = drawn.rows.shape[1]
    m = math.prod(prior.free_outputs)
    mean, sd = prior.readout_law(drawn.hyper, drawn.ranks)
    stiffness = 2 * m * degree**2 if prior.outputs else (degree * mean / sd) ** 2
    factor = jnp.exp(1.5 * kicks / jnp.sqrt(2 * d + stiffness))

    def shrunk(factor: Array) -> Array:
        return drawn.readouts / (factor**degree).reshape(sd.shape)

    variances = axis_variances(drawn.white_logit, input_variances)
    squares = d * jnp.sum(drawn.rows**2 / variances[None], axis=1) + (drawn.biases / BIAS_SD) ** 2
    gain = (d + 1 - m * degree) * jnp.log(factor) - (factor**2 - 1) * squares / 2
    gain += _log_unit_prior(shrunk(factor), mean, sd)
    gain -= _log_unit_prior(drawn.readouts, mean, sd)
    factor = jnp.where(gain > slacks, factor, 1)
    return drawn._replace(
        rows=factor[:, None] * drawn.rows,
        biases=factor * drawn.biases,
        readouts=shrunk(factor),
    )


def _degree(activation: Activation) -> int:
    """Return p if s(c z) = c^p s(z) for c > 0, and otherwise 0."""
    z = np.linspace(-3, 3, 25)
    with jax.ensure_compile_time_eval():
        values, scaled = activation(np.concatenate([z, 1.7 * z])).reshape(2, -1)
    fitting = (p for p in (1, 2, 3) if np.allclose(scaled, 1.7**p * values, rtol=1e-9, atol=1e-12))
    return next(fitting, 0)
