"""Enter our baselines in the benchmark, and store their results as evaluation/suite/baselines.json.

The runs are kept under --out, so the script can be stopped and continued. No setting here was chosen on the
benchmark's instances: each is a default, or is tuned on held-out training samples.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import evaluation
from bayes_fl import InputError
from evaluation.entries import Submission, open_submissions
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
_LARGEST = "paper-size"
_SHORTER = {"epochs": 100}  # for the tuned gradient methods on that task, in place of 500


def enter(name: str, task: str, given: argparse.Namespace) -> None:
    """Each task has a folder of its own, and its results replace those that are stored."""
    method, settings = METHODS[name]
    changes = _SHORTER if settings.get("tune") is True else {}
    folder = given.out / re.sub(r"\W+", "-", name.lower()) / task
    own = settings | changes if task == _LARGEST else settings
    try:
        evaluation.benchmark(method, folder, tasks=task, settings=own, label=name, jobs=given.jobs)
        (new,) = open_submissions(folder)
    except InputError as error:
        new = Submission(name, faults=[f"It has no result on {task}. {str(error).replace(str(folder), 'The run')}"])

    stored = read_stored(given.file) if given.file.exists() else {}
    old = Submission.from_stored(name, stored[name]) if name in stored else Submission(name)
    joined = Submission(
        name,
        told=new.told or old.told,
        results=dict(sorted((old.results | new.results).items())),
        faults=[fault for fault in old.faults if task not in fault] + new.faults,
        settings={"method": method} | settings | ({f"on {_LARGEST}": changes} if changes else {}),
        hardware=given.hardware,
    )
    write_stored(given.file, stored | {name: joined.stored()})
    print(
        name, task, [f"{one.error:.4g} in {one.seconds:.0f} s" for one in new.results.values()], *new.faults, flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardware", required=True, help="what the seconds were measured on, for the page")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--tasks", nargs="+", help="by default all")
    parser.add_argument("--out", type=Path, default=Path("results/leaderboard"))
    parser.add_argument("--file", type=Path, default=BASELINES)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for name in given.methods:
        for task in evaluation.tasks(given.tasks):
            enter(name, task.name, given)


if __name__ == "__main__":
    main()
