"""Scoring a fitted estimator against the teacher."""

import numbers
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from bayes_fl.likelihood import Softmax
from bayes_fl.model import AnyNetwork, BoundArchitecture, Network, Stack
from bayes_fl.teacher import (
    FOUND,
    Teacher,
    best_overlaps,
    class_scores,
    exact_error,
    features_found,
    found_mask,
    has_classes,
    has_exact_errors,
    inputs_for_testing,
    inputs_of,
    is_exact,
    layer_cosines,
    layer_overlaps,
    match,
    matched_overlaps,
    mean_square,
    predictions_on,
    require_teacher,
    split_error,
)
from bayes_fl.utils import InputError, plain, positive

_ROUNDING = 1e-6  # by which a probability may lie outside 0 to 1


def score(
    estimator: Any, teacher: Any, *, seed: int = 0, X: ArrayLike | None = None, optimum: Any = None
) -> dict[str, Any]:
    """Return a fitted estimator's error and, if it has directions, its features and error's parts.

    The error is for the inputs of the teacher's problem, whatever the estimator was fitted on:
    exact if both are networks and the inputs Gaussian, and otherwise an estimate from test inputs.
    For another law give held-out inputs as `X`. On those, as on a problem's real inputs, the error
    has no parts.

    Directions are the rows of `components_`, or the first layer of a scikit-learn perceptron.
    With a deep teacher there are `layer_overlaps`, and only a student as deep can find its
    features. With `snapshots_`, pairs of an epoch and a model, the `curve` has their scores too.

    With classes there are also the `misclassification` and the `log_loss`, and a model with
    `predict_proba` is scored by it. Of two classes, the larger label stands for 1, and names are
    matched as agrees better with the teacher. Many classes must have the teacher's numbers.

    Args:
        estimator: Anything fitted that has `predict`, or for classes `predict_proba`.
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
        seed: Determines the test inputs.
        X: Test inputs of your own.
        optimum: What `sample`, `solve_tap` or `solve_theory` returned for the same problem, or an
            error as a number. The scores then have the `ratio` to it, and if it has an interval
            the `ratio_interval`.
    """
    if optimum is None:
        return all_scores(estimator, teacher, seed, X)
    least = positive("The optimum's error", getattr(optimum, "error", optimum))
    if not getattr(optimum, "converged", True):
        warnings.warn("The optimum has not converged, so do not quote the ratio.", stacklevel=2)
    scores = all_scores(estimator, teacher, seed, X)
    scores["ratio"] = scores["error"] / least
    if hasattr(optimum, "error_interval"):
        scores["ratio_interval"] = _ratio_interval(scores, least, optimum.error_interval)
    return scores


def _ratio_interval(
    scores: dict[str, Any], optimum: float, interval: tuple[float, float]
) -> list[float]:
    """Return the ratio's 90% interval, from that of the optimum and the noise of test inputs."""
    noise = ndtri(0.95) * scores["error_se"] / (scores["error"] or 1.0)
    with np.errstate(divide="ignore"):  # the interval of an error that vanishes begins at 0
        below, above = np.hypot(np.log(np.divide(interval, optimum)), noise)
    return [float(scores["ratio"] * np.exp(-above)), float(scores["ratio"] * np.exp(below))]


def all_scores(
    estimator: Any,
    teacher: Any,
    seed: int,
    X: ArrayLike | None = None,
    measured: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return what `score` does. An error that was `measured` already stands unless one is exact."""
    require_teacher(teacher)
    has_chances = has_classes(teacher) and hasattr(estimator, "predict_proba")
    if not (has_chances or hasattr(estimator, "predict")):
        hint = " Does its fit return self?" if estimator is None else ""
        raise InputError(
            f"The estimator needs a method predict, which {type(estimator).__name__} lacks.{hint}"
        )
    network = _network_of(estimator)
    rows = directions_of(estimator, teacher)
    has_components = getattr(estimator, "components_", None) is not None
    if (
        rows is None
        and has_components
        and len(teacher.rows)
        and not isinstance(network, BoundArchitecture)
    ):
        warnings.warn(
            f"Features are not counted: components_ has shape {np.shape(estimator.components_)}, "
            f"not (units, {teacher.rows.shape[1]}).",
            stacklevel=2,
        )
    departure = getattr(estimator, "input_departure_", "")
    if X is None and departure and inputs_of(teacher).is_white:
        warnings.warn(
            f"This score is for inputs from N(0, I), but {departure}. "
            "For the error on their own law, give held-out inputs as X.",
            stacklevel=2,
        )

    if measured and not _has_closed_form(estimator, teacher):
        scores = dict(measured)
    else:
        scores = _error(estimator, teacher, seed, X)
    if rows is not None and _is_deep(teacher):
        scores |= _layer_scores(network, rows, teacher)
    elif rows is not None:
        found = found_mask(rows, teacher)
        scores["features_found"] = int(found.sum())
        scores["matched_overlaps"] = matched_overlaps(rows, teacher).tolist()
        if X is None and has_exact_errors(teacher):
            shallow = network if isinstance(network, Network) else None
            scores |= split_error(scores["error"], found, teacher, shallow).columns()
    # Our own networks leave many snapshots, which are worth scoring only against a network.
    wants_curve = not network or (X is None and isinstance(teacher, AnyNetwork))
    if hasattr(estimator, "snapshots_") and wants_curve:
        scores |= _curve(estimator, teacher, seed, X)
    return scores


def pass_scores(estimator: Any, teacher: Teacher, seed: int) -> dict[str, Any]:
    """Return the scores of one point along a pass."""
    X = None if _has_closed_form(estimator, teacher) else _inputs_for_a_curve(teacher, seed)
    scores = {"error": _error(estimator, teacher, seed, X)["error"]}
    rows = directions_of(estimator, teacher)
    if rows is not None and not _is_deep(teacher):
        overlaps = best_overlaps(rows, teacher)
        scores["features_found"] = int(np.sum(overlaps > FOUND))
        scores["overlaps"] = overlaps.round(4)
    return scores


def directions_of(estimator: Any, teacher: Teacher) -> np.ndarray | None:
    """Return the estimator's directions as rows, if it has any in the space of the inputs."""
    if not len(teacher.rows):  # it has no features to compare them with
        return None
    network = _network_of(estimator)
    if isinstance(network, BoundArchitecture):  # nor has the student
        return None
    rows: Any = network.rows if network else None
    if hasattr(estimator, "coefs_"):
        rows = estimator.coefs_[0].T
    rows = getattr(estimator, "components_", rows)
    return np.asarray(rows) if np.shape(rows)[1:] == teacher.rows.shape[1:] else None


def _network_of(estimator: Any) -> AnyNetwork | None:
    network = getattr(estimator, "network_", estimator)
    return network if isinstance(network, AnyNetwork) else None


def _has_closed_form(estimator: Any, teacher: Teacher) -> bool:
    return is_exact(_network_of(estimator), teacher)


def _is_deep(network: object) -> bool:
    return isinstance(network, Stack) and bool(network.inner)


def _inputs_for_a_curve(teacher: Teacher, seed: int) -> np.ndarray:
    """Return one block of test inputs, since a curve needs fewer than a result does."""
    return next(iter(inputs_for_testing(teacher, seed)))


def _error(estimator: Any, teacher: Any, seed: int, X: ArrayLike | None) -> dict[str, Any]:
    """Return the `error` and its `error_se`: on X, or exactly, or else on new test inputs."""
    network = _network_of(estimator)
    if X is None and network and is_exact(network, teacher):
        return {"error": exact_error(network, teacher), "error_se": 0.0}
    if X is None and hasattr(teacher, "distance") and hasattr(estimator, "functions_"):
        errors = [teacher.distance(function) for function in estimator.functions_]
        curve = {"time": estimator.times_.tolist(), "error": errors} if len(errors) > 1 else None
        return {"error": errors[-1], "error_se": 0.0, "curve": curve}

    blocks: Any = inputs_for_testing(teacher, seed) if X is None else [X]
    predicted, true = predictions_on(partial(mean_label, estimator, teacher), teacher, blocks)
    return error_columns(predicted, true, teacher)


def error_columns(predicted: np.ndarray, true: np.ndarray, teacher: Any) -> dict[str, Any]:
    """Return the scores of predicted mean labels, given the teacher's on the same inputs."""
    error, se = mean_square(predicted - true)
    scores = {"error": error, "error_se": se}
    return scores | class_scores(predicted, true) if has_classes(teacher) else scores


def _layer_scores(network: AnyNetwork | None, rows: np.ndarray, teacher: Stack) -> dict[str, Any]:
    """Return the overlaps of as many of a deep teacher's layers as the student has."""
    layers = network.layers if isinstance(network, Stack) else [rows]
    cosines = layer_cosines(layers[: len(teacher.layers)], teacher)
    scores: dict[str, Any] = {"layer_overlaps": layer_overlaps(cosines)}
    if len(cosines) == len(teacher.layers):
        last = np.abs(cosines[-1])
        scores["features_found"] = int(np.sum(last.max(axis=0) > FOUND))
        scores["matched_overlaps"] = match(last).tolist()
    return scores


def _curve(estimator: Any, teacher: Teacher, seed: int, X: ArrayLike | None) -> dict[str, Any]:
    """Return the `curve` of scores, if `snapshots_` are pairs of an epoch and a predictor."""
    try:
        epochs, models = zip(*estimator.snapshots_, strict=True)
    except (TypeError, ValueError):
        return {}
    if not all(hasattr(model, "predict") for model in models):
        return {}
    if _has_many_classes(teacher) and len(getattr(estimator, "classes_", ())) != _classes(teacher):
        return {}  # the data lacked a class, and only the estimator knows which
    is_dear = not (isinstance(teacher, Network) or _has_closed_form(models[0], teacher))
    if X is None and isinstance(teacher, AnyNetwork) and is_dear:
        X = _inputs_for_a_curve(teacher, seed)
    errors = [_error(model, teacher, seed, X)["error"] for model in models]
    curve = {"epoch": plain(epochs), "error": errors}

    directions: list[Any] = [directions_of(model, teacher) for model in models]
    if all(rows is not None for rows in directions) and not _is_deep(teacher):
        curve["features_found"] = [features_found(rows, teacher) for rows in directions]

    history = getattr(estimator, "history_", None)
    if isinstance(history, Mapping) and "epoch" in history:
        # Only the mean squared error can stand beside the test error.
        is_comparable = getattr(estimator, "history_is_squared_error", True)
        for name in ("train_loss", "flops") if is_comparable else ("flops",):
            if name in history:
                curve[name] = np.interp(epochs, history["epoch"], history[name]).tolist()
    return {"curve": curve}


def mean_label(estimator: Any, teacher: Teacher, X: Any) -> np.ndarray:
    """Return the estimator's E[y | x] on each row of X, in the teacher's terms.

    The teacher's two classes are -1 and 1. Of a model's own classes, the larger number stands for
    1. Names have no such order, so they are matched in the way that agrees better with the teacher.
    """
    classes = np.ravel(getattr(estimator, "classes_", ())).tolist()
    are_numbers = all(isinstance(label, numbers.Real) for label in classes)
    if not has_classes(teacher):
        if classes and are_numbers and hasattr(estimator, "predict_proba"):
            return np.asarray(estimator.predict_proba(X)) @ classes
        return estimator.predict(X)
    if _has_many_classes(teacher):
        return _chances_of_all(estimator, _classes(teacher), X)
    if len(classes) > 2:
        raise InputError(f"The teacher has two classes, but the model has {len(classes):,}.")

    last_sign = _sign_of_last(classes) if classes and are_numbers else 1
    chances = _chances_of_last(estimator, X)
    if chances is not None:
        mean = last_sign * (2 * chances - 1)
    elif classes:
        mean = np.where(np.ravel(estimator.predict(X)) == classes[-1], last_sign, -last_sign)
    else:
        return estimator.predict(X)
    return mean if are_numbers or mean @ teacher.predict(np.asarray(X)) >= 0 else -mean


def _has_many_classes(teacher: Any) -> bool:
    return has_classes(teacher) and isinstance(teacher.likelihood, Softmax)


def _classes(teacher: Any) -> int:
    return teacher.likelihood.classes


def _chances_of_all(estimator: Any, count: int, X: Any) -> np.ndarray:
    """Return each row's probabilities of the classes 0, 1, ..., from a model that may lack some."""
    every = np.arange(count)
    classes = np.ravel(getattr(estimator, "classes_", every))
    if not set(classes.tolist()) <= set(every.tolist()):
        raise InputError(f"The model's classes must be among the teacher's, 0 to {count - 1}.")
    if not hasattr(estimator, "predict_proba"):
        predicted = np.asarray(estimator.predict(X))
        is_label = predicted.shape == (len(X),) and np.isin(predicted, every).all()
        return predicted[:, None] == every if is_label else predicted
    chances = np.asarray(estimator.predict_proba(X), dtype=float)
    if chances.shape[1:] != classes.shape or not np.allclose(chances.sum(axis=1), 1, atol=1e-3):
        raise InputError(f"predict_proba must give {classes.size} probabilities that sum to 1.")
    return chances @ (classes[:, None] == every)


def _sign_of_last(classes: list[float]) -> int:
    """Return the teacher's label for the last of one or two numbered classes."""
    other = classes[0] if len(classes) == 2 else 0
    return 1 if classes[-1] > other else -1


def _chances_of_last(estimator: Any, X: Any) -> np.ndarray | None:
    """Return each row's probability of the model's last class, or None for a regressor."""
    if not hasattr(estimator, "predict_proba"):
        return None
    try:
        chances = estimator.predict_proba(X)
    except InputError:  # as our posteriors answer if their likelihood has no classes
        return None
    chances = np.asarray(chances, dtype=float).reshape(len(X), -1)  # it may give one column
    if chances.shape[1] > 2:
        raise InputError(
            f"predict_proba must have a column for each of two classes, not {chances.shape[1]:,}."
        )
    if not np.all(np.abs(chances - 0.5) <= 0.5 + _ROUNDING):
        raise InputError("predict_proba returned values that are not between 0 and 1.")
    return chances[:, -1]
