"""The theory beside sampled posteriors, for activations with c_2 != 0 and for correlated inputs."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl import Problem, sample, solve_theory
from bayes_fl.teacher import FOUND_IN_DRAW
from scripts._cache import cached
from scripts._measure import describe_machine

# The tolerance is never met, so each run spends its whole budget.
CHAINS: dict[str, Any] = {"sampler": "mclmc", "rtol": 1e-9, "max_draws": 200}
# Half the Gibbs error of HMC from the teacher, by n/d^2: the mean and the standard deviation of nine runs of Barbier,
# Camilli, Nguyen, Pastore and Skerk (arXiv:2501.18530).
PUBLISHED = {1: (0.041151, 0.0006), 6: (0.010552, 0.00016)}
RELU = Problem(d=150, k=75, n=22_500, noise_var=0.1, activation="relu", readout="constant", rows="gaussian")


def sampled(problem: Problem, start: str, budget: int, cache: Path | None) -> dict[str, Any]:
    def run() -> dict[str, Any]:
        found = sample(problem, start=start, budget=budget, **CHAINS).summary()
        names = ("error", "error_se", "half_gibbs_error", "half_gibbs_error_se", "matched_overlaps")
        faults = [reason for reason in found["reasons"] if not reason.startswith("standard error")]
        return {name: found[name] for name in names} | {"faults": faults}

    return cached(cache, {"chains": CHAINS | {"start": start}, "budget": budget, "problem": problem.settings()}, run)


def compare(problem: Problem, seeds: list[int], start: str, budget: int, cache: Path | None) -> np.ndarray:
    """Prints each teacher and their mean, and returns their half Gibbs errors."""
    theory, rows = solve_theory(problem), []
    for seed in seeds:
        run = sampled(replace(problem, seed=seed), start, budget, cache)
        count = np.sum(np.array(run["matched_overlaps"]) > FOUND_IN_DRAW)
        rows.append((run["error"], run["half_gibbs_error"], count, bool(run["faults"])))
        print(
            f"  seed {seed}: error {run['error']:.5f}, half Gibbs error {run['half_gibbs_error']:.5f}, "
            f"{count} overlaps above 0.5; {'; '.join(run['faults']) or 'passes the other checks'}",
            flush=True,
        )
    errors, half_gibbs, counts, failed = np.array(rows, dtype=float).T
    ratio, ratios = theory.total_error / errors.mean(), theory.total_error / errors
    se = ratio * errors.std(ddof=1) / errors.mean() / len(seeds) ** 0.5
    print(
        f"{problem.activation}, d = {problem.d}, n = {problem.n}: theory {theory.total_error:.5f} "
        f"({theory.linear_error:.5f} linear), sampled {errors.mean():.5f}; theory is {ratio - 1:+.1%} +- {se:.1%}, "
        f"from {ratios.min() - 1:+.1%} to {ratios.max() - 1:+.1%}; k_c {theory.k_c}, overlaps above 0.5: "
        f"{np.sum(theory.overlaps > FOUND_IN_DRAW)} predicted and {counts.mean():.1f} sampled; "
        f"{failed.sum():.0f} of {len(seeds)} fail a check"
    )
    return half_gibbs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("activation", help="or `published`, for the setting of the published ReLU runs")
    parser.add_argument("--inputs", default="gaussian")
    parser.add_argument("--start", default="teacher", help="of the chains")
    parser.add_argument("--d", type=int, default=50)
    parser.add_argument("--alpha", type=float, nargs="+", default=[1], help="n/d^2")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--budget", type=int, default=12_000, help="gradients over both chains")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep the chains' results here")
    given = parser.parse_args()
    print(describe_machine())
    base = RELU
    if given.activation != "published":
        base = Problem(d=given.d, k=given.d // 2, n=1, noise_var=0.01, activation=given.activation, inputs=given.inputs)
    for alpha in given.alpha:
        problem = replace(base, n=round(alpha * base.d**2))
        half_gibbs = compare(problem, list(range(given.seeds)), given.start, given.budget, given.cache)
        if base is RELU and alpha in PUBLISHED:
            mean, deviation = PUBLISHED[alpha]
            print(f"standard deviations from the published {mean}: {np.round((half_gibbs - mean) / deviation, 1)}")


if __name__ == "__main__":
    main()
