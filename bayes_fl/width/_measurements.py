"""What has been measured of each feature so far, and what follows from it.

To any one feature, what the others leave unexplained is more noise. So a set of learned features,
s_j = 1, has the weight exp(sum_j a_j s_j) V^(-n/2). Here V = V_0 - sum_j p_j s_j is the noise
variance plus the error, p_j is the error that learning feature j removes, and a_j is what is
measured. Writing V^(-n/2) as an integral of exp(-t V) t^(n/2 - 1) makes the features independent
given t, so the sum over all sets is one quadrature.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax

from bayes_fl.teacher import FOUND_IN_DRAW, Problem
from bayes_fl.width._umbrella import GRID, Windows, log_odds, state_means

_UNKNOWN_SCATTER = 3.0  # nats between round trips, until some have been repeated
_POOLED = 3  # round trips' worth of weight that the scatter of all features has in that of one
_MEMORY = 40  # windows over which the overlaps of the free features are averaged


class Coupled(NamedTuple):
    """Features that are coupled through the error that they leave. `own` holds their a_j."""

    n: int
    variance: float  # V_0
    powers: np.ndarray  # p_j

    def log_odds(self, own: np.ndarray) -> np.ndarray:
        """Return each feature's log odds of being learned, over all states of the others."""
        fields, log_weights = self._given_t(own)
        learned = logsumexp(log_weights[:, None] + log_expit(fields), axis=0)
        unlearned = logsumexp(log_weights[:, None] + log_expit(-fields), axis=0)
        return learned - unlearned

    def leverage(self, own: np.ndarray) -> np.ndarray:
        """Return what learning each feature adds to the mean count, which is 1 without coupling."""
        fields, log_weights = self._given_t(own)
        others = expit(fields).sum(axis=1, keepdims=True) - expit(fields)
        if_learned = softmax(log_weights[:, None] + log_expit(fields), axis=0)
        if_unlearned = softmax(log_weights[:, None] + log_expit(-fields), axis=0)
        return 1 + np.sum((if_learned - if_unlearned) * others, axis=0)

    def draw_counts(self, own: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws of the number of features that are learned."""
        fields, log_weights = self._given_t(own)
        chosen = fields[rng.choice(len(fields), size, p=softmax(log_weights))]
        return np.sum(rng.random(chosen.shape) < expit(chosen), axis=1)

    def _given_t(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's log odds at each node t, and the nodes' log weights."""
        spread = np.sqrt(2 / self.n)  # of log t, given the set
        low, high = np.log(self.n / 2 / (self.variance - np.array([0, self.powers.sum()])))
        t = np.exp(np.arange(low - 8 * spread, high + 8 * spread, spread / 2))
        fields = own + t[:, None] * self.powers
        over_states = np.logaddexp(0, fields).sum(axis=1)
        return fields, self.n / 2 * np.log(t) - t * self.variance + over_states


class Drag(NamedTuple):
    """One feature, dragged through every window in one direction."""

    overlaps: np.ndarray  # (window, draw), by increasing centre
    others: float  # the mean error that the other features left meanwhile


class RoundTrip(NamedTuple):
    """A drag up and a drag down."""

    log_odds: float
    lag: float  # half of how much the way down exceeds the way up
    others: float


class Estimates(NamedTuple):
    """Arrays over all features. The first three are NaN for one that has made no round trip.

    Attributes:
        probabilities: Of being learned. Without a round trip, it is the share of the draws without
            a potential that held the feature.
        own: The a_j of the measured features alone.
    """

    log_odds: np.ndarray
    se: np.ndarray
    lag: np.ndarray
    trips: np.ndarray
    probabilities: np.ndarray
    learned_overlap: np.ndarray
    own: np.ndarray
    coupled: Coupled


class Measurements:
    """Collects the draws of all chains.

    Attributes:
        profiles: Each measured feature's log probabilities on the grid, from all its round trips.
    """

    def __init__(self, problem: Problem, windows: Windows) -> None:
        self._problem = problem
        self._windows = windows
        squares = problem.perceptron.activation.hermite**2
        powers = GRID.clip(max=1)[:, None] ** np.arange(2, squares.size)
        self._deficit = (1 - powers) @ squares[2:]  # the error of a unit readout at each overlap
        self._weights = problem.readouts**2
        self._drags: dict[tuple[int, bool], list[Drag]] = defaultdict(list)
        self._trips: dict[int, list[RoundTrip]] = defaultdict(list)
        self.profiles: dict[int, np.ndarray] = {}
        # Of the draws in which each feature had no potential.
        self._free_draws = np.zeros(problem.k)
        self._held_draws = np.zeros(problem.k)
        self._held_overlaps = np.zeros(problem.k)
        self._recent_errors = np.zeros(problem.k)
        self._watched = 0

    def errors(self, overlaps: np.ndarray) -> np.ndarray:
        """Return the nonlinear error that each feature leaves, as a mean over these draws."""
        return self._weights * np.interp(overlaps, GRID, self._deficit).mean(axis=0)

    def watch(self, overlaps: np.ndarray, free: np.ndarray) -> None:
        """Note some draws of one chain, in which the `free` features had no potential."""
        held = overlaps > FOUND_IN_DRAW
        self._free_draws += free * len(overlaps)
        self._held_draws += free * held.sum(axis=0)
        self._held_overlaps += free * (overlaps * held).sum(axis=0)
        self._watched += 1
        change = self.errors(overlaps) - self._recent_errors
        self._recent_errors += change / min(self._watched, _MEMORY)

    def add(self, feature: int, upward: bool, drag: Drag) -> None:
        """Note a drag. Together with one in the other direction, it makes a round trip."""
        self._drags[feature, upward].append(drag)
        pairs = list(zip(self._drags[feature, True], self._drags[feature, False], strict=False))
        if len(pairs) == len(self._trips[feature]):
            return

        def profile(*drags: Drag) -> np.ndarray:
            return self._windows.log_probabilities(np.hstack([one.overlaps for one in drags]))

        up, down = pairs[-1]
        trip = RoundTrip(
            log_odds=log_odds(profile(up, down)),
            lag=(log_odds(profile(down)) - log_odds(profile(up))) / 2,
            others=(up.others + down.others) / 2,
        )
        self._trips[feature].append(trip)
        self.profiles[feature] = profile(*(one for pair in pairs for one in pair))

    def estimates(self) -> Estimates:
        """Return what all the draws so far say."""
        problem = self._problem
        measured = np.array(sorted(self.profiles), dtype=int)
        odds, se, lag, own, powers, squares = np.full((6, problem.k), np.nan)
        trips = np.zeros(problem.k, dtype=int)
        errors = self._recent_errors.copy()
        probabilities = self._held_draws / np.maximum(self._free_draws, 1)
        learned_overlap = self._held_overlaps / np.maximum(self._held_draws, 1)
        for j in measured:
            unlearned, learned = state_means(self.profiles[j], self._deficit)
            errors[j] = self._weights[j] * unlearned
            powers[j] = self._weights[j] * (unlearned - learned)
            _, learned_overlap[j] = state_means(self.profiles[j], GRID)
            values, lags, others = np.transpose(self._trips[j])
            # Less the part of the log odds that is due to the fall of V.
            variances = problem.assumed_noise_var + others + errors[j]
            values = values + problem.n / 2 * np.log1p(-powers[j] / variances)
            own[j] = values.mean()
            squares[j] = values.var() * values.size
            lag[j] = lags.mean()
            trips[j] = values.size

        coupled = Coupled(problem.n, problem.assumed_noise_var + errors.sum(), powers[measured])
        odds[measured] = coupled.log_odds(own[measured])
        probabilities[measured] = expit(odds[measured])
        repeats = trips[measured] - 1
        pooled = (_UNKNOWN_SCATTER**2 + squares[measured].sum()) / (1 + repeats.sum())
        variance_of_trip = (_POOLED * pooled + squares[measured]) / (_POOLED + repeats)
        se[measured] = np.sqrt(variance_of_trip / trips[measured])
        return Estimates(
            log_odds=odds,
            se=se,
            lag=lag,
            trips=trips,
            probabilities=probabilities,
            learned_overlap=learned_overlap,
            own=own[measured],
            coupled=coupled,
        )
