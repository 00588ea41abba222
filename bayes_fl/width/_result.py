"""The result of a measurement of the width, and its verdict."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayes_fl.teacher import FOUND_IN_DRAW, Problem, stream
from bayes_fl.verdict import Finding, Result, Verdict, with_interval
from bayes_fl.width._measurements import Estimates
from bayes_fl.width._options import WidthOptions
from bayes_fl.width._schedule import count_errors
from bayes_fl.width._umbrella import GRID

_MAX_LAG = 3.0  # nats
_REPLICAS, _DRAWS = 400, 25
_COARSE = 4  # bins of the estimator in one bin of a reported profile


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Width(Result):
    """What `measure_width` returns. A draw holds a feature if some row has a cosine above 0.5 with it.

    Any row may hold any feature, so k_c is only a count, and the learned features need not be the strongest. Its
    interval leaves out the scatter between teachers. `k_lower` and `k_upper` are from two chains each, after 2,000
    gradients. Where features come and go freely they are single draws, and can fall on the wrong side of `k_c`.

    Attributes:
        k_c: The median number of features that a draw holds at equilibrium.
        k_c_interval: Its 90% interval, which covers both the posterior's own fluctuations and the errors below.
        k_c_mean: The mean number, with the standard error `k_c_se` of the measurement alone.
        k_lower: The fewest features that a chain from a random start ends with.
        k_upper: The most that a chain from the teacher ends with.
        probabilities: Each feature's probability of being held.
        free_energies: Of its learned state less its unlearned state, in nats, with `free_energies_se`. Negative
            if it is learned, and NaN if it is too far from marginal to have been measured.
        lags: Half the gap between the estimates from dragging it up and down, in nats. Their mean cancels it
            to first order. `lag` is the mean over the marginal features.
        profiles: For each measured feature, counted from 1, its free energy at each of `profile_overlaps`.
        gradients: Gradient evaluations over all chains.
        seconds: The time that it took.
        settings: The problem and the options, as JSON values.
        verdict: The findings behind `converged`, `reasons` and `warnings`.
    """

    k_c: int
    k_c_interval: tuple[int, int]
    k_c_mean: float
    k_c_se: float
    k_lower: int
    k_upper: int
    lag: float
    probabilities: np.ndarray
    free_energies: np.ndarray
    free_energies_se: np.ndarray
    lags: np.ndarray
    profile_overlaps: np.ndarray
    profiles: dict[int, np.ndarray]
    gradients: int
    seconds: float
    settings: dict[str, Any]

    _in_repr = ("k_c", "k_c_interval", "k_c_mean", "k_c_se", "k_lower", "k_upper", "converged")

    def _title(self) -> str:
        return "The measured width"

    def _lines(self) -> dict[str, str]:
        lines = {
            "k_c": with_interval(self.k_c, self.k_c_interval),
            "mean count": f"{self.k_c_mean:.1f} +- {self.k_c_se:.1f}",
            "bracket": f"{self.k_lower} from random starts, {self.k_upper} from teacher starts",
        }
        for feature in self.profiles:
            index = feature - 1
            lines[f"feature {feature}"] = (
                f"learned with probability {self.probabilities[index]:.2f}; free energy "
                f"{self.free_energies[index]:+.1f} +- {self.free_energies_se[index]:.1f}"
            )
        lines["run"] = (
            f"{self.gradients:,} gradients, {self.seconds:.0f} s, lag {self.lag:.1f} nats"
        )
        return lines


def conclude(
    problem: Problem,
    options: WidthOptions,
    found: Estimates,
    profiles: dict[int, np.ndarray],
    k_lower: int,
    k_upper: int,
    gradients: int,
    divergences: int,
    seconds: float,
) -> Width:
    count_error, measured = count_errors(found, options.tolerance), found.trips > 0
    counts = _draw_counts(found, count_error, stream(problem.seed, "test"))
    low, median, high = (
        int(value) for value in np.quantile(counts, [0.05, 0.5, 0.95], method="inverted_cdf")
    )
    lag = (
        float(np.average(found.lag[measured], weights=count_error[measured]))
        if count_error[measured].any()
        else 0.0
    )
    verdict = Verdict.of(tuple(_faults(problem, options, found, lag, divergences)))
    return Width(
        k_c=median,
        k_c_interval=(low, high),
        k_c_mean=float(found.probabilities.sum()),
        k_c_se=float(np.linalg.norm(count_error)),
        k_lower=k_lower,
        k_upper=k_upper,
        lag=lag,
        verdict=verdict,
        probabilities=found.probabilities,
        free_energies=-found.log_odds,
        free_energies_se=found.se,
        lags=found.lag,
        profile_overlaps=GRID.reshape(-1, _COARSE).mean(axis=1),
        profiles={
            int(feature) + 1: _free_energy(profiles[feature]) for feature in sorted(profiles)
        },
        gradients=gradients,
        seconds=seconds,
        settings={"problem": problem.settings(), "options": asdict(options)},
    )


def _draw_counts(found: Estimates, count_error: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each replica redraws the measurements within their errors. A marginal feature with none may be anywhere."""
    measured = found.trips > 0
    pending, counts = count_error[~measured] > 0, []
    for _ in range(_REPLICAS):
        own = found.own + found.se[measured] * rng.standard_normal(found.own.size)
        others = np.where(pending, rng.random(), found.probabilities[~measured])
        rest = np.sum(rng.random((_DRAWS, others.size)) < others, axis=1)
        counts.append(found.coupled.draw_counts(own, _DRAWS, rng) + rest)
    return np.concatenate(counts)


def _free_energy(log_probabilities: np.ndarray) -> np.ndarray:
    coarse = np.logaddexp.reduce(log_probabilities.reshape(-1, _COARSE), axis=1)
    return np.where(np.isfinite(coarse), coarse.max() - coarse, np.nan)


def _faults(
    problem: Problem, options: WidthOptions, found: Estimates, lag: float, divergences: int
) -> Iterator[Finding]:
    count_error = count_errors(found, options.tolerance)
    if pending := int(np.sum(count_error[found.trips == 0])):
        yield Finding(
            "unmeasured", f"{pending} marginal feature(s) were not measured; raise the budget"
        )
    elif (se := np.linalg.norm(count_error)) > options.tolerance:
        yield Finding(
            "count_error",
            f"the count's standard error is {se:.2f}, over {options.tolerance:g}; raise the budget",
        )
    if lag > _MAX_LAG:
        enough = 1.4 * options.dwell * (lag / _MAX_LAG) ** 2  # the lag falls about as dwell^(-1/2)
        yield Finding(
            "lag",
            f"lag: dragging up and down differ by twice {lag:.1f} nats; raise dwell to about {enough:.0f}",
        )
    if divergences:
        yield Finding("divergences", f"divergences: {divergences}; at small noise, try float64")
    chance = problem.k * -np.expm1(
        problem.k * np.log1p(-stats.beta.sf(FOUND_IN_DRAW**2, 0.5, (problem.d - 1) / 2) / 2)
    )
    if chance > 0.5 and found.probabilities.min() < 0.95:
        yield Finding(
            "count_chance",
            f"d is too small to count features: random rows would hold {chance:.1f} by chance",
        )
