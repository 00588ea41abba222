"""One chain over a network of the features found so far: all its weights, and the noise.

The activation has its linear part removed, and the linear term is free. Features that are not yet
found count as noise.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_fl.density import Decoded, NetworkPosterior
from bayes_fl.likelihood import GAUSSIAN
from bayes_fl.mcmc import Tuning, Walker, Whitening, length_for
from bayes_fl.model import Activation, Network, Perceptron, Weights
from bayes_fl.numerics import Array, Blocks
from bayes_fl.search._evidence import UnitEvidence

DRAWS = 4  # in one chunk
TUNING = Tuning(step_size=1.15, length=length_for("mclmc", 1.5))  # with the largest step
MIN_NOISE = 1e-6  # of the labels' variance; float32 resolves no less
_PADDING = 8  # widths are rounded up to a multiple of this, so that few are compiled


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class _GrowingPosterior(NetworkPosterior):
    """A record is the position, and the mean squared residual there.

    A position is a *table* with a row for every unit, and a last one for the linear term. Its last
    column holds the readouts, and then the network's mean. An entry whose scale is 0 is padding,
    and its coordinate is an idle unit normal.

    Attributes:
        precisions: Those of each entry's Gaussian prior.
    """

    whitening: Whitening
    precisions: Any

    def decode(self, position: Array) -> Decoded:
        table = self.whitening.values(position)
        rows = table[:, :-1]
        readouts = table[:, -1]
        idle = jnp.where(self.whitening.scales > 0, 0, position)
        gaussian = -jnp.sum(self.precisions * table**2 + idle**2 - 1) / 2
        intercept = readouts[-1] - _units_mean(
            self.architecture.activation, rows[:-1], readouts[:-1]
        )
        weights = Weights(rows, readouts.at[-1].set(1), intercept)
        return Decoded(weights, log_prior=gaussian)

    def record(self, position: Array) -> tuple[Array, Array]:
        return position, self.noise_var + self.fit(self.decode(position)).squares / self.data.n


def _units_mean(activation: Activation, rows: Array, readouts: Array) -> Array:
    """Return the mean of the units' output, to first order in the rows' norms.

    Unless the intercept makes up for it, it ties all units stiffly together.
    """
    norms = ((rows**2).sum(axis=1) + 1e-12) ** 0.5
    means = float(activation.hermite[0]) + 2**0.5 * float(activation.hermite[2]) * (norms - 1)
    return (readouts * means).sum()


class NetworkChain:
    """For labels of unit variance.

    Attributes:
        network, noise_var: The latest draw.
    """

    def __init__(
        self, data: Blocks, network: Network, noise_var: float, rng: np.random.Generator
    ) -> None:
        self._data = data
        self._n = int(data.n)
        self._rng = rng
        cautious = TUNING._replace(step_size=TUNING.step_size / 2)
        self._walker = Walker("mclmc", cautious, rng, steps=(0.05, TUNING.step_size))
        self._unit = UnitEvidence(network.activation)
        self.network = network
        self.noise_var = max(noise_var, MIN_NOISE)

    @property
    def gradients(self) -> int:
        return self._walker.gradients

    def sample(self, draws: int) -> list[Network]:
        """Return the next draws, in whole chunks."""
        return [network for _ in range(0, draws, DRAWS) for network in self._advance()]

    def _advance(self) -> list[Network]:
        """Return a chunk of draws, and then draw the noise given the last of them."""
        origin = self._table()
        precisions = self._precisions(origin.shape)
        scales = self._scales(precisions)
        target = _GrowingPosterior(
            architecture=Perceptron(self.network.activation, linear_last=True),
            likelihood=GAUSSIAN,
            data=self._data,
            noise_var=np.float32(self.noise_var),
            whitening=Whitening(origin=np.float32(origin), scales=np.float32(scales)),
            precisions=np.float32(precisions),
        )
        start = np.where(scales > 0, 0, self._rng.standard_normal(origin.shape))
        positions, mean_squares = self._walker.walk_from(start, target, DRAWS)

        squares = float(mean_squares[-1]) * self._n
        self.noise_var = max(MIN_NOISE, squares / self._rng.chisquare(self._n))
        networks = [self._network_of(table) for table in origin + scales * positions]
        self.network = networks[-1]
        return networks

    def _table(self) -> np.ndarray:
        """Return the network as a table, with rows of zeros for padding."""
        network = self.network
        k, d = network.rows.shape
        mean = network.intercept + _units_mean(network.activation, network.rows, network.readouts)
        table = np.zeros(((k // _PADDING + 1) * _PADDING, d + 1))
        table[:k] = np.column_stack([network.rows, network.readouts])
        table[-1] = [*network.linear, mean]
        return table

    def _network_of(self, table: np.ndarray) -> Network:
        activation = self.network.activation
        units = table[: len(self.network.rows)]
        rows = units[:, :-1]
        readouts = units[:, -1]
        intercept = table[-1, -1] - _units_mean(activation, rows, readouts)
        return Network(rows, readouts, activation, linear=table[-1, :-1], intercept=intercept)

    def _precisions(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the prior's precision for each entry of the table."""
        k, d = self.network.rows.shape
        linear = self.network.linear
        precisions = np.zeros(shape)
        precisions[:k, :-1] = d
        precisions[:k, -1] = self._unit.power
        # The linear term's own scale, drawn given the term, shrinks it where the teacher has none.
        precisions[-1, :-1] = self._rng.chisquare(d) / (linear @ linear + self.noise_var / self._n)
        precisions[-1, -1] = 1
        return precisions

    def _scales(self, precisions: np.ndarray) -> np.ndarray:
        """Return each entry's standard deviation under the expected curvature, or 0 in padding."""
        k = len(self.network.rows)
        curvatures = np.zeros(precisions.shape)
        curvatures[:k, :-1] = self._unit.curvature * self.network.readouts[:, None] ** 2
        curvatures[:k, -1] = self._unit.power
        curvatures[-1] = 1
        total = np.maximum(precisions + self._n / self.noise_var * curvatures, 1e-30)
        return np.where(precisions > 0, total**-0.5, 0)


def with_units(network: Network, rows: np.ndarray, readouts: np.ndarray) -> Network:
    """Return the network with other units, and the same linear term and mean."""
    activation = network.activation
    old_mean = _units_mean(activation, network.rows, network.readouts)
    lost = old_mean - _units_mean(activation, rows, readouts)
    return Network(rows, readouts, activation, network.linear, network.intercept + lost)
