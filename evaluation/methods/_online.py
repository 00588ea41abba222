"""The method setting `online`: one pass over a problem's stream, scored along the way."""

import inspect
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl.model import canonical_inner
from bayes_fl.teacher import FOUND
from bayes_fl.utils import InputError, plain, progress_bar
from evaluation.methods._costs import CALL_NUMBERS
from evaluation.methods._pass_file import PassFile, Progress
from evaluation.methods._score import pass_scores
from evaluation.registry import Settings, family_of

_USUAL_BATCH = (
    256  # and the first point of a curve, so that our estimators' first call can set their scales
)
_SPACING = 1.12  # of the curve's points in n
_SAVE_EVERY = 20.0  # seconds
_FOR_MANY_PASSES = ("epochs", "validation_fraction", "patience", "shuffle")


def check_online(estimator: Any, settings: Settings, problem: Any) -> None:
    if not (hasattr(estimator, "partial_fit") and hasattr(estimator, "predict")):
        raise InputError("online needs the methods partial_fit and predict.")
    if not hasattr(problem, "stream"):
        raise InputError(
            f"online needs a problem with a stream, which {type(problem).__name__} lacks."
        )
    if not _is_ours(estimator):
        return
    if idle := [name for name in _FOR_MANY_PASSES if name in settings]:
        raise InputError(f"{idle[0]} has no effect in one pass. Leave it out, or leave out online.")
    if not isinstance(size := estimator._pass_protocol().batch_size, int):
        raise InputError(f"one pass needs batch_size as a number of samples, not {size!r}.")


def student_layers(factory: Any, settings: Settings, k: int) -> tuple[int, tuple[int, ...]]:
    """Return the student's width, k if that is unknown, and its inner widths, which only our classes declare."""
    width = settings.get("width")
    inner = canonical_inner("inner", settings.get("inner", ())) if _is_ours(factory) else ()
    return width if isinstance(width, int) else k, inner


def run_pass(
    estimator: Any, problem: Any, file: PassFile, shown: bool
) -> tuple[Any, dict[str, Any]]:
    """The trained estimator, which may have come from the checkpoint, and the row's `curve`, details and seconds."""
    teacher, samples = problem.teacher(), problem.stream(problem.n)
    batch = _batch_size(estimator)
    call = batch * max(1, CALL_NUMBERS // (batch * problem.d)) if _is_ours(estimator) else batch
    arguments = _arguments(estimator, problem)
    estimator, done = file.load(estimator, problem.d)
    if done.position:
        samples.seek(done.position)
    began = time.perf_counter() - done.seconds
    saved = time.perf_counter()
    calls, points = done.calls, done.points
    with progress_bar("one pass", shown) as report:
        for stop in _stops(problem.n, batch):
            while samples.seen < stop:
                estimator.partial_fit(*samples.take(min(call, stop - samples.seen)), **arguments)
                calls += 1
                if samples.seen == stop:
                    points.append(_point(estimator, teacher, problem, stop, calls))
                if (now := time.perf_counter()) - saved > _SAVE_EVERY:
                    file.save(
                        estimator, Progress(samples.position, calls, points, now - began), problem.n
                    )
                    saved = time.perf_counter()
                error = f", error {points[-1]['error']:.3g}" if points else ""
                report(
                    samples.seen / problem.n, f"{samples.seen:,} of {problem.n:,} samples{error}"
                )
    curve = {
        name: [point[name] for point in points]
        for name in points[-1]
        if all(name in point for point in points)
    }
    found = {"curve": curve | _optimum(problem, curve["n"]), "seconds": time.perf_counter() - began}
    if "overlaps" in curve:
        readouts = getattr(teacher, "readouts", None)
        found["details"] = plain(
            {"emergence": emergence(curve["n"], curve["overlaps"]), "readouts": readouts}
        )
    return estimator, found


def emergence(sizes: list[int], overlaps: list[list[float]]) -> np.ndarray:
    """For each feature, the n from which its overlap stays above `FOUND`, or NaN. Between points it goes by log n."""
    log_sizes = np.log(sizes)
    times = []
    for own in np.transpose(overlaps):
        hidden = np.flatnonzero(own <= FOUND)
        if not hidden.size:
            times.append(log_sizes[0])
        elif hidden[-1] == len(own) - 1:
            times.append(np.nan)
        else:
            across = slice(hidden[-1], hidden[-1] + 2)
            times.append(np.interp(FOUND, own[across], log_sizes[across]))
    return np.exp(times)


def _is_ours(estimator: Any) -> bool:
    return hasattr(estimator, "_pass_protocol")


def _batch_size(estimator: Any) -> int:
    size = (
        estimator._pass_protocol().batch_size
        if _is_ours(estimator)
        else getattr(estimator, "batch_size", None)
    )
    return size if isinstance(size, int) and size > 0 else _USUAL_BATCH


def _arguments(estimator: Any, problem: Any) -> dict[str, Any]:
    """Those that its `partial_fit` takes. scikit-learn's classifiers must be told the classes."""
    offered = {"total_samples": problem.n, "classes": np.array([-1.0, 1.0])}
    parameters = inspect.signature(estimator.partial_fit).parameters
    return {name: value for name, value in offered.items() if name in parameters}


def _stops(n: int, batch: int) -> Iterator[int]:
    """The sizes at which the estimator is scored. They cut no batch, and a longer pass has those of a shorter one."""
    batches = math.ceil(_USUAL_BATCH / batch)
    while batches * batch < n:
        yield batches * batch
        batches = math.ceil(batches * _SPACING)
    yield n


def _point(estimator: Any, teacher: Any, problem: Any, n: int, calls: int) -> dict[str, Any]:
    work = {"n": n, "steps": getattr(estimator, "steps_", calls)}
    if hasattr(estimator, "flops_"):
        work["flops"] = estimator.flops_
    return plain(work | pass_scores(estimator, teacher, problem.seed))


def _optimum(problem: Any, sizes: list[int]) -> dict[str, list[Any]]:
    """The theory's error and k_c at each size, if there is a theory."""
    family = family_of(vars(problem))
    if family.theory(problem) is None:
        return {}
    theories: list[Any] = [family.theory(replace(problem, n=n)) for n in sizes]
    return {
        "optimum": [theory.error for theory in theories],
        "k_c": [theory.k_c for theory in theories],
    }
