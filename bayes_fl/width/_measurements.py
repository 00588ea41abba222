"""What has been measured of each feature so far, and what follows from it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_fl.teacher import FOUND_IN_DRAW, Problem
from bayes_fl.width._coupling import Coupled, shared_gain
from bayes_fl.width._umbrella import GRID, Windows, log_odds, state_means

_UNKNOWN_SCATTER = 3.0  # nats between round trips, until some have been repeated
_POOLED = 3  # round trips' worth of weight that the scatter of all features has in that of one
_MEMORY = 40  # windows over which the overlaps of the free features are averaged


class Pass(NamedTuple):
    """One feature, dragged through every window in one direction."""

    overlaps: np.ndarray  # (window, draw), by increasing centre
    others: float  # the mean error that the other features left meanwhile


class RoundTrip(NamedTuple):
    log_odds: float
    lag: float  # half of how much the way down exceeds the way up
    others: float


class Estimates(NamedTuple):
    """Arrays over all features. The first three are NaN for one that has made no round trip."""

    log_odds: np.ndarray
    se: np.ndarray
    lag: np.ndarray
    trips: np.ndarray
    probabilities: (
        np.ndarray
    )  # of being learned; without a round trip, the share of free draws that held it
    learned_overlap: np.ndarray
    own: np.ndarray  # a_j of the measured features
    coupled: Coupled


class Measurements:
    def __init__(self, problem: Problem, windows: Windows) -> None:
        self._problem, self._windows = problem, windows
        squares = problem.model.activation.hermite**2
        self._deficit = (1 - GRID.clip(max=1)[:, None] ** np.arange(2, squares.size)) @ squares[2:]
        self._weights = problem.readouts**2
        self._passes: dict[tuple[int, bool], list[Pass]] = defaultdict(list)
        self._trips: dict[int, list[RoundTrip]] = defaultdict(list)
        self.profiles: dict[
            int, np.ndarray
        ] = {}  # log probabilities on the grid, from all round trips
        self._free = np.zeros(
            (3, problem.k)
        )  # draws without a potential; those that held; the sum of their overlaps
        self._recent = np.zeros(problem.k)
        self._watched = 0

    def errors(self, overlaps: np.ndarray) -> np.ndarray:
        """The nonlinear error that each feature leaves, as a mean over the draws in `overlaps`."""
        return self._weights * np.interp(overlaps, GRID, self._deficit).mean(axis=0)

    def watch(self, overlaps: np.ndarray, free: np.ndarray) -> None:
        """Note some draws of one chain."""
        held = overlaps > FOUND_IN_DRAW
        self._free += free * np.array(
            [np.full(len(free), len(overlaps)), held.sum(axis=0), (overlaps * held).sum(axis=0)]
        )
        self._watched += 1
        self._recent += (self.errors(overlaps) - self._recent) / min(self._watched, _MEMORY)

    def add(self, feature: int, upward: bool, made: Pass) -> None:
        self._passes[feature, upward].append(made)
        pairs = list(zip(self._passes[feature, True], self._passes[feature, False], strict=False))
        if len(pairs) > len(self._trips[feature]):
            up, down = pairs[-1]
            both, *each = (
                log_odds(self._windows.log_probabilities(overlaps))
                for overlaps in (
                    np.hstack([up.overlaps, down.overlaps]),
                    up.overlaps,
                    down.overlaps,
                )
            )
            self._trips[feature].append(
                RoundTrip(both, (each[1] - each[0]) / 2, (up.others + down.others) / 2)
            )
            everything = np.hstack([one.overlaps for pair in pairs for one in pair])
            self.profiles[feature] = self._windows.log_probabilities(everything)

    def estimates(self) -> Estimates:
        n, k, noise_var = self._problem.n, self._problem.k, self._problem.noise_var
        measured = np.array(sorted(self.profiles), dtype=int)
        odds, se, lag, own, powers, squares = np.full((6, k), np.nan)
        trips, errors = np.zeros(k, dtype=int), self._recent.copy()
        probabilities, learned_overlap = self._free[1:] / np.maximum(self._free[:2], 1)
        for j in measured:
            errors[j], learned = self._weights[j] * np.array(
                state_means(self.profiles[j], self._deficit)
            )
            powers[j], learned_overlap[j] = (
                errors[j] - learned,
                state_means(self.profiles[j], GRID)[1],
            )
            values, lags, others = np.transpose(self._trips[j])
            values = values - shared_gain(n, noise_var + others + errors[j], powers[j])
            own[j], squares[j], lag[j], trips[j] = (
                values.mean(),
                values.var() * values.size,
                lags.mean(),
                values.size,
            )
        coupled = Coupled(n, noise_var + errors.sum(), powers[measured])
        odds[measured] = coupled.log_odds(own[measured])
        probabilities[measured] = expit(odds[measured])
        repeats = trips[measured] - 1
        pooled = (_UNKNOWN_SCATTER**2 + squares[measured].sum()) / (1 + repeats.sum())
        se[measured] = np.sqrt(
            (_POOLED * pooled + squares[measured]) / (_POOLED + repeats) / trips[measured]
        )
        return Estimates(
            odds, se, lag, trips, probabilities, learned_overlap, own[measured], coupled
        )
