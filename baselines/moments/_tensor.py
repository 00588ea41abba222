"""The third-order spectral method.

It works by products with the tensor T = mean(r x x x), which is never stored. The residual r is
orthogonal to the linear functions of x, which cancels the trace terms of He_3.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from baselines.base import Baseline, Scales, input_scale, refit
from bayes_fl.model import Activation, ActivationLike, Network, get_activation
from bayes_fl.numerics import BLOCK, row_blocks, unit_rows
from bayes_fl.utils import positive, whole

_SUBSPACE = 12  # singular vectors that a round starts from
_ITERATIONS = 25
_SHUFFLES = 3
_SAME = 0.5  # directions with a larger absolute cosine are one feature
# Projections are cut off here, or a direction along one long input would outscore weak features.
_CUTOFF = 4.0


@dataclass(repr=False, eq=False)
class Tensor(Baseline):
    """Directions from the third moment mean(r x x x) of the residual r, by deflation.

    Each round takes the top singular vectors of the moment's unfolding, refines them by power
    iteration, keeps those that stand above the noise, and refits the readouts and a linear term.
    The noise level is what the same search finds with the residuals shuffled. It stops when a round
    keeps nothing. Memory grows as n d + d^2.

    Args:
        max_components: Stop at this many directions.
        margin: A direction must score this many times the noise level.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        random_state: Seeds all that is random in a fit.
    """

    max_components: int | None = None
    _: KW_ONLY
    margin: float = 1.1
    activation: ActivationLike = "tanh2"
    random_state: int | None = 0

    def check_settings(self) -> None:
        if self.max_components is not None:
            whole("max_components", self.max_components)
        positive("margin", self.margin)
        get_activation(self.activation)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        n, d = X.shape
        scales = Scales(input_scale(X), labels=float(y.std()) or 1.0, centre=float(y.mean()))
        X, y = scales.apply(X, y)
        X = np.asarray(X, np.float32)
        activation = get_activation(self.activation)
        limit = int(self.max_components or 4 * d)
        directions = np.empty((0, d))
        network, residual = _deflate(X, y, directions, activation)

        noise_level = 0.0
        for _ in range(_SHUFFLES):
            _, noise = _deflate(X, rng.permutation(residual), directions, activation)
            _, scores = _search(X, noise, rng)
            noise_level = max(noise_level, scores.max())
        # Where d is small the largest score varies more between shuffles than the margin allows.
        self.threshold_ = float(max(self.margin * noise_level, noise_level + 2 * np.sqrt(6 / n)))

        while len(directions) < limit and residual.std() > 1e-6:
            before = len(directions)
            for candidate, score in zip(*_search(X, residual, rng), strict=True):
                is_new = np.all(np.abs(directions @ candidate) < _SAME)
                if score > self.threshold_ and is_new and len(directions) < limit:
                    directions = np.vstack([directions, candidate])
            if len(directions) == before:
                break
            directions, network, residual = _polish(X, y, directions, activation)
        self.network_ = scales.restore(network)
        self.components_ = directions


def _deflate(
    X: np.ndarray, y: np.ndarray, directions: np.ndarray, activation: Activation
) -> tuple[Network, np.ndarray]:
    """Return the best network on these directions, and its residual."""
    network = refit(X, y, directions, activation)
    return network, (y - network.predict(X)).astype(np.float32)


def _search(
    X: np.ndarray, residual: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return directions, best first, and their scores for the residual at unit variance."""
    residual = residual / (residual.std() or np.float32(1))
    top = np.linalg.eigh(_unfolding_gram(X, residual)).eigenvectors[:, -_SUBSPACE:].T
    # Features of similar strength mix in the singular vectors, so also start from mixtures.
    mixtures = unit_rows(rng.standard_normal((2 * len(top), len(top))) @ top)
    directions = np.vstack([top, mixtures])
    for _ in range(_ITERATIONS):
        values, vectors = contract(X, residual, directions)
        # Half a step's worth of shift stops the plain power iteration's oscillation.
        shift = np.abs(values)[:, None] * directions / 2
        directions = unit_rows(np.sign(values)[:, None] * vectors + shift)
    scores = np.abs(contract(X, residual, directions)[0])
    order = np.argsort(-scores)
    return directions[order], scores[order]


def _polish(
    X: np.ndarray, y: np.ndarray, directions: np.ndarray, activation: Activation
) -> tuple[np.ndarray, Network, np.ndarray]:
    """Return the directions after more power steps, and their network and residual.

    Each steps with all the others deflated, since they were its noise.
    """
    network, residual = _deflate(X, y, directions, activation)
    for _ in range(8):
        # A unit's own term in T is sqrt(6) v c_3 u u u. Where a direction has two units, they have
        # opposite signs.
        readouts = network.readouts.reshape(-1, len(directions))
        own = np.sqrt(6) * activation.hermite[3] * (readouts[0] - readouts[1:].sum(axis=0))
        _, vectors = contract(X, residual, directions)
        moved = unit_rows(np.abs(own)[:, None] * directions + np.sign(own)[:, None] * vectors / 2)
        new_network, new_residual = _deflate(X, y, moved, activation)
        if not own.all() or new_residual.var() >= residual.var():
            break
        directions = moved
        network = new_network
        residual = new_residual
    return directions, network, residual


def contract(
    X: np.ndarray, residual: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return T(u, u, u) and T(u, u, .) for each row u of `directions`."""
    directions = directions.astype(X.dtype)
    values = np.zeros(len(directions))
    vectors = np.zeros(directions.shape)
    for x, r in zip(row_blocks(X), row_blocks(residual), strict=True):
        z = np.clip(directions @ x.T, -_CUTOFF, _CUTOFF)
        weighted = z * z * r
        values += np.vecdot(weighted, z)
        vectors += weighted @ x
    return values / len(X), vectors / len(X)


def _unfolding_gram(X: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return A A^T for the d x d^2 unfolding A of T.

    Each sample's product with itself is only noise, and is left out.
    """
    n, d = X.shape
    gram = _by_pairs(X, residual) if 2 * n < d * d else _by_slices(X, residual)
    own = X * (residual * np.vecdot(X, X))[:, None]
    return (gram - own.T @ own) / n**2


def _by_slices(X: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return n^2 A A^T from one d x d slice of T at a time, in n d^3 operations."""
    columns = np.ascontiguousarray(X.T)
    gram = np.zeros((len(columns), len(columns)))
    for j, column in enumerate(columns):
        fibres = np.zeros((len(columns) - j, len(columns)))  # T[j, j:, :]
        for first in range(0, len(X), 4 * BLOCK):
            part = slice(first, first + 4 * BLOCK)
            fibres += (columns[j:, part] * (column[part] * residual[part])) @ X[part]
        gram += 2 * fibres.T @ fibres - np.outer(fibres[0], fibres[0])
    return gram


def _by_pairs(X: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return n^2 A A^T as sum_ab r_a r_b (x_a . x_b)^2 x_a x_b^T, in 4 n^2 d operations."""
    weighted = X * residual[:, None]
    gram = np.zeros((X.shape[1], X.shape[1]))
    for first in range(0, len(X), 256):
        part = slice(first, first + 256)
        gram += weighted[part].T @ (np.square(X[part] @ X.T) @ weighted)
    return gram
