"""The TAP free entropy Phi of one data set, and its gradient, in one pass over cache-sized blocks.

The derivation is our own, in the style of Thouless, Anderson and Palmer (1977); docs/tap.md gives the equations.
Candidate j is held by some row with probability p_j. That row is then N(m_j, alpha_j I/d), and its readout is A_j.
The rows that hold none add noise, and together one linear function.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_fl.model import Model
from bayes_fl.numerics import (
    COMPILER_OPTIONS,
    Array,
    Blocks,
    block_size,
    matmul,
    quadrature,
    sum_over_blocks,
    to_blocks,
)
from bayes_fl.tap._smoothing import Spectrum, gaussian_weights, interpolate, spectrum
from bayes_fl.theory import channel

_STIFFNESS = 20.0  # of the wall, in units of d/2
_LONGEST = 5.0  # the squared norm beyond which a row would leave the activation's table


class Target(NamedTuple):
    """The arrays of a posterior. They are arguments of compiled code, so new data need no new compilation."""

    data: Blocks
    spectrum: Spectrum
    noise_var: Array
    readout_power: Array  # sum v_i^2
    free_slope: Array  # the mean square linear coefficient of a row drawn from the prior
    intercept: Array  # the mean of a network of unit rows, which has been taken off the labels
    intercept_scale: Array  # the prior's standard deviation about that
    wall: Array  # the overlap below which a mean is pushed back out, so that a weak feature keeps its direction


class Occupancy(NamedTuple):
    """p_j, E A_j and E A_j^2 over the states, with A_j = 0 where no row holds candidate j."""

    held: Array
    mean: Array
    square: Array


class Point(NamedTuple):
    """The variables of Phi. The last two have a standard prior."""

    means: Array  # (candidate, d)
    log_variances: Array  # log a_j, before the linear part narrows it to alpha_j
    free_mean: Array  # (d,): the mean of the free rows' weighted sum, which acts as one linear unit
    intercept: Array


class Moments(NamedTuple):
    """What follows from a point without the data."""

    variances: Array  # alpha_j
    offsets: Array  # E t(w_j.x)
    slopes: Array  # E s'(w_j.x)
    linear: Array  # (d,): the predictor's linear part
    free_variance: Array  # V_U, the prior variance of the free rows' linear part
    total: Array  # T, the noise variance plus the posterior variance of the network
    cavity: Array  # N, which is T less the Onsager term


def make_target(model: Model, X: np.ndarray, y: np.ndarray, dtype: str) -> Target:
    table, v = spectrum(model.activation), model.readouts
    # The prior's norms vary by sqrt(2/d), which gives a free row a mean and a slope that a unit row lacks.
    nodes, weights = quadrature(0.5, 4)
    offsets, tilts, _ = table.moments(np.exp(min(np.sqrt(2 / X.shape[1]), 0.3) * nodes))
    intercept = model.intercept + table.mean * v.sum()
    scale = np.sqrt((weights @ offsets * v.sum()) ** 2 + (weights @ offsets**2) * (v @ v))
    wall = channel(model.activation).equilibrium.onset[1]
    scalars = model.noise_var, v @ v, table.slope**2 + weights @ tilts**2, intercept, scale, wall
    return Target(to_blocks(X, y - intercept, dtype, block_size(512)), table, *map(np.float64, scalars))


def _sums(data: Blocks, rows: Array, pieces: Array, amplitudes: Array, penalties: Array, intercept: Array) -> tuple:
    """S = |R|^2 + sum_j penalties_j |h_j|^2, and the sums that its gradient needs. The last row is linear."""
    dtype = data.y.dtype
    rows, pieces, amplitudes, penalties, intercept = (
        part.astype(dtype) for part in (rows, pieces, amplitudes, penalties, intercept)
    )

    def term(x: Array, y: Array, counted: Array) -> tuple:
        hidden, slope, curvature = interpolate(pieces, matmul(rows[:-1], x))
        hidden = jnp.where(counted[None], hidden, 0)
        residual = jnp.where(counted, y - intercept - matmul(rows[-1], x) - matmul(amplitudes, hidden), 0)
        pull = amplitudes[:, None] * residual[None] - penalties[:, None] * hidden
        parts = (
            jnp.sum(residual**2),
            matmul(pull * slope, x.T),
            matmul(x, residual),
            jnp.sum(pull * curvature, axis=1),
            jnp.sum(hidden**2, axis=1),
            jnp.sum(residual),
        )
        return tuple(part.astype(float) for part in parts)

    k, d = len(amplitudes), rows.shape[1]
    return sum_over_blocks(term, tuple(map(jnp.zeros, [(), (k, d), d, k, k, ()])), data)


def _without_data(target: Target, occupancy: Occupancy, coupling: Array, point: Point) -> tuple:
    """The arguments of S, the rest of Phi, and the moments. `coupling` is n/(d T) at an earlier point."""
    spectrum, n, d = target.spectrum, target.data.n, point.means.shape[1]
    held, mean, square = occupancy
    q, a = jnp.sum(point.means**2, axis=1) + 1e-12, jnp.exp(point.log_variances)
    free = jnp.maximum(target.readout_power - square.sum(), 0)

    # The linear part pins one weighted sum of the rows: their precision is diag(1/a) + coupling gamma gamma^T.
    shares = (spectrum.slope + spectrum.moments(q + a)[1]) ** 2 * a
    free_variance = free * target.free_slope
    spread = square @ shares + free_variance
    others = jnp.maximum(spread - square * shares, 0)
    alpha = a / (1 + square / jnp.maximum(held, 1e-30) * shares / (1 / coupling + others))
    shrinkage = 1 / (1 + coupling * spread)

    smoothed, weights = spectrum.smooth(alpha), gaussian_weights(q)
    offsets, tilts, power = spectrum.moments(q + alpha)
    deficit = power - jnp.sum(weights * smoothed.values**2, axis=1) - alpha * tilts**2
    reaction = alpha * (jnp.sum(weights * smoothed.slopes**2, axis=1) - tilts**2)
    error = free * spectrum.power + square @ jnp.maximum(deficit, 0)
    total = target.noise_var + error + spread * shrinkage
    cavity = target.noise_var + jnp.maximum(error - square @ reaction, 0)

    scatter, slopes = jnp.maximum(square - mean**2, 0), spectrum.slope + tilts
    wall = _STIFFNESS * jnp.maximum(target.wall - q / (q + alpha), 0) ** 2
    entropy = held @ (point.log_variances + 1 - alpha - q - wall) - point.free_mean @ point.free_mean
    entropy += jnp.log(shrinkage) + coupling * shrinkage * (free_variance - scatter @ (slopes**2 * q))
    rest = d / 2 * entropy - point.intercept**2 / 2 - n / 2 * jnp.log(total)
    # The data's |h_j|^2 includes degrees 0 and 1, which the linear terms have already counted.
    rest += n / 2 * scatter @ (offsets**2 + tilts**2 * q) / total
    rest -= n * held @ jnp.maximum(q + alpha - _LONGEST, 0) ** 2

    free_part = jnp.sqrt(free_variance) * point.free_mean
    linear = (mean * slopes) @ point.means + free_part
    arguments = (
        point.means,
        spectrum.slope * mean @ point.means + free_part,
        alpha,
        scatter * cavity / total,
        target.intercept_scale * point.intercept,
    )
    return (arguments, cavity, rest), (smoothed, Moments(alpha, offsets, slopes, linear, free_variance, total, cavity))


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def free_entropy(target: Target, occupancy: Occupancy, coupling: Array, point: Point) -> tuple[Array, Point, Moments]:
    """Phi = -S/(2N) + the rest, its gradient, and the moments. Call it with x64 enabled."""
    function = partial(_without_data, target, occupancy, coupling)
    (arguments, cavity, rest), pull_back, (smoothed, moments) = jax.vjp(function, point, has_aux=True)
    means, linear, _, penalties, intercept = arguments
    squares, on_means, on_linear, curvature, norms, on_intercept = _sums(
        target.data, jnp.vstack([means, linear]), smoothed.pieces(), occupancy.mean, penalties, intercept
    )
    misfit = squares + penalties @ norms
    # The heat equation gives the derivative in the variance: d tbar/d alpha = tbar''/2.
    pulls = tuple(part / cavity for part in (on_means, on_linear, curvature / 2, -norms / 2, on_intercept))
    (gradient,) = pull_back((pulls, misfit / (2 * cavity**2), jnp.ones(())))
    return rest - misfit / (2 * cavity), gradient, moments
