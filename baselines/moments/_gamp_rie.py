"""Message passing on the second moment, with a rotation-invariant estimator as its denoiser.

After Maillard, Troiani, Martin, Krzakala and Zdeborova (arXiv:2408.03733) and, for activations that
are not quadratic, Barbier, Camilli, Nguyen, Pastore and Skerk (arXiv:2501.18530). For attention it
follows Boncoraglio, Troiani, Erba and Zdeborova (arXiv:2506.01582).
"""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from baselines.base import Baseline, DivergenceError, Scales, input_scale
from baselines.moments._sensing import AttentionSensing, QuadraticSensing, Sensing
from bayes_fl.model import (
    PERCEPTRON,
    ActivationLike,
    Attention,
    BoundArchitecture,
    Network,
    canonical_readout,
    get_activation,
)
from bayes_fl.numerics import MatrixDenoising, matrix_denoising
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
        architecture: `perceptron`, or `attention` for that teacher's sequences and labels. All of
            attention is such a matrix, so the method then aims at the optimum. Its `rank_` is the
            number of eigenvalues that have left the noise's bulk.
    """

    readouts: Sequence[float] | np.ndarray | None = None
    _: KW_ONLY
    activation: ActivationLike = "tanh2"
    architecture: str = PERCEPTRON
    damping: float = 0.7
    max_iter: int = 1000

    told_settings = ("activation", "readouts", "architecture")

    def check_settings(self) -> np.ndarray | None:
        get_activation(self.activation)
        if self.architecture not in (PERCEPTRON, Attention.name):
            raise InputError(
                "GAMP-RIE takes the architecture 'perceptron' or 'attention', "
                f"not {self.architecture!r}."
            )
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.architecture == Attention.name:
            tags.input_tags.three_d_array = tags.target_tags.multi_output = True
        return tags

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        if self.architecture == Attention.name:
            return self._fit_attention(X, y)
        d = X.shape[1]
        scales = Scales(input_scale(X))
        c = get_activation(self.activation).hermite
        has_linear, has_quadratic = np.abs(c[1:3]) > 1e-5 * np.linalg.norm(c[1:])
        sensing = QuadraticSensing(np.divide(X, scales.inputs, dtype=np.float32), has_linear)
        matrix = self._matrix(sensing, y, c[2] * has_quadratic, np.sum(c[2:] ** 2))

        intercept, radial, *linear = sensing.free.fit(y - sensing.measured(matrix))
        values, rows = _by_size(matrix)
        network = Network(rows, (values + radial) / np.sqrt(d), "he2", linear or None, intercept)
        self.network_ = scales.restore(network)
        self.components_ = rows[values != 0]

    def _fit_attention(self, X: np.ndarray, y: np.ndarray) -> None:
        d = X.shape[-1]
        attention = Attention(d, k=d, tokens=max(2, X.shape[1]))
        if (X.shape[1:], y.shape[1:]) != (attention.input_shape, attention.output_shape):
            raise InputError(
                "Attention needs X of shape (samples, T, d) with T >= 2, and (T^2 + T - 2) / 2 "
                f"labels for each sample. X has {X.shape}, and y {y.shape}."
            )
        sensing = AttentionSensing(X, attention)
        labels = y.ravel()
        matrix = self._matrix(sensing, labels, gain=1.0, power=1.0)
        (mean,) = sensing.free.fit(labels - sensing.measured(matrix))
        values, rows = _by_size(matrix + mean * np.eye(d))
        self.network_ = BoundArchitecture(attention, {"rows": rows, "readouts": values / d**0.5})
        self.components_ = rows
        self.rank_ = int(np.sum(np.abs(self._observed_ + mean) > self._edge_))

    def _matrix(self, sensing: Sensing, y: np.ndarray, gain: float, power: float) -> np.ndarray:
        """Return the traceless matrix that y measures, or 0 if nothing shows of one.

        For readouts of unit norm, y has that matrix times `gain`, and the nonlinear `power`.
        """
        d = sensing.d
        free = sensing.free
        residual = free.removed(y)
        self.n_iter_ = 1
        self._observed_ = np.zeros(d)  # the centred eigenvalues of the matrix with its noise
        self._edge_ = np.inf  # where those of that noise alone end
        if not (gain and d > 1 and free.samples_left > 0 and residual.std() > 1e-6 * y.std()):
            return np.zeros((d, d))
        readouts = self.check_settings()
        if readouts is None:
            variance = residual @ residual / free.samples_left
            readouts = np.resize([1.0, -1.0], d) * np.sqrt(variance / power / d)
        norm = np.linalg.norm(readouts)
        unit = gain * norm
        found = self._estimate(sensing, y / unit, matrix_denoising(np.sort(readouts) / norm, d))
        self._observed_ = unit * found.observed
        self._edge_ = 2 * abs(unit) / np.sqrt(found.snr)
        return unit * found.matrix

    def _estimate(
        self, sensing: Sensing, y: np.ndarray, denoising: MatrixDenoising
    ) -> "_MatrixEstimate":
        """Return the estimate from the first damping at which the loop does not blow up."""
        for restart in range(_RESTARTS):
            step = (1 - self.damping) / 2**restart
            found = _pass_messages(sensing, y, denoising, step, int(self.max_iter))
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
        return found


def _by_size(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues by decreasing size, and their eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix)
    order = np.argsort(-np.abs(values))
    return values[order], vectors.T[order]


class _MatrixEstimate(NamedTuple):
    matrix: np.ndarray
    observed: np.ndarray  # the centred eigenvalues that were denoised
    snr: float
    rounds: int
    converged: bool


def _pass_messages(
    sensing: Sensing,
    y: np.ndarray,
    denoising: MatrixDenoising,
    step: float,
    rounds: int,
) -> _MatrixEstimate | None:
    """Return the traceless B of y = <Z, B> + free terms + noise, or None on a blow-up.

    The free terms are removed in every round. Removing them once would take part of the quadratic
    signal with them.
    """
    free = sensing.free
    n = free.samples_left
    d = sensing.d
    matrix = np.zeros((d, d))
    damped = np.zeros((d, d))
    onsager = 0.0
    residual = free.removed(y)
    limit = 10 * (residual @ residual + n)
    for done in range(1, rounds + 1):
        misfit = free.removed(y - sensing.measured(matrix))
        residual = residual + step * (misfit + (onsager - 1) * residual)
        damped += step * (matrix - damped)
        squares = residual @ residual
        if not squares < limit:
            return None

        # This is distributed as the true matrix plus Gaussian noise of the precision t.
        observed = damped + d / n * sensing.moment(residual)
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
            return _MatrixEstimate(matrix, values - values.mean(), t, done, converged=True)
    return _MatrixEstimate(matrix, values - values.mean(), t, rounds, converged=False)
