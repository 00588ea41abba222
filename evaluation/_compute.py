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
from bayes_fl.model._problem import Problem
from bayes_fl.posterior._options import SAMPLERS
from evaluation._cells import Cell
from evaluation._methods import ESTIMATORS, build_estimator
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

    if cell.method in (*SAMPLERS, "adam", "sgd"):
        return {"dtype": cell.settings.get("dtype", "float32"), "device": jax.devices()[0].device_kind}
    if cell.method in ESTIMATORS:
        return {"dtype": "float32" if cell.method in ("spectral", "tensor") else "float64", "device": "cpu"}
    return {"dtype": None, "device": None}


def _solve(cell: Cell, checkpoint: Path | None, progress: bool) -> tuple[dict[str, Any], bytes | None]:
    problem = Problem(**cell.problem)
    if cell.method not in SAMPLERS:
        teacher, X, y = problem.draw()
        estimator = build_estimator(cell.method, cell.settings, problem)
        estimator.fit(X, y)
        width = getattr(estimator, "width", None)
        return score(estimator, teacher, seed=problem.seed) | {"width": width if isinstance(width, int) else None}, None

    from bayes_fl.posterior._state import CheckpointError

    options: dict[str, Any] = cell.settings | {"sampler": cell.method, "checkpoint": checkpoint, "progress": progress}
    try:
        posterior = bayes_fl.sample(problem, **options)
    except CheckpointError:
        # The file is the harness's own, and a chain that starts again makes the same draws.
        Path(options["checkpoint"]).unlink()
        posterior = bayes_fl.sample(problem, **options)
    with tempfile.TemporaryDirectory() as folder:
        posterior.save(Path(folder, "posterior.nc"))
        return score_posterior(posterior), Path(folder, "posterior.nc").read_bytes()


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
