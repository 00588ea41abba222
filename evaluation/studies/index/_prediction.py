"""Predictions for index teachers as cells, so that they are computed once and stored with the run."""

from typing import Any

from bayes_fl.studies.index import IndexProblem
from bayes_fl.utils import InputError
from evaluation.registry import Cost

NEEDS_LINK = {"link": "it needs a problem with a link, or a link among its settings."}


def index_problem(problem: Any) -> IndexProblem:
    if not hasattr(problem, "link"):
        raise InputError("it needs a problem with a link.")
    return problem


class Prediction:
    def check(self, problem: Any) -> None:
        """The prediction is quick, so making it is the check."""
        self.predict(index_problem(problem))

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(3.0)

    def solve(self, problem: IndexProblem) -> dict[str, Any]:
        return {"details": self.predict(problem), "note": "theory: no data are drawn"}

    def predict(self, problem: IndexProblem) -> dict[str, Any]:
        raise NotImplementedError
