"""Enter our baselines in the benchmark, and store their results as evaluation/suite/baselines.json.

The runs are kept under --out, so the script can be stopped and continued. No setting here was chosen on the
benchmark's instances: each is a default, or is tuned on held-out training samples.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import evaluation
from evaluation.entries import open_submissions
from evaluation.suite import BASELINES, read_stored, write_stored

_TUNED = {"width": 50, "tune": True}  # one width for all tasks, so that they are not told k
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "Bayesian student": ("bayesian-student-blind", {}),
    "Adam, tuned": ("adam", _TUNED),
    "SGD, tuned": ("sgd", _TUNED),
    "Muon, tuned": ("optax", _TUNED | {"optimizer": "muon"}),
    "Tensor method": ("tensor", {}),
    "Spectral method": ("spectral", {}),
    "GAMP-RIE": ("gamp-rie", {}),
    "Kernel ridge": ("kernel-ridge", {}),
    "Random features": ("random-features", {}),
    "Ridge": ("ridge", {}),
    "scikit-learn MLP, tuned": ("sklearn.neural_network:MLPRegressor", {"tune": {"alpha": [0.01, 0.1, 1]}}),
    "Gradient boosting": ("sklearn.ensemble:HistGradientBoostingRegressor", {"max_iter": 1000, "early_stopping": True}),
}


def enter(name: str, given: argparse.Namespace) -> None:
    method, settings = METHODS[name]
    folder = given.out / re.sub(r"\W+", "-", name.lower())
    score = evaluation.benchmark(method, folder, tasks=given.tasks, settings=settings, label=name, jobs=given.jobs)
    (submission,) = open_submissions(folder)
    faults = [warning for warning in score.warnings if warning.startswith("It ")]
    entry = replace(submission, faults=faults, hardware=given.hardware).stored()
    write_stored(BASELINES, read_stored(BASELINES) | {name: entry})
    print(name, {task["name"]: round(task["ratio"], 2) for task in score.tasks}, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardware", required=True, help="what the seconds were measured on, for the page")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--tasks", nargs="+", help="by default all")
    parser.add_argument("--out", type=Path, default=Path("results/leaderboard"))
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for name in given.methods:
        enter(name, given)
    print(evaluation.leaderboard())


if __name__ == "__main__":
    main()
