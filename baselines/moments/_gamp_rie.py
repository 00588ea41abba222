"""Message passing on the second moment, with a rotation-invariant estimator as its denoiser.

After Maillard, Troiani, Martin, Krzakala and Zdeborova (arXiv:2408.03733) and, for activations that
are not quadratic, Barbier, Camilli, Nguyen, Pastore and Skerk (arXiv:2501.18530).
"""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from baselines.base import Baseline, DivergenceError, Scales, input_scale
from bayes_fl.model import ActivationLike, Network, canonical_readout, get_activation
from bayes_fl.numerics import MatrixDenoising, matrix_denoising, row_blocks
from bayes_fl.utils import InputError, positive, whole

# A share of the spacing of the noise's eigenvalues. With none, the loop can cycle at a band's edge.
_SMOOTHING = 0.3
_TOLERANCE = 1e-4  # of a round's squared change, relative to the squared error
_ROUNDING = 1e-7  # the least error that products in float32 can resolve
_RESTARTS = 4


@dataclass(repr=False, eq=False)
class GAMPRIE(Baseline):
    """The best quadratic polynomial, which aims at the theory's universal error.

    Degree 2 of a network is one d x d matrix, sum_i v_i w_i w_i^T. The method estimates it as a
    whole, knowing only how its eigenvalues are distributed, and takes higher degrees as noise. A
    round costs two n x d x d products, and memory grows as n d + d^2. `components_` are the
    estimate's eigenvectors, by decreasing size of their eigenvalues. If c_2 = 0, only the linear
    fit is left.

    Args:
        readouts: The teacher's, in the labels' units and in any order. By default it assumes d
            readouts of equal size and alternating sign, which explain all of the labels' nonlinear
            variance.
        damping: The share of the previous round that is kept. If the loop blows up, it starts
            again with more.
        max_iter: The most rounds. `n_iter_` has the number made.
        activation: A built-in name, a `package.module:function` path or a JAX function.
    """

    readouts: Sequence[float] | np.ndarray | None = None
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
        is_law = isinstance(self.readouts, str)
        values = () if is_law else canonical_readout("readouts", self.readouts, 0)
        if not any(values):
            raise InputError(
                f"readouts must be a list of numbers that are not all 0, not {self.readouts!r}."
            )
        return np.array(values)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        d = X.shape[1]
        scales = Scales(input_scale(X))
        X = np.divide(X, scales.inputs, dtype=np.float32)
        c = get_activation(self.activation).hermite
        has_linear, has_quadratic = np.abs(c[1:3]) > 1e-5 * np.linalg.norm(c[1:])
        free = _FreeTerms(X, has_linear)
        residual = free.removed(y)

        matrix = np.zeros((d, d))
        self.n_iter_ = 1
        if has_quadratic and d > 1 and free.samples_left > 0 and residual.std() > 1e-6 * y.std():
            readouts = self.check_settings()
            if readouts is None:
                variance = residual @ residual / free.samples_left
                readouts = np.resize([1.0, -1.0], d) * np.sqrt(variance / np.sum(c[2:] ** 2) / d)
            norm = np.linalg.norm(readouts)
            denoising = matrix_denoising(np.sort(readouts) / norm, d)
            matrix = c[2] * norm * self._estimate(X, y / (c[2] * norm), free, denoising)

        intercept, radial, *linear = free.fit(y - _quadratic(X, matrix))
        values, vectors = np.linalg.eigh(matrix)
        order = np.argsort(-np.abs(values))
        readouts = (values[order] + radial) / np.sqrt(d)
        network = Network(vectors.T[order], readouts, "he2", linear or None, intercept)
        self.network_ = scales.restore(network)
        self.components_ = network.rows[values[order] != 0]

    def _estimate(
        self, X: np.ndarray, y: np.ndarray, free: "_FreeTerms", denoising: MatrixDenoising
    ) -> np.ndarray:
        """Return the matrix from the first damping at which the loop does not blow up."""
        for restart in range(_RESTARTS):
            step = (1 - self.damping) / 2**restart
            found = _pass_messages(X, y, free, denoising, step, int(self.max_iter))
            if found:
                break
        else:
            raise DivergenceError(
                "GAMP-RIE blew up at every damping. "
                "It needs inputs from N(0, I), and n well above d."
            )
        if not found.converged:
            message = "GAMP-RIE has not converged. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        self.n_iter_ = found.rounds
        self.diagnostics_ = {
            "rounds": found.rounds,
            "damping": 1 - step,
            "converged": found.converged,
        }
        return found.matrix


class _FreeTerms:
    """Least squares on 1, (|x|^2 - d) / sqrt(2d) and, if the activation has a linear part, x."""

    def __init__(self, X: np.ndarray, has_linear: bool) -> None:
        n, d = X.shape
        radial = (np.einsum("nd,nd->n", X, X, dtype=float) - d) / np.sqrt(2 * d)
        self._columns = np.column_stack([np.ones(n), radial, X if has_linear else X[:, :0]])
        self._inverse = np.linalg.pinv(self._columns.T @ self._columns, rcond=1e-10, hermitian=True)
        self.samples_left = n - len(self._inverse)

    def fit(self, y: np.ndarray) -> np.ndarray:
        """Return the weights of the terms."""
        return self._inverse @ (y @ self._columns)

    def removed(self, y: np.ndarray) -> np.ndarray:
        """Return y less its fit."""
        return y - self._columns @ self.fit(y)


class _MatrixEstimate(NamedTuple):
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
) -> _MatrixEstimate | None:
    """Return the traceless B of y = x^T B x / sqrt(2d) + free terms + noise, or None on a blow-up.

    The free terms are removed in every round. Removing them once would take part of the quadratic
    signal with them.
    """
    n = free.samples_left
    d = X.shape[1]
    matrix = np.zeros((d, d))
    damped = np.zeros((d, d))
    onsager = 0.0
    residual = free.removed(y)
    limit = 10 * (residual @ residual + n)
    for done in range(1, rounds + 1):
        misfit = free.removed(y - _quadratic(X, matrix))
        residual = residual + step * (misfit + (onsager - 1) * residual)
        damped += step * (matrix - damped)
        squares = residual @ residual
        if not squares < limit:
            return None

        # This is distributed as the true matrix plus Gaussian noise of the precision t.
        observed = damped + np.sqrt(d / 2) / n * _moment(X, residual)
        t = 2 * n**2 / (d**2 * squares)
        values, vectors = np.linalg.eigh(observed)
        shrunk = denoising.shrink(values - values.mean(), t, _SMOOTHING / np.sqrt(t * d))
        matrix = (vectors * (shrunk - shrunk.mean())) @ vectors.T

        # The denoiser's divergence. Its mean at large d, d^2 t u(t) / 2, does as well at large n
        # but cycles at small n.
        run = np.subtract.outer(values, values)
        rise = np.subtract.outer(shrunk, shrunk)
        onsager = np.sum(rise * run / (run**2 + 1e-12 / t)) / (2 * n)
        if np.sum((matrix - damped) ** 2) < _TOLERANCE * d * (denoising.error(t) + _ROUNDING):
            return _MatrixEstimate(matrix, done, converged=True)
    return _MatrixEstimate(matrix, rounds, converged=False)


def _quadratic(X: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return x^T matrix x / sqrt(2d) for each sample."""
    scaled = (matrix / np.sqrt(2 * len(matrix))).astype(np.float32)
    values = [np.einsum("nd,nd->n", x @ scaled, x) for x in row_blocks(X)]
    return np.concatenate(values, dtype=float)


def _moment(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sum over samples of weight x x^T."""
    d = X.shape[1]
    blocks = zip(row_blocks(X), row_blocks(weights, np.float32), strict=True)
    return sum(((x.T * part) @ x for x, part in blocks), np.zeros((d, d)))
