"""Our baselines' stored results with the user's beside them, ranked and compared in pairs."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_fl.utils import choice, unknown
from evaluation.suite._folders import open_entries, suite_of
from evaluation.suite._means import over_instances, over_tasks
from evaluation.suite._score import BUDGET, Score, score_submission
from evaluation.suite._stored import BASELINES, read_stored
from evaluation.suite._submissions import Submission
from evaluation.suite._tasks import Suite, tasks_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("markdown", "latex", "html", "csv")

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """Methods in their order on one suite.

    Attributes:
        rows: A summary of each method's score, from the best to the worst. It also has the `rank`,
            the `budget_rank`, and the comparisons with the `rival` and with the row above.
        rival: The name of the method with which each row is `compared`.
        suite: The name of the suite.
    """

    rows: list[Row]
    rival: str
    suite: str

    def summary(self) -> dict[str, Any]:
        """Return the rows as JSON values."""
        return {"suite": self.suite, "budget": BUDGET, "rival": self.rival, "rows": self.rows}

    def text(self, form: str = "markdown") -> str:
        """Return its tables as `markdown` or `latex`, its numbers as `csv`, or a page as `html`."""
        from evaluation.suite._tables import render

        form = choice("format", form, FORMATS)
        if form == "html":
            from evaluation.suite._page import page

            return page(self.rows, self.rival, Suite(self.suite))
        return render(self.rows, self.rival, Suite(self.suite), form)

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of each ranked method's score against its compute."""
        from evaluation.suite._figure import score_against_compute

        return score_against_compute(self.rows)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from evaluation.suite._tables import notebook_view

        return notebook_view(self.rows, self.rival)


def leaderboard(
    folders: str | Path | Iterable[str | Path] = (),
    *,
    suite: str | None = None,
    compare: str | None = None,
) -> Leaderboard:
    """Return our baselines in their order, with the methods in these folders among them.

    Args:
        folders: Your entries, as predictions or as runs of `benchmark`; by default none.
        suite: `v1`, `v2` or `quick`. By default it is `v1`, unless a folder has a task of `v2`.
        compare: The name of the method that all others are compared with, instance by instance.
            By default it is the first of yours, or else the leader.
    """
    paths = list(map(Path, [folders] if isinstance(folders, str | Path) else folders))
    chosen = suite_of(paths, suite)
    submissions = _our_entries(chosen)
    yours = []
    for path in paths:
        for submission in open_entries(path, chosen):
            name = _free_name(submission.name, submissions)
            submissions[name] = replace(submission, name=name)
            yours.append(name)

    scores = sorted((score_submission(one, chosen) for one in submissions.values()), key=_standing)
    by_name = {score.name: score for score in scores}
    rival = compare or (yours[0] if yours else scores[0].name)
    if rival not in by_name:
        raise unknown("method to compare with", rival, by_name)
    frugal = [score for score in scores if score.within_budget]
    rows = [
        {
            **score.summary(),
            "rank": _rank(score, scores),
            "budget_rank": _rank(score, frugal) if score.within_budget else None,
            "yours": score.name in yours,
            "about": submissions[score.name].about,
            "settings": submissions[score.name].settings,
            "hardware": submissions[score.name].hardware,
            "compared": None if score.name == rival else _paired(score, by_name[rival]),
            "over_above": _over_above(score, scores),
            "over_above_in_budget": _over_above(score, frugal) if score.within_budget else None,
        }
        for score in scores
    ]
    return Leaderboard(rows, rival, chosen.name)


def _our_entries(suite: Suite) -> dict[str, Submission]:
    """Return the entries that have a task of the suite, without their faults on other tasks."""
    own_tasks = {task.name for task in suite.tasks}
    entries = {}
    for name, stored in read_stored(BASELINES).items():
        entry = Submission.from_stored(name, stored)
        faults = [fault for fault in entry.faults if own_tasks & _tasks_named_in(fault)]
        if own_tasks & tasks_in(entry.results):
            entries[name] = replace(entry, faults=faults)
    return entries


def _tasks_named_in(fault: str) -> set[str]:
    """Return the tasks that the first sentence of a fault names, also by their instances."""
    words = fault.partition(".")[0].replace(",", "").split()
    return tasks_in(f"{word}-" for word in words)


def _free_name(name: str, taken: Container[str]) -> str:
    """Return the name, followed by a number if it is taken."""
    numbered = (f"{name} ({number})" for number in count(2))
    return name if name not in taken else next(other for other in numbered if other not in taken)


def _standing(score: Score) -> tuple[bool, int, float]:
    """Return the key to sort by. A method that lacks tasks or has seen the teacher comes last."""
    logs = [np.log(task["ratio"]) for task in score.tasks]
    return score.suspicious, len(score.missing), float(np.mean(logs)) if logs else 0.0


def _rank(score: Score, scores: list[Score]) -> int | None:
    """Return one more than the number of better scores, or None for a method that is not ranked."""
    if score.missing or score.suspicious:
        return None
    standing = _standing(score)
    return 1 + sum(_standing(other) < standing for other in scores)


def _over_above(score: Score, scores: list[Score]) -> dict[str, Any] | None:
    """Return its comparison with the one before it among the ranked scores, if there is one."""
    place = scores.index(score)
    if not place or _rank(score, scores) is None:
        return None
    return _paired(score, scores[place - 1])


def _paired(score: Score, rival: Score) -> dict[str, Any] | None:
    """Return its error over the rival's on the tasks that both have, or None if they share none.

    The optimum and each instance's luck cancel.
    """
    rivals = {task["name"]: np.array(task["errors"]) for task in rival.tasks}
    pairs = [
        (np.array(task["errors"]), rivals[task["name"]])
        for task in score.tasks
        if task["name"] in rivals
    ]
    if not pairs:
        return None
    mean = over_tasks([over_instances(own, other) for own, other in pairs])
    return {
        "ratio": mean.value,
        "ratio_interval": mean.interval,
        "lower": sum(int(np.sum(own < other)) for own, other in pairs),
        "instances": sum(own.size for own, _ in pairs),
    }
