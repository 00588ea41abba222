"""Opening a user's folder, which holds files of predictions or a run of the harness."""

from collections.abc import Iterable
from pathlib import Path

from bayes_fl.utils import InputError, shows_progress
from evaluation.suite._files import read_predictions
from evaluation.suite._fresh import solve
from evaluation.suite._instances import FRESH_MARK
from evaluation.suite._runs import cells_of, is_run, read_run
from evaluation.suite._score import Score, score_submission
from evaluation.suite._submissions import Submission
from evaluation.suite._tasks import Suite, tasks_in

_MOST_FAULTS = 5
_MOST_NAMES = 3


def score_predictions(
    folder: str | Path,
    *,
    suite: str | None = None,
    fresh: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> Score:
    """Return the score of the files `NAME-SEED.npy`, which hold predictions on each `X_test`.

    The folder that `benchmark` wrote can be scored too. A file that is missing or unusable is named
    in `warnings`.

    Args:
        folder: It holds the predictions, and perhaps `method.json`.
        suite: `v1`, `v2` or `quick`. By default it is `v1`, unless the folder has a task of `v2`.
        fresh: The seed of the fresh instances that were predicted. Their optima are computed now,
            unless this machine has done so before.
        jobs: Processes for those optima; by default one for each core.
        progress: Whether to show progress. By default it is shown in a terminal or a notebook.
    """
    progress = shows_progress(progress)
    chosen = suite_of([Path(folder)], suite, fresh)
    submission, *others = open_entries(Path(folder), chosen)
    if others:
        raise InputError(
            f"{folder} holds {1 + len(others)} methods. Compare them with `bayes-fl leaderboard`."
        )
    solve([one for one in chosen.instances if one.key in submission.results], jobs, progress)
    return score_submission(submission, chosen)


def suite_of(folders: Iterable[Path], name: str | None, fresh: int | None = None) -> Suite:
    """Return the named suite, or else the first that has every task in these folders."""
    present = [one for folder in folders for one in _instances_in(folder)]
    return Suite.choose(name, fresh, holding=tasks_in(present))


def _instances_in(folder: Path) -> list[str]:
    """Return the names of the instances for which the folder seems to have a result."""
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. "
            "Give the one that holds the files NAME-SEED.npy, and unpack an archive first."
        )
    if is_run(folder):
        return [instance.name for instance, _ in cells_of(folder)]
    return [path.stem for path in folder.glob("*.npy")]


def open_entries(folder: Path, suite: Suite) -> list[Submission]:
    """Return the folder's submissions that have a result. Refuse a folder without any."""
    found = read_run(folder, suite) if is_run(folder) else [read_predictions(folder, suite)]
    usable = [submission for submission in found if submission.results]
    if not usable:
        faults = [fault for submission in found for fault in submission.faults]
        reasons = [fault for fault in faults if not fault.startswith("The task")]
        reasons = reasons[:_MOST_FAULTS] or [_contents(folder, suite)]
        raise InputError(" ".join([f"{folder} has nothing to score.", *reasons]))
    return usable


def _contents(folder: Path, suite: Suite) -> str:
    """Return a sentence on what the folder holds in place of results."""
    present = _instances_in(folder)
    if any(FRESH_MARK in name for name in present):
        return (
            "Its results are for fresh instances"
            + ("" if suite.fresh is None else f" of another seed than {suite.fresh}")
            + ". Score them with `bayes-fl score --fresh SEED`, and the seed that made them."
        )
    if tasks_in(present):
        return f"Its results, such as {min(present)}, are for no instance of {suite.title}."
    if is_run(folder):
        return "Its run has fitted no estimator to an instance that `bayes-fl tasks` lists."
    names = sorted(path.name for path in folder.iterdir())
    held = ", ".join(names[:_MOST_NAMES]) or "nothing"
    if len(names) > _MOST_NAMES:
        held += f" and {len(names) - _MOST_NAMES:,} more"
    return (
        f"It holds {held}. "
        "Save the predictions on each X_test as NAME-SEED.npy, such as sparse-1000.npy."
    )
