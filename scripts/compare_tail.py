"""For ReLU and GeLU at d = 50, the blind Bayesian student, Adam and GAMP-RIE as ratios to the sampled optimum."""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import baselines
from bayes_fl import Problem, exact_error, features_found, sample
from scripts._cache import cached
from scripts._measure import describe_machine

CASES: dict[str, dict[str, Any]] = {
    "relu": {"activation": "relu", "readout": "power:1", "n": 2500, "noise_var": 0.01},
    "gelu": {"activation": "gelu", "readout": "power:1", "n": 5000, "noise_var": 0.01},
    "flatter": {"activation": "relu", "readout": "power:0.5", "n": 10_000, "noise_var": 0.04},
}


def optimum(problem: Problem) -> dict[str, Any]:
    posterior = sample(problem, sampler="mclmc")
    if not posterior.converged:
        raise SystemExit(f"There is no optimum to divide by: {'; '.join(posterior.reasons)}")
    return {
        "optimum": posterior.error,
        "half-width": np.ptp(posterior.error_interval) / 2 / posterior.error,
    }


def measure(problem: Problem, cache: Path | None) -> dict[str, Any]:
    sampled, (teacher, X, y) = cached(cache, problem.settings(), partial(optimum, problem)), problem.draw()
    told: dict[str, Any] = {"activation": problem.activation, "random_state": problem.seed}
    began = time.process_time()
    student = baselines.BayesianStudent(**told).fit(X, y)
    seconds = time.process_time() - began
    with warnings.catch_warnings(action="ignore"):
        fitted = {
            "student": student,
            "Adam": baselines.Adam(50, **told).fit(X, y),
            "tuned Adam": baselines.tune(baselines.Adam(50, **told), X, y, seed=problem.seed).estimator,
            "GAMP-RIE": baselines.GAMPRIE(problem.readouts, activation=problem.activation).fit(X, y),
        }
    ratios = {name: exact_error(one.network_, teacher) / sampled["optimum"] for name, one in fitted.items()}
    counts = {"trusted": student.recommended_width_, "found": features_found(student.components_, teacher)}
    return sampled | ratios | counts | {"seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cache", type=Path, help="a folder that keeps the sampled optima")
    given = parser.parse_args()
    print(describe_machine())
    for case in given.cases:
        rows = []
        for seed in given.seeds:
            rows.append(measure(Problem(d=50, k=25, seed=seed, **CASES[case]), given.cache))
            print(
                f"{case}, seed {seed}:", json.dumps({key: float(f"{x:.4g}") for key, x in rows[-1].items()}), flush=True
            )
        print(pd.DataFrame(rows).astype(float).agg(["mean", "sem"]).round(4).to_string())


if __name__ == "__main__":
    main()
