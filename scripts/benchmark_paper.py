"""The whole `bayes-fl sample` command at the paper's size: its cost in units, and its error beside the paper's."""

import argparse
from dataclasses import replace

import numpy as np

from scripts._measure import COMMAND, PAPER, describe_machine, flags, timed_json, unit_seconds

# Half the Gibbs error, mean of 16 runs, from the data released with arXiv:2605.10395.
PUBLISHED = {24_000: 0.08290, 60_000: 0.02556}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samplers", nargs="+", default=["mclmc", "hmc"])
    parser.add_argument("--n", type=int, nargs="+", default=list(PUBLISHED), choices=list(PUBLISHED))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--budget", default="20000")
    arguments = parser.parse_args()
    print(describe_machine())
    unit = unit_seconds()
    for sampler in arguments.samplers:
        for n in arguments.n:
            errors, costs = [], []
            for seed in arguments.seeds:
                options = ["--sampler", sampler, "--budget", arguments.budget, "--json"]
                result, seconds = timed_json([*COMMAND, "sample", *flags(replace(PAPER, n=n, seed=seed)), *options])
                before, unit = unit, unit_seconds()
                errors.append(result["half_gibbs_error"])
                costs.append(2 * seconds / (before + unit))
                print(
                    f"{sampler} n={n} seed={seed}: half Gibbs {errors[-1]:.5f} +- {result['half_gibbs_error_se']:.5f}, "
                    f"error {result['error']:.5f}, {result['gradients']} gradients, {seconds:.0f} s, "
                    f"{costs[-1]:.0f} units of {500 * (before + unit):.1f} ms, "
                    f"{'; '.join(result['reasons']) or 'converged'}",
                    flush=True,
                )
            off = np.mean(errors) / PUBLISHED[n] - 1
            print(
                f"{sampler} n={n}: {np.mean(errors):.5f}, {off:+.1%} from the paper, {np.mean(costs):.0f} units",
                flush=True,
            )


if __name__ == "__main__":
    main()
