"""What must be said of a row: its result's failures and warnings, and what the table finds in comparing rows."""

from itertools import zip_longest
from typing import Any, NamedTuple

from bayes_fl.verdict import CHECKS, Check

FAILURE, WARNING = "failure", "warning"

# The harness's own codes.
_CHECKS = {
    "tuning_edge": Check(
        "Tuning chose the edge of its grid, so the method may do better than it appears to.",
        "Give `tune` a table of values that reaches further, or add `extend = true` to it.",
    ),
    "optima_disagree": Check(
        "Two measurements of one instance's optimum have 90% intervals that do not overlap.",
        "Chance does this to about one pair in 50. If it happens more often, lower the samplers' `rtol`, and prefer "
        "them to TAP.",
    ),
    "optimum_warning": Check(
        "The optimum that a ratio divides by has a warning.",
        "Follow the advice for that warning, or change `optimum`.",
    ),
    "outdated": Check(
        "A result is outdated, since its method has been corrected since it was stored.",
        "Run the config again, which computes it anew and keeps the old file.",
    ),
    "no_optimum": Check(
        "The instance's own optimum is missing, so the ratio is to the theory or is empty.",
        "Follow the advice for the cell that should have given it, or change `optimum`.",
    ),
    "approximate_theory": Check(
        "A ratio divides by a theory that is approximate for this problem, so its interval is wide.",
        'Set `optimum = "sampled"`.',
    ),
}
_UNCODED = Check(
    "Some results have remarks without a code, as releases up to 0.2 stored them.",
    "Each remark names its check. For chains that fail one, raise `budget`.",
)


class Remark(NamedTuple):
    level: str  # `FAILURE` or `WARNING`
    code: str  # empty if none was stored
    sentence: str


def check_of(code: str) -> Check:
    """A folder may come from an earlier or a later version, so any code has an answer."""
    if not code:
        return _UNCODED
    unknown = Check(
        f"The check {code} is unknown to this version of bayes-fl.",
        "Each remark says what was found.",
    )
    return CHECKS.get(code) or _CHECKS.get(code, unknown)


def stored_remarks(result: dict[str, Any]) -> list[Remark]:
    def paired(level: str, sentences: str, codes: str, default: str = "") -> list[Remark]:
        pairs = zip_longest(result.get(sentences) or (), result.get(codes) or ())
        return [Remark(level, code or default, sentence) for sentence, code in pairs if sentence]

    usual_warning = "tuning_edge" if result.get("tuned") else ""  # the only one that tuning gives
    return paired(FAILURE, "reasons", "failed_checks") + paired(
        WARNING, "warnings", "warning_codes", usual_warning
    )


def without_warnings(note: str | None, warnings: list[str] | None) -> str:
    """A stored note repeats the result's warnings, after what the result is conditional on."""
    parts = f"; {note or ''}; "
    for warning in warnings or ():
        parts = parts.replace(f"; warning: {warning}; ", "; ").replace(f"; {warning}; ", "; ")
    return parts.strip("; ")
