"""Choosing settings on one held-out part of the training samples, and fitting with them on all."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from baselines.tuning._extension import extend_edges, lengthen
from baselines.tuning._halving import halve
from baselines.tuning._loss import predicts_classes
from baselines.tuning._samples import as_samples, has_names
from baselines.tuning._space import Space, at_edge, checked_space, is_extensible, own_space
from baselines.tuning._trials import Build, Trials
from bayes_fl.utils import InputError, flag, known_keys


class Tuning(NamedTuple):
    """What `tune` returns."""

    estimator: Any  # fitted on all samples, with the `chosen` settings
    chosen: dict[str, Any]
    warnings: list[str]  # of choices at the edge of the space
    trials: list[
        dict[str, Any]
    ]  # each fit's `settings`, `share` of a whole fit, held-out `loss` and any `failure`


def tune(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    space: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    extend: bool | None = None,
) -> Tuning:
    """Choose a scikit-learn estimator's settings on a fifth of the samples, and fit a copy with them on all.

    The loss is the squared error, and for a classifier the Brier score of its probabilities.
    Searching the space costs at most about six fits. A choice that stays at its edge gives a warning.
    As in scikit-learn's searches, the values are cloned, and a DataFrame or a sparse matrix is passed on as one.

    Args:
        estimator: It is left unfitted.
        X: The training inputs.
        y: Their labels.
        space: A list of values for each setting; by default the estimator's own `search_space`.
        seed: Picks the held-out samples.
        extend: Whether to try further values where the best lies on an edge, and longer training if the estimator
            has a method `lengthened`. By default only the own space of such an estimator is extended.
    """
    if not hasattr(estimator, "get_params"):
        raise InputError(
            f"tune needs a scikit-learn estimator, and {type(estimator).__name__} has no get_params."
        )
    extend = (
        space is None and is_extensible(estimator) if extend is None else flag("extend", extend)
    )
    space = own_space(estimator) if space is None else checked_space(space)
    space = known_keys("setting", space, _setting_names(estimator, space))
    tuning = tune_built(
        lambda settings: clone(estimator).set_params(**settings), space, X, y, seed, extend
    )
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


def tune_built(
    build: Build, space: Space, X: ArrayLike, y: ArrayLike, seed: int, extend: bool = False
) -> Tuning:
    """The same for any class with `fit` and `predict`, given a function that makes it."""
    first = clone({name: values[0] for name, values in space.items()}, safe=False)
    are_classes = has_names(y) and predicts_classes(build(first))
    trials = Trials(build, as_samples(X, y, are_classes), seed)
    with warnings.catch_warnings(
        action="ignore"
    ):  # short fits do not converge; the last fit may warn
        ranked, shares = halve(trials, space)
        choices: list[tuple[Any, list[str]]] = [(candidate, []) for candidate in ranked]
        if extend and ranked:
            best, space = extend_edges(trials, ranked[0], space, shares)
            longest, of_length = lengthen(trials, best)
            if longest is not ranked[0]:
                choices.insert(0, (longest, of_length))
    for candidate, of_length in choices:
        try:
            estimator = trials.fit_on_all(candidate)
        except ArithmeticError as error:  # the best rate is often close to one that diverges
            trials.record_failure(candidate.settings, 1.0, error)
        else:
            chosen = candidate.settings
            return Tuning(estimator, chosen, [*at_edge(space, chosen), *of_length], trials.records)
    raise InputError(
        f"No setting in the search space could be fitted. The last gave {trials.records[-1]['failure']}"
    )
