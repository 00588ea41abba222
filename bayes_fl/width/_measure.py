"""From a problem to its measured effective width. Nothing here uses the theory."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, fields
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from bayes_fl._checks import known_keys
from bayes_fl._machine import cores, require_memory
from bayes_fl._progress import progress_bar
from bayes_fl.model._problem import Problem, stream
from bayes_fl.posterior._cost import sampling_memory
from bayes_fl.posterior._density import make_target
from bayes_fl.posterior._options import Options
from bayes_fl.posterior._springs import HELD, Springs, slack_springs
from bayes_fl.posterior._starts import start_rows
from bayes_fl.posterior._student import full_student
from bayes_fl.posterior._tuning import initial_tuning, length_for, stretch_for
from bayes_fl.width._ledger import Estimates, Ledger
from bayes_fl.width._options import WidthOptions, require_features
from bayes_fl.width._result import Width, conclude
from bayes_fl.width._schedule import Schedule, doubts
from bayes_fl.width._umbrella import Windows
from bayes_fl.width._walker import Walker

_CHAINS = 2
_BRACKET_GRADIENTS = 2000  # of each chain, or a twentieth of the budget if that is less


def measure_width(problem: Problem, *, progress: bool = False, **options: Any) -> Width:
    """Measure how many features the posterior of the problem's instance holds at equilibrium.

    It uses the teacher's rows, and nothing of the theory's k_c or thresholds.

    Args:
        progress: Show a progress bar on standard error.
        tolerance: Stop when the mean count of learned features has this standard error (0.4).
        budget: Gradients over all chains; by default 60,000 to 300,000, by size, and more for a longer dwell.
        dwell: Draws under each spring (16). More makes the lag smaller; dense readouts need about 64.
        sampler: `mclmc` (default) or `hmc`.
        dtype: `float32` (default) or `float64`.
    """
    began = time.monotonic()
    chosen = WidthOptions(**known_keys("width option", options, [field.name for field in fields(WidthOptions)]))
    require_features(problem)
    require_memory("Measuring this width", sampling_memory(problem.d, problem.k, problem.n, asdict(chosen)))
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(_CHAINS, cores())) as pool,
        progress_bar("width", progress) as report,
    ):
        run = _Measurement(problem, chosen, pool, report)
        k_lower = min(run.relax(planted=0))
        k_upper = max(run.relax(planted=problem.k))
        found = run.drag()
    divergences = sum(walker.divergences for walker in run.walkers)
    counts = k_lower, k_upper, run.gradients, divergences
    return conclude(problem, chosen, found, run.ledger.profiles, *counts, time.monotonic() - began)


class _Measurement:
    def __init__(
        self, problem: Problem, options: WidthOptions, pool: Executor, report: Callable[[float, str], None]
    ) -> None:
        self._problem, self._options, self._pool, self._report = problem, options, pool, report
        self._budget = options.budget_for(problem.d, problem.k, problem.n)
        self._teacher, X, y = problem.draw()
        self._student, self._rng = full_student(problem), stream(problem.seed, "method")
        with jax.enable_x64(options.dtype == "float64"):
            self._target = make_target(self._student, X, y, options.dtype)
        self._slack, self._windows = slack_springs(self._teacher, options.dtype), Windows(problem.d)
        self.ledger = Ledger(problem, self._windows)
        self.walkers: list[Walker] = []
        self._earlier_gradients = 0

    @property
    def gradients(self) -> int:
        return self._earlier_gradients + sum(walker.gradients for walker in self.walkers)

    def relax(self, planted: int) -> list[int]:
        """Start chains with `planted` rows at the teacher, and count the features that each ends with."""
        problem, sampler = self._problem, self._options.sampler
        tuning = initial_tuning(Options(sampler=sampler), problem.k * problem.d, 1.0)
        self._earlier_gradients = self.gradients
        self.walkers = [
            Walker(
                sampler,
                self._student.units,
                self._target,
                start_rows(self._student, self._teacher.rows, planted, rng),
                tuning,
                rng,
            )
            for rng in self._rng.spawn(_CHAINS)
        ]
        rounds: list[list[np.ndarray]] = []
        while len(rounds) < 16 or self.walkers[0].gradients < min(_BRACKET_GRADIENTS, self._budget / 20):
            rounds.append(self._walk([self._slack] * _CHAINS, 4, f"{'teacher' if planted else 'random'} starts"))
            error = np.mean([self.ledger.errors(holds).sum() for holds in rounds[-1]])
            for walker in self.walkers:
                length = length_for(sampler, stretch_for(float(error), problem.noise_var))
                walker.tuning, walker.divergences = walker.tuning._replace(length=length), 0
        holds = np.concatenate(rounds, axis=1)
        if planted:
            for chain in holds:
                self.ledger.watch(chain[len(chain) // 4 :], np.ones(problem.k, bool))
        return np.sum(holds[:, -holds.shape[1] // 8 :].mean(axis=1) > HELD, axis=1).tolist()

    def drag(self) -> Estimates:
        """Drag the marginal features to and fro, in the chains that `relax` left."""
        schedules = [Schedule(self._slack, self._windows, self.ledger, self._rng) for _ in self.walkers]
        passes = np.zeros(self._problem.k, dtype=int)
        found, status = self.ledger.estimates(), "dragging features"
        # However sure the free draws look, marginal features get the time of one round trip to show themselves.
        least = 2 * len(self._windows.centres)
        tolerance = self._options.tolerance
        while self.gradients < self._budget and (least > 0 or np.linalg.norm(doubts(found, tolerance)) > tolerance):
            holds = self._walk([schedule.springs() for schedule in schedules], self._options.dwell, status)
            for schedule, drawn in zip(schedules, holds, strict=True):
                schedule.record(drawn)
            found, least = self.ledger.estimates(), least - 1
            doubt = doubts(found, tolerance)
            urgency = np.where(doubt > tolerance / 20, doubt, 0)
            for schedule, other, drawn in zip(schedules, schedules[::-1], holds, strict=True):
                # A feature that the other chain is measuring for the first time can wait.
                elsewhere = np.isin(np.arange(doubt.size), other.dragged) & (found.trips == 0)
                schedule.choose(drawn, found, np.where(elsewhere, urgency / 10, urgency), passes)
            status = f"k_c {found.probabilities.sum():.1f} +- {np.linalg.norm(doubt):.1f}"
        return found

    def _walk(self, springs: list[Springs], draws: int, status: str) -> list[np.ndarray]:
        self._report(self.gradients / self._budget, f"{status}, {self.gradients:,} gradients")
        return list(self._pool.map(Walker.walk, self.walkers, springs, [draws] * _CHAINS))
