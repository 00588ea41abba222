"""The theory's prediction for one problem."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_fl.model import power_exponent, strengths
from bayes_fl.teacher import Problem
from bayes_fl.theory._accuracy import Spread
from bayes_fl.utils import plain
from bayes_fl.verdict import Result, overlaps_text

_ALSO_IN_SUMMARY = (
    *("relative_sd", "total_error", "universal_total_error", "overlaps", "layer_overlaps"),
    *("n_learned", "n_thresholds", "n_spinodals", "n_star", "exponents", "warnings"),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Theory(Result):
    """The Bayes-optimal student in the limit of large d.

    Attributes:
        problem: The problem that it is for.
        error: The Bayes-optimal error, as on every other result: `nonlinear_error` plus
            `linear_error`.
        nonlinear_error: The error without the linear part, which is the quantity of the papers.
            It is `estimation_error` plus `unlearned_error`.
        estimation_error: The rest of `nonlinear_error`, which comes from what is learned
            only imprecisely.
        unlearned_error: What degrees 3 and up of the features beyond k_c leave.
        linear_error: The cost of learning the linear part.
        universal_error: The least error of a student that finds no feature.
        universal_nonlinear_error: The same without that student's cost of learning the linear part.
        output_error: The error in the network's output f. With two classes, all the others are in
            E[y | x].
        misclassification, log_loss: For two classes, the least that are possible, with the noise
            of the labels.
        mutual_information: What the n labels tell of the teacher's nonlinear part, in nats. With
            several outputs it includes the linear part.
        k_c: The effective width: the number of features learned, by the rule that
            `k_c_convention` states. For attention it is the effective rank of the matrix.
        k_spinodal: The number of features that stay locally stable from a start at the teacher.
        overlaps: For each feature, the cosine between a posterior draw's row and the teacher's.
            Attention has none.
        layer_overlaps: For a deep teacher, each hidden layer's mean overlap. The features are
            those of the last.
        snr: Each feature's signal-to-noise ratio, which for Gaussian noise is
            (n/d) v_i^2 / (noise_var + error) with one output.
        threshold: The ratio above which a feature is learned; its overlap jumps to
            `threshold_overlap`.
        spinodal: The ratio above which a learned feature is locally stable, at `spinodal_overlap`.
            If c_2 != 0 or the teacher is deep, and with several outputs,
            no one ratio decides, and these four are None.
        approximate: Whether it may be off even at large d, for the reason that `accuracy` gives.
        accuracy: How far such predictions have been found to lie from sampled posteriors.
            `relative_sd` is that as a number.
        verdict: The findings behind `converged`, `reasons` and `warnings`.
    """

    problem: Problem
    error: float
    nonlinear_error: float
    estimation_error: float
    unlearned_error: float
    linear_error: float = 0.0
    universal_error: float | None = None
    universal_nonlinear_error: float | None = None
    output_error: float | None = None
    misclassification: float | None = None
    log_loss: float | None = None
    mutual_information: float | None = None
    k_c: int
    k_c_convention: str = "the features whose overlap is above 0"
    k_spinodal: int
    overlaps: np.ndarray
    layer_overlaps: np.ndarray | None = None
    snr: np.ndarray
    threshold: float | None = None
    threshold_overlap: float | None = None
    spinodal: float | None = None
    spinodal_overlap: float | None = None
    approximate: bool = False
    accuracy: str = ""
    # These are solved on demand. They hold their own tables, as a user's activation may change.
    _spread: Spread
    _thresholds: Callable[[], np.ndarray]  # the n of each feature that is within reach
    _spinodals: Callable[[], np.ndarray]

    _in_repr = ("error", "nonlinear_error", "k_c", "k_spinodal", "approximate")
    _shows_verdict = False

    @property
    def total_error(self) -> float:
        """Another name for `error`."""
        return self.error

    @property
    def universal_total_error(self) -> float | None:
        """Another name for `universal_error`."""
        return self.universal_error

    @cached_property
    def relative_sd(self) -> float:
        """The standard deviation of the log of one instance's optimal error over `error`.

        It includes the scatter between instances, the bias at finite d, a nearby transition, and
        the error of each approximation that the problem needs. The range
        error * exp(+-1.645 relative_sd) is meant to hold the optimum of at least 90% of instances.
        """
        return self._spread.relative_sd()

    @cached_property
    def n_thresholds(self) -> np.ndarray:
        """The n above which each feature is learned, where `k_c` steps; infinite at zero readout.

        If c_2 = 0, the first 300 are exact, and the others good to about 1 part in 10,000.
        Otherwise they are good to a few per cent.
        """
        return self._for_each_feature(self._thresholds())

    @cached_property
    def n_spinodals(self) -> np.ndarray:
        """The n above which each feature stays learned from the teacher, as `k_spinodal` counts."""
        return np.minimum(self._for_each_feature(self._spinodals()), self.n_thresholds)

    @property
    def n_learned(self) -> np.ndarray:
        """Another name for `n_thresholds`."""
        return self.n_thresholds

    def _for_each_feature(self, samples: np.ndarray) -> np.ndarray:
        return np.pad(samples, (0, self.problem.k - samples.size), constant_values=np.inf)

    @property
    def n_star(self) -> float:
        """The crossover: the n at which the weakest feature with a nonzero readout is learned."""
        return float(self.n_thresholds[: self._learnable].max())

    @property
    def _learnable(self) -> int:
        """The features with a nonzero readout. The rank of attention is also at most d."""
        count = int(np.count_nonzero(strengths(self.problem.readouts)))
        return count if self.problem.is_perceptron else min(count, self.problem.d)

    @property
    def exponents(self) -> tuple[float | None, float]:
        """The slopes of log error against log n below and above `n_star`.

        The first is 1/(2 beta) - 1 for the readouts `power:beta` with beta > 1/2, or else None.
        """
        readout = self.problem.readout
        beta = power_exponent(readout) if isinstance(readout, str) else None
        early = 1 / (2 * beta) - 1 if beta is not None and beta > 0.5 else None
        return early, -1.0

    def _title(self) -> str:
        problem = self.problem
        return f"Theory at d = {problem.d:,}, k = {problem.k:,}, n = {problem.n:,}"

    def _lines(self) -> dict[str, str]:
        lines = {
            "error": f"{self.error:.6g}",
            "of which": f"{self.nonlinear_error:.6g} nonlinear, "
            f"{self.linear_error:.3g} for learning the linear part",
            "nonlinear error": f"{self.estimation_error:.4g} estimation, "
            f"{self.unlearned_error:.4g} unlearned",
            "universal error": f"{self.universal_error:.6g} without finding any feature",
            "information": f"{self.mutual_information:.6g} nats, without the linear part",
            "k_c": f"{self.k_c} of {self.problem.k} features; k_spinodal {self.k_spinodal}",
            "k_c counts": self.k_c_convention,
            "overlaps": overlaps_text(self.overlaps[self.overlaps > 0]),
        }
        if not self.problem.is_perceptron:
            lines = {"error": lines["error"], "effective rank": f"{self.k_c} of {self._learnable}"}
        if self.problem.outputs > 1 or not self.problem.is_perceptron:
            lines["information"] = f"{self.mutual_information:.6g} nats"
        if self.misclassification is not None:
            lines["misclassification"] = f"{self.misclassification:.4g}"
            lines["log loss"] = f"{self.log_loss:.4g}"
        if self.layer_overlaps is not None:
            lines["layer overlaps"] = overlaps_text(self.layer_overlaps)
        if self.threshold is not None:
            lines["threshold"] = f"snr {self.threshold:.5g} at overlap {self.threshold_overlap:.4f}"
            lines["spinodal"] = f"snr {self.spinodal:.5g} at overlap {self.spinodal_overlap:.4f}"
        lines["one instance"] = (
            f"differs from the error by a relative standard deviation of {self.relative_sd:.2g}"
        )
        lines["accuracy"] = self.accuracy
        return lines

    def describe(self, extra: Mapping[str, str] | None = None) -> str:
        """Return the text that the command prints, with the `extra` lines after its own.

        It has the thresholds too, which take too long to solve for a notebook's table.
        """
        lines = {}
        if self.k_c < self.problem.k:
            following = np.argsort(self.n_thresholds, kind="stable")[self.k_c]
            learned = self.n_thresholds[following]
            stable = self.n_spinodals[following]
            lines["next feature"] = f"at n = {learned:,.0f}; stable from {stable:,.0f}"
        lines["crossover n*"] = f"{self.n_star:,.0f}"
        early, late = self.exponents
        below = "" if early is None else f"{early:.3f} below n*, "
        lines["exponents"] = f"{below}{late:.0f} above n*"
        return super().describe(lines | dict(extra or {}))

    def summary(self) -> dict[str, Any]:
        """Return every prediction as a JSON value. An infinite n is None."""
        scalars = {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, int | float | str | None)
        }
        return scalars | {name: plain(getattr(self, name)) for name in _ALSO_IN_SUMMARY}
