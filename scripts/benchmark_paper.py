"""The whole `bayes-fl sample` command at the paper's size, with an empty cache: its cost in units, and its error."""

import argparse
from dataclasses import replace

import numpy as np

from scripts._measure import COMMAND, PAPER, describe_machine, flags, timed_command, unit_seconds

# Half the Gibbs error, mean of 16 runs, from the data released with arXiv:2605.10395.
PUBLISHED = {24_000: 0.08290, 60_000: 0.02556}
PAPERS_CODE = 37_000  # units for one point at n = 60,000, extrapolated from a short run
TEACHERS = {"mclmc": 6, "hmc": 2, "nuts": 2}


def measure(sampler: str, n: int, seed: int, budget: str | None) -> tuple[float, float, bool]:
    """Half the Gibbs error, the cost in units, and the verdict. The unit is the best of before and after."""
    options = ["--sampler", sampler, "--json", *(["--budget", budget] if budget else [])]
    before = unit_seconds()
    result, seconds, peak = timed_command([*COMMAND, "sample", *flags(replace(PAPER, n=n, seed=seed)), *options])
    unit, (low, high) = min(before, unit_seconds()), np.array(result["error_interval"], float)
    print(
        f"{sampler} seed={seed}: error {result['error']:.5f} in [{low:.5f}, {high:.5f}], half Gibbs "
        f"{result['half_gibbs_error']:.5f}, {result['gradients']} gradients, {seconds:.0f} s, {peak / 1e9:.2f} GB, "
        f"{seconds / unit:.0f} units of {1000 * unit:.1f} ms, {'; '.join(result['reasons']) or 'converged'}",
        flush=True,
    )
    return result["half_gibbs_error"], seconds / unit, result["converged"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samplers", nargs="+", default=list(TEACHERS), choices=list(TEACHERS))
    parser.add_argument("--n", type=int, default=PAPER.n, choices=list(PUBLISHED))
    parser.add_argument("--seeds", type=int, nargs="+", help="by default 6 for MCLMC and 2 for the others, from 0")
    parser.add_argument("--budget", help="in place of the default")
    given = parser.parse_args()
    print(describe_machine())
    for sampler in given.samplers:
        seeds = given.seeds or range(TEACHERS[sampler])
        errors, costs, converged = np.transpose([measure(sampler, given.n, seed, given.budget) for seed in seeds])
        print(
            f"{sampler}: {converged.sum():.0f} of {converged.size} converged; median {np.median(costs):.0f} units, "
            f"slowest {costs.max():.0f}, or {PAPERS_CODE / costs.max():.1f} times the speed of the paper's code; "
            f"half Gibbs {errors.mean():.5f}, {errors.mean() / PUBLISHED[given.n] - 1:+.1%} from the paper",
            flush=True,
        )


if __name__ == "__main__":
    main()
