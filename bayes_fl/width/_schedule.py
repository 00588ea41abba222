"""Which features to drag between their unlearned and learned states, and when.

Several are dragged at once, at staggered phases, so that together they leave a steady error. A feature joins at
the end that it is already at, and leaves at the end that it favours. So the features that are not being dragged
move towards the self-consistent set, and each is measured among the others at equilibrium.
"""

import numpy as np
from scipy.special import expit, ndtri

from bayes_fl.teacher import FOUND_IN_DRAW
from bayes_fl.width._measurements import Estimates, Measurements, Pass
from bayes_fl.width._potential import UmbrellaPotential
from bayes_fl.width._umbrella import Windows

_RARE = 0.05  # a feature that is held, or lost, less often than this without a potential is not marginal
_DECIDED = 5.0  # nats
_FIRMER = 0.6  # nor is one whose 1 - overlap is below this share of that of every marginal feature
_NORMAL = ndtri((np.arange(41) + 0.5) / 41)


def count_errors(found: Estimates, tolerance: float) -> np.ndarray:
    """What each feature adds to the standard error of the mean count; 1 if it has yet to be measured."""
    rare = min(_RARE, tolerance / 8)  # what is not measured must stay small beside the tolerance
    measured, held = found.trips > 0, found.probabilities > rare
    marginal = measured & (np.abs(found.log_odds) < _DECIDED)
    loosest = found.learned_overlap[held].min(initial=1)
    reference = found.learned_overlap[marginal].max(initial=loosest)
    loose = (1 - found.learned_overlap > _FIRMER * (1 - reference)) & (found.learned_overlap < 0.97)
    candidate = held & (loose | (found.probabilities < 1 - rare))
    count_error = np.where(
        measured,
        expit(found.log_odds[:, None] + found.se[:, None] * _NORMAL).std(axis=1),
        candidate,
    )
    count_error[measured] *= found.coupled.leverage(found.own)
    return count_error


class Schedule:
    """The potentials of one chain. `phases` run up through the windows and down again."""

    def __init__(
        self,
        flat: UmbrellaPotential,
        windows: Windows,
        measurements: Measurements,
        rng: np.random.Generator,
    ) -> None:
        self._flat, self._windows, self._measurements = flat, windows, measurements
        k, self._count = len(flat.centres), len(windows.centres)
        # The golden ratio spreads the phases of neighbouring ranks evenly.
        self._phases = ((rng.random() + 0.618034 * np.arange(k)) % 1 * 2 * self._count).astype(int)
        self._room = int(np.clip(k // 4, 1, 12))
        self._passes: dict[int, list[tuple[np.ndarray, float]]] = {}

    @property
    def dragged(self) -> list[int]:
        return list(self._passes)

    def potential(self) -> UmbrellaPotential:
        stiffness = np.zeros_like(self._flat.stiffness)
        stiffness[self.dragged] = self._windows.stiffness
        window = np.minimum(self._phases, 2 * self._count - 1 - self._phases)
        return self._flat._replace(
            stiffness=stiffness, centres=self._windows.centres[window].astype(stiffness.dtype)
        )

    def record(self, overlaps: np.ndarray) -> None:
        """Note the draws made under `potential`, and move to the next window."""
        self._measurements.watch(overlaps, self.potential().stiffness == 0)
        errors = self._measurements.errors(overlaps)
        self._phases = (self._phases + 1) % (2 * self._count)
        for feature, visited in self._passes.items():
            visited.append((overlaps[:, feature], errors.sum() - errors[feature]))
            if len(visited) == self._count:
                upward = bool(self._phases[feature])
                draws, others = zip(*visited[:: 1 if upward else -1], strict=True)
                self._measurements.add(
                    feature, upward, Pass(np.array(draws), float(np.mean(others)))
                )

    def choose(
        self, overlaps: np.ndarray, found: Estimates, urgency: np.ndarray, passes: np.ndarray
    ) -> None:
        """Let features join and leave. `passes` counts those begun, up less down, over all chains."""
        held, favoured = overlaps[-1] > FOUND_IN_DRAW, found.probabilities > 0.5
        misplaced = (np.abs(found.log_odds) > 2) & (held != favoured)
        ranked = np.argsort(-(urgency + misplaced), kind="stable")[: self._room]
        wanted = set(ranked[(urgency + misplaced)[ranked] > 0])
        for feature in np.flatnonzero(self._phases % self._count == 0).tolist():
            at_top = bool(self._phases[feature])
            if self._passes.pop(feature, None) is None:
                stays = (
                    feature in wanted and held[feature] == at_top and len(self._passes) < self._room
                )
            elif found.trips[feature]:
                stays = feature in wanted or favoured[feature] != at_top
            else:  # the first round trip must be completed
                stays = feature in wanted or (
                    passes[feature] > 0 if at_top else passes[feature] < 0
                )
            if stays:
                self._passes[feature] = []
                passes[feature] += -1 if at_top else 1
