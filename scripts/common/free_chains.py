"""An instance's equilibrium by brute force.

Long chains gain and lose features freely, and owe nothing to TAP. The results are stored in
free_chains.json, so that each is computed once. Delete an entry to compute it again.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl import Problem, __version__, sample
from bayes_fl.teacher import FOUND_IN_DRAW
from bayes_fl.utils import require_version, write_atomically

STORED = Path(__file__).with_name("free_chains.json")
_FORMAT_VERSION = 1
# Swap moves let a feature change its row. The tolerance is never met, so a run spends its budget.
_CHAINS: dict[str, Any] = {"sampler": "mclmc", "chains": 4, "rtol": 1e-9, "max_draws": 400}


class Family(NamedTuple):
    problem: Problem
    start: str  # of the free chains
    budget: int


_SPARSE = Problem(d=50, k=25, n=5000, noise_var=0.01, readout="power:1", rows="orthogonal")
FAMILIES = {
    "sparse": Family(_SPARSE, "guided", 80_000),
    "dense": Family(
        replace(_SPARSE, n=2625, noise_var=0.04, readout="power:0.3", remove_linear=True),
        "guided",
        160_000,
    ),
    "few": Family(replace(_SPARSE, d=80, k=40, n=3000), "guided", 80_000),
    "relu": Family(replace(_SPARSE, n=2500, activation="relu", rows="sphere"), "teacher", 60_000),
    "gelu": Family(replace(_SPARSE, n=2500, activation="gelu", rows="sphere"), "teacher", 60_000),
}
# Small teachers of other kinds, on which free chains gain and lose features within seconds.
_SMALL = Problem(d=40, k=16, n=1200, noise_var=0.01)
_SMALLER = Problem(d=24, k=8, n=800, noise_var=0.02)
_DENSE = replace(_SMALL, noise_var=0.04, readout="power:0.3")
OTHER_FAMILIES = {
    name: Family(problem, "teacher", 200_000)
    for name, problem in {
        "he3": replace(_SMALL, activation="he3", noise_var=0.1),
        "erf": replace(_SMALL, activation="erf"),
        "steep": replace(_SMALL, activation="scripts.common.problems:steep", noise_var=0.02),
        "dense at 30": replace(_DENSE, d=30, k=15),
        "dense at 40": replace(_DENSE, k=20, n=1800, remove_linear=True),
        "student-t": replace(_SMALLER, likelihood="student-t:3"),
        "sign": replace(_SMALLER, likelihood="sign"),
        "logistic": replace(_SMALLER, likelihood="logistic"),
        "correlated": replace(_SMALLER, inputs="power:1"),
        "deep": replace(_SMALLER, d=16, inner=[8], k=4),
    }.items()
}
_ALL_FAMILIES = FAMILIES | OTHER_FAMILIES
REPORTED_SEEDS = range(40, 48)  # those from 100 are for tuning
_FAMILIES_IN_TUNING = (
    "erf",
    "dense at 30",
    "dense at 40",
)  # these seeds of theirs helped to fit TAP's crowding


def reported_seeds(family: str) -> range:
    """Return the seeds of one of the other families that played no part in tuning."""
    if family == "steep":  # its first eight teachers left the coverage in doubt
        return range(40, 56)
    return range(48, 56) if family in _FAMILIES_IN_TUNING else REPORTED_SEEDS


def problem_of(family: str, seed: int) -> Problem:
    """In the family `sparse`, even seeds lack the linear part."""
    problem = replace(_ALL_FAMILIES[family].problem, seed=seed)
    return replace(problem, remove_linear=seed % 2 == 0) if family == "sparse" else problem


def free_chains(family: str, seed: int) -> dict[str, Any]:
    """Return the `error` and its `se`, the mean `count` of features, and their `crossings`."""
    name, problem = f"{family}-{seed}", problem_of(family, seed)
    if name not in _stored():
        computed = _run(problem, _ALL_FAMILIES[family])
        content = {"format_version": _FORMAT_VERSION, "references": _stored() | {name: computed}}
        write_atomically(STORED, json.dumps(content, indent=1) + "\n")
    reference = _stored()[name]
    if reference["problem"] != problem.settings():
        raise SystemExit(f"The entry {name} of {STORED} is of another problem.")
    return reference


def _stored() -> dict[str, Any]:
    content = json.loads(STORED.read_text("utf-8"))
    require_version(STORED, content["format_version"], _FORMAT_VERSION)
    return content["references"]


def _run(problem: Problem, family: Family) -> dict[str, Any]:
    options: dict[str, Any] = _CHAINS | {
        "start": family.start,
        "budget": family.budget,
        "swaps": not problem.inner,
    }
    posterior = sample(problem, **options)
    held = posterior.to_arviz().sample_stats["matched_overlap"].values > FOUND_IN_DRAW
    return {
        "problem": problem.settings(),
        "options": options,
        "version": __version__,
        "error": posterior.error,
        "se": posterior.error_se,
        "half_gibbs_error": posterior.half_gibbs_error,
        "count": float(held.sum(axis=2).mean()),
        "crossings": int(np.diff(held, axis=1).sum()),
    }
