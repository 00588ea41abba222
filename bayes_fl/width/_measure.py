"""From a problem to its measured effective width. Nothing here uses the theory."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from scipy import stats

from bayes_fl.density import Targets
from bayes_fl.mcmc import ChainOptions, Walker, initial_tuning, length_for, precision_for
from bayes_fl.numerics import ThreadMap, jax_threads
from bayes_fl.posterior import planted_draw, sampling_memory, stretch_for
from bayes_fl.teacher import FOUND_IN_DRAW, Problem, stream
from bayes_fl.utils import known_keys, progress_bar, require_memory, shows_progress
from bayes_fl.verdict import Finding, Verdict
from bayes_fl.width._dragging import Dragging, count_errors
from bayes_fl.width._measurements import Estimates, Measurements
from bayes_fl.width._options import WidthOptions, require_features
from bayes_fl.width._result import Width
from bayes_fl.width._umbrella import GRID, UmbrellaPotential, Windows, flat_potential

_CHAINS = 2
_ADAPTING = 8  # chunks with full corrections of the step
_BRACKET_GRADIENTS = 2000  # of each chain, or a twentieth of the budget if that is less
_MAX_LAG = 3.0  # nats
_REPLICAS = 400  # of the measurements, each redrawn within their errors
_COUNTS = 25  # that are drawn from each replica
_COARSE = 4  # bins of the estimator in one bin of a reported profile


def measure_width(problem: Problem, *, progress: bool | None = None, **options: Any) -> Width:
    """Return how many features the posterior of the problem's instance holds at equilibrium.

    It uses the teacher's rows, and nothing of the theory's k_c or thresholds.

    Args:
        problem: Its seed determines the instance.
        progress: Whether to show progress. By default it is shown in a terminal or a notebook.
        tolerance: Stop when the mean count of learned features has this standard error (0.4).
        budget: Gradients over all chains. By default it is 60,000 to 300,000, by size, and more
            for a longer dwell.
        dwell: Draws in each window (16). More makes the lag smaller; dense readouts need about 64.
        sampler: `mclmc` (default) or `hmc`.
        dtype: `float32` or `float64`. By default the second is used below a noise variance of 1e-4.

    Returns:
        The count with its interval, each feature's free energy, and the verdict.
    """
    progress = shows_progress(progress)
    began = time.monotonic()
    options = known_keys("width option", options, [field.name for field in fields(WidthOptions)])
    chosen = WidthOptions(**options)
    require_features(problem)
    if "dtype" not in options:
        chosen = replace(
            chosen, dtype=precision_for(problem.assumed_noise_var, problem.model.power)
        )
    memory = sampling_memory(problem.d, problem.k, problem.n, asdict(chosen))
    require_memory("Measuring this width", memory)
    with jax_threads(_CHAINS, chosen.dtype) as each, progress_bar("width", progress) as report:
        chains = _Chains(problem, chosen, each, report)
        k_lower = min(chains.relax(planted=0))
        k_upper = max(chains.relax(planted=problem.k))
        found = chains.drag()

    count_error = count_errors(found, chosen.tolerance)
    counts = _draw_counts(found, count_error, stream(problem.seed, "test"))
    low, median, high = np.quantile(counts, [0.05, 0.5, 0.95], method="inverted_cdf").tolist()
    weights = count_error[found.trips > 0]
    lag = float(np.average(found.lag[found.trips > 0], weights=weights)) if weights.any() else 0.0
    divergences = sum(walker.divergences for walker in chains.walkers)
    profiles = sorted(chains.measurements.profiles.items())
    return Width(
        k_c=int(median),
        k_c_interval=(int(low), int(high)),
        k_c_mean=float(found.probabilities.sum()),
        k_c_se=float(np.linalg.norm(count_error)),
        k_lower=k_lower,
        k_upper=k_upper,
        lag=lag,
        verdict=Verdict.of(_faults(problem, chosen, found, lag, divergences), _doubts(problem)),
        probabilities=found.probabilities,
        free_energies=-found.log_odds,
        free_energies_se=found.se,
        lags=found.lag,
        profile_overlaps=GRID.reshape(-1, _COARSE).mean(axis=1),
        profiles={int(index) + 1: _free_energy(profile) for index, profile in profiles},
        gradients=chains.gradients,
        seconds=time.monotonic() - began,
        settings={"problem": problem.settings(), "options": asdict(chosen)},
    )


def _doubts(problem: Problem) -> list[Finding]:
    if problem.noise_var:
        return []
    sentence = (
        "the labels have no noise, but the count is of a posterior that assumes a noise variance "
        f"of {problem.assumed_noise_var:g}"
    )
    return [Finding("assumed_noise", sentence)]


def free_overlaps(problem: Problem, draws: int) -> np.ndarray:
    """Return the brute-force check: overlaps, as (chain, draw, feature), with no potential."""
    with jax_threads(_CHAINS, "float32") as each:
        chains = _Chains(problem, WidthOptions(), each, lambda *_: None)
        chains.relax(planted=problem.k)
        return np.array(chains.walk([chains.flat] * _CHAINS, draws, status=""))


class _Chains:
    """Two chains on one instance, and what they have measured."""

    def __init__(
        self,
        problem: Problem,
        options: WidthOptions,
        each: ThreadMap,
        report: Callable[[float, str], None],
    ) -> None:
        self._problem = problem
        self._options = options
        self._each = each
        self._report = report
        self._budget = options.budget_for(problem.d, problem.k, problem.n)
        self._rng = stream(problem.seed, "method")
        self._teacher, X, y = problem.draw()
        self._target: Any = Targets(problem.model, X, y, options.dtype, swaps=True).near()
        self._windows = Windows(problem.d)
        self._earlier_gradients = 0
        self.flat = flat_potential(self._teacher, options.dtype)
        self.measurements = Measurements(problem, self._windows)
        self.walkers: list[Walker] = []

    @property
    def gradients(self) -> int:
        return self._earlier_gradients + sum(walker.gradients for walker in self.walkers)

    def relax(self, planted: int) -> list[int]:
        """Start anew with `planted` rows at the teacher, and return each chain's final count."""
        self._start(planted)
        status = "teacher starts" if planted else "random starts"
        enough = min(_BRACKET_GRADIENTS, self._budget / 20)
        rounds: list[list[np.ndarray]] = []
        while len(rounds) < 16 or self.walkers[0].gradients < enough:
            rounds.append(self.walk([self.flat] * _CHAINS, 4, status))
            error = np.mean([self.measurements.errors(overlaps).sum() for overlaps in rounds[-1]])
            stretch = stretch_for(float(error), self._problem.assumed_noise_var)
            length = length_for(self._options.sampler, stretch)
            for walker in self.walkers:
                walker.tuning = walker.tuning._replace(length=length)
                walker.divergences = 0  # those of the descent do no harm

        overlaps = np.concatenate(rounds, axis=1)
        for chain in overlaps if planted else ():
            self.measurements.watch(chain[len(chain) // 4 :], free=np.ones(self._problem.k, bool))
        final = overlaps[:, -overlaps.shape[1] // 8 :].mean(axis=1)
        return np.sum(final > FOUND_IN_DRAW, axis=1).tolist()

    def _start(self, planted: int) -> None:
        sampler = self._options.sampler
        model = self._problem.model
        tuning = initial_tuning(ChainOptions(sampler=sampler), model.layout.size, stretch=1.0)
        self._earlier_gradients = self.gradients
        self.walkers = []
        for rng in self._rng.spawn(_CHAINS):
            walker = Walker(sampler, tuning, rng, fade_after=_ADAPTING)
            draw = planted_draw(model, self._teacher, planted, rng)
            walker.place(self._target.placed(draw), self._options.dtype)
            self.walkers.append(walker)

    def drag(self) -> Estimates:
        """Drag the marginal features to and fro in the chains that `relax` left."""
        plans = [
            Dragging(self.flat, self._windows, self.measurements, self._rng) for _ in self.walkers
        ]
        tolerance = self._options.tolerance
        balance = np.zeros(self._problem.k, dtype=int)
        found = self.measurements.estimates()
        count_se = np.inf
        status = "dragging features"
        # However sure the free draws look, marginal features get a round trip to show themselves.
        windows_owed = 2 * len(self._windows.centres)
        while self.gradients < self._budget and (windows_owed > 0 or count_se > tolerance):
            overlaps = self.walk([plan.potential() for plan in plans], self._options.dwell, status)
            windows_owed -= 1
            for plan, drawn in zip(plans, overlaps, strict=True):
                plan.record(drawn)
            found = self.measurements.estimates()
            count_error = count_errors(found, tolerance)
            count_se = float(np.linalg.norm(count_error))
            urgency = np.where(count_error > tolerance / 20, count_error, 0)
            for plan, other, drawn in zip(plans, plans[::-1], overlaps, strict=True):
                # A feature that the other chain is measuring for the first time can wait.
                elsewhere = np.isin(np.arange(urgency.size), other.dragged) & (found.trips == 0)
                plan.choose(drawn, found, np.where(elsewhere, urgency / 10, urgency), balance)
            status = f"k_c {found.probabilities.sum():.1f} +- {count_se:.1f}"
        return found

    def walk(
        self, potentials: list[UmbrellaPotential], draws: int, status: str
    ) -> list[np.ndarray]:
        """Return each feature's overlap in the next draws of each chain, under its potential."""

        def of_chain(walker: Walker, potential: UmbrellaPotential) -> np.ndarray:
            rows = walker.walk(replace(self._target, potential=potential), draws)
            return potential.overlaps(rows).astype(float)

        self._report(self.gradients / self._budget, f"{status}, {self.gradients:,} gradients")
        return self._each(of_chain, self.walkers, potentials)


def _draw_counts(found: Estimates, count_error: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return draws of the count. A marginal feature that was not measured may be anywhere."""
    measured = found.trips > 0
    is_pending = count_error[~measured] > 0
    counts = []
    for _ in range(_REPLICAS):
        own = found.own + found.se[measured] * rng.standard_normal(found.own.size)
        chances = np.where(is_pending, rng.random(), found.probabilities[~measured])
        unmeasured = np.sum(rng.random((_COUNTS, chances.size)) < chances, axis=1)
        counts.append(found.coupled.draw_counts(own, _COUNTS, rng) + unmeasured)
    return np.concatenate(counts)


def _free_energy(log_probabilities: np.ndarray) -> np.ndarray:
    """Return a profile on the coarse grid, with its minimum at 0."""
    coarse = np.logaddexp.reduce(log_probabilities.reshape(-1, _COARSE), axis=1)
    return np.where(np.isfinite(coarse), coarse.max() - coarse, np.nan)


def _faults(
    problem: Problem, options: WidthOptions, found: Estimates, lag: float, divergences: int
) -> Iterator[Finding]:
    count_error = count_errors(found, options.tolerance)
    pending = int(np.sum(count_error[found.trips == 0]))
    se = np.linalg.norm(count_error)
    if pending:
        sentence = f"{pending} marginal feature(s) were not measured; raise the budget"
        yield Finding("unmeasured", sentence)
    elif se > options.tolerance:
        sentence = f"the count's standard error is {se:.2f}, over {options.tolerance:g}"
        yield Finding("count_error", f"{sentence}; raise the budget")
    if lag > _MAX_LAG:
        enough = 1.4 * options.dwell * (lag / _MAX_LAG) ** 2  # the lag falls about as dwell^(-1/2)
        sentence = f"lag: dragging up and down differ by twice {lag:.1f} nats"
        yield Finding("lag", f"{sentence}; raise dwell to about {enough:.0f}")
    if divergences:
        yield Finding("divergences", f"divergences: {divergences}; at small noise, try float64")

    of_one_row = stats.beta.sf(FOUND_IN_DRAW**2, 0.5, (problem.d - 1) / 2) / 2
    by_chance = problem.k * -np.expm1(problem.k * np.log1p(-of_one_row))
    if by_chance > 0.5 and found.probabilities.min() < 0.95:
        sentence = f"random rows would hold {by_chance:.1f} by chance"
        yield Finding("count_chance", f"d is too small to count features: {sentence}")
