"""The search for features, by candidates: spare units that each sample one more feature in the residual.

Their readout is just too weak for them to freeze on noise, so they keep moving until a real feature catches
them. They do not see each other, so any number can search at once.

The part of the linear term that the known features leave is a weighted sum of the other features' rows. It therefore
*leads* the search: a feature with a share rho^2 of it has the cosine rho with it, which the candidates' prior includes.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.mcmc import Target, Walker
from bayes_fl.model import Activation, hidden_layer
from bayes_fl.numerics import Blocks, matmul, sum_over_blocks, unit_rows
from bayes_fl.search._evidence import Kernel
from bayes_fl.search._network_chain import DRAWS, TUNING

CANDIDATES = 32  # in one chain
_BELOW_FREEZING = 0.8  # their signal-to-noise ratio, as a share of that at which they would freeze
_LONGEST_LEAD = (
    0.4  # the largest rho; once all features are known, the linear term that is left is noise
)


class Proposals(NamedTuple):
    """For each candidate, over the later half of a search."""

    directions: np.ndarray  # its mean row, at unit norm
    persistence: np.ndarray  # the squared norm of that mean
    excess: (
        np.ndarray
    )  # its mean fit above that of a candidate on noise, in standard deviations of one draw's


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _SearchTarget(Target):
    """A record is the position and each candidate's gain in log likelihood."""

    activation: Activation = field(metadata={"static": True})
    residual: Blocks  # at unit variance
    readouts: Any  # (candidate, 1)
    to_rows: Any
    pulls: Any  # (candidate, d): the prior of a direction is proportional to exp(pull . direction)

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        (gains, force), d, to_rows = self._gains(position), position.shape[1], self.to_rows
        lean, pull = jax.value_and_grad(self._lean)(position)
        return gains.sum() + lean - d * jnp.sum(
            (to_rows * position) ** 2
        ) / 2, force + pull - d * to_rows**2 * position

    def record(self, position: Array) -> tuple[Array, Array]:
        return position, self._gains(position)[0]

    def _lean(self, position: Array) -> Array:
        return jnp.sum(self.pulls * position / jnp.linalg.norm(position, axis=1, keepdims=True))

    def _gains(self, position: Array) -> tuple[Array, Array]:
        norms = jnp.linalg.norm(position, axis=1, keepdims=True)
        rows = position / norms

        def term(x: Array, y: Array, counted: Array) -> tuple[Array, Array]:
            hidden, derivative = hidden_layer(self.activation, rows, x)
            weight, y = self.readouts * counted[None], y[None]
            output = weight * (hidden - np.float32(self.activation.hermite[0]))
            return jnp.sum(output * (y - output / 2), axis=1), matmul(
                weight * derivative * (y - output), x.T
            )

        gains, force = sum_over_blocks(
            term, (jnp.zeros(len(rows), rows.dtype), jnp.zeros_like(rows)), self.residual
        )
        return gains, (force - rows * jnp.sum(force * rows, axis=1, keepdims=True)) / norms


class Candidates:
    def __init__(self, activation: Activation, n: int, d: int, rng: np.random.Generator) -> None:
        self._activation, self._rng = activation, rng
        self._walker, kernel = (
            Walker("mclmc", TUNING, rng, (0.7, TUNING.step_size)),
            Kernel(activation),
        )
        snr = _BELOW_FREEZING * kernel.freezing
        # Only an odd activation can make a negative readout by turning its row round.
        signs = np.resize([1] if activation.is_odd else [1, -1], (CANDIDATES, 1))
        self._readouts, self._to_rows = (
            signs * np.sqrt(snr * d / n),
            (d + d * snr * kernel.curvature) ** -0.5,
        )
        self._spread = np.sqrt(d * snr * kernel.power)
        self._position = np.zeros((CANDIDATES, d))
        self.restart(np.ones(CANDIDATES, bool))

    @property
    def gradients(self) -> int:
        return self._walker.gradients

    def restart(self, chosen: np.ndarray) -> None:
        self._position[chosen] = (
            unit_rows(self._rng.standard_normal(self._position[chosen].shape)) / self._to_rows
        )

    def search(self, residual: Blocks, lead: np.ndarray, draws: int) -> Proposals:
        """`lead` is the expected direction of a feature, for each unit of its readout."""
        means = self._readouts * lead
        means *= _LONGEST_LEAD / np.maximum(
            np.linalg.norm(means, axis=1, keepdims=True), _LONGEST_LEAD
        )
        pulls = lead.size * means / (1 - np.sum(means**2, axis=1, keepdims=True))
        arrays = (np.asarray(x, np.float32) for x in (self._readouts, self._to_rows, pulls))
        target = _SearchTarget(self._activation, residual, *arrays)
        rows, gains = [], []
        for _ in range(0, draws, DRAWS):
            positions, fits = (
                part.astype(float) for part in self._walker.walk_from(self._position, target, DRAWS)
            )
            self._position = positions[-1]
            rows += list(unit_rows(positions))
            gains += list(fits)
        mean, gain = (np.mean(values[len(values) // 2 :], axis=0) for values in (rows, gains))
        return Proposals(
            unit_rows(mean), np.sum(mean**2, axis=1), gain / self._spread - self._spread / 2
        )
