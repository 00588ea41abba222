"""The method setting `tune`, and scores along the training of a user's model."""

import importlib.util
import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optax
import pytest

import evaluation
from baselines import Optax
from bayes_fl import InputError, Network, Problem, exact_error
from bayes_fl.teacher import Instance
from evaluation.config import expand, load_config
from evaluation.methods import lookup
from evaluation.sweep import fit_one

PROBLEM = Problem(d=10, k=3, n=400, noise_var=0.01)
RIDGE = "sklearn.linear_model:Ridge"


def cells(*methods):
    return expand(
        load_config(
            {"problem": {"d": 10, "k": 3, "n": 400, "noise_var": 0.01}, "methods": list(methods)}
        )
    )


@pytest.mark.parametrize("name", ["adam", "sgd", "optax"])
@pytest.mark.parametrize(
    ("settings", "is_tuned"),
    [
        ({}, True),
        ({"width": 4, "epochs": 10, "adaptive_decay": 0.1}, True),
        ({"learning_rate": 0.01}, False),
        ({"protocol": "default"}, False),
        ({"tune": False}, False),
        ({"online": True}, False),
    ],
    ids=str,
)
def test_a_gradient_method_is_tuned_unless_the_user_chose_how_it_learns(name, settings, is_tuned):
    (entry,) = cells({"name": name} | settings)
    assert entry.cell.settings.get("tune", False) == is_tuned
    (again,) = cells({"name": name} | entry.cell.settings)
    assert again.cell.key == entry.cell.key
    if is_tuned:
        assert entry.cell.key == cells({"name": name, "tune": True} | settings)[0].cell.key


def test_an_optimiser_that_is_already_made_keeps_its_rate(monkeypatch):
    monkeypatch.setattr(json, "made", optax.contrib.schedule_free_adamw(0.01), raising=False)
    (entry,) = cells({"name": "optax", "optimizer": "json:made"})
    assert "tune" not in entry.cell.settings
    assert "learning_rate" not in Optax(optimizer=json.made).search_space()


def test_the_key_of_width_holds_a_precision_that_the_noise_chose():
    usual, fine = cells({"name": "width", "problem": {"noise_var": [0.01, 1e-9]}})
    assert (usual.cell.settings, fine.cell.settings) == ({}, {"dtype": "float64"})


def test_too_few_samples_to_hold_some_out_are_not_tuned():
    assert "tune" not in lookup("adam").resolve({}, replace(PROBLEM, n=5))


def test_the_row_records_the_choice_and_is_that_of_a_fit_with_it():
    row = fit_one(PROBLEM, RIDGE, {"tune": {"Alpha": [1e5, 1e3, 1e4]}}, "theory", False)
    assert (
        json.loads(row["tuned"]) == {"alpha": 1000}
        and "alpha, 1000, is the smallest" in row["note"]
    )
    assert len(row["details"]["trials"]) == 3
    untuned = fit_one(PROBLEM, RIDGE, {"alpha": 1000}, "theory", False)
    assert (untuned["error"], untuned["tuned"]) == (row["error"], None)


def test_a_table_is_extended_on_request():
    row = fit_one(PROBLEM, RIDGE, {"tune": {"alpha": [1e5, 1e4], "extend": True}}, "theory", False)
    assert json.loads(row["tuned"])["alpha"] < 1e4


def test_a_tuned_curve_owes_the_work_of_the_search():
    fixed = {"epochs": 9, "validation_fraction": 0}
    plain = fit_one(PROBLEM, "adam", fixed | {"tune": False}, "theory", False)
    tuned = fit_one(
        PROBLEM, "adam", fixed | {"tune": {"learning_rate": [0.01, 0.1]}}, "theory", False
    )
    assert tuned["curve"]["flops"][-1] == pytest.approx((2 * 0.8 + 1) * plain["curve"]["flops"][-1])


def test_the_choice_does_not_depend_on_the_teacher(monkeypatch):
    """Against a silent teacher, the largest penalty would have the least error."""
    (teacher, X, y), settings = PROBLEM.draw(), {"tune": {"alpha": [1, 1e6]}}
    monkeypatch.setattr(
        Problem,
        "draw",
        lambda _: Instance(replace(teacher, readouts=1e-6 * teacher.readouts), X, y),
    )
    assert lookup(RIDGE).compute(PROBLEM, settings, None, False)["tuned"] == '{"alpha": 1}'


def test_a_class_that_has_only_fit_and_predict(monkeypatch):
    class Bare:
        def __init__(self, shrink):
            self.shrink = shrink

        def fit(self, X, y):
            self.slope = self.shrink * np.linalg.lstsq(X, y)[0]

        def predict(self, X):
            return X @ self.slope

    monkeypatch.setattr(json, "Bare", Bare, raising=False)
    settings = (method := lookup("json:Bare")).resolve({"tune": {"shrink": [0, 1, 2]}}, PROBLEM)
    assert method.compute(PROBLEM, settings, None, False)["tuned"] == '{"shrink": 1}'


def test_keys_and_costs():
    plain, off, on, table = cells(
        {"name": "adam"}, {"name": "adam", "tune": [False, True, {"width": ["k", 3.0, 2e1]}]}
    )
    assert plain.cell.key == on.cell.key != off.cell.key
    assert table.cell.settings == {"tune": {"width": [3, 20]}}
    assert (
        on.cell.cost.seconds / 2
        == table.cell.cost.seconds
        == pytest.approx(6 * off.cell.cost.seconds)
    )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"name": "tensor", "tune": True}, "Tensor has no search space"),
        ({"name": "adam", "tune": "yes"}, "true, false or a table"),
        ({"name": "adam", "tune": {"rate": [1]}}, "Unknown adam setting 'rate'"),
        ({"name": "adam", "tune": {"epochs": [10, -1]}}, "epochs must be at least 1"),
        ({"name": "adam", "epochs": 5, "tune": {"epochs": [10]}}, "epochs is a fixed setting"),
        ({"name": "hmc", "tune": True}, "Unknown hmc setting 'tune'"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(method, message):
    with pytest.raises(InputError, match=message):
        cells(method)


def test_any_snapshot_that_predicts_is_scored():
    @dataclass
    class Opaque:
        network: Network

        def __post_init__(self):
            self.predict, self.components_ = self.network.predict, self.network.rows

    teacher = PROBLEM.teacher()
    networks = [Network(teacher.rows[:k], teacher.readouts[:k], "tanh2") for k in (1, 2)]
    model = Opaque(networks[-1])
    model.snapshots_ = list(enumerate(map(Opaque, networks)))
    curve = evaluation.score(model, teacher)["curve"]
    assert curve["epoch"] == [0, 1] and curve["features_found"] == [1, 2]
    # The square of a tanh varies by less than its mean, and there are 100,000 test inputs.
    assert curve["error"] == pytest.approx(
        [exact_error(one, teacher) for one in networks], rel=4 / 100_000**0.5
    )


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not a dependency")
def test_the_pytorch_recipe(tmp_path):
    script = Path(__file__).parents[3] / "examples/torch_estimator.py"
    subprocess.run([sys.executable, script, "out"], cwd=tmp_path, check=True)
    table = evaluation.load_results(tmp_path / "out").query("label == 'PyTorch, tuned'")
    assert len(table) == 2 and (table["features_found"] >= 1).all() and table["tuned"].notna().all()
    for row in table.itertuples():
        assert row.curve["epoch"] == [2**power for power in range(8)]
        assert row.curve["error"][-1] == row.error < row.curve["error"][0] / 4
    assert (tmp_path / "out/report.html").read_text().count("<img") == 2


@pytest.mark.slow
def test_a_revised_cell_is_computed_at_the_optimisers_own_rate():
    settings = {"optimizer": "dowg", "width": 6, "epochs": 20}
    unset, given = (
        fit_one(PROBLEM, "optax", settings | more, "theory", False)
        for more in ({"tune": False}, {"learning_rate": 1})
    )
    assert unset["status"] == "ok" and unset["error"] == given["error"]
