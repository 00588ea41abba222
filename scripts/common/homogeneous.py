"""The student of Ren, Nichani, Wu and Lee (arXiv:2504.19983), as a user's online estimator."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl import Network
from bayes_fl.model import get_activation
from bayes_fl.numerics import unit_rows

_STEP = 64  # samples


@dataclass
class Homogeneous:
    """f(x) = sum_j |w_j|^2 He4(x . w_j / |w_j|) / sqrt(24), by plain SGD from small weights."""

    width: int = 64
    learning_rate: float = 1e-3
    start: float = 1e-5  # each unit's squared norm
    random_state: int = 0
    batch_size = 64 * _STEP  # of one call

    def partial_fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        if not hasattr(self, "weights_"):
            directions = unit_rows(
                np.random.default_rng(self.random_state).standard_normal((self.width, X.shape[1]))
            )
            self.weights_ = (np.sqrt(self.start) * directions).astype("float32")
            self.steps_, self.flops_ = 0, 0.0
        steps = len(y) // _STEP
        batches = (
            X[: steps * _STEP].reshape(steps, _STEP, -1),
            y[: steps * _STEP].astype("float32").reshape(steps, _STEP),
        )
        self.weights_ = np.asarray(_descend(self.weights_, batches, self.learning_rate))
        self.steps_ += steps
        self.flops_ += 4.0 * X.size * self.width
        return self

    @property
    def network_(self) -> Network:
        weights = np.asarray(self.weights_, float)
        return Network(unit_rows(weights), np.sum(weights**2, axis=1), get_activation("he4"))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.network_.predict(X)


@jax.jit
def _descend(weights: Array, batches: tuple[Array, Array], rate: float) -> Array:
    def loss(weights: Array, X: Array, y: Array) -> Array:
        sizes = jnp.sum(weights**2, axis=1)
        squares = (X @ (weights * jax.lax.rsqrt(sizes)[:, None]).T) ** 2
        return jnp.mean((y - (squares**2 - 6 * squares + 3) @ sizes / 24**0.5) ** 2) / 2

    def step(weights: Array, batch: tuple[Array, Array]) -> tuple[Array, None]:
        return weights - rate * jax.grad(loss)(weights, *batch), None

    return jax.lax.scan(step, weights, batches)[0]
