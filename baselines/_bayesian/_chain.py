"""One chain over a network of the features found so far: its rows, readouts, linear term, intercept and noise.

The activation has its linear part removed, and the linear term is free. Features not yet found count as noise.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from baselines._bayesian._evidence import Kernel
from baselines._bayesian._langevin import DRAWS, wander
from bayes_fl.model._activations import Activation
from bayes_fl.model._blocks import Blocks
from bayes_fl.model._gradient import fused_gradient
from bayes_fl.model._network import Network
from bayes_fl.posterior._student import Units
from bayes_fl.posterior._tuning import step_change

_PADDING = 8  # widths are rounded up to a multiple of this, so that few are compiled
_MAX_STEP = 0.7
MIN_NOISE = 1e-6  # of the labels' variance; float32 resolves no less


class _Arrays(NamedTuple):
    """Each matrix has a row for every unit and then one for the linear term. Its last column is for the
    readouts and then the intercept."""

    data: Blocks
    origin: Array
    scales: Array  # weights = origin + scales * position; 0 for a weight that is fixed
    precisions: Array  # of the prior
    noise_var: Array


def _density(activation: Activation, arrays: _Arrays, position: Array) -> tuple[Array, Array, Array]:
    data, origin, scales, precisions, noise_var = arrays
    weights = origin + scales * position
    rows, readouts, intercept = weights[:, :-1], weights[:, -1].at[-1].set(1), weights[-1, -1]
    fit = fused_gradient(Units(activation, linear_last=True), rows, readouts, data, intercept, noise_var)
    gradient = jnp.column_stack([fit.rows, fit.readouts.at[-1].set(fit.intercept)]) / noise_var
    idle = jnp.where(scales > 0, 0, position)
    value = -(fit.squares / noise_var + jnp.sum(precisions * weights**2 + idle**2 - 1)) / 2
    return value, scales * (gradient - precisions * weights) - idle, noise_var + fit.squares / data.n


class NetworkChain:
    """For labels of unit variance. `network` is the latest draw."""

    def __init__(self, data: Blocks, network: Network, noise_var: float, rng: np.random.Generator) -> None:
        self._data, self._rng, self._step = data, rng, _MAX_STEP / 2
        self._kernel = Kernel(network.activation)
        self.network, self.noise_var = network, max(noise_var, MIN_NOISE)
        self.fixed = False  # whether the readouts and the noise variance stay as they are

    def sample(self, draws: int) -> list[Network]:
        return [network for _ in range(0, draws, DRAWS) for network in self._advance()]

    def _advance(self) -> list[Network]:
        network, n = self.network, int(self._data.n)
        k, d = network.rows.shape
        origin, curvatures, precisions = np.zeros((3, (k // _PADDING + 1) * _PADDING, d + 1))
        origin[:k] = np.column_stack([network.rows, network.readouts])
        origin[-1] = [*network.linear, network.intercept]
        curvatures[:k, :-1] = self._kernel.curvature * network.readouts[:, None] ** 2
        curvatures[:k, -1], curvatures[-1] = self._kernel.power + network.activation.hermite[0] ** 2, 1
        precisions[:k, :-1], precisions[:k, -1], precisions[-1, -1] = d, self._kernel.power, 1
        # The linear term's own scale, drawn given the term, shrinks it where the teacher has none.
        precisions[-1, :-1] = self._rng.chisquare(d) / (network.linear @ network.linear + self.noise_var / n)
        scales = np.where(precisions > 0, np.maximum(precisions + n / self.noise_var * curvatures, 1e-30) ** -0.5, 0)
        scales[:k, -1] *= not self.fixed
        arrays = _Arrays._make(
            [self._data, *(np.asarray(x, np.float32) for x in (origin, scales, precisions, self.noise_var))]
        )
        start = np.where(scales > 0, 0, self._rng.standard_normal(origin.shape))
        positions, misfits, stats = wander(_density, network.activation, arrays, start, self._step, self._rng)
        self._step = float(np.clip(self._step * np.exp(step_change("mclmc", origin.size, stats)[0]), 0.05, _MAX_STEP))
        if not self.fixed:
            self.noise_var = max(MIN_NOISE, misfits[-1] * n / self._rng.chisquare(n))
        networks = [
            Network(drawn[:k, :-1], drawn[:k, -1], network.activation, drawn[-1, :-1], drawn[-1, -1])
            for drawn in origin + scales * positions
        ]
        self.network = networks[-1]
        return networks
