"""Phi of any state near a maximum, without the data. `_free_energy.py` defines the symbols.

A *state* gives each candidate a row and a band, or none. A *band* is the set of rows w with
cos(w, m_j) = u. The prior's density of u is known, and the data give Phi along the ray through m_j.
Summing over u also weighs features that have no maximum of their own, which at small d are often
held.

    H        a candidate's function at the maximum, without degrees 0 and 1
    h        the same in one band
    f, b     the changes that a state makes to the network's nonlinear and linear parts
    lambda   X^T R/(d N), the force on the linear part
    g(q)     the covariance of the activation's nonlinear part between rows of cosine q

If the network's mean changes by f, the rows respond, and the misfit -|R|^2/(2N) becomes

    -(|R|^2 - 2 f.R)/(2N) - |f|^2/(2T),

with N in place of T for the part of f along R, which only rescales the forces on the rows. The
linear part is integrated exactly. Both depend on a state only through sums over its candidates,
and through the products of pairs of them. The derivation is our own.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import betaln, logsumexp, ndtr

from bayes_fl.numerics import COMPILER_OPTIONS, Array, Blocks, matmul, unit_rows
from bayes_fl.tap._free_energy import Maximum, Occupancy, TapTarget, row_dots, sum_in_float64
from bayes_fl.tap._smoothing import gaussian_weights, interpolate

BANDS = 24
_WIDEST = 0.75  # 1 - u^2. Below u = 1/2 a row counts as free.
_AT_ONCE = 2**13  # entries of (candidate, row, band) that fit in a core's cache
_NODES = chebyshev.chebpts1(6)


class Terms(NamedTuple):
    """One candidate's share of each sum that Phi depends on, or those sums themselves."""

    entropy: Array  # the log of the prior's mass
    power: Array  # A^2
    error: Array  # the change of e from that of a free row
    onsager: Array  # B
    fit: Array  # f.R
    size: Array  # |f|^2
    spread: Array  # the prior variance that is left to its linear part
    linear_fit: Array  # b.lambda
    linear_size: Array  # |b|^2
    # The last two are the amplitudes, which pair up through `Surrogate.grams`.
    amplitude: Array  # of f along H
    linear_amplitude: Array  # of b along the candidate's direction

    def with_pairs(self, pairs: Array) -> "Terms":
        """Return the sums with the products of pairs of candidates added to |f|^2 and |b|^2."""
        return self._replace(size=self.size + pairs[0], linear_size=self.linear_size + pairs[1])


class Band(NamedTuple):
    """A candidate in one band, at unit readout. The first four are as in `Terms`."""

    entropy: Array
    error: Array
    onsager: Array
    spread: Array
    along: Array  # (h - H).R
    across: Array  # (h - H).H
    apart: Array  # |h - H|^2
    slope: Array  # the length of its linear part
    readout_at_maximum: Array  # E A
    slope_at_maximum: Array  # the length of its linear part there, readout included
    own: Array  # |H|^2
    on_hidden: Array  # H.R
    on_force: Array  # its direction times lambda


class Surrogate(NamedTuple):
    """The tables that give Phi of any state. Its methods run on NumPy or JAX."""

    bands: Array  # (candidate, band, field of `Band`)
    readouts: Array  # of each row, and then 0 for none
    grams: Array  # (2, candidate, candidate): H_j.H_l and the cosines, with 0 on the diagonal
    n: Array
    d: Array
    noise_var: Array
    readout_power: Array
    nonlinear_power: Array  # g(1)
    free_slope: Array
    squares: Array  # |R|^2
    force: Array  # |lambda|^2
    free_variance: Array  # V_U at the maximum
    cavity: Array  # N at the maximum

    def terms(self, candidate: Array, row: Array, band: Array) -> Array:
        """Return the `Terms` of a candidate in a row and a band, on a new first axis.

        Its function changes by (A - E A) H + A (h - H).
        """
        xp = self.bands.__array_namespace__()
        at = Band(*xp.moveaxis(self.bands[candidate, band], -1, 0))
        A = self.readouts[row]
        step = A - at.readout_at_maximum
        linear_step = A * at.slope - at.slope_at_maximum
        has_row = row < self.readouts.size - 1
        parts = Terms(
            entropy=at.entropy * has_row,
            power=A**2,
            error=A**2 * at.error,
            onsager=A**2 * at.onsager,
            fit=step * at.on_hidden + A * at.along,
            size=step**2 * at.own + 2 * step * A * at.across + A**2 * at.apart,
            spread=A**2 * at.spread,
            linear_fit=linear_step * at.on_force,
            linear_size=linear_step**2,
            amplitude=step + A * at.across / at.own,
            linear_amplitude=linear_step,
        )
        return xp.stack(xp.broadcast_arrays(*parts))

    def variances(self, sums: Terms) -> tuple[Array, Array, Array, Array]:
        """Return T, N, V_U and V."""
        xp = sums.power.__array_namespace__()
        error = xp.maximum(self.readout_power * self.nonlinear_power + sums.error, 0)
        free_variance = xp.maximum(self.readout_power - sums.power, 0) * self.free_slope
        spread = free_variance + sums.spread
        # T = noise + V/(1 + n V/(d T)) is a quadratic equation, solved here without cancellation.
        noise = self.noise_var + error
        signal = self.n / self.d * spread
        half = (noise + spread - signal) / 2
        root = xp.sqrt(half**2 + noise * signal)
        total = xp.where(half > 0, half + root, noise * signal / (root + xp.abs(half)))
        cavity = self.noise_var + xp.maximum(error - sums.onsager, 0)
        return total, cavity, free_variance, spread

    def error(self, sums: Terms) -> Array:
        """Return T - D, without the subtraction."""
        total, _, _, spread = self.variances(sums)
        nonlinear = max(self.readout_power * self.nonlinear_power + sums.error, 0)
        return nonlinear + spread / (1 + self.n / self.d * spread / total)

    def free_entropy(self, sums: Terms) -> Array:
        """Return Phi, for `sums` whose two sizes include the products of pairs."""
        xp = sums.power.__array_namespace__()
        total, cavity, free_variance, spread = self.variances(sums)
        misfit = (self.squares - 2 * sums.fit) / cavity + sums.size / total + self.n * xp.log(total)
        misfit += sums.fit**2 / self.squares * (1 / cavity - 1 / total)

        scale = self.cavity / cavity  # lambda falls as 1/N
        blur = total * self.d / self.n  # 1/kappa
        freed = scale * free_variance - self.free_variance
        absorbed = sums.linear_size + 2 * freed * sums.linear_fit + freed**2 * self.force
        linear = scale * ((freed - self.free_variance) * self.force + 2 * sums.linear_fit)
        linear += (spread - absorbed) / (spread + blur) - xp.log1p(spread / blur)
        return sums.entropy + (self.d * linear - misfit) / 2


class Profiles(NamedTuple):
    """What each candidate would add to Phi, with the other candidates at their means."""

    surrogate: Surrogate
    log_weights: np.ndarray  # (candidate, row): the gain in Phi, summed over the bands
    log_chances: np.ndarray  # (candidate, row, band): of each band
    cosines: np.ndarray  # (candidate, band): u
    norms: np.ndarray  # (candidate,): the squared norm of a row that holds it


def weigh_candidates(
    target: TapTarget,
    readouts: np.ndarray,
    occupancy: Occupancy,
    found: Maximum,
    competing: np.ndarray,
) -> Profiles:
    """Return Phi expanded about a maximum. Only the `competing` candidates take others' rows."""
    moments = found.moments
    count, d = found.point.means.shape
    lengths = np.linalg.norm(found.point.means, axis=1)
    directions = unit_rows(found.point.means)
    norms = lengths**2 + moments.variances
    cosines = directions @ directions.T * (1 - np.eye(count))

    # A width is 1 - u^2. The bands are evenly spaced in its logarithm, around the maximum's.
    width = np.minimum(moments.variances / norms, _WIDEST)
    reach = np.exp(0.6 + 4 * np.sqrt(2 / d))
    widths = np.geomspace(width / reach, np.minimum(width * reach, _WIDEST), BANDS, axis=1)
    u = np.sqrt(1 - widths)
    log_prior = _log_prior(d, widths, norms, np.where(competing, cosines, 0))

    # The last column of each sum is at the maximum's own width.
    rays = _sum_along_rays(target, occupancy, found, np.column_stack([widths, width]))
    force = rays.on_inputs / (d * moments.cavity)
    error = rays.deficit - target.table.power
    spread = moments.slopes**2 * np.exp(found.point.log_variances)
    bands = Band(
        entropy=log_prior + target.missed + np.log(target.orientations),
        error=error[:, :-1],
        onsager=rays.onsager[:, :-1],
        spread=(spread / width)[:, None] * widths,
        along=rays.along[:, :-1],
        across=rays.across[:, :-1],
        apart=rays.apart[:, :-1],
        slope=(moments.slopes * np.sqrt(norms))[:, None] * u,
        readout_at_maximum=occupancy.readouts[:, None],
        slope_at_maximum=(occupancy.readouts * moments.slopes * lengths)[:, None],
        own=np.maximum(np.diag(rays.gram), 1e-100)[:, None],
        on_hidden=rays.on_hidden[:, None],
        on_force=(directions @ force)[:, None],
    )
    surrogate = Surrogate(
        bands=np.stack(np.broadcast_arrays(*bands), axis=-1),
        readouts=np.append(readouts, 0),
        grams=np.array([rays.gram - np.diag(np.diag(rays.gram)), cosines]),
        n=target.n,
        d=d,
        noise_var=target.noise_var,
        readout_power=target.readout_power,
        nonlinear_power=target.table.power,
        free_slope=target.free_slope,
        squares=rays.squares + 1e-300,
        force=force @ force,
        free_variance=moments.free_variance,
        cavity=moments.cavity,
    )
    surrogate = jax.tree.map(np.float64, surrogate)  # one type, and so one compilation

    # At the maximum a candidate changes no function, but it has its share of the variances.
    at_maximum = Terms(*np.zeros((len(Terms._fields), count)))._replace(
        power=np.ones(count), error=error[:, -1], onsager=rays.onsager[:, -1], spread=spread
    )
    gains = _gains(surrogate, np.array(at_maximum) * occupancy.readout_squares)
    return Profiles(surrogate, *gains, cosines=u, norms=norms)


def _gains(surrogate: Surrogate, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `log_weights` and `log_chances`, given the candidates' `Terms` at the maximum."""
    count = shares.shape[1]
    k = surrogate.readouts.size - 1
    every = np.arange(count)
    others = shares.sum(axis=1, keepdims=True) - shares
    without = surrogate.free_entropy(Terms(*(others + surrogate.terms(every, row=k, band=0))))

    log_weights = np.empty((count, k))
    log_chances = np.empty((count, k, BANDS))
    for chosen in np.array_split(every, min(count, 1 + log_chances.size // _AT_ONCE)):
        candidate = chosen[:, None, None]
        options = surrogate.terms(candidate, row=np.arange(k)[:, None], band=np.arange(BANDS))
        sums = Terms(*(others[:, candidate] + options))
        # A row that is already taken cannot lower the free rows' variance a second time.
        excess = np.maximum(sums.power - surrogate.readout_power, 0)
        sums = sums._replace(error=sums.error + excess * surrogate.nonlinear_power)
        gains = surrogate.free_entropy(sums) - without[candidate]
        log_weights[chosen] = logsumexp(gains, axis=2)
        log_chances[chosen] = gains - log_weights[chosen, :, None]
    return log_weights, log_chances


def _log_prior(d: int, widths: np.ndarray, norms: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """Return the log of the prior's mass in each band, relative to the likeliest norm.

    A row that lies nearer to another candidate's direction belongs to that one, so two starts that
    reach the same maximum share its weight.
    """
    u = np.sqrt(1 - widths)
    log_mass = (d - 1) / 2 * np.log(widths) - np.log(2 * u) - betaln(0.5, (d - 1) / 2)
    spacing = np.log(widths[:, 1] / widths[:, 0])
    of_norm = d / 2 * (np.log(norms) + 1 - norms)
    log_mass += (np.log(spacing) + of_norm)[:, None]
    log_mass[:, -1] -= np.log(2)  # the trapezoid rule

    own, other = np.nonzero(cosines > 0.5)
    near = np.minimum(cosines[own, other], 1)[:, None]
    distance = u[own] * np.sqrt(d * (1 - near) / (1 + near) / widths[own])  # to the halfway plane
    rivals = np.zeros_like(widths)
    np.add.at(rivals, own, 2 * ndtr(-distance))
    return log_mass - np.log1p(rivals)


class _RaySums(NamedTuple):
    """The data's sums along each candidate's ray. The last five have shape (candidate, band)."""

    squares: float  # |R|^2
    on_inputs: np.ndarray  # X^T R
    on_hidden: np.ndarray  # H.R
    gram: np.ndarray  # H_j.H_l
    along: np.ndarray  # (h - H).R
    across: np.ndarray  # (h - H).H
    apart: np.ndarray  # |h - H|^2
    deficit: np.ndarray  # g(1) - g(u^2), at the candidate's norm
    onsager: np.ndarray  # (1 - u^2) g'(u^2)


def _sum_along_rays(
    target: TapTarget, occupancy: Occupancy, found: Maximum, widths: np.ndarray
) -> _RaySums:
    """Return the sums at 1 - u^2 = `widths`, of shape (candidate, band).

    They are smooth in u, so one pass reads them at a few Chebyshev nodes, to be interpolated.
    """
    table = target.table
    moments = found.moments
    gaps = (widths / (1 + np.sqrt(1 - widths))).T  # 1 - u, without cancellation
    middle = (gaps.max(axis=0) + gaps.min(axis=0)) / 2
    half_range = np.ptp(gaps, axis=0) / 2
    node_gaps = middle + half_range * _NODES[:, None]

    q = found.point.overlaps
    norms = q + moments.variances
    tilts = moments.slopes - table.slope
    power = table.moments(norms)[2] - moments.offsets**2 - norms * tilts**2
    node_cubics = []
    without_data = []
    for a in norms * node_gaps * (2 - node_gaps):
        smoothed = table.smooth(a).centred(moments.offsets, tilts)
        weights = gaussian_weights(norms - a)
        deficit = power - np.vecdot(weights, smoothed.values**2)
        onsager = a * np.vecdot(weights, smoothed.slopes**2)
        node_cubics.append(smoothed.cubics())
        without_data.append([deficit, onsager])

    intercept = target.intercept_scale * found.point.intercept
    *at_maximum, with_data = target.sum_over_data(
        _sums_at_nodes,
        means=found.point.means,
        cubics=table.smooth(moments.variances).centred(moments.offsets, tilts).cubics(),
        node_cubics=node_cubics,
        stretches=np.sqrt(norms / q) * (1 - node_gaps),
        readouts=occupancy.readouts,
        linear=moments.linear,
        intercept=intercept + occupancy.readouts @ moments.offsets,
    )
    at_nodes = np.concatenate([with_data, without_data], axis=1)  # (node, sum, candidate)
    degree = _NODES.size - 1
    to_series = np.linalg.inv(chebyshev.chebvander(_NODES, degree))
    interpolation = chebyshev.chebvander((gaps - middle) / half_range, degree) @ to_series
    return _RaySums(*at_maximum, *np.einsum("bjn,nsj->sjb", interpolation, at_nodes))


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def _sums_at_nodes(
    data: Blocks,
    span: tuple,
    means: Array,
    cubics: Array,
    node_cubics: Array,
    stretches: Array,
    readouts: Array,
    linear: Array,
    intercept: Array,
) -> tuple:
    """Return the first four of the `_RaySums`, and an array of the next three at each node."""

    def term(x: Array, y: Array, counted: Array) -> tuple:
        z = matmul(means, x)
        hidden = jnp.where(counted[None], interpolate(cubics, z)[0], 0)
        residual = y - intercept - matmul(linear, x) - matmul(readouts, hidden)
        residual = jnp.where(counted, residual, 0)

        def at_node(node: tuple[Array, Array]) -> Array:
            own_cubics, stretch = node
            in_band = interpolate(own_cubics, stretch[:, None] * z)[0]
            change = jnp.where(counted[None], in_band - hidden, 0)
            along = matmul(change, residual)
            return jnp.stack([along, row_dots(change, hidden), row_dots(change, change)])

        return (
            jnp.sum(residual**2),
            matmul(x, residual),
            matmul(hidden, residual),
            matmul(hidden, hidden.T),
            jax.lax.map(at_node, (node_cubics, stretches)),
        )

    return sum_in_float64(term, data, span)
