"""Which optimum each row is divided by, and what follows for the row.

An instance may have several values of its optimum, each a `Reference`. The config's `optimum`
chooses among them. Nothing else knows how optima differ.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

from evaluation.store._row import Role, Row, make_row

Z_90 = NormalDist().inv_cdf(0.95)  # standard errors to each end of a 90% interval
_AUTO = ("sampled", "tap", "theory")  # the order of preference


class OptimumSource(NamedTuple):
    name: str
    how: str  # completes "The optimum comes from"


SOURCES = {
    "benchmark": OptimumSource(
        "benchmark", "the benchmark's stored references, which sampling found"
    ),
    "sampled": OptimumSource("sampled", "sampling the Bayesian posterior"),
    "tap": OptimumSource("TAP", "the TAP approximation to the Bayesian posterior"),
    "theory": OptimumSource("theory", "the theory for large d"),
}


class ChainStart(NamedTuple):
    """Where a sampler's chains began. A *state* is a set of learned features."""

    name: str
    condition: str  # completes "It is conditional on"
    rank: int = 2  # of several posteriors of one instance, the lowest rank serves
    covers_states: bool = False  # whether its interval allows for the doubt about the state


_STARTS = {
    "both": ChainStart(
        "two-sided start",
        "the states that the chains reached from their two sides",
        rank=0,
        covers_states=True,
    ),
    "tap": ChainStart(
        "TAP start",
        "the states that TAP finds from the teacher's features, and its weights",
        rank=1,
        covers_states=True,
    ),
    "guided": ChainStart(
        "guided: conditional on the theory's k_c", "the theory's k_c, with which the chains began"
    ),
    "teacher": ChainStart(
        "teacher start", "the states that the chains reached from the teacher's features"
    ),
    "random": ChainStart("random start", "the states that the chains reached from the prior"),
}
_TAP_CONDITION = "an expansion in 1/d, and the states that TAP finds from the teacher's features"


def start_named(name: object) -> ChainStart | None:
    """Return the start of this name, or None for a row without chains."""
    if not isinstance(name, str):
        return None
    unknown = ChainStart(
        f"start {name}", f"the states that the chains reached from the start {name}"
    )
    return _STARTS.get(name, unknown)


class Reference(NamedTuple):
    """One value of an instance's optimum."""

    error: float
    interval: tuple[float, float] | None  # 90%
    kind: str  # how it was found: a key of `SOURCES`
    label: str  # of the method that found it
    condition: str  # completes "It is conditional on"
    misclassification: float | None
    log_loss: float | None
    key: str | None = None  # of its cell
    posterior_file: str | None = None
    error_missed: float | None = None
    cautions: tuple[str, ...] = ()  # what a ratio to it inherits

    @property
    def relative_se(self) -> float:
        """The standard error of its logarithm."""
        return math.log(self.interval[1] / self.interval[0]) / (2 * Z_90) if self.interval else 0.0

    def disagrees_with(self, other: "Reference") -> bool:
        """Return whether their intervals are apart, as those of one pair in 50 are by chance."""
        if self.interval is None or other.interval is None:
            return False
        return self.interval[0] > other.interval[1] or other.interval[0] > self.interval[1]

    def describe(self) -> str:
        ends = f" ({self.interval[0]:.4g} to {self.interval[1]:.4g})" if self.interval else ""
        return f"{self.label} gives {self.error:.4g}{ends}"


def stored_reference(stored: dict[str, Any]) -> Reference:
    """Return the reference of an instance of the benchmark."""
    return Reference(
        error=stored["error"],
        interval=tuple(stored["error_interval"]),
        kind="benchmark",
        label="the benchmark",
        condition=stored["conditional_on"],
        misclassification=stored.get("misclassification"),
        log_loss=stored.get("log_loss"),
    )


def _theory_reference(point: dict[str, Any], is_approximate: bool) -> Reference:
    condition = "an average instance as d grows, from which one instance can differ by 10% or more"
    if is_approximate:
        condition += ", and on equations that are approximate here"
    error = point["total_error"]
    widening = math.exp(Z_90 * point["relative_sd"])
    return Reference(
        error=error,
        interval=(error / widening, error * widening),
        kind="theory",
        label="theory",
        condition=condition,
        misclassification=point.get("misclassification"),
        log_loss=point.get("log_loss"),
        error_missed=point["unlearned_error"],
    )


def _measured_reference(row: Row) -> Reference:
    assert row.error is not None
    start = start_named(row.start)
    # TAP's warnings are about its error. A sampler's are about its overlaps and its cost.
    cautions = [
        doubt.sentence
        for doubt in row.verdict.doubts
        if row.role is Role.TAP or doubt.code in ("outdated", "error_vanishes")
    ]
    # In a hard phase the interval does not span both sides.
    if any(finding.code == "hard_phase" for finding in row.verdict.findings):
        bounds = f"{row.error_bounds_low:.4g} to {row.error_bounds_high:.4g}"
        cautions.append(f"it is only known to lie from {bounds}")
    interval = None
    if row.error_interval_low is not None and row.error_interval_high is not None:
        interval = (row.error_interval_low, row.error_interval_high)
    return Reference(
        error=row.error,
        interval=interval,
        kind=row.role.value,
        label=row.label,
        condition=start.condition if start else _TAP_CONDITION,
        misclassification=row.misclassification,
        log_loss=row.log_loss,
        key=row.key,
        posterior_file=row.posterior_file,
        error_missed=row.error_missed,
        cautions=tuple(cautions),
    )


def _may_serve(row: Row) -> bool:
    return row.role is not Role.ALGORITHM and bool(row.converged) and not row.approximate


def _preference(row: Row) -> tuple[int, float | None, str]:
    """Return a key that sorts the best start first, and then the most precise measurement."""
    start = start_named(row.start)
    return start.rank if start else 0, row.error_se, row.key


def build_rows(
    manifest: dict[str, Any],
    record_of: Callable[[str, Any], dict[str, Any] | None],
    with_optima: bool = False,
) -> list[Row]:
    """Return a run's rows, each beside its optimum.

    Args:
        manifest: The run's manifest.
        record_of: Returns a cell's record from its key and its sources, as `Store.record` does.
        with_optima: Whether to add the cells that were computed only `for_optimum`.
    """
    rows = []
    instances = defaultdict(list)
    for planned in manifest["rows"] + manifest["optima"]:
        row = make_row(planned, record_of(planned["key"], planned["sources"]))
        rows.append(row)
        instances[row.family, row.n, row.seed].append(row)
    for (family, _, _), own in instances.items():
        _add_to_instance(own, manifest["theory"][family], manifest["config"]["optimum"])
    return [row for row in rows if with_optima or not row.for_optimum]


def _add_to_instance(rows: list[Row], theory: dict[str, Any] | None, rule: str) -> None:
    measurements = sorted(filter(_may_serve, rows), key=_preference)
    references = [_measured_reference(row) for row in measurements]
    references += [stored_reference(row.stored_optimum) for row in rows if row.stored_optimum][:1]
    if theory:
        point = theory["points"][str(rows[0].n)]
        references.append(_theory_reference(point, theory["approximate"]))
        for row in rows:
            row.k_c = point["k_c"]
            row.k_spinodal = point["k_spinodal"]
            row.universal_total_error = point["universal_total_error"]

    kinds = _AUTO if rule == "auto" else (rule,)
    used = next((one for kind in kinds for one in references if one.kind == kind), None)
    if used is None or used.kind == "theory":
        _warn_of_missing_optimum(rows, used, is_approximate=bool(theory and theory["approximate"]))
    if used:
        for row in rows:
            _name_reference(row, used)
            _divide(row, used)
            _warn_of_no_bound(row)
            _split_gap(row, used)
    _warn_of_disagreements(rows, references, used)


def _warn_of_missing_optimum(rows: list[Row], used: Reference | None, is_approximate: bool) -> None:
    """Tell the rows of an instance why they are divided by the theory, or by nothing."""
    lost = [row for row in rows if row.for_optimum and not _may_serve(row)]
    was_sought = any(row.for_optimum or row.role is not Role.ALGORITHM for row in rows)
    for row in rows:
        if row.error is None:
            continue
        for other in lost:
            if other is not row:
                reason = other.message or other.status
                row.warn("no_optimum", f"{other.method} gave no optimum ({reason})")
        # A study's problem has no readout, and may have no optimum at all.
        if not used and not was_sought and row.readout:
            sentence = (
                'there is no theory, and the optimum is sampled only with optimum = "sampled"'
            )
            row.warn("no_optimum", sentence)
        if used and is_approximate:
            row.warn("approximate_theory", "its optimum is a theory that is approximate here")


def _name_reference(row: Row, reference: Reference) -> None:
    row.reference_error = reference.error
    row.reference_kind = reference.kind
    row.reference_label = reference.label
    row.reference_condition = reference.condition
    row.reference_key = reference.key
    row.reference_posterior_file = reference.posterior_file
    row.reference_misclassification = reference.misclassification
    row.reference_log_loss = reference.log_loss
    if reference.interval:
        row.reference_interval_low, row.reference_interval_high = reference.interval


def _divide(row: Row, reference: Reference) -> None:
    """Give the row its ratio, with an interval from both relative errors in quadrature."""
    if row.error is None or not reference.error > 0:
        return
    row.ratio = row.error / reference.error
    if row.key == reference.key:
        return
    for caution in reference.cautions:
        row.warn("optimum_warning", f"its optimum has a warning: {caution}")
    # Two measurements of the optimum may share their doubts, so their ratio gets no interval.
    if row.role is not Role.ALGORITHM or reference.interval is None:
        return
    low, high = reference.interval
    if low > 0 and row.error > 0:
        own = Z_90 * (row.error_se or 0.0) / row.error
        below = math.hypot(own, math.log(high / reference.error))
        above = math.hypot(own, math.log(reference.error / low))
        row.ratio_interval_low = row.ratio * math.exp(-below)
        row.ratio_interval_high = row.ratio * math.exp(above)


def _warn_of_no_bound(row: Row) -> None:
    """Tell a row if its reference is no optimum, so that its ratio may be under 1."""
    if row.ratio is None:
        return
    if row.has_given_teacher:
        sentence = "its reference is a Bayesian student of a given teacher, and bounds nothing"
        row.warn("no_bound", sentence)
    elif not row.noise_var and row.role is Role.ALGORITHM:
        sentence = "its reference assumes a noise that the labels lack, so the optimum may be lower"
        row.warn("assumed_noise", sentence)


def _split_gap(row: Row, reference: Reference) -> None:
    """Split the row's excess over the optimum at the universal error, and by its causes."""
    if row.error is None:
        return
    if row.universal_total_error is not None:
        # The universal error is for an average instance, so this one's optimum can lie above it.
        cut = min(row.error, max(row.universal_total_error, reference.error))
        row.gap_specialisation = cut - reference.error
        row.gap_rest = row.error - cut
    if row.error_missed is not None and reference.error_missed is not None:
        assert row.error_estimation is not None
        row.excess_missed = row.error_missed - reference.error_missed
        row.excess_estimation = row.error_estimation - (reference.error - reference.error_missed)
        row.excess_spurious = row.error_spurious


def _warn_of_disagreements(
    rows: list[Row], references: list[Reference], used: Reference | None
) -> None:
    """Warn the measurements that disagree, and every algorithm that is divided by one of them."""
    measured = [reference for reference in references if reference.kind != "theory"]
    pairs = [pair for pair in combinations(measured, 2) if pair[0].disagrees_with(pair[1])]
    involved = {reference.key: reference for pair in pairs for reference in pair}
    values = ", ".join(reference.describe() for reference in involved.values())
    choice = f"the ratios use {used.label}" if used else "no ratio uses them"
    for row in rows:
        is_divided = row.role is Role.ALGORITHM and row.ratio is not None
        if (row.reference_key if is_divided else row.key) in involved:
            row.warn("optima_disagree", f"the optima disagree, as {values}, and {choice}")
