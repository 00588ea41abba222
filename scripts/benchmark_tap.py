"""The whole command `bayes-fl tap` at the paper's size, in units, and its time and memory at ten times the n."""

import argparse
import tempfile
from dataclasses import replace

import numpy as np

from bayes_fl import Problem
from scripts._measure import COMMAND, PAPER, Timed, describe_machine, flags, timed_command, unit_seconds


def run(problem: Problem, compiled: str | None = None) -> Timed:
    return timed_command([*COMMAND, "tap", *flags(problem), "--json"], compiled)


def time_teachers(seeds: list[int]) -> None:
    """Each with an empty cache of compiled code, and then with the cache that this left."""
    units = []
    for seed in seeds:
        before = unit_seconds()
        with tempfile.TemporaryDirectory() as compiled:
            cold, warm = (run(replace(PAPER, seed=seed), compiled) for _ in range(2))
        unit = min(before, unit_seconds())
        units.append([cold.seconds / unit, warm.seconds / unit])
        print(
            f"seed {seed}: cold {cold.seconds:.1f} s, warm {warm.seconds:.1f} s, a unit {1000 * unit:.1f} ms; "
            f"{warm.output['evaluations']} evaluations; {'; '.join(warm.output['reasons']) or 'converged'}",
            flush=True,
        )
    for name, costs in zip(("cold", "warm"), np.transpose(units), strict=True):
        print(f"{name}: median {np.median(costs):.0f} units, slowest {costs.max():.0f}")


def time_sizes(sizes: list[int]) -> None:
    for n in sizes:
        result, seconds, peak = run(replace(PAPER, n=n))
        print(
            f"n = {n:7,}: {seconds:.1f} s, {result['evaluations']} evaluations; peak {peak / 1e9:.2f} GB, "
            f"for {4 * n * PAPER.d / 1e9:.2f} GB of data; {'; '.join(result['reasons']) or 'converged'}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=list(range(5)))
    parser.add_argument("--n", type=int, nargs="*", default=[60_000, 200_000, 600_000])
    given = parser.parse_args()
    print(describe_machine())
    if given.seeds:
        time_teachers(given.seeds)
    time_sizes(given.n)


if __name__ == "__main__":
    main()
