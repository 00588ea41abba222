"""The verdict on chains from two sides. It answers one question: can the interval be trusted?

A wide interval that holds is a result, so a lack of precision makes the chains grow but is only a doubt. The limits
here were set by the coverage that the measurement `intervals` finds, on teachers with seeds from 100.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.mcmc import (
    SIGNIFICANT,
    Assessment,
    Draws,
    Observables,
    Stage,
    judge,
    sampler_faults,
    saturation,
    smallness,
)
from bayes_fl.posterior._observables import disagreement
from bayes_fl.posterior._options import Options
from bayes_fl.posterior._two_sided_estimate import Estimate, estimate
from bayes_fl.posterior._weighing import Weighing
from bayes_fl.verdict import Finding, Verdict

_LARGE_D = (
    150  # below it one feature is a larger share of the error, and chains are longer in proportion
)
_UNWEIGHED_GROWTH = 4  # the least, in first stages, if nothing weighs the states
_MOST_GROWTH = 16  # at which a run stops with a wider interval, unless the caller asked for more
# Without weights the chains must cross between states themselves. On a small problem they do, and it costs little.
_MOST_CHEAP_GROWTH = 64
_CHEAP_WORK = 1e8  # growth times work, which is some tens of seconds on one core
_GAP_PER_RTOL = 2.5  # the sides may reach this many times `rtol` from the error
_FLOOR_SHARE = 0.45  # of the standard error that TAP's weights leave
_STUCK = 0.25  # the share of the gap that a stage must close for the blind side to be on its way
_MOST_DRIFT = 0.05  # in one stage
_WIDEST_GAP = 0.25
_LEAST_ACCEPTANCE = 0.3


class Trust(NamedTuple):
    observables: Observables
    options: Options
    weighing: Weighing | None
    d: float  # the inputs' effective dimension
    is_blind: bool  # whether the second side never saw the teacher
    work: float  # n times the number of weights, to which a gradient's time is proportional

    def assess(self, stage: Stage) -> Assessment:
        found = estimate(stage, self.weighing, self.is_blind)
        is_apart = found.chains < self.options.chains
        failures = [*self._faults(stage, found), *self._unmet_requests(stage, found)]
        imprecision = list(self._imprecision(found))
        doubts = [*(_hard_phase(found) if is_apart else ()), *imprecision, *saturation(stage.later)]

        is_blind_side_moving = is_apart and (
            stage.growth < self._most_growth() / 2 or found.closing > _STUCK
        )
        has_settled = (
            stage.growth >= self._least_growth() and not imprecision and not is_blind_side_moving
        )
        is_longest = stage.growth >= max(
            self._most_growth(), _MOST_GROWTH * smallness(stage.dimension)
        )
        is_final = not failures and (has_settled or is_longest)
        status = f"error {found.error:.4g} in [{found.interval[0]:.4g}, {found.interval[1]:.4g}]"
        return Assessment(Verdict.of(tuple(failures), tuple(doubts)), is_final, status)

    def mixing(self, stage: Stage) -> Verdict:
        """The verdict that long chains would get for these draws."""
        return judge(stage.later, self.observables, self.options, stage.dimension)

    def _least_growth(self) -> float:
        by_dimension = _LARGE_D / max(self.d, 20)
        if self.weighing:
            return max(by_dimension, 1)
        if self.is_blind:
            return max(by_dimension, _UNWEIGHED_GROWTH)
        # TAP's states came from the teacher's features, so the two sides can agree before either has settled.
        return max(by_dimension, self._most_growth() / 2)

    def _most_growth(self) -> float:
        if self.weighing:
            return _MOST_GROWTH
        return float(np.clip(_CHEAP_WORK / self.work, _MOST_GROWTH, _MOST_CHEAP_GROWTH))

    def _faults(self, stage: Stage, found: Estimate) -> Iterator[Finding]:
        counted = {name: values[: found.chains] for name, values in stage.later.items()}
        yield from sampler_faults(counted, stage.dimension)
        yield from _frozen(counted)
        is_apart = found.chains < self.options.chains
        if stage.growth < (_UNWEIGHED_GROWTH if is_apart else 1):
            yield Finding(
                "too_short", "too short: the chains have had no time to forget their starts"
            )
            return
        if not np.isfinite(found.interval).all():
            yield Finding(
                "too_short", f"too short: the error of {found.error:.3g} is not yet told from 0"
            )
            return
        if abs(found.drift.mean) > max(_MOST_DRIFT, SIGNIFICANT * found.drift.se):
            yield Finding(
                "drift", f"drift: the error changed by {found.drift.mean:+.1%} in the last stage"
            )
        if not is_apart and found.unexplained > _WIDEST_GAP:
            yield Finding("sides_apart", f"the sides disagree: {_both_sides(found)}")
        gibbs = (
            counted["half_gibbs_error"]
            if is_apart
            else self.observables.derive(counted)["half_gibbs_error"]
        )
        means = gibbs.mean(axis=1)
        noise = np.linalg.norm(
            [found.se, found.unexplained * found.error, means.std(ddof=1) / np.sqrt(means.size)]
        )
        yield from disagreement(
            found.error, means.mean(), float(noise), counted["matched_overlap"], self.d
        )

    def _unmet_requests(self, stage: Stage, found: Estimate) -> Iterator[Finding]:
        """A criterion that the caller has tightened must be met."""
        if self.options.asks_for_precision:
            yield from _noise(found, self._rtol)
        if self.options.asks_for_mixing:
            yield from self.mixing(stage).failures

    @property
    def _rtol(self) -> float:
        return self.options.rtol or np.inf

    def _imprecision(self, found: Estimate) -> Iterator[Finding]:
        """Longer chains are of little use once TAP's weights make most of the interval."""
        aim = max(self._rtol, _FLOOR_SHARE * found.floor)
        yield from _noise(found, aim)
        if found.unexplained > _GAP_PER_RTOL * aim:
            sentence = f"the interval allows {found.unexplained:.1%} for what the chains have yet to forget"
            yield Finding("unsettled", f"{sentence}: {_both_sides(found)}")


def _noise(found: Estimate, rtol: float) -> Iterator[Finding]:
    if (relative := found.se / abs(found.error)) > rtol:
        yield Finding(
            "standard_error", f"standard error of error is {relative:.2%}, over {rtol:.2%}"
        )


def _both_sides(found: Estimate) -> str:
    return f"the teacher's side gives {found.sides.teacher.mean:.4g}, and the other {found.sides.other.mean:.4g}"


def _hard_phase(found: Estimate) -> Iterator[Finding]:
    yield Finding(
        "hard_phase",
        f"possible hard phase: chains that never saw the teacher stay at {found.sides.other.mean:.4g}, so the error "
        "and its interval come from the teacher's side, and only error_bounds holds without that side's states",
    )


def _frozen(draws: Draws) -> Iterator[Finding]:
    """A chain that rejects its proposals looks as if it had settled."""
    if (
        "acceptance_rate" in draws
        and (rate := np.nan_to_num(draws["acceptance_rate"]).mean()) < _LEAST_ACCEPTANCE
    ):
        yield Finding("frozen", f"frozen chain: only {rate:.0%} of the proposals are accepted")
