"""From a problem to its TAP solution and its verdict.

The teacher proposes the states and scores the result, and no more.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from threadpoolctl import threadpool_limits

from bayes_fl.tap._calibration import MOST_DEPARTURE, SMALLEST_D
from bayes_fl.tap._infer import infer_states
from bayes_fl.tap._mixture import Mixture
from bayes_fl.tap._requirements import is_linear, require_tap
from bayes_fl.tap._score import Departures, error_budget, held_by_chance, score_features
from bayes_fl.teacher import Problem, stream
from bayes_fl.utils import InputError, flag, progress_bar, shows_progress
from bayes_fl.verdict import Finding, Result, Verdict, overlaps_text, with_interval

_LABEL = (
    "The error was estimated by a TAP approximation. Its modes were searched for from the "
    "teacher's weights, and their probabilities were estimated from the data."
)
_EXACT = "The error was computed by TAP, which is exact for a linear activation."
_DEPARTURES = {
    "tails": "the unlearned features have tails too heavy to pass for Gaussian noise",
    "roughness": "the activation is too steep for TAP to weigh the features near their threshold",
    "collective": "too many features are in doubt together for TAP to weigh them",
    "crowding": "too many features are only loosely learned for so small a d",
}
_MARGINAL = 3  # nats: a feature with a smaller free energy gets a line of its own
_MOST_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tap(Result):
    """What `solve_tap` returns. A draw holds a feature if some row has a cosine above 0.5 with it.

    Attributes:
        error: An estimate of the error of the exact posterior mean on this instance. It includes
            the linear part.
        error_interval: Its 90% interval.
        predictor_error: The exact error of `predict`, which only approximates that mean. With few
            samples it is a few per cent above `error`.
        k_c_mean: The mean number of features that a draw holds.
        k_c: That mean, rounded. If the data leave several phases possible, it is that of the
            median phase.
        label: A sentence for a paper, which says where the states came from.
        overlaps: Each feature's mean cosine with the row that holds it, or else with its own row.
        probabilities: Each feature's probability of being held.
        free_energies: That of each feature's learned state less that of its unlearned state, in
            nats: negative if it is learned. Beyond 5 nats either way they are rough.
        evaluations: How often the free energy and its gradient were computed. Each is one pass
            over the data.
        seconds: The time that it took.
        settings: The problem and the options, as JSON values.
        verdict: The findings behind `converged`, `reasons` and `warnings`.
    """

    error: float
    error_interval: tuple[float, float]
    predictor_error: float = np.nan
    k_c: int
    k_c_mean: float
    label: str
    overlaps: np.ndarray
    probabilities: np.ndarray
    free_energies: np.ndarray
    evaluations: int
    seconds: float
    settings: dict[str, Any]
    _mixture: Mixture

    _in_repr = ("error", "error_interval", "k_c", "k_c_mean", "converged", "label")

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the posterior mean on each row of X, in float64."""
        X = np.asarray(X)
        d = self._mixture.phases[0].linear.size
        if X.ndim != 2 or X.shape[1] != d:
            raise InputError(f"X must have shape (samples, {d}), not {X.shape}.")
        if X.dtype.kind not in "biuf" or not np.isfinite(X).all():
            raise InputError("X must hold finite numbers.")
        return self._mixture.predict(X)

    def _title(self) -> str:
        return "The optimum by TAP"

    def _lines(self) -> dict[str, str]:
        k = self.probabilities.size
        lines = {
            "error": with_interval(self.error, self.error_interval),
            "k_c": f"{self.k_c} of {k} features; mean count {self.k_c_mean:.1f}",
            "overlaps": overlaps_text(self.overlaps),
        }
        marginal = np.flatnonzero(np.abs(self.free_energies) < _MARGINAL)
        for index in marginal[:_MOST_SHOWN]:
            lines[f"feature {index + 1}"] = (
                f"learned with probability {self.probabilities[index]:.2f}; "
                f"free energy {self.free_energies[index]:+.1f}"
            )
        if marginal.size > _MOST_SHOWN:
            lines["also marginal"] = f"{marginal.size - _MOST_SHOWN} more; --json has them all"
        lines["run"] = f"{self.evaluations:,} evaluations, {self.seconds:.1f} s"
        lines["how"] = self.label
        return lines


def solve_tap(problem: Problem, *, progress: bool | None = None) -> Tap:
    """Return an instance's posterior mean, its error and its features, without sampling weights.

    Raises `NoTheoryError` unless the activation has c_2 = 0 and the inputs are white.

    Args:
        problem: Its seed determines the instance.
        progress: Whether to show progress. By default it is shown in a terminal or a notebook.

    Returns:
        The optimum with its interval, each feature's probability, and the verdict.
    """
    progress = shows_progress(progress)
    began = time.monotonic()
    require_tap(problem)
    # BLAS's idle threads spin, and would take the cores from the compiled code.
    with threadpool_limits(1, "blas"), progress_bar("tap", flag("progress", progress)) as report:
        teacher, X, y = problem.draw()
        rng = stream(problem.seed, "method")
        mixture = infer_states(problem.perceptron, X, y, teacher.rows, rng, report)
        budget = error_budget(mixture, teacher, problem.n)
        features = score_features(mixture, teacher)
    error, interval = budget.estimate()
    probabilities = expit(features.log_odds)
    failures = [*faults(mixture, problem.d, error), *_departure_faults(budget.departures)]
    return Tap(
        error=error,
        error_interval=interval,
        predictor_error=budget.error,
        k_c=features.k_c,
        k_c_mean=float(probabilities.sum()),
        verdict=Verdict.of(failures, cautions(mixture, problem.d)),
        label=_EXACT if is_linear(problem.perceptron.activation) else _LABEL,
        overlaps=features.overlaps,
        probabilities=probabilities,
        free_energies=-features.log_odds,
        evaluations=sum(phase.evaluations for phase in mixture.phases),
        seconds=time.monotonic() - began,
        settings={"problem": problem.settings()},
        _mixture=mixture,
    )


def faults(mixture: Mixture, d: int, error: float) -> Iterator[Finding]:
    """Yield each reason why a mixture whose mean has this error cannot be trusted."""
    if is_linear(mixture.model.activation):
        return
    if d < SMALLEST_D:
        yield Finding(
            "tap_small_d",
            f"d is too small: TAP is an expansion in 1/d, and needs d of at least {SMALLEST_D}",
        )
    for fault in dict.fromkeys(fault for phase in mixture.phases for fault in phase.faults):
        yield Finding("tap_unsettled", fault)
    # The Nishimori identity: over teachers, a posterior's variance equals the error of its mean.
    variances = [phase.variance for phase in mixture.phases]
    slack = np.exp(5 * np.sqrt(2 / d))
    if not min(variances) / slack < error < max(variances) * slack:
        yield Finding(
            "tap_identity",
            f"the error, {error:.3g}, is far from the {mixture.weights @ variances:.3g} that the "
            "states expect without the teacher",
        )


def _departure_faults(departures: Departures) -> Iterator[Finding]:
    """Yield a failure for each departure so large that the states' weights cannot be trusted."""
    for name, size in departures._asdict().items():
        if size > MOST_DEPARTURE:
            yield Finding(f"tap_{name}", _DEPARTURES[name])


def cautions(mixture: Mixture, d: int) -> Iterator[Finding]:
    """Yield what a user should know even of a mixture that can be trusted."""
    if is_linear(mixture.model.activation):
        return
    held = mixture.weights @ [phase.candidates.held.sum() for phase in mixture.phases]
    free = mixture.model.readouts.size - held
    by_chance = free * held_by_chance(d, free)
    if by_chance > 1:
        yield Finding(
            "tap_chance",
            f"d is small for this k: about {by_chance:.0f} of the features counted are held only "
            "by chance",
        )
    variances = np.array([phase.variance for phase in mixture.phases])
    possible = variances[mixture.weights > 1e-3]
    if possible.max() > 1.1 * possible.min():
        yield Finding(
            "tap_phases",
            "many features are learned at once near this n, "
            "and the data leave both phases possible",
        )
