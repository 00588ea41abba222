"""Computing an instance's reference, by chains that suit its task."""

import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayes_fl import Posterior, __version__
from bayes_fl.posterior import beside_blind, resolve_options, sample_instance
from bayes_fl.teacher import CLASS_SCORES, FOUND_IN_DRAW, has_white_inputs, stream
from bayes_fl.utils import plain
from evaluation.suite._fingerprints import fingerprint
from evaluation.suite._instances import WIDEST, TaskInstance
from evaluation.suite._tasks import task_named

_MOST_DOUBLINGS = 3


class Design(NamedTuple):
    method: str
    conditional_on: str
    options: dict[str, Any]
    is_blind: bool = False  # whether the second side is blind though TAP applies


# The tolerance is never met, so a run spends its whole budget.
_MCLMC: dict[str, Any] = {"sampler": "mclmc", "rtol": 1e-9, "max_draws": 200}
_TEACHERS_PHASE = "the phase that holds the teacher's features"
_APART = f"{_TEACHERS_PHASE}; only error_bounds holds without that"
_CONFIRMED = (
    "the states that the chains reached, which methods that never saw the teacher also find"
)
_DESIGNS = {
    "free": Design(
        "long MCLMC chains that gain and lose features freely, and owe nothing to TAP",
        "the states that the chains reached from the teacher's features",
        _MCLMC | {"swaps": True, "start": "teacher", "chains": 6},
    ),
    "meeting": Design(
        "MCLMC chains from the teacher, and chains that never saw it, with no use of TAP",
        "the states that the chains reached from their two sides",
        _MCLMC | {"start": "both"},
        is_blind=True,
    ),
    "apart": Design(
        "MCLMC chains from the teacher, beside chains that never saw it and stay apart, "
        "with no use of TAP",
        _APART,
        _MCLMC | {"swaps": True, "start": "both"},
        is_blind=True,
    ),
    "weighed": Design(
        "MCLMC chains from the teacher and from TAP's states, "
        "since at this size no chain crosses between states",
        "the states that the chains reached from their two sides, and TAP's weights for them",
        _MCLMC | {"swaps": True, "start": "both"},
    ),
    "deep": Design(
        "long MCLMC chains from the teacher, with no swaps and no use of TAP",
        _TEACHERS_PHASE,
        _MCLMC | {"swaps": False, "start": "teacher", "chains": 6},
    ),
}


def compute_reference(instance: TaskInstance, effort: float = 1.0) -> dict[str, Any]:
    """Return the instance's reference. The chains get `effort` times the task's gradients."""
    optimum = task_named(instance.task).optimum
    design = _DESIGNS[optimum["design"]]
    data = instance.draw_unchecked()
    origin = {
        "method": design.method,
        "conditional_on": design.conditional_on,
        "options": design.options,
        "versions": {"bayes-fl": __version__}
        | {name: version(name) for name in ("numpy", "jax", "blackjax")},
        "constant_error": data.targets.var(axis=0).mean(),
        "fingerprints": {part: fingerprint(values) for part, values in data._asdict().items()},
    }
    reference = origin | measure_optimum(instance, instance.problem.seed, effort, WIDEST)
    if optimum.get("confirmed"):
        reference["conditional_on"] = _CONFIRMED
    return plain(reference)


def measure_optimum(
    instance: TaskInstance, chain_seed: int, effort: float, widest: float
) -> dict[str, Any]:
    """Return what chains with this seed find, once their relative half-width is `widest`."""
    posterior = _sample(instance, chain_seed, effort, widest)
    names = ("error", "error_interval", "error_bounds", "half_gibbs_error", "gradients")
    scores = CLASS_SCORES if posterior.log_loss else ()
    measured = {name: getattr(posterior, name) for name in (*names, *scores)}
    if "hard_phase" in posterior.warning_codes:
        measured["conditional_on"] = _APART
    if not instance.problem.is_perceptron:
        return measured
    overlaps = posterior.to_arviz().sample_stats["matched_overlap"].values
    held = overlaps > FOUND_IN_DRAW
    return measured | {
        "features": held.sum(axis=2).mean(),
        "crossings": np.diff(held, axis=1).sum(),
        "overlaps": overlaps.mean(axis=(0, 1), dtype=float).round(3),
    }


def _sample(instance: TaskInstance, chain_seed: int, effort: float, widest: float) -> Posterior:
    """Return the posterior. The budget doubles until the relative half-width is `widest`."""
    optimum = task_named(instance.task).optimum
    design = _DESIGNS[optimum["design"]]
    budget = round(effort * optimum["gradients"])
    data = instance.problem.draw()
    problem = replace(instance.problem, seed=chain_seed)
    options = resolve_options(problem, design.options | {"budget": budget})
    start = None
    if design.is_blind:
        rng = stream(chain_seed, "method")
        start = beside_blind(problem.model, data, options, has_white_inputs(problem), rng)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "chains.npz")
        for doublings in range(_MOST_DOUBLINGS + 1):
            longer = replace(options, budget=budget * 2**doublings)
            posterior = sample_instance(problem, data, longer, checkpoint=checkpoint, start=start)
            if np.ptp(posterior.error_interval) / 2 <= widest * posterior.error:
                break
    return posterior
