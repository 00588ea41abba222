"""Our baselines' stored results with the user's beside them, and paired comparisons between them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.utils import choice, unknown
from evaluation.entries._entry_folder import open_submissions
from evaluation.entries._means import over_instances, over_tasks
from evaluation.entries._score import Score, score_submission
from evaluation.entries._submission import Submission
from evaluation.entries._views import FORMATS, render_leaderboard
from evaluation.suite import BASELINES, SUITE, read_stored


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """`rows` go from the best score to the worst. Each is `compared` with the method named `rival`."""

    rows: list[dict[str, Any]]
    rival: str

    def summary(self) -> dict[str, Any]:
        return {"suite": SUITE, "rival": self.rival, "rows": self.rows}

    def text(self, form: str = "markdown") -> str:
        """Its tables as `markdown` or `latex`, its numbers as `csv`, or a whole page as `html`."""
        return render_leaderboard(self.rows, self.rival, choice("format", form, FORMATS))

    def __repr__(self) -> str:
        return self.text()


def leaderboard(
    folders: str | Path | Iterable[str | Path] = (), *, compare: str | None = None
) -> Leaderboard:
    """Rank the methods in these folders, of predictions or of `benchmark`, among our baselines.

    Args:
        folders: Your entries; by default none.
        compare: The name of the method that all others are compared with, instance by instance. By default it is
            the first of yours, or else the leader.
    """
    ours = [Submission.from_stored(name, stored) for name, stored in read_stored(BASELINES).items()]
    folders = [folders] if isinstance(folders, str | Path) else folders
    submissions = {submission.name: submission for submission in ours}
    for folder in folders:
        for submission in open_submissions(folder):
            name = _free_name(submission.name, submissions)
            submissions[name] = replace(submission, name=name)
    yours = list(submissions)[len(ours) :]

    scores = sorted(map(score_submission, submissions.values()), key=_standing)
    by_name = {score.name: score for score in scores}
    rival = compare or (yours[0] if yours else scores[0].name)
    if rival not in by_name:
        raise unknown("method to compare with", rival, by_name)
    rows = [
        score.summary()
        | {
            "rank": _rank(score, scores),
            "yours": score.name in yours,
            "settings": submissions[score.name].settings,
            "hardware": submissions[score.name].hardware,
            "compared": None if score.name == rival else _paired(score, by_name[rival]),
        }
        for score in scores
    ]
    return Leaderboard(rows, rival)


def _free_name(name: str, taken: Iterable[str]) -> str:
    numbered = (f"{name} ({number})" for number in range(2, 10**6))
    return name if name not in taken else next(other for other in numbered if other not in taken)


def _standing(score: Score) -> tuple[bool, int, float]:
    """A method that lacks tasks or has seen the teacher comes after all that are ranked."""
    logs = [np.log(task["ratio"]) for task in score.tasks]
    return score.suspicious, len(score.missing), float(np.mean(logs)) if logs else 0.0


def _rank(score: Score, scores: list[Score]) -> int | None:
    """Return one more than the number of better scores, or None for a method that is not ranked."""
    if score.missing or score.suspicious:
        return None
    standing = _standing(score)
    return 1 + sum(_standing(other) < standing for other in scores)


def _paired(score: Score, rival: Score) -> dict[str, Any] | None:
    """Its error over the rival's, on the tasks that both have. The optimum and each instance's luck cancel."""
    own, other = (
        {task["name"]: np.array(task["errors"]) for task in one.tasks} for one in (score, rival)
    )
    shared = [name for name in own if name in other]
    if not shared:
        return None
    mean = over_tasks([over_instances(own[name], other[name]) for name in shared])
    return {
        "ratio": mean.value,
        "ratio_interval": mean.interval,
        "lower": sum(int(np.sum(own[name] < other[name])) for name in shared),
        "instances": sum(own[name].size for name in shared),
    }
