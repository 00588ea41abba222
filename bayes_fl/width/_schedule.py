"""Which features to drag between their unlearned and learned states, and when.

Several are dragged at once, at staggered phases, so that together they leave a steady error. A feature joins at
the end that it is already at, and leaves at the end that it favours. So the features that are not being dragged
move towards the self-consistent set, and each is measured among the others at equilibrium.
"""

import numpy as np
from scipy.special import expit, ndtri

from bayes_fl.posterior._springs import HELD, Springs
from bayes_fl.width._ledger import Estimates, Ledger, Pass
from bayes_fl.width._umbrella import Windows

_RARE = 0.05  # a feature that is held, or lost, less often than this without springs is not marginal
_DECIDED = 5.0  # nats
_FIRMER = 0.6  # nor is one whose 1 - hold is below this share of that of every marginal feature
_NORMAL = ndtri((np.arange(41) + 0.5) / 41)


def doubts(found: Estimates, tolerance: float) -> np.ndarray:
    """What each feature adds to the standard error of the mean count; 1 if it has yet to be measured."""
    rare = min(_RARE, tolerance / 8)  # what is not measured must stay small beside the tolerance
    measured, held = found.trips > 0, found.probabilities > rare
    marginal = measured & (np.abs(found.log_odds) < _DECIDED)
    loosest = found.learned_hold[held].min(initial=1)
    reference = found.learned_hold[marginal].max(initial=loosest)
    loose = (1 - found.learned_hold > _FIRMER * (1 - reference)) & (found.learned_hold < 0.97)
    candidate = held & (loose | (found.probabilities < 1 - rare))
    doubt = np.where(measured, expit(found.log_odds[:, None] + found.se[:, None] * _NORMAL).std(axis=1), candidate)
    doubt[measured] *= found.coupled.leverage(found.own)
    return doubt


class Schedule:
    """The springs of one chain. `phases` run up through the windows and down again."""

    def __init__(self, slack: Springs, windows: Windows, ledger: Ledger, rng: np.random.Generator) -> None:
        self._slack, self._windows, self._ledger = slack, windows, ledger
        k, self._count = len(slack.centres), len(windows.centres)
        # The golden ratio spreads the phases of neighbouring ranks evenly.
        self._phases = ((rng.random() + 0.618034 * np.arange(k)) % 1 * 2 * self._count).astype(int)
        self._room = int(np.clip(k // 4, 1, 12))
        self._passes: dict[int, list[tuple[np.ndarray, float]]] = {}

    @property
    def dragged(self) -> list[int]:
        return list(self._passes)

    def springs(self) -> Springs:
        stiffness = np.zeros_like(self._slack.stiffness)
        stiffness[self.dragged] = self._windows.stiffness
        window = np.minimum(self._phases, 2 * self._count - 1 - self._phases)
        return self._slack._replace(stiffness=stiffness, centres=self._windows.centres[window].astype(stiffness.dtype))

    def record(self, holds: np.ndarray) -> None:
        """Note the draws made under `springs`, and move to the next window."""
        self._ledger.watch(holds, self.springs().stiffness == 0)
        errors = self._ledger.errors(holds)
        self._phases = (self._phases + 1) % (2 * self._count)
        for feature, visited in self._passes.items():
            visited.append((holds[:, feature], errors.sum() - errors[feature]))
            if len(visited) == self._count:
                upward = bool(self._phases[feature])
                draws, others = zip(*visited[:: 1 if upward else -1], strict=True)
                self._ledger.add(feature, upward, Pass(np.array(draws), float(np.mean(others))))

    def choose(self, holds: np.ndarray, found: Estimates, urgency: np.ndarray, passes: np.ndarray) -> None:
        """Let features join and leave. `passes` counts those begun, up less down, over all chains."""
        held, favoured = holds[-1] > HELD, found.probabilities > 0.5
        misplaced = (np.abs(found.log_odds) > 2) & (held != favoured)
        ranked = np.argsort(-(urgency + misplaced), kind="stable")[: self._room]
        wanted = set(ranked[(urgency + misplaced)[ranked] > 0])
        for feature in np.flatnonzero(self._phases % self._count == 0).tolist():
            at_top = bool(self._phases[feature])
            if self._passes.pop(feature, None) is None:
                stays = feature in wanted and held[feature] == at_top and len(self._passes) < self._room
            elif found.trips[feature]:
                stays = feature in wanted or favoured[feature] != at_top
            else:  # the first round trip must be completed
                stays = feature in wanted or (passes[feature] > 0 if at_top else passes[feature] < 0)
            if stays:
                self._passes[feature] = []
                passes[feature] += -1 if at_top else 1
