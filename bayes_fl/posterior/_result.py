"""The result of a sampling run."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model import ActivationLike, AnyNetwork, KnownModel, Network
from bayes_fl.posterior._options import FOLLOWING
from bayes_fl.teacher import FOUND_IN_DRAW, found_mask, has_classes, inputs_of, split_error
from bayes_fl.utils import InputError, write_atomically
from bayes_fl.verdict import Result, interval_text, overlaps_text


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Result):
    """What `sample` returns and `Posterior.load` reads.

    The half Gibbs error settles later than `error` does, and the verdict does not vouch for it. On one instance the two
    differ by a share of about 1/sqrt(2 k_c d). Matching lifts the overlaps of unlearned features above 0 by chance.
    `predict` averages up to 128 draws a chain, and with M independent draws its error is `error` times 1 + 1/M.

    Attributes:
        error: The error of the posterior mean, from the products of pairs of chains.
        error_se: Its Monte Carlo standard error. Variation between instances is not in it.
        error_interval: A 90% interval for the error of this instance's exact posterior mean.
        error_bounds: Where nothing weighs the states, a limit from below by chains from the teacher, and one from
            above by chains that never saw it. Otherwise None.
        interval_note: What that interval covers, and what it leaves out.
        half_gibbs_error: Half the mean error of one draw; equal to `error` on average over teachers.
        overlaps: Each feature's mean cosine with its own row. From the starts `both` and `tap`, with the row that
            holds it, if any.
        matched_overlaps: The mean absolute cosine after matching rows to features, draw by draw.
        layer_overlaps: For a deep teacher, each hidden layer's mean matched overlap. The other overlaps, and the
            features found, are of the last one.
        misclassification, log_loss: For two classes, those of the posterior mean, with the noise of the labels. Each
            has a standard error, such as `log_loss_se`.
        features_found: Features with an absolute cosine above 0.7 with a mean row in most chains. With swap
            moves or those two starts, those whose matched overlap is above 0.5.
        mixed: Whether the chains also pass the checks of long chains, and ArviZ shows no R-hat of `max_rhat` or more
            for any variable. Short ones seldom do. `diagnostics["not_mixed"]` says why not.
        diagnostics: ArviZ's R-hat and bulk and tail ESS of the errors and of each overlap; divergences, the step
            size, and NUTS's tree depth. From the start `both`, also each chain's origin and each side's own error.
        label: The start, and any approximation. Quote it with the numbers.
        mismatched: Whether the student's model differs from the teacher's. Its error is then exact, but no optimum.
        gradients: Gradient evaluations over all chains, warm-up included.
        half_gibbs_error_se, overlaps_se, matched_overlaps_se, misclassification_se: Monte Carlo standard errors.
        sampler, start: Those that were used.
        collapsed_features: How many `collapse_tail` treated as noise.
        seconds: The time that it took.
        settings: The problem and the options, as JSON values.
        verdict: The findings behind `converged`, `reasons` and `warnings`.
    """

    error: float
    error_se: float
    error_interval: tuple[float, float]
    error_bounds: tuple[float, float] | None = None
    interval_note: str
    half_gibbs_error: float
    half_gibbs_error_se: float
    overlaps: np.ndarray
    overlaps_se: np.ndarray
    matched_overlaps: np.ndarray
    matched_overlaps_se: np.ndarray
    layer_overlaps: np.ndarray | None = None
    misclassification: float | None = None
    misclassification_se: float | None = None
    log_loss: float | None = None
    log_loss_se: float | None = None
    mixed: bool = False
    diagnostics: dict[str, Any]
    sampler: str
    start: str
    label: str
    collapsed_features: int
    mismatched: bool = False
    gradients: int
    seconds: float
    settings: dict[str, Any]
    _draws: dict[str, np.ndarray]
    _reservoir: np.ndarray  # (chain, draw, ...): weights
    _model: KnownModel
    _teacher: AnyNetwork
    _workflow: dict[str, Any] = field(default_factory=dict)  # the groups that `pointwise` adds

    _in_repr = (
        "error",
        "error_se",
        "error_interval",
        "half_gibbs_error",
        "half_gibbs_error_se",
        "converged",
        "label",
    )

    @property
    def features_found(self) -> int:
        return int(self._found.sum())

    @property
    def _found(self) -> np.ndarray:
        has_own_row = not (
            self.settings["options"]["swaps"] or self.start in FOLLOWING or self._model.inner
        )
        if not has_own_row:
            return self.matched_overlaps > FOUND_IN_DRAW
        means = self._reservoir[:, :, : self._model.features].mean(axis=1)
        return np.mean([found_mask(rows, self._teacher) for rows in means], axis=0) > 0.5

    def _title(self) -> str:
        return f"Posterior by {self.sampler.upper()}"

    def _lines(self) -> dict[str, str]:
        lines = {"error": self._estimate_text("error")}
        if not np.isnan(self.error_interval[0]):
            lines["90% interval"] = interval_text(self.error_interval)
            lines["which covers"] = self.interval_note
        if sides := self.diagnostics.get("sides"):
            errors = (f"{name} {side['error']:.4g}" for name, side in sides.items())
            lines["each side alone"] = ", ".join(errors)
        if self.error_bounds:
            lines["bounds"] = interval_text(self.error_bounds)
        lines["half Gibbs error"] = self._estimate_text("half_gibbs_error")
        lines["overlaps"] = overlaps_text(self.overlaps)
        if self.misclassification is not None:
            lines["misclassification"] = (
                f"{self.misclassification:.4g} +- {self.misclassification_se:.2g}"
            )
            lines["log loss"] = f"{self.log_loss:.4g} +- {self.log_loss_se:.2g}"
        if self.layer_overlaps is not None:
            lines["layer overlaps"] = overlaps_text(self.layer_overlaps)
        lines["features found"] = str(self.features_found)
        lines["run"] = f"{self.sampler}, {self.gradients:,} gradients, {self.seconds:.1f} s"
        lines["start"] = self.label
        if depth := self.diagnostics.get("tree_depth"):
            lines["tree depth"] = (
                f"mean {depth['mean']:.1f}, largest {depth['max']}, saturated in {depth['saturated']:.1%}"
            )
        return lines

    def _estimate_text(self, name: str) -> str:
        """Return one of the two errors, with the diagnostics that apply to its chains."""
        value = f"{getattr(self, name):.5g}"
        with_error = f"{value} +- {getattr(self, f'{name}_se'):.2g}"
        if self.diagnostics.get("sides"):  # short chains, to which R-hat and ESS do not apply
            return with_error
        rhat, bulk, tail = (
            self.diagnostics.get(kind, {}).get(name) for kind in ("rhat", "ess", "ess_tail")
        )
        if not (rhat and bulk and tail):
            return value
        return f"{with_error}  (R-hat {rhat:.3f}, bulk ESS {bulk:.0f}, tail ESS {tail:.0f})"

    def summary(self) -> dict[str, Any]:
        """Return the public attributes as JSON values. What is not finite becomes None."""
        return super().summary() | {"features_found": self.features_found}

    def predict(self, X: ArrayLike) -> np.ndarray:
        """E[y | x] over up to 128 draws a chain. From M independent draws its error is `error` (1 + 1/M)."""
        return sum(network.predict(X) for network in self._networks) / len(self._networks)  # type: ignore[return-value]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probabilities of the classes -1 and 1, of shape (sample, 2)."""
        if not has_classes(self._teacher):
            raise InputError(
                "predict_proba needs two classes, which the likelihoods sign and logistic have."
            )
        mean = np.clip(self.predict(X), -1, 1)
        return np.column_stack([1 - mean, 1 + mean]) / 2

    @cached_property
    def _networks(self) -> list[AnyNetwork]:
        return [self._model.network(rows) for chain in self._reservoir for rows in chain]

    def save(self, path: str | Path) -> None:
        """Write a netCDF file at `path` that `arviz.from_netcdf` and `Posterior.load` open."""
        write_atomically(path, file_content(self))

    @staticmethod
    def load(path: str | Path, *, activation: ActivationLike | None = None) -> "Posterior":
        """Read the run at `path`. A file holds no code, so `predict` needs your own `activation` given again."""
        from bayes_fl.posterior._storage import read

        return Posterior(**read(Path(path), activation))

    def to_arviz(self) -> Any:
        """The draws as the installed ArviZ wants them: an InferenceData on 0.x, a DataTree on 1.x."""
        from bayes_fl.utils import open_in_arviz

        return open_in_arviz(file_content(self))


def error_parts(posterior: Posterior) -> dict[str, float]:
    """As the table's columns. The parts come from Hermite expansions, so only an exact error has them."""
    if (
        not isinstance(posterior._teacher, Network)
        or inputs_of(posterior._teacher).held_out is not None
    ):
        return {}
    return split_error(posterior.error, posterior._found, posterior._teacher, None).columns()


def file_content(posterior: Posterior) -> bytes:
    from bayes_fl.posterior._storage import encode

    parts = posterior._draws, posterior._reservoir, posterior._model, posterior._teacher
    return encode(posterior.summary(), *parts, posterior._workflow)
