"""Where a `Model`'s chains begin: at the features that a search finds, since others stall.

X holds the white inputs, which the search needs.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_fl.inference._prior import Prior, Unknowns
from bayes_fl.model import Network, refit
from bayes_fl.numerics import jax_threads
from bayes_fl.search import CHAINS, MIN_NOISE, PATIENCE, Growth, UnitEvidence

# The search treats all white inputs alike. A small white share would undo what it found in the
# weak ones, whereas a large one soon falls.
FIRST_WHITE_LOGIT = 0.0


def search(prior: Prior, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> list[Network]:
    """Return a few draws of a network of the features found, which has a free linear term."""
    if prior.is_linear:
        return nothing_found(prior, X, y)
    n, d = X.shape
    with jax_threads(CHAINS, "float32") as each:
        growth = Growth(X, y, prior.activation, rng, each)
        growth.grow(min(prior.width, n // (d + 1) - 1), PATIENCE)
    return [chain.network for chain in growth.chains]


def nothing_found(prior: Prior, X: np.ndarray, y: np.ndarray) -> list[Network]:
    """Return what `search` does if it finds no feature: a linear fit."""
    return [least_squares(prior, X, y, np.empty((0, X.shape[1])))]


def least_squares(prior: Prior, X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> Network:
    """Return the best network on these rows, with a linear term, for one column of y or several."""
    if y.ndim == 1:
        return refit(X, y, rows, prior.activation, both_signs=False)
    fits = [least_squares(prior, X, column, rows) for column in y.T]
    readouts = np.column_stack([fit.readouts for fit in fits])
    linear = np.column_stack([fit.linear for fit in fits])
    intercept = np.array([fit.intercept for fit in fits])
    return Network(rows, readouts, prior.activation, linear, intercept)


def complete(
    prior: Prior,
    found: Network,
    given_readouts: np.ndarray | None,
    X: np.ndarray,
    y: np.ndarray,
    rng: np.random.Generator,
) -> Unknowns:
    """Return a start with the features `found`, and weak random units up to the model's width."""
    n, d = X.shape
    k = prior.width
    activation = prior.activation
    unit = UnitEvidence(activation)
    noise_var = max(float(np.var(y - found.predict(X))), MIN_NOISE)
    known, strengths = strongest_first(prior, found)
    rows = rng.standard_normal((k, d)) / np.sqrt(d)
    ranks = np.arange(1.0, k + 1)

    if given_readouts is None:
        # A unit that was not found is at most about as strong as one that would freeze on noise.
        weak = np.sqrt(unit.freezing * noise_var * d / n / 2) * (len(known) + 1) / ranks
        readouts = np.minimum(weak, 0.5 / prior.unit_sd / np.sqrt(k))
        if np.any(strengths < 0) and not activation.is_odd:
            readouts *= rng.choice([-1, 1], k)
        places = np.arange(len(known))
        readouts[places] = np.abs(strengths) if activation.is_odd else strengths
    else:
        readouts = given_readouts
        sizes = np.abs if activation.is_odd else np.asarray
        _, places = linear_sum_assignment((sizes(strengths)[:, None] - sizes(readouts)) ** 2)
    signs = np.sign(strengths * readouts[places])[:, None] if activation.is_odd else 1
    rows[places] = signs * known

    # The cheapest change of the rows, under the expected curvature, that fits the linear term.
    slope = activation.hermite[1]
    give = slope * readouts / (d * noise_var / n + unit.curvature * readouts**2)
    linear = X.T @ (y - Network(rows, readouts, activation).predict(X)) / n
    rows += np.outer(give / (1 + slope * give @ readouts), linear)
    residual = y - Network(rows, readouts, activation).predict(X)
    return Unknowns(
        rows=rows,
        biases=np.zeros(k),
        readouts=readouts,
        ranks=ranks,
        hyper=np.array([np.mean(np.sign(readouts)), 0.0, 0.5]),
        intercept=residual.mean(),
        log_noise=np.log(max(residual.var(), MIN_NOISE)),
        white_logit=np.full(prior.white_shape, FIRST_WHITE_LOGIT),
    )


def strongest_first(prior: Prior, found: Network) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the readouts that were found, by decreasing strength."""
    order = np.argsort(-np.abs(found.readouts))
    rows = found.rows[order]
    strengths = found.readouts[order]
    if rows.size and UnitEvidence(prior.activation).is_even:
        # The search could not tell w from -w. The linear term can.
        linear_parts = prior.activation.hermite[1] * strengths[:, None] * rows
        shares = np.linalg.lstsq(linear_parts.T, found.linear)[0]
        rows = rows * np.where(shares < 0, -1, 1)[:, None]
    return rows, strengths
