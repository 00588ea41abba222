"""Random starts on dense readouts, with and without swap moves, as ratios to the theory's optimal error."""

import argparse
from dataclasses import replace

import numpy as np
from scipy import stats

from bayes_fl import sample, solve_theory
from scripts._measure import PAPER

_ERRORS = ("half_gibbs_error", "error")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, default=12_000)
    given = parser.parse_args()
    problem = replace(PAPER, d=100, k=50, n=30_000)
    ratios = np.empty((len(_ERRORS), 2, given.seeds))
    for seed, swaps in np.ndindex(given.seeds, 2):
        run = sample(
            replace(problem, seed=seed), sampler="mclmc", start="random", budget=given.budget, swaps=bool(swaps)
        )
        ratios[:, swaps, seed] = [getattr(run, name) / solve_theory(problem).error for name in _ERRORS]
        found = f"{run.features_found} features, {run.gradients} gradients, converged: {run.converged}"
        print(f"seed {seed}, swaps {bool(swaps)}: {ratios[:, swaps, seed].round(3)}, {found}", flush=True)
    for name, (without, swapped) in zip(_ERRORS, ratios, strict=True):
        gain = f"{np.mean(without - swapped):.3f} +- {stats.sem(without - swapped):.3f}"
        print(f"{name}: without {without.mean():.3f}, with {swapped.mean():.3f}; gain {gain}")


if __name__ == "__main__":
    main()
