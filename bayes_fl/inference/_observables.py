"""The verdict without a teacher. It rests on quantities that a network's symmetries leave alone."""

from collections.abc import Iterator

import numpy as np

from bayes_fl.inference._options import Options
from bayes_fl.inference._sampled import PROBES, Sampled
from bayes_fl.inference.tables import spaced
from bayes_fl.mcmc import SIGNIFICANT, Draws, Observables, diagnose, rank_rhat
from bayes_fl.verdict import Finding

_APART = 1.2  # an R-hat between chains that is no accident of a short run
_STEADY = 1.1  # an R-hat between the halves of one chain
_ENOUGH = 20.0  # ESS of one chain; with less, a slow chain can look steady
_ELEMENTS = 256  # of one array, whose R-hat is computed


def observables_for(sampled: Sampled, options: Options, stretch: float) -> Observables:
    return Observables(
        sampled.watch,
        sampled.watched,
        lambda draws: _predictions(draws, options),
        lambda draws: stretch,
    )


def _predictions(draws: Draws, options: Options) -> Iterator[Finding]:
    found = np.array([diagnose(series) for series in _probed(draws).values()])
    found = found[
        np.isfinite(found).all(axis=1)
    ]  # a prediction may be certain, as at x = 0 with no intercept
    _, _, ess, rhat, _ = found.T
    if count := int(np.sum(rhat >= options.max_rhat)):
        yield Finding(
            "rhat",
            f"R-hat of {count} of {PROBES} predictions is up to {rhat.max():.3f}, not under {options.max_rhat:g}",
        )
    if count := int(np.sum(ess < options.min_ess)):
        yield Finding(
            "ess",
            f"ESS of {count} of {PROBES} predictions is down to {ess.min():.1f}, under {options.min_ess:g}",
        )


def _probed(draws: Draws) -> Draws:
    return {f"prediction {index + 1}": draws["prediction"][..., index] for index in range(PROBES)}


def _series(draws: Draws, watched: tuple[str, ...]) -> Draws:
    return {name: draws[name] for name in watched} | _probed(draws)


def smallest_ess(draws: Draws, watched: tuple[str, ...]) -> float:
    return float(
        np.fmin.reduce([diagnose(series).ess for series in _series(draws, watched).values()])
    )


def modes(draws: Draws, watched: tuple[str, ...]) -> Iterator[Finding]:
    """Chains that are each steady, and yet disagree, are in different modes. More draws will seldom help them."""
    if split := [
        name for name, values in _series(draws, watched).items() if _in_different_modes(values)
    ]:
        levels = ", ".join(f"{value:.1f}" for value in draws["log_likelihood"].mean(axis=1))
        others = f" and {len(split) - 1} more" if len(split) > 1 else ""
        yield Finding(
            "modes",
            f"different modes: each chain is steady, but they disagree on {split[0]}{others}. "
            f"Their mean log likelihoods are {levels}",
        )


def differs_between_chains(draws: np.ndarray) -> bool:
    """For some element of an array of shape (chain, draw, ...)."""
    elements = draws.reshape(*draws.shape[:2], -1)
    chosen = spaced(elements.shape[2], _ELEMENTS)
    return any(rank_rhat(elements[..., index]) > _APART for index in chosen)


def _in_different_modes(series: np.ndarray) -> bool:
    means, ses, ess, rhats, _ = np.array([diagnose(chain[None]) for chain in series]).T
    if not (np.all(rhats < _STEADY) and np.all(ess >= _ENOUGH)):
        return False
    gap_se = np.hypot(ses[means.argmin()], ses[means.argmax()])
    return bool(rank_rhat(series) > _APART and np.ptp(means) > SIGNIFICANT * gap_se)
