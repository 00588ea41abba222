"""One instance's optimum by TAP."""

from dataclasses import dataclass
from typing import Any

import bayes_fl
from bayes_fl.tap import require_tap, tap_cost
from bayes_fl.teacher import Problem, split_error
from bayes_fl.verdict import Verdict
from evaluation.registry import Cost


@dataclass(frozen=True)
class TapAnalysis:
    def check(self, problem: Any) -> None:
        require_tap(problem)

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(*tap_cost(d, k, n))

    def solve(self, problem: Problem) -> dict[str, Any]:
        tap = bayes_fl.solve_tap(problem)
        found = tap.summary()
        parts = split_error(tap.error, tap.probabilities > 0.5, problem.teacher(), None)
        kept = ("error", "error_interval", "overlaps", "k_c_mean", *Verdict().fields())
        return (
            {name: found[name] for name in kept}
            | parts.columns()
            | {
                "error_se": 0.0,
                "k_c_measured": tap.k_c,
                "features_found": tap.k_c,
                "told": "activation, readouts, noise_var",
                "note": "; ".join([tap.label, *tap.warnings]),
                "details": found,
            }
        )
