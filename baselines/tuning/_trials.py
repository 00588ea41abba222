"""Fitting settings on one part of the training samples, and scoring them on the rest.

The samples reach the estimator in the form in which they were given. The loss is the squared
error, which for classes is the Brier score.
"""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import ShuffleSplit
from sklearn.utils import (
    _safe_indexing,  # which is in its public API
    assert_all_finite,
    check_array,
    get_tags,
    indexable,
)

from baselines.tuning._space import FEWEST_SAMPLES
from bayes_fl.utils import InputError

Build = Callable[[dict[str, Any]], Any]  # some settings -> an estimator with them

HELD_OUT = 0.2
_FEWEST_IN_A_TRIAL = 20  # samples


class Candidate(NamedTuple):
    """Some settings, and what their latest trial gave."""

    settings: dict[str, Any]
    share: float = 0.0  # of a whole fit
    loss: float = math.inf
    squares: np.ndarray = np.empty(0)  # the loss of each held-out sample
    fitted: Any = None  # only an estimator that a later fit can go on from


class Trials:
    """The samples of a search, and a record of each fit to them."""

    def __init__(self, build: Build, X: Any, y: Any, seed: int, example: dict[str, Any]) -> None:
        """The `example` settings tell whether labels that are text can be classes."""
        self._build = build
        are_classes = _has_text(y) and _predicts_classes(self.new(example))
        self._X, self._y = _checked_samples(X, y, are_classes)
        self.rows = np.arange(len(self._y))
        split = ShuffleSplit(1, test_size=HELD_OUT, random_state=seed)
        self._train, self._held = next(split.split(self.rows))
        self.records: list[dict[str, Any]] = []

    def new(self, settings: dict[str, Any]) -> Any:
        """Return an unfitted estimator. The values are cloned, since one may be an estimator."""
        return self._build(clone(settings, safe=False))

    def run(self, candidate: Candidate, share: float, may_be_wrong: bool = False) -> Candidate:
        """Return the candidate after a trial at this share of a whole fit.

        A setting that is wrong, and not just poor, raises its error unless it `may_be_wrong`.
        """
        settings = candidate.settings
        cost = share * (1 - HELD_OUT)
        try:
            estimator, train = self._shortened(settings, share)
            train_X, train_y = self._part(train, estimator, fitted_on=train)
            _fit(estimator, candidate, train_X, train_y)
            held_X, held_y = self._part(self._held, estimator, fitted_on=train)
            loss, squares = _held_out_loss(estimator, held_X, held_y, train_y)
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, InputError | TypeError) and not may_be_wrong:
                raise
            self.record_failure(settings, cost, error)
            return candidate._replace(share=share, loss=math.inf)

        record = {"settings": settings, "share": cost, "loss": loss, "failure": None}
        history = getattr(estimator, "history_", None)
        if isinstance(history, Mapping) and "flops" in history:
            record["flops"] = float(history["flops"][-1])
        self.records.append(record)
        fitted = estimator if hasattr(estimator, "fit_from") else None
        return Candidate(settings, share, loss, squares, fitted)

    def fit_on_all(self, candidate: Candidate) -> Any:
        """Return the candidate's estimator, fitted on all the samples."""
        estimator = self.new(candidate.settings)
        _fit(estimator, candidate, self._X, self._y)
        return estimator

    def record_failure(self, settings: dict[str, Any], share: float, error: Exception) -> None:
        failure = f"{type(error).__name__}: {error}"
        self.records.append(
            {"settings": settings, "share": share, "loss": math.inf, "failure": failure}
        )

    def _shortened(self, settings: dict[str, Any], share: float) -> tuple[Any, np.ndarray]:
        """Return an estimator and its rows at this share of the cost.

        An estimator with no method `shortened` of its own gets fewer samples.
        """
        estimator = self.new(settings)
        if hasattr(estimator, "shortened"):
            return self.new(settings | estimator.shortened(share)), self._train
        count = max(_FEWEST_IN_A_TRIAL, math.ceil(share * len(self._train)))
        return estimator, self._train[:count]

    def _part(self, rows: np.ndarray, estimator: Any, fitted_on: np.ndarray) -> tuple[Any, Any]:
        """Return X and y at these rows. A precomputed kernel keeps only the columns `fitted_on`."""
        X = _safe_indexing(self._X, rows)
        if isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.pairwise:
            X = _safe_indexing(X, fitted_on, axis=1)
        return X, _safe_indexing(self._y, rows)


def _fit(estimator: Any, candidate: Candidate, X: Any, y: Any) -> None:
    """Go on from the candidate's latest fit if there is one, to keep the features it won with."""
    if candidate.fitted is None:
        estimator.fit(X, y)
    else:
        estimator.fit_from(candidate.fitted, X, y)


def _checked_samples(X: Any, y: Any, are_classes: bool) -> tuple[Any, Any]:
    """Return X and y, ready to be indexed. What X may hold is for the estimator to say."""
    try:
        X, y = indexable(_from_list(X), _from_list(y))
        dtype = None if are_classes else float
        check_array(
            y, dtype=dtype, ensure_2d=False, ensure_min_samples=FEWEST_SAMPLES, input_name="y"
        )
    except (TypeError, ValueError) as error:
        label = "a class" if are_classes else "a finite number"
        raise InputError(
            f"tune needs {FEWEST_SAMPLES} samples or more, each with {label} as its label: {error}"
        ) from None
    return X, y


def _from_list(values: Any) -> Any:
    """Return lists of numbers as an array, and anything else, such as lists of texts, as it is."""
    if not isinstance(values, list | tuple):
        return values
    entries = np.array(values, dtype=object).flat
    are_numbers = all(isinstance(entry, numbers.Number) for entry in entries)
    return np.array(values) if are_numbers else values


def _has_text(y: Any) -> bool:
    return any(isinstance(label, str | bytes) for label in np.array(y, dtype=object).flat)


def _predicts_classes(estimator: Any) -> bool:
    """Return whether it is one of scikit-learn's classifiers, or any model with probabilities."""
    return hasattr(estimator, "predict_proba") or (
        isinstance(estimator, BaseEstimator) and is_classifier(estimator)
    )


def _held_out_loss(estimator: Any, X: Any, y: Any, train_y: Any) -> tuple[float, np.ndarray]:
    """Return the fitted estimator's mean loss on these samples, and the loss of each label."""
    has_one_label = np.size(y) == len(y)
    classes = _classes_of(estimator, train_y) if has_one_label else None
    if classes is not None:
        squares = _brier_scores(estimator, X, np.ravel(y), classes)
        return float(squares.mean()), squares
    predictions = estimator.predict(X)
    loss = mean_squared_error(y, predictions)
    return loss, (np.ravel(y).astype(float) - np.ravel(predictions)) ** 2


def _classes_of(estimator: Any, train_y: Any) -> np.ndarray | None:
    """Return the classes in the order of its probabilities, or None for a regressor."""
    if hasattr(estimator, "classes_"):
        return np.asarray(estimator.classes_)
    if not hasattr(estimator, "predict_proba"):
        return None
    classes = np.unique(train_y)
    return classes if len(classes) == 2 else None


def _brier_scores(estimator: Any, X: Any, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each sample's score, which for classes -1 and 1 is the mean label's squared error."""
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
