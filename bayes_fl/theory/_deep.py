"""The fixed points of a deep teacher whose activation has c_1 = c_2 = 0.

Inner layer l has one overlap q_l, and each feature i of the last layer has its own. With the
readouts v_i, the noise variance D, g as in `_channel.py` and G(a) = g(a) / g(1), the outputs of
layer l have the overlap b_l:

    b_0 = 1,    b_l = G(q_l b_(l-1)),    e = g(1) sum_i v_i^2 (1 - G(q_i b_(L-1))),
    F = -(n/2) log(D + e) - S,    S = -(1/2) sum over all weights of (q + log(1 - q)).

For constant readouts these are the equations of Barbier, Camilli, Nguyen, Pastore and Skerk
(arXiv:2510.24616). An overlap for each feature is a conjecture, which docs/measurements.md tests.

A stationary point maximises -(x/2) e - S at x = n / (D + e), and that problem knows neither n nor
the likelihood. So it is solved once over a grid of x, and each n takes the state of highest F.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation, layer_shapes
from bayes_fl.theory._channel import channel, kernel_at, later_minima
from bayes_fl.theory._fixed_point import MAX_SPAN, flattened_slopes
from bayes_fl.theory._noise import Noise

_U = np.geomspace(1e-3, 60, 6000)  # -log(1 - a), at which G(a) is tabulated
_BIN = 0.01  # in log v^2, within which features count as one group
_POINTS = 1500  # of x
_SKIP = 5  # of those, in the search for the first learned state
_MAX_ROUNDS = 1500
_LEARNED = 0.05  # the gain below which an overlap is on its way to 0


class DeepStates(NamedTuple):
    """A batch of states. A gain is q / (1 - q)."""

    gains: np.ndarray  # (state, each inner layer and then each group of features)
    errors: np.ndarray  # (state, group): what a feature of unit readout leaves


@dataclass(frozen=True, eq=False)
class DeepEquations:
    """The equations at given values of x, for groups of features with nearly equal readouts."""

    power: float  # g(1)
    log_deficits: np.ndarray  # log(1 - G) at each tabulated a
    slopes: np.ndarray  # G' there
    shapes: tuple[tuple[int, int], ...]  # each hidden layer's units and their inputs
    weights: np.ndarray  # each group's v^2, in decreasing order
    counts: np.ndarray

    @property
    def depth(self) -> int:
        """The number of inner layers."""
        return len(self.shapes) - 1

    @property
    def feature_inputs(self) -> int:
        """The width of the last inner layer."""
        return self.shapes[-1][1]

    def error(self, states: DeepStates) -> np.ndarray:
        return states.errors @ (self.weights * self.counts)

    def cost(self, states: DeepStates) -> np.ndarray:
        """Return S, the entropy that the weights give up."""
        inner_sizes = [units * inputs for units, inputs in self.shapes[:-1]]
        return _cost(states.gains) @ np.append(inner_sizes, self.feature_inputs * self.counts) / 2

    def width(self, states: DeepStates) -> np.ndarray:
        """Return the number of learned features."""
        return (states.gains[:, self.depth :] > 0) @ self.counts

    def update(self, gains: np.ndarray, x: np.ndarray) -> DeepStates:
        """Return the errors at these gains, and the gains that they ask for.

        It never lowers one gain as another rises.
        """
        depth = self.depth
        deficits = [np.zeros(len(x))]  # 1 - b_l
        slopes = []
        for layer in range(depth):
            deficit, slope = self._layer(gains[:, layer], deficits[-1])
            deficits.append(deficit)
            slopes.append(slope)
        below = deficits[-1][:, None]
        last_deficits, last_slopes = self._layer(gains[:, depth:], below)

        # Backwards, where `pull` is -x de/db of each layer in turn.
        overlaps = gains / (1 + gains)
        asked = np.empty_like(gains)
        pulls = self.power * x[:, None] * self.weights * last_slopes
        asked[:, depth:] = pulls * (1 - below) / self.feature_inputs
        pull = (pulls * overlaps[:, depth:]) @ self.counts
        for layer in reversed(range(depth)):
            pull = pull * slopes[layer]
            asked[:, layer] = pull * (1 - deficits[layer]) / np.prod(self.shapes[layer])
            pull = pull * overlaps[:, layer]
        return DeepStates(np.where(asked > _LEARNED, asked, 0), self.power * last_deficits)

    def settle(self, gains: np.ndarray, x: np.ndarray) -> DeepStates:
        """Return the fixed point below each row of `gains`."""
        gains = gains.copy()
        moving = np.arange(len(x))
        for _ in range(_MAX_ROUNDS):
            before = gains[moving]
            after = self.update(before, x[moving]).gains
            gains[moving] = after
            moving = moving[np.any(np.abs(after - before) > 1e-6 * before, axis=1)]
            if not moving.size:
                break
        return DeepStates(gains, self.update(gains, x).errors)

    def from_teacher(self, x: np.ndarray) -> DeepStates:
        return self.settle(np.full((x.size, self.depth + self.counts.size), 1e12), x)

    def pruned(self, states: DeepStates, x: np.ndarray) -> DeepStates:
        """Return the states without the features that do not repay their cost.

        If together they do not repay that of all layers, nothing is learned.
        """
        while True:
            inner, last = np.split(states.gains, [self.depth], axis=1)
            benefits = x[:, None] * self.weights * (self.power - states.errors)
            repays = benefits >= self.feature_inputs * _cost(last)
            if np.all(repays | (last == 0)):
                break
            states = self.settle(np.hstack([inner, last * repays]), x)
        explained = self.power * (self.weights @ self.counts) - self.error(states)
        repays = (x * explained > 2 * self.cost(states))[:, None]
        return DeepStates(states.gains * repays, np.where(repays, states.errors, self.power))

    def _layer(self, gains: np.ndarray, below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return 1 - G and G' of a layer, given 1 - b of the layer `below`."""
        u = np.log1p(gains) - np.log1p(gains * below)
        log_deficits = np.interp(u, _U, self.log_deficits, left=0) - np.maximum(u - _U[-1], 0)
        return np.exp(log_deficits), np.interp(u, _U, self.slopes, left=0)


class Landscape(NamedTuple):
    """The states over increasing x. The first of each set has learned nothing."""

    equations: DeepEquations
    x: np.ndarray
    equilibrium: DeepStates
    metastable: DeepStates  # those that are reached from the teacher

    def solve(self, n: float, noise: Noise) -> DeepStates:
        """Return the fixed point of highest F, as a batch of one."""
        equations = self.equations
        states = self.equilibrium
        free_entropies = -n / 2 * noise.entropy(equations.error(states)) - equations.cost(states)
        best = DeepStates(*(part[[free_entropies.argmax()]] for part in states))
        for _ in range(_MAX_ROUNDS):
            before = best.gains
            best = equations.update(before, n / noise(equations.error(best)))
            if np.allclose(best.gains, before, rtol=1e-12, atol=0):
                break
        return best

    def thresholds(self, noise: Noise) -> np.ndarray:
        """Return the n at which each feature is learned."""
        states = self.equilibrium
        entropies = noise.entropy(self.equations.error(states))
        samples = flattened_slopes(entropies, 2 * self.equations.cost(states))
        return samples[self._first_with_each(states) - 1]

    def spinodals(self, noise: Noise) -> np.ndarray:
        """Return the n from which each feature is stable."""
        samples = self.x * noise(self.equations.error(self.metastable))
        return later_minima(samples)[self._first_with_each(self.metastable)]

    def _first_with_each(self, states: DeepStates) -> np.ndarray:
        """Return the index of the first state that has learned each feature."""
        widths = np.maximum.accumulate(self.equations.width(states))
        return np.searchsorted(widths, np.arange(1, widths[-1] + 1))


@lru_cache(maxsize=16)
def landscape(
    activation: Activation,
    widths: tuple[int, ...],
    readouts: tuple[float, ...],
    least_noise: float,
) -> Landscape:
    """Return the states of a teacher whose `widths` are d and then the inner ones."""
    equilibrium, metastable = channel(activation)
    power = equilibrium.power
    kernel = kernel_at(activation, _U)
    shapes = tuple(layer_shapes(widths[0], widths[1:], len(readouts)))
    weights = np.square(readouts)
    bins = -np.floor(np.log(np.maximum(weights, 1e-300)) / _BIN)
    _, groups, counts = np.unique(bins, return_inverse=True, return_counts=True)
    equations = DeepEquations(
        power=power,
        log_deficits=np.log(kernel.deficit / power),
        slopes=kernel.slope / power,
        shapes=shapes,
        weights=np.bincount(groups, weights) / counts,
        counts=counts,
    )

    weakest = weights[weights >= weights[0] * np.exp(-MAX_SPAN)][-1]
    hardest = widths[-1] / weakest + sum(units * inputs for units, inputs in shapes)
    low = metastable.first_snr * widths[-1] / weights[0] / 1.1  # as if the inner layers were known
    high = 20 * equilibrium.first_snr * hardest * (1 + power / least_noise)
    x = np.geomspace(low, high, _POINTS)
    # The first spinodal lies close to where the learned states begin, and they change fast there.
    first = np.flatnonzero(equations.width(equations.from_teacher(x[::_SKIP])))[0] * _SKIP
    fine = np.geomspace(x[max(first - _SKIP, 0)], x[first + 2 * _SKIP], _POINTS // 5)
    x = np.union1d(x, fine[1:-1])
    from_teacher = equations.from_teacher(x)
    return Landscape(equations, x, equations.pruned(from_teacher, x), metastable=from_teacher)


def _cost(gains: np.ndarray) -> np.ndarray:
    """Return -q - log(1 - q)."""
    return np.log1p(gains) - gains / (1 + gains)
