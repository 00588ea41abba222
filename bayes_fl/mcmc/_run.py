"""The two ways to advance chains.

`run_chains` advances many chains on a fixed target, round by round, until their schedule is content
or the budget ends. A `Walker` is one chain whose target may change as it goes.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from bayes_fl.mcmc._diagnostics import Draws, Observables
from bayes_fl.mcmc._kernels import (
    TREE_STATS,
    Chain,
    Chunk,
    OwnKernel,
    Target,
    advance,
    advance_together,
    chunk_size,
    new_chain,
    tree_stats,
)
from bayes_fl.mcmc._options import ChainOptions
from bayes_fl.mcmc._schedules import Schedule, UntilMixed
from bayes_fl.mcmc._state import Checkpoint, RunState, Trace, load_checkpoint, save_checkpoint
from bayes_fl.mcmc._tuning import (
    MAX_STEP,
    SMOOTH,
    StepLimits,
    Tuning,
    energy_variance,
    initial_tuning,
    step_change,
)
from bayes_fl.numerics import COMPILER_OPTIONS, ThreadMap, jax_threads, on_accelerator
from bayes_fl.utils import InputError, progress_bar
from bayes_fl.verdict import Verdict

CHECKPOINT_SECONDS = 20.0
_FAR_OFF = 20  # times the energy variance that is aimed at
_RESERVOIR = 128  # whole draws that each chain keeps


def run_chains(
    target: Target | Sequence[Target],
    start: Any,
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
    """Sample the `target` from the `start`, and return the final state and the verdict on it.

    Args:
        target: One for all chains, or the same density in each chain's own coordinates.
        start: A position for each chain.
        schedule: When to tune, judge and stop. By default the run ends once the chains have mixed.
        stretch: How much wider the target is than its curvature says, until there are draws.
        starting_seconds: What the caller has spent, which counts in the run's time.
        resumed: What an earlier call with the same `rng` returned, to go on from in place of the
            checkpoint.
    """
    began = saved = time.monotonic()
    schedule = schedule or UntilMixed(observables, options)
    targets = [target] * options.chains if isinstance(target, Target) else list(target)
    with (
        jax_threads(options.chains, options.dtype) as each,
        progress_bar(options.sampler, progress) as report,
    ):
        run = _Run(targets, observables, options, schedule, rng, each)
        stored = load_checkpoint(checkpoint) if checkpoint and not resumed else None
        state = resumed or stored or run.begin(start, stretch)
        for name in TREE_STATS:  # they are derived again at the end
            state.trace.arrays.pop(name, None)
        state.trace.capacity = schedule.capacity(state.dimension)
        earlier_seconds = state.seconds = state.seconds + starting_seconds
        if not np.isfinite([chain.logdensity for chain in state.chains]).all():
            raise InputError(
                f"The log density overflows {options.dtype} at the start. Is noise_var too small?"
            )

        while not run.is_over(state):
            run.step(state)
            if progress:
                report(*run.status(state))
            state.seconds = earlier_seconds + time.monotonic() - began
            if checkpoint and time.monotonic() - saved > CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, state)
                saved = time.monotonic()

        if checkpoint:
            save_checkpoint(checkpoint, state)
        if options.sampler == "nuts":
            in_trajectories = state.trace.arrays["n_steps"] - targets[0].move_gradients
            state.trace.arrays |= tree_stats(in_trajectories)
        return state, schedule.verdict(state)


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def _evaluate(target: Target, position: np.ndarray) -> Any:
    with jax.default_matmul_precision("highest"):
        return target.evaluate(jax.numpy.asarray(position))


def compile_run(target: Target, shape: tuple[int, ...], options: ChainOptions) -> None:
    """Compile what a CPU needs for chains whose positions have this shape, and draw nothing."""
    chain = new_chain(np.zeros(shape), options.dtype, np.random.default_rng(0))
    no_draws = Chunk(range(0), jitters=np.zeros(chunk_size(chain.position.size)))
    chain = _evaluated(target, chain)
    advance(options.sampler, target, chain, (1.0, 1.0), np.zeros(2, np.uint32), no_draws)


def _evaluated(target: Target, chain: Chain) -> Chain:
    value, gradient = jax.device_get(_evaluate(target, chain.position))
    return chain._replace(logdensity=value, logdensity_grad=gradient)


class _Run:
    """The fixed parts of a run. Its methods create and advance a `RunState`."""

    def __init__(
        self,
        targets: list[Target],
        observables: Observables,
        options: ChainOptions,
        schedule: Schedule,
        rng: np.random.Generator,
        each: ThreadMap,
    ) -> None:
        self._targets = targets
        self._observables = observables
        self._options = options
        self._schedule = schedule
        self._rng = rng
        self._each = each
        self._budget = options.budget or np.inf
        self._seeds = rng.integers(2**32, size=(options.chains, 2), dtype=np.uint32)

    def begin(self, start: Any, stretch: float) -> RunState:
        """Return the state before the first draw."""

        def first_chain(index: int, rng: np.random.Generator) -> Chain:
            chain = new_chain(start[index], self._options.dtype, rng)
            if isinstance(self._targets[index], OwnKernel):  # it has no one density
                return chain._replace(logdensity=np.zeros(()), logdensity_grad=np.zeros(()))
            return _evaluated(self._targets[index], chain)

        count = self._options.chains
        chains = self._each(first_chain, range(count), self._rng.spawn(count))
        dimension = chains[0].position.size
        return RunState(
            chains=chains,
            tuning=initial_tuning(self._options, dimension, stretch),
            trace=Trace(self._schedule.capacity(dimension)),
            reservoir=Trace(_RESERVOIR),
            gradients=count,
        )

    def is_over(self, state: RunState) -> bool:
        """Return whether to stop. Every run makes at least one draw."""
        if not state.draws:
            return False
        return state.gradients >= self._budget or self._schedule.is_finished(state)

    def step(self, state: RunState) -> None:
        """Make one round: draw, observe, retune, and drop the burn-in."""
        numbers = range(state.draws, state.draws + self._round_size(state))
        records, stats = self._draw(state, numbers)
        state.draws += len(numbers)
        state.gradients += int(stats["n_steps"].sum())
        self._record(state, np.array(numbers), records, stats)

        settled = int(np.searchsorted(state.trace.numbers, state.tuning.settled_at))
        if settled < state.trace.numbers.size and state.gradients < self._budget:
            recent = {name: values[:, settled:] for name, values in state.trace.arrays.items()}
            self._schedule.retune(state, recent)
        for trace in (state.trace, state.reservoir):
            trace.discard_before(self._schedule.first_kept(state))

    def status(self, state: RunState) -> tuple[float, str]:
        """Return the fraction done, and a line for the progress bar."""
        done, line = self._schedule.status(state)
        return max(done, state.gradients / self._budget), f"{line}, {state.gradients:,} gradients"

    def _round_size(self, state: RunState) -> int:
        if not state.draws:
            return 1
        affordable = np.ceil((self._budget - state.gradients) * state.draws / state.gradients)
        return int(np.clip(affordable, 1, self._schedule.round_size(state)))

    def _draw(self, state: RunState, numbers: range) -> tuple[np.ndarray, Draws]:
        """Advance the chains, and return their records and statistics."""
        # The jitters are the same for every chain, so that none waits for another.
        jitter_rng = np.random.default_rng([*self._seeds[0], numbers[0]])
        chunk = Chunk(numbers, jitter_rng.random(chunk_size(state.dimension)))
        paces = np.array([state.tuning.of_chain(index) for index in range(len(state.chains))])
        sampler = self._options.sampler
        first = self._targets[0]
        # A CPU gives each chain a thread. An accelerator is kept busy only by all as one batch.
        if isinstance(first, OwnKernel):
            advanced = self._each(partial(first.advance, chunk=chunk), state.chains, self._seeds)
        elif on_accelerator() and all(target is first for target in self._targets):
            advanced = advance_together(sampler, first, state.chains, paces, self._seeds, chunk)
        else:
            one_chain = partial(advance, sampler, chunk=chunk)
            advanced = self._each(one_chain, self._targets, state.chains, paces, self._seeds)

        state.chains = [one.chain for one in advanced]
        stats = {
            name: np.array([one.stats[name] for one in advanced]) for name in advanced[0].stats
        }
        stats.setdefault("step_size", np.tile(paces[:, :1], len(numbers)))
        return np.array([one.records for one in advanced]), stats

    def _record(
        self, state: RunState, numbers: np.ndarray, records: np.ndarray, stats: Draws
    ) -> None:
        stored = state.reservoir.wants(numbers)
        state.reservoir.extend(numbers[stored], {"weights": records[:, stored]})
        kept = np.flatnonzero(state.trace.wants(numbers))
        if kept.size:
            arrays = self._observed(records[:, kept])
            arrays |= {name: values[:, kept] for name, values in stats.items()}
            if self._options.keep_weights:
                arrays["weights"] = records[:, kept]
            state.trace.extend(numbers[kept], arrays)
        if kept.size < numbers.size:  # thinning must not hide a divergence
            state.trace.arrays["diverging"][:, -1] |= stats["diverging"].any(axis=1)

    def _observed(self, records: np.ndarray) -> Draws:
        """Return the observables of these records, with a thread for each half of the draws."""
        parts = np.array_split(records, min(2, records.shape[1]), axis=1)
        halves = self._each(self._observables.observe, parts)
        return {name: np.concatenate([half[name] for half in halves], axis=1) for name in halves[0]}


class Walker:
    """One chain whose target may change as it goes, so that its step never stops adapting.

    Args:
        steps: The least and the largest step size.
        fade_after: The chunks after which the step's corrections grow smaller.
        caution: A factor for the step that it aims at.
        limits: For MCLMC's step.

    Attributes:
        statistics: The sampler's, for each draw of the last chunk.
    """

    def __init__(
        self,
        sampler: str,
        tuning: Tuning,
        rng: np.random.Generator,
        steps: tuple[float, float] = (0, MAX_STEP),
        fade_after: float = np.inf,
        caution: float = 1.0,
        limits: StepLimits = SMOOTH,
    ) -> None:
        self._sampler = sampler
        self._rng = rng
        self._steps = steps[0], min(steps[1], limits.step_size)
        self._limits = limits
        self._fade_after = fade_after
        self._caution = caution
        self.statistics: Draws = {}
        self.tuning = tuning
        self.gradients = 0
        self.divergences = 0

    @property
    def logdensity(self) -> float:
        """The log density where its last walk ended."""
        return float(self._chain.logdensity)

    @property
    def position(self) -> np.ndarray:
        """Where its last walk ended."""
        return self._chain.position

    @property
    def was_far_off(self) -> bool:
        """Whether MCLMC's last chunk diverged, or had an energy error far above the target."""
        variance = energy_variance(self.statistics["energy_error"], self.position.size)
        is_near = variance < _FAR_OFF * self._limits.energy_variance
        return bool(self.statistics["diverging"].any() or not is_near)

    def place(self, position: np.ndarray, dtype: str) -> None:
        """Put the chain at this position, with a new momentum."""
        self._chain = new_chain(position, dtype, self._rng)

    def walk(self, target: Target, draws: int) -> np.ndarray:
        """Return the records of the next draws."""
        size = chunk_size(self._chain.position.size)
        records = []
        for left in range(draws, 0, -size):
            seed = self._rng.integers(2**32, size=2, dtype=np.uint32)
            chunk = Chunk(range(min(size, left)), self._rng.random(size))
            records.append(self._advance(target, seed, chunk))
        return np.concatenate(records)

    def walk_from(self, position: np.ndarray, target: Target, draws: int) -> Any:
        """Return the records of a few draws in float32 from a new position, of any shape."""
        self.place(position, "float32")
        seed = np.array([0, self._rng.integers(2**32)], np.uint32)
        jitters = np.random.default_rng(seed).random(draws)
        return self._advance(target, seed, Chunk(range(draws), jitters))

    def _advance(self, target: Target, seed: np.ndarray, chunk: Chunk) -> Any:
        unevaluated = Chain(self._chain.position, self._chain.momentum)  # the target may be new
        pace = self.tuning.of_chain(0)
        self._chain, records, stats = advance(self._sampler, target, unevaluated, pace, seed, chunk)
        self.gradients += int(stats["n_steps"].sum())
        self.divergences += int(stats["diverging"].sum())

        self.statistics = stats
        dimension = unevaluated.position.size
        change = step_change(self._sampler, dimension, stats, self._limits).log_factor
        change += np.log(self._caution)
        fading = max(1, (self.tuning.rounds - self._fade_after) / 2)
        step_size = np.clip(self.tuning.step_size * np.exp(change / fading), *self._steps)
        self.tuning = self.tuning._replace(
            step_size=float(step_size), rounds=self.tuning.rounds + 1
        )
        return records
