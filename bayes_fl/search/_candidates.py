"""The search for features by *candidates*: spare units that each sample one more in the residual.

Their readout is just too weak for them to freeze on noise, so they keep moving until a real feature
catches them. They do not see each other, so any number can search at once. Their prior leans
towards the lead, which `expected_rows` describes.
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
from bayes_fl.search._evidence import UnitEvidence, expected_rows
from bayes_fl.search._network_chain import DRAWS, TUNING

CANDIDATES = 32  # in one chain
_BELOW_FREEZING = 0.8  # their signal-to-noise ratio, as a share of that at which they would freeze


class Proposals(NamedTuple):
    """What each candidate did over the later half of a search.

    Attributes:
        directions: Its mean row, at unit norm.
        persistence: The squared norm of that mean.
        excess: Its mean fit above that of a candidate on noise, in one draw's standard deviations.
    """

    directions: np.ndarray
    persistence: np.ndarray
    excess: np.ndarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class _SearchTarget(Target):
    """A position has a row for each candidate. A record adds each one's gain in log likelihood.

    Attributes:
        residual: What is left of the labels, at unit variance.
        readouts: With the shape (candidate, 1).
        scale: A position times this has the prior N(0, I/d).
        pulls: The prior of a candidate's direction is also proportional to exp(pull . direction).
    """

    activation: Activation = field(metadata={"static": True})
    residual: Blocks
    readouts: Any
    scale: Any
    pulls: Any

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        gains, force = self._gains(position)
        log_prior, prior_force = jax.value_and_grad(self._log_prior)(position)
        return gains.sum() + log_prior, force + prior_force

    def record(self, position: Array) -> tuple[Array, Array]:
        gains, _ = self._gains(position)
        return position, gains

    def _log_prior(self, position: Array) -> Array:
        directions = position / jnp.linalg.norm(position, axis=1, keepdims=True)
        squares = position.shape[1] * jnp.sum((self.scale * position) ** 2)
        return jnp.sum(self.pulls * directions) - squares / 2

    def _gains(self, position: Array) -> tuple[Array, Array]:
        """Return each candidate's gain, and its gradient. Only a row's direction counts."""
        norms = jnp.linalg.norm(position, axis=1, keepdims=True)
        rows = position / norms

        def term(x: Array, y: Array, counted: Array) -> tuple[Array, Array]:
            hidden, slope = hidden_layer(self.activation, rows, x)
            weight = self.readouts * counted[None]
            output = weight * (hidden - np.float32(self.activation.hermite[0]))
            gains = jnp.sum(output * (y[None] - output / 2), axis=1)
            return gains, matmul(weight * slope * (y[None] - output), x.T)

        zero = jnp.zeros(len(rows), rows.dtype), jnp.zeros_like(rows)
        gains, force = sum_over_blocks(term, zero, self.residual)
        radial = rows * jnp.sum(force * rows, axis=1, keepdims=True)
        return gains, (force - radial) / norms


class Candidates:
    """One chain's candidates, which keep their places from one search to the next."""

    def __init__(self, activation: Activation, n: int, d: int, rng: np.random.Generator) -> None:
        self._activation = activation
        self._rng = rng
        self._walker = Walker("mclmc", TUNING, rng, steps=(0.7, TUNING.step_size))
        unit = UnitEvidence(activation)
        snr = _BELOW_FREEZING * unit.freezing
        # Only an odd activation can make a negative readout by turning its row round.
        signs = np.resize([1] if activation.is_odd else [1, -1], (CANDIDATES, 1))
        self._readouts = signs * np.sqrt(snr * d / n)
        self._scale = (d + d * snr * unit.curvature) ** -0.5
        self._gain_sd = np.sqrt(d * snr * unit.power)
        self._position = np.zeros((CANDIDATES, d))
        self.restart(np.ones(CANDIDATES, bool))

    @property
    def gradients(self) -> int:
        return self._walker.gradients

    def restart(self, chosen: np.ndarray) -> None:
        """Send the `chosen` candidates to random places."""
        rows = self._rng.standard_normal(self._position[chosen].shape)
        self._position[chosen] = unit_rows(rows) / self._scale

    def search(self, residual: Blocks, lead: np.ndarray, draws: int) -> Proposals:
        """Return where each candidate stayed during so many draws."""
        means = expected_rows(self._readouts, lead)
        pulls = lead.size * means / (1 - np.sum(means**2, axis=1, keepdims=True))
        target = _SearchTarget(
            activation=self._activation,
            residual=residual,
            readouts=np.float32(self._readouts),
            scale=np.float32(self._scale),
            pulls=np.float32(pulls),
        )
        rows: list[np.ndarray] = []
        gains: list[np.ndarray] = []
        for _ in range(0, draws, DRAWS):
            positions, fits = self._walker.walk_from(self._position, target, DRAWS)
            self._position = positions[-1].astype(float)
            rows.extend(unit_rows(positions.astype(float)))
            gains.extend(fits.astype(float))
        later = slice(len(rows) // 2, None)
        mean_rows = np.mean(rows[later], axis=0)
        return Proposals(
            directions=unit_rows(mean_rows),
            persistence=np.sum(mean_rows**2, axis=1),
            excess=np.mean(gains[later], axis=0) / self._gain_sd - self._gain_sd / 2,
        )
