"""An instance's equilibrium by brute force: long chains that gain and lose features freely, and owe nothing to TAP."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl import Problem, sample
from bayes_fl.teacher import FOUND_IN_DRAW
from scripts._cache import cached
from scripts.compare_width import CASES, resized

# Swap moves let a feature change its row. The tolerance is never met, so each run spends its whole budget.
CHAINS: dict[str, Any] = {"sampler": "mclmc", "start": "guided", "swaps": True, "rtol": 1e-9, "max_draws": 1000}


def add_arguments(parser: argparse.ArgumentParser, teachers: int) -> None:
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--d", type=int, default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(teachers)))
    parser.add_argument("--budget", type=int, default=120_000, help="gradients over both free chains")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep the free chains' results here")


def problems_of(given: argparse.Namespace) -> list[Problem]:
    """For sparse readouts, odd seeds keep the linear part."""
    base = resized(CASES[given.case], given.d)
    return [replace(base, seed=seed, remove_linear=given.case == "dense" or seed % 2 == 0) for seed in given.seeds]


def free_chains(problem: Problem, budget: int, cache: Path | None) -> dict[str, Any]:
    """The `error` and its `se`, the mean `count` of features, and their `crossings` between states."""

    def run() -> dict[str, Any]:
        posterior = sample(problem, budget=budget, **CHAINS)
        held = posterior.to_arviz().posterior["matched_overlap"].values > FOUND_IN_DRAW
        return {
            "error": posterior.error,
            "se": posterior.error_se,
            "count": float(held.sum(axis=2).mean()),
            "crossings": int(np.diff(held, axis=1).sum()),
        }

    return cached(cache, {"chains": CHAINS, "budget": budget, "problem": problem.settings()}, run)
