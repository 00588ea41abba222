"""Scoring a fitted estimator or a posterior against the teacher."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_fl._metrics import exact_error, found_mask, matched_overlaps, monte_carlo_error, split_error
from bayes_fl.model._network import Network

if TYPE_CHECKING:
    from bayes_fl.posterior._result import Posterior


def score(estimator: Any, teacher: Network, *, seed: int = 0) -> dict[str, Any]:
    """The error of a fitted estimator and, if it has directions, its features and the error's parts.

    The error is exact if the estimator has a `network_`, and otherwise a Monte Carlo estimate. Directions
    are the rows of `components_`, or the first layer of a scikit-learn perceptron.
    """
    network = getattr(estimator, "network_", None)
    network = network if isinstance(network, Network) else None
    error, se = (
        (exact_error(network, teacher), 0.0) if network else monte_carlo_error(estimator.predict, teacher, seed=seed)
    )
    scores: dict[str, Any] = {"error": error, "error_se": se}
    rows: Any = network.rows if network else None
    if hasattr(estimator, "coefs_"):
        rows = estimator.coefs_[0].T
    rows = getattr(estimator, "components_", rows)
    if np.shape(rows)[1:] == teacher.rows.shape[1:]:
        found = found_mask(rows, teacher)
        scores |= _features(error, found, teacher, network)
        scores["matched_overlaps"] = matched_overlaps(rows, teacher).tolist()
    if network and hasattr(estimator, "snapshots_"):
        epochs, networks = zip(*estimator.snapshots_, strict=True)
        scores["curve"] = {
            "epoch": list(epochs),
            "error": [exact_error(snapshot, teacher) for snapshot in networks],
            "train_loss": [float(estimator.history_["train_loss"][epoch - 1]) for epoch in epochs],
        }
    return scores


def score_posterior(posterior: "Posterior") -> dict[str, Any]:
    summary = posterior.summary()
    scores = {name: value for name, value in summary.items() if name not in ("settings", "label")}
    return scores | _features(posterior.error, posterior._found, posterior._teacher, None) | {"note": posterior.label}


def _features(error: float, found: np.ndarray, teacher: Network, student: Network | None) -> dict[str, Any]:
    parts = split_error(error, found, teacher, student)._asdict()
    return {"features_found": int(found.sum())} | {f"error_{name}": value for name, value in parts.items()}
