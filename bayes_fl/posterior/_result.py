"""The result of a sampling run."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.mcmc import Diagnostics, diagnose
from bayes_fl.model import ActivationLike, KnownModel, Network
from bayes_fl.posterior._observables import ERRORS
from bayes_fl.posterior._options import Options
from bayes_fl.posterior._remarks import error_interval, remarks
from bayes_fl.posterior._student import mismatch, mismatch_label
from bayes_fl.teacher import FOUND_IN_DRAW, Problem, found_mask, inputs_of, split_error
from bayes_fl.utils import notebook_table, plain, with_interval, write_atomically

if TYPE_CHECKING:
    from bayes_fl.mcmc import RunState
    from bayes_fl.posterior._starts import Start
    from bayes_fl.verdict import Verdict

_SHOWN = ("error", "error_se", "error_interval", "half_gibbs_error", "half_gibbs_error_se", "converged", "label")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior:
    """What `sample` returns and `Posterior.load` reads.

    Attributes:
        error: The error of the posterior mean, by the two-chain estimator.
        error_se: Its Monte Carlo standard error. Variation between instances is not in it.
        error_interval: A 90% interval for the error of this instance's exact posterior mean.
        interval_note: What that interval covers, and what it leaves out.
        half_gibbs_error: Half the mean error of one draw; equal to `error` on average over teachers.
        overlaps: Each feature's mean cosine with its own row. From the start `tap`, with the row that holds it, if any.
        matched_overlaps: The mean absolute cosine after matching rows to features, draw by draw.
        features_found: Features with an absolute cosine above 0.7 with a mean row in most chains. With swap
            moves or the start `tap`, those whose matched overlap is above 0.5.
        converged: Whether every check passed; `reasons` lists those that did not.
        warnings: Doubts that do not fail the verdict, such as overlaps on which the chains disagree; and advice.
        diagnostics: ArviZ's R-hat and bulk and tail ESS of the errors and of each overlap; divergences, the step
            size, and NUTS's tree depth.
        label: The start, and any approximation. Quote it with the numbers.
        mismatched: Whether the student's model differs from the teacher's. Its error is then exact, but no optimum.
        gradients: Gradient evaluations over all chains, warm-up included.
    """

    error: float
    error_se: float
    error_interval: tuple[float, float]
    interval_note: str
    half_gibbs_error: float
    half_gibbs_error_se: float
    overlaps: np.ndarray
    overlaps_se: np.ndarray
    matched_overlaps: np.ndarray
    matched_overlaps_se: np.ndarray
    converged: bool
    reasons: tuple[str, ...]
    failed_checks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    warning_codes: tuple[str, ...] = ()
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
    _reservoir: np.ndarray  # (chain, draw, unit, d)
    _model: KnownModel
    _teacher: Network
    _workflow: dict[str, Any] = field(default_factory=dict)  # the groups that `pointwise` adds

    def __repr__(self) -> str:
        return f"Posterior({', '.join(f'{name}={getattr(self, name)!r}' for name in _SHOWN)})"

    @property
    def features_found(self) -> int:
        return int(self._found.sum())

    @property
    def _found(self) -> np.ndarray:
        if self.settings["options"]["swaps"] or self.start == "tap":  # a feature has no row of its own
            return self.matched_overlaps > FOUND_IN_DRAW
        means = self._reservoir[:, :, : self._model.features].mean(axis=1)
        return np.mean([found_mask(rows, self._teacher) for rows in means], axis=0) > 0.5

    def _repr_html_(self) -> str:
        lines = {
            "error": with_interval(self.error, self.error_interval),
            "the interval covers": self.interval_note,
            "half Gibbs error": f"{self.half_gibbs_error:.4g} \u00b1 {self.half_gibbs_error_se:.2g}",
            "features found": f"{self.features_found} of {self.overlaps.size}",
            "start": self.label,
        }
        title = f"Posterior by {self.sampler.upper()}, after {self.gradients:,} gradients"
        return notebook_table(title, lines, self.warnings, self.reasons)

    def summary(self) -> dict[str, Any]:
        """Every public attribute as a JSON value; NaN becomes None."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return plain(public | {"features_found": self.features_found})

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean over up to 128 draws a chain. From M independent draws its error is `error` (1 + 1/M)."""
        return sum(network.predict(X) for network in self._networks) / len(self._networks)  # type: ignore[return-value]

    @cached_property
    def _networks(self) -> list[Network]:
        return [self._model.network(rows) for chain in self._reservoir for rows in chain]

    def save(self, path: str | Path) -> None:
        """Write a netCDF file that `arviz.from_netcdf` and `Posterior.load` open."""
        write_atomically(path, file_content(self))

    @staticmethod
    def load(path: str | Path, *, activation: ActivationLike | None = None) -> "Posterior":
        """Read a saved run. A file holds no code, so `predict` needs your own `activation` given again."""
        from bayes_fl.posterior._storage import read

        return Posterior(**read(Path(path), activation))

    def to_arviz(self) -> Any:
        """The draws as the installed ArviZ wants them: an InferenceData on 0.x, a DataTree on 1.x."""
        from bayes_fl.utils import open_in_arviz

        return open_in_arviz(file_content(self))


def collect(
    problem: Problem,
    options: Options,
    model: KnownModel,
    teacher: Network,
    start: "Start",
    state: "RunState",
    verdict: "Verdict",
    worth: float,
) -> Posterior:
    kept, weighing = state.trace.arrays, start.weighing
    draws = weighing.apply(kept) if weighing else kept
    draws = {name: values for name, values in draws.items() if name not in ("spread", "products")}
    error, half_gibbs = (diagnose(draws[name], worth) for name in ERRORS)
    own, matched = (
        Diagnostics(*np.array([diagnose(draws[name][..., i]) for i in range(problem.k)]).T)
        for name in ("overlap", "matched_overlap")
    )
    series = {"error": error, "half_gibbs_error": half_gibbs, "overlaps": own, "matched_overlaps": matched}
    wrong = mismatch(problem, options.student(problem))
    collapsed = (problem.k - model.features) * options.collapse_tail
    label = f"{mismatch_label(wrong)}; {start.label}" if wrong else start.label
    if collapsed:
        label += f"; approximate: the last {collapsed} features collapsed into noise"
    interval, interval_note = error_interval(error, kept, weighing)
    # With swaps a feature has no row of its own, unless its overlap follows it.
    rhats = (matched if options.swaps and options.start != "tap" else own).rhat
    return Posterior(
        error=error.mean,
        error_se=error.se,
        error_interval=interval,
        interval_note=interval_note,
        half_gibbs_error=half_gibbs.mean,
        half_gibbs_error_se=half_gibbs.se,
        overlaps=np.asarray(own.mean),
        overlaps_se=np.asarray(own.se),
        matched_overlaps=np.asarray(matched.mean),
        matched_overlaps_se=np.asarray(matched.se),
        **verdict.with_doubts(
            *remarks(options, model.noise_var, np.asarray(rhats), weighing, verdict.converged)
        ).fields(),
        diagnostics=plain(
            {
                kind: {name: getattr(found, kind) for name, found in series.items()}
                for kind in ("rhat", "ess", "ess_tail")
            }
            | ({"tree_depth": _depths(draws)} if options.sampler == "nuts" else {})
            | {
                "series_ess": error.ess,
                "divergences": draws["diverging"].sum(),
                "step_size": draws["step_size"][0, -1],
                "draws": draws["error"].shape[1],
            }
        ),
        sampler=options.sampler,
        start=str(options.start),
        label=label,
        collapsed_features=collapsed,
        mismatched=bool(wrong),
        gradients=state.gradients,
        seconds=state.seconds,
        settings={"problem": problem.settings(), "options": options.of_run()} | ({"student": wrong} if wrong else {}),
        _draws=draws,
        _reservoir=state.reservoir.arrays["weights"],
        _model=model,
        _teacher=teacher,
    )


def _depths(draws: dict[str, np.ndarray]) -> dict[str, float]:
    depths = draws["tree_depth"]
    return {"mean": depths.mean(), "max": depths.max(), "saturated": draws["reached_max_treedepth"].mean()}


def error_parts(posterior: Posterior) -> dict[str, float]:
    """As the table's columns. Real inputs have none, since the parts come from Hermite expansions."""
    if inputs_of(posterior._teacher).held_out is not None:
        return {}
    return split_error(posterior.error, posterior._found, posterior._teacher, None).columns()


def file_content(posterior: Posterior) -> bytes:
    from bayes_fl.posterior._storage import encode

    parts = posterior._draws, posterior._reservoir, posterior._model, posterior._teacher
    return encode(posterior.summary(), *parts, posterior._workflow)
