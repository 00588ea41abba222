"""`infer` on exported teachers: how often its 90% intervals hold the truth, and its error beside the optimum."""

import argparse
import json
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_fl import Model, Problem, infer, solve_tap
from evaluation import score
from scripts._cache import cached
from scripts._measure import COMMAND, describe_machine, flags

_TEST_ROWS = 20_000


def measure(problem: Problem, beta: float, options: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "instance.npz")
        subprocess.run([*COMMAND, "export", *flags(problem), "--out", str(path)], check=True, capture_output=True)
        with np.load(path) as stored:
            X, y = stored["X"], stored["y"]
    began = time.process_time()
    result = infer(Model(problem.k), X, y, **options)
    seconds, tap = time.process_time() - began, solve_tap(problem)
    test = np.random.default_rng(problem.seed).standard_normal((_TEST_ROWS, problem.d))
    (low, high), noise = np.array([result.beta_interval, result.noise_var_interval]).tolist()
    return {
        "beta": beta,
        "estimate": result.beta,
        "width": high - low,
        "covers": low < beta < high,
        "covers noise": noise[0] < problem.noise_var < noise[1],
        "ratio": score(result, problem.teacher(), X=test)["error"] / tap.error,
        "features": result.features,
        "k_c": tap.k_c_mean,
        "converged": result.converged,
        "tap converged": tap.converged,
        "gradients": result.gradients,
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=3, default=[50, 10, 5000], metavar=("D", "K", "N"))
    parser.add_argument("--betas", type=float, nargs="+", default=[0.7, 1.0, 1.5])
    parser.add_argument("--teachers", type=int, default=10, help="for each beta")
    parser.add_argument("--budget", type=int)
    parser.add_argument("--cache", type=Path, help="a folder that keeps finished runs")
    given = parser.parse_args()
    print(describe_machine())
    (d, k, n), options, rows = given.size, {"budget": given.budget}, []
    for teacher in range(given.teachers):
        for beta in given.betas:
            seed = 1000 * round(10 * beta) + teacher  # so that no two runs share their inputs or noise
            problem = Problem(d=d, k=k, n=n, noise_var=0.01, readout=f"power:{beta}", seed=seed)
            rows.append(cached(given.cache, problem.settings() | options, partial(measure, problem, beta, options)))
            print(f"seed {seed}:", json.dumps(rows[-1]), flush=True)
    groups = pd.DataFrame(rows).groupby("beta")
    worst = groups[["ratio", "seconds"]].max().add_prefix("largest ")
    print(groups.mean().join(worst).assign(**{"sd of estimate": groups["estimate"].std()}).T.round(3).to_string())


if __name__ == "__main__":
    main()
