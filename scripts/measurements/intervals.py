"""The intervals' coverage.

Default runs are set against stored *free chains*, which owe nothing to TAP and cross between states
hundreds of times. The teachers played no part in tuning: sparse, dense, ReLU and GeLU ones at
d = 50, and sparse ones with few samples at d = 80. The free chains' standard errors reach 2%, and
for dense teachers 9%. p is the probability that true 90% intervals would cover so few teachers, or
fewer.

The last three rows are controls with MCLMC. `one-side` starts all chains on the teacher's side and
keeps TAP's weights, `teacher-only` starts them at the teacher without those weights, and `one-draw`
stops them at once.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayes_fl import Problem, solve_tap
from bayes_fl.mcmc import SAMPLERS
from bayes_fl.posterior import Start, new_start, resolve_options, sample_instance
from bayes_fl.tap import tap_applies
from scripts.cache import Cache
from scripts.common.free_chains import FAMILIES, REPORTED_SEEDS, free_chains, problem_of
from scripts.figures import Figures, Table, count

# Of each family.
_TEACHERS = {
    "mclmc": 8,
    "hmc": 4,
    "nuts": 4,
    "tap": 8,
    "one-side": 8,
    "teacher-only": 8,
    "one-draw": 8,
}


@lru_cache
def default_start(problem: Problem) -> Start:
    """It is the same for every sampler."""
    return new_start(problem, problem.draw(), resolve_options(problem, {}))


def run(problem: Problem, method: str) -> dict[str, Any]:
    if method == "tap":
        return solve_tap(problem).summary()
    options = resolve_options(problem, {"sampler": method if method in SAMPLERS else "mclmc"})
    start = default_start(problem)
    if method == "one-side":
        side = np.split(np.asarray(start.draws), 2)[0]
        start = start._replace(draws=np.concatenate([side, side]))
    if method == "teacher-only":
        start = Start(
            np.array([problem.teacher().rows] * options.chains),
            "the teacher alone",
            None,
            start.gradients,
        )
    if method == "one-draw":
        options = replace(options, budget=1)
    return sample_instance(problem, problem.draw(), options, start=start).summary()


def compare(cache: Cache, family: str, seed: int, method: str) -> dict[str, Any]:
    exact, found = free_chains(family, seed)["error"], cache(run, problem_of(family, seed), method)
    low, high = np.array(found["error_interval"], float)
    return {
        "method": method,
        "converged": found["converged"],
        "covered": low <= exact <= high,
        "half_width": (high - low) / 2 / found["error"],
        "difference": found["error"] / exact - 1,
    }


def measure(cache: Cache) -> Figures:
    table = pd.DataFrame(
        compare(cache, family, seed, method)
        for index, seed in enumerate(REPORTED_SEEDS)
        for family in FAMILIES
        for method, teachers in _TEACHERS.items()
        if index < teachers
        and (method not in ("tap", "teacher-only") or tap_applies(problem_of(family, seed)))
    )
    rows = {
        method: {
            "method": f"`{method}`",
            "converged": count(own["converged"]),
            "covered": count(own["covered"]),
            "p": f"{binom.cdf(own['covered'].sum(), len(own), 0.9):.1g}",
            "median half-width": f"{own['half_width'].median():.1%}",
            "mean miss": f"{own['difference'].mean():+.1%}",
            "worst": f"{own['difference'].abs().max():.1%}",
        }
        for method, own in table.groupby("method", sort=False)
    }
    mclmc, tap = (rows[method]["covered"] for method in ("mclmc", "tap"))
    headline = (
        "The sampler's 90% intervals covered the error of very long chains "
        f"for {mclmc} teachers, and TAP's for {tap}."
    )
    return Figures([Table(list(rows.values()))], headline=headline)
