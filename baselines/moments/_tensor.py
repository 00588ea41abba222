"""The third-order spectral method."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from baselines.base import Baseline, Scales, input_scale, refit
from baselines.moments._third_moment import contract, power_iteration, unfolding_gram
from bayes_fl.model import Activation, ActivationLike, Network, get_activation
from bayes_fl.numerics import unit_rows
from bayes_fl.utils import positive, whole

_SUBSPACE = 12  # singular vectors that a round starts from
_ITERATIONS = 25
_SHUFFLES = 3
_SAME = 0.5  # directions with a larger absolute cosine are one feature


@dataclass(repr=False, eq=False)
class Tensor(Baseline):
    """Directions from the third moment mean(r x x x) of the residual r, by deflation.

    Each round takes the top singular vectors of the moment's unfolding, refines them by power iteration,
    keeps those that stand above the noise, and refits the readouts and a linear term. The noise level is
    what the same search finds with the residuals shuffled. It stops when a round keeps nothing.
    Memory grows as n d + d^2.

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
        scales = Scales(input_scale(X), float(y.std()) or 1.0, float(y.mean()))
        X, y = (X / scales.inputs).astype(np.float32), (y - scales.centre) / scales.labels
        activation, (n, d) = get_activation(self.activation), X.shape
        limit = int(self.max_components or 4 * d)
        directions = np.empty((0, d))
        network, residual = _deflate(X, y, directions, activation)

        shuffled = (
            _deflate(X, rng.permutation(residual), directions, activation)[1]
            for _ in range(_SHUFFLES)
        )
        # Where d is small the largest score varies more between shuffles than the margin allows for.
        found = max(_search(X, noise, rng)[1].max() for noise in shuffled)
        self.threshold_ = float(max(self.margin * found, found + 2 * np.sqrt(6 / n)))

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
    network = refit(X, y, directions, activation)
    return network, (y - network.predict(X)).astype(np.float32)


def _search(
    X: np.ndarray, residual: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Candidate directions, best first, and their scores for the residual at unit variance."""
    residual = residual / (residual.std() or np.float32(1))
    top = np.linalg.eigh(unfolding_gram(X, residual))[1][:, -_SUBSPACE:].T
    # Features of similar strength mix in the singular vectors, so also start from mixtures.
    starts = np.vstack([top, unit_rows(rng.standard_normal((2 * len(top), len(top))) @ top)])
    directions, scores = power_iteration(X, residual, starts, _ITERATIONS)
    order = np.argsort(-scores)
    return directions[order], scores[order]


def _polish(
    X: np.ndarray, y: np.ndarray, directions: np.ndarray, activation: Activation
) -> tuple[np.ndarray, Network, np.ndarray]:
    """Power steps for each direction with all the others deflated, since they were its noise."""
    network, residual = _deflate(X, y, directions, activation)
    for _ in range(8):
        # The unit's own term in T is sqrt(6) v c_3 u u u. Where a direction has two units, they have opposite signs.
        readouts = network.readouts.reshape(-1, len(directions))
        own = np.sqrt(6) * activation.hermite[3] * (readouts[0] - readouts[1:].sum(axis=0))
        vectors = contract(X, residual, directions)[1]
        moved = unit_rows(np.abs(own)[:, None] * directions + np.sign(own)[:, None] * vectors / 2)
        trial = _deflate(X, y, moved, activation)
        if not own.all() or trial[1].var() >= residual.var():
            break
        directions, (network, residual) = moved, trial
    return directions, network, residual
