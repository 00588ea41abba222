"""The theory against sampling.

Six teachers with sparse readouts are sampled from the teacher, at d = 50 or, for scikit-learn's
digits, d = 64. The sampled count is of matched overlaps above 0.5, which some rows pass by chance.
Most failed checks are of R-hat.
"""

from contextlib import chdir
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from bayes_fl import Problem, solve_theory
from bayes_fl.teacher import FOUND_IN_DRAW
from scripts.cache import Cache
from scripts.common.problems import by_mclmc, teachers
from scripts.figures import Figures, Row, Table, count, mean

_BASE = Problem(d=50, k=25, n=2500, noise_var=0.01)
# The tolerance is never met, so each run spends its whole budget.
_CHAINS: dict[str, Any] = {"start": "teacher", "rtol": 1e-9, "max_draws": 200, "budget": 12_000}


def compare(cache: Cache, name: str, problem: Problem) -> Row:
    theory = solve_theory(problem)
    runs = pd.DataFrame(cache(by_mclmc, one, **_CHAINS) for one in teachers(problem, 6))
    return {
        "case": name,
        "n": problem.n,
        "theory over sampled error": mean(theory.error / runs["error"]),
        "k_c": theory.k_c,
        "sampled count": np.mean(
            [np.sum(np.array(one) > FOUND_IN_DRAW) for one in runs["matched_overlaps"]]
        ),
        "failed a check": count(
            [bool(set(codes) - {"standard_error"}) for codes in runs["failed_checks"]]
        ),
    }


def measure(cache: Cache) -> Figures:
    rows = [
        compare(cache, f"`{activation}`", replace(_BASE, activation=activation, n=n))
        for activation in ("relu", "gelu")
        for n in (625, 2500, 10_000)
    ]
    rows += [
        compare(cache, f"Inputs `{law}`", replace(_BASE, inputs=law))
        for law in ("gaussian", "power:0.5", "power:1")
    ]
    with chdir(cache.folder):
        np.save("digits.npy", load_digits().data)
        rows.append(
            compare(cache, "Digits", replace(_BASE, d=64, k=32, n=1393, inputs="file:digits.npy"))
        )
    return Figures([Table(rows)])
