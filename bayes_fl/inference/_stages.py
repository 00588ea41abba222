"""A run in stages of growing budget, which ends early once more draws would not change its verdict."""

from collections.abc import Callable

from bayes_fl.inference._agreement import agreement, predictions_converged, sampler_failed
from bayes_fl.inference._observables import modes, smallest_ess
from bayes_fl.inference._options import Options
from bayes_fl.mcmc import RunState
from bayes_fl.verdict import Verdict

# The driver retunes only in the first half of a budget, so each stage must be more than twice the one before.
_SHARES = (1 / 27, 1 / 9, 1 / 3)
_MIN_STAGE = 8000  # gradients
_HOPELESS = 2.0  # the predictions' variance between steady chains, over that within one

# Continues the chains from a state, or begins them, until they have spent a budget.
Stage = Callable[[int, RunState | None], tuple[RunState, Verdict]]


def run_in_stages(
    stage: Stage, watched: tuple[str, ...], options: Options
) -> tuple[RunState, Verdict]:
    """Return the state and the verdict of the last stage that is worth running."""
    whole = options.budget or 1
    shorter = [int(share * whole) for share in _SHARES if share * whole >= _MIN_STAGE]
    earlier = None
    for budget in shorter if options.stops_early else ():
        earlier, verdict = stage(budget, earlier)
        if verdict.converged or _is_final(earlier, verdict, watched, options):
            return earlier, verdict
    return stage(whole, earlier)


def _is_final(
    state: RunState, verdict: Verdict, watched: tuple[str, ...], options: Options
) -> bool:
    draws = state.trace.arrays
    if sampler_failed(draws, verdict):  # a smaller step may yet mend it
        return False
    is_stuck = any(modes(draws, watched))
    if predictions_converged(draws, verdict):
        reachable = smallest_ess(draws, watched) * (options.budget or 1) / state.gradients
        return is_stuck or reachable < options.min_ess
    scatter = agreement(draws["prediction"])
    return is_stuck and scatter.between > _HOPELESS * scatter.within
