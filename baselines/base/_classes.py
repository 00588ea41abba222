"""Classes of any names, and the numbered labels that a network is trained on."""

import numbers

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from bayes_fl.utils import InputError

SIGNS = np.array([-1.0, 1.0])
_NAMED = 5  # the most labels that a message lists


def two_classes(labels: ArrayLike) -> np.ndarray:
    """Return the two classes among these labels, sorted. A lone -1 or 1 implies the other."""
    found = _distinct(column_or_1d(labels))
    if len(found) == 2:
        return found
    if len(found) > 2:
        raise InputError(
            f"Only binary classification is supported, but the labels have {len(found):,} values: "
            f"{_listed(found)}. Use 'softmax' for many classes, or 'gaussian' for continuous "
            "labels."
        )
    if found.dtype.kind in "if" and np.abs(found).tolist() == [1]:
        return SIGNS.astype(found.dtype)
    raise InputError(
        f"Two classes are needed, but the labels have only one class: {_listed(found)}. "
        "To begin partial_fit with such a batch, name both in its argument classes."
    )


def many_classes(labels: ArrayLike) -> np.ndarray:
    """Return the classes among these labels, sorted."""
    found = _distinct(column_or_1d(labels))
    if found.dtype.kind == "f":
        check_classification_targets(found)
    if len(found) < 2:
        raise InputError(
            f"Two classes or more are needed, but the labels have only one class: {_listed(found)}."
        )
    return found


def numbers_of(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the place of each label among the classes, from 0."""
    known = classes.tolist()
    if others := [label for label in _distinct(labels).tolist() if label not in known]:
        raise InputError(
            f"The label {others[0]!r} is not one of the classes {_listed(classes)}. "
            "Name all in the argument classes of the first partial_fit."
        )
    return pd.Index(known, dtype=object).get_indexer(labels.astype(object)).astype(float)


def _distinct(labels: np.ndarray) -> np.ndarray:
    """Return the different labels, sorted by value if all are numbers, and otherwise as text."""
    if pd.isna(labels).any():
        raise InputError("A label is missing. Leave out the rows that have none.")
    if labels.dtype != object:
        return np.unique(labels)
    found = pd.unique(labels).tolist()
    if all(isinstance(label, numbers.Real | np.bool_) for label in found):
        return np.array(sorted(found))
    return np.array(sorted(found, key=str), dtype=object)


def _listed(labels: np.ndarray) -> str:
    names = [repr(label) for label in labels[:_NAMED].tolist()]
    return ", ".join(names + ["..."] * (len(labels) > _NAMED))
