"""From a problem to its measured effective width. Nothing here uses the theory."""

import time
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from bayes_fl.mcmc import ChainOptions, Walker, initial_tuning, length_for, precision_for
from bayes_fl.numerics import ThreadMap, jax_threads
from bayes_fl.posterior import make_target, sampling_memory, start_rows, stretch_for
from bayes_fl.teacher import FOUND_IN_DRAW, Problem, stream
from bayes_fl.utils import known_keys, progress_bar, require_memory
from bayes_fl.width._measurements import Estimates, Measurements
from bayes_fl.width._options import WidthOptions, require_features
from bayes_fl.width._potential import UmbrellaPotential, flat_potential
from bayes_fl.width._result import Width, conclude
from bayes_fl.width._schedule import Schedule, count_errors
from bayes_fl.width._umbrella import Windows

_CHAINS = 2
_ADAPTING = 8  # chunks with full corrections of the step
_BRACKET_GRADIENTS = 2000  # of each chain, or a twentieth of the budget if that is less


def measure_width(problem: Problem, *, progress: bool = False, **options: Any) -> Width:
    """Measure how many features the posterior of the problem's instance holds at equilibrium.

    It uses the teacher's rows, and nothing of the theory's k_c or thresholds.

    Args:
        problem: Its seed determines the instance.
        progress: Show a progress bar on standard error.
        tolerance: Stop when the mean count of learned features has this standard error (0.4).
        budget: Gradients over all chains; by default 60,000 to 300,000, by size, and more for a longer dwell.
        dwell: Draws in each window (16). More makes the lag smaller; dense readouts need about 64.
        sampler: `mclmc` (default) or `hmc`.
        dtype: `float32` or `float64`. By default the second is used below a noise variance of 1e-4.
    """
    began = time.monotonic()
    options = known_keys("width option", options, [field.name for field in fields(WidthOptions)])
    chosen = WidthOptions(**options)
    require_features(problem)
    if "dtype" not in options:
        chosen = replace(chosen, dtype=precision_for(problem.noise_var, problem.model.power))
    require_memory(
        "Measuring this width", sampling_memory(problem.d, problem.k, problem.n, asdict(chosen))
    )
    with jax_threads(_CHAINS, chosen.dtype) as each, progress_bar("width", progress) as report:
        run = _Measurement(problem, chosen, each, report)
        k_lower = min(run.relax(planted=0))
        k_upper = max(run.relax(planted=problem.k))
        found = run.drag()
    divergences = sum(walker.divergences for walker in run.walkers)
    counts = k_lower, k_upper, run.gradients, divergences
    return conclude(
        problem, chosen, found, run.measurements.profiles, *counts, time.monotonic() - began
    )


class _Measurement:
    def __init__(
        self,
        problem: Problem,
        options: WidthOptions,
        each: ThreadMap,
        report: Callable[[float, str], None],
    ) -> None:
        self._problem, self._options, self._each, self._report = problem, options, each, report
        self._budget = options.budget_for(problem.d, problem.k, problem.n)
        self._teacher, X, y = problem.draw()
        self._model, self._rng = problem.model, stream(problem.seed, "method")
        self._target = make_target(self._model, X, y, options.dtype, swaps=True)
        self._flat, self._windows = flat_potential(self._teacher, options.dtype), Windows(problem.d)
        self.measurements = Measurements(problem, self._windows)
        self.walkers: list[Walker] = []
        self._earlier_gradients = 0

    @property
    def gradients(self) -> int:
        return self._earlier_gradients + sum(walker.gradients for walker in self.walkers)

    def relax(self, planted: int) -> list[int]:
        """Start chains with `planted` rows at the teacher, and count the features that each ends with."""
        problem, sampler = self._problem, self._options.sampler
        tuning = initial_tuning(ChainOptions(sampler=sampler), problem.k * problem.d, 1.0)
        self._earlier_gradients = self.gradients
        self.walkers = []
        for rng in self._rng.spawn(_CHAINS):
            self.walkers.append(walker := Walker(sampler, tuning, rng, fade_after=_ADAPTING))
            rows = start_rows(self._model, self._teacher, planted, rng)
            walker.place(np.asarray(self._target.frames[0].from_rows) @ rows, self._options.dtype)
        rounds: list[list[np.ndarray]] = []
        while len(rounds) < 16 or self.walkers[0].gradients < min(
            _BRACKET_GRADIENTS, self._budget / 20
        ):
            rounds.append(
                self._walk(
                    [self._flat] * _CHAINS, 4, f"{'teacher' if planted else 'random'} starts"
                )
            )
            error = np.mean([self.measurements.errors(overlaps).sum() for overlaps in rounds[-1]])
            for walker in self.walkers:
                length = length_for(sampler, stretch_for(float(error), problem.noise_var))
                walker.tuning, walker.divergences = walker.tuning._replace(length=length), 0
        overlaps = np.concatenate(rounds, axis=1)
        if planted:
            for chain in overlaps:
                self.measurements.watch(chain[len(chain) // 4 :], np.ones(problem.k, bool))
        return np.sum(
            overlaps[:, -overlaps.shape[1] // 8 :].mean(axis=1) > FOUND_IN_DRAW, axis=1
        ).tolist()

    def drag(self) -> Estimates:
        """Drag the marginal features to and fro, in the chains that `relax` left."""
        schedules = [
            Schedule(self._flat, self._windows, self.measurements, self._rng) for _ in self.walkers
        ]
        passes = np.zeros(self._problem.k, dtype=int)
        found, status = self.measurements.estimates(), "dragging features"
        # However sure the free draws look, marginal features get the time of one round trip to show themselves.
        least = 2 * len(self._windows.centres)
        tolerance = self._options.tolerance
        while self.gradients < self._budget and (
            least > 0 or np.linalg.norm(count_errors(found, tolerance)) > tolerance
        ):
            overlaps = self._walk(
                [schedule.potential() for schedule in schedules], self._options.dwell, status
            )
            for schedule, drawn in zip(schedules, overlaps, strict=True):
                schedule.record(drawn)
            found, least = self.measurements.estimates(), least - 1
            count_error = count_errors(found, tolerance)
            urgency = np.where(count_error > tolerance / 20, count_error, 0)
            for schedule, other, drawn in zip(schedules, schedules[::-1], overlaps, strict=True):
                # A feature that the other chain is measuring for the first time can wait.
                elsewhere = np.isin(np.arange(count_error.size), other.dragged) & (found.trips == 0)
                schedule.choose(drawn, found, np.where(elsewhere, urgency / 10, urgency), passes)
            status = f"k_c {found.probabilities.sum():.1f} +- {np.linalg.norm(count_error):.1f}"
        return found

    def _walk(
        self, potentials: list[UmbrellaPotential], draws: int, status: str
    ) -> list[np.ndarray]:
        """For each chain, each feature's overlap in each of the next draws."""

        def walk(walker: Walker, potential: UmbrellaPotential) -> np.ndarray:
            return potential.overlaps(
                walker.walk(replace(self._target, potential=potential), draws)
            ).astype(float)

        self._report(self.gradients / self._budget, f"{status}, {self.gradients:,} gradients")
        return self._each(walk, self.walkers, potentials)


def free_overlaps(problem: Problem, draws: int) -> np.ndarray:
    """The brute-force check: (chain, draw, feature) overlaps in chains from the teacher, with no potential."""
    with jax_threads(_CHAINS, "float32") as each:
        run = _Measurement(problem, WidthOptions(), each, lambda *_: None)
        run.relax(problem.k)
        return np.array(run._walk([run._flat] * _CHAINS, draws, ""))
