"""Compute the benchmark's references, which ship as evaluation/suite/references.json.

Without --again it computes only what that file lacks: each reference, and a second computation with
other random numbers to check it. It prints how well the two agree.
"""

import argparse
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import chi2

from bayes_fl import Posterior, __version__
from bayes_fl.posterior import beside_blind, resolve_options, sample_instance
from bayes_fl.teacher import CLASS_SCORES, FOUND_IN_DRAW, has_white_inputs, stream
from bayes_fl.utils import plain
from evaluation.store import stored_reference
from evaluation.suite import REFERENCES, TaskInstance, fingerprint, read_stored, tasks, write_stored

_WIDEST = 0.03  # the half-width of an interval, relative to its error
_MOST_DOUBLINGS = 3
_OTHER_SEED = 10**6  # added to the seed of the chains, and not to that of the data


class Design(NamedTuple):
    method: str
    conditional_on: str
    options: dict[str, Any]
    is_blind: bool = False  # whether the second side is blind though TAP applies


# The tolerance is never met, so a run spends its whole budget.
_MCLMC: dict[str, Any] = {"sampler": "mclmc", "swaps": True, "rtol": 1e-9, "max_draws": 200}
_FREE = Design(
    "long MCLMC chains that gain and lose features freely, and owe nothing to TAP",
    "the states that the chains reached from the teacher's features",
    _MCLMC | {"start": "teacher", "chains": 6},
)
_HARD = Design(
    "MCLMC chains from the teacher, beside chains that never saw it and stay apart, "
    "with no use of TAP",
    "the phase that holds the teacher's features; only error_bounds holds without that",
    _MCLMC | {"start": "both"},
    is_blind=True,
)
_WEIGHED = Design(
    "MCLMC chains from the teacher and from TAP's states, "
    "since at this size no chain crosses between states",
    "the states that the chains reached from their two sides, and TAP's weights for them",
    _MCLMC | {"start": "both"},
)
_DEEP = Design(
    "long MCLMC chains from the teacher, with no swaps and no use of TAP",
    "the phase that holds the teacher's features",
    _MCLMC | {"start": "teacher", "chains": 6, "swaps": False},
)
DESIGNS = {  # with the first budget, in gradients
    "sparse": (_FREE, 50_000),
    "dense": (_FREE, 8_000),
    "few-samples": (_FREE, 80_000),
    "many-samples": (_FREE, 8_000),
    "relu": (_FREE, 40_000),
    "hard-phase": (_HARD, 12_000),
    "correlated": (_FREE, 50_000),
    "paper-size": (_WEIGHED, 1_900),
    "classes": (_FREE, 40_000),
    "heavy-tails": (_FREE, 40_000),
    "depth": (_DEEP, 20_000),
}


def sample(instance: TaskInstance, chain_seed: int, budget: int, widest: float) -> Posterior:
    """Return the posterior. The budget doubles until the relative half-width is `widest`."""
    design, _ = DESIGNS[instance.task]
    data = instance.problem.draw()
    problem = replace(instance.problem, seed=chain_seed)
    options = resolve_options(problem, design.options | {"budget": budget})
    start = None
    if design.is_blind:
        start = beside_blind(
            problem.model, data, options, has_white_inputs(problem), stream(chain_seed, "method")
        )
    with tempfile.TemporaryDirectory() as folder:
        for doublings in range(_MOST_DOUBLINGS + 1):
            longer = replace(options, budget=budget * 2**doublings)
            posterior = sample_instance(
                problem, data, longer, checkpoint=Path(folder, "chains.npz"), start=start
            )
            if np.ptp(posterior.error_interval) / 2 <= widest * posterior.error:
                break
    return posterior


def measured(posterior: Posterior) -> dict[str, Any]:
    """Return what a reference keeps of the posterior."""
    draws = posterior.to_arviz().posterior["matched_overlap"].values
    held = draws > FOUND_IN_DRAW
    names = "error", "error_interval", "error_bounds", "half_gibbs_error", "gradients"
    scores = CLASS_SCORES if posterior.log_loss else ()
    return {name: getattr(posterior, name) for name in (*names, *scores)} | {
        "features": held.sum(axis=2).mean(),
        "crossings": np.diff(held, axis=1).sum(),
        "overlaps": draws.mean(axis=(0, 1), dtype=float).round(3),
    }


def compute(instance: TaskInstance) -> tuple[str, dict[str, Any]]:
    """Return the instance's key and its reference, which holds a `second` computation."""
    design, budget = DESIGNS[instance.task]
    seed = instance.problem.seed
    first = measured(sample(instance, seed, budget, _WIDEST))
    second = measured(sample(instance, seed + _OTHER_SEED, budget // 2, 2 * _WIDEST))
    drawn = instance.draw_unchecked()
    reference = first | {
        "method": design.method,
        "conditional_on": design.conditional_on,
        "options": design.options,
        "versions": {"bayes-fl": __version__}
        | {name: version(name) for name in ("numpy", "jax", "blackjax")},
        "second": {
            name: second[name] for name in ("error", "error_interval", "features", "gradients")
        },
        "constant_error": drawn.targets.var(),
        "fingerprints": {part: fingerprint(values) for part, values in drawn._asdict().items()},
    }
    return instance.key, plain(reference)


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
            f"{found['features']:.1f} features, {found['crossings']} crossings, "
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
    instances = [instance for task in tasks(given.tasks) for instance in task.instances]
    work = (delayed(compute)(instance) for instance in instances if instance.key not in stored)
    for key, reference in Parallel(given.jobs, return_as="generator_unordered")(work):
        stored = (read_stored(path) if path.exists() else {}) | {key: reference}
        write_stored(path, dict(sorted(stored.items())))
    report(instances, stored)


if __name__ == "__main__":
    main()
