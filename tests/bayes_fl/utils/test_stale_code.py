"""A result is never reused, or stored, for code that would give another."""

import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evaluation
from bayes_fl import IndexProblem, InputError, Posterior, Problem, exact_error, sample, solve_theory
from bayes_fl.studies.links import label_law
from evaluation.config import expand
from evaluation.config._config import build_config
from evaluation.registry import registry
from evaluation.store import Store
from evaluation.sweep import make_plan
from evaluation.sweep._compute import compute
from evaluation.sweep._manifest import build_manifest

PROBLEM = Problem(d=6, k=2, n=100, noise_var=0.1)
CONSTANT = """
{imports}
class Constant:
    def fit(self, X, y):
        return self

    def predict(self, X):
        {body}
"""


class Gain:
    """Not hashable, and equal to everything."""

    def __init__(self, gain, limit=100.0):
        self.gain, self.limit = gain, limit

    def __eq__(self, other):
        return True

    def __call__(self, z):
        return jnp.tanh(self.gain * jnp.clip(z, -self.limit, self.limit))


@pytest.mark.parametrize(
    "wrap", [lambda own: own, lambda own: jax.jit(lambda z: own(z))], ids=["plain", "jitted"]
)
@pytest.mark.slow
def test_a_changed_attribute_gives_the_new_function_everywhere(wrap):
    function = wrap(own := Gain(1.0))
    for own.gain, name in ((1.0, "tanh"), (2.0, "tanh2")):
        ours, built_in = (replace(PROBLEM, activation=one) for one in (function, name))
        assert solve_theory(ours).threshold == pytest.approx(solve_theory(built_in).threshold)
        np.testing.assert_allclose(ours.draw().y, built_in.draw().y)
        first, second = (
            sample(one, sampler="mclmc", budget=1).half_gibbs_error for one in (ours, built_in)
        )
        assert first == pytest.approx(second, rel=1e-3)


def test_a_network_refuses_to_go_on_with_a_function_that_has_changed():
    teacher, X, _ = replace(PROBLEM, activation=(own := Gain(1.0))).draw()
    theory = solve_theory(replace(PROBLEM, activation=own))
    own.gain = 1.5
    assert theory.n_star == pytest.approx(solve_theory(replace(PROBLEM, activation="tanh")).n_star)
    for use in (lambda: teacher.predict(X), lambda: exact_error(teacher, teacher)):
        with pytest.raises(InputError, match="has changed since"):
            use()


def test_a_change_that_the_stored_fingerprint_misses_is_seen(tmp_path):
    """The two differ only beyond |z| = 4.5."""
    first, second = (replace(PROBLEM, activation=Gain(0.3, limit)) for limit in (4.5, 6.0))
    assert first.settings() == second.settings()
    sample(first, sampler="mclmc", budget=20, checkpoint=tmp_path / "state.npz").save(
        tmp_path / "own.nc"
    )
    with pytest.raises(InputError, match="another activation"):
        sample(second, sampler="mclmc", budget=20, checkpoint=tmp_path / "state.npz")
    with pytest.raises(InputError, match="differs"):
        Posterior.load(tmp_path / "own.nc", activation=second.activation)


def test_a_links_closure():
    def link(z):
        return z**power

    for power in (1, 2):
        teacher, X, y = IndexProblem(d=5, n=9, link=link).draw()
        np.testing.assert_allclose(y, (X @ teacher.rows[0]) ** power)
        assert label_law(link).second.min() < 0.01 and (
            np.abs(label_law(link).first).max() > 1
        ) == (power == 1)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a user's files in the working folder, all with the same time, as in a quick edit."""
    monkeypatch.chdir(tmp_path)
    before = set(sys.modules)

    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (now, now))

    now = time.time()
    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


def config(name, **problem):
    return {
        "figures": [],
        "optimum": "theory",
        "problem": {"d": 6, "k": 2, "n": 50, "noise_var": 0.1} | problem,
        "methods": [{"name": name}],
    }


@pytest.mark.parametrize(
    ("module", "imports", "body", "helper"),
    [
        ("own", "from level import VALUE", "return 0 * X[:, 0] + VALUE", "level.py"),
        ("own", "", "import level; return 0 * X[:, 0] + level.VALUE", "level.py"),
        (
            "own",
            "import importlib",
            "return 0 * X[:, 0] + importlib.import_module('level').VALUE",
            "level.py",
        ),
        (
            "lab.models.own",
            "from ..parts import level",
            "return 0 * X[:, 0] + level.VALUE",
            "lab/parts/level.py",
        ),
    ],
)
def test_an_edit_to_an_imported_module_reaches_a_process_that_has_run_the_old_one(
    module, imports, body, helper, write
):
    write(module.replace(".", "/") + ".py", CONSTANT.format(imports=imports, body=body))
    cells, errors = [], []
    for value in (30, 70):
        write(helper, f"VALUE = {value}")
        cells += [entry.cell for entry in expand(build_config(config(f"{module}:Constant")))]
        errors.append(compute(cells[-1]).record["result"]["error"])
    np.testing.assert_allclose(errors, [30**2, 70**2], rtol=0.01)
    assert cells[0].key == cells[1].key and cells[0].sources != cells[1].sources
    assert "has changed since the run began" in compute(cells[0]).record["message"]


def test_a_module_that_the_user_imported_before_an_edit(write, monkeypatch):
    write("squash.py", "import jax.numpy as jnp\nGAIN = 1\ndef f(z): return jnp.tanh(GAIN * z)")
    monkeypatch.syspath_prepend(".")
    __import__("squash").GAIN = 2
    assert replace(PROBLEM, activation="squash:f").model.activation(np.ones(1)) == pytest.approx(
        np.tanh(2)
    )
    write("squash.py", "import jax.numpy as jnp\nGAIN = 3\ndef f(z): return jnp.tanh(GAIN * z)")
    (entry,) = expand(build_config(config("ridge", activation="squash:f")))
    assert (
        entry.cell.problem["fingerprint"]
        == replace(PROBLEM, activation=Gain(3.0)).settings()["fingerprint"]
    )


def test_a_sweep_says_when_it_sets_aside_the_users_copy_of_a_module(write, monkeypatch):
    write("patched.py", "import jax.numpy as jnp\nGAIN = 1\ndef f(z): return jnp.tanh(GAIN * z)")
    monkeypatch.syspath_prepend(".")
    __import__("patched").GAIN = 2
    with pytest.warns(UserWarning, match="patched was written after this program began"):
        expand(build_config(config("ridge", activation="patched:f")))


def test_an_estimator_may_add_to_the_path_as_it_runs(write, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write("lib/far.py", "VALUE = 30")
    write(
        "own.py",
        CONSTANT.format(
            imports="import sys", body="sys.path.insert(0, 'lib'); import far; return X[:, 0]"
        ),
    )
    (entry,) = expand(build_config(config("own:Constant")))
    assert [compute(entry.cell).record["status"] for _ in range(2)] == ["ok", "ok"]


def test_a_registered_name_that_is_pointed_at_another_class(write, monkeypatch):
    write(
        "pair.py",
        CONSTANT.format(imports="", body="return X[:, 0]") + "class Other(Constant): pass",
    )
    found = []
    for name in ("Constant", "Other"):
        monkeypatch.setitem(
            registry().methods, "pair", evaluation.Estimator("pair", f"pair:{name}")
        )
        found += [entry.cell for entry in expand(build_config(config("pair")))]
    assert found[0].sources != found[1].sources


def test_a_problem_takes_up_an_edit_to_the_module_that_it_names(write, monkeypatch):
    monkeypatch.syspath_prepend(".")
    for gain in (1, 3):
        write("bend.py", f"import jax.numpy as jnp\ndef f(z): return jnp.tanh({gain} * z)")
        __import__("bend")
        assert replace(PROBLEM, activation="bend:f").model.activation(np.ones(1)) == pytest.approx(
            np.tanh(gain)
        )


def run_here(config):
    """Return the table of a run into `out` that computes its missing cells in this process."""
    store = Store("out")
    plan = make_plan(config, store, None, 1, None, None)
    store.begin(build_manifest(plan.config.model_dump(), plan.entries))
    for cell in plan.missing:
        store.save(cell, compute(cell))
    return evaluation.load_results("out")


def test_a_stored_cell_of_other_code_is_not_shown_and_is_computed_again(write):
    write(
        "own.py",
        CONSTANT.format(imports="from level import VALUE", body="return 0 * X[:, 0] + VALUE"),
    )
    write("level.py", "VALUE = 30")
    run_here(config("own:Constant"))
    # A record without its sources still opens, but nothing says that it is of this code.
    record = json.loads((path := next(Path("out/cells").iterdir())).read_text())
    unknown = record | {"cell": record["cell"] | {"sources": None}}
    path.write_text(json.dumps(unknown))
    assert evaluation.load_results("out")["error"][0] == record["result"]["error"]
    assert make_plan(config("own:Constant"), Store("out"), None, 1, None, None).missing
    path.write_text(json.dumps(record))
    write("level.py", "VALUE = 70")
    plan = make_plan(config("own:Constant"), store := Store("out"), None, 1, None, None)
    store.write_manifest(build_manifest(plan.config.model_dump(), plan.entries))
    assert evaluation.load_results("out")["status"].tolist() == ["pending"]
    assert run_here(config("own:Constant"))["error"][0] == pytest.approx(70**2, rel=0.01)


def test_code_from_a_prompt_is_refused_with_advice(monkeypatch, tmp_path):
    prompt = ModuleType("__main__")  # which has no file
    prompt.f = jnp.tanh
    monkeypatch.setitem(sys.modules, "__main__", prompt)
    with pytest.raises(InputError, match="Put it in a file"):
        evaluation.run(config("ridge", activation="__main__:f"), tmp_path)
