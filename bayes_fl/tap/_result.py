"""The result of `solve_tap`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.tap._mixture import Mixture
from bayes_fl.utils import InputError
from bayes_fl.verdict import Result, overlaps_text, with_interval

_MARGINAL = 3  # nats: a feature with a smaller free energy gets a line of its own
_MOST_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tap(Result):
    """What `solve_tap` returns. A draw holds a feature if some row has a cosine above 0.5 with it.

    Attributes:
        error: An estimate of the error of the exact posterior mean on this instance. It includes the linear part.
        error_interval: Its 90% interval.
        predictor_error: The exact error of `predict`, which only approximates that mean. With few samples it is a few
            per cent above `error`.
        k_c_mean: The mean number of features that a draw holds.
        k_c: That mean, rounded. If the data leave several phases possible, it is that of the median phase.
        label: Where the states came from. Quote it with the numbers.
        overlaps: Each feature's mean cosine with the row that holds it, or else with its own row.
        probabilities: Each feature's probability of being held.
        free_energies: Of its learned state less its unlearned state, in nats: negative if it is learned. Beyond
            5 nats either way they are rough.
        evaluations: Of the free energy and its gradient. Each is one pass over the data.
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
        """The posterior mean on each row of X, in float64."""
        X, d = np.asarray(X), self._mixture.phases[0].linear.size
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
        lines["states"] = self.label
        return lines
