"""Successive halving on one held-out part of the training samples.

Every combination gets a short fit. The best third go on to fits three times as long, and so on.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import HalvingGridSearchCV, ParameterGrid, ShuffleSplit

from baselines.tuning._samples import as_samples
from baselines.tuning._space import SEARCH_FITS, Space, at_edge, checked_space, own_space
from bayes_fl.likelihood import mean_label
from bayes_fl.utils import InputError, known_keys

Build = Callable[[dict[str, Any]], Any]  # some settings -> an estimator with them

_HELD_OUT = 0.2
_FACTOR = 3
_WHOLE = 10**6  # the effort of a whole fit, since scikit-learn counts it in whole numbers
_FEWEST_SAMPLES = 20


class Tuning(NamedTuple):
    """What `tune` returns."""

    estimator: Any  # fitted on all samples, with the `chosen` settings
    chosen: dict[str, Any]
    warnings: list[str]  # of choices at the edge of the space
    trials: list[dict[str, Any]]  # each fit's `settings`, `share` of a whole fit, held-out `loss` and any `failure`


def tune(
    estimator: Any, X: ArrayLike, y: ArrayLike, space: Mapping[str, Any] | None = None, *, seed: int = 0
) -> Tuning:
    """Choose a scikit-learn regressor's settings on a fifth of the samples, and fit a copy with them on all.

    That costs at most about six fits. `space` has a list of values for each setting, and is by default the
    estimator's own `search_space`. `seed` picks the held-out samples. A choice at its edge gives a warning.
    As in scikit-learn's searches, the values are cloned, and a DataFrame or a sparse matrix is passed on as one.
    """
    if not hasattr(estimator, "get_params"):
        raise InputError(f"tune needs a scikit-learn estimator, and {type(estimator).__name__} has no get_params.")
    space = own_space(estimator) if space is None else checked_space(space)
    space = known_keys("setting", space, _setting_names(estimator, space))
    tuning = tune_built(lambda settings: clone(estimator).set_params(**settings), space, X, y, seed)
    for text in tuning.warnings:
        warnings.warn(f"Widen the search space: {text}.", stacklevel=2)
    return tuning


def _setting_names(estimator: Any, space: Space) -> list[str]:
    """The estimator's own, and those of the steps that the space would put into it."""
    names = list(estimator.get_params())
    for name, values in space.items():
        steps = [value for value in values if isinstance(value, BaseEstimator)]
        names += [f"{name}__{inner}" for step in steps for inner in step.get_params()]
    return names


def tune_built(build: Build, space: Space, X: ArrayLike, y: ArrayLike, seed: int) -> Tuning:
    """The same for any class with `fit` and `predict`, given a function that makes it."""
    samples = as_samples(X, y)
    candidates = list(ParameterGrid(space))
    shares = round_shares(len(candidates))
    trials: list[dict[str, Any]] = []
    latest: dict[int, Any] = {}
    standing = dict[int, tuple[float, float]]()  # least for the one that went furthest, with the least loss there

    def build_anew(settings: dict[str, Any]) -> Any:
        return build(clone(settings, safe=False))  # a value may be an estimator, which a fit would change

    def fit(index: int, estimator: Any, X: Any, y: Any) -> Any:
        """A candidate goes on from its latest fit if it can, and so keeps the features for which it was chosen."""
        if index in latest:
            estimator.fit_from(latest[index], X, y)
        else:
            estimator.fit(X, y)
        if hasattr(estimator, "fit_from"):
            latest[index] = estimator
        return estimator

    def held_out_loss(index: int, share: float, train: np.ndarray, held: np.ndarray) -> float:
        settings, loss, failure = candidates[index], math.inf, None
        try:
            estimator, train = _shortened(build_anew, settings, share, train)
            fit(index, estimator, *samples.part(train, estimator, fitted_on=train))
            held_inputs, held_labels = samples.part(held, estimator, fitted_on=train)
            loss = mean_squared_error(held_labels, mean_label(estimator, held_inputs))
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, InputError | TypeError):  # a setting that is wrong, and not just poor
                raise
            failure = f"{type(error).__name__}: {error}"
        trials.append({"settings": settings, "share": share * (1 - _HELD_OUT), "loss": loss, "failure": failure})
        standing[index] = -share, loss
        return loss

    least = int(shares[0] * _WHOLE)
    search = HalvingGridSearchCV(
        _Trial(held_out_loss),
        {"index": range(len(candidates))},
        factor=_FACTOR,
        resource="effort",
        min_resources=least,
        max_resources=least * (_FACTOR ** (len(shares) - 1) + 1),
        cv=ShuffleSplit(1, test_size=_HELD_OUT, random_state=seed),
        refit=False,
        error_score="raise",
        return_train_score=False,
    )
    with warnings.catch_warnings(action="ignore"):  # short fits do not converge; the last fit may warn
        search.fit(np.arange(len(samples.y)))
    for index in sorted((index for index in standing if np.isfinite(standing[index][1])), key=standing.__getitem__):
        chosen = candidates[index]
        try:
            return Tuning(fit(index, build_anew(chosen), *samples), chosen, list(at_edge(space, chosen)), trials)
        except ArithmeticError as error:  # the best rate is often close to one that diverges
            failure = f"{type(error).__name__}: {error}"
            trials.append({"settings": chosen, "share": 1.0, "loss": math.inf, "failure": failure})
    raise InputError(f"No setting in the search space could be fitted. The last gave {trials[-1]['failure']}")


def round_shares(candidates: int) -> list[float]:
    """Each round's share of a whole fit. There are as few rounds as the budget allows, and if need be all are cut."""
    rounds = 0
    while True:
        rounds += 1
        counts, shares = np.ceil(candidates / _FACTOR ** np.arange(rounds)), _FACTOR ** np.arange(1.0 - rounds, 1)
        cost = (1 - _HELD_OUT) * counts @ shares
        if cost <= SEARCH_FITS or counts[-1] <= _FACTOR:
            return list(shares * min(1, SEARCH_FITS / cost))


def _shortened(build: Build, settings: dict[str, Any], share: float, rows: np.ndarray) -> tuple[Any, np.ndarray]:
    """The estimator and the rows for a fit at this share of the cost: by its own `shortened`, or on fewer samples."""
    if hasattr(estimator := build(settings), "shortened"):
        return build(settings | estimator.shortened(share)), rows
    return estimator, rows[: max(_FEWEST_SAMPLES, math.ceil(share * len(rows)))]


@dataclass(repr=False, eq=False)
class _Trial(BaseEstimator):
    """One candidate, as scikit-learn's search wants it. Its own way to cut samples would cut the held-out ones too.

    Its data are the numbers of the samples.
    """

    loss: Callable[..., float]
    index: int = 0
    effort: int = _WHOLE

    def fit(self, rows: np.ndarray, y: None = None) -> Self:
        self.train_ = rows
        return self

    def score(self, rows: np.ndarray, y: None = None) -> float:
        return -self.loss(self.index, self.effort / _WHOLE, self.train_, rows)
