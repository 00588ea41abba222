"""Coordinates in which a network's posterior has about unit scale, from its Fisher information at a few draws.

The inputs are white, so every input coordinate of the rows has the same k x k curvature. The biases, readouts and
intercept share a second matrix, and the hyperparameters a third.

A readout that the data determine should stay put when the hyperparameters move, and one that they do not should move
with them. So each is measured from the mean, and in units of the standard deviation, that it would have given the
hyperparameters if its likelihood were Gaussian. This is only a change of variables: the posterior stays exact.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.inference._prior import BIAS_SD, LOG_NOISE_SD, Prior, Unknowns
from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.numerics import Array

_RIDGE = 0.02  # of a matrix's diagonal: a direction that was flat in a few draws may be stiff in later ones
_NARROWER = np.array(
    [0, 0, -2.0]
)  # the scatter may fall this far below its draws, which stiffens the rest


class Coordinates(NamedTuple):
    """Each `to_` matrix is symmetric, and the `from_` matrix is its inverse."""

    origin: (
        Array  # the mean of the draws' biases, readouts, intercept, hyperparameters and log noise
    )
    precisions: Array  # of the Gaussian that stands for each readout's likelihood
    to_rows: Array
    from_rows: Array
    to_outer: Array  # biases, standardised readouts, intercept
    from_outer: Array
    to_hyper: Array
    from_hyper: Array
    noise_scale: Array

    def origins(self) -> tuple[Array, Array, Array, Array, Array]:
        k, origin = len(self.precisions), self.origin
        return origin[:k], origin[k : 2 * k], origin[2 * k], origin[2 * k + 1 : -1], origin[-1]

    def readout_frame(self, mean: Array, sd: Array) -> tuple[Array, Array]:
        """The centre and scale of each readout, if its prior has this mean and standard deviation."""
        share = 1 / (1 + self.precisions * sd**2)  # the prior's share of the precision
        return share * (mean + self.precisions * sd**2 * self.origins()[1]), sd * share**0.5


def fit_coordinates(
    prior: Prior,
    draws: Unknowns,
    X: np.ndarray,
    n: int,
    readouts_given: bool,
    likelihood: Likelihood = GAUSSIAN,
) -> Coordinates:
    """`X` is a sample of the n white inputs."""
    (count, k, d), activation = draws.rows.shape, prior.activation
    outer = np.zeros((count, 2 * k + 1, 2 * k + 1))
    for index, one in enumerate(map(Unknowns._make, zip(*draws, strict=True))):
        z = X @ one.rows.T + one.biases
        jacobian = np.column_stack(
            [one.readouts * activation.derivative(z), activation(z), np.ones(len(X))]
        )
        margins = (activation(z) @ one.readouts + one.intercept) / np.exp(one.log_noise / 2)
        jacobian *= np.sqrt(likelihood.information(margins, 0.0, 1.0))[:, None]
        outer[index] = jacobian.T @ jacobian * n / len(X) / np.exp(one.log_noise)
    rows, precisions = (
        outer[:, :k, :k].mean(axis=0) + d * np.eye(k),
        np.diag(outer.mean(axis=0))[k:-1],
    )

    sd = prior.readout_law(draws.hyper, draws.ranks)[1]
    share = 1 / (1 + precisions * sd**2)
    scales = np.ones((count, 2 * k + 1))
    scales[:, k:-1] = 0 if readouts_given else sd * np.sqrt(share)
    of_prior = [
        np.full(k, BIAS_SD**-2),
        np.ones(k) if readouts_given else share.mean(axis=0),
        [prior.intercept_sd**-2],
    ]
    outer = np.mean(outer * scales[:, None] * scales[..., None], axis=0) + np.diag(
        np.concatenate(of_prior)
    )

    hyper = sum(
        _hyper_information(prior, draws.hyper + shift, draws.ranks, precisions)
        for shift in (0, _NARROWER)
    )
    origin = np.column_stack(
        [draws.biases, draws.readouts, draws.intercept, draws.hyper, draws.log_noise]
    ).mean(axis=0)
    roots = [
        root
        for matrix in (rows, outer, hyper + np.diag([1.0, 4.0, 1.0]))
        for root in _roots(matrix)
    ]
    return Coordinates(origin, precisions, *roots, np.array((n / 2 + LOG_NOISE_SD**-2) ** -0.5))  # type: ignore[call-arg]


def _hyper_information(
    prior: Prior, hyper: np.ndarray, ranks: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """That of observing each readout with Gaussian noise, by finite differences, averaged over the draws."""
    step = 1e-5
    mean, sd = prior.readout_law(hyper + step * np.eye(4, 3, -1)[:, None], ranks)
    variance = sd**2 + 1 / np.maximum(precisions, 1e-30)
    scores = np.concatenate([mean / np.sqrt(variance[0]), np.log(variance) / np.sqrt(2)], axis=-1)
    slopes = (scores[1:] - scores[0]).reshape(3, -1) / step
    return slopes @ slopes.T / len(hyper)


def _roots(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(curvature + _RIDGE * np.diag(np.diag(curvature)))
    # At a tiny noise, the rounding of the largest can make the smallest negative.
    values = np.maximum(values, np.finfo(float).eps * values[-1])
    return (vectors / np.sqrt(values)) @ vectors.T, (vectors * np.sqrt(values)) @ vectors.T
