"""One chain over a network of the features found so far: its rows, readouts, linear term, intercept and noise.

The activation has its linear part removed, and the linear term is free. Features not yet found count as noise.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.mcmc import Target, Tuning, Walker, length_for
from bayes_fl.model import Activation, Gradient, Network, Units, fused_gradient
from bayes_fl.numerics import Blocks
from bayes_fl.search._evidence import Kernel

_PADDING = 8  # widths are rounded up to a multiple of this, so that few are compiled
DRAWS = 4  # in one chunk
TUNING = Tuning(step_size=0.7, length=length_for("mclmc", 1.5))  # with the largest step
MIN_NOISE = 1e-6  # of the labels' variance; float32 resolves no less


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _NetworkTarget(Target):
    """Each matrix has a row for every unit and then one for the linear term. Its last column is for the
    readouts and then the intercept. A record is the position and its mean squared residual."""

    activation: Activation = field(metadata={"static": True})
    data: Blocks
    origin: Any
    scales: Any  # weights = origin + scales * position; 0 for a weight that is fixed
    precisions: Any  # of the prior
    noise_var: Any

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        weights, fit = self._fit(position)
        gradient = jnp.column_stack([fit.rows, fit.readouts.at[-1].set(fit.intercept)]) / self.noise_var
        idle = jnp.where(self.scales > 0, 0, position)
        value = -(fit.squares / self.noise_var + jnp.sum(self.precisions * weights**2 + idle**2 - 1)) / 2
        return value, self.scales * (gradient - self.precisions * weights) - idle

    def record(self, position: Array) -> tuple[Array, Array]:
        return position, self.noise_var + self._fit(position)[1].squares / self.data.n

    def _fit(self, position: Array) -> tuple[Array, Gradient]:
        weights, units = self.origin + self.scales * position, Units(self.activation, linear_last=True)
        rows, readouts, intercept = weights[:, :-1], weights[:, -1].at[-1].set(1), weights[-1, -1]
        return weights, fused_gradient(units, rows, readouts, self.data, intercept, self.noise_var)


class NetworkChain:
    """For labels of unit variance. `network` is the latest draw."""

    def __init__(self, data: Blocks, network: Network, noise_var: float, rng: np.random.Generator) -> None:
        self._data, self._rng = data, rng
        self._walker = Walker("mclmc", TUNING._replace(step_size=TUNING.step_size / 2), rng, (0.05, TUNING.step_size))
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
        arrays = (np.asarray(x, np.float32) for x in (origin, scales, precisions, self.noise_var))
        start = np.where(scales > 0, 0, self._rng.standard_normal(origin.shape))
        positions, misfits = self._walker.walk_from(
            start, _NetworkTarget(network.activation, self._data, *arrays), DRAWS
        )
        if not self.fixed:
            self.noise_var = max(MIN_NOISE, float(misfits[-1]) * n / self._rng.chisquare(n))
        networks = [
            Network(drawn[:k, :-1], drawn[:k, -1], network.activation, drawn[-1, :-1], drawn[-1, -1])
            for drawn in origin + scales * positions
        ]
        self.network = networks[-1]
        return networks
