"""The product under a user's settings of JAX."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
JOBS = """
import jax, numpy as np
import baselines
from bayes_fl import *

problem = Problem(d=7, k=2, n=150, noise_var=0.05, activation=lambda z: jax.numpy.tanh(2 * z))
teacher, X, y = problem.draw()
for error in (
    sample(problem, sampler="nuts", start="random", budget=300).half_gibbs_error,
    sample(problem, sampler="mclmc", dtype="float64", budget=300).error,
    solve_tap(problem).error,
    exact_error(baselines.Adam(3, epochs=300, validation_fraction=0).fit(X, y).network_, teacher),
    exact_error(baselines.BayesianStudent(patience=0, draws=16).fit(X, y).network_, teacher),
):
    assert 0 < error < y.var(), error
assert 0 < measure_width(problem, budget=1000).k_c_mean <= 2
assert "divergences" in str(sample(problem, step_size=1e9, budget=100).reasons)
"""
STRICT = {"JAX_DEBUG_NANS": "1", "JAX_NUMPY_RANK_PROMOTION": "raise"}


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.slow
def test_every_job_with_checks_for_nan_and_rank_and_with_x64():
    python("-c", JOBS, **STRICT, JAX_ENABLE_X64="1")


@pytest.mark.slow
def test_other_tests_with_checks_for_nan_and_rank():
    tests = [
        "tests/bayes_fl",
        "tests/baselines",
        "tests/studies",
        "-k",
        "not diverg and not removal",
    ]
    python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *tests, **STRICT)


@pytest.mark.slow
def test_compiled_code_runs_on_the_default_device():
    code = """
import jax, baselines, bayes_fl
seen, get = set(), jax.device_get
def watching(tree):
    arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]
    seen.update(device.id for array in arrays for device in array.devices())
    return get(tree)
jax.device_get, problem = watching, bayes_fl.Problem(d=7, k=2, n=150, noise_var=0.05)
with jax.default_device(jax.devices()[2]):
    bayes_fl.sample(problem, budget=50)
    bayes_fl.measure_width(problem, budget=1000)
    bayes_fl.solve_tap(problem)
assert seen == {2}, seen
"""
    python("-c", code, XLA_FLAGS="--xla_force_host_platform_device_count=3")
