"""How often the sampler's 90% intervals cover the error of long free chains. Seeds from 100 were used for tuning.

From the start `guided` the interval is `error` +- 1.645 `error_se`, to first order.
"""

import argparse

import numpy as np
from scipy.stats import binom

from bayes_fl import Problem, sample
from bayes_fl.mcmc import SAMPLERS
from scripts._free_chains import add_arguments, free_chains, problems_of
from scripts._measure import describe_machine


def compare(problem: Problem, given: argparse.Namespace) -> tuple[float, ...]:
    exact = free_chains(problem, given.budget, given.cache)
    run = sample(problem, sampler=given.sampler, start=given.start, budget=given.limit)
    low, high = run.error_interval
    difference, covered = run.error / exact["error"] - 1, low <= exact["error"] <= high
    print(
        f"seed {problem.seed}: {run.error:.5f} in [{low:.5f}, {high:.5f}], free chains {exact['error']:.5f} +- "
        f"{exact['se']:.5f} with {exact['crossings']} crossings, {difference:+.1%}{', not covered' * (not covered)}; "
        f"{run.gradients} gradients, {'; '.join(run.reasons) or 'converged'}",
        flush=True,
    )
    return difference, covered, (high - low) / 2 / run.error, run.converged, run.gradients


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, teachers=16)
    parser.add_argument("--sampler", default="mclmc", choices=SAMPLERS)
    parser.add_argument("--start", default="tap", choices=("tap", "guided"))
    parser.add_argument("--limit", type=int, help="the budget of the runs that are judged, in place of the default")
    given = parser.parse_args()
    print(describe_machine())
    differences, covered, widths, converged, gradients = np.transpose([compare(p, given) for p in problems_of(given)])
    print(
        f"{converged.sum():.0f} of {covered.size} converged, in {np.median(gradients):.0f} gradients at the median and "
        f"{gradients.max():.0f} at most; {covered.sum():.0f} covered (so few or fewer at the nominal rate: p = "
        f"{binom.cdf(covered.sum(), covered.size, 0.9):.2g}); median half-width {np.median(widths):.1%}; "
        f"difference: mean {differences.mean():+.2%}, worst {np.abs(differences).max():.2%}"
    )


if __name__ == "__main__":
    main()
