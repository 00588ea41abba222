"""Results made with a user's function or class never pass for those of an edited one."""

import subprocess
import sys
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import evaluation
from baselines import Ridge
from bayes_fl import (
    IndexProblem,
    InputError,
    Posterior,
    Problem,
    monte_carlo_error,
    sample,
    solve_theory,
)
from evaluation.config import problem_from

PROBLEM = Problem(d=6, k=2, n=100, noise_var=0.1)
CONFIG = """
figures = []
problem = { d = 6, k = 2, n = 100, noise_var = 0.1 }
methods = [
    { name = "ridge" },
    { name = "ridge", problem = { activation = "own:f" } },
    { name = "own:Constant" },
]
"""
MODULE = """
import jax.numpy as jnp

def f(z):
    return jnp.tanh({scale} * z)

class Constant:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return 0 * X[:, 0] + {scale}
"""


@pytest.mark.slow
def test_editing_a_module_recomputes_the_cells_that_use_it_and_no_others(command, tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG)
    tables = []
    for scale in (1, 40):
        (tmp_path / "own.py").write_text(MODULE.format(scale=scale))
        command("run", "config.toml", "--out", "out", "--jobs", 1, cwd=tmp_path)
        tables.append(
            pd.read_csv(tmp_path / "out/results.csv")
            .set_index(["method", "activation"])
            .sort_index()
        )
    before, after = tables
    assert (before["error"] != after["error"]).tolist() == [True, True, False]
    assert before["seconds"]["ridge", "tanh2"] == after["seconds"]["ridge", "tanh2"]


@pytest.mark.slow
def test_a_checkpoint_and_a_posterior_refuse_another_function_of_the_same_name(tmp_path):
    first, second = (
        replace(PROBLEM, activation=f) for f in (lambda z: jnp.tanh(z), lambda z: jnp.sin(z))
    )
    sample(first, sampler="mclmc", budget=50, checkpoint=tmp_path / "state.npz").save(
        tmp_path / "own.nc"
    )
    with pytest.raises(InputError, match="another activation"):
        sample(second, sampler="mclmc", budget=50, checkpoint=tmp_path / "state.npz")
    for other in (second.activation, "relu"):
        with pytest.raises(InputError, match="differs"):
            Posterior.load(tmp_path / "own.nc", activation=other)
    assert Posterior.load(tmp_path / "own.nc", activation=jnp.tanh).predict(
        np.ones((1, 6))
    ).shape == (1,)


def test_fingerprints_are_stored_so_they_must_never_change():
    assert replace(PROBLEM, activation=jnp.tanh).settings()["fingerprint"] == "027690e32525"
    assert (
        IndexProblem(d=5, n=9, link=lambda a, b: a * b**2).settings()["fingerprint"]
        == "1f0b97e1d2b3"
    )


def test_a_worker_refuses_a_function_that_changed_during_the_run():
    settings = IndexProblem(d=5, n=9, link="numpy:cos").settings()
    assert problem_from(settings).link == "numpy:cos"
    with pytest.raises(InputError, match="has changed"):
        problem_from(settings | {"link": "numpy:sin"})


def test_a_script_without_the_main_guard_stops_at_once(tmp_path):
    (tmp_path / "config.toml").write_text(
        'problem = { d = 6, k = 2, n = 100, noise_var = 0.1 }\nmethods = [{ name = "theory" }]'
    )
    (tmp_path / "script.py").write_text("import evaluation\nevaluation.run('config.toml', 'out')")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode and "__main__" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "out/cells").exists()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model, teacher: evaluation.score(model, PROBLEM), r"problem.teacher\(\)"),
        (lambda model, teacher: evaluation.score(teacher, model), r"problem.teacher\(\)"),
        (lambda model, teacher: evaluation.score(None, teacher), "return self"),
        (lambda model, teacher: monte_carlo_error(model, teacher), "model.predict"),
        (lambda model, teacher: sample(PROBLEM.draw()), "takes a Problem"),
        (lambda model, teacher: solve_theory(teacher), "takes a Problem"),
        (
            lambda model, teacher: replace(PROBLEM, activation=lambda z: np.arctan(z)),
            "jax.numpy in place of numpy",
        ),
        (lambda model, teacher: replace(PROBLEM, activation="mine.py:f"), "without .py"),
        (lambda model, teacher: replace(PROBLEM, activation="jax:nn.elu"), "module:name"),
        (lambda model, teacher: replace(PROBLEM, activation="my-model:f"), "module:name"),
    ],
)
def test_a_natural_mistake_is_named(mistake, message):
    teacher, X, y = PROBLEM.draw()
    with pytest.raises(InputError, match=message):
        mistake(Ridge().fit(X, y), teacher)


def test_transposed_components_get_a_warning():
    teacher, X, y = PROBLEM.draw()
    model = Ridge().fit(X, y)
    model.components_ = model.components_.T
    with pytest.warns(UserWarning, match=r"not \(units, 6\)"):
        evaluation.score(model, teacher)
