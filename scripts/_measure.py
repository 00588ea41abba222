"""What the benchmarks share. Times vary with the machine's load, so each benchmark reports ratios within one run."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

from bayes_fl import Problem
from bayes_fl.utils import cores

COMMAND = [str(Path(sys.executable).with_name("bayes-fl"))]
# The setting of the HMC runs of Nguyen and Barbier (arXiv:2605.10395).
PAPER = Problem(d=200, k=100, n=60_000, noise_var=0.04, readout="power:0.3", remove_linear=True, rows="orthogonal")


def describe_machine() -> str:
    kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    return f"{platform.machine()}, {cores()} cores, BLAS kernel {', '.join(map(str, kernels))}"


def interleaved(tasks: Mapping[str, Callable[[], object]], rounds: int = 9, level: float = 0.5) -> dict[str, float]:
    """Each task's seconds: by default the median, and at `level` 0 the best.

    They take turns, so that a change in load hits all alike.
    """
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(rounds + 1):
        for name, task in tasks.items():
            time.sleep(0.15)  # lets the previous task's threads stop spinning
            began = time.perf_counter()
            task()
            times[name].append(time.perf_counter() - began)
    return {name: float(np.quantile(seconds[1:], level)) for name, seconds in times.items()}


def products(n: int, d: int, k: int, repeats: int = 1) -> Callable[[], None]:
    """A gradient's two float32 matrix products in NumPy. At the paper's size their time is one *unit*."""
    rng = np.random.default_rng(0)
    X, rows = rng.standard_normal((n, d), dtype=np.float32), rng.standard_normal((k, d), dtype=np.float32)
    hidden = np.empty((n, k), np.float32)

    def multiply() -> None:
        for _ in range(repeats):
            np.matmul(X, rows.T, out=hidden)
            np.matmul(hidden.T, X)

    return multiply


def unit_seconds() -> float:
    return interleaved({"unit": products(PAPER.n, PAPER.d, PAPER.k, repeats=4)}, rounds=5, level=0)["unit"] / 4


def flags(problem: Problem) -> list[str]:
    settings = problem.settings()
    switches = ["--remove-linear"] * settings.pop("remove_linear")
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()] + switches


class Timed(NamedTuple):
    output: dict[str, Any]
    seconds: float  # from start to exit
    peak: float  # bytes


def timed_command(command: list[str], compiled: str | None = None) -> Timed:
    """Run a command that prints JSON. Its cache of compiled code is the folder `compiled`, and by default empty."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as errors:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": compiled or empty}
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return Timed(json.loads(output), seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def timed_json(command: list[str]) -> tuple[dict[str, Any], float]:
    return timed_command(command)[:2]
