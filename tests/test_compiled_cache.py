"""The command keeps our compiled code between runs but no user's data, and a bad cache costs only time."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from bayes_fl.utils import is_data_free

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
# An estimator and an activation whose compiled code holds their data.
MINE = """
import jax, jax.numpy as jnp, numpy as np

TABLE = np.linspace(0.5, 1.5, 50, dtype="float32")

def activation(z):
    return jnp.tanh(z[..., None] * TABLE).mean(axis=-1)

class Closure:
    def fit(self, X, y):
        def secret():
            return jnp.linalg.lstsq(X, y)[0]
        self.slope = np.asarray(jax.jit(secret)())

    def predict(self, X):
        return X @ self.slope
"""
SWEEP = """
problem = { d = 6, k = 2, n = 100, noise_var = 0.1 }
methods = [{ name = "mine:Closure" }, { name = "adam", epochs = 1, learning_rate = 0.01 }]
optimum = "theory"
figures = []
"""
PROBLEM = ["--d", "6", "--k", "2", "--n", "100", "--noise-var", "0.1"]
EVERYTHING = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
on_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="the cache's folder follows XDG_CACHE_HOME on Linux"
)


def environment(home):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    return ours | {"XDG_CACHE_HOME": str(home)}


def run(*arguments, home, **more):
    done = subprocess.run(
        arguments, env=environment(home) | more, capture_output=True, text=True, check=True
    )
    assert "cache" not in done.stderr.lower()
    return done.stdout


def entries(home):
    return {path.name for path in home.rglob("*-cache")}


@pytest.fixture
def working_folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "mine.toml").write_text(SWEEP)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@on_linux
def test_a_cache_is_used_and_its_faults_cost_only_time(tmp_path):
    def job(home):
        return run(
            sys.executable, "-c", JOB, home=home, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0"
        )

    first, second = job(tmp_path), job(tmp_path)
    assert "hit" not in first and "hit" in second and second.endswith(first)
    for entry in tmp_path.glob("bayes-fl/compiled/*/*"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert job(tmp_path) == first
    assert job(tmp_path) == second  # the entries have been written anew
    (tmp_path / "file").touch()
    assert job(tmp_path / "file") == first  # no folder can be made there


@on_linux
def test_a_worker_keeps_our_code_and_not_a_users(executable, working_folder):
    run(
        executable,
        "run",
        "mine.toml",
        "--out",
        "out",
        "--jobs",
        "1",
        home=working_folder,
        **EVERYTHING,
    )
    kept = entries(working_folder)
    assert kept and not [name for name in kept if "secret" in name]


@on_linux
@pytest.mark.parametrize(
    "words",
    [
        ["theory"],
        pytest.param(["sample", "--budget", "50", "--start", "teacher"], marks=pytest.mark.slow),
    ],
)
def test_nothing_is_kept_that_holds_a_users_activation(executable, working_folder, words):
    run(
        executable,
        *words,
        *PROBLEM,
        "--activation",
        "mine:activation",
        home=working_folder,
        **EVERYTHING,
    )
    assert not entries(working_folder)


@on_linux
def test_a_users_code_is_kept_only_in_a_folder_that_they_choose(executable, working_folder):
    fit = executable, "fit", "mine:Closure", *PROBLEM, "--no-reference"
    run(*fit, home=working_folder, **EVERYTHING)
    assert not entries(working_folder)
    run(*fit, home=working_folder, JAX_COMPILATION_CACHE_DIR="chosen", **EVERYTHING)
    assert any("secret" in name for name in entries(working_folder / "chosen"))


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        "infer data.npz --width 2 --budget 400",
        "sample --inputs file:X.npy --d 6 --k 2 --n 100 --noise-var 0.1 --budget 400",
        "fit adam --inputs file:X.npy --d 6 --k 2 --n 100 --noise-var 0.1 --no-reference --set epochs=2",
    ],
)
def test_our_own_code_holds_no_data(executable, working_folder, words):
    """An entry's name is a hash of its code with all its constants, so other data must add none."""
    kept = []
    for rng in map(np.random.default_rng, (0, 1)):
        X = rng.standard_normal((400, 6))
        np.save("X.npy", X)
        np.savez("data.npz", X=X, y=np.tanh(2 * X[:, 0]) + 0.1 * rng.standard_normal(400))
        run(executable, *words.split(), home=working_folder, **EVERYTHING)
        kept.append(entries(working_folder))
    assert kept[0] and kept[1] == kept[0]


@pytest.mark.slow
def test_a_warm_cache_changes_no_result(executable, tmp_path):
    cold, warm = (json.loads(run(executable, *TAP, home=tmp_path)) for _ in range(2))
    assert cold | {"seconds": 0} == warm | {"seconds": 0} and list(
        tmp_path.glob("bayes-fl/compiled/*/*")
    )


def test_only_known_code_counts_as_free_of_data():
    assert is_data_free(
        ["baselines:Adam", {"activation": "jax.nn:elu", "readout": "power:1"}, None, 0.1]
    )
    for other in (
        "mine:Net",
        "my-model:Net",
        " 2layers:Net",
        "jaxtra:f",
        {"tune": ["mine:rule"]},
        json.JSONEncoder,
    ):
        assert not is_data_free(["baselines:Adam", other])


def test_the_library_sets_no_cache(tmp_path):
    code = "import evaluation.cli, bayes_fl.posterior._sample, jax; assert not jax.config.jax_compilation_cache_dir"
    run(sys.executable, "-c", code, home=tmp_path)
