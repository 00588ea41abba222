"""What a reader of a mean over seeds must know, in a few words beside it."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from evaluation.store import FAILURE, WARNING

PENDING = "pending"
_PARTIAL = {
    "ratio": "optimum and ratio",
    "features_found": "features",
    "squared_overlap": "overlap",
}
_OF_THE_METHOD = {
    "outdated": "outdated",
    "tuning_edge": "tuned to the edge of the grid",
    "optima_disagree": "where the optima disagree",
}
_OF_THE_RATIO = {
    "optimum_warning": "with a warning on the optimum",
    "no_optimum": "without its own optimum",
    "approximate_theory": "divided by an approximate theory",
}


class Flag(NamedTuple):
    level: str
    text: str


def flags(rows: pd.DataFrame, columns: Iterable[str] = _PARTIAL) -> list[Flag]:
    """For these rows' means in `columns`. Each counts seeds, and failures come first."""
    columns, statuses = list(columns), Counter(rows["status"])
    counts = {
        Flag(FAILURE, "FAILED"): statuses["failed"],
        Flag(FAILURE, "NOT CONVERGED"): rows["converged"].eq(False).sum(),
        **_warnings(rows, with_ratio="ratio" in columns),
        Flag(PENDING, "pending"): statuses["pending"],
    }
    found = [Flag(flag.level, f"{count} {flag.text}") for flag, count in counts.items() if count]
    finished = (rows["status"] == "ok").to_numpy()
    for column in columns:
        count = rows[column].notna().to_numpy()[finished].sum()
        if 0 < count < statuses["ok"]:
            found.append(
                Flag(
                    WARNING,
                    f"{_PARTIAL.get(column, column)} over only {count} of {statuses['ok']} seeds",
                )
            )
    return found


def flag_text(found: list[Flag]) -> str:
    return ", ".join(flag.text for flag in found)


def _warnings(rows: pd.DataFrame, with_ratio: bool) -> Counter[Flag]:
    """A run that failed a check is flagged for that alone."""
    words = _OF_THE_METHOD | _OF_THE_RATIO
    counts: Counter[Flag] = Counter()
    for remarks in rows["remarks"]:
        if any(remark.level == FAILURE for remark in remarks):
            continue
        codes = [
            remark.code for remark in remarks if with_ratio or remark.code not in _OF_THE_RATIO
        ]
        counts.update(
            list(dict.fromkeys(Flag(WARNING, words.get(code, "with a warning")) for code in codes))
        )
    return counts
