"""Predictions for index teachers, as cells, so that they are computed once and stored with the run."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bayes_fl import IndexProblem, InputError, studies
from bayes_fl._checks import positive, whole
from bayes_fl.model._activations import get_activation
from bayes_fl.model._denoiser import resolution
from bayes_fl.model._losses import huber_threshold
from bayes_fl.model._study_settings import NEURON, DescentSettings, GiantStepSettings
from bayes_fl.theory._dmft import hard_link
from bayes_fl.theory._population import zonal_coefficients
from evaluation._cost import Cost


def index_problem(problem: Any) -> IndexProblem:
    if not isinstance(problem, IndexProblem):
        raise InputError("it needs a problem with a link.")
    return problem


class _Theory:
    def check(self, problem: Any) -> None:
        """The prediction is quick, so making it is the check."""
        self._predict(index_problem(problem))

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(3.0)

    def solve(self, problem: IndexProblem) -> dict[str, Any]:
        return {"details": self._predict(problem), "note": "theory: no data are drawn"}

    def _predict(self, problem: IndexProblem) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class OverlapTheory(_Theory):
    """The squared overlaps of the spectral method, GAMP and the optimum against n/d, and their thresholds."""

    def check(self, problem: Any) -> None:
        index_problem(problem)._link(np.zeros(problem.k))

    def _predict(self, problem: IndexProblem) -> dict[str, Any]:
        link, noise_var, deltas = problem.link, problem.noise_var, np.geomspace(0.2, 40, 400)
        curves: dict[str, Any] = {
            "delta": deltas,
            "weak_threshold": studies.weak_recovery_threshold(link, noise_var),
            "spectral": [studies.spectral_overlap(link, delta, noise_var).mean() for delta in deltas],
        }
        try:
            resolution(link, noise_var, "State evolution")
        except InputError:
            return curves
        evolution = studies.state_evolution(link, noise_var)
        return curves | {
            "gamp": [evolution.gamp_overlap(delta) for delta in deltas],
            "optimal": [evolution.optimal_overlap(delta) for delta in deltas],
            "algorithmic_threshold": evolution.algorithmic_threshold,
            "information_threshold": evolution.information_threshold,
        }


@dataclass(frozen=True, kw_only=True)
class Dmft(_Theory, DescentSettings):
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
        return asdict(self) | {"link": problem.link, "noise_var": problem.noise_var, "seed": problem.seed}

    def _predict(self, problem: IndexProblem) -> dict[str, Any]:
        return vars(studies.descent_dynamics(problem.n / problem.d, **self._settings(problem)))


@dataclass(frozen=True, kw_only=True)
class DescentThreshold(Dmft):
    """delta*(t) and its limit."""

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(24 * super().cost(d, k, n).seconds)

    def _predict(self, problem: IndexProblem) -> dict[str, Any]:
        return vars(studies.descent_threshold(**self._settings(problem)))


@dataclass(frozen=True, kw_only=True)
class GiantStepTheory(_Theory, GiantStepSettings):
    """The limits for `giant-step` with the same settings, which gives half of the n samples to each stage."""

    def _predict(self, problem: IndexProblem) -> dict[str, Any]:
        sizes = problem.n // 2, problem.d
        limits = studies.giant_step_limits(problem.link, *sizes, noise_var=problem.noise_var, **asdict(self))
        exponents = np.arange(0, 0.46, 0.001)
        spikes = [studies.spike_count(exponent, self.activation) for exponent in exponents]
        return vars(limits) | {"exponents": exponents, "spikes": spikes}


@dataclass(frozen=True, kw_only=True)
class Population(_Theory):
    """`mean-field` with infinitely many samples and neurons, at the problem's d."""

    time: float = 60.0
    neuron: str = NEURON

    def check(self, problem: Any) -> None:
        zonal_coefficients("The link", index_problem(problem).link)
        zonal_coefficients("neuron", self.neuron)
        positive("time", self.time)

    def _predict(self, problem: IndexProblem) -> dict[str, Any]:
        return vars(studies.population_dynamics(problem.link, problem.d, **asdict(self)))
