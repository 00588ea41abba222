"""Other architectures.

`sample` runs as in a sweep, on teachers that played no part in tuning. All have the readouts
`power:1`, and the perceptrons have the activation tanh2. The two sides *meet* unless the result
warns of a possible hard phase. In the last two families no linear part leads the blind side.

The last two targets set our perceptron against the same function as a user's `Architecture`, on
three instances with d = 30, k = 6 and n = 2,000. Ours has exact errors, and TAP gives its second
side a start, so its chains can be shorter.
"""

import time
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from bayes_fl import Architecture, Problem, sample
from bayes_fl.theory import theory_or_none
from scripts.cache import Cache
from scripts.figures import Figures, Row, Table, Target, count

_BARE = {"d": 40, "k": 20, "remove_linear": True}
# Each has its settings and its number of teachers.
_FAMILIES: dict[str, tuple[dict[str, Any], int]] = {
    "attention": ({"architecture": "attention", "d": 60, "k": 30, "n": 600, "noise_var": 0.05}, 10),
    "4 outputs": ({"outputs": 4, "d": 100, "k": 50, "n": 2000}, 10),
    "16 outputs": ({"outputs": 16, "d": 100, "k": 50, "n": 600}, 10),
    "gated": ({"architecture": "gated", "d": 30, "k": 8, "n": 2000}, 10),
    "5 classes": (
        {
            "outputs": 5,
            "likelihood": "softmax",
            "bias_sd": 0.5,
            "d": 20,
            "k": 6,
            "n": 1000,
            "noise_var": 0.1,
        },
        10,
    ),
    "4 outputs, no linear part": ({"outputs": 4, "n": 1200, **_BARE}, 3),
    "16 outputs, no linear part": ({"outputs": 16, "n": 400, **_BARE}, 3),
}
_PERCEPTRON = Problem(d=30, k=6, n=2000, noise_var=0.01, rows="gaussian")
_WITH_TARGET = ("attention", "4 outputs", "16 outputs")


def run(problem: Problem) -> dict[str, Any]:
    """Return what the table needs of one default run."""
    began = time.process_time()
    posterior = sample(problem, lengthen=False)
    theory = theory_or_none(problem)
    sides = posterior.diagnostics["sides"]
    return {
        "converged": posterior.converged,
        "met": "hard_phase" not in posterior.warning_codes,
        "blind": sides["blind"]["error"] / sides["teacher"]["error"],
        "error": posterior.error,
        "theory": theory.error if theory else None,
        "relative_sd": theory.relative_sd if theory else None,
        "seconds": time.process_time() - began,
    }


def summarise(name: str, settings: dict[str, Any], runs: pd.DataFrame) -> Row:
    """Return the table's row for one family."""
    ratios = runs["error"] / runs["theory"].astype(float)
    has_theory = ratios.notna().all()
    return {
        "family": name,
        "d, k, n": ", ".join(f"{settings[size]:,}" for size in "dkn"),
        "converged": count(runs["converged"]),
        "sides met": count(runs["met"]),
        "blind over teacher's side, worst": f"{runs['blind'].max():.2f}",
        "mean error": f"{runs['error'].mean():.3g}",
        "over the theory": f"{ratios.mean():.3f} \u00b1 {ratios.sem():.3f}" if has_theory else None,
        "most core-seconds": f"{runs['seconds'].max():.0f}",
    }


@lru_cache
def _as_architecture() -> Architecture:
    """Return the perceptron as a user would write it. It is compiled once, as ours is."""
    readouts = _PERCEPTRON.readouts
    k = _PERCEPTRON.k
    d = _PERCEPTRON.d
    prior_sd = np.full((k, d), d**-0.5)
    return Architecture(lambda rows, X: jnp.tanh(2 * X @ rows.T) @ readouts, prior_sd, d)


def both_ways(seed: int) -> dict[str, float]:
    """Return the times of one instance by our perceptron and as a user's function, and their gap.

    A user's teacher is drawn from the same random numbers as one with Gaussian rows.
    """
    ours = replace(_PERCEPTRON, seed=seed)
    own = Problem(architecture=_as_architecture(), n=ours.n, noise_var=ours.noise_var, seed=seed)
    found = {}
    intervals = []
    for name, problem in {"ours": ours, "own": own}.items():
        began = time.process_time()
        intervals.append(sample(problem, lengthen=False).error_interval)
        found[name] = time.process_time() - began
    lows, highs = zip(*intervals, strict=True)
    return found | {"overlap": max(lows) <= min(highs)}


def measure(cache: Cache) -> Figures:
    rows = []
    targets = []
    for name, (settings, teachers) in _FAMILIES.items():
        usual: dict[str, Any] = {"noise_var": 0.01}
        problems = [Problem(**usual | settings, seed=seed) for seed in range(teachers)]
        runs = pd.DataFrame(cache(run, problem) for problem in problems)
        rows.append(summarise(name, settings, runs))
        if name in _WITH_TARGET:
            miss = abs(runs["error"].mean() / runs["theory"].mean() - 1)
            targets.append(Target(f"The theory's relative miss for {name}", miss, at_most=0.1))
    pairs = pd.DataFrame(cache(both_ways, seed) for seed in range(3))
    slowest = (pairs["own"] / pairs["ours"]).max()
    targets.append(
        Target("The time of a user's perceptron over ours, at worst", slowest, at_most=3)
    )
    targets.append(
        Target("The share of their intervals that overlap", pairs["overlap"].mean(), at_least=1)
    )
    return Figures([Table(rows)], targets)
