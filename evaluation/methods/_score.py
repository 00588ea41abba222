"""Scoring a fitted estimator against the teacher."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model import Network
from bayes_fl.teacher import (
    Teacher,
    error_on,
    exact_error,
    features_found,
    found_mask,
    inputs_of,
    matched_overlaps,
    monte_carlo_error,
    require_teacher,
    split_error,
)
from bayes_fl.utils import InputError, plain


def score(estimator: Any, teacher: Any, *, seed: int = 0, X: ArrayLike | None = None) -> dict[str, Any]:
    """The error of a fitted estimator and, if it has directions, its features and the error's parts.

    The error is for the inputs of the teacher's problem, whatever the estimator was fitted on: exact if both are
    networks and the inputs Gaussian, and otherwise an estimate from test inputs. For another law give held-out inputs
    as `X`. On those, as on a problem's real inputs, the error has no parts.
    Directions are the rows of `components_`, or the first layer of a scikit-learn perceptron.
    With `snapshots_`, pairs of an epoch and a model, the `curve` has their scores too.
    """
    require_teacher(teacher)
    if not hasattr(estimator, "predict"):
        hint = " Does its fit return self?" if estimator is None else ""
        raise InputError(f"The estimator needs a method predict, which {type(estimator).__name__} lacks.{hint}")
    network, rows = network_of(estimator), directions_of(estimator, teacher)
    if rows is None and (given := getattr(estimator, "components_", None)) is not None:
        expected = f"(units, {teacher.rows.shape[1]})"
        warnings.warn(
            f"Features are not counted: components_ has shape {np.shape(given)}, not {expected}.", stacklevel=2
        )
    inputs = inputs_of(teacher)
    if X is None and inputs.is_white and (departure := getattr(estimator, "input_departure_", "")):
        advice = "For the error on their own law, give held-out inputs as X."
        warnings.warn(f"This score is for inputs from N(0, I), but {departure}. {advice}", stacklevel=2)
    is_exact = X is None and isinstance(teacher, Network) and inputs.held_out is None
    scores = _error(estimator, teacher, seed, X)
    if rows is not None:
        found = found_mask(rows, teacher)
        scores |= {"features_found": int(found.sum()), "matched_overlaps": matched_overlaps(rows, teacher).tolist()}
        if is_exact:
            scores |= split_error(scores["error"], found, teacher, network).columns()
    if hasattr(estimator, "snapshots_") and (not network or (X is None and isinstance(teacher, Network))):
        scores |= _curve(estimator, teacher, seed, X)
    return scores


def _curve(estimator: Any, teacher: Teacher, seed: int, X: ArrayLike | None) -> dict[str, Any]:
    """The scores along training, if `snapshots_` are pairs of an epoch and a network or anything that predicts."""
    try:
        epochs, models = zip(*estimator.snapshots_, strict=True)
    except (TypeError, ValueError):
        return {}
    if not all(hasattr(model, "predict") for model in models):
        return {}
    errors = [_error(model, teacher, seed, X)["error"] for model in models]
    curve, rows = {"epoch": plain(epochs), "error": errors}, [directions_of(model, teacher) for model in models]
    if all(one is not None for one in rows):
        curve["features_found"] = [features_found(np.asarray(one), teacher) for one in rows]
    # Only the mean squared error can stand beside the test error.
    history = getattr(estimator, "history_", None) if getattr(estimator, "history_is_squared_error", True) else None
    if isinstance(history, Mapping) and {"epoch", "train_loss"} <= set(history):
        curve["train_loss"] = np.interp(epochs, history["epoch"], history["train_loss"]).tolist()
    return {"curve": curve}


def network_of(estimator: Any) -> Network | None:
    network = getattr(estimator, "network_", estimator)
    return network if isinstance(network, Network) else None


def directions_of(estimator: Any, teacher: Teacher) -> np.ndarray | None:
    rows: Any = network.rows if (network := network_of(estimator)) else None
    if hasattr(estimator, "coefs_"):
        rows = estimator.coefs_[0].T
    rows = getattr(estimator, "components_", rows)
    return np.asarray(rows) if np.shape(rows)[1:] == teacher.rows.shape[1:] else None


def _error(estimator: Any, teacher: Teacher, seed: int, X: ArrayLike | None) -> dict[str, Any]:
    if X is not None:
        error, se = error_on(estimator.predict, teacher, [X])
        return {"error": error, "error_se": se}
    if isinstance(teacher, Network) and inputs_of(teacher).held_out is None and (network := network_of(estimator)):
        return {"error": exact_error(network, teacher), "error_se": 0.0}
    if hasattr(teacher, "distance") and hasattr(estimator, "functions_"):
        errors = [teacher.distance(function) for function in estimator.functions_]
        curve = {"time": estimator.times_.tolist(), "error": errors} if len(errors) > 1 else None
        return {"error": errors[-1], "error_se": 0.0, "curve": curve}
    error, se = monte_carlo_error(estimator.predict, teacher, seed=seed)
    return {"error": error, "error_se": se}
