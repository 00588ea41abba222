"""The whole command `bayes-fl tap` at the paper's size, in units, and its time and memory at ten times the n."""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl import Problem
from scripts._measure import COMMAND, PAPER, describe_machine, flags, unit_seconds


def run(problem: Problem) -> tuple[dict[str, Any], float, float]:
    """The command's output, its seconds from start to exit, and its peak bytes."""
    began = time.perf_counter()
    with subprocess.Popen([*COMMAND, "tap", *flags(problem), "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    if not output:
        sys.exit("bayes-fl tap failed.")
    return json.loads(output), time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def time_teachers(seeds: list[int]) -> None:
    units = []
    for seed in seeds:
        unit = unit_seconds()
        result, seconds, _ = run(replace(PAPER, seed=seed))
        units.append(seconds / min(unit, unit_seconds()))
        print(
            f"seed {seed}: {seconds:.1f} s, {units[-1]:.0f} units, {result['evaluations']} evaluations; "
            f"error {result['error']:.5f}, k_c {result['k_c_mean']:.1f}, {'; '.join(result['reasons']) or 'converged'}",
            flush=True,
        )
    print(f"median {np.median(units):.0f} units, slowest {max(units):.0f}")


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
