"""Classes and heavy tails.

Four teachers have d = 100, k = 20, n = 8,000, sparse readouts and no linear part. The chains start
at the teacher, and have swap moves and 12,000 gradients.
"""

from dataclasses import replace

import pandas as pd

from bayes_fl import solve_theory
from scripts.cache import Cache
from scripts.common.problems import SPARSE, by_mclmc, teachers
from scripts.figures import Figures, Table, count, mean

_BASE = replace(SPARSE, d=100, k=20, n=8000, remove_linear=True, rows="gaussian")


def measure(cache: Cache) -> Figures:
    rows, options = [], {"start": "teacher", "swaps": True, "rtol": 0.02, "budget": 12_000}
    for name in ("gaussian", "student-t:3", "sign", "logistic"):
        theory = solve_theory(problem := replace(_BASE, likelihood=name))
        runs = pd.DataFrame(cache(by_mclmc, one, **options) for one in teachers(problem, 4))
        rows.append(
            {
                "likelihood": f"`{name}`",
                "error over the theory's": mean(runs["error"] / theory.error),
                "the same for the log loss": mean(runs["log_loss"] / theory.log_loss)
                if theory.log_loss
                else None,
                "features found": runs["features_found"].mean(),
                "k_c": theory.k_c,
                "converged": count(runs["converged"]),
            }
        )
    return Figures([Table(rows)])
