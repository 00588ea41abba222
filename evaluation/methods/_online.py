"""The method setting `online`: one pass over a problem's stream, scored along the way."""

import inspect
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl.model import canonical_inner, strengths
from bayes_fl.teacher import FOUND
from bayes_fl.utils import InputError, plain, progress_bar
from evaluation.methods._costs import CALL_NUMBERS
from evaluation.methods._pass_file import PassFile, Progress
from evaluation.methods._score import pass_scores
from evaluation.methods._shapes import classes_of
from evaluation.registry import Settings, family_of

# It is also the first point of a curve, so that our estimators' first call can set their scales.
_USUAL_BATCH = 256
_SPACING = 1.12  # of the curve's points in n
_SAVE_EVERY = 20.0  # seconds
_FOR_MANY_PASSES = ("epochs", "validation_fraction", "patience", "shuffle")


def check_online(estimator: Any, settings: Settings, problem: Any) -> None:
    """Refuse an estimator, a setting or a problem that does not suit one pass."""
    if not (hasattr(estimator, "partial_fit") and hasattr(estimator, "predict")):
        raise InputError("online needs the methods partial_fit and predict.")
    if not hasattr(problem, "stream"):
        raise InputError(
            f"online needs a problem with a stream, which {type(problem).__name__} lacks."
        )
    if not _is_ours(estimator):
        return
    for name in _FOR_MANY_PASSES:
        if name in settings:
            raise InputError(
                f"{name} has no effect in one pass. Leave it out, or leave out online."
            )
    size = estimator._pass_protocol().batch_size
    if not isinstance(size, int):
        raise InputError(f"one pass needs batch_size as a number of samples, not {size!r}.")


def student_layers(factory: Any, settings: Settings, k: int) -> tuple[int, tuple[int, ...]]:
    """Return the student's width, or else k, and its inner widths, which only ours declare."""
    width = settings.get("width")
    inner = canonical_inner("inner", settings.get("inner", ())) if _is_ours(factory) else ()
    return width if isinstance(width, int) else k, inner


def run_pass(
    estimator: Any, problem: Any, file: PassFile, shown: bool
) -> tuple[Any, dict[str, Any]]:
    """Return the trained estimator, and the row's `curve`, `seconds` and `details`.

    The estimator may be another object than the given one, if it came from the checkpoint.
    """
    teacher = problem.teacher()
    samples = problem.stream(problem.n)
    batch = _batch_size(estimator)
    call_size = batch
    if _is_ours(estimator):  # it cuts the samples of a call into batches itself
        call_size *= max(1, CALL_NUMBERS // (batch * problem.d))
    arguments = _partial_fit_arguments(estimator, problem)

    estimator, earlier = file.load(estimator, problem)
    if earlier.position:
        samples.seek(earlier.position)
    calls = earlier.calls
    points = earlier.points
    saved_at = time.perf_counter()
    began = saved_at - earlier.seconds
    with progress_bar("one pass", shown) as report:
        for stop in _stops(problem.n, batch):
            while samples.seen < stop:
                X, y = samples.take(min(call_size, stop - samples.seen))
                estimator.partial_fit(X, y, **arguments)
                calls += 1
                if samples.seen == stop:
                    points.append(_point(estimator, teacher, problem, stop, calls))
                now = time.perf_counter()
                if now - saved_at > _SAVE_EVERY:
                    progress = Progress(samples.position, calls, points, seconds=now - began)
                    file.save(estimator, progress, problem.n)
                    saved_at = time.perf_counter()
                status = f"{samples.seen:,} of {problem.n:,} samples"
                if points:
                    status += f", error {points[-1]['error']:.3g}"
                report(samples.seen / problem.n, status)
    columns = _curve_columns(points, teacher, problem)
    return estimator, columns | {"seconds": time.perf_counter() - began}


def _curve_columns(points: list[dict[str, Any]], teacher: Any, problem: Any) -> dict[str, Any]:
    """Return the row's `curve`, with the theory beside it, and when each feature emerged."""
    names = [name for name in points[-1] if all(name in point for point in points)]
    curve = {name: [point[name] for point in points] for name in names}
    family = family_of(vars(problem))
    if family.theory(problem) is not None:
        theories: list[Any] = [family.theory(replace(problem, n=n)) for n in curve["n"]]
        curve["optimum"] = [theory.error for theory in theories]
        curve["k_c"] = [theory.k_c for theory in theories]
    if "overlaps" not in curve:
        return {"curve": curve}
    details = {
        "emergence": emergence(curve["n"], curve["overlaps"]),
        "readouts": _readout_sizes(teacher),
    }
    return {"curve": curve, "details": plain(details)}


def _readout_sizes(teacher: Any) -> np.ndarray | None:
    """Return one number for each feature, if the teacher has readouts."""
    readouts: Any = getattr(teacher, "readouts", None)
    return strengths(readouts) if np.ndim(readouts) == 2 else readouts


def emergence(sizes: list[int], overlaps: list[list[float]]) -> np.ndarray:
    """Return for each feature the n from which its overlap stays above `FOUND`, or NaN.

    Between two points of the curve, the overlap is taken to be linear in log n.
    """
    log_sizes = np.log(sizes)
    times = []
    for history in np.transpose(overlaps):
        hidden = np.flatnonzero(history <= FOUND)
        if not hidden.size:
            times.append(log_sizes[0])
        elif hidden[-1] == len(history) - 1:
            times.append(np.nan)
        else:
            across = slice(hidden[-1], hidden[-1] + 2)
            times.append(np.interp(FOUND, history[across], log_sizes[across]))
    return np.exp(times)


def _is_ours(estimator: Any) -> bool:
    return hasattr(estimator, "_pass_protocol")


def _batch_size(estimator: Any) -> int:
    holder = estimator._pass_protocol() if _is_ours(estimator) else estimator
    size = getattr(holder, "batch_size", None)
    return size if isinstance(size, int) and size > 0 else _USUAL_BATCH


def _partial_fit_arguments(estimator: Any, problem: Any) -> dict[str, Any]:
    """Return what it takes beside X and y. scikit-learn's classifiers must be told the classes."""
    offered = {"total_samples": problem.n, "classes": classes_of(problem)}
    parameters = inspect.signature(estimator.partial_fit).parameters
    return {name: value for name, value in offered.items() if name in parameters}


def _stops(n: int, batch: int) -> Iterator[int]:
    """Yield the sizes at which the estimator is scored.

    They cut no batch, and a longer pass has those of a shorter one.
    """
    batches = math.ceil(_USUAL_BATCH / batch)
    while batches * batch < n:
        yield batches * batch
        batches = math.ceil(batches * _SPACING)
    yield n


def _point(estimator: Any, teacher: Any, problem: Any, n: int, calls: int) -> dict[str, Any]:
    """Return the curve's point after n samples: the work so far, and the scores."""
    work = {"n": n, "steps": getattr(estimator, "steps_", calls)}
    if hasattr(estimator, "flops_"):
        work["flops"] = estimator.flops_
    return plain(work | pass_scores(estimator, teacher, problem.seed))
