"""Measured k_c beside the theory's over several teachers, at k = d/2 and a fixed n/d^2."""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl import Problem, measure_width, solve_theory
from bayes_fl.mcmc import diagnose
from bayes_fl.teacher import FOUND_IN_DRAW
from bayes_fl.width import free_overlaps
from scripts._measure import PAPER, describe_machine

# At d = 100.
CASES = {
    "sparse": replace(PAPER, d=100, k=50, n=20_000, noise_var=0.01, readout="power:1"),
    "dense": replace(PAPER, d=100, k=50, n=10_500),
}
OPTIONS: dict[str, dict[str, Any]] = {"sparse": {}, "dense": {"dwell": 64, "tolerance": 1.0}}


def resized(problem: Problem, d: int) -> Problem:
    return replace(problem, d=d, k=d // 2, n=round(problem.n * (d / problem.d) ** 2))


def free_count(problem: Problem, draws: int) -> str:
    """Brute force: the count in two chains without a potential, which is right only if features cross many times."""
    held = free_overlaps(problem, draws)[:, draws // 16 :] > FOUND_IN_DRAW
    count, crossings = diagnose(held.sum(axis=2)), np.diff(held, axis=1).sum()
    return f"{count.mean:.2f} +- {count.se:.2f}, R-hat {count.rhat:.3f}, {crossings} crossings"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--d", type=int, nargs="+", default=[36, 50, 100])
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(8)))
    parser.add_argument("--dwell", type=int, help="in place of the case's own: 16 for sparse, 64 for dense")
    parser.add_argument("--free", type=int, metavar="DRAWS", help="also count in free chains of this length")
    given = parser.parse_args()
    options = OPTIONS[given.case] | ({"dwell": given.dwell} if given.dwell else {})
    print(describe_machine())
    for d in given.d:
        problem, widths = resized(CASES[given.case], d), []
        for seed in given.seeds:
            widths.append(width := measure_width(replace(problem, seed=seed), **options))
            print(f"d={d} seed={seed}: {width}, {width.gradients} gradients, {width.seconds:.0f} s", flush=True)
            if given.free:
                print("  free chains:", free_count(replace(problem, seed=seed), given.free), flush=True)
        theory, counts = solve_theory(problem), [width.k_c_mean for width in widths]
        lower, upper = np.mean([(width.k_lower, width.k_upper) for width in widths], axis=0)
        se = np.std(counts, ddof=1) / len(counts) ** 0.5 if len(counts) > 1 else widths[0].k_c_se
        print(
            f"d={d}: k_c {np.mean(counts):.2f} +- {se:.2f}, "
            f"bracket {lower:.1f} to {upper:.1f}; theory {theory.k_c}, spinodal {theory.k_spinodal}"
        )


if __name__ == "__main__":
    main()
