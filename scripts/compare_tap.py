"""TAP beside long free chains on the same instances. Seeds below 100 were never used to calibrate TAP."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl import Problem, sample, solve_tap
from bayes_fl.teacher import FOUND_IN_DRAW
from scripts._cache import cached
from scripts._measure import describe_machine
from scripts.compare_width import CASES, resized

# Swap moves let a feature change its row. The tolerance is never met, so each run spends its whole budget.
CHAINS: dict[str, Any] = {"sampler": "mclmc", "start": "guided", "swaps": True, "rtol": 1e-9, "max_draws": 1000}


def reference(problem: Problem, budget: int) -> dict[str, Any]:
    posterior = sample(problem, budget=budget, **CHAINS)
    held = posterior.to_arviz().posterior["matched_overlap"].values > FOUND_IN_DRAW
    return {
        "error": posterior.error,
        "se": posterior.error_se,
        "count": float(held.sum(axis=2).mean()),
        "crossings": int(np.diff(held, axis=1).sum()),
    }


def compare(problem: Problem, budget: int, cache: Path | None) -> tuple[float, ...]:
    settings = {"chains": CHAINS, "budget": budget, "problem": problem.settings()}
    chain, tap = cached(cache, settings, partial(reference, problem, budget)), solve_tap(problem)
    low, high = tap.error_interval
    difference, covered = tap.error / chain["error"] - 1, low <= chain["error"] <= high
    print(
        f"seed {problem.seed}, linear part {'removed' if problem.remove_linear else 'kept'}: "
        f"TAP {tap.error:.5f} in [{low:.5f}, {high:.5f}], chains {chain['error']:.5f} +- {chain['se']:.5f}, "
        f"{difference:+.1%}{'' if covered else ', not covered'}; count {tap.k_c_mean:.1f} and {chain['count']:.1f}, "
        f"{chain['crossings']} crossings; {'; '.join(tap.reasons) or 'converged'}",
        flush=True,
    )
    return difference, covered, (high - low) / 2 / tap.error, tap.k_c_mean, chain["count"], tap.converged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--d", type=int, default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(20)))
    parser.add_argument("--budget", type=int, default=120_000, help="gradients over both chains")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep the chains' results here")
    parser.add_argument("--counts", action="store_true", help="only TAP's mean count, to set beside compare_width's")
    given = parser.parse_args()
    print(describe_machine())
    problems = [replace(resized(CASES[given.case], given.d), seed=seed) for seed in given.seeds]
    if given.counts:
        counts = [solve_tap(problem).k_c_mean for problem in problems]
        print(f"mean count {np.mean(counts):.2f} +- {np.std(counts, ddof=1) / len(counts) ** 0.5:.2f}")
        return
    if given.case == "sparse":  # odd seeds keep the linear part
        problems = [replace(problem, remove_linear=problem.seed % 2 == 0) for problem in problems]
    rows = [compare(problem, given.budget, given.cache) for problem in problems]
    differences, covered, widths, counts, chain_counts, converged = np.transpose(rows)
    print(
        f"difference: mean size {np.abs(differences).mean():.2%}, mean {differences.mean():+.2%}, "
        f"worst {np.abs(differences).max():.2%}; {covered.sum():.0f} of {len(rows)} covered, "
        f"median half-width {np.median(widths):.1%}; count {counts.mean():.2f} and {chain_counts.mean():.2f}; "
        f"{converged.sum():.0f} converged"
    )


if __name__ == "__main__":
    main()
