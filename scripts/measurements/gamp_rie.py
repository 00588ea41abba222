"""GAMP-RIE.

It fits eight teachers at d = 120. Seeds below 100 were used while it was written, so these are from
100 up.
"""

from dataclasses import replace

import pandas as pd

from baselines import GAMPRIE
from bayes_fl import Problem, exact_error, solve_theory
from scripts.cache import Cache
from scripts.figures import Figures, Table, count, mean

# The activation, the readouts, n/d^2 and the noise variance.
_CASES = [("relu", "constant", 1, 0.1), ("gelu", "power:1", 1, 0.01), ("he2", "power:1", 0.5, 0.1)]


def fit(problem: Problem) -> dict[str, float]:
    teacher, X, y = problem.draw()
    fitted = GAMPRIE(problem.readouts, activation=problem.activation).fit(X, y)
    return {
        "error": exact_error(fitted.network_, teacher),
        "converged": fitted.diagnostics_["converged"],
    }


def measure(cache: Cache) -> Figures:
    rows = []
    for activation, readout, alpha, noise_var in _CASES:
        problem = Problem(
            d=120,
            k=60,
            n=round(alpha * 120**2),
            noise_var=noise_var,
            activation=activation,
            readout=readout,
        )
        runs = pd.DataFrame(cache(fit, replace(problem, seed=seed)) for seed in range(100, 108))
        rows.append(
            {
                "teacher": f"`{activation}`, `{readout}`, n = {problem.n:,}, D = {noise_var}",
                "error over the universal one": mean(
                    runs["error"] / solve_theory(problem).universal_error
                ),
                "converged": count(runs["converged"]),
            }
        )
    return Figures([Table(rows)])
