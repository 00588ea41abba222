"""The theory against sampling, for other likelihoods and for deep teachers. Every chain starts at the teacher.

likelihoods: at d = 100, with some features unlearned.
published:   the three HMC values of Barbier, Camilli, Nguyen, Pastore and Skerk (arXiv:2510.24616).
conjecture:  deep teachers with power-law readouts.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import sem

from bayes_fl import Problem, sample, solve_theory
from bayes_fl.utils import plain
from scripts._cache import cached
from scripts._measure import describe_machine

_SPARSE = Problem(d=100, k=20, n=8000, noise_var=0.01, readout="power:1", remove_linear=True, rows="gaussian")
_POWER = 0.103124  # of tanh(2z) without its linear part, which is the unit of the published errors
_PUBLISHED = {(2, 5.333): (0.06573, 0.00081), (2, 8): (0.03455, 0.00046), (3, 10): (0.04657, 0.00042)}
_PUBLISHED_RUNS = 9  # whose standard deviation stands beside each mean
_KEPT = "error", "half_gibbs_error", "features_found", "layer_overlaps", "misclassification", "log_loss", "converged"


def sampled(problem: Problem, given: argparse.Namespace, **options: Any) -> dict[str, np.ndarray]:
    """One value of each result for each teacher."""

    def compute(one: Problem) -> dict[str, Any]:
        began = time.process_time()
        posterior = sample(one, sampler="mclmc", start="teacher", **options)
        return plain({name: getattr(posterior, name) for name in _KEPT} | {"seconds": time.process_time() - began})

    problems = [replace(problem, seed=seed) for seed in range(given.teachers)]
    runs = [cached(given.cache, one.settings() | options, partial(compute, one)) for one in problems]
    return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def shown(values: np.ndarray) -> str:
    return f"{values.mean():.4g} +- {sem(values):.2g}"


def cost(runs: dict[str, np.ndarray]) -> str:
    return f"{runs['converged'].sum()} of {runs['converged'].size} converged; at most {runs['seconds'].max():.0f} CPU s"


def against_theory(name: str, problem: Problem, runs: dict[str, np.ndarray]) -> None:
    theory = solve_theory(problem)
    print(
        f"{name}: error {shown(runs['error'])}, over the theory's {shown(runs['error'] / theory.total_error)}; "
        f"{runs['features_found'].mean():.1f} features against k_c = {theory.k_c}; {cost(runs)}"
    )
    for score in ("misclassification", "log_loss") if theory.log_loss else ():
        print(f"  {score} over the theory's: {shown(runs[score] / getattr(theory, score))}")
    if problem.inner:
        print(f"  layer overlaps {runs['layer_overlaps'].mean(axis=0).round(4)}, against {theory.layer_overlaps}")


def likelihoods(given: argparse.Namespace) -> None:
    for name in ("gaussian", "student-t:3", "sign", "logistic"):
        problem = replace(_SPARSE, likelihood=name)
        against_theory(name, problem, sampled(problem, given, swaps=True, rtol=0.02, budget=12_000))


def published(given: argparse.Namespace) -> None:
    for (layers, alpha), (theirs, sd) in _PUBLISHED.items():
        sizes: dict[str, Any] = {"d": 50, "k": 50, "inner": [50] * (layers - 1), "n": round(alpha * 50**2)}
        problem = replace(_SPARSE, **sizes, noise_var=_POWER / 10, readout="constant")
        runs = sampled(problem, given, rtol=0.01, budget=4000)
        ours = runs["half_gibbs_error"] / _POWER
        z = (ours.mean() - theirs) / (sd * np.sqrt(1 / ours.size + 1 / _PUBLISHED_RUNS))
        print(
            f"L = {layers}, alpha = {alpha}: {shown(ours)} against {theirs}, z = {z:+.1f}; "
            f"the theory has {solve_theory(problem).error / _POWER:.4g}; {cost(runs)}"
        )


def conjecture(given: argparse.Namespace) -> None:
    for d, n in ((40, 6000), (40, 9000), (40, 20_000), (80, 20_000)):
        problem = replace(_SPARSE, d=d, inner=[d], n=n)
        against_theory(f"d = {d}, n = {n}", problem, sampled(problem, given, rtol=0.02, budget=4000))


def main() -> None:
    parts = {part.__name__: part for part in (likelihoods, published, conjecture)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--teachers", type=int, default=4)
    parser.add_argument("--cache", type=Path, help="keep each run in this folder")
    given = parser.parse_args()
    print(describe_machine())
    parts[given.part](given)


if __name__ == "__main__":
    main()
