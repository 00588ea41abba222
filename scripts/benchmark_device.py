"""The samplers and Adam on JAX's accelerator and on the same machine's CPU: their results, and the ratio of times.

Each job has a fresh process, and its time includes drawing the data and compiling.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import jax

from baselines import Adam
from bayes_fl import exact_error, sample
from scripts.common.problems import PAPER
from scripts.common.timing import describe_machine

SPARSE = replace(PAPER, n=40_000, noise_var=0.01, readout="power:1", remove_linear=False)
JOBS: dict[str, dict[str, Any]] = {
    "mclmc": {"sampler": "mclmc"},
    "hmc": {"sampler": "hmc"},
    "nuts": {"sampler": "nuts", "budget": 40_000},
    "mclmc-600000": {"sampler": "mclmc", "n": 600_000},
    "adam": {},
    "adam-paper": {"protocol": "paper"},
}


def work(job: str, platform: str) -> tuple[float, str]:
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() == "cpu":
        raise SystemExit("JAX finds no accelerator.")
    device, settings, began = jax.devices()[0].device_kind, dict(JOBS[job]), time.perf_counter()
    if "sampler" in settings:
        run = sample(replace(PAPER, n=settings.pop("n", PAPER.n)), **settings)
        result = (
            f"error {run.error:.5g} +- {run.error_se:.1g}, half Gibbs {run.half_gibbs_error:.5g} +- "
            f"{run.half_gibbs_error_se:.1g}, {run.gradients} gradients, {'; '.join(run.reasons) or 'converged'}"
        )
    else:
        teacher, X, y = SPARSE.draw()
        result = f"error {exact_error(Adam(20, **settings).fit(X, y).network_, teacher):.5g}"
    return time.perf_counter() - began, f"{device}: {result}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=list(JOBS))
    parser.add_argument("--also-on-cpu", nargs="*", default=["mclmc", "hmc", "adam", "adam-paper"], choices=list(JOBS))
    given = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(f"{describe_machine()}; JAX {jax.__version__}")
    for job in given.jobs:
        first = None
        for platform in ["accelerator", *["cpu"] * (job in given.also_on_cpu)]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, result = pool.submit(work, job, platform).result()
            first = first or seconds
            print(f"{job} on {result}; {seconds:.1f} s, {seconds / first:.1f} times the accelerator's", flush=True)


if __name__ == "__main__":
    main()
