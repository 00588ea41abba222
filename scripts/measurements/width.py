"""The measured width.

`width` and TAP count the features of the same teachers, without their linear part. Sparse ones have
n = 2 d^2. Dense ones have n = 1.05 d^2, a `dwell` of 64 and a `tolerance` of 1.
"""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_fl import Problem, measure_width, solve_theory
from scripts.cache import Cache
from scripts.common.problems import DENSE, SPARSE, by_tap, resized, teachers
from scripts.figures import Figures, Table, count, mean

_CASES: dict[str, tuple[Problem, dict[str, Any]]] = {
    "sparse": (replace(SPARSE, remove_linear=True), {}),
    "dense": (DENSE, {"dwell": 64, "tolerance": 1.0}),
}


def by_umbrella(problem: Problem, **options: Any) -> dict[str, Any]:
    return measure_width(problem, **options).summary()


def measure(cache: Cache) -> Figures:
    rows = []
    for case, d, number in (("sparse", 50, 6), ("sparse", 100, 3), ("dense", 50, 6)):
        problem, options = _CASES[case]
        problems = teachers(resized(problem, d), number)
        runs = pd.DataFrame(cache(by_umbrella, one, **options) for one in problems)
        rows.append(
            {
                "teacher": f"{case}, d = {d}",
                "`width`": mean(runs["k_c_mean"]),
                "converged": count(runs["converged"]),
                "TAP": mean([cache(by_tap, one)["k_c_mean"] for one in problems]),
                "theory": solve_theory(problems[0]).k_c,
            }
        )
    return Figures([Table(rows)])
