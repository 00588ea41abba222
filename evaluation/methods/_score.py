"""Scoring a fitted estimator against the teacher."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model import AnyNetwork, Network, Stack
from bayes_fl.teacher import (
    FOUND,
    Teacher,
    best_overlaps,
    class_scores,
    exact_error,
    features_found,
    found_mask,
    has_classes,
    inputs_for_testing,
    inputs_of,
    layer_cosines,
    layer_overlaps,
    match,
    matched_overlaps,
    mean_square,
    predictions_on,
    require_teacher,
    split_error,
)
from bayes_fl.utils import InputError, plain
from evaluation.methods._mean_label import mean_label


def score(
    estimator: Any, teacher: Any, *, seed: int = 0, X: ArrayLike | None = None
) -> dict[str, Any]:
    """The error of a fitted estimator and, if it has directions, its features and the error's parts.

    The error is for the inputs of the teacher's problem, whatever the estimator was fitted on: exact if both are
    networks and the inputs Gaussian, and otherwise an estimate from test inputs. For another law give held-out inputs
    as `X`. On those, as on a problem's real inputs, the error has no parts.
    Directions are the rows of `components_`, or the first layer of a scikit-learn perceptron.
    With two classes there are also the `misclassification` and the `log_loss`, and a model with `predict_proba` is
    scored by it. The larger of its labels stands for 1, and names are matched as agrees better with the teacher.
    With a deep teacher there are `layer_overlaps`, and only a student as deep can find its features.
    With `snapshots_`, pairs of an epoch and a model, the `curve` has their scores too.

    Args:
        estimator: Anything fitted that has `predict`, or for two classes `predict_proba`.
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
        seed: Determines the test inputs.
        X: Test inputs of your own.
    """
    require_teacher(teacher)
    has_chances = has_classes(teacher) and hasattr(estimator, "predict_proba")
    if not (has_chances or hasattr(estimator, "predict")):
        hint = " Does its fit return self?" if estimator is None else ""
        raise InputError(
            f"The estimator needs a method predict, which {type(estimator).__name__} lacks.{hint}"
        )
    network, rows = network_of(estimator), directions_of(estimator, teacher)
    if rows is None and (given := getattr(estimator, "components_", None)) is not None:
        expected = f"(units, {teacher.rows.shape[1]})"
        warnings.warn(
            f"Features are not counted: components_ has shape {np.shape(given)}, not {expected}.",
            stacklevel=2,
        )
    inputs = inputs_of(teacher)
    if X is None and inputs.is_white and (departure := getattr(estimator, "input_departure_", "")):
        advice = "For the error on their own law, give held-out inputs as X."
        warnings.warn(
            f"This score is for inputs from N(0, I), but {departure}. {advice}", stacklevel=2
        )
    is_exact = X is None and isinstance(teacher, Network) and inputs.held_out is None
    scores = _error(estimator, teacher, seed, X)
    if rows is not None and _is_deep(teacher):
        scores |= _layer_scores(network, rows, teacher)
    elif rows is not None:
        found = found_mask(rows, teacher)
        scores |= {
            "features_found": int(found.sum()),
            "matched_overlaps": matched_overlaps(rows, teacher).tolist(),
        }
        if is_exact:
            shallow = network if isinstance(network, Network) else None
            scores |= split_error(scores["error"], found, teacher, shallow).columns()
    if hasattr(estimator, "snapshots_") and (
        not network or (X is None and isinstance(teacher, AnyNetwork))
    ):
        scores |= _curve(estimator, teacher, seed, X)
    return scores


def pass_scores(estimator: Any, teacher: Teacher, seed: int) -> dict[str, Any]:
    """Those of one point along a pass, which needs fewer test inputs than a result does."""
    is_exact = isinstance(teacher, Network) and isinstance(network_of(estimator), Network)
    X = None if is_exact else next(iter(inputs_for_testing(teacher, seed)))
    scores = {"error": _error(estimator, teacher, seed, X)["error"]}
    if (rows := directions_of(estimator, teacher)) is not None and not _is_deep(teacher):
        overlaps = best_overlaps(rows, teacher)
        scores |= {"features_found": int(np.sum(overlaps > FOUND)), "overlaps": overlaps.round(4)}
    return scores


def _is_deep(network: object) -> bool:
    return isinstance(network, Stack) and bool(network.inner)


def _layer_scores(network: AnyNetwork | None, rows: np.ndarray, teacher: Stack) -> dict[str, Any]:
    """The overlaps of as many layers as the student has."""
    layers = network.layers if isinstance(network, Stack) else [rows]
    cosines = layer_cosines(layers[: len(teacher.layers)], teacher)
    scores: dict[str, Any] = {"layer_overlaps": layer_overlaps(cosines)}
    if len(cosines) == len(teacher.layers):
        last = np.abs(cosines[-1])
        scores |= {
            "features_found": int(np.sum(last.max(axis=0) > FOUND)),
            "matched_overlaps": match(last).tolist(),
        }
    return scores


def _curve(estimator: Any, teacher: Teacher, seed: int, X: ArrayLike | None) -> dict[str, Any]:
    """The scores along training, if `snapshots_` are pairs of an epoch and a network or anything that predicts."""
    try:
        epochs, models = zip(*estimator.snapshots_, strict=True)
    except (TypeError, ValueError):
        return {}
    if not all(hasattr(model, "predict") for model in models):
        return {}
    if X is None and isinstance(
        teacher, Stack
    ):  # a curve needs fewer test inputs than a result does
        X = next(iter(inputs_for_testing(teacher, seed)))
    errors = [_error(model, teacher, seed, X)["error"] for model in models]
    curve, rows = (
        {"epoch": plain(epochs), "error": errors},
        [directions_of(model, teacher) for model in models],
    )
    if all(one is not None for one in rows) and not _is_deep(teacher):
        curve["features_found"] = [features_found(np.asarray(one), teacher) for one in rows]
    # Only the mean squared error can stand beside the test error.
    names = (
        ["train_loss", "flops"]
        if getattr(estimator, "history_is_squared_error", True)
        else ["flops"]
    )
    if isinstance(history := getattr(estimator, "history_", None), Mapping) and "epoch" in history:
        curve |= {
            name: np.interp(epochs, history["epoch"], history[name]).tolist()
            for name in names
            if name in history
        }
    return {"curve": curve}


def network_of(estimator: Any) -> AnyNetwork | None:
    network = getattr(estimator, "network_", estimator)
    return network if isinstance(network, AnyNetwork) else None


def directions_of(estimator: Any, teacher: Teacher) -> np.ndarray | None:
    rows: Any = network.rows if (network := network_of(estimator)) else None
    if hasattr(estimator, "coefs_"):
        rows = estimator.coefs_[0].T
    rows = getattr(estimator, "components_", rows)
    return np.asarray(rows) if np.shape(rows)[1:] == teacher.rows.shape[1:] else None


def _error(estimator: Any, teacher: Teacher, seed: int, X: ArrayLike | None) -> dict[str, Any]:
    if X is not None:
        return _tested(estimator, teacher, [X])
    network = network_of(estimator)
    if (
        isinstance(teacher, Network)
        and inputs_of(teacher).held_out is None
        and isinstance(network, Network)
    ):
        return {"error": exact_error(network, teacher), "error_se": 0.0}
    if hasattr(teacher, "distance") and hasattr(estimator, "functions_"):
        errors = [teacher.distance(function) for function in estimator.functions_]
        curve = {"time": estimator.times_.tolist(), "error": errors} if len(errors) > 1 else None
        return {"error": errors[-1], "error_se": 0.0, "curve": curve}
    return _tested(estimator, teacher, inputs_for_testing(teacher, seed))


def _tested(estimator: Any, teacher: Teacher, blocks: Iterable[Any]) -> dict[str, Any]:
    predicted, true = predictions_on(partial(mean_label, estimator, teacher), teacher, blocks)
    error, se = mean_square(predicted - true)
    return {"error": error, "error_se": se} | (
        class_scores(predicted, true) if has_classes(teacher) else {}
    )
