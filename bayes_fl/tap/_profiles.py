"""What each candidate would add to Phi in each row, summed over its overlap.

A row that holds candidate j lies in a band {w : cos(w, m_j) = u}. The prior's density of u is known, and the data
give Phi along the ray through m_j. Summing over u also weighs features that have no maximum of their own, which at
small d are often held. The derivation is our own; docs/methods/tap.md has the equations.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, logsumexp, ndtr

from bayes_fl.numerics import unit_rows
from bayes_fl.tap._free_energy import Occupancy
from bayes_fl.tap._optimise import Maximum
from bayes_fl.tap._overlap_sums import read_rays
from bayes_fl.tap._states import Band, Surrogate, Terms
from bayes_fl.tap._target import Target

BANDS = 24
_WIDEST = 0.75  # 1 - u^2. Below u = 1/2 a row counts as free.
_AT_ONCE = 2**13  # entries of (candidate, row, band) that fit in a core's cache


class Profiles(NamedTuple):
    surrogate: Surrogate
    log_weights: (
        np.ndarray
    )  # (candidate, row): the gain in Phi, with the other candidates at their means
    log_chances: np.ndarray  # (candidate, row, band): of each band, in the same case
    cosines: np.ndarray  # (candidate, band): u
    norms: np.ndarray  # (candidate,): the squared norm of a row that holds it


def weigh_candidates(
    target: Target, readouts: np.ndarray, occupancy: Occupancy, found: Maximum, counted: np.ndarray
) -> Profiles:
    """Expand Phi about a maximum, in which row holds which candidate. Only the `counted` ones compete for rows."""
    moments, n, (count, d) = found.moments, target.n, found.point.means.shape
    lengths, directions = np.linalg.norm(found.point.means, axis=1), unit_rows(found.point.means)
    norms, cosines = lengths**2 + moments.variances, directions @ directions.T * (1 - np.eye(count))

    # Bands evenly spaced in log(1 - u^2), around the maximum.
    width, reach = np.minimum(moments.variances / norms, _WIDEST), np.exp(0.6 + 4 * np.sqrt(2 / d))
    widths = np.geomspace(width / reach, np.minimum(width * reach, _WIDEST), BANDS, axis=1)
    u, rays = (
        np.sqrt(1 - widths),
        read_rays(target, occupancy, found, np.column_stack([widths, width])),
    )
    prior = (
        _log_prior(d, widths, norms, np.where(counted, cosines, 0))
        + target.missed
        + np.log(target.orientations)
    )

    force, error = rays.on_inputs / (d * moments.cavity), rays.deficit - target.spectrum.power
    spread = moments.slopes**2 * np.exp(found.point.log_variances)
    bands = Band(
        entropy=prior,
        error=error[:, :-1],
        reaction=rays.reaction[:, :-1],
        spread=(spread / width)[:, None] * widths,
        along=rays.along[:, :-1],
        across=rays.across[:, :-1],
        apart=rays.apart[:, :-1],
        slope=(moments.slopes * np.sqrt(norms))[:, None] * u,
        readout_then=occupancy.mean[:, None],
        slope_then=(occupancy.mean * moments.slopes * lengths)[:, None],
        own=np.maximum(np.diag(rays.gram), 1e-100)[:, None],
        on_hidden=rays.on_hidden[:, None],
        on_force=(directions @ force)[:, None],
    )
    constants = (
        n,
        d,
        target.noise_var,
        target.readout_power,
        target.spectrum.power,
        target.free_slope,
    )
    surrogate = Surrogate(
        np.stack(np.broadcast_arrays(*bands), axis=-1),
        np.append(readouts, 0),
        np.array([rays.gram - np.diag(np.diag(rays.gram)), cosines]),
        *map(
            np.float64,
            (
                *constants,
                rays.squares + 1e-300,
                force @ force,
                moments.free_variance,
                moments.cavity,
            ),
        ),
    )

    # At the maximum a candidate changes no function, but it has its share of the variances.
    every, zero = np.arange(count), Terms(*np.zeros((len(Terms._fields), count)))
    at_maximum = zero._replace(
        power=np.ones(count), error=error[:, -1], reaction=rays.reaction[:, -1], spread=spread
    )
    shares = np.array(at_maximum) * occupancy.square
    others = shares.sum(axis=1, keepdims=True) - shares
    without = surrogate.free_entropy(Terms(*(others + surrogate.terms(every, readouts.size, 0))))
    log_weights, log_chances = (
        np.empty((count, readouts.size)),
        np.empty((count, readouts.size, BANDS)),
    )
    for chosen in np.array_split(every, min(count, 1 + log_chances.size // _AT_ONCE)):
        j = chosen[:, None, None]
        options = surrogate.terms(j, np.arange(readouts.size)[:, None], np.arange(BANDS))
        sums = Terms(*(others[:, j] + options))
        # A row that is already taken cannot lower the free rows' variance a second time.
        excess = np.maximum(sums.power - target.readout_power, 0)
        gains = (
            surrogate.free_entropy(sums._replace(error=sums.error + excess * target.spectrum.power))
            - without[j]
        )
        log_weights[chosen] = logsumexp(gains, axis=2)
        log_chances[chosen] = gains - log_weights[chosen, :, None]
    return Profiles(surrogate, log_weights, log_chances, u, norms)


def _log_prior(d: int, widths: np.ndarray, norms: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """The log of the prior's mass in each band, relative to the likeliest norm.

    A row that lies nearer to another candidate's direction belongs to that one, so two starts that reach the same
    maximum share its weight.
    """
    u = np.sqrt(1 - widths)
    log_mass = (d - 1) / 2 * np.log(widths) - np.log(2 * u) - betaln(0.5, (d - 1) / 2)
    log_mass += (np.log(np.log(widths[:, 1] / widths[:, 0])) + d / 2 * (np.log(norms) + 1 - norms))[
        :, None
    ]
    log_mass[:, -1] -= np.log(2)  # the trapezoid rule
    j, other = np.nonzero(cosines > 0.5)
    near = np.minimum(cosines[j, other], 1)[:, None]
    rivals = np.zeros_like(widths)
    np.add.at(rivals, j, 2 * ndtr(-u[j] * np.sqrt(d * (1 - near) / (1 + near) / widths[j])))
    return log_mass - np.log1p(rivals)
