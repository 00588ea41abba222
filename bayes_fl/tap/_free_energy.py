"""The TAP free entropy Phi of one data set, which is minus its free energy, and the gradient of Phi.

The derivation is our own, in the style of Thouless, Anderson and Palmer (1977); docs/methods/tap.md has the equations.
Candidate j is held by some row with probability p_j. That row is then N(m_j, alpha_j I/d), and its readout is A_j.
The rows that hold none add noise, and together one linear function.

The gradient is written out, because compiling it takes longer than a whole solve at the paper's size.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.tap._smoothing import gaussian_weights
from bayes_fl.tap._target import Target, fused_sums

_STIFFNESS = 20.0  # of the wall, in units of d/2
_LONGEST = 5.0  # the squared norm beyond which a row would leave the activation's table


class Occupancy(NamedTuple):
    """p_j, E A_j and E A_j^2 over the states, with A_j = 0 where no row holds candidate j."""

    held: np.ndarray
    mean: np.ndarray
    square: np.ndarray


class Point(NamedTuple):
    """The variables of Phi. The last two are in units of their prior's scale."""

    means: np.ndarray  # (candidate, d)
    log_variances: np.ndarray  # log a_j, before the linear part narrows it to alpha_j
    free_mean: (
        np.ndarray
    )  # (d,): the mean of the free rows' weighted sum, which acts as one linear unit
    intercept: float


class Moments(NamedTuple):
    """What follows from a point without the data."""

    variances: np.ndarray  # alpha_j
    offsets: np.ndarray  # E t(w_j.x)
    slopes: np.ndarray  # E s'(w_j.x)
    linear: np.ndarray  # (d,): the predictor's linear part
    free_variance: float  # V_U, the prior variance of the free rows' linear part
    total: float  # T, the noise variance plus the posterior variance of the network
    cavity: float  # N, which is T less the Onsager term


def free_entropy(
    target: Target, occupancy: Occupancy, coupling: float, point: Point
) -> tuple[float, Point, Moments]:
    """Phi, its gradient and the moments. `coupling` is n/(d T) at an earlier point; Phi is stationary in it."""
    spectrum, n, d = target.spectrum, target.n, point.means.shape[1]
    held, mean, square = occupancy
    q, a = np.sum(point.means**2, axis=1) + 1e-12, np.exp(point.log_variances)
    free, scatter = max(target.readout_power - square.sum(), 0), np.maximum(square - mean**2, 0)

    # The linear part pins one weighted sum of the rows: their precision is diag(1/a) + coupling gamma gamma^T.
    gains, gain_rates = spectrum.slope + spectrum.moments(q + a)[1], spectrum.rates(q + a)[1]
    shares, free_variance = gains**2 * a, free * target.free_slope
    spread = square @ shares + free_variance
    others = 1 / coupling + np.maximum(spread - square * shares, 0)
    pinning = square / np.maximum(held, 1e-30) / others
    alpha, shrinkage = a / (1 + pinning * shares), 1 / (1 + coupling * spread)

    smoothed, norms = spectrum.smooth(alpha), q + alpha
    squared = np.square(smoothed)
    explained, steepness, bending = np.vecdot(squared, gaussian_weights(q))
    offsets, tilts, power = spectrum.moments(norms)
    error = free * spectrum.power + square @ np.maximum(power - explained - alpha * tilts**2, 0)
    total = target.noise_var + error + spread * shrinkage
    cavity = target.noise_var + max(error - square @ (alpha * (steepness - tilts**2)), 0)

    slopes, free_part = spectrum.slope + tilts, np.sqrt(free_variance) * point.free_mean
    tables = point.means, smoothed.pieces(), mean, scatter * cavity / total
    linear = spectrum.slope * mean @ point.means + free_part
    sums = target.run(fused_sums, *tables, linear, target.intercept_scale * point.intercept)

    # The variance between states costs its square: in the data for degrees 2 and up, in the prior for degree 1.
    between = scatter @ (sums.norms - n * (offsets**2 + tilts**2 * q))
    unpinned = coupling * (free_variance - scatter @ (slopes**2 * q))
    short, long = np.maximum(target.wall - q / norms, 0), np.maximum(norms - _LONGEST, 0)
    entropy = (
        held @ (point.log_variances + 1 - norms - _STIFFNESS * short**2)
        - point.free_mean @ point.free_mean
    )
    entropy += np.log(shrinkage) + shrinkage * unpinned
    misfit = sums.squares / cavity + between / total + n * np.log(total)
    value = (d * entropy - misfit - point.intercept**2) / 2 - n * held @ long**2

    # The same steps backwards: by_x is the derivative of Phi by x.
    by_cavity, by_total = sums.squares / (2 * cavity**2), (between / total - n) / (2 * total)
    by_error, by_reaction = square * (by_total + by_cavity), -square * by_cavity
    by_overlap, in_data, in_prior = (
        d * _STIFFNESS * held * short,
        n * scatter / total,
        d * coupling * scatter,
    )
    by_tilts = q * (in_data * tilts - in_prior * shrinkage * slopes) - 2 * alpha * tilts * (
        by_error + by_reaction
    )
    by_norms = np.sum(
        np.array([in_data * offsets, by_tilts, by_error]) * spectrum.rates(norms), axis=0
    )
    by_norms -= by_overlap * q / norms**2 + held * (d / 2 + 2 * n * long)
    explained_rate, steepness_rate = np.vecdot(squared[:2], gaussian_weights(q, derivative=True))
    by_alpha = (
        by_norms + sums.on_variances / cavity + by_error * (steepness - explained_rate - tilts**2)
    )
    by_alpha += by_reaction * (steepness - tilts**2 + alpha * (steepness_rate - bending))
    by_shares = -by_alpha * alpha**2 / a * pinning
    by_others = -by_shares * shares / others
    by_shrinkage = by_total * spread + d / 2 * (1 / shrinkage + unpinned)
    by_shares += square * (
        by_total * shrinkage - by_shrinkage * coupling * shrinkage**2 + by_others.sum() - by_others
    )
    by_gains = 2 * by_shares * gains * gain_rates * a
    by_q = (
        by_norms
        + by_gains
        + by_overlap / norms
        - by_error * explained_rate
        + by_reaction * alpha * steepness_rate
    )
    by_q += (in_data * tilts**2 - in_prior * shrinkage * slopes**2) / 2
    gradient = Point(
        (sums.on_means + np.outer(spectrum.slope * mean, sums.on_linear)) / cavity
        + 2 * by_q[:, None] * point.means,
        by_alpha * alpha + by_shares * shares + by_gains * a + d / 2 * held,
        np.sqrt(free_variance) * sums.on_linear / cavity - d * point.free_mean,
        target.intercept_scale * sums.on_intercept / cavity - point.intercept,
    )
    linear = (mean * slopes) @ point.means + free_part
    return (
        float(value),
        gradient,
        Moments(alpha, offsets, slopes, linear, free_variance, total, cavity),
    )
