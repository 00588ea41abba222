"""Computing one cell. Every worker, and `bayes-fl fit`, goes through here."""

import json
import platform
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

import bayes_fl
from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import (
    InputError,
    is_data_free,
    keeping_compiled_code,
    unchanging_code,
    working_folder,
)
from evaluation.config import Cell, load_current_code, problem_from, sources_of
from evaluation.methods import lookup
from evaluation.registry import family_of, registry
from evaluation.store import Outcome

_LIBRARIES = ("jax", "jaxlib", "blackjax", "optax", "numpy", "scipy", "scikit-learn")


def compute(cell: Cell, checkpoint: Path | None = None, progress: bool = False) -> Outcome:
    """Return the cell's outcome. An exception becomes an outcome too."""
    began = time.perf_counter()
    checking_seconds = 0.0
    with _compile_times() as compile_times:
        try:
            problem = _confirmed_problem(cell)
            checking_seconds = _check_fingerprints(cell)
            with working_folder(), keeping_compiled_code(_runs_no_users_code(cell)):
                result = lookup(cell.method).compute(problem, cell.settings, checkpoint, progress)
            if cell.sources:  # a module can be imported at any time
                _confirmed_problem(cell)
            posterior = result.pop("posterior", None)
            json.dumps(result, allow_nan=False)  # so that a result which cannot be stored fails
            record = {"cell": asdict(cell), "status": "ok", "result": result}
            outcome = Outcome(record | _arithmetic(cell), posterior)
        except (Exception, SystemExit) as error:
            outcome = failure(cell, error)
    elapsed = time.perf_counter() - began - checking_seconds
    # A resumed chain knows the time of its earlier attempts.
    seconds = max(elapsed, outcome.record.get("result", {}).pop("seconds", 0))
    outcome.record.update(seconds=seconds, compile_seconds=sum(compile_times), versions=_versions())
    return outcome


def failure(cell: Cell, error: BaseException) -> Outcome:
    """Return the outcome of a cell that ended in this error."""
    record = {
        "cell": asdict(cell),
        "status": "failed",
        "message": f"{type(error).__name__}: {error}",
        "traceback": "".join(traceback.format_exception(error)),
    }
    return Outcome(record)


def _confirmed_problem(cell: Cell) -> AnyProblem:
    """Return the cell's problem, if this process has the code that the cell was planned with."""
    with unchanging_code():
        load_current_code([cell.problem, cell.method, cell.settings])
        problem = problem_from(cell.problem)
        code = lookup(cell.method).code()
        sources = sources_of(problem, cell.method, cell.settings)
    # It may find more files than the plan did, if an estimator has added to sys.path.
    if code != cell.code or not cell.sources.items() <= sources.items():
        raise InputError(
            "Your code has changed since the run began, or the machine that computes this cell "
            "has another copy of it. Run again."
        )
    return problem


def _check_fingerprints(cell: Cell) -> float:
    """Refuse data other than those of the instance's stored optimum. Return the seconds it took."""
    began = time.perf_counter()
    instance = registry().solved_instance(cell.problem)
    if instance and lookup(cell.method).predicts:
        instance.draw()
    return time.perf_counter() - began


def _runs_no_users_code(cell: Cell) -> bool:
    """Return whether its method, its problem and all that their settings name are free of data."""
    method = lookup(cell.method)
    family = family_of(cell.problem)
    classes = [type(method), type(family), family.problem]
    scores = registry().scores if method.learns else []
    return is_data_free([classes, method.path, cell.settings, cell.problem, scores])


def _arithmetic(cell: Cell) -> dict[str, str | None]:
    """Return where and how precisely the cell computed, which is unknown for a user's estimator."""
    import jax

    method = lookup(cell.method)
    if method.dtype is None:
        return {"dtype": None, "device": None}
    device = jax.device_put(0).devices().pop().device_kind if method.on_device else "cpu"
    return {"dtype": cell.settings.get("dtype", method.dtype), "device": device}


@cache
def _versions() -> dict[str, str]:
    ours = {"bayes-fl": bayes_fl.__version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


@contextmanager
def _compile_times() -> Iterator[list[float]]:
    """Yield a list that gains the seconds of each step of JAX's compilations within the block."""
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
