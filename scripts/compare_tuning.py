"""Tuned Adam beside the default, and beside the best setting of the same space as judged by the true error."""

import argparse
import time
import warnings

import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

import baselines
from bayes_fl import Problem, exact_error
from scripts._measure import describe_machine


def measure(problem: Problem, width: int) -> tuple[dict[str, float], list[float]]:
    """The costs in default fits and the errors, and the error of every setting of the space."""
    teacher, X, y = problem.draw()
    adam = baselines.Adam(width, activation=problem.activation, random_state=problem.seed)

    def error(fitted: baselines.Adam) -> float:
        return exact_error(fitted.network_, teacher)

    grid = [error(clone(adam).set_params(**one).fit(X, y)) for one in ParameterGrid(adam.search_space())]
    began = time.process_time()
    adam.fit(X, y)
    fitted = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        tuning = baselines.tune(adam, X, y, seed=problem.seed)
    return {
        "time": (time.process_time() - fitted) / (fitted - began),
        "passes": 1 + sum(trial["share"] for trial in tuning.trials),
        "at edge": float(bool(tuning.warnings)),
        "default": error(adam),
        "tuned": error(tuning.estimator),
    }, grid


def summarise(rows: tuple[dict[str, float], ...], grids: tuple[list[float], ...]) -> pd.DataFrame:
    """The best setting is either one for all teachers, or each teacher's own, which includes its luckiest run."""
    table, errors = pd.DataFrame(rows), pd.DataFrame(grids)
    bests = {"best for all": errors[errors.mean().idxmin()], "own best": errors.min(axis=1)}
    ratios = {f"{name} / {kind}": table[name] / best for kind, best in bests.items() for name in ("default", "tuned")}
    return table.drop(columns=["default", "tuned"]).assign(**ratios).agg(["mean", "sem", "max"]).round(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--d", type=int, default=30)
    parser.add_argument("--k", type=int, default=10)
    parser.add_argument("--n", type=int, default=1800)
    parser.add_argument("--width", type=int, default=20)
    parser.add_argument("--readout", default="power:0.5")
    parser.add_argument("--activations", nargs="+", default=["tanh2", "relu", "gelu"])
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(20, 28)))
    given = parser.parse_args()
    print(describe_machine())
    sizes = {"d": given.d, "k": given.k, "n": given.n, "noise_var": 0.01, "readout": given.readout}
    for activation in given.activations:
        each = [measure(Problem(**sizes, activation=activation, seed=seed), given.width) for seed in given.seeds]
        print(f"\n{activation}\n{summarise(*zip(*each, strict=True)).to_string()}", flush=True)


if __name__ == "__main__":
    main()
