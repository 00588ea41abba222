"""Random starts on dense readouts, with and without swap moves, as ratios to the theory's optimal error."""

import argparse
from dataclasses import replace

import numpy as np
from scipy import stats

from bayes_fl import sample, solve_theory
from scripts._measure import PAPER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, default=4000)
    given = parser.parse_args()
    problem, ratios = replace(PAPER, d=100, k=50, n=30_000), []
    for seed in range(given.seeds):
        options = {"sampler": "mclmc", "start": "random", "budget": given.budget}
        runs = [sample(replace(problem, seed=seed), swaps=swaps, **options) for swaps in (False, True)]
        ratios.append([run.half_gibbs_error / solve_theory(problem).error for run in runs])
        for name, run, ratio in zip(("without", "with"), runs, ratios[-1], strict=True):
            print(
                f"seed {seed} {name}: half Gibbs {ratio:.3f}, error {run.error / solve_theory(problem).error:.3f}, "
                f"{run.features_found} features, converged: {run.converged}",
                flush=True,
            )
    without, with_swaps = np.transpose(ratios)
    gain = without - with_swaps
    print(
        f"without {without.mean():.3f}, with {with_swaps.mean():.3f}; gain {gain.mean():.3f} +- {stats.sem(gain):.3f}"
    )


if __name__ == "__main__":
    main()
