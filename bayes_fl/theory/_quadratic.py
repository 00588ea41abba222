"""The fixed point for an activation with c_2 != 0, whose degree 2 is a problem of matrix denoising with the error u(t).

    u(tau) = 1 - sum_i v_i^2 q_i^2,    e = c_2^2 u(tau + r) + sum_i v_i^2 (g(1) - g(q_i)),    r = 2 c_2^2 a / d
    h_i = q_i / (1 - q_i) = v_i^2 (a g'(q_i) + b q_i)
    a = (n/d) / (D + e),    b = d (u(tau) - u(tau + r)) / |u'(tau)|

Given a and b, a feature's stationary h is read from a table, and so only those two numbers are iterated. Iterating the
q_i themselves is slow whenever some feature is near the onset of its overlap, and with many features one always is.

The equations are those of Barbier, Camilli, Nguyen, Pastore and Skerk (arXiv:2501.18530, 2505.24849), for readouts of
one order of magnitude and k, d -> infinity. Using them for any finite list of readouts is our own approximation.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import MatrixDenoising
from bayes_fl.theory._kernel import kernel_at
from bayes_fl.theory._noise import Noise

# Beyond e^30 the tables are straight lines, unless the activation has a jump.
_LOG_GAINS = (
    np.arange(-12, -5, 0.1),
    np.arange(-5, 8, 0.01),
    np.arange(8, 30, 0.1),
    np.arange(30, 90, 0.25),
    [200],
)
_GAINS = np.exp(np.concatenate(_LOG_GAINS))
_RANK_STEP, _SIZE_STEP = 0.005, 0.02  # of the logarithms, within which features count as one group
_LONGEST_LEAP = 0.005  # in log a and log b, so that no fixed point is jumped over
_MAX_ROUNDS = 5000
_CANDIDATES = 9  # counts of features that are tried at once


class Series(NamedTuple):
    """What the equations need of an activation. The arrays are at the overlaps h / (1 + h) of the tabulated gains."""

    quadratic: float  # c_2^2
    power: float  # g(1)
    slope: np.ndarray  # g'(q)
    gap_error: np.ndarray  # (g(1) - g(q)) / (1 - q)


@lru_cache(maxsize=32)
def series_of(activation: Activation) -> Series:
    squares, u = activation.hermite**2, np.log1p(_GAINS)
    _, slope, deficit = kernel_at(activation, u)
    return Series(float(squares[2]), float(squares[3:].sum()), slope, deficit * (1 + _GAINS))


class Groups(NamedTuple):
    """Runs of features with nearly equal readouts. The first 200 features each have their own."""

    weights: np.ndarray  # the mean v_i^2
    counts: np.ndarray


def groups_of(readouts: np.ndarray) -> Groups:
    weights = readouts**2
    ranks, sizes = (
        np.log(np.arange(1, weights.size + 1)) // _RANK_STEP,
        np.log(weights + 1e-60) // _SIZE_STEP,
    )
    firsts = np.flatnonzero(np.diff(ranks - sizes, prepend=-np.inf))
    counts = np.diff(firsts, append=weights.size)
    return Groups(np.add.reduceat(weights, firsts) / counts, counts)


class State(NamedTuple):
    """Each group's gain h, and what follows from them."""

    gains: np.ndarray
    errors: np.ndarray  # g(1) - g(q)
    error: float
    tau: float
    r: float
    fields: np.ndarray  # a and b
    settled: bool = True

    @property
    def overlaps(self) -> np.ndarray:
        return self.gains / (1 + self.gains)

    @property
    def learned(self) -> np.ndarray:
        """An overlap can grow continuously from 0, so this is a convention: it is above 0.5."""
        return self.gains > 1


@dataclass(frozen=True)
class QuadraticEquations:
    series: Series
    denoising: MatrixDenoising
    groups: Groups
    d: int
    n: float
    noise: Noise
    tolerance: float = 1e-8

    def state(self, gains: np.ndarray) -> State:
        """At any gains, stationary or not. At 0 its error is the universal one."""
        from scipy.optimize import brentq

        u, square, masses = (
            self.denoising.error,
            self.series.quadratic,
            self.groups.weights * self.groups.counts,
        )
        gaps = 1 / (1 + gains)
        errors = np.interp(gains, _GAINS, self.series.gap_error, left=self.series.power) * gaps
        tau = self.denoising.snr_for(masses @ (gains * gaps) ** 2 / (masses @ (gaps * (2 - gaps))))
        rest, rate = float(masses @ errors), 2 * square * self.n / self.d**2

        def surplus(log_r: float) -> float:
            return log_r + np.log(self.noise(rest + square * u(tau + np.exp(log_r))) / rate)

        bounds = np.log(rate / self.noise(rest + np.array([square * u(tau), 0])))
        r = float(np.exp(brentq(surplus, bounds[0] - 1e-9, bounds[1] + 1e-9)))
        error = float(rest + square * u(tau + r))
        b = self.d * float(u(tau) - u(tau + r)) / self.denoising.slope(tau)
        a = self.n / self.d / self.noise(error)
        return State(
            gains, errors, error, tau, r, np.array([a, max(b, 1e-12 * self.d * r)])
        )  # rounding can give b = 0

    def free_entropy(self, state: State) -> float:
        """F = -(n/2d) log(D + e) + sum_i (q_i + log(1 - q_i)) / 2 - (d/4) int_tau^(tau+r) (u(t) - u(tau + r)) dt."""
        from scipy.integrate import simpson

        steps = np.geomspace(1e-8 * min(state.r, max(state.tau, 1e-6)), state.r, 4001)
        excess = self.denoising.error(state.tau + steps) - self.denoising.error(state.tau + state.r)
        rows = self.groups.counts @ (state.overlaps - np.log1p(state.gains))
        fit = -self.n / self.d * self.noise.entropy(state.error)
        return float(fit + rows - self.d / 2 * simpson(excess * steps, x=np.log(steps))) / 2

    def stationary_weights(self, fields: np.ndarray) -> np.ndarray:
        """The v^2 at which each tabulated gain is stationary. It is stable where this rises."""
        return _GAINS / (fields[0] * self.series.slope + fields[1] * _GAINS / (1 + _GAINS))

    def least_learned_weight(self, state: State) -> float:
        """The v^2 above which a feature would be learned. Where it has two stable gains, by Maxwell's construction."""
        from scipy.optimize import isotonic_regression

        weights, steps = (
            self.stationary_weights(state.fields),
            np.gradient(np.log1p(_GAINS) + 1 / (1 + _GAINS)),
        )
        least = np.interp(1, _GAINS, isotonic_regression(weights, weights=steps / weights).x)
        return self._between_groups(least, state)

    def least_stable_weight(self, state: State) -> float:
        """The v^2 above which a feature that began as learned would stay so."""
        weights = self.stationary_weights(state.fields)
        return self._between_groups(
            np.interp(1, _GAINS, np.minimum.accumulate(weights[::-1])[::-1]), state
        )

    def _between_groups(self, least: float, state: State) -> float:
        """The nearest weight that parts the state's learned groups from the others."""
        count = state.learned.sum()
        bounds = np.concatenate([[np.inf], self.groups.weights, [0]])
        return float(np.clip(least, bounds[count + 1] * (1 + 1e-9), bounds[count] * (1 - 1e-9)))

    def iterate(self, state: State, held: int) -> State:
        """The first `held` groups take their highest stable gain, and the others their lowest."""
        first, others = np.split(self.groups.weights, [held])
        fields, before, rate = state.fields, np.zeros(2), 1.0
        for _ in range(_MAX_ROUNDS):
            weights = self.stationary_weights(fields)
            highest = np.interp(first, np.minimum.accumulate(weights[::-1])[::-1], _GAINS, left=0)
            lowest = np.interp(others, np.maximum.accumulate(weights), _GAINS, left=0)
            state = self.state(np.concatenate([highest, lowest]))
            change = np.log(state.fields / fields)
            if (size := np.abs(change).max()) * min(rate, 1) < self.tolerance:
                return state
            # Plain iteration cycles where the first overlap appears, and crawls near a transition.
            rate = (
                min(1.3 * rate, max(1, _LONGEST_LEAP / size)) if change @ before >= 0 else rate / 2
            )
            fields, before = fields * np.exp(rate * change), change
        return state._replace(settled=False)

    def from_teacher(self) -> State:
        size = self.groups.weights.size
        return self.iterate(self.state(np.full(size, 1e12)), held=size)

    def solve(self) -> tuple[State, State]:
        """The fixed point of highest F, and the one that is reached from the teacher's rows."""
        size = self.groups.weights.size
        bottom = self.iterate(self.state(np.zeros(size)), held=0)
        top = self.from_teacher()
        if not (differing := np.flatnonzero(top.overlaps - bottom.overlaps > 1e-3)).size:
            return top, top
        found = {-1: (self.free_entropy(bottom), bottom), size: (self.free_entropy(top), top)}
        low, high = differing[0], differing[-1] + 1
        while True:  # from a coarse choice of counts down to the neighbours of the best one
            counts = np.unique(np.linspace(low, high, _CANDIDATES).round().astype(int))
            for held in set(counts) - set(found):
                state = self.iterate(
                    self.state(np.concatenate([top.gains[:held], bottom.gains[held:]])), held
                )
                found[held] = self.free_entropy(state), state
            if high - low < _CANDIDATES:
                return max(found.values(), key=lambda pair: pair[0])[1], top
            best = int(np.argmax([found[held][0] for held in counts]))
            low, high = counts[max(best - 1, 0)], counts[min(best + 1, counts.size - 1)]
