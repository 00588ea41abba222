"""The held-out loss of a trial: the squared error, which for classes is the Brier score."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import mean_squared_error
from sklearn.utils import assert_all_finite


def predicts_classes(estimator: Any) -> bool:
    """Return whether it is one of scikit-learn's classifiers, or any model with probabilities."""
    return hasattr(estimator, "predict_proba") or (
        isinstance(estimator, BaseEstimator) and is_classifier(estimator)
    )


def held_out_loss(estimator: Any, X: Any, y: Any, training_labels: Any) -> tuple[float, np.ndarray]:
    """Return the fitted estimator's mean loss on these samples, and the loss of each label."""
    has_one_label = np.size(y) == len(y)
    if has_one_label and (classes := _classes_of(estimator, training_labels)) is not None:
        squares = _brier_scores(estimator, X, np.ravel(y), classes)
        return float(squares.mean()), squares
    predictions = estimator.predict(X)
    loss = mean_squared_error(y, predictions)
    return loss, (np.ravel(y).astype(float) - np.ravel(predictions)) ** 2


def _classes_of(estimator: Any, training_labels: Any) -> np.ndarray | None:
    """Return the classes in the order of its probabilities, or None for a regressor."""
    if hasattr(estimator, "classes_"):
        return np.asarray(estimator.classes_)
    if hasattr(estimator, "predict_proba") and len(classes := np.unique(training_labels)) == 2:
        return classes
    return None


def _brier_scores(estimator: Any, X: Any, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each sample's score, scaled so that for the classes -1 and 1 it is the mean label's squared error."""
    if hasattr(estimator, "predict_proba"):
        chances = np.asarray(estimator.predict_proba(X), dtype=float).reshape(len(labels), -1)
    else:
        chances = (np.reshape(estimator.predict(X), (-1, 1)) == classes).astype(float)
    assert_all_finite(chances, input_name="predict_proba")
    if chances.shape[1] < len(classes):  # it gives only the second class's probability
        chances = np.column_stack([1 - chances, chances])
    is_label = labels[:, None] == classes
    is_unseen = ~is_label.any(axis=1)
    return 2 * (np.sum((is_label - chances) ** 2, axis=1) + is_unseen)
