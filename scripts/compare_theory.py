"""The theory beside chains that start at the teacher, for activations with c_2 != 0 and for correlated inputs."""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl import Problem, sample, solve_theory
from bayes_fl.teacher import FOUND_IN_DRAW
from scripts._cache import cached
from scripts._measure import describe_machine

# The tolerance is never met, so each run spends its whole budget.
CHAINS: dict[str, Any] = {"sampler": "mclmc", "start": "teacher", "rtol": 1e-9, "max_draws": 400}
# Half the Gibbs error of HMC from the teacher, by n/d^2: the mean and the standard deviation of nine runs of Barbier,
# Camilli, Nguyen, Pastore and Skerk (arXiv:2501.18530).
PUBLISHED = {1: (0.041151, 0.0006), 6: (0.010552, 0.00016)}
RELU = Problem(d=150, k=75, n=22_500, noise_var=0.1, activation="relu", readout="constant", rows="gaussian")


def sparse(d: int, alpha: float, **more: Any) -> Problem:
    return Problem(d=d, k=d // 2, n=round(alpha * d * d), noise_var=0.01, **more)


def sampled(problem: Problem, budget: int, cache: Path | None) -> dict[str, Any]:
    def run() -> dict[str, Any]:
        found = sample(problem, budget=budget, **CHAINS).summary()
        names = ("error", "error_se", "half_gibbs_error", "half_gibbs_error_se", "matched_overlaps", "seconds")
        return {name: found[name] for name in names} | {"rhat": found["diagnostics"]["rhat"]["half_gibbs_error"]}

    return cached(cache, {"chains": CHAINS, "budget": budget, "problem": problem.settings()}, run)


def main() -> None:
    pass
