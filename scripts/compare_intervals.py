"""How often the 90% intervals of the samplers and of TAP cover the error of long free chains.

Four controls with MCLMC show whether the comparison can fail. `one-side` starts every chain on the teacher's side,
and `other-side` on TAP's or the blind side; both keep TAP's weights. `teacher-only` starts every chain at the teacher
and has no weights. `one-draw` stops the chains after one draw.
"""

import argparse
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayes_fl import Problem, solve_tap
from bayes_fl.mcmc import SAMPLERS
from bayes_fl.posterior import Start, new_start, resolve_options, sample_instance
from bayes_fl.tap import tap_applies
from scripts._cache import cached
from scripts._free_chains import FAMILIES, REPORTED_SEEDS, free_chains, problem_of
from scripts._measure import describe_machine

_SIDES = ("one-side", "other-side")
METHODS = (*SAMPLERS, "tap", *_SIDES, "teacher-only", "one-draw")


@cache
def default_start(problem: Problem) -> Start:
    """It is the same for every sampler."""
    return new_start(problem, problem.draw(), resolve_options(problem, {}))


def measure(problem: Problem, method: str) -> dict[str, Any]:
    if method == "tap":
        return solve_tap(problem).summary()
    options = resolve_options(problem, {"sampler": method if method in SAMPLERS else "mclmc"})
    start = default_start(problem)
    if method in _SIDES:
        side = np.split(np.asarray(start.rows), 2)[_SIDES.index(method)]
        start = start._replace(rows=np.concatenate([side, side]))
    if method == "teacher-only":
        start = Start(np.array([problem.teacher().rows] * options.chains), "the teacher alone", None, start.gradients)
    if method == "one-draw":
        options = replace(options, budget=1)
    return sample_instance(problem, problem.draw(), options, start=start).summary()


def compare(family: str, seed: int, method: str, folder: Path | None) -> dict[str, Any]:
    problem, exact = problem_of(family, seed), free_chains(family, seed)
    run = cached(folder, {"method": method, "problem": problem.settings()}, partial(measure, problem, method))
    low, high = np.array(run["error_interval"], float)
    outside = max(low - exact["error"], exact["error"] - high)
    print(
        f"{family} {seed} {method}: {run['error']:.5f} in [{low:.5f}, {high:.5f}], free chains {exact['error']:.5f} "
        f"+- {exact['se']:.5f}; {'covered' if outside <= 0 else 'NOT COVERED'}; "
        f"{', '.join(run['failed_checks']) or 'converged'}",
        flush=True,
    )
    return {
        "method": method,
        "family": family,
        "converged": run["converged"],
        "covered": outside <= 0,
        "near": outside <= exact["se"],
        "half_width": (high - low) / 2 / run["error"],
        "difference": run["error"] / exact["error"] - 1,
        "gradients": run.get("gradients", np.nan),
    }


def summarise(rows: pd.DataFrame) -> pd.Series:
    """`near` counts the intervals within one standard error of the free chains. `p` is that of so few covering."""
    return pd.Series(
        {
            "teachers": len(rows),
            **rows[["converged", "covered", "near"]].sum(),
            "p": f"{binom.cdf(rows['covered'].sum(), len(rows), 0.9):.2g}",
            "median half-width": f"{rows['half_width'].median():.1%}",
            "mean difference": f"{rows['difference'].mean():+.1%}",
            "worst": f"{rows['difference'].abs().max():.1%}",
            "gradients: median, most": f"{rows['gradients'].median():.0f}, {rows['gradients'].max():.0f}",
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=list(FAMILIES), choices=list(FAMILIES))
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORTED_SEEDS)
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep the runs here, to stop and continue")
    given = parser.parse_args()
    print(describe_machine())
    table = pd.DataFrame(
        compare(family, seed, method, given.cache)
        for seed in given.seeds
        for family in given.families
        for method in given.methods
        if method != "tap" or tap_applies(problem_of(family, seed))
    )
    with_totals = pd.concat([table, table.assign(family="all")])
    print(with_totals.groupby(["method", "family"]).apply(summarise, include_groups=False).to_string())


if __name__ == "__main__":
    main()
