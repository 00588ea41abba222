"""Computing one cell. Every executor, and `bayes-fl fit`, goes through here."""

import json
import platform
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import bayes_fl
from bayes_fl._files import plain
from bayes_fl.model._index_problem import AnyProblem, IndexProblem, problem_from
from evaluation._building import build_analysis, build_estimator
from evaluation._cells import Cell
from evaluation._directions import score_directions
from evaluation._methods import METHODS, lookup
from evaluation._scoring import score, score_posterior

_LIBRARIES = ("jax", "jaxlib", "blackjax", "optax", "numpy", "scipy", "scikit-learn")


class Outcome(NamedTuple):
    """What comes back from a worker, which so needs no access to the run's folder."""

    record: dict[str, Any]
    posterior: bytes | None = None


@cache
def versions() -> dict[str, str]:
    ours = {"bayes-fl": bayes_fl.__version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


def failure(cell: Cell, error: BaseException) -> Outcome:
    message, details = f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
    return Outcome({"cell": asdict(cell), "status": "failed", "message": message, "traceback": details})


def compute(cell: Cell, checkpoint: Path | None = None, progress: bool = False) -> Outcome:
    """The cell's record; an exception becomes a record too."""
    began = time.perf_counter()
    with _compile_times() as compiling:
        try:
            result, posterior = _solve(cell, checkpoint, progress)
            json.dumps(result, allow_nan=False)
            outcome = Outcome({"cell": asdict(cell), "status": "ok", "result": result} | _arithmetic(cell), posterior)
        except (Exception, SystemExit) as error:
            outcome = failure(cell, error)
    # A resumed chain knows the time of its earlier attempts.
    seconds = max(time.perf_counter() - began, outcome.record.get("result", {}).pop("seconds", 0))
    outcome.record.update(seconds=seconds, compile_seconds=sum(compiling), versions=versions())
    return outcome


def _arithmetic(cell: Cell) -> dict[str, str | None]:
    """Where and how precisely the cell computed, which is unknown for a user's estimator."""
    import jax

    method = lookup(cell.method)
    if method.dtype is None:
        return {"dtype": None, "device": None}
    device = jax.devices()[0].device_kind if method.on_device else "cpu"
    return {"dtype": cell.settings.get("dtype", method.dtype), "device": device}


def _solve(cell: Cell, checkpoint: Path | None, progress: bool) -> tuple[dict[str, Any], bytes | None]:
    problem, method = problem_from(cell.problem), lookup(cell.method)
    if method.kind == "sampler":
        return _sample(cell, problem, checkpoint, progress)
    if method.kind == "analysis":
        return plain(build_analysis(cell.method, cell.settings).solve(problem)), None
    teacher, X, y = problem.draw()
    estimator = build_estimator(cell.method, cell.settings, problem)
    estimator.fit(X, y)
    width = getattr(estimator, "width", None)
    scores = score(estimator, teacher, seed=problem.seed)
    if isinstance(problem, IndexProblem):
        scores |= score_directions(estimator, teacher, problem.noise_var, problem.seed)
    details = plain(getattr(estimator, "diagnostics_", None)) if cell.method in METHODS else None
    return scores | {
        "width": width if isinstance(width, int) else None,
        "note": method.note,
        "details": details,
    }, None


def _sample(cell: Cell, problem: AnyProblem, checkpoint: Path | None, progress: bool) -> tuple[dict[str, Any], bytes]:
    from bayes_fl.posterior._state import CheckpointError

    options: dict[str, Any] = cell.settings | {"sampler": cell.method, "checkpoint": checkpoint, "progress": progress}
    try:
        posterior = bayes_fl.sample(problem, **options)
    except CheckpointError:
        # The file is the harness's own, and a chain that starts again makes the same draws.
        Path(options["checkpoint"]).unlink()
        posterior = bayes_fl.sample(problem, **options)
    scores = score_posterior(posterior)
    if isinstance(problem, IndexProblem):  # a draw's absolute cosine is the best estimator's squared one
        scores["squared_overlap"] = scores["matched_overlaps"][0]
    with tempfile.TemporaryDirectory() as folder:
        posterior.save(Path(folder, "posterior.nc"))
        return scores, Path(folder, "posterior.nc").read_bytes()


@contextmanager
def _compile_times() -> Iterator[list[float]]:
    from jax import monitoring

    times: list[float] = []

    def listen(event: str, duration_secs: float, **_: object) -> None:
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            times.append(duration_secs)

    monitoring.register_event_duration_secs_listener(listen)
    try:
        yield times
    finally:
        monitoring.unregister_event_duration_listener(listen)
