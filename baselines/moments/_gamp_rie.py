"""Message passing on the second moment, with a rotation-invariant estimator as its denoiser.

After Maillard, Troiani, Martin, Krzakala and Zdeborova (arXiv:2408.03733) and, for activations that are not quadratic,
Barbier, Camilli, Nguyen, Pastore and Skerk (arXiv:2501.18530).
"""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from baselines.base import Baseline, DivergenceError, Scales, input_scale
from bayes_fl.model import ActivationLike, Network, canonical_readout, get_activation
from bayes_fl.numerics import BLOCK, MatrixDenoising, matrix_denoising
from bayes_fl.utils import InputError, positive, whole

_SMOOTHING = 0.3  # of the spacing of the noise's eigenvalues; with none, the loop can cycle at the edge of a band
_TOLERANCE = 1e-4  # of a round's squared change, relative to the squared error
_ROUNDING = 1e-7  # the least error that products in float32 can resolve
_RESTARTS = 4


@dataclass(repr=False, eq=False)
class GAMPRIE(Baseline):
    """The best quadratic polynomial, which aims at the theory's universal error.

    Degree 2 of a network is one d x d matrix, sum_i v_i w_i w_i^T. The method estimates it as a whole, knowing only how
    its eigenvalues are distributed, and takes higher degrees as noise. A round costs two n x d x d products, and
    memory grows as n d + d^2. `components_` are the estimate's eigenvectors, by decreasing size of their eigenvalues.
    If c_2 = 0, only the linear fit is left.

    Args:
        readouts: The teacher's, in the labels' units and in any order. By default it assumes d readouts of equal size
            and alternating sign, which explain all of the labels' nonlinear variance.
        damping: The share of the previous round that is kept. If the loop blows up, it starts again with more.
        max_iter: The most rounds. `n_iter_` has the number made.
        activation: A built-in name, a `package.module:function` path or a JAX function.
    """

    readouts: ArrayLike | None = None
    _: KW_ONLY
    activation: ActivationLike = "tanh2"
    damping: float = 0.7
    max_iter: int = 1000

    told_settings = ("activation", "readouts")

    def check_settings(self) -> np.ndarray | None:
        get_activation(self.activation)
        whole("max_iter", self.max_iter)
        if positive("damping", self.damping, or_zero=True) >= 1:
            raise InputError(f"damping must be under 1, not {self.damping!r}.")
        if self.readouts is None:
            return None
        if isinstance(self.readouts, str) or not any(
            values := canonical_readout("readouts", self.readouts, 0)
        ):  # type: ignore[arg-type]
            raise InputError(
                f"readouts must be a list of numbers that are not all 0, not {self.readouts!r}."
            )
        return np.array(values)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        scales, c, d = Scales(input_scale(X)), get_activation(self.activation).hermite, X.shape[1]
        X = np.divide(X, scales.inputs, dtype=np.float32)
        has_linear, has_quadratic = np.abs(c[1:3]) > 1e-5 * np.linalg.norm(c[1:])
        free, matrix, self.n_iter_ = _FreeTerms(X, has_linear), np.zeros((d, d)), 1
        residual = free.removed(y)
        if has_quadratic and d > 1 and free.samples_left > 0 and residual.std() > 1e-6 * y.std():
            if (readouts := self.check_settings()) is None:
                variance = residual @ residual / free.samples_left
                readouts = np.resize([1.0, -1.0], d) * np.sqrt(variance / np.sum(c[2:] ** 2) / d)
            size = np.linalg.norm(readouts)
            denoising = matrix_denoising(np.sort(readouts) / size, d)
            matrix = c[2] * size * self._estimate(X, y / (c[2] * size), free, denoising)
        weights = free.fit(y - _quadratic(X, matrix))
        values, vectors = np.linalg.eigh(matrix)
        order = np.argsort(-np.abs(values))
        linear = weights[2:] if has_linear else None
        network = Network(
            vectors.T[order],
            values[order] / np.sqrt(d) + weights[1] / np.sqrt(d),
            "he2",
            linear,
            weights[0],
        )
        self.network_ = scales.restore(network)
        self.components_ = network.rows[values[order] != 0]

    def _estimate(
        self, X: np.ndarray, y: np.ndarray, free: "_FreeTerms", denoising: MatrixDenoising
    ) -> np.ndarray:
        for restart in range(_RESTARTS):
            step = (1 - self.damping) / 2**restart
            if found := _pass_messages(X, y, free, denoising, step, int(self.max_iter)):
                if not found.converged:
                    warnings.warn(
                        "GAMP-RIE has not converged. Raise max_iter.",
                        ConvergenceWarning,
                        stacklevel=4,
                    )
                self.n_iter_ = found.rounds
                self.diagnostics_ = {
                    "rounds": found.rounds,
                    "damping": 1 - step,
                    "converged": found.converged,
                }
                return found.matrix
        raise DivergenceError(
            "GAMP-RIE blew up at every damping. It needs inputs from N(0, I), and n well above d."
        )


class _FreeTerms:
    """Least squares on 1, (|x|^2 - d) / sqrt(2d) and, if the activation has a linear part, x."""

    def __init__(self, X: np.ndarray, linear: bool) -> None:
        n, d = X.shape
        radial = (np.einsum("nd,nd->n", X, X, dtype=float) - d) / np.sqrt(2 * d)
        self._columns = np.column_stack([np.ones(n), radial, X[:, : d * linear]])
        self._inverse = np.linalg.pinv(self._columns.T @ self._columns, rcond=1e-10, hermitian=True)
        self.samples_left = n - len(self._inverse)

    def fit(self, y: np.ndarray) -> np.ndarray:
        return self._inverse @ (y @ self._columns)

    def removed(self, y: np.ndarray) -> np.ndarray:
        return y - self._columns @ self.fit(y)


class _Estimate(NamedTuple):
    matrix: np.ndarray
    rounds: int
    converged: bool


def _pass_messages(
    X: np.ndarray,
    y: np.ndarray,
    free: _FreeTerms,
    denoising: MatrixDenoising,
    step: float,
    rounds: int,
) -> _Estimate | None:
    """The traceless B of y = x^T B x / sqrt(2d) + free terms + noise, or None if the loop blows up.

    The free terms are removed in every round. Removing them once would take part of the quadratic signal with them.
    """
    n, d = free.samples_left, X.shape[1]
    matrix, mean, onsager, residual = np.zeros((d, d)), np.zeros((d, d)), 0.0, free.removed(y)
    limit = 10 * (residual @ residual + n)
    for done in range(1, rounds + 1):
        residual = residual + step * (
            free.removed(y - _quadratic(X, matrix)) + (onsager - 1) * residual
        )
        mean += step * (matrix - mean)
        if not (squares := residual @ residual) < limit:
            return None
        t = 2 * n**2 / (d**2 * squares)
        # It is distributed as the true matrix plus Gaussian noise of the precision t.
        values, vectors = np.linalg.eigh(mean + np.sqrt(d / 2) / n * _moment(X, residual))
        shrunk = denoising.shrink(values - values.mean(), t, _SMOOTHING / np.sqrt(t * d))
        matrix = (vectors * (shrunk - shrunk.mean())) @ vectors.T
        # The denoiser's divergence. Its large-d mean, d^2 t u(t) / 2, does as well at large n but cycles at small n.
        run, rise = np.subtract.outer(values, values), np.subtract.outer(shrunk, shrunk)
        onsager = np.sum(rise * run / (run**2 + 1e-12 / t)) / (2 * n)
        if np.sum((matrix - mean) ** 2) < _TOLERANCE * d * (denoising.error(t) + _ROUNDING):
            return _Estimate(matrix, done, True)
    return _Estimate(matrix, rounds, False)


def _quadratic(X: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    single = (matrix / np.sqrt(2 * len(matrix))).astype(np.float32)
    return np.concatenate([np.einsum("nd,nd->n", x @ single, x) for x in _blocks(X)], dtype=float)


def _moment(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sum_mu weights_mu x_mu x_mu^T."""
    terms = (
        (x.T * part) @ x
        for x, part in zip(_blocks(X), _blocks(weights.astype(np.float32)), strict=True)
    )
    return sum(terms, np.zeros((X.shape[1],) * 2))


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    return np.split(array, range(BLOCK, len(array), BLOCK))
