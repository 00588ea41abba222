"""The gradients that a sampler needs for inputs whose covariance has the condition number 1e4, beside white ones."""

import argparse
from dataclasses import replace

import numpy as np

from bayes_fl import Problem, sample
from scripts._measure import describe_machine

CONDITION = 1e4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--d", type=int, default=50)
    parser.add_argument("--k", type=int, default=10)
    parser.add_argument("--n", type=int, default=5000)
    parser.add_argument("--activation", default="tanh2")
    parser.add_argument("--sampler", default="mclmc")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(100, 106)))
    parser.add_argument("--budget", type=int, default=60_000)
    given = parser.parse_args()
    print(describe_machine())
    base = Problem(d=given.d, k=given.k, n=given.n, noise_var=0.01, activation=given.activation)
    laws = {
        "white": base,
        "geometric": replace(base, inputs=np.geomspace(CONDITION, 1, base.d).tolist()),
        "power law": replace(base, inputs=f"power:{np.log(CONDITION) / np.log(base.d)}"),
    }
    medians = {}
    for name, problem in laws.items():
        runs = [
            sample(replace(problem, seed=seed), sampler=given.sampler, start="teacher", budget=given.budget)
            for seed in given.seeds
        ]
        medians[name] = np.median([run.gradients for run in runs])
        each = ", ".join(f"{run.gradients:,}" + " (not converged)" * (not run.converged) for run in runs)
        print(f"{name}: median {medians[name]:,.0f}, {medians[name] / medians['white']:.1f} times; {each}", flush=True)


if __name__ == "__main__":
    main()
