"""The Bayesian student.

It is told only the activation. The entries are ratios to the sampled optimum for three teachers at
d = 50, and Adam has 50 units.
"""

import warnings
from typing import Any

import pandas as pd

import baselines
from bayes_fl import Problem, exact_error, features_found
from scripts.cache import Cache
from scripts.common.problems import by_mclmc, teachers
from scripts.figures import Figures, Table, Target, mean, span

_CASES = {
    "ReLU, n = 2,500": Problem(d=50, k=25, n=2500, noise_var=0.01, activation="relu"),
    "GeLU, n = 5,000": Problem(d=50, k=25, n=5000, noise_var=0.01, activation="gelu"),
    "`tanh2`, n = 5,000": Problem(d=50, k=25, n=5000, noise_var=0.01),
}
_METHODS = "student", "tuned Adam", "default Adam"


def fit_all(problem: Problem) -> dict[str, float]:
    teacher, X, y = problem.draw()
    told: dict[str, Any] = {"activation": problem.activation, "random_state": problem.seed}
    student = baselines.BayesianStudent(**told).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        tuned = baselines.tune(baselines.Adam(50, **told), X, y, seed=problem.seed).estimator
    fitted = student, tuned, baselines.Adam(50, **told).fit(X, y)
    errors = {
        name: exact_error(one.network_, teacher) for name, one in zip(_METHODS, fitted, strict=True)
    }
    return errors | {
        "false": student.recommended_width_ - features_found(student.components_, teacher)
    }


def measure(cache: Cache) -> Figures:
    rows, false, unconverged = [], 0, 0
    for name, problem in _CASES.items():
        optima = pd.DataFrame(cache(by_mclmc, one) for one in teachers(problem, 3))
        errors = pd.DataFrame(cache(fit_all, one) for one in teachers(problem, 3))
        rows.append(
            {"teacher": name}
            | {method: mean(errors[method] / optima["error"]) for method in _METHODS}
        )
        false += errors["false"].sum()
        unconverged += sum(~optima["converged"])
    student, adam = (span([row[method][0] for row in rows], ".2f") for method in _METHODS[:2])
    return Figures(
        [Table(rows)],
        [
            Target("Trusted features that are false", false, 0),
            Target("Optima that did not converge", unconverged, 0),
        ],
        f"At d = 50 our Bayesian student has {student} times the optimal error, "
        f"and a tuned Adam {adam} times.",
    )
