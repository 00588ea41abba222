"""Choosing settings on one held-out part of the training samples, and fitting with them on all.

The search is successive halving: every combination gets a short fit, the best third fits three
times as long, and so on. It can then be *extended*, by further values where the best lies on an
edge of the space, and by longer training.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV, ParameterGrid

from baselines.tuning._space import (
    SEARCH_FITS,
    Space,
    beyond,
    checked_space,
    edges,
    is_extensible,
    own_space,
)
from baselines.tuning._trials import HELD_OUT, Build, Candidate, Trials
from bayes_fl.utils import InputError, flag, known_keys

_FACTOR = 3
_WHOLE = 10**6  # the effort of a whole fit, since scikit-learn counts it in whole numbers
_MOST_VALUES = 4  # that an extension adds, over all settings
_LENGTHS = (3, 9)  # of longer training, in whole fits


class Tuning(NamedTuple):
    """What `tune` returns.

    Attributes:
        estimator: A copy with the `chosen` settings, fitted on all samples.
        chosen: The best value of each setting.
        warnings: A sentence for each choice at the edge of the space.
        trials: Each fit's `settings`, `share` of a whole fit, held-out `loss` and any `failure`.
    """

    estimator: Any
    chosen: dict[str, Any]
    warnings: list[str]
    trials: list[dict[str, Any]]


def tune(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    space: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    extend: bool | None = None,
) -> Tuning:
    """Choose a scikit-learn estimator's settings on a fifth of the samples, and fit a copy on all.

    The loss is the squared error, and for a classifier the Brier score of its probabilities.
    Searching the space costs at most about six fits. A choice that stays at its edge gives a
    warning. As in scikit-learn's searches, the values are cloned, and a DataFrame or a sparse
    matrix is passed on as one.

    Args:
        estimator: It is left unfitted.
        X: The training inputs.
        y: Their labels.
        space: A list of values for each setting; by default the estimator's own `search_space`.
        seed: Picks the held-out samples.
        extend: Whether to try further values where the best lies on an edge, and longer training
            if the estimator has a method `lengthened`. By default only the own space of such an
            estimator is extended.
    """
    if not hasattr(estimator, "get_params"):
        raise InputError(
            f"tune needs a scikit-learn estimator, and {type(estimator).__name__} has no "
            "get_params."
        )
    if extend is None:
        extend = space is None and is_extensible(estimator)
    extend = flag("extend", extend)
    space = own_space(estimator) if space is None else checked_space(space)
    space = known_keys("setting", space, _setting_names(estimator, space))

    def build(settings: dict[str, Any]) -> Any:
        return clone(estimator).set_params(**settings)

    tuning = tune_built(build, space, X, y, seed, extend)
    for text in tuning.warnings:
        warnings.warn(f"Widen the search space: {text}.", stacklevel=2)
    return tuning


def _setting_names(estimator: Any, space: Space) -> list[str]:
    """Return the estimator's own, and those of the steps that the space would put into it."""
    names = list(estimator.get_params())
    for name, values in space.items():
        steps = [value for value in values if isinstance(value, BaseEstimator)]
        names += [f"{name}__{inner}" for step in steps for inner in step.get_params()]
    return names


def tune_built(
    build: Build, space: Space, X: ArrayLike, y: ArrayLike, seed: int, extend: bool = False
) -> Tuning:
    """Return what `tune` does, for any class with `fit` and `predict` that `build` makes."""
    trials = Trials(build, X, y, seed, example={name: values[0] for name, values in space.items()})
    # Short fits do not converge, so only the last fit may warn.
    with warnings.catch_warnings():
        # The one exception sets off the repair of a damaged entry of compiled code.
        warnings.filterwarnings("ignore", "(?!Error reading persistent compilation cache)")
        ranked, shares = _halve(trials, space)
        choices: list[tuple[Candidate, list[str]]] = [(candidate, []) for candidate in ranked]
        if extend and ranked:
            best, space = _extend_edges(trials, ranked[0], space, shares)
            longest, length_warnings = _lengthen(trials, best)
            if longest is not ranked[0]:
                choices.insert(0, (longest, length_warnings))

    for candidate, length_warnings in choices:
        chosen = candidate.settings
        try:
            estimator = trials.fit_on_all(candidate)
        except ArithmeticError as error:  # the best rate is often close to one that diverges
            trials.record_failure(chosen, 1.0, error)
            continue
        sides = sorted(edges(space, chosen).items())
        edge_warnings = [_at_edge(name, chosen[name], side) for name, side in sides]
        return Tuning(estimator, chosen, edge_warnings + length_warnings, trials.records)
    raise InputError(
        "No setting in the search space could be fitted. "
        f"The last gave {trials.records[-1]['failure']}"
    )


def _at_edge(name: str, value: float, side: str) -> str:
    return f"the tuned {name}, {value:g}, is the {side} value tried"


def _halve(trials: Trials, space: Space) -> tuple[list[Candidate], list[float]]:
    """Return the combinations that could be fitted, best first, and each round's share of a fit."""
    candidates = [Candidate(settings) for settings in ParameterGrid(space)]
    shares = _round_shares(len(candidates))

    def held_out_loss(index: int, share: float) -> float:
        candidates[index] = trials.run(candidates[index], share)
        return candidates[index].loss

    least = int(shares[0] * _WHOLE)
    HalvingGridSearchCV(
        _SearchAdapter(held_out_loss),
        {"index": range(len(candidates))},
        factor=_FACTOR,
        resource="effort",
        min_resources=least,
        max_resources=least * (_FACTOR ** (len(shares) - 1) + 1),
        cv=[(trials.rows, trials.rows)],  # the trials make the split
        refit=False,
        error_score="raise",
        return_train_score=False,
    ).fit(trials.rows)
    fitted = [candidate for candidate in candidates if np.isfinite(candidate.loss)]
    return sorted(fitted, key=lambda candidate: (-candidate.share, candidate.loss)), shares


def _round_shares(candidates: int) -> list[float]:
    """Return each round's share of a whole fit.

    There are as few rounds as the budget allows, and if need be all are cut.
    """
    for rounds in count(1):
        survivors = np.ceil(candidates / _FACTOR ** np.arange(rounds))
        shares = _FACTOR ** np.arange(1.0 - rounds, 1)
        cost = (1 - HELD_OUT) * survivors @ shares
        if cost <= SEARCH_FITS or survivors[-1] <= _FACTOR:
            break
    return (shares * min(1, SEARCH_FITS / cost)).tolist()


@dataclass(repr=False, eq=False)
class _SearchAdapter(BaseEstimator):
    """A candidate for scikit-learn's search, whose own way would cut the held-out samples too."""

    loss: Callable[[int, float], float]
    index: int = 0
    effort: int = _WHOLE

    def fit(self, rows: np.ndarray, y: None = None) -> Self:
        return self

    def score(self, rows: np.ndarray, y: None = None) -> float:
        return -self.loss(self.index, self.effort / _WHOLE)


def _extend_edges(
    trials: Trials, best: Candidate, space: Space, shares: list[float]
) -> tuple[Candidate, Space]:
    """Return the best candidate and the space as tried, after settings on an edge take turns."""
    added = dict.fromkeys(space, 0)
    for _ in range(_MOST_VALUES):
        on_edge = edges(space, best.settings)
        further = {name: beyond(space[name], best.settings[name]) for name in on_edge}
        open_ended = [name for name in on_edge if further[name] is not None]
        if not open_ended:
            break
        name = min(open_ended, key=added.__getitem__)
        added[name] += 1
        space = space | {name: [*space[name], further[name]]}
        rival = _through_rounds(trials, best.settings | {name: further[name]}, shares)
        if rival.loss < best.loss:
            best = rival
    return best, space


def _through_rounds(trials: Trials, settings: dict[str, Any], shares: list[float]) -> Candidate:
    """Return a rival after the last round. A value of its may lie outside the setting's range.

    Where a fit goes on from the last, the best candidate has had every round, and so must a rival.
    """
    rival = Candidate(settings)
    for share in shares:
        rival = trials.run(rival, share, may_be_wrong=True)
        if rival.loss == math.inf or rival.fitted is None:
            break
    if rival.loss < math.inf and rival.share < shares[-1]:
        return trials.run(rival, shares[-1], may_be_wrong=True)
    return rival


def _lengthen(trials: Trials, best: Candidate) -> tuple[Candidate, list[str]]:
    """Return the candidate trained as long as that helps, and a warning if the longest did too."""
    estimator = trials.new(best.settings)
    if not is_extensible(estimator):
        return best, []
    lengths = [estimator.lengthened(factor) for factor in _LENGTHS]
    if not all(lengths) or set(lengths[0]) & set(best.settings):
        return best, []
    for factor, length in zip(_LENGTHS, lengths, strict=True):
        longer = trials.run(best._replace(settings=best.settings | length), share=1.0)
        trials.records[-1]["share"] *= factor
        if not _is_clearly_better(longer, best):
            return best, []
        best = longer
    return best, [_at_edge(name, value, "largest") for name, value in lengths[-1].items()]


def _is_clearly_better(new: Candidate, old: Candidate) -> bool:
    """Return whether it gains a standard error of the difference, as longer fits have a price."""
    if new.loss == math.inf:
        return False
    gains = old.squares - new.squares
    return bool(np.mean(gains) > stats.sem(gains))
