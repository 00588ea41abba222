"""How a run is paced: its rounds, when it tunes, which draws it keeps, and when it is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayes_fl.mcmc._diagnostics import Draws, Observables, diagnose, failed_checks, judge
from bayes_fl.mcmc._kernels import chunk_size
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._state import RunState
from bayes_fl.mcmc._tuning import Tuning, corrected_step, length_for, retune
from bayes_fl.verdict import Verdict

BURN_IN = 0.2  # of a long chain's draws, or the warm-up if that is longer
# The draws of a chain in the first stage. A trajectory of HMC is twice as long as a draw of MCLMC.
_FIRST_STAGE = {"mclmc": 12, "hmc": 8, "nuts": 8}
# The draws that a short chain keeps. Scoring one compares every pair of chains, and its neighbours
# say little more.
_SCORED = 128
_LENGTHENING = 1.1  # of MCLMC's step, from one stage to the next
_FAR_TOO_SHORT = 1.45  # and only if its energy error asks for this much
_SMALL = 512  # coordinates
_LONGEST_ROUND = 32  # draws, so that progress is shown and saved


class Schedule(Protocol):
    """What `run_chains` asks between its rounds."""

    def capacity(self, dimension: int) -> int:
        """Return the most draws of a chain to keep."""

    def round_size(self, state: RunState) -> int:
        """Return the number of draws that each chain is to make next."""

    def retune(self, state: RunState, recent: Draws) -> None:
        """Set the state's tuning. `recent` holds the draws since it last changed."""

    def first_kept(self, state: RunState) -> int:
        """Return the number of the first draw that is no burn-in."""

    def is_finished(self, state: RunState) -> bool:
        """Return whether more draws are not worth their cost."""

    def verdict(self, state: RunState) -> Verdict:
        """Return the verdict on the draws so far."""

    def status(self, state: RunState) -> tuple[float, str]:
        """Return the fraction done, and a line for the progress bar."""


@dataclass(frozen=True)
class UntilMixed:
    """A few long chains, which are judged by R-hat and ESS after every round."""

    observables: Observables
    options: ChainOptions

    def capacity(self, dimension: int) -> int:
        return self.options.max_draws

    def round_size(self, state: RunState) -> int:
        if state.tuning.warming_up:
            return 1 if state.dimension >= 2000 else 4
        # Rounds grow with the run, so that judging stays cheap and it overshoots by a few per cent.
        return min(max(4, state.draws // 16), chunk_size(state.dimension))

    def retune(self, state: RunState, recent: Draws) -> None:
        # A change discards every draw, which is no use once the budget cannot replace them.
        can_replace_draws = state.gradients < (self.options.budget or np.inf) / 2
        if state.tuning.warming_up or can_replace_draws:
            stretch = self.observables.stretch(recent)
            limits = self.observables.limits
            state.tuning = retune(
                state.tuning, self.options, state.dimension, recent, stretch, state.draws, limits
            )

    def first_kept(self, state: RunState) -> int:
        return max(state.tuning.settled_at, int(BURN_IN * state.draws))

    def is_finished(self, state: RunState) -> bool:
        draws = state.trace.arrays
        return not any(failed_checks(draws, self.observables, self.options, state.dimension))

    def verdict(self, state: RunState) -> Verdict:
        return judge(state.trace.arrays, self.observables, self.options, state.dimension)

    def status(self, state: RunState) -> tuple[float, str]:
        name = self.observables.watched[0]
        found = diagnose(self.observables.derive(state.trace.arrays)[name])
        if not np.isfinite(found.se):
            return 0.0, "warming up"
        rtol = self.options.rtol
        by_precision = (rtol * found.mean / found.se) ** 2 if rtol else 1
        done = min(found.ess / self.options.min_ess, by_precision, 0.95)
        return done, f"{name} {found.mean:.4g} +- {found.se:.1g}, ESS {found.ess:.0f}"


class WholeBudget(UntilMixed):
    """Chains that tune as long ones do, spend their whole budget, and are not judged."""

    def is_finished(self, state: RunState) -> bool:
        return False

    def verdict(self, state: RunState) -> Verdict:
        return Verdict()


class AlreadyTuned(UntilMixed):
    """Long chains that have warmed up, and whose kernel tunes itself."""

    def round_size(self, state: RunState) -> int:
        return min(max(4, state.draws // 8), chunk_size(state.dimension))

    def retune(self, state: RunState, recent: Draws) -> None:
        """Change nothing."""


def smallness(dimension: int) -> float:
    """Return how many times the usual draws a target needs: few coordinates scatter more."""
    return max(1.0, _SMALL / dimension)


class Stage(NamedTuple):
    """Many chains at one length.

    Attributes:
        later: The later half of their draws, which gives the estimate.
        earlier: The second quarter, which was the later half of the stage before.
        growth: The length, as a multiple of the first stage's.
    """

    later: Draws
    earlier: Draws
    growth: float
    dimension: int


class Assessment(NamedTuple):
    """What the caller of `InStages` makes of a stage."""

    verdict: Verdict
    is_final: bool  # whether longer chains are not worth their cost
    status: str


@dataclass(frozen=True)
class InStages:
    """Many short chains, whose length doubles until `assess` is content.

    The step is tuned in the first half of the first stage, and then only between stages, so that
    the draws of an estimate all come from one kernel. BlackJAX's adaptations need a hundred or more
    draws of each chain, which is more than a whole run here. The statistics of many chains together
    replace that length.

    References:
        Margossian and others, "Nested R-hat", arXiv:2110.13017.
        Sountsov, Carroll and Hoffman, "Running Markov chain Monte Carlo on modern hardware and
        software", arXiv:2411.04260.
    """

    observables: Observables
    options: ChainOptions
    assess: Callable[[Stage], Assessment]
    apart_from: int  # the chains from this one on have a step of their own

    @property
    def _first(self) -> int:
        return _FIRST_STAGE[self.options.sampler]

    def _end_of_stage(self, draws: int) -> int:
        """Return the least length of a stage that is `draws` or more."""
        length = self._first
        while length < draws:
            length *= 2
        return length

    def stage(self, state: RunState) -> Stage:
        """Return the draws as a stage, at any length, since a budget can end within one."""
        arrays = state.trace.arrays
        half = state.trace.place_of(state.draws // 2)
        return Stage(
            later={name: values[:, half:] for name, values in arrays.items()},
            earlier={name: values[:, : max(half, 1)] for name, values in arrays.items()},
            growth=state.draws / self._first,
            dimension=state.dimension,
        )

    def capacity(self, dimension: int) -> int:
        if self.options.asks_for_mixing or self.options.asks_for_precision:
            return self.options.max_draws
        return min(self.options.max_draws, round(_SCORED * smallness(dimension)))

    def round_size(self, state: RunState) -> int:
        if state.draws < self._first // 2:
            return 1
        left = self._end_of_stage(state.draws + 1) - state.draws
        longest = round(_LONGEST_ROUND * smallness(state.dimension))
        return min(left, longest, chunk_size(state.dimension))

    def retune(self, state: RunState, recent: Draws) -> None:
        if state.draws > self._first // 2 and state.draws != self._end_of_stage(state.draws):
            return
        steps = np.empty(len(state.chains))
        for group in filter(None, (range(self.apart_from), range(self.apart_from, steps.size))):
            own = {name: values[group.start : group.stop] for name, values in recent.items()}
            before, _ = state.tuning.of_chain(group.start)
            asked = corrected_step(
                before, self.options, state.dimension, own, self.observables.limits
            )
            is_limited = self.options.sampler == "mclmc" and state.draws >= self._first
            steps[group] = _cautious(asked, before) if is_limited else asked
        state.tuning = Tuning(
            step_size=float(steps[0]),
            length=length_for(self.options.sampler, self.observables.stretch(recent)),
            rounds=state.tuning.rounds + 1,
            settled_at=state.draws,
            step_factors=tuple((steps / steps[0]).tolist()),
        )

    def first_kept(self, state: RunState) -> int:
        return state.draws // 4

    def is_finished(self, state: RunState) -> bool:
        ends_a_stage = state.draws == self._end_of_stage(state.draws)
        return ends_a_stage and self.assess(self.stage(state)).is_final

    def verdict(self, state: RunState) -> Verdict:
        return self.assess(self.stage(state)).verdict

    def status(self, state: RunState) -> tuple[float, str]:
        done = state.draws / self._end_of_stage(state.draws + 1)
        return done, self.assess(self.stage(state)).status


def _cautious(asked: float, before: float) -> float:
    """Return MCLMC's next step.

    One stiff direction adds little to the energy error until the step makes it unstable, and then
    a thousand times the target. That would spoil a whole stage, so a step that is about right is
    never lengthened.
    """
    return _LENGTHENING * before if asked > _FAR_TOO_SHORT * before else min(asked, before)
