"""The driver: it advances all chains round by round, until the schedule is content or the budget ends."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from bayes_fl.mcmc._kernels import TREE_STATS, Chain, tree_stats
from bayes_fl.mcmc._loop import Target, advance, advance_together, chunk_size, new_chain
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._schedules import Schedule, UntilMixed
from bayes_fl.mcmc._state import Checkpoint, RunState, load_checkpoint, save_checkpoint
from bayes_fl.mcmc._trace import Trace
from bayes_fl.mcmc._tuning import initial_tuning
from bayes_fl.mcmc._verdict import Draws, Observables
from bayes_fl.numerics import COMPILER_OPTIONS, ThreadMap, jax_threads, on_accelerator
from bayes_fl.utils import InputError, progress_bar
from bayes_fl.verdict import Verdict

CHECKPOINT_SECONDS = 20.0
_RESERVOIR = 128  # draws a chain

Start = (
    Callable[[np.random.Generator], np.ndarray] | np.ndarray
)  # draws a position, or holds one for each chain


def run_chains(
    target: Target,
    start: Start,
    observables: Observables,
    options: ChainOptions,
    rng: np.random.Generator,
    *,
    schedule: Schedule | None = None,
    stretch: float = 1.0,
    checkpoint: Checkpoint | None = None,
    progress: bool = False,
    starting_seconds: float = 0.0,
    resumed: RunState | None = None,
) -> tuple[RunState, Verdict]:
    """Sample `target` from the `start`, by default until the chains have mixed.

    `stretch` is how much wider the target is than its curvature says. It holds until there are draws.
    The `starting_seconds` that the caller has spent count in the run's time, and so in a checkpoint's.
    The run continues the state `resumed` that an earlier call with the same `rng` returned, or else the checkpoint's.

    Returns:
        The state in which the chains ended, and the verdict on its draws.
    """
    began = saved = time.monotonic()
    schedule = schedule or UntilMixed(observables, options)
    with (
        jax_threads(options.chains, options.dtype) as each,
        progress_bar(options.sampler, progress) as report,
    ):
        run = _Run(target, observables, options, schedule, rng, each)
        stored = load_checkpoint(checkpoint) if checkpoint and not resumed else None
        state = resumed or stored or run.begin(start, stretch)
        for name in TREE_STATS:  # they are derived again at the end
            state.trace.arrays.pop(name, None)
        state.trace.capacity = schedule.capacity(state.dimension)
        earlier = state.seconds = state.seconds + starting_seconds
        if not np.isfinite([chain.logdensity for chain in state.chains]).all():
            raise InputError(
                f"The log density overflows {options.dtype} at the start. Is noise_var too small?"
            )
        while not (run.exhausted(state) or (state.draws and schedule.is_finished(state))):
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
        return state, schedule.verdict(state)


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def _evaluate(target: Target, position: np.ndarray) -> Any:
    with jax.default_matmul_precision("highest"):
        return target.evaluate(jax.numpy.asarray(position))


class _Run:
    """The fixed parts of a run. Its methods create and advance a `RunState`."""

    def __init__(
        self,
        target: Target,
        observables: Observables,
        options: ChainOptions,
        schedule: Schedule,
        rng: np.random.Generator,
        each: ThreadMap,
    ) -> None:
        self._target = target
        self._observables = observables
        self._options = options
        self._schedule = schedule
        self._rng = rng
        self._each = each
        self._budget = options.budget or np.inf
        self._seeds = rng.integers(2**32, size=(options.chains, 2), dtype=np.uint32)

    def begin(self, start: Start, stretch: float) -> RunState:
        def chain(index: int, rng: np.random.Generator) -> Chain:
            first = start(rng) if callable(start) else start[index]
            position, momentum, *_ = new_chain(first, self._options.dtype, rng)
            return Chain(position, momentum, *jax.device_get(_evaluate(self._target, position)))

        chains = self._each(
            chain, range(self._options.chains), self._rng.spawn(self._options.chains)
        )
        dimension = chains[0].position.size
        tuning = initial_tuning(self._options, dimension, stretch)
        return RunState(
            chains,
            tuning,
            Trace(self._schedule.capacity(dimension)),
            Trace(_RESERVOIR),
            gradients=len(chains),
        )

    def step(self, state: RunState) -> None:
        """One round: draw, observe, retune, and drop the burn-in."""
        numbers = range(state.draws, state.draws + self._round_size(state))
        records, stats = self._draw(state, numbers)
        state.draws += len(numbers)
        state.gradients += int(stats["n_steps"].sum())
        self._record(state, np.array(numbers), records, stats)

        settled = int(np.searchsorted(state.trace.numbers, state.tuning.settled_at))
        if settled < state.trace.numbers.size and not self.exhausted(state):
            recent = {name: values[:, settled:] for name, values in state.trace.arrays.items()}
            self._schedule.retune(state, recent)
        for trace in (state.trace, state.reservoir):
            trace.discard_before(self._schedule.first_kept(state))

    def exhausted(self, state: RunState) -> bool:
        return state.draws > 0 and state.gradients >= self._budget

    def status(self, state: RunState) -> tuple[float, str]:
        done, line = self._schedule.status(state)
        return max(done, state.gradients / self._budget), f"{line}, {state.gradients:,} gradients"

    def _round_size(self, state: RunState) -> int:
        if not state.draws:
            return 1
        affordable = np.ceil((self._budget - state.gradients) * state.draws / state.gradients)
        return int(np.clip(affordable, 1, self._schedule.round_size(state)))

    def _draw(self, state: RunState, numbers: range) -> tuple[np.ndarray, Draws]:
        """A CPU gives each chain a thread. An accelerator is kept busy only by all the chains as one batch."""
        # The same for every chain, so that none waits for another.
        jitters = np.random.default_rng([*self._seeds[0], numbers[0]]).random(
            chunk_size(state.dimension)
        )
        sampler, target = self._options.sampler, self._target
        paces = np.array([state.tuning.of_chain(index) for index in range(len(state.chains))])

        def run(chain: Chain, pace: np.ndarray, seed: np.ndarray) -> Any:
            return advance(sampler, target, chain, pace, seed, jitters, numbers)

        if on_accelerator():
            advanced = advance_together(
                sampler, target, state.chains, paces, self._seeds, jitters, numbers
            )
        else:
            advanced = self._each(run, state.chains, paces, self._seeds)
        chains, records, each = zip(*advanced, strict=True)
        state.chains = list(chains)
        stats = {name: np.array([one[name] for one in each]) for name in each[0]}
        return np.array(records), stats | {"step_size": np.tile(paces[:, :1], len(numbers))}

    def _record(
        self, state: RunState, numbers: np.ndarray, records: np.ndarray, stats: Draws
    ) -> None:
        stored = state.reservoir.wants(numbers)
        state.reservoir.extend(numbers[stored], {"weights": records[:, stored]})
        kept = np.flatnonzero(state.trace.wants(numbers))
        if kept.size:
            parts = [records[:, half] for half in np.array_split(kept, min(2, kept.size))]
            halves = self._each(self._observables.observe, parts)
            arrays = {
                name: np.concatenate([half[name] for half in halves], axis=1) for name in halves[0]
            }
            arrays |= {name: values[:, kept] for name, values in stats.items()}
            if self._options.keep_weights:
                arrays["weights"] = records[:, kept]
            state.trace.extend(numbers[kept], arrays)
        state.trace.arrays["diverging"][:, -1] |= stats["diverging"].any(axis=1) & (
            kept.size < numbers.size
        )
