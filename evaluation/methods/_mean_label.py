"""What a fitted model says of E[y | x], whatever labels it was fitted on."""

import numbers
from typing import Any

import numpy as np

from bayes_fl.teacher import Teacher, has_classes
from bayes_fl.utils import InputError

_ROUNDING = 1e-6  # by which a probability may lie outside 0 to 1


def mean_label(estimator: Any, teacher: Teacher, X: Any) -> np.ndarray:
    """Return the estimator's mean label on each row of X, in the teacher's terms.

    The teacher's two classes are -1 and 1. Of a model's own classes, the larger number stands for 1.
    Names have no such order, so they are matched in the way that agrees better with the teacher.
    """
    classes = np.ravel(getattr(estimator, "classes_", ())).tolist()
    are_numbers = all(isinstance(label, numbers.Real) for label in classes)
    if not has_classes(teacher):
        if classes and are_numbers and hasattr(estimator, "predict_proba"):
            return np.asarray(estimator.predict_proba(X)) @ classes
        return estimator.predict(X)
    if len(classes) > 2:
        raise InputError(f"The teacher has two classes, but the model has {len(classes):,}.")
    last_sign = _sign_of_last(classes) if classes and are_numbers else 1
    if (chances := _chances(estimator, X)) is not None:
        mean = last_sign * (2 * _chance_of_last(chances) - 1)
    elif classes:
        mean = np.where(np.ravel(estimator.predict(X)) == classes[-1], last_sign, -last_sign)
    else:
        return estimator.predict(X)
    return mean if are_numbers or mean @ teacher.predict(np.asarray(X)) >= 0 else -mean


def _sign_of_last(classes: list[float]) -> int:
    """Return the teacher's label for the last of one or two numbered classes."""
    other = classes[0] if len(classes) == 2 else 0
    return 1 if classes[-1] > other else -1


def _chances(estimator: Any, X: Any) -> np.ndarray | None:
    """Return the model's probabilities with a row for each sample, or None if it is a regressor."""
    if not hasattr(estimator, "predict_proba"):
        return None
    try:
        chances = estimator.predict_proba(X)
    except InputError:  # as our posteriors answer if their likelihood has no classes
        return None
    return np.asarray(chances, dtype=float).reshape(len(X), -1)


def _chance_of_last(chances: np.ndarray) -> np.ndarray:
    """Return the last class's probability, which may be the only column."""
    if chances.shape[1] > 2:
        raise InputError(
            f"predict_proba must have a column for each of two classes, not {chances.shape[1]:,}."
        )
    if not np.all(np.abs(chances - 0.5) <= 0.5 + _ROUNDING):
        raise InputError("predict_proba returned values that are not between 0 and 1.")
    return chances[:, -1]
