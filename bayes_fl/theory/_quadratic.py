"""The fixed point for an activation with c_2 != 0, whose degree 2 is a matrix to be denoised.

u(t) is the error of that denoising at the signal-to-noise ratio t, of which the overlaps provide
tau and the labels r. With the readouts v_i, the noise variance D, and g, q and h as in
`_channel.py`,

    u(tau) = 1 - sum_i v_i^2 q_i^2,    r = 2 c_2^2 a / d,
    e = c_2^2 u(tau + r) + sum_i v_i^2 (g(1) - g(q_i)),
    h_i = q_i / (1 - q_i) = v_i^2 (a g'(q_i) + b q_i),
    a = (n/d) / (D + e),    b = d (u(tau) - u(tau + r)) / |u'(tau)|.

Given the *fields* a and b, a feature's stationary h is read from a table, and so only those two
numbers are iterated. Iterating the q_i themselves is slow whenever some feature is near the onset
of its overlap, and with many features one always is.

The equations are those of Barbier, Camilli, Nguyen, Pastore and Skerk (arXiv:2501.18530,
2505.24849), for readouts of one order of magnitude and k, d -> infinity. Using them for any finite
list of readouts is our own approximation.
"""

import heapq
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import MatrixDenoising, matrix_denoising
from bayes_fl.theory._channel import kernel_at, later_minima
from bayes_fl.theory._fixed_point import MAX_SPAN
from bayes_fl.theory._noise import Noise

# Beyond e^30 the tables are straight lines, unless the activation has a jump.
GAINS = np.exp(np.r_[-12:-5:0.1, -5:8:0.01, 8:30:0.1, 30:90:0.25, 200])
# Features count as one group within these steps of the logarithms of their rank and of v^2.
_RANK_STEP = 0.005
_WEIGHT_STEP = 0.02
_LONGEST_LEAP = 0.005  # in log a and log b, so that no fixed point is jumped over
_MAX_ROUNDS = 5000
_COUNTS_AT_ONCE = 9  # of learned groups, in the search for the highest F

# The search for transitions, in log n.
_FIRST_STEP = 1.5
_CROSSING_TOLERANCE = 0.003
_REACH = 2 * MAX_SPAN  # beyond which no feature is looked for
_MAX_REFINEMENTS = 50


class GainTable(NamedTuple):
    """What the equations need of an activation. The arrays are at the tabulated gains."""

    quadratic: float  # c_2^2
    power: float  # g(1)
    slope: np.ndarray  # g'(q)
    deficit_per_gap: np.ndarray  # (g(1) - g(q)) / (1 - q)


class QuadraticState(NamedTuple):
    """Each group's gain h, and what follows from them."""

    gains: np.ndarray
    deficits: np.ndarray  # g(1) - g(q)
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
        """Whether each overlap is above 0.5: a convention, since one can grow smoothly from 0."""
        return self.gains > 1


@dataclass(frozen=True)
class QuadraticEquations:
    """The equations at one n, for groups of features with nearly equal readouts."""

    table: GainTable
    denoising: MatrixDenoising
    weights: np.ndarray  # each group's mean v^2, in decreasing order
    counts: np.ndarray
    d: int
    n: float
    noise: Noise
    tolerance: float = 1e-8

    def state(self, gains: np.ndarray) -> QuadraticState:
        """Return the state at any gains, stationary or not."""
        from scipy.optimize import brentq

        table = self.table
        u = self.denoising.error
        masses = self.weights * self.counts
        gaps = 1 / (1 + gains)
        deficits = np.interp(gains, GAINS, table.deficit_per_gap, left=table.power) * gaps
        higher_error = float(masses @ deficits)
        known = masses @ (gains * gaps) ** 2
        unknown = masses @ (gaps * (2 - gaps))  # 1 - known, without cancellation
        tau = self.denoising.snr_for(known / unknown)

        # r and e depend on each other: r = signal / noise(e).
        signal = 2 * table.quadratic * self.n / self.d**2

        def surplus(log_r: float) -> float:
            error = higher_error + table.quadratic * u(tau + np.exp(log_r))
            return log_r + np.log(self.noise(error) / signal)

        extremes = higher_error + np.array([table.quadratic * u(tau), 0])
        low, high = np.log(signal / self.noise(extremes))
        r = float(np.exp(brentq(surplus, low - 1e-9, high + 1e-9)))
        error = float(higher_error + table.quadratic * u(tau + r))
        a = self.n / self.d / self.noise(error)
        b = self.d * float(u(tau) - u(tau + r)) / self.denoising.slope(tau)
        b = max(b, 1e-12 * self.d * r)  # rounding can give 0
        return QuadraticState(gains, deficits, error, tau, r, fields=np.array([a, b]))

    def universal(self) -> QuadraticState:
        """Return the state in which no feature has any overlap."""
        return self.state(np.zeros(self.counts.size))

    def from_teacher(self) -> QuadraticState:
        """Return the fixed point that is reached from the teacher's rows."""
        return self.iterate(self.state(np.full(self.counts.size, 1e12)), held=self.counts.size)

    def solve(self) -> tuple[QuadraticState, QuadraticState]:
        """Return the fixed point of highest F, and the one that is reached from the teacher."""
        bottom = self.iterate(self.universal(), held=0)
        top = self.from_teacher()
        differing = np.flatnonzero(top.overlaps - bottom.overlaps > 1e-3)
        if not differing.size:
            return top, top

        # By the number of groups that are held, from a coarse choice down to the best's neighbours.
        states = {-1: bottom, self.counts.size: top}
        values = {held: self.free_entropy(state) for held, state in states.items()}
        low = differing[0]
        high = differing[-1] + 1
        while True:
            counts = np.unique(np.linspace(low, high, _COUNTS_AT_ONCE).round().astype(int))
            for held in set(counts) - set(states):
                start = self.state(np.concatenate([top.gains[:held], bottom.gains[held:]]))
                states[held] = self.iterate(start, held)
                values[held] = self.free_entropy(states[held])
            if high - low < _COUNTS_AT_ONCE:
                return states[max(values, key=values.__getitem__)], top
            best = int(np.argmax([values[held] for held in counts]))
            low = counts[max(best - 1, 0)]
            high = counts[min(best + 1, counts.size - 1)]

    def iterate(self, state: QuadraticState, held: int) -> QuadraticState:
        """Return the fixed point where the first `held` groups take their highest stable gain.

        The others take their lowest.
        """
        fields = state.fields
        last_change = np.zeros(2)
        rate = 1.0
        for _ in range(_MAX_ROUNDS):
            stationary = self._stationary_weights(fields)
            highest = np.interp(self.weights[:held], later_minima(stationary), GAINS, left=0)
            rising = np.maximum.accumulate(stationary)
            lowest = np.interp(self.weights[held:], rising, GAINS, left=0)
            state = self.state(np.concatenate([highest, lowest]))
            change = np.log(state.fields / fields)
            size = np.abs(change).max()
            if size * min(rate, 1) < self.tolerance:
                return state
            # Plain iteration cycles where the first overlap appears, and crawls near a transition.
            has_turned = change @ last_change < 0
            rate = rate / 2 if has_turned else min(1.3 * rate, max(1, _LONGEST_LEAP / size))
            fields = fields * np.exp(rate * change)
            last_change = change
        return state._replace(settled=False)

    def free_entropy(self, state: QuadraticState) -> float:
        """Return F = -(n/2d) log(D + e) + sum_i (q_i + log(1 - q_i)) / 2 - (d/4) I.

        I is the integral of u(t) - u(tau + r) from tau to tau + r.
        """
        from scipy.integrate import simpson

        u = self.denoising.error
        steps = np.geomspace(1e-8 * min(state.r, max(state.tau, 1e-6)), state.r, 4001)
        excess = u(state.tau + steps) - u(state.tau + state.r)
        integral = simpson(excess * steps, x=np.log(steps))
        rows = self.counts @ (state.overlaps - np.log1p(state.gains))
        fit = -self.n / self.d * self.noise.entropy(state.error)
        return float(fit + rows - self.d / 2 * integral) / 2

    def least_learned_weight(self, from_teacher: bool) -> float:
        """Return the v^2 above which a feature is learned, at the optimum or `from_teacher`.

        Where a feature has two stable gains, Maxwell's construction picks the optimal one.
        """
        from scipy.optimize import isotonic_regression

        state = self.from_teacher() if from_teacher else self.solve()[0]
        stationary = self._stationary_weights(state.fields)
        if from_teacher:
            rising = later_minima(stationary)
        else:
            cost_steps = np.gradient(np.log1p(GAINS) + 1 / (1 + GAINS))
            rising = isotonic_regression(stationary, weights=cost_steps / stationary).x
        least = np.interp(1, GAINS, rising)

        # It must part the state's learned groups from the others.
        count = state.learned.sum()
        bounds = np.concatenate([[np.inf], self.weights, [0]])
        return float(np.clip(least, bounds[count + 1] * (1 + 1e-9), bounds[count] * (1 - 1e-9)))

    def _stationary_weights(self, fields: np.ndarray) -> np.ndarray:
        """Return the v^2 at which each tabulated gain is stationary: stable where this rises."""
        a, b = fields
        return GAINS / (a * self.table.slope + b * GAINS / (1 + GAINS))


def quadratic_equations(
    activation: Activation, readouts: np.ndarray, d: int, n: float, noise: Noise
) -> QuadraticEquations:
    """Return the equations for decreasing readouts. The first 200 each have their own group."""
    weights = readouts**2
    rank_bins = np.log(np.arange(1, weights.size + 1)) // _RANK_STEP
    weight_bins = np.log(weights + 1e-60) // _WEIGHT_STEP
    firsts = np.flatnonzero(np.diff(rank_bins - weight_bins, prepend=-np.inf))
    counts = np.diff(firsts, append=weights.size)
    return QuadraticEquations(
        table=gain_table(activation),
        denoising=matrix_denoising(readouts, d),
        weights=np.add.reduceat(weights, firsts) / counts,
        counts=counts,
        d=d,
        n=n,
        noise=noise,
    )


@lru_cache(maxsize=32)
def gain_table(activation: Activation) -> GainTable:
    """Return the activation's table."""
    squares = activation.hermite**2
    kernel = kernel_at(activation, np.log1p(GAINS))
    return GainTable(
        quadratic=float(squares[2]),
        power=float(squares[3:].sum()),
        slope=kernel.slope,
        deficit_per_gap=kernel.deficit * (1 + GAINS),
    )


def crossings(
    equations: QuadraticEquations, log_weights: np.ndarray, from_teacher: bool = False
) -> np.ndarray:
    """Return the n at which the overlap of each feature within `MAX_SPAN` passes 0.5.

    That is at the optimum, or at the fixed point that is reached `from_teacher`.

    At each n there is a least v^2 that is learned. Its *level*, -log v^2, is nearly linear in
    log n, so a few fixed points serve for any number of features. More are added where
    interpolation does worst, which is at first-order transitions.
    """
    targets = -log_weights[log_weights >= log_weights[0] - MAX_SPAN]
    levels: dict[float, float] = {}  # by log(n/d)

    def solve_at(log_ratio: float) -> None:
        at = replace(equations, n=equations.d * np.exp(log_ratio), tolerance=1e-5)
        levels[log_ratio] = -np.log(at.least_learned_weight(from_teacher))

    def holds_a_crossing(low: float, high: float) -> bool:
        return bool(np.any((levels[low] <= targets) & (targets <= levels[high])))

    start = float(np.log1p(equations.noise(0.0) / equations.table.quadratic))
    solve_at(start)
    while levels[min(levels)] >= targets[0]:
        solve_at(min(levels) - _FIRST_STEP)
    while levels[max(levels)] <= targets[-1] and max(levels) < start + _REACH:
        solve_at(max(levels) + _FIRST_STEP)

    # A heap of intervals, each after minus the doubt about it.
    intervals = pairwise(sorted(levels))
    doubtful = [(-_FIRST_STEP, *ends) for ends in intervals if holds_a_crossing(*ends)]
    for _ in range(len(doubtful) + _MAX_REFINEMENTS):
        if not doubtful or -doubtful[0][0] < _CROSSING_TOLERANCE:
            break
        _, low, high = heapq.heappop(doubtful)
        middle = (low + high) / 2
        solve_at(middle)
        miss = abs(np.interp(levels[middle], [levels[low], levels[high]], [low, high]) - middle)
        doubt = miss + (high - low) / 50  # a bend can cancel at the middle
        for ends in ((low, middle), (middle, high)):
            if holds_a_crossing(*ends):
                heapq.heappush(doubtful, (-doubt, *ends))

    log_ratios, found = np.transpose(sorted(levels.items()))
    rising = np.maximum.accumulate(found)
    return equations.d * np.exp(np.interp(targets, rising, log_ratios, right=np.inf))
