"""The Bayesian student.

[The benchmark](guide/benchmark.md) has its score on eleven perceptrons. Here it learns other
teachers, and one of the paper's size, with its defaults. It is told the architecture, or the
activation. The optimum also knows the width, the readouts and the noise, and is sampled, or at the
paper's size comes from TAP. With m outputs, the student must learn d + m weights of a unit, where
the optimum learns d. The seconds include compilation.
"""

import time
from dataclasses import replace
from typing import Any

import jax
import pandas as pd

import evaluation
from baselines import BayesianStudent
from bayes_fl import Problem
from scripts.cache import Cache
from scripts.common.problems import SPARSE, by_mclmc, by_tap, teachers
from scripts.figures import Figures, Table, Target, count, mean, span

_PAPER = "One layer, d = 200, n = 60,000"
# Each case's problem, its number of teachers, and the target for its mean ratio.
_CASES = {
    "Attention, d = 40, n = 480": (
        Problem(architecture="attention", d=40, k=20, n=480, noise_var=0.05),
        3,
        1.2,
    ),
    "Gated, d = 24, n = 1,500": (
        Problem(architecture="gated", d=24, k=8, n=1500, noise_var=0.01),
        3,
        1.2,
    ),
    "4 outputs, d = 50, n = 2,000": (
        Problem(d=50, k=20, n=2000, noise_var=0.01, outputs=4),
        3,
        1.2,
    ),
    _PAPER: (replace(SPARSE, n=60_000), 2, 1.08),
}


def fit(problem: Problem) -> dict[str, Any]:
    teacher, X, y = problem.draw()
    jax.clear_caches()
    began = time.process_time()
    student = BayesianStudent(architecture=problem.architecture).fit(X, y)
    seconds = time.process_time() - began
    return {"error": evaluation.score(student.network_, teacher)["error"], "seconds": seconds}


def measure(cache: Cache) -> Figures:
    rows = []
    targets = []
    for name, (problem, number, limit) in _CASES.items():
        solve = by_tap if name == _PAPER else by_mclmc
        optima = pd.DataFrame(cache(solve, one) for one in teachers(problem, number))
        fits = pd.DataFrame(cache(fit, one) for one in teachers(problem, number))
        ratios = fits["error"] / optima["error"]
        rows.append(
            {
                "teacher": name,
                "error over the optimum's": mean(ratios),
                "worst": ratios.max(),
                "processor seconds": span(fits["seconds"], ".0f"),
                "optima converged": count(optima["converged"]),
            }
        )
        targets.append(Target(f"{name}, the mean ratio", ratios.mean(), limit))
    return Figures([Table(rows)], targets)
