"""Whether independent chains predict alike, even if they sit in different modes of the parameters.

The scatter between the chains' means holds whatever is too slow for one chain to show, so no autocorrelation has to
be estimated. It is measured against the posterior's own variance, which is the error that an exact sampler has too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.mcmc import Draws
from bayes_fl.verdict import Finding, Verdict

_MIN_DRAWS = 32  # of each chain
_MAX_ADDED = 0.1  # of the posterior variance, by the Monte Carlo error; four chains then have an R-hat of about 1.2
_CHAINS_COUNTED = 4  # further chains lower the standard error, but no number of them gives modes their true weights
_MAX_FIT_SCATTER = 2.0  # of the chains' mean log likelihoods, in standard deviations within a chain
_MAX_DIVERGING = 0.005  # of the draws: a long run on real data meets a few, which move no mean
_SAMPLER_FAULTS = ("step_collapsed", "energy_error", "too_short", "frozen")


class Agreement(NamedTuple):
    """Variances of a prediction, averaged over the probes."""

    within: float  # over the draws of one chain
    between: float  # of the chains' means
    drift: float  # half the squared change from the first half of all draws to the second, which chains may share
    chains: int

    @property
    def standard_error(self) -> float:
        """Of the mean over all chains."""
        return float(np.sqrt(self.between / self.chains))

    @property
    def added_error(self) -> float:
        """The squared Monte Carlo error, as a share of the posterior variance."""
        squared = max(self.between / min(self.chains, _CHAINS_COUNTED), self.drift / 2)
        return squared / self.within if self.within > 0 else np.inf


def agreement(series: np.ndarray) -> Agreement:
    """For a series of shape (chain, draw, ...)."""
    chains, half = len(series), series.shape[1] // 2
    between = series.mean(axis=1).var(axis=0, ddof=1)
    change = series[:, half:].mean(axis=(0, 1)) - series[:, : max(half, 1)].mean(axis=(0, 1))
    return Agreement(
        float(series.var(axis=1).mean()),
        float(between.mean()),
        float(np.mean(change**2) / 2),
        chains,
    )


def sampler_failed(draws: Draws, verdict: Verdict) -> bool:
    diverges = draws["diverging"].mean() > _MAX_DIVERGING
    return diverges or any(failure.code in _SAMPLER_FAULTS for failure in verdict.failures)


def predictions_converged(draws: Draws, verdict: Verdict) -> bool:
    """`verdict` is that on the parameters, whose checks include the predictions and are stricter."""
    return verdict.converged or not (sampler_failed(draws, verdict) or any(disagreements(draws)))


def disagreements(draws: Draws) -> Iterator[Finding]:
    if (count := draws["prediction"].shape[1]) < _MIN_DRAWS:
        yield Finding(
            "predictions",
            f"the predictions need {_MIN_DRAWS} draws a chain to be judged, and have {count}",
        )
        return
    added = agreement(draws["prediction"]).added_error
    if not added <= _MAX_ADDED:
        yield Finding(
            "predictions",
            f"the chains predict differently, which adds {added:.0%} to the predictions' variance, "
            f"over {_MAX_ADDED:.0%}",
        )
    # Chains with the same mean may still differ in their noise, or at rows that are no probes.
    fit = agreement(draws["log_likelihood"])
    if not max(fit.between, fit.drift) <= _MAX_FIT_SCATTER**2 * fit.within:
        levels = ", ".join(f"{value:.1f}" for value in draws["log_likelihood"].mean(axis=1))
        yield Finding(
            "predictions",
            f"the chains do not fit the data equally well: their log likelihoods are {levels}",
        )
