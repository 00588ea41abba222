"""The command keeps our compiled code but no user's data, and a bad cache costs only time.

JAX reads the cache's settings as it loads, so these tests need processes of their own. One process
runs several commands, since most of its time goes into imports.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from bayes_fl.utils import is_data_free

PROBLEM = "--d 6 --k 2 --n 100 --noise-var 0.1"
# Prints, as JSON, the cache's entries after each command and what each use of an entry gave.
COMMANDS = f"""
import json, os, sys
from pathlib import Path
from evaluation.cli import _commands

def entries():
    return list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*-cache"))

def command(line):
    sys.argv[1:] = line.split()
    try:
        _commands.main()
    except SystemExit as end:
        assert not end.code
    return [entry.name for entry in entries()]

def job():
    hits.clear()
    value = jax.jit(lambda x: jax.numpy.sort(jax.numpy.tanh(x)).sum())(numpy.ones(3, "float32"))
    seen["jobs"].append([len(hits), float(value)])

seen = dict(jobs=[])
seen["activation"] = command("theory {PROBLEM} --activation mine:activation")
seen["estimator"] = command("fit mine:Closure {PROBLEM} --no-reference")
seen["sweep"] = command("run mine.toml --out out --jobs 1")

import jax, numpy
hits = []
jax.monitoring.register_event_listener(lambda name, **_: "cache_hits" in name and hits.append(1))
_commands.app = job
command("")
command("")
for entry in entries():
    entry.write_bytes(entry.read_bytes()[:100])
command("")
command("")
print(json.dumps(seen))
"""
# The library sets no cache. Then the user chooses a folder, and runs a command.
CHOSEN = f"""
import os, sys, bayes_fl, evaluation.cli, jax
bayes_fl.sample
assert not jax.config.jax_compilation_cache_dir
os.environ["JAX_COMPILATION_CACHE_DIR"] = "chosen"
jax.config.update("jax_compilation_cache_dir", "chosen")
sys.argv[1:] = "fit mine:Closure {PROBLEM} --no-reference".split()
evaluation.cli.main()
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
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cache follows XDG_CACHE_HOME")


def run(*arguments, home):
    """Return what a process prints that runs in `home`, and caches all that it may under it."""
    (home / "mine.py").write_text(MINE)
    (home / "mine.toml").write_text(SWEEP)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment["XDG_CACHE_HOME"] = str(home)
    environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    done = subprocess.run(arguments, cwd=home, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "cache" not in done.stderr.lower()
    return done.stdout


def entries(home):
    return {path.name for path in home.rglob("*-cache")}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    printed = run(sys.executable, "-c", COMMANDS, home=tmp_path_factory.mktemp("home"))
    return json.loads(printed.splitlines()[-1])


def test_nothing_is_kept_while_a_users_activation_or_estimator_runs(seen):
    assert seen["activation"] == seen["estimator"] == []


def test_a_worker_keeps_our_code_and_not_a_users(seen):
    assert seen["sweep"]
    assert not [name for name in seen["sweep"] if "secret" in name]


def test_an_entry_is_used_and_a_damaged_one_is_written_anew(seen):
    hits, values = zip(*seen["jobs"], strict=True)
    assert hits == (0, 1, 0, 1)
    assert len(set(values)) == 1


def test_a_users_code_is_kept_in_a_folder_that_they_choose(tmp_path):
    run(sys.executable, "-c", CHOSEN, home=tmp_path)
    assert any("secret" in name for name in entries(tmp_path / "chosen"))


@pytest.mark.slow
def test_a_sampler_keeps_nothing_that_holds_a_users_activation(executable, tmp_path):
    line = f"sample {PROBLEM} --budget 50 --start teacher --activation mine:activation"
    run(executable, *line.split(), home=tmp_path)
    assert not entries(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "infer data.npz --width 2 --budget 400",
        f"sample --inputs file:X.npy {PROBLEM} --budget 400",
        f"fit adam --inputs file:X.npy {PROBLEM} --no-reference --set epochs=2",
    ],
)
def test_our_own_code_holds_no_data(executable, tmp_path, line):
    """An entry's name is a hash of its code with all its constants, so other data must add none."""
    kept = []
    for rng in map(np.random.default_rng, (0, 1)):
        X = rng.standard_normal((400, 6))
        y = np.tanh(2 * X[:, 0]) + 0.1 * rng.standard_normal(400)
        np.save(tmp_path / "X.npy", X)
        np.savez(tmp_path / "data.npz", X=X, y=y)
        run(executable, *line.split(), home=tmp_path)
        kept.append(entries(tmp_path))
    assert kept[0] and kept[1] == kept[0]


@pytest.mark.slow
def test_a_warm_cache_changes_no_result(executable, tmp_path):
    line = f"tap {PROBLEM} --json"
    cold, warm = (json.loads(run(executable, *line.split(), home=tmp_path)) for _ in range(2))
    assert cold | {"seconds": 0} == warm | {"seconds": 0}
    assert entries(tmp_path)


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
