"""The data's sums along the ray through each candidate's mean, in one pass.

H is a candidate's function at the maximum, and h its function in the band of cosine u. Both leave out degrees 0
and 1. The sums are smooth in u, so they are read at a few Chebyshev nodes and interpolated.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from bayes_fl.numerics import COMPILER_OPTIONS, Array, Blocks, matmul, sum_over_blocks
from bayes_fl.tap._free_energy import Occupancy
from bayes_fl.tap._optimise import Maximum
from bayes_fl.tap._smoothing import gaussian_weights, interpolate
from bayes_fl.tap._target import Target, row_dots

_NODES = chebyshev.chebpts1(6)


class Rays(NamedTuple):
    """R is the residual at the maximum. The last five have the shape (candidate, band)."""

    squares: float  # |R|^2
    on_inputs: np.ndarray  # X^T R
    on_hidden: np.ndarray  # H.R
    gram: np.ndarray  # H_j.H_l
    along: np.ndarray  # (h - H).R
    across: np.ndarray  # (h - H).H
    apart: np.ndarray  # |h - H|^2
    deficit: np.ndarray  # g(1) - g(u^2), at the candidate's norm
    reaction: np.ndarray  # (1 - u^2) g'(u^2)


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def _sums(
    data: Blocks,
    span: tuple,
    rows: Array,
    pieces: Array,
    stretches: Array,
    amplitudes: Array,
    intercept: Array,
) -> tuple:
    """The first table is that of H, and the others are the nodes'. The last row is linear."""

    def term(x: Array, y: Array, counted: Array) -> tuple:
        z = matmul(rows[:-1], x)
        hidden = jnp.where(counted[None], interpolate(pieces[0], z)[0], 0)
        residual = jnp.where(
            counted, y - intercept - matmul(rows[-1], x) - matmul(amplitudes, hidden), 0
        )

        def node(table: tuple[Array, Array]) -> Array:
            change = jnp.where(
                counted[None], interpolate(table[0], table[1][:, None] * z)[0] - hidden, 0
            )
            return jnp.stack(
                [matmul(change, residual), row_dots(change, hidden), row_dots(change, change)]
            )

        nodes = jax.lax.map(node, (pieces[1:], stretches))
        parts = (
            jnp.sum(residual**2),
            matmul(x, residual),
            matmul(hidden, residual),
            matmul(hidden, hidden.T),
            nodes,
        )
        return tuple(part.astype(float) for part in parts)

    k, d = len(amplitudes), rows.shape[1]
    return sum_over_blocks(
        term, tuple(map(jnp.zeros, [(), d, k, (k, k), (len(stretches), 3, k)])), data, span
    )


def read_rays(target: Target, occupancy: Occupancy, found: Maximum, widths: np.ndarray) -> Rays:
    """The sums at 1 - u^2 = `widths`, of shape (candidate, band)."""
    spectrum, moments, means = target.spectrum, found.moments, found.point.means
    gaps = (widths / (1 + np.sqrt(1 - widths))).T  # 1 - u, without cancellation
    middle, half = (gaps.max(axis=0) + gaps.min(axis=0)) / 2, np.ptp(gaps, axis=0) / 2
    nodes = middle + half * _NODES[:, None]

    q = np.sum(means**2, axis=1) + 1e-12
    norms, tilts = q + moments.variances, moments.slopes - spectrum.slope
    variances = norms * nodes * (2 - nodes)
    tables = [
        spectrum.smooth(a).centred(moments.offsets, tilts) for a in (moments.variances, *variances)
    ]
    power, shares = spectrum.moments(norms)[2] - moments.offsets**2 - norms * tilts**2, []
    for table, a in zip(tables[1:], variances, strict=True):
        weights = gaussian_weights(norms - a)
        shares.append(
            [power - np.vecdot(weights, table.values**2), a * np.vecdot(weights, table.slopes**2)]
        )

    arrays = (
        np.vstack([means, moments.linear]),
        np.array([table.pieces() for table in tables]),
        np.sqrt(norms / q) * (1 - nodes),
        occupancy.mean,
        target.intercept_scale * found.point.intercept + occupancy.mean @ moments.offsets,
    )
    *sums, read = target.run(_sums, *arrays)
    inverse = np.linalg.inv(chebyshev.chebvander(_NODES, _NODES.size - 1))
    basis = chebyshev.chebvander((gaps - middle) / half, _NODES.size - 1) @ inverse
    return Rays(*sums, *np.einsum("bjn,nsj->sjb", basis, np.concatenate([read, shares], axis=1)))
