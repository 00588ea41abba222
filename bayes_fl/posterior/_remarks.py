"""What a run's numbers leave in doubt, and what would help one that has not converged."""

from collections.abc import Iterator

import numpy as np

from bayes_fl.mcmc import Diagnostics, Draws
from bayes_fl.posterior._observables import NOTABLE_RHAT, name_features
from bayes_fl.posterior._options import BOTH, Options
from bayes_fl.posterior._weighing import Weighing
from bayes_fl.tap import interval_90
from bayes_fl.verdict import Finding

_NOTABLE_SE = 0.08  # of an overlap, as when one chain of eight differs from the others
_FLOAT32_NOISE = 1e-5  # a tenth of the smallest noise variance at which float32 has been checked


def monte_carlo_interval(error: float, se: float) -> tuple[tuple[float, float], str]:
    note = "the Monte Carlo error alone: it leaves out any state, or set of learned features, that no chain visited"
    return interval_90(error, error, (se / error) ** 2) if error > 0 else (np.nan, np.nan), note


def error_interval(
    error: Diagnostics, draws: Draws, weighing: Weighing | None
) -> tuple[tuple[float, float], str]:
    """The 90% interval, and what it covers."""
    if weighing is None or not error.mean > 0:
        return monte_carlo_interval(error.mean, error.se)
    judge = "TAP" if weighing.needed(draws) else "the chains' own flips"
    return weighing.interval(draws, error.mean, error.se), "the Monte Carlo error" + _states_note(
        weighing, judge
    )


def two_sided_note(weighing: Weighing | None, is_apart: bool) -> str:
    """What the interval of the start `both` covers."""
    if is_apart:
        return "the teacher's side alone, with its scatter and its drift: it leaves out any state that it did not visit"
    note = "the scatter between chains, their drift, the gap between the two sides"
    return note + _states_note(weighing, "TAP") if weighing else note


def _states_note(weighing: Weighing, judge: str) -> str:
    doubtful = int(weighing.in_doubt.sum())
    if not doubtful:
        return "; TAP leaves no single feature in doubt"
    return f" and the states of {doubtful} {'features' if doubtful > 1 else 'feature'} in doubt, weighed by {judge}"


def remarks(
    options: Options,
    noise_var: float,
    overlaps: Diagnostics,
    weighing: Weighing | None,
    converged: bool,
) -> Iterator[Finding]:
    """`overlaps` has an entry for each feature."""
    if options.start == BOTH:
        yield from _uncertain_overlaps(np.asarray(overlaps.se))
    else:
        yield from _unmixed_overlaps(np.asarray(overlaps.rhat), weighing, converged)
    yield from (
        Finding("tap_caution", f"TAP: {caution}")
        for caution in (weighing.cautions if weighing else ())
    )
    if rounded := options.dtype == "float32" and noise_var < _FLOAT32_NOISE:
        yield Finding(
            "float32",
            f"float32 may not resolve a noise variance of {noise_var:g}: use dtype float64",
        )
    if converged or rounded:
        return
    if options.step_size is not None:
        yield Finding(
            "fixed_step",
            f"step_size was fixed at {options.step_size:g}: let the run tune it, before you raise the budget",
        )
    elif options.start == "random":
        yield Finding(
            "random_start",
            "chains from random starts often stay in different modes, however large the budget",
        )
    else:
        yield Finding("budget", f"the budget of {options.budget:,} gradients ran out: raise it")


def _uncertain_overlaps(ses: np.ndarray) -> Iterator[Finding]:
    """Short chains are not expected to mix. Those that hold different features give an overlap a large scatter."""
    if (uncertain := np.flatnonzero(ses > _NOTABLE_SE)).size:
        yield Finding(
            "state_in_doubt",
            f"only some chains hold {name_features(uncertain)}: error_interval accounts for that, and the overlaps "
            f"have standard errors of up to {ses.max():.2f}",
        )


def _unmixed_overlaps(
    rhats: np.ndarray, weighing: Weighing | None, converged: bool
) -> Iterator[Finding]:
    in_doubt = weighing.in_doubt if weighing else np.zeros(rhats.size, bool)
    if (flipping := np.flatnonzero(in_doubt & (rhats > NOTABLE_RHAT))).size:
        yield Finding(
            "state_in_doubt",
            f"the state of {name_features(flipping)} is in doubt (overlap R-hat up to {rhats[flipping].max():.2f}): "
            "error_interval accounts for that, and the overlaps do not",
        )
    if (unsettled := np.flatnonzero(~in_doubt & (rhats > NOTABLE_RHAT))).size and converged:
        yield Finding(
            "overlap_rhat",
            f"the overlap of {name_features(unsettled)} has an R-hat of up to {rhats[unsettled].max():.2f}: "
            "raise min_ess before you quote it",
        )
