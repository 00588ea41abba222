"""Whether a run's numbers can be quoted, and if not, why."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.mcmc._diagnostics import MIN_DRAWS, diagnose, trend
from bayes_fl.mcmc._kernels import MAX_TREE_DEPTH
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._tuning import MAX_ENERGY_VARIANCE, energy_variance
from bayes_fl.verdict import Finding, Verdict

_COLLAPSED_STEP = 1e-4  # of the unit scale that whitening gives
SIGNIFICANT = 4.0  # standard errors; high, because a run is judged again after every round


Draws = dict[
    str, np.ndarray
]  # of shape (chain, draw, ...); with one chain if a value belongs to all at once


class Observables(NamedTuple):
    """What a run keeps of its draws, and judges them by."""

    observe: Callable[[np.ndarray], Draws]  # from records of shape (chain, draw, ...)
    watched: tuple[str, ...]  # the series that must converge; the first is the run's result
    faults: Callable[[Draws], Iterable[Finding]] = lambda draws: ()  # further checks
    stretch: Callable[[Draws], float] = lambda draws: (
        1.0
    )  # how much wider the target is than its curvature says
    derive: Callable[[Draws], Draws] = lambda draws: (
        draws
    )  # the series that are judged, if each needs all the draws
    worth: Callable[[Draws], float] = lambda draws: np.inf  # as `diagnose` takes it


def judge(draws: Draws, observables: Observables, options: ChainOptions, dimension: int) -> Verdict:
    """Check the kept draws of a run whose positions have `dimension` coordinates."""
    failures = tuple(failed_checks(draws, observables, options, dimension))
    return Verdict.of(failures, tuple(saturation(draws)))


def failed_checks(
    draws: Draws, observables: Observables, options: ChainOptions, dimension: int
) -> Iterator[Finding]:
    """The cheap checks come first, since a run that goes on needs only one failure."""
    yield from sampler_faults(draws, dimension)
    if (count := draws["diverging"].shape[1]) < MIN_DRAWS:
        yield Finding("too_short", f"too short: {count} draws a chain after warm-up")
        return
    draws = observables.derive(draws)
    watched = {name: draws[name] for name in observables.watched}
    yield from _imprecision(watched, options, observables.worth(draws))
    if options.rtol:
        yield from _drift(watched, options.rtol)
    yield from observables.faults(draws)


def saturation(draws: Draws) -> Iterator[Finding]:
    if share := np.mean(draws.get("reached_max_treedepth", False)):
        yield Finding(
            "tree_depth",
            f"NUTS reached its largest tree depth of {MAX_TREE_DEPTH} in {share:.1%} of the draws, which slows it "
            "but does not bias it",
        )


def sampler_faults(draws: Draws, dimension: int) -> Iterator[Finding]:
    if divergences := int(draws["diverging"].sum()):
        yield Finding("divergences", f"divergences: {divergences} after warm-up")
    if (step := draws["step_size"].min()) < _COLLAPSED_STEP:
        yield Finding(
            "step_collapsed", f"collapsed step size: {step:.2g}; at small noise, try float64"
        )
    if "energy_error" in draws:
        variance = energy_variance(draws["energy_error"], dimension)
        if not variance <= 2 * MAX_ENERGY_VARIANCE:
            yield Finding(
                "energy_error",
                f"energy error: its variance is {variance:.2g} a dimension, so MCLMC may be biased",
            )


def _imprecision(watched: Draws, options: ChainOptions, worth: float) -> Iterator[Finding]:
    for name, series in watched.items():
        found = diagnose(series, worth)
        if not np.isfinite(found).all():
            yield Finding("frozen", f"frozen chain: {name} does not move, so it has no R-hat")
            continue
        if found.rhat >= options.max_rhat:
            yield Finding(
                "rhat", f"R-hat of {name} is {found.rhat:.3f}, not under {options.max_rhat:g}"
            )
        for kind, ess in (("bulk", found.ess), ("tail", found.ess_tail)):
            if ess < options.min_ess:
                yield Finding(
                    "ess", f"{kind} ESS of {name} is {ess:.1f}, under {options.min_ess:g}"
                )
        if options.rtol and found.se > options.rtol * abs(found.mean):
            yield Finding(
                "standard_error",
                f"standard error of {name} is {found.se / abs(found.mean):.2%}, over {options.rtol:.2%}",
            )


def _drift(watched: Draws, rtol: float) -> Iterator[Finding]:
    for name, series in watched.items():
        (change, se), size = trend(series), abs(series.mean())
        if abs(change) > SIGNIFICANT * se and abs(change) > rtol * size:
            yield Finding(
                "drift", f"drift: {name} changed by {change / size:+.1%} over the kept draws"
            )
