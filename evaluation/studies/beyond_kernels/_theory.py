"""The mean-field network with infinitely many samples and neurons, as a method."""

from dataclasses import asdict, dataclass
from typing import Any

from bayes_fl.studies.beyond_kernels import NEURON, population_dynamics, zonal_coefficients
from bayes_fl.studies.index import IndexProblem
from bayes_fl.utils import positive
from evaluation.studies.index import Prediction, index_problem


@dataclass(frozen=True, kw_only=True)
class Population(Prediction):
    """`mean-field` with infinitely many samples and neurons, at the problem's d.

    Attributes:
        time: How long the gradient flow runs.
        neuron: The student's unit, written as a link is.
    """

    time: float = 60.0
    neuron: str = NEURON

    def check(self, problem: Any) -> None:
        # These two calls refuse a function that has no such coefficients.
        zonal_coefficients("The link", index_problem(problem).link)
        zonal_coefficients("neuron", self.neuron)
        positive("time", self.time)

    def predict(self, problem: IndexProblem) -> dict[str, Any]:
        return vars(population_dynamics(problem.link, problem.d, **asdict(self)))
