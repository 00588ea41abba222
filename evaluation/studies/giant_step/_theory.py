"""The limits of one giant step, as a method."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bayes_fl.studies.giant_step import GiantStepSettings, giant_step_limits, spike_count
from bayes_fl.studies.index import IndexProblem
from evaluation.studies.index import Prediction


@dataclass(frozen=True, kw_only=True)
class GiantStepTheory(Prediction, GiantStepSettings):
    """The limits for `giant-step` with the same settings. Each stage has half of the samples."""

    def predict(self, problem: IndexProblem) -> dict[str, Any]:
        limits = giant_step_limits(
            problem.link, problem.n // 2, problem.d, noise_var=problem.noise_var, **asdict(self)
        )
        exponents = np.arange(0, 0.46, 0.001)
        spikes = [spike_count(exponent, self.activation) for exponent in exponents]
        return vars(limits) | {"exponents": exponents, "spikes": spikes}
