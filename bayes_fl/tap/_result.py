"""The result of `solve_tap`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.tap._mixture import Mixture
from bayes_fl.utils import InputError, notebook_table, plain, with_interval


@dataclass(frozen=True, eq=False, kw_only=True)
class Tap:
    """What `solve_tap` returns. A draw holds a feature if some row has a cosine above 0.5 with it.

    Attributes:
        error: An estimate of the error of the exact posterior mean on this instance. It includes the linear part.
        error_interval: Its 90% interval.
        predictor_error: The exact error of `predict`, which only approximates that mean. With few samples it is a few
            per cent above `error`.
        k_c_mean: The mean number of features that a draw holds.
        k_c: That mean, rounded. If the data leave several phases possible, it is that of the median phase.
        converged: Whether every check passed; `reasons` lists those that did not.
        failed_checks: The stable code of each of the `reasons`.
        warnings: Cautions that do not fail the verdict. `warning_codes` has their codes.
        label: Where the states came from. Quote it with the numbers.
        overlaps: Each feature's mean cosine with the row that holds it, or else with its own row.
        probabilities: Each feature's probability of being held.
        free_energies: Of its learned state less its unlearned state, in nats: negative if it is learned. Beyond
            5 nats either way they are rough.
        evaluations: Of the free energy and its gradient. Each is one pass over the data.
        seconds: The time that it took.
        settings: The problem and the options, as JSON values.
    """

    error: float
    error_interval: tuple[float, float]
    predictor_error: float = field(default=np.nan, repr=False)
    k_c: int
    k_c_mean: float
    converged: bool
    reasons: tuple[str, ...]
    failed_checks: tuple[str, ...] = ()
    warnings: tuple[str, ...]
    warning_codes: tuple[str, ...] = field(default=(), repr=False)
    label: str
    overlaps: np.ndarray = field(repr=False)
    probabilities: np.ndarray = field(repr=False)
    free_energies: np.ndarray = field(repr=False)
    evaluations: int = field(repr=False)
    seconds: float = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    _mixture: Mixture = field(repr=False)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The posterior mean on each row of X, in float64."""
        X, d = np.asarray(X), self._mixture.phases[0].linear.size
        if X.ndim != 2 or X.shape[1] != d:
            raise InputError(f"X must have shape (samples, {d}), not {X.shape}.")
        if X.dtype.kind not in "biuf" or not np.isfinite(X).all():
            raise InputError("X must hold finite numbers.")
        return self._mixture.predict(X)

    def _repr_html_(self) -> str:
        lines = {
            "error": with_interval(self.error, self.error_interval),
            "k_c": f"{self.k_c} of {self.probabilities.size} features; mean count {self.k_c_mean:.1f}",
            "states": self.label,
        }
        return notebook_table("The optimum by TAP", lines, self.warnings, self.reasons)

    def summary(self) -> dict[str, Any]:
        """Every public attribute as a JSON value."""
        return plain({name: value for name, value in vars(self).items() if not name.startswith("_")})
