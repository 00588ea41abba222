"""Which of the teacher's features a student holds. Cosines are under the law of the inputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model import AnyNetwork
from bayes_fl.numerics import unit_rows
from bayes_fl.teacher._instances import Teacher, inputs_of, require_teacher
from bayes_fl.utils import InputError

FOUND = 0.7  # the absolute cosine above which a unit holds a feature
FOUND_IN_DRAW = 0.5  # the same for one posterior draw: the mean of such draws has its square root


def matched_overlaps(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    """Return each feature's absolute cosine with its row in the best one-to-one matching.

    A feature that gets no row has 0.

    Args:
        rows: The student's, of shape (units, d).
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
    """
    return match(absolute_cosines(rows, teacher))


def features_found(rows: ArrayLike, teacher: Teacher) -> int:
    """Return the number of features with which some row has an absolute cosine above 0.7.

    Args:
        rows: The student's, of shape (units, d).
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
    """
    return int(found_mask(rows, teacher).sum())


def found_mask(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    """Return whether some row holds each feature."""
    return best_overlaps(rows, teacher) > FOUND


def best_overlaps(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    """Return each feature's largest absolute cosine with any row."""
    return absolute_cosines(rows, teacher).max(axis=0, initial=0)


def match(similarity: np.ndarray) -> np.ndarray:
    """Return each column's entry in the assignment of rows to columns with the largest sum."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(similarity, maximize=True)
    matched = np.zeros(similarity.shape[1])
    matched[columns] = similarity[rows, columns]
    return matched


def absolute_cosines(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    """Return the absolute cosine of each of a user's rows with each feature."""
    rows = np.asarray(rows, dtype=float)
    require_same_inputs(rows, teacher)
    if not len(teacher.rows):
        raise InputError("Overlaps need the features of a perceptron, and this teacher has none.")
    bad = np.flatnonzero(~np.isfinite(rows).all(axis=1))
    if bad.size:
        raise InputError(
            f"Directions must be finite, and row {bad[0]} is not. Give a dead unit a row of zeros."
        )
    return np.abs(_cosines(rows, teacher))


def require_same_inputs(rows: np.ndarray, teacher: Teacher) -> None:
    """Refuse rows of another length than the teacher's."""
    require_teacher(teacher)
    if rows.ndim != 2 or rows.shape[1] != teacher.rows.shape[1]:
        raise InputError(
            f"Rows must have shape (units, {teacher.rows.shape[1]}), not {rows.shape}."
        )


def _cosines(rows: np.ndarray, teacher: Teacher) -> np.ndarray:
    standardise = inputs_of(teacher).standardise
    return unit_rows(standardise(rows)) @ unit_rows(standardise(teacher.rows)).T


def layer_cosines(layers: Sequence[np.ndarray], teacher: AnyNetwork) -> list[np.ndarray]:
    """Return the cosines of each of the student's `layers`, with the shape (unit, feature).

    Hidden units come in any order, and with an odd activation in either sign. So each layer's
    units are matched to the teacher's, and the next layer's columns are put in that order before
    its rows are compared.
    """
    from scipy.optimize import linear_sum_assignment

    cosines = [_cosines(layers[0], teacher)]
    for rows, true_rows in zip(layers[1:], teacher.weights.layers[1 : len(layers)], strict=True):
        below = cosines[-1]
        units, features = linear_sum_assignment(np.abs(below), maximize=True)
        signs = np.sign(below[units, features]) if teacher.architecture.activation.is_odd else 1
        cosines.append((signs * unit_rows(rows)[:, units]) @ unit_rows(true_rows)[:, features].T)
    return cosines


def layer_overlaps(cosines: Sequence[np.ndarray]) -> list[float]:
    """Return each layer's mean matched overlap."""
    return [float(match(np.abs(layer)).mean()) for layer in cosines]
