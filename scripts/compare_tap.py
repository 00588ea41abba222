"""TAP beside long free chains on the same instances. Seeds below 100 were never used to calibrate TAP."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayes_fl import Problem, solve_tap
from scripts._free_chains import add_arguments, free_chains, problems_of
from scripts._measure import describe_machine


def compare(problem: Problem, budget: int, cache: Path | None) -> tuple[float, ...]:
    chain, tap = free_chains(problem, budget, cache), solve_tap(problem)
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
    add_arguments(parser, teachers=20)
    parser.add_argument("--counts", action="store_true", help="only TAP's mean count, to set beside compare_width's")
    given = parser.parse_args()
    print(describe_machine())
    problems = problems_of(given)
    if given.counts:
        counts = [solve_tap(replace(problem, remove_linear=True)).k_c_mean for problem in problems]
        print(f"mean count {np.mean(counts):.2f} +- {np.std(counts, ddof=1) / len(counts) ** 0.5:.2f}")
        return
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
