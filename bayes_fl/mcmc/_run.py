"""The driver: it advances all chains round by round, until the verdict passes or the budget ends."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from bayes_fl.mcmc._diagnostics import diagnose
from bayes_fl.mcmc._kernels import Chain, tree_stats
from bayes_fl.mcmc._loop import Target, advance, chunk_size, new_chain
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._state import Checkpoint, RunState, load_checkpoint, save_checkpoint
from bayes_fl.mcmc._threads import ThreadMap, chain_threads
from bayes_fl.mcmc._trace import Trace
from bayes_fl.mcmc._tuning import initial_tuning, retune
from bayes_fl.mcmc._verdict import Draws, Observables, failed_checks, judge
from bayes_fl.utils import InputError, progress_bar
from bayes_fl.verdict import Verdict

BURN_IN = 0.2  # of all draws, or the warm-up if that is longer
CHECKPOINT_SECONDS = 20.0
_RESERVOIR = 128  # draws a chain

Start = Callable[[np.random.Generator], np.ndarray] | np.ndarray  # draws a position, or holds one for each chain


def run_chains(
    target: Target,
    start: Start,
    observables: Observables,
    options: ChainOptions,
    rng: np.random.Generator,
    *,
    stretch: float = 1.0,
    checkpoint: Checkpoint | None = None,
    progress: bool = False,
) -> tuple[RunState, Verdict]:
    """Sample `target` from the `start`. `stretch` holds until there are draws."""
    began = saved = time.monotonic()
    with chain_threads(options.chains, options.dtype) as each, progress_bar(options.sampler, progress) as report:
        run = _Run(target, observables, options, rng, each)
        state = (load_checkpoint(checkpoint) if checkpoint else None) or run.begin(start, stretch)
        earlier = state.seconds
        if not np.isfinite([chain.logdensity for chain in state.chains]).all():
            raise InputError(f"The log density overflows {options.dtype} at the start. Is noise_var too small?")
        while not (run.exhausted(state) or (state.draws and run.passes(state))):
            run.step(state)
            if progress:
                report(*run.status(state))
            state.seconds = earlier + time.monotonic() - began
            if checkpoint and time.monotonic() - saved > CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, state)
                saved = time.monotonic()
        if checkpoint:
            save_checkpoint(checkpoint, state)
        if options.sampler == "nuts":
            state.trace.arrays |= tree_stats(state.trace.arrays["n_steps"] - target.move_gradients)
        return state, run.verdict(state)


@jax.jit
def _evaluate(target: Target, position: np.ndarray) -> Any:
    return target.evaluate(jax.numpy.asarray(position))


class _Run:
    """The fixed parts of a run. Its methods create, advance and judge a `RunState`."""

    def __init__(
        self, target: Target, observables: Observables, options: ChainOptions, rng: np.random.Generator, each: ThreadMap
    ) -> None:
        self._target, self._observables, self._options, self._rng, self._each = target, observables, options, rng, each
        self._budget = options.budget or np.inf
        self._seeds = rng.integers(2**32, size=(options.chains, 2), dtype=np.uint32)

    def begin(self, start: Start, stretch: float) -> RunState:
        def chain(index: int, rng: np.random.Generator) -> Chain:
            first = start(rng) if callable(start) else start[index]
            position, momentum, *_ = new_chain(first, self._options.dtype, rng)
            return Chain(position, momentum, *jax.device_get(_evaluate(self._target, position)))

        chains = self._each(chain, range(self._options.chains), self._rng.spawn(self._options.chains))
        tuning = initial_tuning(self._options, chains[0].position.size, stretch)
        return RunState(chains, tuning, Trace(self._options.max_draws), Trace(_RESERVOIR), gradients=len(chains))

    def step(self, state: RunState) -> None:
        """One round: draw, observe, retune, and drop the burn-in."""
        numbers = range(state.draws, state.draws + self._round_size(state))
        records, stats = self._draw(state, numbers)
        state.draws += len(numbers)
        state.gradients += int(stats["n_steps"].sum())
        self._record(state, np.array(numbers), records, stats)

        settled = int(np.searchsorted(state.trace.numbers, state.tuning.settled_at))
        # A change discards every draw, which is no use once the budget cannot replace them.
        affordable = state.tuning.warming_up or state.gradients < self._budget / 2
        if settled < state.trace.numbers.size and affordable and not self.exhausted(state):
            recent = {name: values[:, settled:] for name, values in state.trace.arrays.items()}
            stretch = self._observables.stretch(recent)
            state.tuning = retune(state.tuning, self._options, state.dimension, recent, stretch, state.draws)
        for trace in (state.trace, state.reservoir):
            trace.discard_before(max(state.tuning.settled_at, int(BURN_IN * state.draws)))

    def verdict(self, state: RunState) -> Verdict:
        return judge(state.trace.arrays, self._observables, self._options, state.dimension)

    def passes(self, state: RunState) -> bool:
        return not any(failed_checks(state.trace.arrays, self._observables, self._options, state.dimension))

    def exhausted(self, state: RunState) -> bool:
        return state.draws > 0 and state.gradients >= self._budget

    def status(self, state: RunState) -> tuple[float, str]:
        """The fraction done, and a line for the progress bar."""
        options, name, spent = self._options, self._observables.watched[0], state.gradients / self._budget
        found = diagnose(self._observables.derive(state.trace.arrays)[name])
        if not np.isfinite(found.se):
            return spent, f"warming up, {state.gradients:,} gradients"
        narrow = (options.rtol * found.mean / found.se) ** 2 if options.rtol else 1
        precise = min(found.ess / options.min_ess, narrow, 0.95)
        status = f"{name} {found.mean:.4g} +- {found.se:.1g}, ESS {found.ess:.0f}, {state.gradients:,} gradients"
        return max(spent, precise), status

    def _round_size(self, state: RunState) -> int:
        """Rounds grow with the run, so that judging it stays cheap and it overshoots by a few per cent."""
        if not state.draws:
            return 1
        if state.tuning.warming_up:
            size = 1 if state.dimension >= 2000 else 4
        else:
            size = min(max(4, state.draws // 16), chunk_size(state.dimension))
        return int(np.clip(np.ceil((self._budget - state.gradients) * state.draws / state.gradients), 1, size))

    def _draw(self, state: RunState, numbers: range) -> tuple[np.ndarray, Draws]:
        # The same for every chain, so that none waits for another.
        jitters = np.random.default_rng([*self._seeds[0], numbers[0]]).random(chunk_size(state.dimension))

        def run(chain: Chain, seed: np.ndarray) -> Any:
            return advance(self._options.sampler, self._target, chain, state.tuning, seed, jitters, numbers)

        chains, records, each = zip(*self._each(run, state.chains, self._seeds), strict=True)
        state.chains = list(chains)
        stats = {name: np.array([one[name] for one in each]) for name in each[0]}
        return np.array(records), stats | {"step_size": np.full(stats["lp"].shape, state.tuning.step_size)}

    def _record(self, state: RunState, numbers: np.ndarray, records: np.ndarray, stats: Draws) -> None:
        stored = state.reservoir.wants(numbers)
        state.reservoir.extend(numbers[stored], {"weights": records[:, stored]})
        kept = np.flatnonzero(state.trace.wants(numbers))
        if kept.size:
            parts = [records[:, half] for half in np.array_split(kept, min(2, kept.size))]
            halves = self._each(self._observables.observe, parts)
            arrays = {name: np.concatenate([half[name] for half in halves], axis=1) for name in halves[0]}
            arrays |= {name: values[:, kept] for name, values in stats.items()}
            if self._options.keep_weights:
                arrays["weights"] = records[:, kept]
            state.trace.extend(numbers[kept], arrays)
        state.trace.arrays["diverging"][:, -1] |= stats["diverging"].any(axis=1) & (kept.size < numbers.size)
