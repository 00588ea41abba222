"""Scoring against an index teacher: how much of its subspace a student holds, and when that came."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import orth

from bayes_fl._files import plain
from bayes_fl.model._index_problem import Teacher
from bayes_fl.model._losses import huber_loss
from bayes_fl.model._network import Network
from bayes_fl.model._problem import stream
from bayes_fl.model._zonal import Zonal
from bayes_fl.theory._online import HIT
from evaluation._scoring import directions_of

_TEST_SAMPLES = 20_000


def score_directions(estimator: Any, teacher: Teacher, noise_var: float, seed: int) -> dict[str, Any]:
    """`squared_overlap` is the share of the teacher's subspace that lies in the span of the student's directions."""
    import baselines

    rows = directions_of(estimator, teacher)
    # A span of m directions holds a share m/d by chance.
    if rows is None or len(rows) > max(len(teacher.rows), rows.shape[1] / 10):
        return {}
    scores: dict[str, Any] = {"squared_overlap": np.mean(_overlaps(rows, teacher) ** 2)}
    if isinstance(estimator, baselines.GradientDescent):
        steps, networks = zip(*estimator.snapshots_, strict=True)
        overlaps = np.array([_overlaps(network.rows, teacher) for network in networks])
        arrived = overlaps.min(axis=1) > HIT
        scores["first_hit"] = steps[arrived.argmax()] if arrived.any() else None
        scores["curve"] = {
            "epoch": steps,
            "train_loss": estimator.history_["train_loss"][list(steps)],
            "test_loss": [_test_loss(network, teacher, estimator.huber_, noise_var, seed) for network in networks],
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
    return plain(scores)


def _overlaps(rows: np.ndarray, teacher: Teacher) -> np.ndarray:
    """The cosine of each of the teacher's directions with the span of `rows`."""
    return np.linalg.norm(teacher.rows @ orth(rows.T), axis=1) if len(rows) else np.zeros(len(teacher.rows))


def _test_loss(network: Network, teacher: Teacher, huber: float, noise_var: float, seed: int) -> float:
    """Only the few directions that either function depends on need to be drawn."""
    basis, triangle = np.linalg.qr(np.vstack([teacher.rows, network.rows]).T)
    basis, rng = basis * np.where(np.diag(triangle) < 0, -1, 1), stream(seed, "test")
    if isinstance(teacher, Zonal):  # on the sphere, |x| matters too
        basis = np.eye(len(basis))
    X = rng.standard_normal((_TEST_SAMPLES, basis.shape[1]))
    student = Network(network.rows @ basis, network.readouts, network.activation, None, network.intercept)
    reduced: Any = {"linear": None} if isinstance(teacher, Network) else {}
    labels = replace(teacher, rows=teacher.rows @ basis, **reduced).predict(X)
    return float(
        huber_loss(student.predict(X) - labels - np.sqrt(noise_var) * rng.standard_normal(len(X)), huber)[0].mean()
    )
