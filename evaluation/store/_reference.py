"""What a ratio divides by, and which results may serve as that. Nothing else knows how optima differ."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

from bayes_fl.teacher import CLASS_SCORES

Z_90 = NormalDist().inv_cdf(0.95)  # standard errors to each end of a 90% interval

Row = dict[str, Any]


class Reference(NamedTuple):
    """One value of an instance's optimum."""

    error: float
    interval: tuple[float, float] | None  # 90%; a cell of release 0.1 has none
    kind: str  # how it was found: a key of `KINDS`
    label: str  # of the method that found it
    condition: str  # completes "It is conditional on"
    key: str | None = None  # of its cell
    posterior_file: str | None = None
    error_missed: float | None = None
    cautions: tuple[str, ...] = ()  # what a ratio to it inherits
    class_scores: tuple[float | None, ...] = (None, None)  # as `CLASS_SCORES` names them

    def disagrees_with(self, other: "Reference") -> bool:
        """Whether their 90% intervals are apart, which chance alone brings about for one pair in 50 or so."""
        if self.interval is None or other.interval is None:
            return False
        return self.interval[0] > other.interval[1] or other.interval[0] > self.interval[1]

    @property
    def relative_se(self) -> float:
        return math.log(self.interval[1] / self.interval[0]) / (2 * Z_90) if self.interval else 0.0

    def describe(self) -> str:
        ends = f" ({self.interval[0]:.4g} to {self.interval[1]:.4g})" if self.interval else ""
        return f"{self.label} gives {self.error:.4g}{ends}"


class Kind(NamedTuple):
    name: str
    how: str  # completes "The optimum comes from"


KINDS = {
    "benchmark": Kind("benchmark", "the benchmark's stored references, which sampling found"),
    "sampled": Kind("sampled", "sampling the Bayesian posterior"),
    "tap": Kind("TAP", "the TAP approximation to the Bayesian posterior"),
    "theory": Kind("theory", "the theory for large d"),
}


class Start(NamedTuple):
    """Where a sampler's chains began. A *state* is a set of learned features."""

    name: str
    condition: str
    rank: int = 2  # of several posteriors of one instance, the lowest rank serves
    covers_states: bool = False  # whether its interval allows for the doubt about the state


_STARTS = {
    "both": Start(
        "two-sided start", "the states that the chains reached from their two sides", 0, True
    ),
    "tap": Start(
        "TAP start",
        "the states that TAP finds from the teacher's features, and its weights",
        1,
        True,
    ),
    "guided": Start(
        "guided: conditional on the theory's k_c", "the theory's k_c, with which the chains began"
    ),
    "teacher": Start(
        "teacher start", "the states that the chains reached from the teacher's features"
    ),
    "random": Start("random start", "the states that the chains reached from the prior"),
}
_TAP = "an expansion in 1/d, and the states that TAP finds from the teacher's features"


def start_named(name: object) -> Start | None:
    """None for a row without chains."""
    if not isinstance(name, str):
        return None
    return _STARTS.get(name) or Start(
        f"start {name}", f"the states that the chains reached from the start {name}"
    )


def optimum_kind(row: Row) -> str | None:
    """How the row measures the optimum, well or badly. It is None for an algorithm.

    Chains from the prior and a mismatched student count as algorithms.
    """
    if row["method"] in ("tap", "theory"):
        return row["method"]
    is_judged = (
        row["converged"] is not None or row["status"] != "ok"
    )  # a user's estimator may have a `start` too
    is_sampler = start_named(row["start"]) is not None and is_judged
    return "sampled" if is_sampler and row["start"] != "random" and not row["mismatched"] else None


def may_serve(row: Row) -> bool:
    return bool(row["optimum_kind"] and row["converged"] and not row["approximate"])


def measured_references(rows: list[Row]) -> list[Reference]:
    """Those that the rows of one instance offer. The best start comes first, and then the most precise."""

    def preference(row: Row) -> tuple[int, float, str]:
        start = start_named(row["start"])
        return start.rank if start else 0, row["error_se"], row["key"]

    return [_measured(row) for row in sorted(filter(may_serve, rows), key=preference)]


def _measured(row: Row) -> Reference:
    start = start_named(row["start"])
    low, high = row["error_interval_low"], row["error_interval_high"]
    # A sampler's warnings are about its overlaps and its cost. Those of TAP are about its error.
    cautions = [] if start else list(row["warnings"] or ())
    cautions += [remark.sentence for remark in row["remarks"] if remark.code == "outdated"]
    if any(
        remark.code == "hard_phase" for remark in row["remarks"]
    ):  # otherwise the interval spans both sides
        cautions.append(
            f"it is only known to lie from {row['error_bounds_low']:.4g} to {row['error_bounds_high']:.4g}"
        )
    return Reference(
        error=row["error"],
        interval=None if low is None else (low, high),
        kind=row["optimum_kind"],
        label=row["label"],
        condition=start.condition if start else _TAP,
        key=row["key"],
        posterior_file=row["posterior_file"],
        error_missed=row["error_missed"],
        cautions=tuple(cautions),
        class_scores=_class_scores(row),
    )


def stored_reference(stored: dict[str, Any]) -> Reference:
    """That of an instance of the benchmark."""
    low, high = stored["error_interval"]
    return Reference(
        stored["error"],
        (low, high),
        "benchmark",
        "the benchmark",
        stored["conditional_on"],
        class_scores=_class_scores(stored),
    )


def theory_reference(theory: dict[str, Any], n: int) -> Reference:
    point = theory["points"][str(n)]
    condition = "an average instance as d grows, from which one instance can differ by 10% or more"
    if theory.get("approximate"):
        condition += ", and on equations that are approximate here"
    error = point["total_error"]
    widening = math.exp(Z_90 * point["relative_sd"])
    return Reference(
        error,
        (error / widening, error * widening),
        "theory",
        "theory",
        condition,
        error_missed=point["unlearned_error"],
        class_scores=_class_scores(point),
    )


def _class_scores(found: dict[str, Any]) -> tuple[float | None, ...]:
    return tuple(found.get(name) for name in CLASS_SCORES)
