"""The theory's prediction for one problem, after Nguyen and Barbier (arXiv:2605.10395)."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayes_fl.model import power_exponent
from bayes_fl.teacher import Problem, require_network
from bayes_fl.theory._channel import Branch, NoTheoryError, channel
from bayes_fl.theory._fixed_point import Equations
from bayes_fl.theory._linear_part import linear_cost
from bayes_fl.theory._transitions import learning_ratios


@dataclass(frozen=True, eq=False, kw_only=True)
class Theory:
    """The Bayes-optimal student in the limit of large d.

    Attributes:
        error: The Bayes-optimal error without the linear part: `estimation_error` plus `unlearned_error`.
        linear_error: The cost of learning the linear part. `total_error` adds it, and is what a ratio divides by.
        k_c: The effective width: the number of features learned.
        k_spinodal: The number of features that stay locally stable from a start at the teacher.
        overlaps: For each feature, the cosine between a posterior draw's row and the teacher's.
        snr: Each feature's signal-to-noise ratio, (n/d) v_i^2 / (noise_var + error).
        threshold: The ratio above which a feature is learned; its overlap jumps to `threshold_overlap`.
        spinodal: The ratio above which a learned feature is locally stable, at `spinodal_overlap`.
    """

    problem: Problem
    error: float
    estimation_error: float
    unlearned_error: float
    linear_error: float = 0.0
    k_c: int
    k_spinodal: int
    overlaps: np.ndarray = field(repr=False)
    snr: np.ndarray = field(repr=False)
    threshold: float
    threshold_overlap: float
    spinodal: float
    spinodal_overlap: float
    _branch: Branch | None = field(default=None, repr=False)  # kept, since a user's activation may change later

    @property
    def total_error(self) -> float:
        return self.error + self.linear_error

    @cached_property
    def n_learned(self) -> np.ndarray:
        """The n at which each feature is learned, to about 1 part in 10,000; infinite for a zero readout."""
        problem = self.problem
        branch = self._branch or channel(problem.model.activation).equilibrium
        ratios = learning_ratios(branch, _log_weights(problem), problem.noise_var)
        return np.pad(problem.d * ratios, (0, problem.k - ratios.size), constant_values=np.inf)

    @property
    def n_star(self) -> float:
        """The crossover: the n at which the weakest feature with a nonzero readout is learned."""
        return float(self.n_learned[np.count_nonzero(self.problem.readouts) - 1])

    @property
    def exponents(self) -> tuple[float | None, float]:
        """The slopes of log error against log n below and above `n_star`.

        The first is 1/(2 beta) - 1 for the readouts `power:beta` with beta > 1/2, and otherwise None.
        """
        beta = power_exponent(self.problem.readout)  # type: ignore[arg-type]
        return (1 / (2 * beta) - 1 if beta is not None and beta > 0.5 else None), -1.0

    def summary(self) -> dict[str, Any]:
        """Every prediction as a JSON value; an infinite n is None."""
        scalars = {name: value for name, value in vars(self).items() if isinstance(value, int | float)}
        return scalars | {
            "total_error": self.total_error,
            "overlaps": self.overlaps.tolist(),
            "n_learned": [n if np.isfinite(n) else None for n in self.n_learned.tolist()],
            "n_star": self.n_star if np.isfinite(self.n_star) else None,
            "exponents": list(self.exponents),
        }


def solve_theory(problem: Problem) -> Theory:
    """The fixed point of highest free entropy. Raises `NoTheoryError` unless the activation has c_2 = 0."""
    equilibrium, metastable = channel(require_network("This theory", problem).model.activation)
    log_weights = _log_weights(problem)
    equations, from_teacher = (
        Equations(branch, log_weights, problem.n / problem.d, problem.noise_var) for branch in (equilibrium, metastable)
    )
    error = max(equations.fixed_points(), key=equations.free_entropy)
    k_c, shares = equations.width(error), equations.errors(error)
    log_snr = np.pad(equations.log_snr(error), (0, problem.k - log_weights.size), constant_values=-np.inf)
    overlaps, slope = np.abs(np.expm1(equilibrium.log_gap(log_snr))), problem.model.activation.hermite[1]
    linear = linear_cost(slope, problem.readouts, overlaps, problem.noise_var + error, problem.n / problem.d)
    return Theory(
        problem=problem,
        error=float(shares.sum()),
        estimation_error=float(shares[:k_c].sum()),
        unlearned_error=float(shares[k_c:].sum()),
        linear_error=linear,
        k_c=k_c,
        k_spinodal=from_teacher.width(from_teacher.fixed_points()[0]),
        overlaps=overlaps,
        snr=np.exp(log_snr),
        threshold=equilibrium.onset[0],
        threshold_overlap=equilibrium.onset[1],
        spinodal=metastable.onset[0],
        spinodal_overlap=metastable.onset[1],
        _branch=equilibrium,
    )


def theory_or_none(problem: Problem) -> Theory | None:
    try:
        return solve_theory(problem)
    except NoTheoryError:
        return None


def _log_weights(problem: Problem) -> np.ndarray:
    readouts = problem.readouts
    return 2 * np.log(np.abs(readouts[readouts != 0]))
