"""From the chains of two sides to the error and its interval.

With P_ab = E (f_a - f_teacher)(f_b - f_teacher), the error is the mean of P_ab over pairs of different chains. Four
things make it uncertain: the scatter between chains, the gap between the sides, the change since the last stage,
and TAP's weights. Of the gap and the change, only what the scatter does not explain is counted.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayes_fl.mcmc import Draws, Scatter, Stage, pseudo_values, scatter
from bayes_fl.posterior._options import teachers_chains
from bayes_fl.posterior._weighing import Weighing

_QUANTILE = 1.645  # of a 90% interval
_APART = 0.25  # the blind side's relative excess, beyond which it is taken to be in another phase
# A glass relaxes about equally in every doubling of time. With no other side to bound it, allow for this many more.
_DOUBLINGS_TO_COME = 3.0
# The lag of the teacher's side, as measured on tuning teachers from d = 50 to 200.
_RISES_TO_COME = 2.0  # it had still to rise by so many times its last stage's rise
_CROSS_SHARE = 0.7  # of the lag, that a pair with one chain from each side lacked
_GIBBS_SHARE = 0.6  # and that one of its chains' half Gibbs error lacked
_LAG_ERROR = 0.1  # the standard error that the allowance adds, relative to the lag


class Sides(NamedTuple):
    """The error by the teacher's chains alone and by the others alone."""

    teacher: Scatter
    other: Scatter

    @property
    def gap(self) -> float:
        return self.other.mean - self.teacher.mean

    @property
    def gap_se(self) -> float:
        return float(np.hypot(self.teacher.se, self.other.se))


class Estimate(NamedTuple):
    """`unexplained` and `drift` are relative to the error, and are what longer chains would remove."""

    error: float
    se: float
    interval: tuple[float, float]
    bounds: tuple[float, float] | None
    sides: Sides
    unexplained: float  # how far the disagreement of the sides reaches from the error
    lag: float  # what was added to the teacher's side, in `sides` too, for the rise that it has yet to make
    floor: (
        float  # the relative standard error that TAP's weights leave, however long the chains are
    )
    drift: Scatter  # the change since the stage before
    chains: (
        int  # the first so many give the result: all, or only the teacher's if the sides are apart
    )
    closing: float  # the share of the gap between the sides that the last stage closed


def estimate(stage: Stage, weighing: Weighing | None, is_blind: bool) -> Estimate:
    """Return the error and its interval. Only a second side that `is_blind` gives bounds, or may be given up."""
    later, earlier = (_products(draws, weighing) for draws in (stage.later, stage.earlier))
    first = teachers_chains(len(later))
    lag = _lag(later, earlier) if weighing else 0.0
    lagging = lag_shifts(lag, len(later))
    later = later + lagging
    earlier = earlier + lagging * (
        1 + 1 / _RISES_TO_COME
    )  # it lagged by more, by the rise since then
    sides = _sides(later)
    is_apart = is_blind and _are_apart(sides, later)
    groups = [slice(first)] if is_apart else [slice(first), slice(first, None)]
    counted = first if is_apart else len(later)

    values, values_before = (
        pseudo_values(products[:counted, :counted]) for products in (later, earlier)
    )
    found = scatter(*(values[group] for group in groups))
    size = abs(found.mean)
    drift = scatter(*((values - values_before)[group] / size for group in groups))
    # A standard error from so few chains is itself noisy, and a run stops just when it is low. The stage before
    # gives a second reading, from half as many draws.
    se = max(found.se, scatter(*(values_before[group] for group in groups)).se / np.sqrt(2))
    if (of_inputs := stage.later.get("test_variance")) is not None:
        se = np.sqrt(se**2 + of_inputs.mean() / of_inputs.size)

    noise = _quantile(found) * se / size
    change = _beyond_noise(drift.mean, drift.se)
    if is_apart:
        below, above = max(-change, 0), _DOUBLINGS_TO_COME * max(change, 0)
    else:
        below, above = _reach(sides, found.mean) / size
        noise = float(np.hypot(noise, change))
    lowest = highest = found.mean
    floor = 0.0
    if weighing:
        states = weighing.uncertainty(stage.later, found.mean)
        lowest, highest = states.lowest, states.highest
        floor = float(np.sqrt(states.variance))
        noise = float(
            np.linalg.norm([noise, _QUANTILE * floor, _QUANTILE * _LAG_ERROR * lag / size])
        )
        shift = _unexplained_shift(
            stage.later["pairs"].mean(axis=1) + lagging, found.mean, floor, weighing
        )
        below, above = max(below, -shift), max(above, shift)

    interval = lowest / _widening(noise, below), highest * _widening(noise, above)
    if not found.mean > 0:
        interval = np.nan, np.nan
    gap_before = _sides(earlier).gap
    return Estimate(
        error=found.mean,
        se=float(se),
        interval=(float(interval[0]), float(interval[1])),
        bounds=_bounds(sides, interval) if is_blind else None,
        sides=sides,
        unexplained=float(max(below, above)),
        lag=lag,
        floor=floor,
        drift=drift,
        chains=counted,
        closing=1 - sides.gap / gap_before if gap_before > 0 else 0.0,
    )


def _products(draws: Draws, weighing: Weighing | None) -> np.ndarray:
    """P_ab, averaged over the draws."""
    pairs = draws["pairs"] + weighing.pair_shifts(draws) if weighing else draws["pairs"]
    return pairs.mean(axis=1)


def _lag(later: np.ndarray, earlier: np.ndarray) -> float:
    """The part of the gap that the teacher's side is on its way to closing.

    Those chains share one start, so they are slow to forget it where many features are weak. That is no mistake of
    TAP's, and it would bias the error. A side that has stopped rising has no lag, however large the gap is.
    """
    first = teachers_chains(len(later))
    rise = scatter(pseudo_values((later - earlier)[:first, :first]))
    return max(0.0, min(_RISES_TO_COME * _beyond_noise(rise.mean, rise.se), _sides(later).gap))


def lag_shifts(lag: float, chains: int) -> np.ndarray:
    """What P_ab lacks. The diagonal is what each chain's Gibbs error lacks."""
    first = teachers_chains(chains)
    shares = np.zeros((chains, chains))
    shares[:first] = shares[:, :first] = _CROSS_SHARE
    shares[:first, :first] = 1
    np.fill_diagonal(shares[:first, :first], 2 * _GIBBS_SHARE)
    return lag * shares


def _sides(products: np.ndarray) -> Sides:
    first = teachers_chains(len(products))
    return Sides(
        scatter(pseudo_values(products[:first, :first])),
        scatter(pseudo_values(products[first:, first:])),
    )


def _are_apart(sides: Sides, products: np.ndarray) -> bool:
    """Blind chains that are stuck scatter widely, so the gap is measured against the noise of the teacher's side."""
    first = teachers_chains(len(products))
    gibbs = np.diag(products)
    # Chains that each miss another feature have products as low as the optimum, but their own errors are not.
    excess = max(sides.gap, (gibbs[first:].mean() - gibbs[:first].mean()) / 2)
    return bool(
        excess > _APART * abs(sides.teacher.mean) + _QUANTILE * np.sqrt(2) * sides.teacher.se
    )


def _beyond_noise(value: float, se: float) -> float:
    """The value with its square reduced by what noise alone gives on average."""
    return float(np.sign(value) * np.sqrt(max(value**2 - se**2, 0)))


def _reach(sides: Sides, error: float) -> np.ndarray:
    """How far the lower side lies below the error, and the higher one above it."""
    share = _beyond_noise(sides.gap, sides.gap_se) / sides.gap if sides.gap else 0.0
    low, high = sorted(side.mean for side in sides)
    return share * np.maximum([error - low, high - error], 0)


def _unexplained_shift(
    unweighed: np.ndarray, error: float, floor: float, weighing: Weighing
) -> float:
    """Relative to the weighed `error`, how much further the chains alone are from it than TAP's weights allow."""
    alone = scatter(pseudo_values(unweighed))
    shift = (alone.mean + weighing.other_phases[0]) / error - 1
    return _beyond_noise(shift, _QUANTILE * np.hypot(floor, alone.se / error))


def _quantile(found: Scatter) -> float:
    return float(stdtrit(found.degrees, 0.95))


def _widening(noise: float, reach: float) -> float:
    return float(np.exp(min(np.hypot(noise, reach), 5)))


def _bounds(sides: Sides, interval: tuple[float, float]) -> tuple[float, float]:
    """Each side's one-sided 95% limit. They hold on average, so on one instance the sides can cross."""
    low = min(side.mean - _quantile(side) * side.se for side in sides)
    high = max(side.mean + _quantile(side) * side.se for side in sides)
    return float(np.fmin(max(low, 0), interval[0])), float(np.fmax(high, interval[1]))
