"""The family of index problems, and predictions for them as methods.

A student is judged by how much of the teacher's subspace it holds.
"""

from typing import Any

import numpy as np

from bayes_fl.studies.index import IndexProblem
from bayes_fl.studies.links import get_link
from bayes_fl.teacher import Teacher
from bayes_fl.utils import InputError
from evaluation.methods import directions_of
from evaluation.registry import Cost, ProblemFamily, Registry, Settings

NEEDS_LINK = {"link": "it needs a problem with a link, or a link among its settings."}


class _IndexFamily(ProblemFamily):
    def known(self, problem: IndexProblem) -> Settings:
        activation = get_link(problem.link).activation or "square"
        return {"link": problem.link, "noise_var": problem.noise_var, "activation": activation}

    def function_values(self, problem: IndexProblem) -> str:
        return get_link(problem.link).values

    def score_estimator(
        self, estimator: Any, teacher: Teacher, problem: IndexProblem
    ) -> dict[str, Any]:
        """Return the share of the teacher's subspace in the span of the student's directions."""
        rows = few_directions(estimator, teacher)
        if rows is None:
            return {}
        return {"squared_overlap": float(np.mean(span_overlaps(rows, teacher) ** 2))}

    def score_posterior(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return a draw's absolute cosine, which is the best estimator's squared one."""
        return {"squared_overlap": summary["matched_overlaps"][0]}


def register(registry: Registry) -> None:
    registry.add_family(_IndexFamily(IndexProblem, "link"))


def index_problem(problem: Any) -> IndexProblem:
    """Return the problem, or refuse one of another family."""
    if not hasattr(problem, "link"):
        raise InputError("it needs a problem with a link.")
    return problem


def few_directions(estimator: Any, teacher: Teacher) -> np.ndarray | None:
    """Return the student's directions, or None if it has too many to be judged.

    A span of m directions holds a share m/d of any other by chance.
    """
    rows = directions_of(estimator, teacher)
    if rows is None or len(rows) > max(len(teacher.rows), rows.shape[1] / 10):
        return None
    return rows


def span_overlaps(rows: np.ndarray, teacher: Teacher) -> np.ndarray:
    """Return the cosine of each of the teacher's directions with the span of `rows`."""
    from scipy.linalg import orth

    if not len(rows):
        return np.zeros(len(teacher.rows))
    return np.linalg.norm(teacher.rows @ orth(rows.T), axis=1)


class Prediction:
    """The base of a theory that runs as a cell, so that it is computed once and is stored.

    A subclass is a dataclass of its settings, and adds `predict`.
    """

    def predict(self, problem: IndexProblem) -> dict[str, Any]:
        """Return the `details` of the cell's row."""
        raise NotImplementedError

    def check(self, problem: Any) -> None:
        """Refuse what cannot work, by making the prediction. A slow one overrides this."""
        self.predict(index_problem(problem))

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(3.0)

    def solve(self, problem: IndexProblem) -> dict[str, Any]:
        return {"details": self.predict(problem), "note": "theory: no data are drawn"}
