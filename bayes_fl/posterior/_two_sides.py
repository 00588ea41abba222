"""From the chains of two sides to the error, its interval, and whether that can be trusted.

With P_ab = E (f_a - f_teacher)(f_b - f_teacher), the error is the mean of P_ab over pairs of
different chains. Four things make it uncertain: the scatter between chains, the gap between the
sides, the change since the last stage, and TAP's weights. Of the gap and the change, only what the
scatter does not explain is counted.

A wide interval that holds is a result, so a lack of precision makes the chains grow, but is only a
doubt. The limits here were set by the coverage that the measurement `intervals` finds, on teachers
with seeds from 100.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayes_fl.mcmc import (
    RTOL,
    SIGNIFICANT,
    Assessment,
    Draws,
    Observables,
    Scatter,
    Stage,
    judge,
    pseudo_values,
    sampler_faults,
    saturation,
    scatter,
    smallness,
)
from bayes_fl.posterior._observables import disagreement
from bayes_fl.posterior._options import Options, teachers_chains
from bayes_fl.posterior._weighing import Weighing
from bayes_fl.verdict import Finding, Verdict

_QUANTILE = 1.645  # of a 90% interval
_APART = 0.25  # the blind side's relative excess, beyond which it is taken to be in another phase
# A glass relaxes about equally in every doubling of time. With no other side to bound it, allow
# for this many more.
_DOUBLINGS_TO_COME = 3.0

# The lag of the teacher's side, as measured on tuning teachers from d = 50 to 200.
_RISES_TO_COME = 2.0  # it had still to rise by so many times its last stage's rise
_CROSS_SHARE = 0.7  # of the lag, that a pair with one chain from each side lacked
_GIBBS_SHARE = 0.6  # and that one of its chains' half Gibbs error lacked
_LAG_ERROR = 0.1  # the standard error that the allowance adds, relative to the lag

# How long chains grow, in first stages.
_LARGE_D = 150  # below it one feature is a larger share of the error, and chains are longer
_LONE_GROWTH = 4  # the least, if the teacher's side stands alone
_MOST_GROWTH = 16  # at which a run stops with a wider interval, unless the caller asked for more
# Without weights the chains must cross between states. On a small problem they do, at little cost.
_MOST_CHEAP_GROWTH = 64
_CHEAP_WORK = 1e8  # growth times work, which is some tens of seconds on one core

# The verdict.
_GAP_PER_RTOL = 2.5  # the sides may reach this many times `rtol` from the error
_WIDTH_PER_RTOL = 3.0  # or further, if the interval's half-width is still under this many
_FLOOR_SHARE = 0.45  # of the standard error that TAP's weights leave, which is precise enough
_STUCK = 0.25  # the share of the gap that a stage must close for the blind side to be on its way
_MOST_DRIFT = 0.05  # in one stage
_WIDEST_GAP = 0.25
_LEAST_ACCEPTANCE = 0.3
# Enough labels without noise determine the function. The error then vanishes, while draws still
# scatter by the assumed noise. An error under this share of their half Gibbs error counts as 0.
_RESOLUTION = 0.05


class Sides(NamedTuple):
    """The error by the teacher's chains alone, and by the others alone."""

    teacher: Scatter
    other: Scatter

    @property
    def gap(self) -> float:
        return self.other.mean - self.teacher.mean

    @property
    def gap_se(self) -> float:
        return float(np.hypot(self.teacher.se, self.other.se))


class SidedEstimate(NamedTuple):
    """The error by two sides. `unexplained`, `floor` and `drift` are relative to it.

    Attributes:
        unexplained: How far the disagreement of the sides reaches from the error.
        lag: What was added to the teacher's side, in `sides` too, for the rise yet to come.
        floor: The standard error that TAP's weights leave, however long the chains are.
        drift: The change since the stage before.
        chains: The first so many give the result: all, or the teacher's if the sides are apart.
        closing: The share of the gap between the sides that the last stage closed.
        vanishes: Whether the error is too small to resolve. `error` is then its upper limit.
    """

    error: float
    se: float
    interval: tuple[float, float]
    bounds: tuple[float, float] | None
    sides: Sides
    unexplained: float
    lag: float
    floor: float
    drift: Scatter
    chains: int
    closing: float
    vanishes: bool = False


def estimate(
    stage: Stage, weighing: Weighing | None, is_blind: bool, is_noiseless: bool = False
) -> SidedEstimate:
    """Return the error and its interval. Only a side that `is_blind` may be given up."""
    later = _mean_products(stage.later, weighing)
    earlier = _mean_products(stage.earlier, weighing)
    lag = _lag(later, earlier) if weighing else 0.0
    lagging = lag_shifts(lag, len(later))
    later = later + lagging
    earlier = earlier + lagging * (1 + 1 / _RISES_TO_COME)  # it lagged by the rise since then too

    sides = _sides(later)
    first = teachers_chains(len(later))
    resolution = _RESOLUTION * np.diag(later)[:first].mean() / 2 if is_noiseless else 0.0
    is_apart = is_blind and _are_apart(sides, later, resolution)
    groups = [slice(first)] if is_apart else [slice(first), slice(first, None)]
    counted = first if is_apart else len(later)

    def over_chains(values: np.ndarray) -> Scatter:
        return scatter(*(values[group] for group in groups))

    values = pseudo_values(later[:counted, :counted])
    values_before = pseudo_values(earlier[:counted, :counted])
    found = over_chains(values)
    size = abs(found.mean)
    drift = over_chains((values - values_before) / size)
    # A standard error from so few chains is itself noisy, and a run stops just when it is low. The
    # stage before gives a second reading, from half as many draws.
    se = max(found.se, over_chains(values_before).se / np.sqrt(2))
    of_inputs = stage.later.get("test_variance", np.zeros(1))
    se = np.sqrt(se**2 + of_inputs.mean() / of_inputs.size)

    noise = _quantile(found) * se / size
    change = _beyond_noise(drift.mean, drift.se)
    if is_apart:
        below = max(-change, 0)
        above = _DOUBLINGS_TO_COME * max(change, 0)
    else:
        below, above = _reach(sides, found.mean) / size
        noise = float(np.hypot(noise, change))
    lowest = highest = found.mean
    floor = 0.0
    if weighing:
        lowest, highest, variance = weighing.uncertainty(stage.later, found.mean)
        floor = float(np.sqrt(variance))
        noise = float(np.hypot(noise, _QUANTILE * np.hypot(floor, _LAG_ERROR * lag / size)))
        unweighed = stage.later["pairs"].mean(axis=1) + lagging
        shift = _unexplained_shift(unweighed, found.mean, floor, weighing)
        below = max(below, -shift)
        above = max(above, shift)

    interval = float(lowest / _widening(noise, below)), float(highest * _widening(noise, above))
    if not found.mean > 0:
        interval = np.nan, np.nan
    limit = float(max(found.mean, 0) + _quantile(found) * se)
    vanishes = bool(limit < resolution)
    if vanishes:
        interval = 0.0, limit
    gap_before = _sides(earlier).gap
    return SidedEstimate(
        error=limit if vanishes else found.mean,
        se=float(se),
        interval=interval,
        bounds=_bounds(sides, interval) if is_blind else None,
        sides=sides,
        unexplained=float(max(below, above)),
        lag=lag,
        floor=floor,
        drift=drift,
        chains=counted,
        closing=1 - sides.gap / gap_before if gap_before > 0 else 0.0,
        vanishes=vanishes,
    )


def _mean_products(draws: Draws, weighing: Weighing | None) -> np.ndarray:
    """Return P_ab, averaged over the draws."""
    pairs = draws["pairs"] + weighing.pair_shifts(draws) if weighing else draws["pairs"]
    return pairs.mean(axis=1)


def _lag(later: np.ndarray, earlier: np.ndarray) -> float:
    """Return the part of the gap that the teacher's side is on its way to closing.

    Those chains share one start, so they are slow to forget it where many features are weak. That
    is no mistake of TAP's, and it would bias the error. A side that has stopped rising has no lag,
    however large the gap is.
    """
    rise = _sides(later - earlier).teacher
    return max(0.0, min(_RISES_TO_COME * _beyond_noise(rise.mean, rise.se), _sides(later).gap))


def lag_shifts(lag: float, chains: int) -> np.ndarray:
    """Return what P_ab lacks. The diagonal is what each chain's Gibbs error lacks."""
    first = teachers_chains(chains)
    shares = np.zeros((chains, chains))
    shares[:first] = shares[:, :first] = _CROSS_SHARE
    shares[:first, :first] = 1
    np.fill_diagonal(shares[:first, :first], 2 * _GIBBS_SHARE)
    return lag * shares


def sides_of(draws: Draws, weighing: Weighing | None) -> Sides:
    """Return each side's own error over these draws, with no allowance for a lag."""
    return _sides(_mean_products(draws, weighing))


def _sides(products: np.ndarray) -> Sides:
    first = teachers_chains(len(products))
    return Sides(
        teacher=scatter(pseudo_values(products[:first, :first])),
        other=scatter(pseudo_values(products[first:, first:])),
    )


def _are_apart(sides: Sides, products: np.ndarray, resolution: float) -> bool:
    """Return whether the blind side is in another phase than the teacher's."""
    first = teachers_chains(len(products))
    gibbs = np.diag(products)
    # Chains that each miss another feature have products as low as the optimum, but their own
    # errors are not.
    excess = max(sides.gap, (gibbs[first:].mean() - gibbs[:first].mean()) / 2)
    # Stuck chains scatter widely, so the noise is that of the teacher's side.
    noise = _QUANTILE * np.sqrt(2) * sides.teacher.se
    return bool(excess > _APART * abs(sides.teacher.mean) + resolution + noise)


def _beyond_noise(value: float, se: float) -> float:
    """Return the value with its square reduced by what noise alone gives on average."""
    return float(np.sign(value) * np.sqrt(max(value**2 - se**2, 0)))


def _reach(sides: Sides, error: float) -> np.ndarray:
    """Return how far the lower side lies below the error, and the higher one above it."""
    share = _beyond_noise(sides.gap, sides.gap_se) / sides.gap if sides.gap else 0.0
    low, high = sorted(side.mean for side in sides)
    return share * np.maximum([error - low, high - error], 0)


def _unexplained_shift(
    unweighed: np.ndarray, error: float, floor: float, weighing: Weighing
) -> float:
    """Return how much further the chains alone are from the `error` than TAP's weights allow."""
    alone = scatter(pseudo_values(unweighed))
    shift = (alone.mean + weighing.phase_shift) / error - 1
    return _beyond_noise(shift, _QUANTILE * np.hypot(floor, alone.se / error))


def _quantile(found: Scatter) -> float:
    return float(stdtrit(found.degrees, 0.95))


def _widening(noise: float, reach: float) -> float:
    return float(np.exp(min(np.hypot(noise, reach), 5)))


def _bounds(sides: Sides, interval: tuple[float, float]) -> tuple[float, float]:
    """Return the sides' one-sided 95% limits. They hold on average, so the sides can cross."""
    low = min(side.mean - _quantile(side) * side.se for side in sides)
    high = max(side.mean + _quantile(side) * side.se for side in sides)
    return float(np.fmin(max(low, 0), interval[0])), float(np.fmax(high, interval[1]))


class Trust(NamedTuple):
    """Judges each stage of a run from two sides.

    Attributes:
        d: The inputs' effective dimension.
        is_blind: Whether the second side never saw the teacher.
        work: What a gradient's time is proportional to.
        is_matched: Whether the data are a draw from the model, so that the two errors must agree.
        is_noiseless: Whether the labels have no noise, so that the error may vanish.
    """

    observables: Observables
    options: Options
    weighing: Weighing | None
    d: float
    is_blind: bool
    work: float
    is_matched: bool = True
    is_noiseless: bool = False

    def assess(self, stage: Stage) -> Assessment:
        """Return the verdict on this stage, and whether it is the last."""
        found = estimate(stage, self.weighing, self.is_blind, self.is_noiseless)
        is_apart = found.chains < self.options.chains
        failures = [*self._faults(stage, found), *self._unmet_requests(stage, found)]
        imprecision = list(self._imprecision(found))
        doubts = [*imprecision, *saturation(stage.later)]
        if is_apart:
            doubts.insert(0, _hard_phase(found))
        if found.vanishes:
            sentence = "the labels all but determine the teacher, so the error is an upper limit"
            doubts.insert(0, Finding("error_vanishes", sentence))

        may_still_close = stage.growth < self._most_growth() / 2 or found.closing > _STUCK
        is_long_enough = stage.growth >= self._least_growth()
        has_settled = is_long_enough and not imprecision and not (is_apart and may_still_close)
        longest = max(self._most_growth(), _MOST_GROWTH * smallness(stage.dimension))
        low, high = found.interval
        return Assessment(
            verdict=Verdict.of(failures, doubts),
            is_final=not failures and (has_settled or stage.growth >= longest),
            status=f"error {found.error:.4g} in [{low:.4g}, {high:.4g}]",
        )

    def mixing(self, stage: Stage) -> Verdict:
        """Return the verdict that long chains would get for these draws."""
        return judge(stage.later, self.observables, self.options, stage.dimension)

    def _least_growth(self) -> float:
        by_dimension = _LARGE_D / max(self.d, 20)
        if self.weighing or self.is_blind:
            return max(by_dimension, 1)
        # TAP's states came from the teacher, so the sides can agree before either has settled.
        return max(by_dimension, self._most_growth() / 2)

    def _most_growth(self) -> float:
        if self.weighing:
            return _MOST_GROWTH
        return float(np.clip(_CHEAP_WORK / self.work, _MOST_GROWTH, _MOST_CHEAP_GROWTH))

    def _faults(self, stage: Stage, found: SidedEstimate) -> Iterator[Finding]:
        counted = {name: values[: found.chains] for name, values in stage.later.items()}
        is_apart = found.chains < self.options.chains
        yield from sampler_faults(counted, stage.dimension, self.observables.limits)
        yield from _frozen(counted)
        if stage.growth < (_LONE_GROWTH if is_apart else 1):
            sentence = "too short: the chains have had no time to forget their starts"
            yield Finding("too_short", sentence)
            return
        if found.vanishes:  # the other checks are relative to the error
            return
        if not np.isfinite(found.interval).all():
            sentence = f"too short: the error of {found.error:.3g} is not yet told from 0"
            yield Finding("too_short", sentence)
            return
        if abs(found.drift.mean) > max(_MOST_DRIFT, SIGNIFICANT * found.drift.se):
            sentence = f"drift: the error changed by {found.drift.mean:+.1%} in the last stage"
            yield Finding("drift", sentence)
        if not is_apart and found.unexplained > _WIDEST_GAP:
            yield Finding("sides_apart", f"the sides disagree: {_both_sides(found)}")
        if not self.is_matched:
            return

        weighed = counted if is_apart else self.observables.derive(counted)
        half_gibbs = scatter(weighed["half_gibbs_error"].mean(axis=1))
        noise = np.linalg.norm([found.se, found.unexplained * found.error, half_gibbs.se])
        yield from disagreement(found.error, half_gibbs.mean, float(noise), counted, self.d)

    def _unmet_requests(self, stage: Stage, found: SidedEstimate) -> Iterator[Finding]:
        """Yield a failure for each criterion that the caller has tightened, and that is not met."""
        if self.options.asks_for_precision and not found.vanishes:
            yield from _noise(found, self._rtol)
        if self.options.asks_for_mixing:
            yield from self.mixing(stage).failures

    @property
    def _rtol(self) -> float:
        return self.options.rtol or np.inf

    def _imprecision(self, found: SidedEstimate) -> Iterator[Finding]:
        """Yield the doubts that longer chains would remove. They cannot improve TAP's weights."""
        if found.vanishes:
            return
        aim = max(self._rtol, _FLOOR_SHARE * found.floor)
        yield from _noise(found, aim)
        low, high = found.interval
        is_narrow = (high - low) / 2 < _WIDTH_PER_RTOL * min(aim, RTOL) * found.error
        if found.unexplained > _GAP_PER_RTOL * aim and not is_narrow:
            yield Finding(
                "unsettled",
                f"the interval allows {found.unexplained:.1%} for what the chains have yet to "
                f"forget: {_both_sides(found)}",
            )


def _noise(found: SidedEstimate, rtol: float) -> Iterator[Finding]:
    relative = found.se / abs(found.error) if found.error else np.inf
    if relative > rtol:
        sentence = f"standard error of error is {relative:.2%}, over {rtol:.2%}"
        yield Finding("standard_error", sentence)


def _both_sides(found: SidedEstimate) -> str:
    teacher, other = found.sides
    return f"the teacher's side gives {teacher.mean:.4g}, and the other {other.mean:.4g}"


def _hard_phase(found: SidedEstimate) -> Finding:
    return Finding(
        "hard_phase",
        "possible hard phase: chains that never saw the teacher stay at "
        f"{found.sides.other.mean:.4g}, so the error and its interval come from the teacher's "
        "side, and only error_bounds holds without that side's states",
    )


def _frozen(draws: Draws) -> Iterator[Finding]:
    """Yield a failure if chains reject their proposals, since they would look settled."""
    rate = np.nan_to_num(draws.get("acceptance_rate", 1.0)).mean()
    if rate < _LEAST_ACCEPTANCE:
        yield Finding("frozen", f"frozen chain: only {rate:.0%} of the proposals are accepted")
