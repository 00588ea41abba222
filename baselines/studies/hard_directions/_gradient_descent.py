"""Full-batch gradient descent on the first layer, as in Montanari and Wang (arXiv:2602.01434)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from baselines.base import Baseline, unit_scales
from baselines.gradient import descend
from baselines.moments import matched_scales, optimal_directions
from bayes_fl.model import Activation, ActivationLike, Network, get_activation
from bayes_fl.numerics import unit_rows
from bayes_fl.studies.hard_directions import DescentSettings, Huber, huber_loss, huber_threshold
from bayes_fl.studies.links import LinkLike, get_link
from bayes_fl.utils import choice, flag, positive, whole

_SNAPSHOTS = 160  # of which the earliest fall on the same steps
_HESSIANS = 24
_JITTER = 0.1  # keeps units that share a spectral direction apart


@dataclass(repr=False, eq=False)
class GradientDescent(Baseline):
    """f(x) = mean_j activation(w_j . x), with only the w_j trained.

    There is no momentum, projection or decay.

    Args:
        width: The number of hidden units.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        steps: Each on all samples.
        random_state: Seeds all that is random in a fit.
        loss: `huber`, which is r^2 / 2 up to `huber` and linear beyond, or `square` for r^2 / 2.
        learning_rate: It is multiplied by the width, so that a unit moves alike at any width.
        init: `random`, or `spectral` for the optimal spectral directions of `link` with
            `noise_var`.
        init_norm: The norm of each row at the start.
        eigenpairs: How many of the Hessian's lowest eigenpairs to find at about 24 of the steps.
        standardize: Train on X and y scaled to unit size.

    Attributes:
        history_: Arrays `epoch`, the steps from 0, and `train_loss`.
        snapshots_: (step, network) at about 120 steps, closer at first.
        hessians_: (step, eigenvalues, eigenvectors of shape (eigenpairs, width, d)).

    `fit` raises `DivergenceError` if the loss overflows.
    """

    history_is_squared_error = False

    width: int = 1
    _: KW_ONLY
    activation: ActivationLike = DescentSettings.activation
    loss: str = DescentSettings.loss
    huber: float = DescentSettings.huber
    learning_rate: float = DescentSettings.learning_rate
    steps: int = 1000
    init: str = "random"
    init_norm: float = DescentSettings.init_norm
    link: LinkLike = "phase-retrieval"
    noise_var: float = 0.0
    eigenpairs: int = 0
    standardize: bool = False
    random_state: int | None = 0

    def check_settings(self) -> tuple[Activation, float, str]:
        whole("width", self.width)
        whole("steps", self.steps)
        whole("eigenpairs", self.eigenpairs, 0)
        positive("learning_rate", self.learning_rate)
        positive("init_norm", self.init_norm)
        positive("noise_var", self.noise_var, or_zero=True)
        get_link(self.link)
        flag("standardize", self.standardize)
        init = choice("init", self.init, ("random", "spectral"))
        return get_activation(self.activation), huber_threshold(self.loss, self.huber), init

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        activation, huber, init = self.check_settings()
        width = int(self.width)
        steps = int(self.steps)
        scales = unit_scales(X, y, self.standardize)
        rows = unit_rows(rng.standard_normal((width, X.shape[1])))
        if init == "spectral":
            rows = self._spectral_rows(X, y, random_rows=rows)

        def network(rows: np.ndarray) -> Network:
            return Network(rows, np.full(width, 1 / width), activation)

        X, y = scales.apply(X, y)
        stops = [0, *np.unique(np.geomspace(1, steps, _SNAPSHOTS).round().astype(int)).tolist()]
        loss: Any = Huber(np.float32(huber)) if np.isfinite(huber) else None
        start = network(self.init_norm * rows)
        path, losses = descend(X, y, start, self.learning_rate * width, stops, loss=loss)
        networks = [network(rows) for rows in path]

        last_loss = huber_loss(networks[-1].predict(X) - y, huber)[0].mean()
        self.history_ = {
            "epoch": np.arange(steps + 1),
            "train_loss": np.append(losses, last_loss) * scales.labels**2,
        }
        self.snapshots_ = list(zip(stops, map(scales.restore, networks), strict=True))
        chosen = np.linspace(0, len(stops) - 1, _HESSIANS if self.eigenpairs else 0).astype(int)
        self.hessians_ = [
            (stops[index], *lowest_eigenpairs(networks[index], X, y, huber, int(self.eigenpairs)))
            for index in np.unique(chosen)
        ]
        self.network_ = self.snapshots_[-1][1]
        self.huber_ = huber * scales.labels
        self.components_ = unit_rows(path[-1])

    def _spectral_rows(self, X: np.ndarray, y: np.ndarray, random_rows: np.ndarray) -> np.ndarray:
        """Return the spectral directions and their negatives, repeated to fill the width."""
        if self.standardize:
            X, y = matched_scales(X, y, self.link, self.noise_var).apply(X, y)
        found, _ = optimal_directions(X, y, self.link, self.noise_var)
        rows = np.resize(np.vstack([found, -found]), random_rows.shape)
        is_repeat = np.arange(len(rows))[:, None] >= 2 * len(found)
        return unit_rows(rows + _JITTER * is_repeat * random_rows)


def lowest_eigenpairs(
    network: Network, X: np.ndarray, y: np.ndarray, huber: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest eigenvalues of the loss's Hessian in the rows, and their eigenvectors.

    The latter have the shape (count, units, d). Lanczos finds them without forming the Hessian.
    """
    shape = network.rows.shape
    size = network.rows.size
    z = network.rows @ X.T
    residual = network.readouts @ network.activation(z) + network.intercept - y
    _, first, second = huber_loss(residual, huber)
    slopes = network.readouts[:, None] * network.activation.derivative(z)
    bends = network.readouts[:, None] * network.activation.derivative(z, 2)

    def product(vector: np.ndarray) -> np.ndarray:
        change = vector.reshape(shape).astype(X.dtype) @ X.T
        force = slopes * second * np.sum(slopes * change, axis=0) + first * bends * change
        return (force.astype(X.dtype) @ X).ravel().astype(float) / len(y)

    # The Hessian is 0 for a kinked activation, if every residual is past the threshold.
    if not product(np.ones(size)).any():
        values = np.zeros(min(count, size))
        vectors = np.eye(size, values.size)
    elif count >= size - 1:  # too small for Lanczos
        values, vectors = np.linalg.eigh([product(column) for column in np.eye(size)])
    else:
        hessian = LinearOperator((size, size), product, dtype=float)
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(hessian, count, which="SA", v0=start, tol=1e-3)
    order = np.argsort(values)[:count]
    return values[order], vectors.T[order].reshape(-1, *shape)
