"""The TAP free entropy Phi of one data set, which is minus its free energy, and its gradient.

Some row holds candidate j with the probability p_j. That row is then N(m_j, alpha_j I/d), and its
readout is A_j. The *free* rows, which hold none, add noise and together one linear function. For
rows of unit norm and no linear part,

    Phi = -|R|^2/(2N) - (n/2) log T + (d/2) sum_j p_j (log a_j + 1 - a_j - q_j).

    q_j      |m_j|^2, the overlap
    a_j      the row's variance, which the linear part narrows to alpha_j
    R        the residual that the mean network leaves
    D        the noise variance
    e        the posterior variance of the network's nonlinear part
    T        `total`: D + e + V rho
    N        `cavity`: D + e less the Onsager term B, with which the rows fit the data's own noise
    V        `spread`: the prior variance of the linear part, of which the free rows have V_U
    kappa    `coupling`: n/(d T)
    rho      `shrinkage`: 1/(1 + kappa V), the share of V that the data leave

The derivation is our own, in the style of Thouless, Anderson and Palmer (1977). The gradient is
written out, because compiling it takes longer than a whole solve at the paper's size.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_fl.model import KnownPerceptron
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
from bayes_fl.tap._calibration import MISSED
from bayes_fl.tap._smoothing import ActivationTable, activation_table, gaussian_weights, interpolate
from bayes_fl.theory import channel

# A penalty, the *wall*, keeps a weak candidate's overlap from falling far below the one that the
# theory gives at the threshold. The candidate would otherwise lose its direction.
_STIFFNESS = 20.0  # of the wall, in units of d/2
_LONGEST = 5.0  # the squared norm beyond which a row would leave the activation's table


class TapTarget(NamedTuple):
    """The data on the device, and the constants of Phi."""

    data: Blocks
    n: int
    table: ActivationTable
    noise_var: float
    readout_power: float  # the sum of the squared readouts
    free_slope: float  # the mean square linear coefficient of a row drawn from the prior
    intercept: float  # the mean of a network of unit rows, which has been taken off the labels
    intercept_scale: float  # the prior's standard deviation about that
    # The overlap below which a mean is pushed back out, so that a weak feature keeps its direction.
    wall: float
    orientations: int  # 2 if the activation is even, so that a row's negative is a state of its own
    missed: float = MISSED
    # The data are summed in this many parts. Rounding depends on it, so the cores must not set it.
    parts: int = 1
    map_parts: Callable[..., Iterable[Any]] = map

    def sum_over_data(self, compiled: Callable[..., Any], **arguments: Array) -> Any:
        """Return `compiled(data, span, **arguments)`, added up over spans that cover the data.

        The arguments take the data's precision, and the sums are in float64.
        """
        arrays = {name: np.asarray(value, self.data.y.dtype) for name, value in arguments.items()}

        def part(span: tuple[np.int32, np.int32]) -> Any:
            with jax.enable_x64(True):
                return jax.device_get(compiled(self.data, span, **arrays))

        block = self.data.y.shape[1]
        edges = block * np.linspace(0, -(-self.n // block), self.parts + 1).round()
        spans = pairwise(np.minimum(edges, self.n).astype(np.int32))
        return jax.tree.map(lambda *sums: sum(sums), *self.map_parts(part, spans))


class Occupancy(NamedTuple):
    """Averages over the states, with A_j = 0 where no row holds candidate j."""

    held: np.ndarray  # p_j
    readouts: np.ndarray  # E A_j
    readout_squares: np.ndarray  # E A_j^2


class Point(NamedTuple):
    """The variables of Phi. The last two are in units of their prior's scale."""

    means: np.ndarray  # (candidate, d): m_j
    log_variances: np.ndarray  # log a_j
    free_mean: np.ndarray  # (d,): the mean of the free rows' weighted sum
    intercept: float

    @property
    def overlaps(self) -> np.ndarray:
        """q_j, which is kept above 0."""
        return np.sum(self.means**2, axis=1) + 1e-12


class Moments(NamedTuple):
    """What follows from a point without the data."""

    variances: np.ndarray  # alpha_j
    offsets: np.ndarray  # E t(w_j.x)
    slopes: np.ndarray  # E s'(w_j.x)
    linear: np.ndarray  # (d,): the predictor's linear part
    free_variance: float  # V_U
    total: float  # T
    cavity: float  # N


class Maximum(NamedTuple):
    """The highest point of Phi that a climb has reached."""

    point: Point
    moments: Moments
    value: float
    remaining: float  # an estimate, in nats, of what further steps would gain
    evaluations: int = 0


def make_target(model: KnownPerceptron, X: np.ndarray, y: np.ndarray, dtype: str) -> TapTarget:
    n, d = X.shape
    table = activation_table(model.activation)
    readouts = model.readouts
    readout_power = readouts @ readouts
    intercept = model.intercept + table.mean * readouts.sum()
    with jax.enable_x64(True):
        data = to_blocks(X, y - intercept, dtype, block_size(512))

    # The prior's norms vary by sqrt(2/d), which gives a free row a mean and a slope that a unit
    # row lacks.
    nodes, weights = quadrature(0.5, 4)
    offsets, tilts, _ = table.moments(np.exp(min(np.sqrt(2 / d), 0.3) * nodes))
    offset_mean = weights @ offsets * readouts.sum()
    offset_variance = (weights @ offsets**2) * readout_power
    is_even = np.sum(model.activation.hermite[1::2] ** 2) < 1e-20 * table.power
    return TapTarget(
        data=data,
        n=n,
        table=table,
        noise_var=model.noise_var,
        readout_power=readout_power,
        free_slope=table.slope**2 + weights @ tilts**2,
        intercept=intercept,
        intercept_scale=np.sqrt(offset_mean**2 + offset_variance),
        wall=channel(model.activation).equilibrium.first_overlap,
        orientations=2 if is_even else 1,
    )


def free_entropy(
    target: TapTarget, occupancy: Occupancy, coupling: float, point: Point
) -> tuple[float, Point, Moments]:
    """Return Phi, its gradient and the moments.

    `coupling` is kappa at an earlier point, which serves since Phi is stationary in it.
    """
    table = target.table
    n = target.n
    d = point.means.shape[1]
    held, readouts, squares = occupancy
    q = point.overlaps
    a = np.exp(point.log_variances)
    free_power = max(target.readout_power - squares.sum(), 0)
    scatter = np.maximum(squares - readouts**2, 0)  # the variance of A_j between states

    # The linear part pins one weighted sum of the rows. Their precision is then
    # diag(1/a) + kappa gamma gamma^T, where gamma_j is the readout times the gain.
    gains = table.slope + table.moments(q + a)[1]
    shares = gains**2 * a  # of V, at unit readout
    free_variance = free_power * target.free_slope
    spread = squares @ shares + free_variance
    others = 1 / coupling + np.maximum(spread - squares * shares, 0)
    pinning = squares / np.maximum(held, 1e-30) / others
    alpha = a / (1 + pinning * shares)
    shrinkage = 1 / (1 + coupling * spread)

    # The variances T and N. The three means are of tbar^2, tbar'^2 and tbar''^2.
    smoothed = table.smooth(alpha)
    smoothed_squares = np.square(smoothed)
    explained, steepness, bending = np.vecdot(smoothed_squares, gaussian_weights(q))
    norms = q + alpha
    offsets, tilts, power = table.moments(norms)
    slopes = table.slope + tilts
    unexplained = np.maximum(power - explained - alpha * tilts**2, 0)
    error = free_power * table.power + squares @ unexplained
    onsager = squares @ (alpha * (steepness - tilts**2))
    total = target.noise_var + error + spread * shrinkage
    cavity = target.noise_var + max(error - onsager, 0)

    free_linear = np.sqrt(free_variance) * point.free_mean
    sums = target.sum_over_data(
        _gradient_sums,
        means=point.means,
        cubics=smoothed.cubics(),
        readouts=readouts,
        penalties=scatter * cavity / total,
        linear=table.slope * readouts @ point.means + free_linear,
        intercept=target.intercept_scale * point.intercept,
    )

    # The variance between states costs its square: in the data for degrees 2 and up, and in the
    # prior for degree 1.
    between = scatter @ (sums.norms - n * (offsets**2 + tilts**2 * q))
    unpinned = coupling * (free_variance - scatter @ (slopes**2 * q))
    too_short = np.maximum(target.wall - q / norms, 0)
    too_long = np.maximum(norms - _LONGEST, 0)
    entropy = held @ (point.log_variances + 1 - norms - _STIFFNESS * too_short**2)
    entropy -= point.free_mean @ point.free_mean
    entropy += np.log(shrinkage) + shrinkage * unpinned
    misfit = sums.squares / cavity + between / total + n * np.log(total)
    value = (d * entropy - misfit - point.intercept**2) / 2 - n * held @ too_long**2

    # The same steps backwards, where by_x is the derivative of Phi by x. First T, N and the norms.
    by_cavity = sums.squares / (2 * cavity**2)
    by_total = (between / total - n) / (2 * total)
    by_error = squares * (by_total + by_cavity)
    by_onsager = -squares * by_cavity
    by_wall = d * _STIFFNESS * held * too_short
    in_data = n * scatter / total
    in_prior = d * coupling * scatter
    by_tilts = q * (in_data * tilts - in_prior * shrinkage * slopes)
    by_tilts -= 2 * alpha * tilts * (by_error + by_onsager)
    by_moments = np.array([in_data * offsets, by_tilts, by_error])
    by_norms = np.sum(by_moments * table.rates(norms), axis=0)
    by_norms -= by_wall * q / norms**2 + held * (d / 2 + 2 * n * too_long)

    # Then alpha, and the linear part that sets it.
    rate_weights = gaussian_weights(q, derivative=True)
    explained_rate, steepness_rate = np.vecdot(smoothed_squares[:2], rate_weights)
    by_alpha = by_norms + sums.on_variances / cavity
    by_alpha += by_error * (steepness - explained_rate - tilts**2)
    by_alpha += by_onsager * (steepness - tilts**2 + alpha * (steepness_rate - bending))
    by_shares = -by_alpha * alpha**2 / a * pinning
    by_others = -by_shares * shares / others
    by_shrinkage = by_total * spread + d / 2 * (1 / shrinkage + unpinned)
    by_spread = by_total * shrinkage - by_shrinkage * coupling * shrinkage**2
    by_shares += squares * (by_spread + by_others.sum() - by_others)
    through_gains = 2 * by_shares * gains * table.rates(q + a)[1] * a

    # Last the variables themselves.
    by_q = by_norms + through_gains + by_wall / norms - by_error * explained_rate
    by_q += by_onsager * alpha * steepness_rate
    by_q += (in_data * tilts**2 - in_prior * shrinkage * slopes**2) / 2
    on_means = sums.on_means + np.outer(table.slope * readouts, sums.on_linear)
    gradient = Point(
        means=on_means / cavity + 2 * by_q[:, None] * point.means,
        log_variances=by_alpha * alpha + by_shares * shares + through_gains * a + d / 2 * held,
        free_mean=np.sqrt(free_variance) * sums.on_linear / cavity - d * point.free_mean,
        intercept=target.intercept_scale * sums.on_intercept / cavity - point.intercept,
    )
    moments = Moments(
        variances=alpha,
        offsets=offsets,
        slopes=slopes,
        linear=(readouts * slopes) @ point.means + free_linear,
        free_variance=free_variance,
        total=total,
        cavity=cavity,
    )
    return float(value), gradient, moments


class _GradientSums(NamedTuple):
    """Sums over the data, for h_j = tbar_j(X m_j) and the pull F_j = E A_j R - penalty_j h_j."""

    squares: Array  # |R|^2
    norms: Array  # |h_j|^2
    on_means: Array  # X^T (F_j tbar_j')
    on_variances: Array  # F_j.tbar_j''/2, since d tbar/d alpha = tbar''/2 (the heat equation)
    on_linear: Array  # X^T R
    on_intercept: Array  # sum R


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def _gradient_sums(
    data: Blocks,
    span: tuple,
    means: Array,
    cubics: Array,
    readouts: Array,
    penalties: Array,
    linear: Array,
    intercept: Array,
) -> _GradientSums:
    """Return the sums in one pass. New data, readouts or activations need no new compilation."""

    def term(x: Array, y: Array, counted: Array) -> _GradientSums:
        hidden, slope, curvature = interpolate(cubics, matmul(means, x))
        hidden = jnp.where(counted[None], hidden, 0)
        residual = y - intercept - matmul(linear, x) - matmul(readouts, hidden)
        residual = jnp.where(counted, residual, 0)
        pull = readouts[:, None] * residual[None] - penalties[:, None] * hidden
        return _GradientSums(
            squares=jnp.sum(residual**2),
            norms=row_dots(hidden, hidden),
            on_means=matmul(pull * slope, x.T),
            on_variances=row_dots(pull, curvature) / 2,
            on_linear=matmul(x, residual),
            on_intercept=jnp.sum(residual),
        )

    return sum_in_float64(term, data, span)


def sum_in_float64(term: Callable[[Array, Array, Array], Any], data: Blocks, span: tuple) -> Any:
    """Return the sum of `term` over the blocks, in float64 whatever the precision of each term."""
    shapes = jax.eval_shape(term, data.X[0], data.y[0], data.y[0] > 0)
    zero = jax.tree.map(lambda part: jnp.zeros(part.shape), shapes)

    def widened(*block: Array) -> Any:
        return jax.tree.map(lambda part: part.astype(float), term(*block))

    return sum_over_blocks(widened, zero, data, span)


def row_dots(a: Array, b: Array) -> Array:
    """Return each row's dot product, as a matrix product, which on a CPU is faster than a sum."""
    return jnp.einsum("js,js->j", a, b, precision="highest")
