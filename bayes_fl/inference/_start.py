"""Where a `Model`'s chains begin: at the features that a search finds, since chains from the prior stall."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_fl.inference._prior import Prior, Unknowns
from bayes_fl.likelihood import Likelihood
from bayes_fl.model import Network, refit
from bayes_fl.numerics import jax_threads
from bayes_fl.search import CHAINS, MIN_NOISE, Growth, Kernel

_PATIENCE = 2
_KEPT_SPREADS = 3.0  # of a residual under heavy-tailed noise; the rest is cut off for the search


def search(prior: Prior, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> list[Network]:
    """A few draws of a network of the features found. It has a free linear term, and its units have none."""
    if prior.is_linear:
        return nothing_found(prior, X, y)
    n, d = X.shape
    with jax_threads(CHAINS, "float32") as each:
        growth = Growth(X, y, prior.activation, rng, each)
        growth.grow(min(prior.width, n // (d + 1) - 1), _PATIENCE)
    return [chain.network for chain in growth.chains]


def tamed(y: np.ndarray, fitted: np.ndarray | float, likelihood: Likelihood) -> np.ndarray:
    """The labels with their outliers drawn in towards a fit, since the search is by least squares."""
    centre, spread = likelihood.label_scale(y - fitted)
    return np.clip(
        y, fitted + centre - _KEPT_SPREADS * spread, fitted + centre + _KEPT_SPREADS * spread
    )


def nothing_found(prior: Prior, X: np.ndarray, y: np.ndarray) -> list[Network]:
    return [refit(X, y, np.empty((0, X.shape[1])), prior.activation)]


def complete(
    prior: Prior,
    found: Network,
    readouts: np.ndarray | None,
    X: np.ndarray,
    y: np.ndarray,
    rng: np.random.Generator,
) -> Unknowns:
    """Fill the model's width with weak random units, and hand the linear term over to the rows."""
    (n, d), k, activation = X.shape, prior.width, prior.activation
    noise_var, kernel = max(float(np.var(y - found.predict(X))), MIN_NOISE), Kernel(activation)
    order = np.argsort(-np.abs(found.readouts))
    known, strengths, slope = found.rows[order], found.readouts[order], activation.hermite[1]
    if known.size and kernel.is_even:
        # The search could not tell w from -w. The linear term can.
        shares = np.linalg.lstsq((slope * strengths[:, None] * known).T, found.linear)[0]
        known = known * np.where(shares < 0, -1, 1)[:, None]

    rows, ranks = rng.standard_normal((k, d)) / np.sqrt(d), np.arange(1.0, k + 1)
    if readouts is None:
        # A unit that was not found is at most about as strong as one that would freeze on noise.
        weak = np.sqrt(kernel.freezing * noise_var * d / n / 2) * (len(known) + 1) / ranks
        readouts = np.minimum(weak, 0.5 / prior.unit_sd / np.sqrt(k))
        readouts *= rng.choice([-1, 1], k) if np.any(strengths < 0) and not activation.is_odd else 1
        rows[: len(known)], readouts[: len(known)] = known, strengths
        if activation.is_odd:
            rows, readouts = rows * np.sign(readouts)[:, None], np.abs(readouts)
    else:
        gaps = (
            np.abs(strengths)[:, None] - np.abs(readouts)
            if activation.is_odd
            else strengths[:, None] - readouts
        )
        chosen = linear_sum_assignment(gaps**2)[1]
        rows[chosen] = known * (
            np.sign(strengths * readouts[chosen])[:, None] if activation.is_odd else 1
        )

    # The cheapest change of the rows, under the expected curvature, that fits what is linear in the residual.
    give = slope * readouts / (d * noise_var / n + kernel.curvature * readouts**2)
    linear = X.T @ (y - Network(rows, readouts, activation).predict(X)) / n
    rows += np.outer(give / (1 + slope * give @ readouts), linear)
    residual = y - Network(rows, readouts, activation).predict(X)
    hyper = np.array([np.mean(np.sign(readouts)), 0.0, 0.5])
    log_noise = np.log(max(residual.var(), MIN_NOISE))
    return Unknowns(rows, np.zeros(k), readouts, ranks, hyper, residual.mean(), log_noise)
