"""The family of index problems, where a student is judged by how much of the teacher's subspace it holds."""

from typing import Any

import numpy as np

from bayes_fl.studies.index import IndexProblem
from bayes_fl.studies.links import get_link
from bayes_fl.teacher import Teacher
from evaluation.methods import directions_of
from evaluation.registry import ProblemFamily, Registry, Settings


class _IndexFamily(ProblemFamily):
    def known(self, problem: IndexProblem) -> Settings:
        activation = get_link(problem.link).activation or "square"
        return {"link": problem.link, "noise_var": problem.noise_var, "activation": activation}

    def function_values(self, problem: IndexProblem) -> str:
        return get_link(problem.link).values

    def score_estimator(
        self, estimator: Any, teacher: Teacher, problem: IndexProblem
    ) -> dict[str, Any]:
        """`squared_overlap` is the share of the teacher's subspace in the span of the student's directions."""
        rows = few_directions(estimator, teacher)
        return (
            {}
            if rows is None
            else {"squared_overlap": float(np.mean(span_overlaps(rows, teacher) ** 2))}
        )

    def score_posterior(self, summary: dict[str, Any]) -> dict[str, Any]:
        """A draw's absolute cosine is the best estimator's squared one."""
        return {"squared_overlap": summary["matched_overlaps"][0]}


def register(registry: Registry) -> None:
    registry.add_family(_IndexFamily(IndexProblem, "link"))


def few_directions(estimator: Any, teacher: Teacher) -> np.ndarray | None:
    """None if it has too many to judge: a span of m directions holds a share m/d by chance."""
    rows = directions_of(estimator, teacher)
    return None if rows is None or len(rows) > max(len(teacher.rows), rows.shape[1] / 10) else rows


def span_overlaps(rows: np.ndarray, teacher: Teacher) -> np.ndarray:
    """The cosine of each of the teacher's directions with the span of `rows`."""
    from scipy.linalg import orth

    return (
        np.linalg.norm(teacher.rows @ orth(rows.T), axis=1)
        if len(rows)
        else np.zeros(len(teacher.rows))
    )
