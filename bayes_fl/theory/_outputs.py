"""The fixed point of a teacher with m outputs, for an activation with c_2 = 0.

Row i of V is the vector v_i of feature i's readouts, and g, q and h are as in `_channel.py`. The
errors of the outputs have the covariance E, and a label is weighed by A = (n/d) (D I + E)^-1. For
each input coordinate, the k rows then have the posterior covariance

    C = (I + diag(h) + c_1^2 V A V^T)^-1,    q_i = 1 - C_ii,    h_i = g'(q_i) v_i^T A v_i,
    E = c_1^2 V^T C V + sum_i v_i v_i^T (g(1) - g(q_i)),
    F = -(n/2d) log det(D I + E) + (sum_i q_i + log det C) / 2.

The linear part is inside these equations, since m outputs reveal m combinations of the rows. They
leave out what degrees 3 and up owe to correlations between rows. The derivation is our own.

The first term of F is convex in C, so each round of the equations raises F.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.theory._quadratic import GAINS, GainTable, gain_table

_KNOWN = 1e12  # the gain of a feature that starts at the teacher's
_TOLERANCE = 1e-7  # of a round's relative change
_MAX_ROUNDS = 3000
_AT_ONCE = 9  # starts in one step of the search for the highest F

# The search for transitions, in log n.
_FIRST_STEP = 1.5
_REACH = 45.0  # beyond which no feature is looked for
_CROSSING_TOLERANCE = 0.01
_MAX_REFINEMENTS = 300


class OutputStates(NamedTuple):
    """Some states, which are along the first axis of each array."""

    gains: np.ndarray
    gaps: np.ndarray  # 1 - q
    errors: np.ndarray  # each feature's term of tr E from degrees 3 and up
    linear_error: np.ndarray  # the first term of tr E
    weighing: np.ndarray  # A
    entropy: np.ndarray  # the second term of F
    settled: np.ndarray

    @property
    def learned(self) -> np.ndarray:
        """Whether each overlap is above 0.5. With a linear part, every feature has some."""
        return self.gaps < 0.5

    def only(self, index: int) -> "OutputStates":
        """Return one of the states, without the first axis."""
        return OutputStates(*(part[index] for part in self))


@dataclass(frozen=True)
class OutputEquations:
    """The equations at one n. Make them with `output_equations`."""

    table: GainTable
    slope: float  # c_1
    readouts: np.ndarray  # V, with at most as many columns as rows
    noise_var: float
    samples_per_dimension: float

    def iterate(self, gains: np.ndarray, finds_features: bool = True) -> OutputStates:
        """Return the fixed points that are reached from these gains, of shape (state, feature)."""
        states = self._states(gains, self._weighing(self._covariance(1 / (1 + gains))), 0.0)
        for _ in range(_MAX_ROUNDS):
            slopes = np.interp(1 / states.gaps - 1, GAINS, self.table.slope, left=0)
            gains = finds_features * slopes * self.snr(states)
            states = self._states(gains, states.weighing, states.gaps, finds_features)
            if states.settled.all():
                break
        return states

    def snr(self, states: OutputStates) -> np.ndarray:
        """Return v_i^T A v_i."""
        return np.vecdot(self.readouts @ states.weighing, self.readouts)

    def free_entropy(self, states: OutputStates) -> np.ndarray:
        """Return F, less its value for E = 0 and C = I."""
        relative = states.weighing * self.noise_var / self.samples_per_dimension
        return self.samples_per_dimension / 2 * np.linalg.slogdet(relative)[1] + states.entropy

    def universal(self) -> OutputStates:
        """Return the state of a student that learns only the linear part."""
        return self.iterate(np.zeros((1, len(self.readouts))), finds_features=False).only(0)

    def from_teacher(self) -> OutputStates:
        """Return the fixed point that is reached from the teacher's rows."""
        return self.iterate(np.full((1, len(self.readouts)), _KNOWN)).only(0)

    def optimum(self) -> OutputStates:
        """Return the fixed point of highest F that a search over the learned features finds.

        It tries the strongest so many of the features in doubt, and then changes single ones.
        """
        ends = self.iterate(np.outer([0, _KNOWN], np.ones(len(self.readouts))))
        bottom, top = ends.only(0), ends.only(1)
        doubtful = np.flatnonzero(bottom.gaps > 1.01 * top.gaps)
        doubtful = doubtful[np.argsort(top.gaps[doubtful])]
        places = np.arange(doubtful.size)

        def best_of(held: np.ndarray) -> tuple[int, OutputStates]:
            """Return the best start and its end. A row says which doubtful features begin known."""
            gains = np.tile(bottom.gains, (len(held), 1))
            gains[:, doubtful] = np.where(held, top.gains[doubtful], gains[:, doubtful])
            states = self.iterate(gains)
            index = int(self.free_entropy(states).argmax())
            return index, states.only(index)

        low = 0
        high = doubtful.size
        while True:
            counts = np.unique(np.linspace(low, high, _AT_ONCE).round().astype(int))
            index, best = best_of(places < counts[:, None])
            if high - low < _AT_ONCE:
                break
            low = counts[max(index - 1, 0)]
            high = counts[min(index + 1, counts.size - 1)]

        held = places < counts[index]
        nearest = np.argsort(np.abs(places - counts[index] + 0.5))[: 2 * _AT_ONCE]
        changes = places == np.append(-1, nearest)[:, None]  # the first changes nothing
        while True:
            index, rival = best_of(held ^ changes)
            if self.free_entropy(rival) <= self.free_entropy(best) + 1e-6:
                return best
            held = held ^ changes[index]
            best = rival

    def _states(
        self,
        gains: np.ndarray,
        weighing: np.ndarray,
        gaps_before: np.ndarray | float,
        finds_features: bool = True,
    ) -> OutputStates:
        """Return the states that h and A give. C is found by Woodbury's identity."""
        V = self.readouts
        variances = 1 / (1 + gains)
        scaled = variances[..., None] * V
        prior = V.T @ scaled  # the covariance of V^T W, but for the linear part
        damping = np.eye(V.shape[1]) + self.slope**2 * weighing @ prior
        inverse = np.linalg.inv(damping)
        revealed = np.vecdot(scaled @ (self.slope**2 * inverse @ weighing), scaled)
        gaps = np.maximum(variances - revealed, 1e-14 * variances)  # rounding can give 0
        linear = self.slope**2 * prior @ inverse
        felt = gaps if finds_features else np.ones_like(gaps)
        following = self._weighing(self._covariance(felt) + linear)

        change = np.abs(gaps_before / gaps - 1).max(axis=1)
        change += np.abs(np.linalg.slogdet(following)[1] - np.linalg.slogdet(weighing)[1])
        log_determinant = -np.log1p(gains).sum(axis=1) - np.linalg.slogdet(damping)[1]
        return OutputStates(
            gains=gains,
            gaps=gaps,
            errors=self._deficits(felt) * np.vecdot(V, V),
            linear_error=np.linalg.trace(linear),
            weighing=following,
            entropy=(np.sum(1 - gaps, axis=1) + log_determinant) / 2,
            settled=change < _TOLERANCE,
        )

    def _deficits(self, gaps: np.ndarray) -> np.ndarray:
        """Return g(1) - g(q)."""
        table = self.table
        return gaps * np.interp(1 / gaps - 1, GAINS, table.deficit_per_gap, left=table.power)

    def _covariance(self, gaps: np.ndarray) -> np.ndarray:
        """Return the second term of E."""
        return self.readouts.T @ (self._deficits(gaps)[..., None] * self.readouts)

    def _weighing(self, covariance: np.ndarray) -> np.ndarray:
        noise = self.noise_var * np.eye(self.readouts.shape[1])
        return self.samples_per_dimension * np.linalg.inv(noise + covariance)


def output_equations(
    activation: Activation, readouts: np.ndarray, noise_var: float, samples_per_dimension: float
) -> OutputEquations:
    """Return the equations. Directions of the outputs that no feature reaches are left out."""
    return OutputEquations(
        table=gain_table(activation),
        slope=float(activation.hermite[1]),
        readouts=np.linalg.qr(readouts.T).R.T,
        noise_var=noise_var,
        samples_per_dimension=samples_per_dimension,
    )


def transitions(
    equations: OutputEquations, solve: Callable[[OutputEquations], OutputStates]
) -> np.ndarray:
    """Return the n/d from which `solve` has each feature learned, or infinity if it never has."""
    learned: dict[float, np.ndarray] = {}  # by log(n/d)

    def solve_at(log_ratio: float) -> None:
        at = replace(equations, samples_per_dimension=np.exp(log_ratio))
        learned[log_ratio] = solve(at).learned

    solve_at(0.0)
    while learned[min(learned)].any():
        solve_at(min(learned) - _FIRST_STEP)
    has_readout = equations.readouts.any(axis=1)
    while not learned[max(learned)][has_readout].all() and max(learned) < _REACH:
        solve_at(max(learned) + _FIRST_STEP)

    # A heap of the intervals in which some feature is learned, the widest first.
    intervals: list[tuple[float, float, float]] = []

    def consider(*points: float) -> None:
        for low, high in pairwise(points):
            if high - low > _CROSSING_TOLERANCE and np.any(learned[low] != learned[high]):
                heapq.heappush(intervals, (low - high, low, high))

    consider(*sorted(learned))
    for _ in range(_MAX_REFINEMENTS):
        if not intervals:
            break
        _, low, high = heapq.heappop(intervals)
        solve_at((low + high) / 2)
        consider(low, (low + high) / 2, high)

    points = np.array([*sorted(learned), np.inf])
    unlearned = ~np.array([learned[point] for point in points[:-1]])
    last = len(unlearned) - 1 - unlearned[::-1].argmax(axis=0)  # at which each is unlearned
    return np.exp((points[last] + points[last + 1]) / 2)
