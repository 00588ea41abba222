"""The loop that advances all chains round by round. Each chain has a thread, and JAX releases the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np

from bayes_fl.model._problem import Instance, stream
from bayes_fl.posterior._density import make_target, value_and_gradient, whitening
from bayes_fl.posterior._kernels import Chain, Stats, advance, buffer_size
from bayes_fl.posterior._options import Options
from bayes_fl.posterior._scoring import Scorer
from bayes_fl.posterior._starts import start_rows
from bayes_fl.posterior._state import RunState
from bayes_fl.posterior._student import Student
from bayes_fl.posterior._trace import Trace
from bayes_fl.posterior._tuning import initial_tuning, retune, stretch_for
from bayes_fl.posterior._verdict import Verdict, judge

_RESERVOIR = 128  # draws a chain
BURN_IN = 0.2  # of all draws, or the warm-up if that is longer
_UNUSED_STATS = {"hmc": {"energy_error"}, "nuts": {"energy_error"}, "mclmc": {"acceptance_rate", "energy"}}

_evaluate = jax.jit(value_and_gradient, static_argnames="units")


class Run:
    """The fixed parts of a run. Its methods create, advance and judge a `RunState`."""

    def __init__(self, student: Student, instance: Instance, options: Options, seed: int, pool: Executor) -> None:
        self._student, self._instance, self._options, self._pool = student, instance, options, pool
        self._d = instance.X.shape[1]
        self._dimension = student.readouts.size * self._d
        self._score = Scorer(student, instance.teacher)
        self._rng = stream(seed, "method")
        self._seeds = self._rng.integers(2**32, size=(options.chains, 2), dtype=np.uint32)
        with self._precision():
            self._target = make_target(student, instance.X, instance.y, options.dtype)

    def begin(self, planted: int, expected_error: float) -> RunState:
        """Chains with `planted` rows at the teacher. The error only sets the first trajectory length."""
        student, options = self._student, self._options
        to_rows = whitening(student, *self._instance.X.shape)

        def chain(rng: np.random.Generator) -> Chain:
            rows = start_rows(student, self._instance.teacher.rows, planted, rng)
            position = np.linalg.solve(to_rows, rows).astype(options.dtype)
            momentum = rng.standard_normal(rows.shape)
            momentum = (momentum / np.linalg.norm(momentum)).astype(options.dtype)
            return Chain(*jax.device_get((position, momentum, *_evaluate(student.units, self._target, position))))

        stretch = stretch_for(expected_error - student.dropped_power, student.noise_var)
        return RunState(
            self._map(chain, self._rng.spawn(options.chains)),
            initial_tuning(options, self._dimension, stretch),
            Trace(options.max_draws),
            Trace(_RESERVOIR),
            gradients=options.chains,
        )

    def step(self, state: RunState) -> None:
        """One round: draw, score, retune, and drop the burn-in."""
        numbers = state.draws + np.arange(self._round_size(state))
        rows, stats = self._draw(state, numbers)
        state.draws += numbers.size
        state.gradients += int(stats["n_steps"].sum())
        self._record(state, numbers, rows, stats)

        settled = int(np.searchsorted(state.trace.numbers, state.tuning.settled_at))
        # A change discards every draw, which is no use once the budget cannot replace them.
        affordable = state.tuning.warming_up or state.gradients < (self._options.budget or 0) / 2
        if settled < state.trace.numbers.size and affordable and not self.exhausted(state):
            recent = {name: values[:, settled:] for name, values in state.trace.arrays.items()}
            stretch = stretch_for(recent["spread"].mean(), self._student.noise_var)
            state.tuning = retune(state.tuning, self._options, self._dimension, recent, stretch, state.draws)
        for trace in (state.trace, state.reservoir):
            trace.discard_before(max(state.tuning.settled_at, int(BURN_IN * state.draws)))

    def verdict(self, state: RunState) -> Verdict:
        return judge(state.trace.arrays, self._options, self._d, self._student.readouts.size)

    def exhausted(self, state: RunState) -> bool:
        return state.draws > 0 and state.gradients >= (self._options.budget or 0)

    def _round_size(self, state: RunState) -> int:
        """Rounds grow with the run, so that judging it stays cheap and it overshoots by a few per cent."""
        if state.tuning.warming_up:
            size = 1 if self._dimension >= 2000 else 4
        else:
            size = min(max(4, state.draws // 16), buffer_size(self._dimension))
        if not state.draws:
            return 1
        affordable = ((self._options.budget or 0) - state.gradients) * state.draws / state.gradients
        return int(np.clip(np.ceil(affordable), 1, size))

    def _draw(self, state: RunState, numbers: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        sampler, dtype = self._options.sampler, self._options.dtype
        # The same for every chain, so that none waits for another.
        jitter_rng = np.random.default_rng([*self._seeds[0], numbers[0]])
        jitters = jitter_rng.random(buffer_size(self._dimension)).astype(dtype)
        settings = np.array([state.tuning.step_size, state.tuning.length], dtype)

        def run(chain: Chain, seed: np.ndarray) -> tuple[Chain, np.ndarray, np.ndarray]:
            span = np.int32(numbers[0]), jitters, np.int32(numbers.size)
            rules = sampler, self._student.units, self._options.swaps
            return jax.device_get(advance(*rules, self._target, chain, seed, *span, *settings))

        chains, rows, tables = zip(*self._map(run, state.chains, self._seeds), strict=True)
        state.chains = list(chains)
        table = np.array(tables)[:, : numbers.size]
        stats = {name: table[..., i] for i, name in enumerate(Stats._fields) if name not in _UNUSED_STATS[sampler]}
        stats |= {"n_steps": stats["n_steps"].astype(int), "diverging": stats["diverging"] > 0}
        stats["step_size"] = np.full(table.shape[:2], state.tuning.step_size)
        return np.array([drawn[: numbers.size] for drawn in rows]), stats

    def _record(self, state: RunState, numbers: np.ndarray, rows: np.ndarray, stats: dict[str, np.ndarray]) -> None:
        stored = state.reservoir.wants(numbers)
        state.reservoir.extend(numbers[stored], {"weights": rows[:, stored]})
        kept = np.flatnonzero(state.trace.wants(numbers))
        if kept.size:
            halves = self._map(self._score, [rows[:, half] for half in np.array_split(kept, min(2, kept.size))])
            arrays = {name: np.concatenate([half[name] for half in halves], axis=1) for name in halves[0]}
            arrays |= {name: values[:, kept] for name, values in stats.items()}
            if self._options.keep_weights:
                arrays["weights"] = rows[:, kept]
            state.trace.extend(numbers[kept], arrays)
        state.trace.arrays["diverging"][:, -1] |= stats["diverging"].any(axis=1) & (kept.size < numbers.size)

    def _map(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        def call(*values: Any) -> Any:
            with self._precision():  # JAX's setting is local to a thread
                return function(*values)

        return list(self._pool.map(call, *arguments))

    def _precision(self) -> Any:
        return jax.enable_x64(self._options.dtype == "float64")
