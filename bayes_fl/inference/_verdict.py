"""The two verdicts without a teacher. They rest on what a network's symmetries leave alone.

The *parameters* have converged if the watched scalars and the predictions at the probes pass R-hat
and ESS. The *predictions* have converged if independent chains predict alike, even if they sit in
different modes. For that, the scatter between the chains' means holds whatever is too slow for one
chain to show, so no autocorrelation has to be estimated. It is measured against the posterior's
own variance, which is the error that an exact sampler has too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.inference._model import InferOptions
from bayes_fl.inference._sampled import PROBES, Sampled
from bayes_fl.inference.tables import spaced
from bayes_fl.mcmc import SIGNIFICANT, Draws, Observables, RunState, diagnose, rank_rhat
from bayes_fl.verdict import Finding, Verdict

_APART = 1.2  # an R-hat between chains that is no accident of a short run
_STEADY = 1.1  # an R-hat between the halves of one chain
_ENOUGH = 20.0  # ESS of one chain; with less, a slow chain can look steady
_ELEMENTS = 256  # of one array, whose R-hat is computed

_MIN_DRAWS = 32  # of each chain, to judge the predictions
# The share of the posterior variance that the Monte Carlo error may add. Four chains then have an
# R-hat of about 1.2.
_MAX_ADDED = 0.1
# Further chains lower the standard error, but no number of them gives modes their true weights.
_CHAINS_COUNTED = 4
_MAX_FIT_SCATTER = 2.0  # of the chains' mean log likelihoods, in standard deviations within a chain
_MAX_DIVERGING = 0.005  # of the draws: a long run on real data meets a few, which move no mean
_HOPELESS = 2.0  # the predictions' variance between steady chains, over that within one
_SAMPLER_FAULTS = ("step_collapsed", "energy_error", "too_short", "frozen")


def observables_for(sampled: Sampled, options: InferOptions, stretch: float) -> Observables:
    """Return what the chains record, and the checks of the parameters."""
    return Observables(
        observe=sampled.watch,
        watched=sampled.watched,
        faults=lambda draws: _unmixed_predictions(draws, options),
        stretch=lambda draws: stretch,
    )


def _unmixed_predictions(draws: Draws, options: InferOptions) -> Iterator[Finding]:
    diagnosed = map(diagnose, probed(draws).values())
    # A prediction may be certain, as at x = 0 with no intercept.
    found = [one for one in diagnosed if np.isfinite(one).all()]
    large = [one.rhat for one in found if one.rhat >= options.max_rhat]
    if large:
        sentence = f"R-hat of {len(large)} of {PROBES} predictions is up to {max(large):.3f}"
        yield Finding("rhat", f"{sentence}, not under {options.max_rhat:g}")
    small = [one.ess for one in found if one.ess < options.min_ess]
    if small:
        sentence = f"ESS of {len(small)} of {PROBES} predictions is down to {min(small):.1f}"
        yield Finding("ess", f"{sentence}, under {options.min_ess:g}")


def probed(draws: Draws) -> Draws:
    """Return the predictions that must pass R-hat and ESS. The probes take the outputs in turn."""
    outputs = by_output(draws["prediction"])
    return {
        f"prediction {index + 1}": outputs[index % len(outputs)][..., index]
        for index in range(PROBES)
    }


def by_output(predictions: np.ndarray) -> list[np.ndarray]:
    """Return the predictions of each output, with the shape (chain, draw, probe)."""
    return list(np.moveaxis(predictions, 3, 0)) if predictions.ndim == 4 else [predictions]


def _series(draws: Draws, watched: tuple[str, ...]) -> Draws:
    return {name: draws[name] for name in watched} | probed(draws)


def modes(draws: Draws, watched: tuple[str, ...]) -> Iterator[Finding]:
    """Yield a failure if chains are each steady and yet disagree. More draws seldom help them."""
    split = [name for name, one in _series(draws, watched).items() if _in_different_modes(one)]
    if split:
        others = f" and {len(split) - 1} more" if len(split) > 1 else ""
        yield Finding(
            "modes",
            f"different modes: each chain is steady, but they disagree on {split[0]}{others}. "
            f"Their mean log likelihoods are {_levels(draws)}",
        )


def _levels(draws: Draws) -> str:
    return ", ".join(f"{value:.1f}" for value in draws["log_likelihood"].mean(axis=1))


def _in_different_modes(series: np.ndarray) -> bool:
    chains = [diagnose(chain[None]) for chain in series]
    if not all(one.rhat < _STEADY and one.ess >= _ENOUGH for one in chains):
        return False
    lowest, *_, highest = sorted(chains, key=lambda one: one.mean)
    is_significant = highest.mean - lowest.mean > SIGNIFICANT * np.hypot(lowest.se, highest.se)
    return bool(is_significant and rank_rhat(series) > _APART)


def differs_between_chains(draws: np.ndarray) -> bool:
    """Return whether the chains disagree on some element of an array (chain, draw, ...)."""
    elements = draws.reshape(*draws.shape[:2], -1)
    chosen = spaced(elements.shape[2], _ELEMENTS)
    return any(rank_rhat(elements[..., index]) > _APART for index in chosen)


class Agreement(NamedTuple):
    """Variances of a prediction, averaged over the probes.

    Attributes:
        within: Over the draws of one chain.
        between: Of the chains' means.
        drift: Half the squared change from the first half of all draws to the second.
    """

    within: float
    between: float
    drift: float
    chains: int

    @property
    def standard_error(self) -> float:
        """That of the mean over all chains."""
        return float(np.sqrt(self.between / self.chains))

    @property
    def added_error(self) -> float:
        """The squared Monte Carlo error, as a share of the posterior variance."""
        squared = max(self.between / min(self.chains, _CHAINS_COUNTED), self.drift / 2)
        return squared / self.within if self.within > 0 else np.inf


def agreement(series: np.ndarray) -> Agreement:
    """Return the variances of a series of shape (chain, draw, ...)."""
    half = series.shape[1] // 2
    change = series[:, half:].mean(axis=(0, 1)) - series[:, : max(half, 1)].mean(axis=(0, 1))
    return Agreement(
        within=float(series.var(axis=1).mean()),
        between=float(series.mean(axis=1).var(axis=0, ddof=1).mean()),
        drift=float(np.mean(change**2) / 2),
        chains=len(series),
    )


def _worst_agreement(draws: Draws) -> Agreement:
    """Return that of the output on which the chains agree least. Each has its own units."""
    of_outputs = [agreement(series) for series in by_output(draws["prediction"])]
    return of_outputs[int(np.argmax([one.added_error for one in of_outputs]))]


def predictions_converged(draws: Draws, verdict: Verdict) -> bool:
    """Return the second verdict. `verdict` is that on the parameters, which is stricter."""
    return verdict.converged or not (_sampler_failed(draws, verdict) or any(disagreements(draws)))


def _sampler_failed(draws: Draws, verdict: Verdict) -> bool:
    diverges = draws["diverging"].mean() > _MAX_DIVERGING
    return diverges or any(failure.code in _SAMPLER_FAULTS for failure in verdict.failures)


def disagreements(draws: Draws) -> Iterator[Finding]:
    """Yield the reasons why the predictions have not converged."""
    count = draws["prediction"].shape[1]
    if count < _MIN_DRAWS:
        sentence = f"the predictions need {_MIN_DRAWS} draws a chain to be judged, and have {count}"
        yield Finding("predictions", sentence)
        return
    added = _worst_agreement(draws).added_error
    if not added <= _MAX_ADDED:
        yield Finding(
            "predictions",
            f"the chains predict differently, which adds {added:.0%} to the predictions' variance, "
            f"over {_MAX_ADDED:.0%}",
        )
    # Chains with the same mean may still differ in their noise, or at rows that are no probes.
    fit = agreement(draws["log_likelihood"])
    if not max(fit.between, fit.drift) <= _MAX_FIT_SCATTER**2 * fit.within:
        sentence = "the chains do not fit the data equally well"
        yield Finding("predictions", f"{sentence}: their log likelihoods are {_levels(draws)}")


def is_final(
    state: RunState, verdict: Verdict, watched: tuple[str, ...], options: InferOptions
) -> bool:
    """Return whether the rest of the budget would change neither verdict."""
    draws = state.trace.arrays
    if verdict.converged:
        return True
    if _sampler_failed(draws, verdict):  # a smaller step may yet mend it
        return False
    if options.goal == "predictions":  # slow chains can look steady in different modes
        return predictions_converged(draws, verdict)
    is_stuck = any(modes(draws, watched))
    if predictions_converged(draws, verdict):
        least_ess = np.fmin.reduce([diagnose(one).ess for one in _series(draws, watched).values()])
        reachable = least_ess * (options.budget or 1) / state.gradients
        return bool(is_stuck or reachable < options.min_ess)
    scatter = _worst_agreement(draws)
    return is_stuck and scatter.between > _HOPELESS * scatter.within
