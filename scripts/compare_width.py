"""Measured k_c beside the theory's over several teachers, at k = d/2 and a fixed n/d^2."""

import argparse
from dataclasses import replace

import numpy as np

from bayes_fl import Problem, measure_width, solve_theory
from scripts._measure import PAPER, describe_machine

# At d = 100.
CASES = {
    "sparse": replace(PAPER, d=100, k=50, n=20_000, noise_var=0.01, readout="power:1"),
    "dense": replace(PAPER, d=100, k=50, n=10_500),
}


def resized(problem: Problem, d: int) -> Problem:
    return replace(problem, d=d, k=d // 2, n=round(problem.n * (d / problem.d) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--d", type=int, nargs="+", default=[50, 70, 100])
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(8)))
    given = parser.parse_args()
    print(describe_machine())
    for d in given.d:
        problem, widths = resized(CASES[given.case], d), []
        for seed in given.seeds:
            widths.append(width := measure_width(replace(problem, seed=seed)))
            print(f"d={d} seed={seed}: {width}, {width.gradients} gradients, {width.seconds:.0f} s", flush=True)
        theory, counts = solve_theory(problem), [width.k_c_mean for width in widths]
        lower, upper = np.mean([(width.k_lower, width.k_upper) for width in widths], axis=0)
        print(
            f"d={d}: k_c {np.mean(counts):.2f} +- {np.std(counts) / max(1, len(counts) - 1) ** 0.5:.2f}, "
            f"bracket {lower:.1f} to {upper:.1f}; theory {theory.k_c}, spinodal {theory.k_spinodal}"
        )


if __name__ == "__main__":
    main()
