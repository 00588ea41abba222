"""Inferring the exponent.

`Model(width=10)` fits eight teachers for each beta, with d = 50, k = 10 and n = 5,000. The optimum
is TAP's, which is told the readouts and the noise.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayes_fl import Model, Problem, infer, solve_tap
from evaluation import score
from scripts.cache import Cache
from scripts.figures import Figures, Table, count, mean


def fit(beta: float, seed: int) -> dict[str, Any]:
    problem = Problem(d=50, k=10, n=5000, noise_var=0.01, readout=f"power:{beta}", seed=seed)
    teacher, X, y = problem.draw()
    result = infer(Model(problem.k), X, y)
    test = np.random.default_rng(seed).standard_normal((20_000, problem.d))
    beta_ends, noise_ends = np.array([result.beta_interval, result.noise_var_interval])
    return {
        "estimate": result.beta,
        "interval holds beta": beta_ends[0] < beta < beta_ends[1],
        "and the noise": noise_ends[0] < problem.noise_var < noise_ends[1],
        "ratio": score(result, teacher, X=test)["error"] / solve_tap(problem).error,
        "converged": result.converged,
    }


def measure(cache: Cache) -> Figures:
    rows = []
    for beta in (0.7, 1.0, 1.5):
        first = 1000 * round(10 * beta)  # so that no two runs share their inputs or noise
        runs = pd.DataFrame(cache(fit, beta, first + teacher) for teacher in range(8))
        cells = {name: count(own) if own.dtype == bool else mean(own) for name, own in runs.items()}
        rows.append({"beta": f"{beta}"} | cells)
    return Figures([Table(rows)])
