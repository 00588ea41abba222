"""Whether a run's numbers can be quoted, and if not, why."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.mcmc._diagnostics import MIN_DRAWS, diagnose, trend
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._tuning import MAX_ENERGY_VARIANCE, energy_variance

_COLLAPSED_STEP = 1e-4  # of the unit scale that whitening gives
SIGNIFICANT = 4.0  # standard errors; high, because a run is judged again after every round


Draws = dict[str, np.ndarray]  # of shape (chain, draw, ...); with one chain if a value belongs to all at once


class Verdict(NamedTuple):
    """`reasons` lists every check that failed."""

    converged: bool
    reasons: tuple[str, ...]


class Observables(NamedTuple):
    """What a run keeps of its draws, and judges them by."""

    observe: Callable[[np.ndarray], Draws]  # from records of shape (chain, draw, ...)
    watched: tuple[str, ...]  # the series that must converge; the first is the run's result
    faults: Callable[[Draws], Iterable[str]] = lambda draws: ()  # further checks
    stretch: Callable[[Draws], float] = lambda draws: 1.0  # how much wider the target is than its curvature says


def judge(draws: Draws, observables: Observables, options: ChainOptions, dimension: int) -> Verdict:
    """Check the kept draws of a run whose positions have `dimension` coordinates."""
    count, reasons = draws["diverging"].shape[1], [*_sampler_faults(draws, dimension)]
    if count < MIN_DRAWS:
        reasons.append(f"too short: {count} draws a chain after warm-up")
    else:
        watched = {name: draws[name] for name in observables.watched}
        reasons += [*_imprecision(watched, options), *_drift(watched, options.rtol), *observables.faults(draws)]
    return Verdict(not reasons, tuple(reasons))


def _sampler_faults(draws: Draws, dimension: int) -> Iterator[str]:
    if divergences := int(draws["diverging"].sum()):
        yield f"divergences: {divergences} after warm-up"
    if (step := draws["step_size"].min()) < _COLLAPSED_STEP:
        yield f"collapsed step size: {step:.2g}; at small noise, try float64"
    if "energy_error" in draws:
        variance = energy_variance(draws["energy_error"], dimension)
        if not variance <= 2 * MAX_ENERGY_VARIANCE:
            yield f"energy error: its variance is {variance:.2g} a dimension, so MCLMC may be biased"


def _imprecision(watched: Draws, options: ChainOptions) -> Iterator[str]:
    for rank, (name, series) in enumerate(watched.items()):
        found = diagnose(series)
        if not np.isfinite(found).all():
            yield f"frozen chain: {name} does not move, so it has no R-hat"
            continue
        if found.rhat >= options.max_rhat:
            yield f"R-hat of {name} is {found.rhat:.3f}, not under {options.max_rhat:g}"
        if rank == 0 and found.ess < options.min_ess:
            yield f"ESS of {name} is {found.ess:.1f}, under {options.min_ess:g}"
        if found.se > options.rtol * abs(found.mean):
            yield f"standard error of {name} is {found.se / abs(found.mean):.2%}, over {options.rtol:.2%}"


def _drift(watched: Draws, rtol: float) -> Iterator[str]:
    for name, series in watched.items():
        (change, se), size = trend(series), abs(series.mean())
        if abs(change) > SIGNIFICANT * se and abs(change) > rtol * size:
            yield f"drift: {name} changed by {change / size:+.1%} over the kept draws"
