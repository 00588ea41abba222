"""The measured effective width."""

from dataclasses import asdict, dataclass
from typing import Any

import bayes_fl
from bayes_fl.mcmc import precision_for
from bayes_fl.posterior import sampling_memory
from bayes_fl.teacher import Problem
from bayes_fl.utils import checked, precision
from bayes_fl.width import WidthOptions, require_features
from evaluation.registry import Cost


@dataclass(frozen=True, kw_only=True)
class WidthAnalysis(WidthOptions):
    dtype: str | None = checked(precision, default=None)  # type: ignore[assignment]

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @staticmethod
    def chosen_for(problem: Problem) -> dict[str, Any]:
        """Return the precision if the noise needs more than the usual one, so that the cell's key holds it."""
        dtype = precision_for(problem.noise_var, problem.model.power)
        return {} if dtype == "float32" else {"dtype": dtype}

    def check(self, problem: Any) -> None:
        require_features(problem)

    def cost(self, d: int, k: int, n: int) -> Cost:
        seconds = 5 + min(50_000, self.budget_for(d, k, n)) * (4e-4 + 4e-11 * n * d * k)
        return Cost(seconds, sampling_memory(d, k, n, self._given()))

    def solve(self, problem: Problem) -> dict[str, Any]:
        found = bayes_fl.measure_width(problem, **self._given()).summary()
        columns = {
            name: found[name]
            for name in (
                "k_c_mean",
                "k_lower",
                "k_upper",
                "converged",
                "reasons",
                "failed_checks",
                "gradients",
            )
        }
        low, high = found["k_c_interval"]
        return columns | {
            "k_c_measured": found["k_c"],
            "k_c_interval_low": low,
            "k_c_interval_high": high,
            "details": found,
        }
