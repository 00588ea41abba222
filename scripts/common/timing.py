"""Timing, on Linux. Times vary with the load, so a measurement reports ratios within one run."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_fl import Problem
from bayes_fl.numerics import on_accelerator
from bayes_fl.utils import cores
from scripts.common.problems import PAPER

COMMAND = [str(Path(sys.executable).with_name("bayes-fl"))]


def describe_machine() -> str:
    fields = dict(
        re.findall(r"(?m)^(model name|cpu MHz)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    )
    processor = re.sub(r"\(R\)| Processor", "", fields["model name"])
    gigahertz = float(fields["cpu MHz"]) / 1000
    host = f"{cores()} core{'s' * (cores() > 1)} of {processor} at {gigahertz:.1f} GHz"
    return f"{jax.devices()[0].device_kind} and {host}" if on_accelerator() else host


def interleaved(
    tasks: Mapping[str, Callable[[], object]], rounds: int = 9, level: float = 0.5
) -> dict[str, float]:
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
    """A gradient's two float32 matrix products in NumPy. At the paper's size they take a *unit*."""
    rng = np.random.default_rng(0)
    X, rows = (
        rng.standard_normal((n, d), dtype=np.float32),
        rng.standard_normal((k, d), dtype=np.float32),
    )
    hidden = np.empty((n, k), np.float32)

    def multiply() -> None:
        for _ in range(repeats):
            np.matmul(X, rows.T, out=hidden)
            np.matmul(hidden.T, X)

    return multiply


def unit_seconds() -> float:
    return (
        interleaved({"unit": products(PAPER.n, PAPER.d, PAPER.k, repeats=4)}, rounds=5, level=0)[
            "unit"
        ]
        / 4
    )


def flags(problem: Problem) -> list[str]:
    settings = problem.settings()
    switches = ["--remove-linear"] * settings.pop("remove_linear", False)
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()] + switches


class Timed(NamedTuple):
    output: dict[str, Any]
    seconds: float  # from start to exit
    peak: float  # bytes


def timed_command(command: list[str], is_warm: bool = False, is_json: bool = True) -> Timed:
    """Run a command. Its cache of compiled code is empty, or else filled by a first run."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as errors:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": empty}
        if is_warm:
            subprocess.run(command, env=environment, capture_output=True, check=True)
        began = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return Timed(json.loads(output) if is_json else {}, seconds, usage.ru_maxrss * 1024)
