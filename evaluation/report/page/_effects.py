"""What a trouble in some cells does to the ranking and to the ratios, as an alert says it."""

from collections.abc import Iterable

from evaluation.report.page._ranking import Ranking
from evaluation.report.wording import listed, quoted, sizes_text
from evaluation.store import Role, Row

# An algorithm's row has these codes because of its optimum, and not because of its own result.
_OF_THE_OPTIMUM = ("approximate_theory", "no_optimum", "optima_disagree", "optimum_warning")
# What is wrong with a ranked algorithm. Each completes a sentence that begins with its name.
_FAULTS = {
    "failed": "lacks the seeds on which it failed",
    "pending": "has yet to finish",
    "not_converged": "is ranked on results that did not converge",
    "tuning_edge": "may do better with other settings",
    "outdated": "is ranked on outdated results",
}
_UNAFFECTED = "The ranking is not affected"
_AFFECTED = "The ranking may be affected"


def effect_on_ranking(code: str, rows: list[Row], rankings: dict[str, Ranking]) -> str:
    """Return whether a finding in these rows can change the ranking, and why.

    The text is empty for a run that has no two algorithms to rank.
    """
    contests = {family: one for family, one in rankings.items() if _is_contest(one)}
    if not contests:
        return ""
    ranked = [row for row in rows if row.family in contests and row.n == contests[row.family].n]
    competitors = [row for row in ranked if _is_own_fault(code, row)]
    if competitors:
        return _effect_of_competitors(code, competitors, contests)
    if not all(contests[row.family].needs_no_optimum for row in ranked):
        return f"{_AFFECTED}: the plain errors, which need no optimum, give another order."
    if ranked:
        return f"{_UNAFFECTED}: the plain errors, which need no optimum, give the same order."
    elsewhere = [row.n for row in rows if _is_own_fault(code, row)]
    if elsewhere:
        return (
            f"{_UNAFFECTED}, since it uses none of these cells. "
            f"The order at {sizes_text(elsewhere)} may be."
        )
    return f"{_UNAFFECTED}, since it uses none of these instances."


def _is_contest(ranking: Ranking) -> bool:
    return len(ranking.standings.names) + len(ranking.unfinished) > 1


def _is_own_fault(code: str, row: Row) -> bool:
    """Return whether the finding is about an algorithm's own result."""
    is_prediction = row.status == "ok" and row.error is None  # as some studies have
    return row.role is Role.ALGORITHM and not is_prediction and code not in _OF_THE_OPTIMUM


def _effect_of_competitors(code: str, rows: list[Row], rankings: dict[str, Ranking]) -> str:
    labels = _quoted_labels(row.label for row in rows)
    if code == "tuning_edge" and all(_is_leader(row, rankings[row.family]) for row in rows):
        return f"{_UNAFFECTED}, since better settings would only widen a lead that is clear."
    if code == "failed" and not any(_is_ranked(row, rankings[row.family]) for row in rows):
        return f"The ranking is affected: it lacks {listed(labels)}."
    subject = labels[0] if len(labels) == 1 else f"each of {listed(labels)}"
    return f"{_AFFECTED}: {subject} {_FAULTS.get(code, 'is ranked on these results')}."


def _name_in(ranking: Ranking, row: Row) -> str:
    return ranking.rows.loc[ranking.rows["label"] == row.label, "name"].iloc[0]


def _is_leader(row: Row, ranking: Ranking) -> bool:
    return _name_in(ranking, row) == ranking.standings.leader


def _is_ranked(row: Row, ranking: Ranking) -> bool:
    return _name_in(ranking, row) in ranking.standings.names


def _quoted_labels(labels: Iterable[str]) -> list[str]:
    return [quoted(label) for label in dict.fromkeys(labels)]


def effect_on_ratios(rows: list[Row]) -> str:
    """Return what the ratios use in place of these rows, or an empty text for an algorithm."""
    if all(row.role is Role.ALGORITHM for row in rows):
        return ""
    labels = dict.fromkeys(row.reference_label for row in rows)
    used = ["the theory" if label == "theory" else quoted(label) for label in labels if label]
    outcomes = [f"use {listed(used, 'or')}"] if used else []
    if None in labels:
        outcomes.append("are empty")
    return f"No ratio divides by these: on their instances the ratios {listed(outcomes, 'or')}."
