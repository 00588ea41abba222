"""`distil`: the search with each method, the choice between them, and the files that it leaves."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.trained import save_perceptron
from bayes_fl.utils import (
    InputError,
    plain,
    positive,
    progress_bar,
    reading,
    replacing,
    require_version,
    require_writable,
    whole,
    write_atomically,
)
from bayes_fl.verdict import Finding, Verdict
from evaluation.distillation._forecast import trusted_forecast
from evaluation.distillation._page import write_page
from evaluation.distillation._recovery import recovered_units
from evaluation.distillation._result import Distillation
from evaluation.distillation._search import Key, OutOfTimeError, Search, Trial
from evaluation.distillation._students import ADAM, BAYESIAN, MAX_WIDTH, Students
from evaluation.distillation._task import FEWEST_QUERIES, Error, Task

_METHODS = (BAYESIAN, ADAM)
_FORMAT_VERSION = 1
_FINGERPRINTS = ("weights_fingerprint", "inputs_fingerprint", "fingerprint", "activation")

Found = dict[str, Trial | None]  # by each method whose search has ended


def distil(
    model: Any,
    inputs: Any,
    target_error: float,
    out: str | Path,
    *,
    activation: Any = None,
    weights: Any = None,
    queries: str = "rows",
    max_queries: int | None = None,
    max_width: int = MAX_WIDTH,
    repeats: int = 3,
    max_seconds: float | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Distillation:
    """Find how many queries and units a student of a trained network needs, and write one.

    The Bayesian student and tuned Adam are fitted to ever more of the teacher's answers, and then
    narrowed. The student with the fewest queries is written, in a file that NumPy or PyTorch loads.

    Args:
        model: The teacher, as `Problem.from_trained` takes it. A classifier's answers are logits.
        inputs: At least 200 rows that it takes, as an array, a DataFrame or a file. A tenth of
            them serve for all choices, and another tenth for the reported error.
        target_error: The mean squared error to reach, as a share of the outputs' variance.
        out: The folder for the student and the report. It keeps every fit, so that another call
            goes on from them, also with another target.
        activation: That of a file's hidden layers, unless the file names it.
        weights: Those of an `Architecture`.
        queries: `rows` asks the teacher about your rows, and `gaussian` about Gaussian inputs with
            their mean and covariance.
        max_queries: The most to try. By default all rows that are not held out, up to 65,536.
        max_width: The most units in a student's hidden layer.
        repeats: The number of random sets of queries, each of which must meet the target.
        max_seconds: No fit begins after this time, and the first method gets half of it. The
            result then has the best student so far. By default there is no limit.
        seed: Determines which rows are held out, and which are queries.
        progress: Whether to show the progress on standard error.

    Returns:
        The queries and the width that suffice, the student's error, and the paths of its files.
    """
    began = time.monotonic()
    target = positive("target_error", target_error)
    if target >= 1:
        raise InputError(
            "target_error is a share of the outputs' variance, such as 0.01 for 1%, and must be "
            f"under 1, not {target_error!r}."
        )
    repeats = whole("repeats", repeats)
    max_width = whole("max_width", max_width, 2)
    most = None if max_queries is None else whole("max_queries", max_queries, FEWEST_QUERIES)
    seconds = math.inf if max_seconds is None else positive("max_seconds", max_seconds)
    task = Task.of(
        model, inputs, activation=activation, weights=weights, queries=queries, seed=seed
    )
    students = Students(task, max_width)
    folder = Path(out).expanduser()
    _claim(folder, students)

    ladder = task.ladder(most)
    found: Found = {}
    with progress_bar("distil", progress) as show:

        def announce(key: Key) -> None:
            climbed = ladder.index(key.queries) / len(ladder)
            show((_METHODS.index(key.method) + climbed) / len(_METHODS), _status(key))

        search = Search(students, target, repeats, folder / "fits", announce)
        # A method that was stopped gets the time that the other has left.
        for method, share in ((BAYESIAN, 0.5), (ADAM, 1), (BAYESIAN, 1)):
            search.deadline = began + share * seconds
            with suppress(OutOfTimeError):
                found[method] = search.least_sufficient(method, ladder)

    result = _conclude(search, found, ladder[0], folder)
    _write_test_rows(task, Path(result.test_rows))
    write_atomically(folder / "result.json", json.dumps(result.summary(), indent=1))
    write_page(result, task, repeats)
    return result


def _status(key: Key) -> str:
    width = "" if key.width is None else f", narrowing to {key.width}"
    return f"{key.method}, {key.queries:,} queries, repeat {key.repeat + 1}{width}"


def _claim(folder: Path, students: Students) -> None:
    """Record what the folder's fits depend on, and refuse a folder that holds other work."""
    problem = students.task.problem
    settings = problem.settings()
    identity = {name: settings.get(name) for name in _FINGERPRINTS}
    identity |= {"queries": problem.queries, "seed": problem.seed, "widths": students.widths}
    path = folder / "distil.json"
    require_writable(path)
    if not path.exists():
        written = ("student.npz", "test_rows.npz", "report.html", "result.json", "fits")
        if taken := [name for name in written if (folder / name).exists()]:
            raise InputError(f"{folder / taken[0]} is not from distil. Give another folder.")
        write_atomically(path, json.dumps({"format_version": _FORMAT_VERSION} | plain(identity)))
        return
    with reading("record of an earlier distillation", path):
        stored = json.loads(path.read_text("utf-8"))
        if not isinstance(stored, dict):
            raise ValueError("it is no JSON object")
    require_version(path, stored.pop("format_version", None), _FORMAT_VERSION)
    if stored != plain(identity):
        raise InputError(
            f"{folder} holds a distillation with another teacher, other inputs, or another seed, "
            "max_width or kind of queries. Give another folder."
        )


def _conclude(search: Search, found: Found, fewest: int, folder: Path) -> Distillation:
    """Choose a student and write it. Only then is it measured on the test rows."""
    task = search.students.task
    sufficient = [trial for trial in found.values() if trial]
    least = min(sufficient, key=lambda trial: (trial.key.queries, trial.width), default=None)
    chosen = least or search.best()
    path = folder / "student.npz"
    save_perceptron(chosen.network, path)
    error = task.test.error_of(chosen.network)
    failures = list(_failures(search, found, error))
    unfinished = [
        Finding("out_of_time", f"the time ran out for the {method}; the same call goes on")
        for method in _METHODS
        if method not in found
    ]
    upper_bounds = [_upper_bound(fewest)] if least and least.key.queries == fewest else []
    return Distillation(
        verdict=Verdict.of(failures, unfinished + upper_bounds),
        target_error=search.target,
        reached=not failures,
        queries=least.key.queries if least else None,
        width=least.width if least else None,
        error=error.mean,
        error_se=error.standard_error,
        student=str(path),
        report=str(folder / "report.html"),
        test_rows=str(folder / "test_rows.npz"),
        method=chosen.key.method,
        student_queries=chosen.key.queries,
        sizes=chosen.network.sizes,
        activation=chosen.network.activation_names,
        needed={method: _needs(found[method]) for method in _METHODS if method in found},
        forecast=trusted_forecast(task.layers, search.students.unlabelled, search.target),
        rows=[_row(trial) for trial in search.trials.values()],
        units=recovered_units(task.layers, chosen.network, task.validation) if task.layers else [],
    )


def _failures(search: Search, found: Found, error: Error) -> Iterator[Finding]:
    """Yield the reason for which the target was not reached, if there is one."""
    most = max(key.queries for key in search.trials)
    if any(found.values()):
        if error.mean > search.target:
            yield Finding(
                "target_missed",
                "the target was met on the validation rows, but not on the test rows",
                own_advice="Give more rows, or ask for a lower target.",
            )
    elif len(found) < len(_METHODS):
        yield Finding("out_of_time", "no number of queries was shown to suffice in the time given")
    else:
        yield Finding(
            "target_missed",
            f"no method met the target in every repeat with up to {most:,} queries",
            own_advice="Give more rows or `gaussian` queries, or raise `max_queries`, `max_width` "
            "or `target_error`.",
        )


def _upper_bound(fewest: int) -> Finding:
    """Return the warning for a search that succeeded with the `fewest` queries that it tries."""
    return Finding(
        "upper_bound",
        f"fewer than {fewest:,} queries were not tried, and may suffice too",
    )


def _needs(trial: Trial | None) -> dict[str, int] | None:
    return {"queries": trial.key.queries, "width": trial.width} if trial else None


def _row(trial: Trial) -> dict[str, Any]:
    return trial.key._asdict() | {
        "width": trial.width,
        "narrowed": trial.key.width is not None,
        "error": trial.error.mean,
        "error_se": trial.error.standard_error,
    }


def _write_test_rows(task: Task, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, X=task.test.X, y=task.test.y)
