"""A user's folder, whether it holds predictions or a run of the harness."""

from pathlib import Path

from bayes_fl.utils import InputError
from evaluation.entries._files import read_predictions
from evaluation.entries._rows import read_run
from evaluation.entries._score import Score, score_submission
from evaluation.entries._submission import Submission

_MOST_FAULTS = 5


def score_predictions(folder: str | Path) -> Score:
    """Score the files `NAME-SEED.npy`, which hold predictions on each instance's `X_test`.

    The folder that `benchmark` wrote can be scored too. A file that is missing or unusable is named in `warnings`.

    Args:
        folder: It holds the predictions, and perhaps `method.json`.
    """
    first, *others = open_submissions(folder)
    if others:
        raise InputError(f"{folder} holds {1 + len(others)} methods. Compare them with `bayes-fl leaderboard`.")
    return score_submission(first)


def open_submissions(folder: str | Path) -> list[Submission]:
    """At least one, and each has some result."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the files NAME-SEED.npy.")
    found = read_run(folder) if (folder / "run.json").exists() else [read_predictions(folder)]
    if not any(submission.results for submission in found):
        faults = [fault for submission in found for fault in submission.faults]
        unusable = [fault for fault in faults if not fault.startswith("The task")] or faults[:1]
        raise InputError(" ".join([f"{folder} has nothing to score.", *unusable[:_MOST_FAULTS]]))
    return [submission for submission in found if submission.results]
