"""What a distillation found."""

from dataclasses import dataclass
from typing import Any

from bayes_fl.verdict import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Distillation(Result):
    """The result of `distil`. Every error is a share of the variance of the teacher's outputs.

    Attributes:
        target_error: The one that was asked for.
        reached: Whether some queries suffice, and the student meets the target on the test rows.
        queries, width: The fewest queries that suffice, and the student's units in a hidden layer.
            For a margin, the width is the second least that suffices, or else the full one. Both
            are None if no queries suffice. The student is then the best that was tried. Fewer
            queries than 32, or than there are inputs, are never tried.
        error, error_se: The student's error and its standard error, on test rows that played no
            part in any choice.
        student, report, test_rows: The paths of the student's file, of the page, and of a file with
            those rows as `X` and the teacher's outputs as `y`.
        method, student_queries: What the student was fitted by, and on how many queries.
        sizes, activation: The student's numbers of inputs, hidden units and outputs, and the name
            of its activation.
        needed: For each method, the `queries` and the `width` that suffice, or None. A method that
            the time did not allow to finish is left out.
        forecast: The queries that the theory asks for. It is None except for one hidden layer of
            ReLU or tanh units, one output, a target from 0.001 to 0.01, and 32 queries or more.
        rows: For each student that was tried, its `method`, `queries`, `width` and `repeat`,
            whether it was `narrowed`, and its `error` and `error_se` on the validation rows.
        units: For each `unit` in the first layer of a teacher that is a perceptron, its
            `importance`, its `correlation` with a unit of the student, and whether it counts as
            `recovered`. The most important is first.
        verdict: Its `reasons` say why the target was not reached, if it was not.
    """

    target_error: float
    reached: bool
    queries: int | None
    width: int | None
    error: float
    error_se: float
    student: str
    report: str
    test_rows: str
    method: str
    student_queries: int
    sizes: tuple[int, ...]
    activation: str
    needed: dict[str, dict[str, int] | None]
    forecast: int | None
    rows: list[dict[str, Any]]
    units: list[dict[str, Any]]

    _in_repr = ("reached", "queries", "width", "error")
    _shows_verdict = False

    def _title(self) -> str:
        return "Distillation"

    def _lines(self) -> dict[str, str]:
        outcome = "reached" if self.reached else "NOT REACHED"
        lines = {
            "target": f"{self.target_error:g} of the variance, {outcome}",
            "error": f"{self.error:.3g} +- {self.error_se:.2g} on the test rows",
            "student": self.student,
            "its layers": f"{', '.join(map(str, self.sizes))}, with {self.activation}",
            "its fit": f"{self.method}, on {self.student_queries:,} queries",
        }
        lines |= {method: needs_text(needs) for method, needs in self.needed.items()}
        if self.forecast:
            lines["forecast"] = f"{self.forecast:,} queries, by the theory"
        if self.units:
            recovered = sum(unit["recovered"] for unit in self.units)
            lines["recovered"] = f"{recovered} of the {len(self.units)} units in the first layer"
        return lines | {"report": self.report}


def needs_text(needs: dict[str, int] | None) -> str:
    """Return what a method needs, in words."""
    if needs is None:
        return "no number of queries that was tried suffices"
    return f"{needs['queries']:,} queries and a width of {needs['width']:,} suffice"
