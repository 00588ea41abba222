"""Tuning.

Adam of width 20 fits six teachers with d = 30, k = 10, n = 1,800 and `power:0.5`. The entries are
ratios to the error of the combination in its own space whose mean true error is least. The search
was designed on other teachers.
"""

import warnings
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

import baselines
from bayes_fl import Problem, exact_error
from scripts.cache import Cache
from scripts.figures import Figures, Table, count, mean

_BASE = Problem(d=30, k=10, n=1800, noise_var=0.01, readout="power:0.5")


def fit_all(problem: Problem) -> dict[str, Any]:
    teacher, X, y = problem.draw()
    adam = baselines.Adam(20, activation=problem.activation, random_state=problem.seed)

    def error(fitted: baselines.Adam) -> float:
        return exact_error(fitted.network_, teacher)

    with warnings.catch_warnings(action="ignore"):
        within, extended = (
            baselines.tune(adam, X, y, seed=problem.seed, extend=one) for one in (False, True)
        )
    last_fit = extended.estimator.protocol_.epochs / within.estimator.protocol_.epochs
    return {
        "grid": [
            error(clone(adam).set_params(**one).fit(X, y))
            for one in ParameterGrid(adam.search_space())
        ],
        "default": error(adam.fit(X, y)),
        "within the space": error(within.estimator),
        "extended": error(extended.estimator),
        "fits": last_fit + sum(trial["share"] for trial in extended.trials),
        "at edge": bool(extended.warnings),
    }


def measure(cache: Cache) -> Figures:
    rows = []
    for activation in ("tanh2", "relu", "gelu"):
        runs = pd.DataFrame(
            cache(fit_all, replace(_BASE, activation=activation, seed=seed))
            for seed in range(20, 26)
        )
        grid = pd.DataFrame(runs["grid"].tolist())
        best = grid[grid.mean().idxmin()]
        ratios = {
            name: mean(runs[name] / best) for name in ("default", "within the space", "extended")
        }
        cost = {"its cost in fits": runs["fits"].mean(), "left at an edge": count(runs["at edge"])}
        rows.append({"activation": f"`{activation}`"} | ratios | cost)
    return Figures([Table(rows)])
