"""The fixed points of a deep teacher whose activation has c_1 = c_2 = 0.

With G(a) = g(a) / g(1), inner layer l has one overlap q_l, and each feature i of the last layer has its own:

    b_0 = 1,    b_l = G(q_l b_(l-1)),    e = g(1) sum_i v_i^2 (1 - G(q_i b_(L-1))),
    F = -(n/2) log(D + e) - S,    S = -(1/2) sum over all weights of (q + log(1 - q)).

For constant readouts these are the equations of Barbier, Camilli, Nguyen, Pastore and Skerk (arXiv:2510.24616). An
overlap for each feature is a conjecture, which docs/measurements.md tests.

A stationary point maximises -(x/2) e - S at x = n / (D + e), and that problem knows neither n nor the likelihood. So it
is solved once over a grid of x, and each n takes the state with the highest F.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation, layer_shapes
from bayes_fl.theory._channel import channel
from bayes_fl.theory._kernel import kernel_at
from bayes_fl.theory._noise import Noise
from bayes_fl.theory._transitions import MAX_SPAN, flattened_slopes

_U = np.geomspace(1e-3, 60, 6000)  # -log(1 - a)
_BIN = 0.01  # in log v^2, within which features count as one group
_POINTS = 1500
_SKIP = 5
_MAX_ROUNDS = 1500
_LEARNED = 0.05  # the gain q / (1 - q) below which an overlap is on its way to 0


class States(NamedTuple):
    """A batch of them. The gains q / (1 - q) are those of the inner layers, and then of each group of features."""

    gains: np.ndarray  # (state, inner layer or group)
    errors: np.ndarray  # (state, group): what a feature of unit readout leaves


@dataclass(frozen=True, eq=False)
class DeepEquations:
    activation: Activation
    shapes: tuple[tuple[int, int], ...]
    weights: np.ndarray  # each group's v^2, in decreasing order
    counts: np.ndarray

    @property
    def depth(self) -> int:
        """The number of inner layers."""
        return len(self.shapes) - 1

    def error(self, states: States) -> np.ndarray:
        return states.errors @ (self.weights * self.counts)

    def cost(self, states: States) -> np.ndarray:
        """S."""
        sizes = [
            *(units * inputs for units, inputs in self.shapes[:-1]),
            *(self.shapes[-1][1] * self.counts),
        ]
        return _cost(states.gains) @ sizes / 2

    def width(self, states: States) -> np.ndarray:
        return (states.gains[:, self.depth :] > 0) @ self.counts

    def update(self, gains: np.ndarray, x: np.ndarray) -> States:
        """The errors at these gains, and the gains that they ask for. It never lowers one gain as another rises."""
        power, log_deficits, slopes = _table(self.activation)

        def layer(gain: np.ndarray, deficit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """1 - G and G', given 1 - b of the layer below."""
            u = np.log1p(gain) - np.log1p(gain * deficit)
            log_deficit = np.interp(u, _U, log_deficits, left=0) - np.maximum(u - _U[-1], 0)
            return np.exp(log_deficit), np.interp(u, _U, slopes, left=0)

        overlaps = gains / (1 + gains)
        deficits, inner_slopes = [np.zeros(len(x))], []
        for index in range(self.depth):
            deficit, slope = layer(gains[:, index], deficits[-1])
            deficits.append(deficit)
            inner_slopes.append(slope)
        last_deficits, last_slopes = layer(gains[:, self.depth :], deficits[-1][:, None])

        asked = np.empty_like(gains)
        pulls = power * x[:, None] * self.weights * last_slopes
        asked[:, self.depth :] = pulls * (1 - deficits[-1][:, None]) / self.shapes[-1][1]
        pull = (pulls * overlaps[:, self.depth :]) @ self.counts  # -x de/db
        for index in reversed(range(self.depth)):
            pull = pull * inner_slopes[index]
            asked[:, index] = pull * (1 - deficits[index]) / np.prod(self.shapes[index])
            pull = pull * overlaps[:, index]
        return States(np.where(asked > _LEARNED, asked, 0), power * last_deficits)

    def settle(self, gains: np.ndarray, x: np.ndarray) -> States:
        """The fixed point below each row of `gains`."""
        gains, moving = gains.copy(), np.arange(len(x))
        for _ in range(_MAX_ROUNDS):
            before = gains[moving]
            gains[moving] = after = self.update(before, x[moving]).gains
            moving = moving[np.any(np.abs(after - before) > 1e-6 * before, axis=1)]
            if not moving.size:
                break
        return States(gains, self.update(gains, x).errors)

    def from_teacher(self, x: np.ndarray) -> States:
        return self.settle(np.full((x.size, self.depth + self.counts.size), 1e12), x)

    def pruned(self, states: States, x: np.ndarray) -> States:
        """Without the features that do not repay their cost, and without all if together they do not."""
        power = _table(self.activation)[0]
        while True:
            last = states.gains[:, self.depth :]
            repays = x[:, None] * self.weights * (power - states.errors) >= self.shapes[-1][
                1
            ] * _cost(last)
            if np.all(repays | (last == 0)):
                break
            states = self.settle(np.hstack([states.gains[:, : self.depth], last * repays]), x)
        whole = power * (self.weights @ self.counts)
        is_better = (x * (whole - self.error(states)) > 2 * self.cost(states))[:, None]
        return States(states.gains * is_better, np.where(is_better, states.errors, power))


class Landscape(NamedTuple):
    """The states over increasing x. The first of each set has learned nothing."""

    equations: DeepEquations
    x: np.ndarray
    equilibrium: States
    metastable: States  # those that are reached from the teacher

    def solve(self, n: float, noise: Noise) -> States:
        equations = self.equations
        free_entropies = -n / 2 * noise.entropy(equations.error(self.equilibrium)) - equations.cost(
            self.equilibrium
        )
        best = States(*(part[[free_entropies.argmax()]] for part in self.equilibrium))
        for _ in range(_MAX_ROUNDS):
            before = best.gains
            best = equations.update(before, n / noise(equations.error(best)))
            if np.allclose(best.gains, before, rtol=1e-12, atol=0):
                break
        return best

    def learning_ratios(self, noise: Noise) -> np.ndarray:
        """The n/d at which each feature is learned."""
        equations, states = self.equations, self.equilibrium
        samples = flattened_slopes(
            noise.entropy(equations.error(states)), 2 * equations.cost(states)
        )
        return samples[self._first_with_each(states) - 1] / equations.shapes[0][1]

    def spinodal_ratios(self, noise: Noise) -> np.ndarray:
        return self.spinodals(noise) / self.equations.shapes[0][1]

    def spinodals(self, noise: Noise) -> np.ndarray:
        """The n from which each feature is stable."""
        samples = self.x * noise(self.equations.error(self.metastable))
        return np.minimum.accumulate(samples[::-1])[::-1][self._first_with_each(self.metastable)]

    def _first_with_each(self, states: States) -> np.ndarray:
        widths = np.maximum.accumulate(self.equations.width(states))
        return np.searchsorted(widths, np.arange(1, widths[-1] + 1))


@lru_cache(maxsize=16)
def landscape(
    activation: Activation, widths: tuple[int, ...], readouts: tuple[float, ...], noise: float
) -> Landscape:
    """For the `widths` d and then the inner ones. It reaches far enough for any `noise` that is at least this."""
    weights = np.square(readouts)
    bins = np.unique(-np.floor(np.log(np.maximum(weights, 1e-300)) / _BIN), return_inverse=True)[1]
    counts = np.bincount(bins)
    shapes = tuple(layer_shapes(widths[0], widths[1:], len(readouts)))
    equations = DeepEquations(activation, shapes, np.bincount(bins, weights) / counts, counts)

    equilibrium, metastable = channel(activation)
    weakest = weights[weights >= weights[0] * np.exp(-MAX_SPAN)][-1]
    hardest = widths[-1] / weakest + sum(units * inputs for units, inputs in shapes)
    low = metastable.onset[0] * widths[-1] / weights[0] / 1.1  # as if the inner layers were known
    high = 20 * equilibrium.onset[0] * hardest * (1 + equilibrium.power / noise)
    x = np.geomspace(low, high, _POINTS)
    # The first spinodal lies close to where the learned states begin, and there they change fastest.
    first = np.flatnonzero(equations.width(equations.from_teacher(x[::_SKIP])))[0] * _SKIP
    x = np.union1d(
        x, np.geomspace(x[max(first - _SKIP, 0)], x[first + 2 * _SKIP], _POINTS // 5)[1:-1]
    )
    from_teacher = equations.from_teacher(x)
    return Landscape(equations, x, equations.pruned(from_teacher, x), from_teacher)


@lru_cache(maxsize=32)
def _table(activation: Activation) -> tuple[float, np.ndarray, np.ndarray]:
    """g(1), and at each u log(1 - G) and G'."""
    power = channel(activation).equilibrium.power
    _, slope, deficit = kernel_at(activation, _U)
    return power, np.log(deficit / power), slope / power


def _cost(gains: np.ndarray) -> np.ndarray:
    return np.log1p(gains) - gains / (1 + gains)
