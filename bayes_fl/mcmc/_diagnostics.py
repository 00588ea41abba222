"""How precise the draws of a run are, and whether its numbers can be quoted.

A *series* has the shape (chain, draw). Every ESS and R-hat is ArviZ's. Many short chains need no
autocorrelation: their standard error is the `scatter` between them.

References:
    Vehtari, Gelman, Simpson, Carpenter and Buerkner, "Rank-normalization, folding, and
    localization", arXiv:1903.08008.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from bayes_fl.mcmc._kernels import MAX_TREE_DEPTH
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._tuning import SMOOTH, StepLimits, energy_variance
from bayes_fl.verdict import Finding, Verdict

MIN_DRAWS = 8
SIGNIFICANT = 4.0  # standard errors; high, because a run is judged again after every round
_COLLAPSED_STEP = 1e-4  # of the unit scale that whitening gives
# A short series overestimates its ESS, and a run stops just when that estimate is high. On
# autoregressions stopped by the same rule, the mean's variance was 1 + 30 / ESS times too large.
_SHORT_RUN = 30.0

# Arrays of shape (chain, draw, ...). A value that belongs to all chains at once has one chain.
Draws = dict[str, np.ndarray]


class Diagnostics(NamedTuple):
    """Of one series. All but the mean are NaN if it is too short or does not move."""

    mean: float
    se: float
    ess: float  # of the bulk
    rhat: float
    ess_tail: float


def diagnose(series: np.ndarray, worth: float = np.inf) -> Diagnostics:
    """Return the mean with its standard error, and the rank-normalised ESS and R-hat.

    For the standard error, a chain is taken to be `worth` this many independent draws at most.
    """
    series = np.asarray(series, dtype=float)
    mean = float(series.mean())
    if not _moves(series):
        return Diagnostics(mean, np.nan, np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):
        bulk = array_stats.ess(series)
        tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    least_se = np.sqrt(series.var(axis=1, ddof=1).mean() / (worth * len(series)))
    se = max(standard_error(series), float(least_se))
    return Diagnostics(mean, se, float(bulk), rank_rhat(series), float(tail))


def pooled_worth(parts: np.ndarray) -> float:
    """Return how many independent draws a chain is worth for a sum of independent `parts`.

    They have the shape (chain, draw, part). A short series cannot show a mode that is slower than
    itself, but the means of two chains differ by it. One such difference is too noisy to use, and
    those of many parts are not.
    """
    between = parts.mean(axis=1).var(axis=0, ddof=1).sum()
    within = parts.var(axis=1).mean(axis=0).sum()
    return float(within / between) if between > 0 and within > 0 else np.inf


def rank_rhat(series: np.ndarray) -> float:
    """Return the R-hat. ArviZ has none for one chain, so its two halves then stand for two."""
    if len(series) == 1:
        half = series.shape[1] // 2
        series = np.vstack([series[:, :half], series[:, -half:]])
    with np.errstate(all="ignore"):
        return float(array_stats.rhat(series))


def standard_error(series: np.ndarray) -> float:
    """Return the standard error of the series' mean, or NaN if it cannot be told."""
    ess = _mean_ess(series)
    if not np.isfinite(ess):
        return np.nan
    return float(np.sqrt(series.var(ddof=1) / ess * (1 + _SHORT_RUN / ess)))


def _moves(series: np.ndarray) -> bool:
    return series.shape[1] >= MIN_DRAWS and bool(np.all(np.ptp(series, axis=1) > 0))


def _mean_ess(series: np.ndarray) -> float:
    """Return the ESS of the mean, but at most the draws: we do not count on anticorrelation."""
    if not _moves(series):
        return np.nan
    return min(float(array_stats.ess(series, method="mean")), series.size)


def trend(series: np.ndarray) -> tuple[float, float]:
    """Return the change of a fitted line from the first draw to the last, and its standard error.

    The error comes from the residuals, since the ESS of a series that drifts would hide the drift.
    """
    if series.shape[1] < MIN_DRAWS:
        return 0.0, np.nan
    time = np.linspace(-0.5, 0.5, series.shape[1])
    centred = series - series.mean(axis=1, keepdims=True)
    change = float(centred.mean(axis=0) @ time / (time @ time))
    residuals = centred - change * time
    return change, float(residuals.std() / time.std() / np.sqrt(_mean_ess(residuals)))


class Scatter(NamedTuple):
    """A mean over independent chains."""

    mean: float
    se: float
    degrees: int  # of freedom of the standard error


def scatter(*groups: np.ndarray) -> Scatter:
    """Return the mean of one value for each chain. A gap between groups is not in its error."""
    values = np.concatenate(groups)
    degrees = values.size - len(groups)
    squares = sum(np.sum((group - group.mean()) ** 2) for group in groups)
    return Scatter(float(values.mean()), float(np.sqrt(squares / degrees / values.size)), degrees)


def pseudo_values(products: np.ndarray) -> np.ndarray:
    """Return the jackknife's value for each chain, from a symmetric (chain, chain) matrix.

    Their mean is that over pairs of different chains, and they scatter as independent values would.
    """
    chains = len(products)
    with_others = products.sum(axis=1) - np.diag(products)
    pair_mean = with_others.mean() / (chains - 1)
    return pair_mean + 2 * (with_others - with_others.mean()) / (chains - 2)


class Observables(NamedTuple):
    """What a run keeps of its draws, and judges them by.

    Attributes:
        observe: Makes the draws from records of shape (chain, draw, ...).
        watched: The series that must converge. The first is the run's result.
        faults: Further checks.
        stretch: How much wider the target is than its curvature says.
        derive: Gives the series that are judged, if each of them needs all the draws.
        worth: The argument of `diagnose` of that name.
        limits: The coarsest steps of MCLMC that do not bias them.
    """

    observe: Callable[[np.ndarray], Draws]
    watched: tuple[str, ...]
    faults: Callable[[Draws], Iterable[Finding]] = lambda draws: ()
    stretch: Callable[[Draws], float] = lambda draws: 1.0
    derive: Callable[[Draws], Draws] = lambda draws: draws
    worth: Callable[[Draws], float] = lambda draws: np.inf
    limits: StepLimits = SMOOTH


def judge(draws: Draws, observables: Observables, options: ChainOptions, dimension: int) -> Verdict:
    """Return the verdict on long chains whose positions have `dimension` coordinates."""
    return Verdict.of(failed_checks(draws, observables, options, dimension), saturation(draws))


def failed_checks(
    draws: Draws, observables: Observables, options: ChainOptions, dimension: int
) -> Iterator[Finding]:
    """Yield the failures, the cheap ones first, since a run that goes on needs only one."""
    yield from sampler_faults(draws, dimension, observables.limits)
    count = draws["diverging"].shape[1]
    if count < MIN_DRAWS:
        yield Finding("too_short", f"too short: {count} draws a chain after warm-up")
        return
    draws = observables.derive(draws)
    worth = observables.worth(draws)
    for name in observables.watched:
        yield from _imprecision(name, diagnose(draws[name], worth), options)
    for name in observables.watched if options.rtol else ():
        yield from _drift(name, draws[name], options.rtol or 0)
    yield from observables.faults(draws)


def saturation(draws: Draws) -> Iterator[Finding]:
    """Yield a doubt if NUTS's trajectories were cut short."""
    share = np.mean(draws.get("reached_max_treedepth", False))
    if share:
        yield Finding(
            "tree_depth",
            f"NUTS reached its largest tree depth of {MAX_TREE_DEPTH} in {share:.1%} of the draws, "
            "which slows it but does not bias it",
        )


def sampler_faults(draws: Draws, dimension: int, limits: StepLimits) -> Iterator[Finding]:
    """Yield the failures that the sampler's own statistics show."""
    divergences = int(draws["diverging"].sum())
    if divergences:
        yield Finding("divergences", f"divergences: {divergences} after warm-up")
    step = draws["step_size"].min()
    if step < _COLLAPSED_STEP:
        sentence = f"collapsed step size: {step:.2g}; at small noise, try float64"
        yield Finding("step_collapsed", sentence)
    variance = energy_variance(draws.get("energy_error", np.zeros(1)), dimension)
    if not variance <= 4 * limits.energy_variance:
        yield Finding(
            "energy_error",
            f"energy error: its variance is {variance:.2g} a dimension, so MCLMC may be biased",
        )


def _imprecision(name: str, found: Diagnostics, options: ChainOptions) -> Iterator[Finding]:
    if not np.isfinite(found).all():
        yield Finding("frozen", f"frozen chain: {name} does not move, so it has no R-hat")
        return
    if found.rhat >= options.max_rhat:
        sentence = f"R-hat of {name} is {found.rhat:.3f}, not under {options.max_rhat:g}"
        yield Finding("rhat", sentence)
    for kind, ess in (("bulk", found.ess), ("tail", found.ess_tail)):
        if ess < options.min_ess:
            yield Finding("ess", f"{kind} ESS of {name} is {ess:.1f}, under {options.min_ess:g}")
    if options.rtol and found.se > options.rtol * abs(found.mean):
        relative = found.se / abs(found.mean)
        sentence = f"standard error of {name} is {relative:.2%}, over {options.rtol:.2%}"
        yield Finding("standard_error", sentence)


def _drift(name: str, series: np.ndarray, rtol: float) -> Iterator[Finding]:
    change, se = trend(series)
    size = abs(series.mean())
    if abs(change) > SIGNIFICANT * se and abs(change) > rtol * size:
        yield Finding("drift", f"drift: {name} changed by {change / size:+.1%} over the kept draws")
