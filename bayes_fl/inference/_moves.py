"""Exact Metropolis moves that leave the network's function alone, and so need no pass over the data.

They trade the ranks of units, draw the hyperparameters given the readouts, and rescale a homogeneous unit such as
ReLU against its readout. Trajectories cannot do the first, and are slow at the other two.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.inference._prior import BIAS_SD, Prior, Unknowns, log_hyperprior, log_normal
from bayes_fl.model import Activation

_SWEEPS = 24
_SMALLEST = 0.01  # a proposal's size is log-uniform between this and 1, so that none needs tuning
_HYPER_STEPS = (0.7, 0.7, 3.0)


def symmetry_moves(key: Array, prior: Prior, drawn: Unknowns) -> Unknowns:
    k, dtype, odd = prior.width, drawn.rows.dtype, prior.activation.is_odd
    # All from one call, since each adds much to the time of compilation.
    uniform = jax.random.uniform(key, (_SWEEPS + 1, 3 * k + 9), dtype, 1e-7, 1 - 1e-7)
    slacks, kicks = (
        jnp.log(uniform[:, : k + 1]),
        jax.scipy.special.logit(uniform[:, k + 1 : 2 * k + 4]) / 2,
    )
    choices, places = uniform[:, 2 * k + 4 :], jnp.arange(k)

    def log_prior(readouts: Array, hyper: Array) -> Array:
        """Of readouts in the order of rank, summed over the sign of the rank if that is free."""
        mean, sd = prior.readout_law(hyper, (places + 1).astype(dtype))
        plus = log_normal(readouts, mean, sd)
        return jnp.logaddexp(plus, log_normal(readouts, -mean, sd)) if odd else plus

    def sweep(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (units, hyper), slack, choice = state, slacks[index], choices[index]
        # Disjoint pairs of ranks, a log-uniform distance apart, trade units at once.
        distance = jnp.floor(k ** (choice[0] ** 2)).astype(places.dtype)
        is_lower = (
            places + jnp.floor(2 * distance * choice[1]).astype(places.dtype)
        ) // distance % 2 == 0
        partner = jnp.where(is_lower, places + distance, places - distance)
        partner = jnp.where((partner >= 0) & (partner < k), partner, places)
        gain = log_prior(drawn.readouts[units[partner]], hyper) - log_prior(
            drawn.readouts[units], hyper
        )
        units = jnp.where(
            gain + gain[partner] > slack[jnp.minimum(places, partner)], units[partner], units
        )

        proposed = (
            hyper + jnp.array(_HYPER_STEPS, dtype) * _SMALLEST ** choice[2:5] * kicks[index, :3]
        )
        before, after = (
            log_hyperprior(one) + log_prior(drawn.readouts[units], one).sum()
            for one in (hyper, proposed)
        )
        return units, jnp.where(after - before > slack[k], proposed, hyper)

    start = jnp.zeros_like(places).at[jnp.abs(drawn.ranks).astype(places.dtype) - 1].set(places)
    units, hyper = jax.lax.fori_loop(0, _SWEEPS, sweep, (start, drawn.hyper))
    ranks = jnp.zeros_like(drawn.ranks).at[units].set((places + 1).astype(dtype))
    mean, sd = prior.readout_law(hyper, ranks)
    if odd:
        ranks = jnp.where(
            choices[-1, :k] < jax.nn.sigmoid(2 * (drawn.readouts / sd) * (mean / sd)), ranks, -ranks
        )
    drawn = drawn._replace(ranks=ranks, hyper=hyper)
    degree = _degree(prior.activation)
    return _rescale(drawn, prior, degree, kicks[-1, :k], slacks[-1, :k]) if degree else drawn


def _rescale(drawn: Unknowns, prior: Prior, degree: int, kicks: Array, slack: Array) -> Unknowns:
    """(w, b, v) becomes (c w, c b, v / c^degree), whose Jacobian is c^(d + 1 - degree)."""
    d, (mean, sd) = drawn.rows.shape[1], prior.readout_law(drawn.hyper, drawn.ranks)
    factor = jnp.exp(1.5 * kicks / jnp.sqrt(2 * d + (degree * mean / sd) ** 2))
    squares = d * jnp.sum(drawn.rows**2, axis=1) + (drawn.biases / BIAS_SD) ** 2
    gain = (d + 1 - degree) * jnp.log(factor) - (factor**2 - 1) * squares / 2
    gain += log_normal(drawn.readouts / factor**degree, mean, sd) - log_normal(
        drawn.readouts, mean, sd
    )
    factor = jnp.where(gain > slack, factor, 1)
    return drawn._replace(
        rows=factor[:, None] * drawn.rows,
        biases=factor * drawn.biases,
        readouts=drawn.readouts / factor**degree,
    )


def _degree(activation: Activation) -> int:
    """p if s(c z) = c^p s(z) for c > 0, and otherwise 0."""
    z = np.linspace(-3, 3, 25)
    with jax.ensure_compile_time_eval():
        values = activation(np.concatenate([z, 1.7 * z])).reshape(2, -1)
    return next(
        (p for p in (1, 2, 3) if np.allclose(values[1], 1.7**p * values[0], rtol=1e-9, atol=1e-12)),
        0,
    )
