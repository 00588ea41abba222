"""A run in stages of growing budget, which ends early once more draws would not change its verdict."""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bayes_fl.inference._agreement import agreement, predictions_converged, sampler_failed
from bayes_fl.inference._observables import modes, smallest_ess
from bayes_fl.inference._options import Options
from bayes_fl.mcmc import Checkpoint, RunState
from bayes_fl.verdict import Verdict

# The driver retunes only in the first half of a budget, so each stage must be more than twice the one before.
_SHARES = (1 / 27, 1 / 9, 1 / 3)
_MIN_STAGE = 8000  # gradients
_HOPELESS = 2.0  # the predictions' variance between steady chains, over that within one

Stage = Callable[[int, np.random.Generator, Checkpoint], tuple[RunState, Verdict]]  # runs until this budget


def run_in_stages(
    stage: Stage, watched: tuple[str, ...], options: Options, rng: np.random.Generator, checkpoint: Checkpoint | None
) -> tuple[RunState, Verdict]:
    """Each stage continues the chains of the one before, as a run does from its checkpoint."""
    whole = options.budget or 1
    budgets = [int(share * whole) for share in _SHARES if share * whole >= _MIN_STAGE]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        checkpoint = checkpoint or Checkpoint(Path(folder, "stages.npz"), {})
        for budget in (*budgets, whole):
            state, verdict = stage(budget, copy.deepcopy(rng), checkpoint)
            if verdict.converged or _is_final(state, verdict, watched, options):
                break
    return state, verdict


def _is_final(state: RunState, verdict: Verdict, watched: tuple[str, ...], options: Options) -> bool:
    draws = state.trace.arrays
    if sampler_failed(draws, verdict):  # a smaller step may yet mend it
        return False
    is_stuck = any(modes(draws, watched))
    if predictions_converged(draws, verdict):
        reachable = smallest_ess(draws, watched) * (options.budget or 1) / state.gradients
        return is_stuck or reachable < options.min_ess
    scatter = agreement(draws["prediction"])
    return is_stuck and scatter.between > _HOPELESS * scatter.within
