"""On a GPU.

Each job runs in a new process with no compiled code, on the GPU and on the same machine's CPU. It
solves one teacher, and then a second one, for which nothing is compiled. Times include drawing the
data. The samplers and TAP have dense teachers with d = 200 and n = 60,000, and Adam has sparse ones
with n = 40,000 and 20 units. The large job has d = 1,000, k = 250 and n = 750,000, and runs only on
the GPU. Rounding sends chains on different paths, so the errors that the two devices give agree
only within their intervals.
"""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

from baselines import Adam
from bayes_fl import Problem, exact_error, sample, solve_tap
from bayes_fl.model import Misfits, Perceptron, Weights, get_activation
from bayes_fl.numerics import COMPILER_OPTIONS, block_size, on_accelerator, to_blocks
from bayes_fl.utils import share_accelerator
from scripts.cache import Cache
from scripts.common.problems import PAPER, SPARSE, teachers
from scripts.figures import Figures, Row, Table, Target

_LARGE = replace(PAPER, d=1000, k=250, n=750_000)
_JOBS = {"tap": PAPER, "mclmc": PAPER, "hmc": PAPER, "adam": replace(SPARSE, n=40_000)}


def solve(method: str, problem: Problem) -> dict[str, Any]:
    """Return the error that the method finds, any interval and verdict, and the seconds."""
    began = time.perf_counter()
    if method == "adam":
        teacher, X, y = problem.draw()
        found = {"error": exact_error(Adam(20).fit(X, y).network_, teacher)}
    elif method == "tap":
        found = solve_tap(problem).summary()
    else:
        found = sample(problem, sampler=method, lengthen=False).summary()
    return found | {"seconds": time.perf_counter() - began}


def solve_each(method: str, problems: list[Problem]) -> list[dict[str, Any]]:
    return [solve(method, problem) for problem in problems]


def gradient_error(d: int, k: int, n: int) -> float:
    """Return the relative error of the device's float32 gradient, against NumPy's in float64."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d), dtype=np.float32)
    y = rng.standard_normal(n, dtype=np.float32)
    rows = rng.standard_normal((k, d), dtype=np.float32) / d**0.5
    readouts = rng.standard_normal(k, dtype=np.float32) / k**0.5

    hidden = np.tanh(X.astype(float) @ rows.T)
    residuals = y - hidden @ readouts
    exact = (residuals[:, None] * (1 - hidden**2) * readouts).T @ X

    compiled = jax.jit(
        Perceptron(get_activation("tanh")).gradient, compiler_options=COMPILER_OPTIONS
    )
    data = to_blocks(X, y, "float32", block_size(512))
    found = compiled(Weights(rows, readouts, np.float32(0)), Misfits(data)).weights.rows
    return float(np.linalg.norm(np.asarray(found) - exact) / np.linalg.norm(exact))


def in_new_process(device: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the function's result on the `device`, which is "GPU" or "CPU".

    The process is born with JAX's variable, since importing BlackJAX already chooses a device.
    """
    environment = {"JAX_PLATFORMS": "cpu"} if device == "CPU" else {}
    context = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as pool:
        if pool.submit(on_accelerator).result() != (device == "GPU"):
            raise SystemExit(f"JAX does not compute on a {device}.")
        return pool.submit(function, *arguments).result()


def row_of(job: str, device: str, runs: list[dict[str, Any]]) -> Row:
    first, *later = runs
    interval = first.get("error_interval")
    return {
        "job": job,
        "device": device,
        "first teacher, s": first["seconds"],
        "second, s": later[0]["seconds"] if later else None,
        "first error": f"{first['error']:.5f}",
        "interval": "{:.5f} to {:.5f}".format(*interval) if interval else None,
    }


def measure(cache: Cache) -> Figures:
    share_accelerator()

    def run(device: str, function: Callable[..., Any], *arguments: Any) -> Any:
        def computed(*key: Any) -> Any:
            return in_new_process(device, function, *arguments)

        return cache(computed, device, function.__name__, *arguments)

    runs = {
        (method, device): run(device, solve_each, method, teachers(problem, 2))
        for method, problem in _JOBS.items()
        for device in ("GPU", "CPU")
    }
    (repeated,) = run("GPU", solve_each, "mclmc", teachers(PAPER, 1))
    difference = abs(repeated["error"] - runs["mclmc", "GPU"][0]["error"])
    rounding = max(run("GPU", gradient_error, d, d // 2, 60_000) for d in (200, 1000))
    runs["mclmc, large", "GPU"] = run("GPU", solve_each, "mclmc", [_LARGE])
    unconverged = sum(not one.get("converged", True) for each in runs.values() for one in each)
    targets = [
        Target("Unconverged runs", unconverged, at_most=0),
        Target(
            "The relative error of the GPU's gradient at d = 200 and 1,000, against float64",
            rounding,
            1e-5,
        ),
        Target(
            "The difference between the errors that MCLMC finds in two processes on the GPU",
            difference,
            0,
        ),
    ]
    return Figures([Table([row_of(*job, each) for job, each in runs.items()])], targets)
