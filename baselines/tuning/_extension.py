"""Going beyond the space: further values where the best lies on an edge, and longer training."""

import math
from typing import Any

import numpy as np
from scipy import stats

from baselines.tuning._space import Space, beyond, edges
from baselines.tuning._trials import Candidate, Trials

_MOST_VALUES = 4  # that are added, over all settings
_LENGTHS = (3, 9)  # times a whole fit


def extend_edges(
    trials: Trials, best: Candidate, space: Space, shares: list[float]
) -> tuple[Candidate, Space]:
    """The best candidate and the space as tried. The settings on an edge take turns, until none is left on one."""
    added = dict.fromkeys(space, 0)
    while sum(added.values()) < _MOST_VALUES:
        further = {
            name: beyond(space[name], best.settings[name]) for name in edges(space, best.settings)
        }
        if not (open_ended := [name for name, value in further.items() if value is not None]):
            break
        name = min(open_ended, key=added.__getitem__)
        added[name] += 1
        space = space | {name: [*space[name], further[name]]}
        rival = _through_rounds(trials, best.settings | {name: further[name]}, shares)
        if rival.loss < best.loss:
            best = rival
    return best, space


def _through_rounds(trials: Trials, settings: dict[str, Any], shares: list[float]) -> Candidate:
    """Where a fit goes on from the last, the best candidate has had every round, and so must its rival."""
    rival = Candidate(settings)
    for share in shares:
        rival = trials.run(
            rival, share, may_be_wrong=True
        )  # the value may lie outside the setting's range
        if rival.loss == math.inf or rival.fitted is None:
            break
    if rival.loss < math.inf and rival.share < shares[-1]:
        return trials.run(rival, shares[-1], may_be_wrong=True)
    return rival


def lengthen(trials: Trials, best: Candidate) -> tuple[Candidate, list[str]]:
    """The candidate trained as long as that clearly lowers its loss, and a warning if the longest did so too."""
    estimator = trials.new(best.settings)
    lengths = (
        [estimator.lengthened(factor) for factor in _LENGTHS]
        if hasattr(estimator, "lengthened")
        else []
    )
    if not all(lengths) or not lengths or set(lengths[0]) & set(best.settings):
        return best, []
    for factor, length in zip(_LENGTHS, lengths, strict=True):
        longer = trials.run(best._replace(settings=best.settings | length), 1.0)
        trials.records[-1]["share"] *= factor
        if not _is_clearly_better(longer, best):
            return best, []
        best = longer
    return best, [
        f"the tuned {name}, {value:g}, is the largest value tried"
        for name, value in lengths[-1].items()
    ]


def _is_clearly_better(new: Candidate, old: Candidate) -> bool:
    """By a standard error of the difference, sample by sample, since longer training has its price."""
    if new.loss == math.inf:
        return False
    gains = old.squares - new.squares
    return bool(np.mean(gains) > stats.sem(gains))
