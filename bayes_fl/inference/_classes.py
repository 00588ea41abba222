"""Two classes, with the names that a user gave them."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_fl.utils import InputError, plain

_NAMED = 6  # in a refusal


def encode_classes(y: Any) -> tuple[np.ndarray, tuple[Any, Any]]:
    """0 or 1 for each label, and the two classes, which are sorted as scikit-learn sorts them."""
    labels = _column(y)
    if (missing := labels.isna() | labels.eq("")).any():
        place = "line" if labels.index.name == "line" else "row"
        raise InputError(f"The target has a missing value in {place} {labels.index[missing][0]}.")
    found = labels.unique().tolist()
    are_numbers = all(isinstance(label, int | float) for label in found)
    classes = sorted(found, key=None if are_numbers else str)
    if len(classes) == 1:
        raise InputError(f"The target is {classes[0]!r} in every row, so there is nothing to learn.")
    if len(classes) != 2:
        named = ", ".join(map(repr, classes[:_NAMED])) + (", ..." if len(classes) > _NAMED else "")
        raise InputError(
            f"This likelihood is for two classes, but the target has {len(classes):,}: {named}. Merge them into two, "
            "or give `infer` a NumPyro function with a categorical law."
        )
    return labels.eq(classes[1]).to_numpy(float), (classes[0], classes[1])


def _column(y: Any) -> pd.Series:
    try:
        table = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame | list) else np.asanyarray(y))
    except (ValueError, TypeError) as error:
        raise InputError(f"y must be one column of labels: {error}") from error
    if table.shape[1] != 1:
        raise InputError(f"y must be one column, but has {table.shape[1]}.")
    return table.iloc[:, 0].astype(object).map(_storable, na_action="ignore").astype(object)


def _storable(label: Any) -> Any:
    """As a value of JSON. Spaces around a name are no part of it."""
    label = plain(label.decode() if isinstance(label, bytes) else label)
    return label if label is None or isinstance(label, int | float) else str(label).strip()
