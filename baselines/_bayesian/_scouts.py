"""Scouts: spare units, each of which samples the posterior of one more feature in the residual.

Their readout is just too weak for them to freeze on noise, so they keep moving until a real feature catches
them. They do not see each other, so any number can search at once.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from baselines._bayesian._evidence import Kernel
from baselines._bayesian._langevin import DRAWS, wander
from bayes_fl.model._activations import Activation
from bayes_fl.model._blocks import Blocks, sum_over_blocks
from bayes_fl.model._expansion import unit_rows
from bayes_fl.model._gradient import hidden_layer, matmul

SCOUTS = 32  # in one chain
_WARMTH = 0.8  # their signal-to-noise ratio, as a share of that at which they would freeze
_STEP = 0.7


class Sightings(NamedTuple):
    """For each scout, over the later half of a search."""

    directions: np.ndarray  # its mean row, at unit norm
    persistence: np.ndarray  # the squared norm of that mean
    excess: np.ndarray  # its mean fit above that of a scout on noise, in standard deviations of one draw's


class _Arrays(NamedTuple):
    residual: Blocks  # at unit variance
    readouts: Array  # (scout, 1)
    to_rows: Array


def _density(activation: Activation, arrays: _Arrays, position: Array) -> tuple[Array, Array, Array]:
    data, readouts, to_rows = arrays
    d = position.shape[1]
    norms = jnp.linalg.norm(position, axis=1, keepdims=True)
    rows = position / norms

    def term(x: Array, y: Array, counted: Array) -> tuple[Array, Array]:
        hidden, derivative = hidden_layer(activation, rows, x)
        weight = readouts * counted
        output = weight * (hidden - np.float32(activation.hermite[0]))
        return jnp.sum(output * (y - output / 2), axis=1), matmul(weight * derivative * (y - output), x.T)

    zero = jnp.zeros(len(rows), rows.dtype), jnp.zeros_like(rows)
    gains, force = sum_over_blocks(term, zero, data)
    force = (force - rows * jnp.sum(force * rows, axis=1, keepdims=True)) / norms
    return gains.sum() - d * jnp.sum((to_rows * position) ** 2) / 2, force - d * to_rows**2 * position, gains


class Scouts:
    def __init__(self, activation: Activation, n: int, d: int, rng: np.random.Generator) -> None:
        self._activation, self._rng = activation, rng
        kernel = Kernel(activation)
        snr = _WARMTH * kernel.freezing
        # Only an odd activation can make a negative readout by turning its row round.
        signs = np.resize([1] if activation.is_odd else [1, -1], (SCOUTS, 1))
        self._readouts, self._to_rows = signs * np.sqrt(snr * d / n), (d + d * snr * kernel.curvature) ** -0.5
        self._spread = np.sqrt(d * snr * kernel.power)
        self._position = np.zeros((SCOUTS, d))
        self.restart(np.ones(SCOUTS, bool))

    def restart(self, chosen: np.ndarray) -> None:
        self._position[chosen] = unit_rows(self._rng.standard_normal(self._position[chosen].shape)) / self._to_rows

    def search(self, residual: Blocks, draws: int) -> Sightings:
        arrays = _Arrays._make([residual, np.float32(self._readouts), np.float32(self._to_rows)])
        rows, gains = [], []
        for _ in range(0, draws, DRAWS):
            positions, fits, _ = wander(_density, self._activation, arrays, self._position, _STEP, self._rng)
            self._position = positions[-1]
            rows += list(unit_rows(positions))
            gains += list(fits)
        mean, gain = (np.mean(values[len(values) // 2 :], axis=0) for values in (rows, gains))
        return Sightings(unit_rows(mean), np.sum(mean**2, axis=1), gain / self._spread - self._spread / 2)
