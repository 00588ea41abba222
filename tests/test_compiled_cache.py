"""The command keeps compiled code between runs, and a bad cache costs only time."""

import json
import os
import subprocess
import sys

import pytest

TAP = ["tap", "--d", "6", "--k", "2", "--n", "100", "--noise-var", "0.1", "--json"]
# Anything that compiles, behind the command's own start.
JOB = """
import sys
from evaluation.cli import _commands

def job():
    import jax
    jax.monitoring.register_event_listener(lambda event, **_: event.endswith("cache_hits") and print("hit"))
    print(jax.jit(lambda x: jax.numpy.sort(jax.numpy.tanh(x)).sum())(jax.numpy.ones(3)))

_commands.app = job
_commands.main()
"""


def environment(home):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    return ours | {"XDG_CACHE_HOME": str(home)}


def run(*arguments, home, **more):
    done = subprocess.run(arguments, env=environment(home) | more, capture_output=True, text=True, check=True)
    assert "cache" not in done.stderr.lower()
    return done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="the cache's folder follows XDG_CACHE_HOME on Linux")
def test_a_cache_is_used_and_its_faults_cost_only_time(tmp_path):
    def job(home):
        return run(sys.executable, "-c", JOB, home=home, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")

    first, second = job(tmp_path), job(tmp_path)
    assert "hit" not in first and "hit" in second and second.endswith(first)
    for entry in tmp_path.glob("bayes-fl/compiled/*/*"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert job(tmp_path) == first
    (tmp_path / "file").touch()
    assert job(tmp_path / "file") == first  # no folder can be made there


@pytest.mark.slow
def test_a_warm_cache_changes_no_result(executable, tmp_path):
    cold, warm = (json.loads(run(executable, *TAP, home=tmp_path)) for _ in range(2))
    assert cold | {"seconds": 0} == warm | {"seconds": 0} and list(tmp_path.glob("bayes-fl/compiled/*/*"))


def test_the_library_sets_no_cache(tmp_path):
    code = "import evaluation.cli, bayes_fl.posterior._sample, jax; assert not jax.config.jax_compilation_cache_dir"
    run(sys.executable, "-c", code, home=tmp_path)
