"""The theory alone, which draws no data, so that a config can sweep it over any grid."""

from dataclasses import dataclass
from typing import Any

from bayes_fl.teacher import CLASS_SCORES, Problem
from bayes_fl.theory import require_theory, solve_theory
from evaluation.registry import Cost

_DETAILS = (
    *("error", "nonlinear_error", "linear_error", "estimation_error", "unlearned_error"),
    *("universal_error", "universal_nonlinear_error", "total_error", "universal_total_error"),
    *("k_c", "k_spinodal", "mutual_information", "approximate", "accuracy", "relative_sd"),
)


@dataclass(frozen=True)
class TheoryAnalysis:
    def check(self, problem: Any) -> None:
        require_theory(problem)

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(0.02 + 1e-5 * k, 400.0 * k)

    def solve(self, problem: Problem) -> dict[str, Any]:
        theory = solve_theory(problem)
        return {
            "error": theory.error,
            "error_se": 0.0,
            **{
                name: getattr(theory, name)
                for name in ("overlaps", "layer_overlaps", *CLASS_SCORES)
            },
            "note": "; ".join(
                ["the theory is approximate here"] * theory.approximate + [*theory.warnings]
            )
            or None,
            "details": {name: getattr(theory, name) for name in _DETAILS},
        }
