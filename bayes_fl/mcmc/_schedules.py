"""How a run is paced: the size of its rounds, when it tunes, which draws it keeps, and when it is judged."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bayes_fl.mcmc._diagnostics import diagnose
from bayes_fl.mcmc._loop import chunk_size
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._state import RunState
from bayes_fl.mcmc._tuning import Tuning, corrected_step, length_for, retune
from bayes_fl.mcmc._verdict import Draws, Observables, failed_checks, judge
from bayes_fl.verdict import Verdict

BURN_IN = 0.2  # of a long chain's draws, or the warm-up if that is longer
# The draws of a chain in the first stage. A trajectory of HMC or NUTS is twice as long as a draw of MCLMC.
FIRST_STAGE = {"mclmc": 12, "hmc": 8, "nuts": 8}
_SCORED = 128  # draws a chain. Scoring one compares every pair of chains, and neighbouring draws say little more.
_LENGTHENING = 1.1  # of MCLMC's step, from one stage to the next
_FAR_TOO_SHORT = 1.45  # and only if its energy error asks for this much
_SMALL = 512  # coordinates
_LONGEST_ROUND = 32  # draws, so that progress is shown and saved


class Schedule(Protocol):
    def capacity(self, dimension: int) -> int:
        """The most draws of a chain to keep."""

    def round_size(self, state: RunState) -> int:
        """The draws that each chain is to make next."""

    def retune(self, state: RunState, recent: Draws) -> None:
        """Before a round. `recent` holds the draws since the tuning last changed."""

    def first_kept(self, state: RunState) -> int:
        """The draws before this one are dropped."""

    def is_finished(self, state: RunState) -> bool: ...

    def verdict(self, state: RunState) -> Verdict: ...

    def status(self, state: RunState) -> tuple[float, str]:
        """The fraction done, and a line for the progress bar."""


class UntilMixed(NamedTuple):
    """A few long chains, which are judged by R-hat and ESS after every round."""

    observables: Observables
    options: ChainOptions

    def capacity(self, dimension: int) -> int:
        return self.options.max_draws

    def round_size(self, state: RunState) -> int:
        """Rounds grow with the run, so that judging it stays cheap and it overshoots by a few per cent."""
        if state.tuning.warming_up:
            return 1 if state.dimension >= 2000 else 4
        return min(max(4, state.draws // 16), chunk_size(state.dimension))

    def retune(self, state: RunState, recent: Draws) -> None:
        # A change discards every draw, which is no use once the budget cannot replace them.
        if state.tuning.warming_up or state.gradients < (self.options.budget or np.inf) / 2:
            stretch = self.observables.stretch(recent)
            state.tuning = retune(
                state.tuning, self.options, state.dimension, recent, stretch, state.draws
            )

    def first_kept(self, state: RunState) -> int:
        return max(state.tuning.settled_at, int(BURN_IN * state.draws))

    def is_finished(self, state: RunState) -> bool:
        return not any(
            failed_checks(state.trace.arrays, self.observables, self.options, state.dimension)
        )

    def verdict(self, state: RunState) -> Verdict:
        return judge(state.trace.arrays, self.observables, self.options, state.dimension)

    def status(self, state: RunState) -> tuple[float, str]:
        name = self.observables.watched[0]
        found = diagnose(self.observables.derive(state.trace.arrays)[name])
        if not np.isfinite(found.se):
            return 0.0, "warming up"
        narrow = (self.options.rtol * found.mean / found.se) ** 2 if self.options.rtol else 1
        precise = min(found.ess / self.options.min_ess, narrow, 0.95)
        return precise, f"{name} {found.mean:.4g} +- {found.se:.1g}, ESS {found.ess:.0f}"


def smallness(dimension: int) -> float:
    """How many times the usual draws a target needs, since an average over few coordinates scatters more."""
    return max(1.0, _SMALL / dimension)


class Stage(NamedTuple):
    """Many chains at one length. The estimate comes from their `later` half, and is compared with the `earlier`."""

    later: Draws
    earlier: Draws  # the second quarter, which was the later half of the stage before
    growth: float  # the length, as a multiple of the first stage's
    dimension: int


class Assessment(NamedTuple):
    verdict: Verdict
    is_final: bool  # whether longer chains are not worth their cost
    status: str


def _cautious(asked: float, before: float) -> float:
    """MCLMC's next step.

    One stiff direction adds little to the energy error until the step makes it unstable, and then a thousand times
    the target. That would spoil a whole stage, so a step that is about right is never lengthened.
    """
    return _LENGTHENING * before if asked > _FAR_TOO_SHORT * before else min(asked, before)


class InStages(NamedTuple):
    """Many short chains, whose length doubles until `assess` is content.

    The step is tuned in the first half of the first stage, and then only between stages, so that the draws of an
    estimate all come from one kernel. BlackJAX's adaptations need a hundred or more draws of each chain, which is
    more than a whole run here; the statistics of many chains together replace that length.

    References:
        Margossian and others, "Nested R-hat", arXiv:2110.13017.
        Sountsov, Carroll and Hoffman, "Running Markov chain Monte Carlo on modern hardware and software",
        arXiv:2411.04260.
    """

    observables: Observables
    options: ChainOptions
    assess: Callable[[Stage], Assessment]
    apart_from: int  # the chains from this one on have a step of their own

    @property
    def _first(self) -> int:
        return FIRST_STAGE[self.options.sampler]

    def _end_of_stage(self, draws: int) -> int:
        """The least length of a stage that is `draws` or more."""
        length = self._first
        while length < draws:
            length *= 2
        return length

    def stage(self, state: RunState) -> Stage:
        """At any length, since a budget can end within a stage."""
        numbers, arrays = state.trace.numbers, state.trace.arrays
        half = min(int(np.searchsorted(numbers, state.draws // 2)), numbers.size - 1)
        later = {name: values[:, half:] for name, values in arrays.items()}
        earlier = {name: values[:, : max(half, 1)] for name, values in arrays.items()}
        return Stage(later, earlier, state.draws / self._first, state.dimension)

    def capacity(self, dimension: int) -> int:
        if self.options.asks_for_mixing or self.options.asks_for_precision:
            return self.options.max_draws
        return min(self.options.max_draws, round(_SCORED * smallness(dimension)))

    def round_size(self, state: RunState) -> int:
        if state.draws < self._first // 2:
            return 1
        left = self._end_of_stage(state.draws + 1) - state.draws
        return min(
            left, round(_LONGEST_ROUND * smallness(state.dimension)), chunk_size(state.dimension)
        )

    def retune(self, state: RunState, recent: Draws) -> None:
        if state.draws > self._first // 2 and state.draws != self._end_of_stage(state.draws):
            return
        steps = np.empty(len(state.chains))
        for group in filter(None, (range(self.apart_from), range(self.apart_from, steps.size))):
            own = {name: values[group.start : group.stop] for name, values in recent.items()}
            before = state.tuning.of_chain(group.start)[0]
            step = corrected_step(before, self.options, state.dimension, own)
            is_limited = self.options.sampler == "mclmc" and state.draws >= self._first
            steps[group] = _cautious(step, before) if is_limited else step
        length = length_for(self.options.sampler, self.observables.stretch(recent))
        factors = tuple((steps / steps[0]).tolist())
        state.tuning = Tuning(
            float(steps[0]), length, state.tuning.rounds + 1, state.draws, factors
        )

    def first_kept(self, state: RunState) -> int:
        return state.draws // 4

    def is_finished(self, state: RunState) -> bool:
        return (
            state.draws == self._end_of_stage(state.draws)
            and self.assess(self.stage(state)).is_final
        )

    def verdict(self, state: RunState) -> Verdict:
        return self.assess(self.stage(state)).verdict

    def status(self, state: RunState) -> tuple[float, str]:
        done = state.draws / self._end_of_stage(state.draws + 1)
        return done, self.assess(self.stage(state)).status
