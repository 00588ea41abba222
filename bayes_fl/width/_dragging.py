"""Which features to drag between their unlearned and learned states, and when.

Several are dragged at once, at staggered phases, so that together they leave a steady error. A
feature joins at the end that it is already at, and leaves at the end that it favours. So the
features that are not being dragged move towards the self-consistent set, and each is measured among
the others at equilibrium.
"""

import numpy as np
from scipy.special import expit, ndtri

from bayes_fl.teacher import FOUND_IN_DRAW
from bayes_fl.width._measurements import Drag, Estimates, Measurements
from bayes_fl.width._umbrella import UmbrellaPotential, Windows

# A feature is not marginal if it is held, or lost, less often than this without a potential,
_RARE = 0.05
# or if its 1 - overlap is below this share of that of every marginal feature.
_FIRMER = 0.6
_DECIDED = 5.0  # nats
_NORMAL = ndtri((np.arange(41) + 0.5) / 41)


def count_errors(found: Estimates, tolerance: float) -> np.ndarray:
    """Return what each feature adds to the count's standard error, or 1 if it awaits measuring."""
    rare = min(_RARE, tolerance / 8)  # what is not measured must stay small beside the tolerance
    measured = found.trips > 0
    held = found.probabilities > rare
    marginal = measured & (np.abs(found.log_odds) < _DECIDED)
    loosest = found.learned_overlap[held].min(initial=1)
    reference = found.learned_overlap[marginal].max(initial=loosest)
    loose = (1 - found.learned_overlap > _FIRMER * (1 - reference)) & (found.learned_overlap < 0.97)
    awaits = held & (loose | (found.probabilities < 1 - rare))
    plausible = expit(found.log_odds[:, None] + found.se[:, None] * _NORMAL)
    errors = np.where(measured, plausible.std(axis=1), awaits)
    errors[measured] *= found.coupled.leverage(found.own)
    return errors


class Dragging:
    """The potentials of one chain. A feature's *phase* runs up through the windows, and down."""

    def __init__(
        self,
        flat: UmbrellaPotential,
        windows: Windows,
        measurements: Measurements,
        rng: np.random.Generator,
    ) -> None:
        self._flat = flat
        self._windows = windows
        self._measurements = measurements
        self._count = len(windows.centres)
        k = len(flat.centres)
        # The golden ratio spreads the phases of neighbouring ranks evenly.
        self._phases = ((rng.random() + 0.618034 * np.arange(k)) % 1 * 2 * self._count).astype(int)
        self._room = int(np.clip(k // 4, 1, 12))
        # For each feature that is being dragged, its overlaps and the others' error in each window.
        self._visits: dict[int, list[tuple[np.ndarray, float]]] = {}

    @property
    def dragged(self) -> list[int]:
        return list(self._visits)

    def potential(self) -> UmbrellaPotential:
        """Return the potential that holds each dragged feature in its present window."""
        stiffness = np.zeros_like(self._flat.stiffness)
        stiffness[self.dragged] = self._windows.stiffness
        window = np.minimum(self._phases, 2 * self._count - 1 - self._phases)
        centres = self._windows.centres[window].astype(stiffness.dtype)
        return self._flat._replace(stiffness=stiffness, centres=centres)

    def record(self, overlaps: np.ndarray) -> None:
        """Note the draws made under `potential`, and move to the next window."""
        self._measurements.watch(overlaps, free=self.potential().stiffness == 0)
        errors = self._measurements.errors(overlaps)
        self._phases = (self._phases + 1) % (2 * self._count)
        for feature, visited in self._visits.items():
            visited.append((overlaps[:, feature], errors.sum() - errors[feature]))
            if len(visited) == self._count:
                upward = bool(self._phases[feature])
                draws, others = zip(*(visited if upward else visited[::-1]), strict=True)
                drag = Drag(np.array(draws), float(np.mean(others)))
                self._measurements.add(feature, upward, drag)

    def choose(
        self, overlaps: np.ndarray, found: Estimates, urgency: np.ndarray, balance: np.ndarray
    ) -> None:
        """Let features join and leave. `balance` counts all chains' drags, up less down."""
        held = overlaps[-1] > FOUND_IN_DRAW
        favoured = found.probabilities > 0.5
        misplaced = (np.abs(found.log_odds) > 2) & (held != favoured)
        need = urgency + misplaced
        ranked = np.argsort(-need, kind="stable")[: self._room]
        wanted = set(ranked[need[ranked] > 0])
        for feature in np.flatnonzero(self._phases % self._count == 0).tolist():
            at_top = bool(self._phases[feature])
            direction = -1 if at_top else 1
            if self._visits.pop(feature, None) is None:
                has_room = len(self._visits) < self._room
                goes_on = feature in wanted and held[feature] == at_top and has_room
            elif found.trips[feature]:
                goes_on = feature in wanted or favoured[feature] != at_top
            else:  # the first round trip must be completed
                goes_on = feature in wanted or balance[feature] * direction < 0
            if goes_on:
                self._visits[feature] = []
                balance[feature] += direction
