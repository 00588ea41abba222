"""Methods that are given the whole problem, and so may use its teacher or its theory."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import bayes_fl
from bayes_fl.posterior import sampling_memory
from bayes_fl.tap import require_tap, tap_cost
from bayes_fl.teacher import CLASS_SCORES, Problem, split_error
from bayes_fl.theory import require_theory, solve_theory
from bayes_fl.utils import import_object, plain
from bayes_fl.verdict import Verdict
from bayes_fl.width import WidthOptions, require_features
from evaluation.methods._settings import canonical, needed_precision, plain_settings, refusals_of
from evaluation.registry import Cost, Method, Settings

_THEORY_COLUMNS = ("error", "overlaps", "layer_overlaps", *CLASS_SCORES)
_THEORY_DETAILS = (
    *("error", "nonlinear_error", "linear_error", "estimation_error", "unlearned_error"),
    *("universal_error", "universal_nonlinear_error", "total_error", "universal_total_error"),
    *("k_c", "k_spinodal", "mutual_information", "approximate", "accuracy", "relative_sd"),
)
_TAP_COLUMNS = ("error", "error_interval", "overlaps", "k_c_mean", *Verdict().fields())
_WIDTH_COLUMNS = (
    *("k_c_mean", "k_lower", "k_upper", "gradients"),
    *("converged", "reasons", "failed_checks"),
)


@dataclass
class Analysis(Method):
    """A class like the three below, as a method of the harness.

    `path` names a frozen dataclass of the settings. It has `check(problem)`, which refuses a
    problem, `cost(d, k, n)`, and `solve(problem)`, which returns the row's values. If `dtype` is
    among its settings, the problem's noise chooses the default.
    """

    name: str
    path: str
    dtype: str | None = "float64"
    on_device: bool = False
    predicts: bool = False
    revision: int = 1

    @property
    def _class(self) -> Any:
        return import_object("method", self.path)

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self._class).parameters

    def resolve(self, given: Settings, problem: Any) -> Settings:
        settings = plain_settings(self.name, canonical(given), problem)
        with refusals_of(self.name):
            analysis = self._class(**settings)
            analysis.check(problem)
        if hasattr(analysis, "dtype"):
            return needed_precision(problem.model) | settings
        return settings

    def cost(self, problem: Settings, settings: Settings) -> Cost:
        return self._class(**settings).cost(problem["d"], problem["k"], problem["n"])

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        return plain(self._class(**settings).solve(problem))


@dataclass(frozen=True)
class TheoryAnalysis:
    """The theory alone, which draws no data, so that a config can sweep it over any grid."""

    def check(self, problem: Any) -> None:
        require_theory(problem)

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(seconds=0.02 + 1e-5 * k, memory=400.0 * k)

    def solve(self, problem: Problem) -> dict[str, Any]:
        theory = solve_theory(problem)
        notes = ["the theory is approximate here"] if theory.approximate else []
        return {name: getattr(theory, name) for name in _THEORY_COLUMNS} | {
            "error_se": 0.0,
            "note": "; ".join([*notes, *theory.warnings]) or None,
            "details": {name: getattr(theory, name) for name in _THEORY_DETAILS},
        }


@dataclass(frozen=True)
class TapAnalysis:
    """One instance's optimum by TAP."""

    def check(self, problem: Any) -> None:
        require_tap(problem)

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(*tap_cost(d, k, n))

    def solve(self, problem: Problem) -> dict[str, Any]:
        tap = bayes_fl.solve_tap(problem, progress=False)
        summary = tap.summary()
        parts = split_error(tap.error, tap.probabilities > 0.5, problem.teacher(), None)
        return {
            **{name: summary[name] for name in _TAP_COLUMNS},
            **parts.columns(),
            "error_se": 0.0,
            "k_c_measured": tap.k_c,
            "features_found": tap.k_c,
            "told": "activation, readouts, noise_var",
            "note": "; ".join([tap.label, *tap.warnings]),
            "details": summary,
        }


@dataclass(frozen=True, kw_only=True)
class WidthAnalysis(WidthOptions):
    """The measured effective width."""

    def check(self, problem: Any) -> None:
        require_features(problem)

    def cost(self, d: int, k: int, n: int) -> Cost:
        gradients = min(50_000, self.budget_for(d, k, n))
        seconds = 5 + gradients * (4e-4 + 4e-11 * n * d * k)
        return Cost(seconds, sampling_memory(d, k, n, asdict(self)))

    def solve(self, problem: Problem) -> dict[str, Any]:
        summary = bayes_fl.measure_width(problem, progress=False, **asdict(self)).summary()
        low, high = summary["k_c_interval"]
        return {name: summary[name] for name in _WIDTH_COLUMNS} | {
            "k_c_measured": summary["k_c"],
            "k_c_interval_low": low,
            "k_c_interval_high": high,
            "note": "; ".join(summary["warnings"]) or None,
            "details": summary,
        }
