"""Whether a run's numbers can be quoted, and if not, why."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.posterior._diagnostics import MIN_DRAWS, Diagnostics, diagnose_errors, trend
from bayes_fl.posterior._options import Options
from bayes_fl.posterior._springs import HELD
from bayes_fl.posterior._tuning import MAX_ENERGY_VARIANCE, energy_variance

ERRORS = ("error", "half_gibbs_error")
_COLLAPSED_STEP = 1e-4  # of the unit scale that whitening gives
_SIGNIFICANT = 4.0  # standard errors; high, because a run is judged again after every round
_MIN_ESS_PER_CHAIN = 20.0  # with fewer, the standard error is itself too uncertain


class Verdict(NamedTuple):
    """`reasons` lists every check that failed."""

    converged: bool
    reasons: tuple[str, ...]


def judge(draws: dict[str, np.ndarray], options: Options, d: int, units: int) -> Verdict:
    """Check the kept (chain, draw, ...) arrays of a run whose chains move `units` rows of length d."""
    count = draws["error"].shape[1]
    reasons = [*_sampler_faults(draws, d * units)]
    if count < MIN_DRAWS:
        reasons.append(f"too short: {count} draws a chain after warm-up")
    else:
        errors = diagnose_errors(draws)
        reasons += [
            *_imprecision(errors, options),
            *_drift(draws, options.rtol),
            *_decay(draws["matched_overlap"], options),
            *_disagreement(errors, draws["matched_overlap"], d),
        ]
    return Verdict(not reasons, tuple(reasons))


def _sampler_faults(draws: dict[str, np.ndarray], dimension: int) -> Iterator[str]:
    if divergences := int(draws["diverging"].sum()):
        yield f"divergences: {divergences} after warm-up"
    if (step := draws["step_size"].min()) < _COLLAPSED_STEP:
        yield f"collapsed step size: {step:.2g}; at small noise, try float64"
    if "energy_error" in draws:
        variance = energy_variance(draws["energy_error"], dimension)
        if not variance <= 2 * MAX_ENERGY_VARIANCE:
            yield f"energy error: its variance is {variance:.2g} a dimension, so MCLMC may be biased"


def _imprecision(errors: dict[str, Diagnostics], options: Options) -> Iterator[str]:
    """`error` is one series for all chains, so it is the Gibbs error's R-hat that compares the chains."""
    needed = max(options.min_ess, _MIN_ESS_PER_CHAIN * options.chains)
    for name, found in errors.items():
        if not np.isfinite(found).all():
            yield f"frozen chain: {name} does not move, so it has no R-hat"
            continue
        if found.rhat >= options.max_rhat:
            yield f"R-hat of {name} is {found.rhat:.3f}, not under {options.max_rhat:g}"
        if name == "error" and found.ess < needed:
            yield f"ESS of {name} is {found.ess:.1f}, under {needed:g}"
        if found.se > options.rtol * abs(found.mean):
            yield f"standard error of {name} is {found.se / abs(found.mean):.2%}, over {options.rtol:.2%}"


def _drift(draws: dict[str, np.ndarray], rtol: float) -> Iterator[str]:
    for name in ERRORS:
        change, se = trend(draws[name])
        size = abs(draws[name].mean())
        if abs(change) > _SIGNIFICANT * se and abs(change) > rtol * size:
            yield f"drift: {name} changed by {change / size:+.1%} over the kept draws"


def _decay(matched: np.ndarray, options: Options) -> Iterator[str]:
    """A slow loss or gain of features can hide in the error's noise, so watch their summed overlap too."""
    change, se = trend(matched.sum(axis=2, dtype=float))
    if abs(change) > _SIGNIFICANT * se and abs(change) > 0.5:
        what = "leaving the teacher" if change < 0 else "being found"
        yield f"features still {what}: their summed overlap changed by {change:+.1f} over the kept draws"


def _disagreement(errors: dict[str, Diagnostics], matched: np.ndarray, d: int) -> Iterator[str]:
    """The estimators agree on average over teachers; on one, to about 1/sqrt(2 k_c d) of their size."""
    error, half_gibbs = (errors[name] for name in ERRORS)
    learned = max(1, int(np.sum(matched.mean(axis=(0, 1)) > HELD)))
    instance = half_gibbs.mean * (1 / np.sqrt(2 * learned * d) + 1 / d)
    if abs(error.mean - half_gibbs.mean) > _SIGNIFICANT * np.linalg.norm([instance, error.se, half_gibbs.se]):
        yield (
            f"estimators disagree: error is {error.mean:.4g} and half_gibbs_error is {half_gibbs.mean:.4g}, "
            "further apart than one instance explains"
        )
