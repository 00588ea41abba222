"""Compute the benchmark's references, which ship as evaluation/suite/references.json.

Without --again it computes only what that file lacks: each reference, and a second computation with
other random numbers to check it. It prints how well the two agree.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import chi2

from bayes_fl.utils import plain
from evaluation.store import stored_reference
from evaluation.suite import (
    REFERENCES,
    TASK_NAMES,
    WIDEST,
    TaskInstance,
    compute_reference,
    measure_optimum,
    read_stored,
    tasks,
    write_stored,
)

_OTHER_SEED = 10**6  # added to the seed of the chains, and not to that of the data
_OF_SECOND = ("error", "error_interval", "features", "gradients")


def compute(instance: TaskInstance) -> tuple[str, dict[str, Any]]:
    """Return the instance's key and its reference, which holds a `second` computation."""
    first = compute_reference(instance)
    other_seed = instance.problem.seed + _OTHER_SEED
    second = measure_optimum(instance, other_seed, effort=0.5, widest=2 * WIDEST)
    kept = {name: second[name] for name in _OF_SECOND if name in second}
    return instance.key, first | {"second": plain(kept)}


def report(instances: list[TaskInstance], stored: dict[str, Any]) -> None:
    """Print the references. `z` is the two computations' difference in its standard errors."""
    scores = []
    for instance in instances:
        found = stored[instance.key]
        first = stored_reference(found)
        second = stored_reference(found | found["second"])
        half_width = np.ptp(found["error_interval"]) / 2 / first.error
        difference = np.log(second.error / first.error)
        scores.append(difference / np.hypot(first.relative_se, second.relative_se))
        print(
            f"{instance.name}: {first.error:.5f} +- {half_width:.1%}, "
            f"{found['gradients']} gradients; "
            f"the second differs by {difference:+.1%}, z = {scores[-1]:+.1f}"
        )
    squares = np.sum(np.square(scores))
    p = chi2.sf(squares, len(scores))
    print(f"The sum of {len(scores)} squares of z is {squares:.1f}: p = {p:.2g}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="by default all")
    parser.add_argument(
        "--again", type=Path, metavar="FILE", help="compute all anew, into this file"
    )
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    path = given.again or REFERENCES
    stored = read_stored(path) if path.exists() else {}
    instances = [
        instance for task in tasks(given.tasks or TASK_NAMES) for instance in task.instances
    ]
    work = (delayed(compute)(instance) for instance in instances if instance.key not in stored)
    for key, reference in Parallel(given.jobs, return_as="generator_unordered")(work):
        stored = (read_stored(path) if path.exists() else {}) | {key: reference}
        write_stored(path, dict(sorted(stored.items())))
    report(instances, stored)


if __name__ == "__main__":
    main()
