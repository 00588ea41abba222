"""Two classes, with the names that a user gave them."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.utils import InputError, as_text, plain

_NAMED = 6  # in a refusal
_KEEP_THEIR_TYPES = (pd.Series, pd.DataFrame, pd.api.extensions.ExtensionArray, list)


def encode_classes(y: Any) -> tuple[np.ndarray, tuple[Any, Any]]:
    """Return 0, 1 or NaN for each label, and the two classes, sorted as scikit-learn sorts them."""
    labels = _column(y)
    is_missing = _are_missing(labels)
    found = labels[~is_missing].unique().tolist()
    are_numbers = all(isinstance(label, int | float) for label in found)
    classes = sorted(found, key=None if are_numbers else str)
    if len(classes) != 2:
        raise _not_two(classes, int(is_missing.sum()))
    return np.where(is_missing, np.nan, labels.eq(classes[1])), (classes[0], classes[1])


def _are_missing(labels: pd.Series) -> np.ndarray:
    """Return whether each label is a gap. One of just two names may be NA, as for a continent."""
    if labels.notna().all() and labels.nunique() == 2:
        labels = labels.replace("NA", "a name")
    return as_text(labels).isna().to_numpy()


def _not_two(classes: list[Any], missing: int) -> InputError:
    """Return the refusal of a target with these classes and so many missing labels."""
    if not classes:
        return InputError("The target is missing in every row, so there is nothing to learn.")
    if len(classes) == 1 and missing:
        return InputError(
            f"The target is missing in {missing:,} rows and {classes[0]!r} in all others, so there "
            "is nothing to learn. If a mark such as NA stands for a class, give it another name."
        )
    if len(classes) == 1:
        return InputError(
            f"The target is {classes[0]!r} in every row, so there is nothing to learn."
        )
    named = ", ".join(map(repr, classes[:_NAMED])) + (", ..." if len(classes) > _NAMED else "")
    return InputError(
        f"This likelihood is for two classes, but the target has {len(classes):,}: {named}. If one "
        "of them marks a missing label, empty those cells. Otherwise merge them into two, or give "
        "`infer` a NumPyro function with a categorical law."
    )


def _column(y: Any) -> pd.Series:
    try:
        table = pd.DataFrame(y if isinstance(y, _KEEP_THEIR_TYPES) else np.asanyarray(y))
    except (ValueError, TypeError) as error:
        raise InputError(f"y must be one column of labels: {error}") from error
    if table.shape[1] != 1:
        raise InputError(f"y must be one column, but has {table.shape[1]}.")
    return table.iloc[:, 0].astype(object).map(_storable, na_action="ignore").astype(object)


def _storable(label: Any) -> Any:
    """As a value of JSON. Spaces around a name are no part of it."""
    label = plain(label.decode() if isinstance(label, bytes) else label)
    return label if label is None or isinstance(label, int | float) else str(label).strip()
