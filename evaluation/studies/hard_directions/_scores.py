"""The course of gradient descent on an index teacher: its losses, overlaps and Hessian."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl.model import Network
from bayes_fl.studies.hard_directions import huber_loss
from bayes_fl.studies.links import HIT, Zonal
from bayes_fl.teacher import Teacher, stream
from bayes_fl.utils import plain
from evaluation.studies.index import few_directions, span_overlaps

_TEST_SAMPLES = 20_000


def score_descent(estimator: Any, teacher: Teacher, problem: Any) -> dict[str, Any]:
    """Return the `curve` and the `first_hit` of gradient descent, and nothing for other methods."""
    is_descent = hasattr(estimator, "hessians_") and hasattr(problem, "link")
    if not is_descent or few_directions(estimator, teacher) is None:
        return {}
    steps, networks = zip(*estimator.snapshots_, strict=True)
    overlaps = np.array([span_overlaps(network.rows, teacher) for network in networks])
    arrived = overlaps.min(axis=1) > HIT
    curve = {
        "epoch": steps,
        "train_loss": estimator.history_["train_loss"][list(steps)],
        "test_loss": [_test_loss(one, teacher, problem, estimator.huber_) for one in networks],
        "overlaps": overlaps,
        "hessian": [
            {
                "epoch": step,
                "eigenvalues": values,
                "alignments": np.sum((vectors @ teacher.rows.T) ** 2, axis=(1, 2)),
            }
            for step, values, vectors in estimator.hessians_
        ],
    }
    return plain({"first_hit": steps[arrived.argmax()] if arrived.any() else None, "curve": curve})


def _test_loss(network: Network, teacher: Any, problem: Any, huber: float) -> float:
    """Return the loss on new samples, drawn only in the directions that either function reads."""
    basis, triangle = np.linalg.qr(np.vstack([teacher.rows, network.rows]).T)
    basis = basis * np.where(np.diag(triangle) < 0, -1, 1)
    rng = stream(problem.seed, "test")
    if isinstance(teacher, Zonal):  # on the sphere, |x| matters too
        basis = np.eye(len(basis))
    X = rng.standard_normal((_TEST_SAMPLES, basis.shape[1]))
    student = Network(
        network.rows @ basis, network.readouts, network.activation, None, network.intercept
    )
    reduced: Any = {"linear": None} if isinstance(teacher, Network) else {}
    labels = replace(teacher, rows=teacher.rows @ basis, **reduced).predict(X)
    noise = np.sqrt(problem.noise_var) * rng.standard_normal(len(X))
    return float(huber_loss(student.predict(X) - labels - noise, huber)[0].mean())
