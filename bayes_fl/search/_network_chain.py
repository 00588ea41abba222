"""One chain over a network of the features found so far: all its weights, and the noise.

The activation has its linear part removed, and the linear term is free. Features that are not yet
found count as noise, unless the network has a *tail* of spare units for them.

With a tail, the readouts have a Cauchy prior with one scale for positive readouts and another for
negative ones, and both are inferred. So units that are not needed fall silent, and the others learn
the sign and the size that the teacher's readouts tend to have.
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
_TAIL_STRETCH = 4  # of the time between draws
_SPREADS = 40  # the values that each scale of the tail's prior may take


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class _GrowingPosterior(NetworkPosterior):
    """A record is the position, and the mean squared residual there.

    A position is a *table* with a row for every unit, and a last one for the linear term. Its last
    column holds the readouts, and then the network's mean. An entry whose scale is 0 is fixed, and
    its coordinate is an idle unit normal.

    Attributes:
        precisions: Those of each entry's Gaussian prior.
        in_tail: It is 1 for each readout that has the tail's prior too.
        spreads: The two scales of that prior.
    """

    whitening: Whitening
    precisions: Any
    in_tail: Any
    spreads: Any

    def decode(self, position: Array) -> Decoded:
        table = self.whitening.values(position)
        rows = table[:, :-1]
        readouts = table[:, -1]
        idle = jnp.where(self.whitening.scales > 0, 0, position)
        gaussian = -jnp.sum(self.precisions * table**2 + idle**2 - 1) / 2
        cauchy = _log_tail_prior(readouts, self.spreads) + jnp.log(self.spreads.sum())
        intercept = readouts[-1] - _units_mean(
            self.architecture.activation, rows[:-1], readouts[:-1]
        )
        weights = Weights(rows, readouts.at[-1].set(1), intercept)
        return Decoded(weights, log_prior=gaussian + jnp.sum(self.in_tail * cauchy))

    def record(self, position: Array) -> tuple[Array, Array]:
        return position, self.noise_var + self.fit(self.decode(position)).squares / self.data.n


def _units_mean(activation: Activation, rows: Array, readouts: Array) -> Array:
    """Return the mean of the units' output, to first order in the rows' norms.

    Unless the intercept makes up for it, it ties all units stiffly together.
    """
    norms = ((rows**2).sum(axis=1) + 1e-12) ** 0.5
    means = float(activation.hermite[0]) + 2**0.5 * float(activation.hermite[2]) * (norms - 1)
    return (readouts * means).sum()


def _log_tail_prior(readouts: Array, spreads: Array) -> Array:
    """Return each readout's log density, less a constant, given the negative and positive scale."""
    xp = readouts.__array_namespace__()
    negative, positive = spreads
    relative = readouts / xp.where(readouts < 0, negative, positive)
    return -xp.log1p(relative**2) - xp.log(negative + positive)


def draw_spreads(readouts: np.ndarray, least: float, rng: np.random.Generator) -> np.ndarray:
    """Return a draw of the two scales, whose prior is log-uniform up to the largest readout."""
    values = np.geomspace(least, max(least, np.abs(readouts).max()), _SPREADS)
    pairs = np.reshape(np.meshgrid(values, values), (2, -1))
    log_weights = _log_tail_prior(readouts[:, None], pairs).sum(axis=0)
    return pairs[:, np.argmax(log_weights + rng.gumbel(size=log_weights.size))]


class NetworkChain:
    """For labels of unit variance.

    Attributes:
        network, noise_var: The latest draw.
        fixed: Whether the readouts and the noise variance stay as they are.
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
        self.fixed = False
        self.has_tail = False

    @property
    def gradients(self) -> int:
        return self._walker.gradients

    @property
    def gradients_per_draw(self) -> float:
        return self._walker.tuning.length / self._walker.tuning.step_size

    @property
    def _resolution(self) -> float:
        """The standard error of a readout, given all else."""
        return float(np.sqrt(self.noise_var / self._n / self._unit.power))

    def add_tail(self, count: int) -> None:
        """Add random units that are all but silent. They move slowly, so draws grow longer."""
        old = self.network
        d = old.rows.shape[1]
        rows = self._rng.standard_normal((count, d)) / np.sqrt(d)
        readouts = self._resolution * self._rng.standard_normal(count) / np.sqrt(count)
        self.network = with_units(
            old, np.vstack([old.rows, rows]), np.append(old.readouts, readouts)
        )
        self.has_tail = True
        self._walker.tuning = self._walker.tuning._replace(length=_TAIL_STRETCH * TUNING.length)

    def sample(self, draws: int) -> list[Network]:
        """Return the next draws, in whole chunks."""
        return [network for _ in range(0, draws, DRAWS) for network in self._advance()]

    def _advance(self) -> list[Network]:
        """Return a chunk of draws, and then draw the noise given the last of them."""
        origin = self._table()
        precisions = self._precisions(origin.shape)
        scales = self._scales(precisions)
        k = len(self.network.rows)
        in_tail = (np.arange(len(origin)) < k) & (self.has_tail and not self.fixed)
        spreads = np.ones(2)
        if in_tail.any():
            spreads = draw_spreads(self.network.readouts, self._resolution, self._rng)
        target = _GrowingPosterior(
            architecture=Perceptron(self.network.activation, linear_last=True),
            likelihood=GAUSSIAN,
            data=self._data,
            noise_var=np.float32(self.noise_var),
            whitening=Whitening(origin=np.float32(origin), scales=np.float32(scales)),
            precisions=np.float32(precisions),
            in_tail=in_tail.astype(np.float32),
            spreads=spreads.astype(np.float32),
        )
        start = np.where(scales > 0, 0, self._rng.standard_normal(origin.shape))
        positions, mean_squares = self._walker.walk_from(start, target, DRAWS)

        if not self.fixed:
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
        """Return each entry's standard deviation under the expected curvature, or 0 if fixed."""
        k = len(self.network.rows)
        curvatures = np.zeros(precisions.shape)
        curvatures[:k, :-1] = self._unit.curvature * self.network.readouts[:, None] ** 2
        # At its narrowest, the tail's prior holds a readout about as tightly as the data do.
        curvatures[:k, -1] = self._unit.power * (1 + self.has_tail)
        curvatures[-1] = 1
        total = np.maximum(precisions + self._n / self.noise_var * curvatures, 1e-30)
        scales = np.where(precisions > 0, total**-0.5, 0)
        if self.fixed:
            scales[:k, -1] = 0
        return scales


def with_units(network: Network, rows: np.ndarray, readouts: np.ndarray) -> Network:
    """Return the network with other units, and the same linear term and mean."""
    activation = network.activation
    old_mean = _units_mean(activation, network.rows, network.readouts)
    lost = old_mean - _units_mean(activation, rows, readouts)
    return Network(rows, readouts, activation, network.linear, network.intercept + lost)
