"""One chain over a network of the features found so far: its rows, readouts, linear term, intercept and noise.

The activation has its linear part removed, and the linear term is free. Features not yet found count as noise,
unless the network has a tail for them.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.mcmc import Target, Tuning, Walker, length_for
from bayes_fl.model import Activation, Network, Units, fused_gradient
from bayes_fl.numerics import Array as AnyArray, Blocks
from bayes_fl.search._evidence import Kernel
from bayes_fl.search._tail import draw_spreads, log_prior

_PADDING = 8  # widths are rounded up to a multiple of this, so that few are compiled
DRAWS = 4  # in one chunk
TUNING = Tuning(step_size=1.15, length=length_for("mclmc", 1.5))  # with the largest step
_TAIL_STRETCH = 4  # of the time between draws
MIN_NOISE = 1e-6  # of the labels' variance; float32 resolves no less


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _NetworkTarget(Target):
    """Each matrix has a row for every unit and then one for the linear term. Its last column is for the
    readouts and then the network's mean. A record is the position and its mean squared residual."""

    activation: Activation = field(metadata={"static": True})
    data: Blocks
    origin: Any
    scales: Any  # weights = origin + scales * position; 0 for a weight that is fixed
    precisions: Any  # of the Gaussian prior
    noise_var: Any
    pooled: Any  # 1 for each readout that has the tail's prior too
    spreads: Any  # of that prior

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        (weights, prior), pull = jax.vjp(self._weights_and_prior, position)
        fit = fused_gradient(
            Units(self.activation, True), *weights[:2], self.data, weights[2], self.noise_var
        )
        forces = tuple(force / self.noise_var for force in (fit.rows, fit.readouts, fit.intercept))
        return prior - fit.squares / self.noise_var / 2, pull((forces, jnp.ones_like(prior)))[0]

    def record(self, position: Array) -> tuple[Array, Array]:
        rows, readouts, intercept = self._weights_and_prior(position)[0]
        fit = fused_gradient(
            Units(self.activation, True), rows, readouts, self.data, intercept, self.noise_var
        )
        return position, self.noise_var + fit.squares / self.data.n

    def _weights_and_prior(self, position: Array) -> tuple[tuple[Array, Array, Array], Array]:
        weights, idle = (
            self.origin + self.scales * position,
            jnp.where(self.scales > 0, 0, position),
        )
        prior = -jnp.sum(self.precisions * weights**2 + idle**2 - 1) / 2
        prior += jnp.sum(
            self.pooled * (log_prior(weights[:, -1], self.spreads) + jnp.log(self.spreads.sum()))
        )
        intercept = weights[-1, -1] - _units_mean(
            self.activation, weights[:-1, :-1], weights[:-1, -1]
        )
        return (weights[:, :-1], weights[:, -1].at[-1].set(1), intercept), prior


def _units_mean(activation: Activation, rows: AnyArray, readouts: AnyArray) -> AnyArray:
    """To first order in the rows' norms. Unless the intercept makes up for it, it ties all units stiffly together."""
    norms = ((rows**2).sum(axis=1) + 1e-12) ** 0.5
    return (
        readouts
        * (float(activation.hermite[0]) + 2**0.5 * float(activation.hermite[2]) * (norms - 1))
    ).sum()


class NetworkChain:
    """For labels of unit variance. `network` is the latest draw."""

    def __init__(
        self, data: Blocks, network: Network, noise_var: float, rng: np.random.Generator
    ) -> None:
        self._data, self._rng = data, rng
        self._walker = Walker(
            "mclmc", TUNING._replace(step_size=TUNING.step_size / 2), rng, (0.05, TUNING.step_size)
        )
        self._kernel = Kernel(network.activation)
        self.network, self.noise_var = network, max(noise_var, MIN_NOISE)
        self.fixed = False  # whether the readouts and the noise variance stay as they are
        self.has_tail = False

    def add_tail(self, count: int) -> None:
        """Add random units that are all but silent. Units then move together, slowly, so draws are further apart."""
        old, d = self.network, self.network.rows.shape[1]
        rows = np.vstack([old.rows, self._rng.standard_normal((count, d)) / np.sqrt(d)])
        readouts = np.append(
            old.readouts, self._resolution * self._rng.standard_normal(count) / np.sqrt(count)
        )
        self.network, self.has_tail = with_units(old, rows, readouts), True
        self._walker.tuning = self._walker.tuning._replace(length=_TAIL_STRETCH * TUNING.length)

    @property
    def _resolution(self) -> float:
        """The standard error of a readout, given all else."""
        return float(np.sqrt(self.noise_var / int(self._data.n) / self._kernel.power))

    @property
    def gradients(self) -> int:
        return self._walker.gradients

    @property
    def gradients_per_draw(self) -> float:
        return self._walker.tuning.length / self._walker.tuning.step_size

    def sample(self, draws: int) -> list[Network]:
        return [network for _ in range(0, draws, DRAWS) for network in self._advance()]

    def _advance(self) -> list[Network]:
        network, n = self.network, int(self._data.n)
        (k, d), activation = network.rows.shape, network.activation
        origin, curvatures, precisions = np.zeros((3, (k // _PADDING + 1) * _PADDING, d + 1))
        origin[:k] = np.column_stack([network.rows, network.readouts])
        origin[-1] = [
            *network.linear,
            network.intercept + _units_mean(activation, network.rows, network.readouts),
        ]
        curvatures[:k, :-1] = self._kernel.curvature * network.readouts[:, None] ** 2
        # At its narrowest, the tail's prior holds a readout about as tightly as the data do.
        curvatures[:k, -1], curvatures[-1] = self._kernel.power * (1 + self.has_tail), 1
        precisions[:k, :-1], precisions[:k, -1], precisions[-1, -1] = d, self._kernel.power, 1
        # The linear term's own scale, drawn given the term, shrinks it where the teacher has none.
        precisions[-1, :-1] = self._rng.chisquare(d) / (
            network.linear @ network.linear + self.noise_var / n
        )
        scales = np.where(
            precisions > 0,
            np.maximum(precisions + n / self.noise_var * curvatures, 1e-30) ** -0.5,
            0,
        )
        scales[:k, -1] *= not self.fixed
        pooled = (np.arange(len(origin)) < k) & (self.has_tail and not self.fixed)
        spreads = (
            draw_spreads(network.readouts, self._resolution, self._rng)
            if pooled.any()
            else np.ones(2)
        )
        arrays = (
            np.asarray(x, np.float32)
            for x in (origin, scales, precisions, self.noise_var, pooled, spreads)
        )
        start = np.where(scales > 0, 0, self._rng.standard_normal(origin.shape))
        positions, misfits = self._walker.walk_from(
            start, _NetworkTarget(activation, self._data, *arrays), DRAWS
        )
        if not self.fixed:
            self.noise_var = max(MIN_NOISE, float(misfits[-1]) * n / self._rng.chisquare(n))
        networks = []
        for drawn in origin + scales * positions:
            rows, readouts = drawn[:k, :-1], drawn[:k, -1]
            intercept = drawn[-1, -1] - _units_mean(activation, rows, readouts)
            networks.append(Network(rows, readouts, activation, drawn[-1, :-1], intercept))
        self.network = networks[-1]
        return networks


def with_units(network: Network, rows: np.ndarray, readouts: np.ndarray) -> Network:
    """The network with other units, and the same linear term and mean."""
    activation = network.activation
    lost = _units_mean(activation, network.rows, network.readouts) - _units_mean(
        activation, rows, readouts
    )
    return Network(rows, readouts, activation, network.linear, network.intercept + lost)
