"""The Bayesian student beside the optimum and Adam, with what its ingredients contribute. One JSON line a teacher."""

import argparse
import json
import time
from dataclasses import replace

import numpy as np

import baselines
from bayes_fl import Problem, exact_error, features_found, solve_theory
from scripts._measure import describe_machine

_FRESH = 20_000  # labels on which the intervals are checked


def measure(problem: Problem, blind: bool, patience: int, adam_widths: list[int]) -> dict[str, float]:
    """Errors are ratios to the theory's optimum."""
    theory, n = solve_theory(problem), problem.n
    teacher, X, y = replace(problem, n=n + _FRESH).draw()
    student = baselines.BayesianStudent(activation=problem.activation, patience=patience, random_state=problem.seed)
    if not blind:
        student.set_params(readouts=problem.readouts, noise_var=problem.noise_var)
    began = time.perf_counter()
    student.fit(X[:n], y[:n])
    seconds = time.perf_counter() - began
    low, high = student.predict_interval(X[n:])
    networks = {"mean": student.network_, "compact": student.compact_network_, "one draw": student.draws_[-1]}
    for width in adam_widths:
        adam = baselines.Adam(width, activation=problem.activation, random_state=problem.seed)
        networks[f"adam {width}"] = adam.fit(X[:n], y[:n]).network_
    return {name: exact_error(network, teacher) / theory.error for name, network in networks.items()} | {
        "optimum": theory.error,
        "k_c": theory.k_c,
        "trusted": student.recommended_width_,
        "found": features_found(student.components_, teacher),
        "coverage": float(np.mean((low < y[n:]) & (y[n:] < high))),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--d", type=int, default=200, help="k is d/2")
    parser.add_argument("--n", type=int, default=80_000)
    parser.add_argument("--readout", default="power:1")
    parser.add_argument("--activation", default="tanh2")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--blind", action="store_true", help="give it only the activation")
    parser.add_argument("--patience", type=int, default=2)
    parser.add_argument("--adam", type=int, nargs="+", default=[], metavar="WIDTH")
    given = parser.parse_args()
    print(describe_machine())
    problem = Problem(d=given.d, k=given.d // 2, n=given.n, noise_var=0.01, rows="orthogonal")
    problem, results = replace(problem, readout=given.readout, activation=given.activation), []
    for seed in given.seeds:
        results.append(measure(replace(problem, seed=seed), given.blind, given.patience, given.adam))
        print(f"seed {seed}:", json.dumps({name: float(f"{value:.4g}") for name, value in results[-1].items()}))
    print("mean:", json.dumps({name: float(f"{np.mean([one[name] for one in results]):.4g}") for name in results[0]}))


if __name__ == "__main__":
    main()
