"""The predictions for hard directions, as methods."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bayes_fl.model import get_activation
from bayes_fl.studies.hard_directions import (
    DescentSettings,
    descent_dynamics,
    descent_threshold,
    hard_link,
    huber_threshold,
    resolution,
    spectral_overlap,
    state_evolution,
    weak_recovery_threshold,
)
from bayes_fl.studies.index import IndexProblem
from bayes_fl.studies.links import get_link
from bayes_fl.utils import InputError, positive, whole
from evaluation.registry import Cost
from evaluation.studies.index import Prediction, index_problem


@dataclass(frozen=True, kw_only=True)
class OverlapTheory(Prediction):
    """The squared overlaps and the thresholds of the spectral method, GAMP and the optimum."""

    def check(self, problem: Any) -> None:
        get_link(index_problem(problem).link)(np.zeros(problem.k))

    def predict(self, problem: IndexProblem) -> dict[str, Any]:
        link = problem.link
        noise_var = problem.noise_var
        deltas = np.geomspace(0.2, 40, 400)  # values of n/d
        curves: dict[str, Any] = {
            "delta": deltas,
            "weak_threshold": weak_recovery_threshold(link, noise_var),
            "spectral": [spectral_overlap(link, delta, noise_var).mean() for delta in deltas],
        }
        try:
            resolution(link, noise_var, "State evolution")
        except InputError:
            return curves
        evolution = state_evolution(link, noise_var)
        return curves | {
            "gamp": [evolution.gamp_overlap(delta) for delta in deltas],
            "optimal": [evolution.optimal_overlap(delta) for delta in deltas],
            "algorithmic_threshold": evolution.algorithmic_threshold,
            "information_threshold": evolution.information_threshold,
        }


@dataclass(frozen=True, kw_only=True)
class Dmft(Prediction, DescentSettings):
    """Gradient descent of width 1 at the problem's n/d, in the limit of large d."""

    steps: int = 100
    paths: int = 20_000

    def check(self, problem: Any) -> None:
        hard_link(index_problem(problem).link)
        get_activation(self.activation)
        huber_threshold(self.loss, self.huber)
        whole("steps", self.steps, 8, 5000)
        whole("paths", self.paths, 100)
        positive("learning_rate", self.learning_rate)
        positive("init_norm", self.init_norm)

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(1 + 1e-8 * self.paths * self.steps**2)

    def _settings(self, problem: IndexProblem) -> dict[str, Any]:
        return asdict(self) | {
            "link": problem.link,
            "noise_var": problem.noise_var,
            "seed": problem.seed,
        }

    def predict(self, problem: IndexProblem) -> dict[str, Any]:
        return vars(descent_dynamics(problem.n / problem.d, **self._settings(problem)))


@dataclass(frozen=True, kw_only=True)
class Threshold(Dmft):
    """The n/d above which the Hessian has an outlier at step t, and its limit for large t."""

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(24 * super().cost(d, k, n).seconds)

    def predict(self, problem: IndexProblem) -> dict[str, Any]:
        return vars(descent_threshold(**self._settings(problem)))
