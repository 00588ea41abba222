"""Enter our baselines in the benchmark, and store their results as evaluation/suite/baselines.json.

The runs are kept under --out, so the script can be stopped and continued. A stored error is never
replaced, so that a released entry keeps its score. A method that has changed gets a new name.

No setting here was chosen on the benchmark's instances. Each is a default, was chosen on other
seeds, or is tuned on held-out training samples.
"""

import argparse
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import evaluation
from bayes_fl import InputError
from evaluation.suite import (
    BASELINES,
    TASK_NAMES,
    InstanceResult,
    Submission,
    Suite,
    join_told,
    open_entries,
    read_stored,
    write_stored,
)


@dataclass(frozen=True)
class Entry:
    about: str
    method: str
    settings: dict[str, Any] = field(default_factory=dict)
    on_tasks: dict[str, dict[str, Any]] = field(default_factory=dict)  # changes to the settings
    instead: dict[str, str] = field(default_factory=dict)  # the entry that stands in on a task
    only: tuple[str, ...] = TASK_NAMES


# They have one width for all tasks, so that they are not told k.
_TUNED = {"width": 50, "tune": {"extend": False}}
_SHORTER = {"paper-size": {"epochs": 100}}  # in place of 500
_ONE_LAYER = "One hidden layer of 50 units, trained by {}. Its rate and its decay are tuned."

ENTRIES = {
    "Bayesian student": Entry(
        "It searches for the teacher's features in the data, samples the posterior of a network "
        "that holds them, and predicts with the mean. It finds its own widths and noise.",
        "bayesian-student-blind",
    ),
    "Bayesian student, told the readouts": Entry(
        "The Bayesian student with all that the optimum knows. It is entered only where learning "
        "the readouts costs the blind student much, since each unit has several.",
        "bayesian-student",
        only=("many-outputs", "many-classes"),
    ),
    "Short student or Adam": Entry(
        "The Bayesian student with only short searches and few draws. On the largest data its "
        "first search alone exceeds the small budget, so there it is Adam, short.",
        "bayesian-student-blind",
        {"patience": 0, "draws": 16},
        instead={"paper-size": "Adam, short"},
    ),
    "Adam, short": Entry(
        "One network of the teacher's depth, trained by Adam. Its rate and its decay are tuned, "
        "with fewer epochs where the data are large.",
        "adam-ensemble",
        {"starts": 1, "width": 32, "epochs": 200, "tell": ["inner"]},
        {
            "many-samples": {"epochs": 50},
            "dense": {"epochs": 100},
            "hard-phase": {"epochs": 100},
            "unsolved": {"epochs": 100},
            "paper-size": {
                "width": 40,
                "epochs": 100,
                "learning_rate": 0.01,
                "adaptive_decay": 0.06,
            },
        },
    ),
    "Adam ensemble": Entry(
        "The mean of four networks of the teacher's depth, trained by Adam with a tuned rate and "
        "decay. Fits that are trapped at a high loss are left out.",
        "adam-ensemble",
        {"starts": 4, "tell": ["inner"]},
        _SHORTER | {"depth": {"width": "k"}},
    ),
    "Adam restarts": Entry(
        "The best of six networks of exactly the teacher's sizes, by their training loss. They "
        "are trained by Adam with a tuned rate and decay. It is entered only where a unit feeds "
        "another, so that a single fit is often trapped.",
        "adam-ensemble",
        {"starts": 6, "keep": 1, "width": "k", "tell": ["inner"]},
        only=("depth", "gated"),
    ),
    "Gauss-Newton": Entry(
        "A wide network is trained by tuned Adam, pruned, and refined by Gauss-Newton steps.",
        "gauss-newton",
        {"tell": ["inner"]},
        _SHORTER,
    ),
    "MILE": Entry(
        "Two networks are trained by Adam and then sampled by MCLMC, with the package "
        "sklearn-contrib-bde. Its authors use ten networks and far longer chains.",
        "scripts.outside:Mile",
        # These get more work, so that their chains have at least 1,500 steps.
        on_tasks={
            task: {"work": 3e10} for task in ("sparse", "dense", "many-samples", "hard-phase")
        },
    ),
    "xRFM": Entry(
        "Kernel machines that learn their metric, in the leaves of a tree, with the package xrfm.",
        "scripts.outside:XRFM",
        on_tasks={"paper-size": {"leaf": 4000, "iterations": 2}},
    ),
    "Adam, tuned": Entry(_ONE_LAYER.format("Adam"), "adam", _TUNED, _SHORTER),
    "SGD, tuned": Entry(_ONE_LAYER.format("SGD with momentum"), "sgd", _TUNED, _SHORTER),
    "Muon, tuned": Entry(
        _ONE_LAYER.format("Muon"), "optax", _TUNED | {"optimizer": "muon"}, _SHORTER
    ),
    "Tensor method": Entry("It reads the features off the data's third moments.", "tensor"),
    "Spectral method": Entry("It reads the features off the data's second moments.", "spectral"),
    "GAMP-RIE": Entry("Message passing for the teacher's quadratic part.", "gamp-rie"),
    "Kernel ridge": Entry("Ridge regression with a fixed kernel.", "kernel-ridge"),
    "Random features": Entry("Ridge regression on random hidden units.", "random-features"),
    "Ridge": Entry("Linear regression with a penalty that is chosen from the data.", "ridge"),
    "scikit-learn MLP, tuned": Entry(
        "scikit-learn's perceptron of 100 ReLU units, with a tuned penalty.",
        "sklearn.neural_network:MLPRegressor",
        {"tune": {"alpha": [0.01, 0.1, 1]}},
    ),
    "Gradient boosting": Entry(
        "scikit-learn's boosted trees, with early stopping.",
        "sklearn.ensemble:HistGradientBoostingRegressor",
        {"max_iter": 1000, "early_stopping": True},
    ),
}


def run(name: str, instances: list[str], changes: str, given: argparse.Namespace) -> Submission:
    """Return the results on these instances, with the settings for the task `changes` if any."""
    entry = ENTRIES[ENTRIES[name].instead.get(changes, name)]
    folder = given.out / re.sub(r"\W+", "-", name.lower()) / (changes or "usual")
    try:
        score = evaluation.benchmark(
            entry.method,
            folder,
            suite="v2",
            instances=instances,
            settings=entry.settings | entry.on_tasks.get(changes, {}),
            label=name,
            told=[],
            jobs=given.jobs,
        )
        (submission,) = open_entries(folder, Suite("v2"))
    except InputError as error:  # it has refused every task, or failed on each
        tasks = dict.fromkeys(instance.rpartition("-")[0] for instance in instances)
        return Submission(name, faults=[f"It refuses {', '.join(tasks)}. {error}"])
    faults = [warning for warning in score.warnings if warning.startswith("It ")]
    return replace(submission, faults=faults)


def due(stored: Submission, task: str) -> list[str]:
    """Return the task's instances that lack a result, or else its first if none has been timed."""
    instances = evaluation.tasks(task)[0].instances
    results = [stored.results.get(instance.key) for instance in instances]
    lacking = [one.name for one, result in zip(instances, results, strict=True) if not result]
    is_timed = any(result and result.cpu_seconds is not None for result in results)
    return lacking or ([] if is_timed else [instances[0].name])


def joined(old: InstanceResult | None, new: InstanceResult) -> InstanceResult:
    """Return the new result, or the old one with the new processor time."""
    if old is None:
        return new
    return old._replace(cpu_seconds=new.cpu_seconds, unit_seconds=new.unit_seconds)


def stored_entry(name: str, file: Path) -> Submission:
    stored = read_stored(file)
    return Submission.from_stored(name, stored[name]) if name in stored else Submission(name)


def enter(name: str, given: argparse.Namespace) -> None:
    """Compute and store what the entry lacks on the given tasks."""
    entry = ENTRIES[name]
    groups: dict[str, list[str]] = defaultdict(list)
    for task in evaluation.tasks(given.tasks or TASK_NAMES):
        if task.name not in entry.only:
            continue
        changes = task.name if task.name in entry.on_tasks | entry.instead else ""
        groups[changes] += due(stored_entry(name, given.file), task.name)

    changed = {f"on {task}": changes for task, changes in entry.on_tasks.items()}
    for changes, instances in groups.items():
        new = run(name, instances, changes, given) if instances else Submission(name)
        old = stored_entry(name, given.file)
        results = {key: joined(old.results.get(key), one) for key, one in new.results.items()}
        updated = Submission(
            name,
            told=join_told([old.told, new.told]),
            results=dict(sorted((old.results | results).items())),
            faults=list(dict.fromkeys(old.faults + new.faults)),
            settings={"method": entry.method} | entry.settings | changed,
            hardware=given.hardware,
            about=entry.about,
        )
        write_stored(given.file, read_stored(given.file) | {name: updated.stored()})
        print(f"{name}: {len(new.results)} instances.", *new.faults, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--hardware", required=True, help="what the times were measured on, for the page"
    )
    parser.add_argument("--methods", nargs="+", default=list(ENTRIES), choices=list(ENTRIES))
    parser.add_argument("--tasks", nargs="+", help="by default all")
    parser.add_argument("--out", type=Path, default=Path("results/leaderboard"))
    parser.add_argument("--file", type=Path, default=BASELINES)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for name in given.methods:
        enter(name, given)


if __name__ == "__main__":
    main()
