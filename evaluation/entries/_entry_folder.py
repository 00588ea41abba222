"""A user's folder, whether it holds predictions or a run of the harness."""

from pathlib import Path

from bayes_fl.utils import InputError
from evaluation.entries._files import read_predictions
from evaluation.entries._rows import is_run, read_run
from evaluation.entries._score import Score, score_submission
from evaluation.entries._submission import Submission

_MOST_FAULTS = 5
_MOST_NAMES = 3


def score_predictions(folder: str | Path) -> Score:
    """Score the files `NAME-SEED.npy`, which hold predictions on each instance's `X_test`.

    The folder that `benchmark` wrote can be scored too. A file that is missing or unusable is named in `warnings`.

    Args:
        folder: It holds the predictions, and perhaps `method.json`.
    """
    first, *others = open_submissions(folder)
    if others:
        raise InputError(
            f"{folder} holds {1 + len(others)} methods. Compare them with `bayes-fl leaderboard`."
        )
    return score_submission(first)


def open_submissions(folder: str | Path) -> list[Submission]:
    """At least one, and each has some result."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. Give the one that holds the files NAME-SEED.npy, and unpack an archive first."
        )
    found = read_run(folder) if is_run(folder) else [read_predictions(folder)]
    if not any(submission.results for submission in found):
        faults = [fault for submission in found for fault in submission.faults]
        unusable = [fault for fault in faults if not fault.startswith("The task")]
        reasons = unusable[:_MOST_FAULTS] or [_contents(folder)]
        raise InputError(" ".join([f"{folder} has nothing to score.", *reasons]))
    return [submission for submission in found if submission.results]


def _contents(folder: Path) -> str:
    """Return a sentence on what the folder holds in place of results."""
    if is_run(folder):
        return "Its run has fitted no estimator to an instance that `bayes-fl tasks` lists."
    names = sorted(path.name for path in folder.iterdir())
    held = ", ".join(names[:_MOST_NAMES]) or "nothing"
    if len(names) > _MOST_NAMES:
        held += f" and {len(names) - _MOST_NAMES:,} more"
    return f"It holds {held}. Save the predictions on each X_test as NAME-SEED.npy, such as sparse-1000.npy."
