"""One row of a run's table: one method on one instance, built from its plan and its record."""

import json
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from bayes_fl.utils import digest
from bayes_fl.verdict import WARNING, Finding, Verdict
from evaluation.config import Cell
from evaluation.methods import lookup
from evaluation.registry import registry
from evaluation.store._folder import Store


class Role(StrEnum):
    """What a row is: a competitor, or one of three ways to measure the optimum.

    Chains from the prior and a mismatched student count as algorithms.
    """

    ALGORITHM = "algorithm"
    SAMPLED = "sampled"
    TAP = "tap"
    THEORY = "theory"

    @staticmethod
    def of(cell: Cell) -> "Role":
        """Return the role that a manifest stores for a planned cell."""
        if cell.method in (Role.TAP, Role.THEORY):
            return Role(cell.method)
        # Only its result tells whether a sampler's student is mismatched, so the start decides.
        settings = {"start": cell.settings["start"]} if "start" in cell.settings else cell.settings
        return Role.SAMPLED if lookup(cell.method).samples_optimum(settings) else Role.ALGORITHM


@dataclass(kw_only=True, eq=False)
class _Columns:
    """The columns of results.csv in their order. docs/reference/formats.md explains each.

    To add a column, add a field. A method fills it by returning a value under its name.
    """

    method: str
    label: str
    d: int
    k: int
    n: int
    noise_var: float
    # A problem has a link or the four others. Empty text, unlike None, survives grouping.
    activation: str = ""
    remove_linear: bool = False
    readout: str = ""
    rows: str = ""
    link: str = ""
    seed: int
    inputs: str = "gaussian"
    status: str
    error: float | None = None
    error_se: float | None = None
    reference_error: float | None = None
    reference_kind: str | None = None
    ratio: float | None = None
    features_found: int | None = None
    k_c: int | None = None
    width: int | None = None
    mean_matched_overlap: float | None = None
    error_missed: float | None = None
    error_estimation: float | None = None
    error_spurious: float | None = None
    excess_missed: float | None = None
    excess_estimation: float | None = None
    excess_spurious: float | None = None
    universal_total_error: float | None = None
    gap_specialisation: float | None = None
    gap_rest: float | None = None
    squared_overlap: float | None = None
    first_hit: int | None = None
    k_c_measured: int | None = None
    k_c_interval_low: int | None = None
    k_c_interval_high: int | None = None
    k_lower: int | None = None
    k_upper: int | None = None
    k_c_mean: float | None = None
    error_interval_low: float | None = None
    error_interval_high: float | None = None
    half_gibbs_error: float | None = None
    half_gibbs_error_se: float | None = None
    start: str | None = None
    converged: bool | None = None
    gradients: int | None = None
    seconds: float | None = None
    compile_seconds: float | None = None
    told: str | None = None
    note: str | None = None
    message: str | None = None
    settings: str
    tuned: str | None = None
    posterior_file: str | None = None
    key: str
    family: str
    approximate: bool = False
    mismatched: bool | None = None
    optimum_kind: str | None = None  # the role, or None for an algorithm
    mixed: bool | None = None
    error_bounds_low: float | None = None
    error_bounds_high: float | None = None
    failed_checks: str | None = None
    reference_interval_low: float | None = None
    reference_interval_high: float | None = None
    ratio_interval_low: float | None = None
    ratio_interval_high: float | None = None
    reference_label: str | None = None
    reference_condition: str | None = None
    reference_key: str | None = None
    reference_posterior_file: str | None = None
    likelihood: str = "gaussian"
    inner: str = ""
    misclassification: float | None = None
    log_loss: float | None = None
    reference_misclassification: float | None = None
    reference_log_loss: float | None = None
    k_spinodal: int | None = None
    architecture: str = "perceptron"
    outputs: int = 1
    bias_sd: float = 0.0
    tokens: int = 0  # only attention has any


@dataclass(kw_only=True, eq=False)
class Row(_Columns):
    """The columns of results.csv, then the `ARRAYS`, then what only the harness reads."""

    overlaps: list[float] | None = None
    matched_overlaps: list[float] | None = None
    curve: dict[str, Any] | None = None
    details: dict[str, Any] | None = None
    layer_overlaps: list[float] | None = None

    role: Role
    verdict: Verdict = field(default_factory=Verdict)
    for_optimum: bool = False  # it was computed only to give ratios, and is not in results.csv
    series: str = ""  # the label without the width
    width_rule: str = ""  # `k_c`, `k`, or empty for a width that was given as a number
    conditions: str = ""  # the note without the warnings
    own_settings: dict[str, Any] = field(default_factory=dict)  # of a package's problem family
    traceback: str | None = None
    versions: dict[str, str] | None = None
    device: str | None = None
    fit_cpu_seconds: float | None = None  # an estimator's, with its tuning and less compilation
    test: dict[str, Any] | None = None  # its score on an instance of the benchmark
    stored_optimum: dict[str, Any] | None = None  # the benchmark's optimum for that instance

    def __post_init__(self) -> None:
        self.role = Role.ALGORITHM if self.mismatched else Role(self.role)
        self.optimum_kind = None if self.role is Role.ALGORITHM else self.role.value

    @property
    def has_given_teacher(self) -> bool:
        """Whether its teacher is trained or has given weights, and so is no draw from a prior."""
        return any(self.own_settings.get(name) for name in GIVEN_TEACHER)

    def warn(self, code: str, sentence: str) -> None:
        """Add a warning to the verdict and to the note."""
        self.note = _joined(self.note, sentence)
        self.verdict = Verdict((*self.verdict.findings, Finding(code, sentence, WARNING)))


COLUMNS = [column.name for column in fields(_Columns)]
ARRAYS = ["overlaps", "matched_overlaps", "curve", "details", "layer_overlaps"]
PROBLEM_COLUMNS = (
    "d",
    "k",
    "noise_var",
    "activation",
    "remove_linear",
    "readout",
    "rows",
    "link",
    "inputs",
    "likelihood",
    "inner",
    "architecture",
    "outputs",
    "bias_sd",
    "tokens",
)
# These are in a problem's settings, but are no columns.
FINGERPRINTS = (
    "fingerprint",
    "inputs_fingerprint",
    "likelihood_fingerprint",
    "weights_fingerprint",
)
GIVEN_TEACHER = ("trained", "weights")  # the settings that give one
_FIELDS = {one.name for one in fields(Row)}


def make_row(planned: dict[str, Any], record: dict[str, Any] | None) -> Row:
    """Return the row of a manifest's entry and its record, as yet without an optimum."""
    record = record or {"status": "pending"}
    result = record.get("result", {})
    settings = planned["settings"]
    problem = _problem_as_columns(planned["problem"])
    known = {"start": settings.get("start"), "width": settings.get("width")}
    known |= record | result | planned | problem
    known["settings"] = json.dumps(settings, sort_keys=True)
    known["verdict"] = Verdict.from_fields({name: value or () for name, value in result.items()})
    row = Row(**{name: known[name] for name in known.keys() & _FIELDS})
    row.own_settings = {
        name: json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in problem.items()
        if name not in _FIELDS and name not in FINGERPRINTS
    }

    if not isinstance(row.width, int):
        row.width = None
    if result.get("error_interval"):
        row.error_interval_low, row.error_interval_high = result["error_interval"]
    if result.get("error_bounds"):
        row.error_bounds_low, row.error_bounds_high = result["error_bounds"]
    if row.matched_overlaps:
        row.mean_matched_overlap = sum(row.matched_overlaps) / len(row.matched_overlaps)
    if record.get("posterior_bytes", 0) > 0:
        row.posterior_file = Store("").posterior_path(row.key).as_posix()
    row.approximate = bool(result.get("collapsed_features"))
    _add_texts(row)
    if _is_outdated(record):
        sentence = f"outdated: {row.method} has been corrected since this cell was stored"
        row.warn("outdated", sentence)
    return row


def _problem_as_columns(problem: dict[str, Any]) -> dict[str, Any]:
    """Return the problem's settings, with a short text for each list of numbers."""
    columns = dict(problem)
    if not isinstance(problem.get("readout", ""), str):
        columns["readout"] = f"custom:{digest(problem['readout'])[:8]}"
    if isinstance(problem.get("inputs"), list):
        columns["inputs"] = f"spectrum:{digest(problem['inputs'])[:8]}"
    if isinstance(problem.get("inner"), list):
        columns["inner"] = str(problem["inner"])
    return columns


def _add_texts(row: Row) -> None:
    """Fill the columns that put the row's verdict and conditions into words."""
    failed_codes = dict.fromkeys(failure.code for failure in row.verdict.failures)
    row.failed_checks = ", ".join(failed_codes) or None
    if row.converged is False:
        row.message = "NOT CONVERGED: " + "; ".join(row.verdict.reasons)
    if row.width_rule == "k_c":
        row.note = _joined("width set to the theory's k_c", row.note)
    # A method's note repeats its warnings, after what its result is conditional on.
    parts = f"; {row.note or ''}; "
    for warning in row.verdict.warnings:
        parts = parts.replace(f"; warning: {warning}; ", "; ").replace(f"; {warning}; ", "; ")
    row.conditions = parts.strip("; ")


def _is_outdated(record: dict[str, Any]) -> bool:
    """Return whether the record holds a result of an earlier revision of its method."""
    if record["status"] != "ok":
        return False
    method = registry().methods.get(record["cell"]["method"])
    return method is not None and record["cell"]["revision"] < method.revision


def _joined(*notes: str | None) -> str:
    return "; ".join(filter(None, notes))
