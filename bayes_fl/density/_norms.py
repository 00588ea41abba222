"""Coordinates for the norms of a perceptron's rows, if its activation has a quadratic part.

The mean of such a unit grows with its row's norm, at the rate sqrt(2) c_2. The data pin the mean of
the network, and so one weighted sum of the k norms. That direction is about k / 2 times stiffer
than any other, and would set the step for all. It turns with the rows, so no fixed matrix can
whiten it.

In the logarithms of the norms it does not turn. The linear whitening takes their curvature to be
diagonal, C = d + (n/D) (E s'^2 - c_1^2) v^2, and it is really C + (n/D) 2 c_2^2 v v^T. So the rows
are rescaled by a linear map of those logarithms, which takes the first curvature to the second.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.mcmc import inverse_roots
from bayes_fl.model import KnownPerceptron
from bayes_fl.numerics import matmul

_STIFF = 2.0  # times the whitened curvature. Other directions are as stiff as that.


class NormWhitening(NamedTuple):
    """The map from plain rows to the network's rows, and back.

    Attributes:
        centre: The logarithms of the norms at which the map changes nothing.
        forward, backward: They turn a departure from it into the logarithms of the rows' factors.
    """

    centre: Any
    forward: Any
    backward: Any

    def rows(self, plain: Array) -> Array:
        """Return the network's rows."""
        return plain * jnp.exp(self._log_factors(self.forward, plain))[:, None]

    def plain(self, rows: Array) -> Array:
        """Return the plain rows that give these."""
        return rows * jnp.exp(self._log_factors(self.backward, rows))[:, None]

    def log_jacobian(self, plain: Array) -> Array:
        """Return that of `rows`, less a constant."""
        return plain.shape[1] * self._log_factors(self.forward, plain).sum()

    def _log_factors(self, matrix: Array, rows: Array) -> Array:
        log_norms = jnp.log(jnp.sum(rows**2, axis=1)) / 2
        return matmul(matrix, log_norms - self.centre)


def has_stiff_norms(model: KnownPerceptron, n: int) -> bool:
    """Return whether this model, on white inputs, gains from a `NormWhitening`."""
    if model.inner or model.bias_sd or model.architecture.linear_last:
        return False
    _, pinning = _curvatures(model, n)
    return bool(np.linalg.norm(pinning, 2) ** 2 > _STIFF)


def norm_whitening(model: KnownPerceptron, n: int, draws: np.ndarray) -> NormWhitening | None:
    """Return it for chains that start at these draws, or None if one has a row of zeros."""
    norms = np.linalg.norm(draws, axis=-1)
    if not norms.all():
        return None
    roots, pinning = _curvatures(model, n)
    identity = np.eye(len(roots))
    shrink, stretch = inverse_roots(*np.linalg.eigh(identity + pinning @ pinning.T))
    return NormWhitening(
        centre=np.log(norms).mean(axis=0),
        forward=shrink * roots / roots[:, None] - identity,
        backward=stretch * roots / roots[:, None] - identity,
    )


def _curvatures(model: KnownPerceptron, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return sqrt(C), and the B for which the curvature in its units is I + B B^T."""
    _, c_1, c_2 = model.activation.hermite[:3]
    information = n / model.effective_noise
    nonlinear = max(0.0, model.activation.mean_square_derivative - c_1**2)
    readouts = model.readouts.reshape(len(model.readouts), -1)
    roots = np.sqrt(model.d + information * nonlinear * np.sum(readouts**2, axis=1))
    return roots, np.sqrt(2 * information) * c_2 * readouts / roots[:, None]
