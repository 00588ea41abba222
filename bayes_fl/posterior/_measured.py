"""What a run has measured, in one form for long chains and for short chains from two sides."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.mcmc import Diagnostics, Draws, Observables, RunState, Stage, diagnose, rank_rhat
from bayes_fl.posterior._observables import ERRORS
from bayes_fl.posterior._options import Options, teachers_chains
from bayes_fl.posterior._remarks import error_interval, two_sided_note
from bayes_fl.posterior._two_sided_estimate import estimate, lag_shifts
from bayes_fl.posterior._two_sided_verdict import Trust
from bayes_fl.posterior._weighing import Weighing, error_series
from bayes_fl.verdict import Verdict

_WORKING = ("spread", "products", "pairs", "test_variance")  # series that only the estimate needs
# The series that ArviZ finds in the group `posterior`, and summarises.
PER_CHAIN = (
    "half_gibbs_error",
    "unweighed_half_gibbs_error",
    "overlap",
    "matched_overlap",
    "layer_overlap",
    "weights",
)
_OVERLAPS = {
    "overlaps": "overlap",
    "matched_overlaps": "matched_overlap",
}  # the series of each attribute


class Measured(NamedTuple):
    draws: Draws  # those that count, with both errors weighed
    reservoir: np.ndarray
    series: dict[
        str, Diagnostics
    ]  # of both errors, and of both kinds of overlap with an entry for each feature
    interval: tuple[float, float]
    interval_note: str
    bounds: tuple[float, float] | None
    verdict: Verdict
    mixed: bool
    diagnostics: dict[str, Any]


def measure_long_chains(
    state: RunState,
    observables: Observables,
    options: Options,
    weighing: Weighing | None,
    verdict: Verdict,
) -> Measured:
    kept = state.trace.arrays
    draws = _shown(observables.derive(kept))
    series = _diagnosed(draws, observables.worth(kept))
    interval, note = error_interval(series["error"], kept, weighing)
    reservoir = state.reservoir.arrays["weights"]
    unmixed = list(_large_rhats(draws, options.max_rhat))
    return Measured(
        draws=draws,
        reservoir=reservoir,
        series=series,
        interval=interval,
        interval_note=note,
        bounds=None,
        verdict=verdict,
        mixed=verdict.converged and not unmixed,
        diagnostics={"not_mixed": [*verdict.reasons, *unmixed]},
    )


def measure_sides(stage: Stage, state: RunState, trust: Trust, verdict: Verdict) -> Measured:
    """Every standard error is the scatter between chains. Blind chains that stay apart count for the bounds alone."""
    found = estimate(stage, trust.weighing, trust.is_blind)
    chains = trust.options.chains
    counted = {name: values[: found.chains] for name, values in stage.later.items()}
    counted["error"] = error_series(counted["pairs"][..., : found.chains])
    draws = _shown(trust.observables.derive(counted))

    if found.lag:
        lagging = lag_shifts(found.lag, chains)
        draws["error"] = draws["error"] + error_series(lagging[:, None])
        draws["half_gibbs_error"] = draws["half_gibbs_error"] + np.diag(lagging)[:, None] / 2

    series = _diagnosed(draws, np.inf)
    series["error"] = series["error"]._replace(mean=found.error, se=found.se)
    for name, source in (_OVERLAPS | {"half_gibbs_error": "half_gibbs_error"}).items():
        means = draws[source].mean(axis=1, dtype=float)
        series[name] = series[name]._replace(se=means.std(axis=0, ddof=1) / np.sqrt(found.chains))

    first = teachers_chains(chains)
    origins = ["teacher"] * first + ["blind" if trust.is_blind else "tap"] * (chains - first)
    unmixed = [*trust.mixing(stage).reasons, *_large_rhats(draws, trust.options.max_rhat)]
    diagnostics = {
        "origins": origins[: found.chains],
        "sides": {
            name: {"error": side.mean, "error_se": side.se}
            for name, side in zip(("teacher", origins[-1]), found.sides, strict=True)
        },
        "lag": found.lag,
        "drift": found.drift.mean,
        "chain_length": state.draws,
        "not_mixed": unmixed,
    }
    is_later = state.reservoir.numbers >= min(state.draws // 2, state.reservoir.numbers[-1])
    return Measured(
        draws=draws,
        reservoir=state.reservoir.arrays["weights"][: found.chains, is_later],
        series=series,
        interval=found.interval,
        interval_note=two_sided_note(trust.weighing, is_apart=found.chains < chains),
        bounds=found.bounds,
        verdict=verdict,
        mixed=verdict.converged and not unmixed,
        diagnostics=diagnostics,
    )


def _large_rhats(draws: Draws, limit: float) -> Iterator[str]:
    """Yield a sentence for each variable that ArviZ would show with an R-hat of `limit` or more."""
    for name in filter(draws.__contains__, PER_CHAIN):
        entries = np.moveaxis(draws[name].reshape(*draws[name].shape[:2], -1), -1, 0)
        rhats = (rank_rhat(entry) for entry in entries)
        if large := next((rhat for rhat in rhats if rhat >= limit), None):
            yield f"ArviZ shows an R-hat of {large:.3f} for {name}, not under {limit:g}"


def _shown(draws: Draws) -> Draws:
    return {name: values for name, values in draws.items() if name not in _WORKING}


def _diagnosed(draws: Draws, worth: float) -> dict[str, Diagnostics]:
    series = {name: diagnose(draws[name], worth) for name in ERRORS}
    for name, source in _OVERLAPS.items():
        by_feature = [diagnose(overlap) for overlap in np.moveaxis(draws[source], -1, 0)]
        series[name] = Diagnostics(*np.transpose(by_feature))
    return series
