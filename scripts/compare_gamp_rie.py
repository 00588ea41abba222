"""GAMP-RIE beside the universal error with its linear cost. Seeds below 100 were used while it was being written."""

import argparse
import time
from dataclasses import replace

import numpy as np

from baselines import GAMPRIE
from bayes_fl import Problem, exact_error, solve_theory
from scripts._measure import describe_machine

# The activation, the readouts, n/d^2 and the noise variance.
CASES = [
    ("relu", "constant", 1, 0.1),
    ("relu", "constant", 0.25, 0.1),
    ("relu", "constant", 4, 0.1),
    ("relu", "power:1", 1, 0.01),
    ("gelu", "power:1", 1, 0.01),
    ("he2", "power:1", 0.5, 0.1),
    ("he2", "constant", 0.3, 0.01),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--d", type=int, default=120)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(100, 108)))
    given = parser.parse_args()
    print(describe_machine())
    for activation, readout, alpha, noise_var in CASES:
        d, n, runs = given.d, round(alpha * given.d**2), []
        problem = Problem(d=d, k=d // 2, n=n, noise_var=noise_var, activation=activation, readout=readout)
        target = solve_theory(problem).universal_total_error
        for seed in given.seeds:
            (teacher, X, y), began = replace(problem, seed=seed).draw(), time.process_time()
            fitted = GAMPRIE(problem.readouts, activation=activation).fit(X, y)
            seconds, failed = time.process_time() - began, not fitted.diagnostics_["converged"]
            runs.append((exact_error(fitted.network_, teacher), fitted.n_iter_, seconds, failed))
        errors, rounds, times, failures = np.array(runs, dtype=float).T
        excess = errors / target - 1
        print(
            f"{activation}, {readout}, n = {n}, noise {noise_var}: {errors.mean():.4f} against {target:.4f}, "
            f"{excess.mean():+.1%} +- {excess.std(ddof=1) / len(runs) ** 0.5:.1%}, worst {excess.max():+.1%}; "
            f"at most {rounds.max():.0f} rounds and {times.max():.1f} core-seconds; {failures.sum():.0f} not converged",
            flush=True,
        )


if __name__ == "__main__":
    main()
