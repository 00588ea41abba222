"""Where the chains begin if several outputs share the units.

The search for features takes one label a row, so it runs on the leading combinations of the outputs
in turn. Here Y has a column of about unit variance for each target or contrast of classes.
"""

import numpy as np
from scipy.optimize import minimize

from bayes_fl.inference._prior import Prior, Unknowns
from bayes_fl.inference._start import (
    FIRST_WHITE_LOGIT,
    least_squares,
    nothing_found,
    search,
    strongest_first,
)
from bayes_fl.model import Network
from bayes_fl.numerics import unit_rows
from bayes_fl.search import MIN_NOISE

_COMBINATIONS = 4  # the most that are searched
_SAME = 0.8  # rows with a larger absolute cosine are one feature
_POLISHING = 60  # gradients
_LINEAR_NORM = 0.5  # of a row that stands for a linear term, so that its unit bends little
_JITTER = 0.2  # the random part of such a row
_HYPER = (0.0, 0.0, 2.0)  # beta is 1, and the scatter about 1


def search_shared(
    prior: Prior, X: np.ndarray, Y: np.ndarray, rng: np.random.Generator
) -> list[Network]:
    """Return one network of the features found, which has a free linear term."""
    (found,) = nothing_found(prior, X, Y)
    nonlinear = Y - found.predict(X)
    _, combinations = np.linalg.eigh(nonlinear.T @ nonlinear)
    for combination in combinations.T[::-1][:_COMBINATIONS]:
        is_explained = np.var((Y - found.predict(X)) @ combination) < 2 * MIN_NOISE
        if is_explained:  # as when one target repeats another
            continue
        # The linear term stays in the labels, since it leads the search to the missing features.
        of_units = prior.activation(X @ found.rows.T) @ found.readouts
        labels = (Y - of_units) @ combination
        new = search(prior, X, (labels - labels.mean()) / labels.std(), rng)[0]
        rows, _ = strongest_first(prior, new)
        rows = _best_rows(prior, X, Y, np.vstack([found.rows, rows]))
        rows = _best_rows(prior, X, Y, _polished(prior, X, Y, rows))
        found = least_squares(prior, X, Y, rows)
    return [found]


def _best_rows(prior: Prior, X: np.ndarray, Y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the distinct rows that explain most, one after another, up to the model's width.

    Each must pass Akaike's criterion.
    """
    n, d = X.shape
    table = _less_linear_fit(np.column_stack([prior.activation(X @ rows.T), Y]), _linear_basis(X))
    is_same = np.abs(unit_rows(rows) @ unit_rows(rows).T) > _SAME
    kept: list[int] = []
    while len(kept) < min(len(rows), prior.width):
        units, residuals = np.split(table, [len(rows)], axis=1)
        units = units / np.sqrt(np.sum(units**2, axis=0) + n * MIN_NOISE)
        explained = (units.T @ residuals) ** 2 / (np.sum(residuals**2, axis=0) + n * MIN_NOISE)
        gains = -n / 2 * np.log1p(-explained).sum(axis=1)
        gains[is_same[kept].any(axis=0)] = 0
        best = int(np.argmax(gains))
        if gains[best] < d + Y.shape[1]:
            break
        kept.append(best)
        table -= np.outer(units[:, best], units[:, best] @ table)
    return rows[kept]


def _polished(prior: Prior, X: np.ndarray, Y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the rows after some steps of L-BFGS on all outputs, with the best readouts at each.

    One combination shows a feature only roughly. The next search would take what that leaves for
    further features, and chains are slow to merge them.
    """
    if not len(rows):
        return rows
    n, d = X.shape
    basis = _linear_basis(X)
    nonlinear = _less_linear_fit(Y, basis)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        z = X @ flat.reshape(rows.shape).T
        units = _less_linear_fit(prior.activation(z), basis)
        readouts = np.linalg.lstsq(units.T @ units, units.T @ nonlinear)[0]
        residuals = nonlinear - units @ readouts
        noise_vars = np.mean(residuals**2, axis=0) + MIN_NOISE
        pulls = (residuals / noise_vars) @ readouts.T * prior.activation.derivative(z)
        value = (n * np.log(noise_vars).sum() + d * flat @ flat) / 2
        return value / n, (d * flat - (pulls.T @ X).ravel()) / n

    found = minimize(
        loss, rows.ravel(), jac=True, method="L-BFGS-B", options={"maxfun": _POLISHING}
    )
    return found.x.reshape(rows.shape)


def _linear_basis(X: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the inputs and a constant."""
    return np.linalg.qr(np.column_stack([X, np.ones(len(X))]))[0]


def _less_linear_fit(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)


def complete_shared(
    prior: Prior, found: Network, X: np.ndarray, Y: np.ndarray, rng: np.random.Generator
) -> Unknowns:
    """Return a start with the features `found`, and further units up to the model's width.

    The first of those point along the linear terms that the features leave. The rest are random.
    """
    d = X.shape[1]
    k = prior.width
    rows = rng.standard_normal((k, d)) / np.sqrt(d)
    known = len(found.rows)
    rows[:known] = found.rows
    leads = np.linalg.svd(found.linear, full_matrices=False)[0].T[: k - known]
    led = slice(known, known + len(leads))
    rows[led] = _LINEAR_NORM * leads + _JITTER * rows[led]

    hyper = np.array(_HYPER)
    ranks = np.arange(1.0, k + 1)
    _, prior_sds = prior.readout_law(hyper, ranks)
    hidden = prior.activation(X @ rows.T)
    noise_vars = np.maximum(np.var(Y - found.predict(X), axis=0), MIN_NOISE)
    readouts = _mean_readouts(hidden, Y, prior_sds[:, 0], noise_vars)
    residuals = Y - hidden @ readouts
    log_noise = np.log(np.maximum(residuals.var(axis=0), MIN_NOISE))
    return Unknowns(
        rows=rows,
        biases=np.zeros(k),
        readouts=readouts,
        ranks=ranks,
        hyper=hyper,
        intercept=residuals.mean(axis=0),
        log_noise=log_noise if prior.noise_shape else log_noise.mean(),
        white_logit=np.full(prior.white_shape, FIRST_WHITE_LOGIT),
    )


def _mean_readouts(
    hidden: np.ndarray, Y: np.ndarray, prior_sds: np.ndarray, noise_vars: np.ndarray
) -> np.ndarray:
    """Return the readouts' posterior mean under Gaussian noise, with the shape (unit, output)."""
    scaled = prior_sds * (hidden - hidden.mean(axis=0))
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    along_vectors = vectors.T @ (scaled.T @ Y) / (values[:, None] + noise_vars)
    return prior_sds[:, None] * (vectors @ along_vectors)
