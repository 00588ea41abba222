"""Enter our baselines in the benchmark, and store their results as evaluation/suite/baselines.json.

The runs are kept under --out, so the script can be stopped and continued. No setting here was
chosen on the benchmark's instances: each is a default, or is tuned on held-out training samples.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import evaluation
from evaluation.suite import (
    BASELINES,
    Submission,
    join_told,
    open_submissions,
    read_stored,
    write_stored,
)

# They have one width for all tasks, so that they are not told k, and one length, so that their
# costs can be compared.
_TUNED = {"width": 50, "tune": {"extend": False}}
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
    "scikit-learn MLP, tuned": (
        "sklearn.neural_network:MLPRegressor",
        {"tune": {"alpha": [0.01, 0.1, 1]}},
    ),
    "Gradient boosting": (
        "sklearn.ensemble:HistGradientBoostingRegressor",
        {"max_iter": 1000, "early_stopping": True},
    ),
}
_LARGEST = "paper-size"
_SHORTER = {"epochs": 100}  # for the tuned gradient methods on that task, in place of 500


def run(
    name: str, tasks: list[str], settings: dict[str, Any], folder: Path, jobs: int | None
) -> Submission:
    """Return the method's results in `folder`, with the tasks that it refuses or fails on."""
    method, _ = METHODS[name]
    score = evaluation.benchmark(
        method, folder, tasks=tasks, settings=settings, label=name, jobs=jobs
    )
    (submission,) = open_submissions(folder)
    faults = [warning for warning in score.warnings if warning.startswith("It ")]
    return replace(submission, faults=faults)


def enter(name: str, tasks: list[str], given: argparse.Namespace) -> None:
    """Compute the method's results on these tasks, and store them in place of earlier ones."""
    method, settings = METHODS[name]
    folder = given.out / re.sub(r"\W+", "-", name.lower())
    changes = _SHORTER if settings.get("tune") == _TUNED["tune"] else {}
    if tasks == [_LARGEST]:
        new = run(name, tasks, settings | changes, folder / "largest", given.jobs)
    else:
        new = run(name, tasks, settings, folder / "others", given.jobs)

    stored = read_stored(given.file) if given.file.exists() else {}
    old = Submission.from_stored(name, stored[name]) if name in stored else Submission(name)
    on_other_tasks = [fault for fault in old.faults if not any(task in fault for task in tasks)]
    joined = Submission(
        name,
        told=join_told([old.told, new.told]),
        results=dict(sorted((old.results | new.results).items())),
        faults=on_other_tasks + new.faults,
        settings={"method": method} | settings | ({f"on {_LARGEST}": changes} if changes else {}),
        hardware=given.hardware,
    )
    write_stored(given.file, stored | {name: joined.stored()})
    print(f"{name}: {len(new.results)} instances.", *new.faults, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--hardware", required=True, help="what the seconds were measured on, for the page"
    )
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--tasks", nargs="+", help="by default all")
    parser.add_argument("--out", type=Path, default=Path("results/leaderboard"))
    parser.add_argument("--file", type=Path, default=BASELINES)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    chosen = [task.name for task in evaluation.tasks(given.tasks)]
    groups = (
        [task for task in chosen if task != _LARGEST],
        [task for task in chosen if task == _LARGEST],
    )
    for tasks in filter(None, groups):
        for name in given.methods:
            enter(name, tasks, given)


if __name__ == "__main__":
    main()
