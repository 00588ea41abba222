"""Successive halving: every combination gets a short fit, the best third fits three times as long, and so on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV, ParameterGrid

from baselines.tuning._space import SEARCH_FITS, Space
from baselines.tuning._trials import HELD_OUT, Candidate, Trials

_FACTOR = 3
_WHOLE = 10**6  # the effort of a whole fit, since scikit-learn counts it in whole numbers


def halve(trials: Trials, space: Space) -> tuple[list[Candidate], list[float]]:
    """The combinations that could be fitted, the best first, and the share of a whole fit in each round."""
    candidates = [Candidate(settings) for settings in ParameterGrid(space)]
    shares = round_shares(len(candidates))

    def held_out_loss(index: int, share: float) -> float:
        candidates[index] = trials.run(candidates[index], share)
        return candidates[index].loss

    least = int(shares[0] * _WHOLE)
    rows = np.arange(len(trials.samples.y))
    HalvingGridSearchCV(
        _Trial(held_out_loss),
        {"index": range(len(candidates))},
        factor=_FACTOR,
        resource="effort",
        min_resources=least,
        max_resources=least * (_FACTOR ** (len(shares) - 1) + 1),
        cv=[(rows, rows)],  # the trials make the split
        refit=False,
        error_score="raise",
        return_train_score=False,
    ).fit(rows)
    fitted = [candidate for candidate in candidates if np.isfinite(candidate.loss)]
    return sorted(fitted, key=lambda candidate: (-candidate.share, candidate.loss)), shares


def round_shares(candidates: int) -> list[float]:
    """Each round's share of a whole fit. There are as few rounds as the budget allows, and if need be all are cut."""
    rounds = 0
    while True:
        rounds += 1
        counts, shares = (
            np.ceil(candidates / _FACTOR ** np.arange(rounds)),
            _FACTOR ** np.arange(1.0 - rounds, 1),
        )
        cost = (1 - HELD_OUT) * counts @ shares
        if cost <= SEARCH_FITS or counts[-1] <= _FACTOR:
            return [float(share) for share in shares * min(1, SEARCH_FITS / cost)]


@dataclass(repr=False, eq=False)
class _Trial(BaseEstimator):
    """One candidate, as scikit-learn's search wants it. Its own way to cut samples would cut the held-out ones too."""

    loss: Callable[[int, float], float]
    index: int = 0
    effort: int = _WHOLE

    def fit(self, rows: np.ndarray, y: None = None) -> Self:
        return self

    def score(self, rows: np.ndarray, y: None = None) -> float:
        return -self.loss(self.index, self.effort / _WHOLE)
