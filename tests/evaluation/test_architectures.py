"""Any architecture runs through sweeps, commands, figures and the report."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import evaluation
from bayes_fl import InputError
from evaluation.cli._commands import app
from evaluation.config import expand, load_config

SOURCE = """
import jax.numpy as jnp
import numpy as np
from bayes_fl import Architecture

def apply(weights, X):
    return jnp.tanh(X @ weights["rows"]).mean(axis=1) @ weights["last"]["readouts"]

NET = Architecture(apply, {"rows": np.full((5, 2), 0.5), "last": {"readouts": np.ones(2)}}, (3, 5))
"""
OWN = {"architecture": "pooled_net:NET", "n": 600, "noise_var": 0.1}
SIZES = {"d": 5, "k": 3, "n": 600, "noise_var": 0.1}


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    (tmp_path / "pooled_net.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def command(*arguments, **flags):
    words = [
        word for name, value in flags.items() for word in (f"--{name.replace('_', '-')}", value)
    ]
    done = CliRunner().invoke(
        app, [*map(str, (*arguments, *words)), "--json"], catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_a_sweep_of_your_own_architecture_has_ratios_and_a_report():
    methods = [{"name": "adam", "tune": False, "epochs": 100}, {"name": "sgd", "online": True}]
    methods.append({"name": "mclmc", "rtol": 0.1})
    table = evaluation.run({"problem": OWN, "methods": methods}, "out", jobs=1)
    assert table["status"].tolist() == ["ok"] * 3, table["message"].tolist()
    assert set(table["reference_kind"]) == {"sampled"} and table["ratio"].gt(0.5).all()
    assert set(table["told"][:2]) == {"architecture"} and table["width"].isna().all()
    with open("out/report.html", encoding="utf-8") as page:
        assert "teacher of the architecture \u201cpooled_net:NET\u201d" in page.read()


def test_export_has_all_that_the_labels_need():
    command("export", out="own.npz", **OWN | {"noise_var": 1e-20})
    with np.load("own.npz") as own:
        hidden = np.tanh(own["X"] @ own["weights.rows"]).mean(axis=1)
        np.testing.assert_allclose(hidden @ own["weights.last.readouts"], own["y"], atol=1e-8)
    command("export", out="ours.npz", outputs=2, bias_sd=1, **SIZES | {"noise_var": 1e-20})
    with np.load("ours.npz") as ours:
        hidden = np.tanh(2 * (ours["X"] @ ours["rows"].T + ours["biases"]))
        np.testing.assert_allclose(hidden @ ours["readouts"], ours["y"], atol=1e-8)


def test_a_student_may_have_another_architecture_than_the_teacher():
    quick = ("--no-reference", "--set", "tune=false", "--set", "epochs=20")
    row = command(
        "fit", "adam", *quick, set="architecture=perceptron", architecture="gated", **SIZES
    )
    assert row["status"] == "ok" and row["told"] is None
    row = command("fit", "adam", *quick, set="architecture=gated", **SIZES)
    assert row["status"] == "ok" and row["features_found"] is None


def test_a_pass_over_many_classes_is_told_them_all():
    flags = {"outputs": 3, "likelihood": "softmax", "set": "online=true"} | SIZES | {"n": 20_000}
    for method in ("adam", "sklearn.neural_network:MLPClassifier"):
        row = command("fit", method, "--no-reference", **flags)
        assert row["log_loss"] < np.log(3) and row["misclassification"] < 2 / 3


def test_the_figures_of_attention_show_its_rank(fill, figures_of):
    problem = {"architecture": "attention", "d": 12, "k": 6, "n": [60, 200]}
    folder = fill("out", problem=problem, methods=[{"name": "gamp-rie"}], seeds=1)
    drawing = figures_of(folder)["effective-width"]
    assert drawing.figure.axes[0].get_ylabel() == "effective rank"
    table = evaluation.load_results(folder)
    assert (table["k_c_measured"] - table["k_c"]).abs().max() <= 2


@pytest.mark.parametrize(
    ("problem", "method", "message"),
    [
        (OWN, {"name": "ridge"}, "takes vectors"),
        (OWN, {"name": "sklearn.linear_model:Ridge"}, "takes vectors"),
        (OWN, {"name": "tap"}, "needs the perceptron"),
        (OWN, {"name": "adam", "width": "k"}, "needs a teacher with a k"),
        (OWN, {"name": "adam", "architecture": "attention"}, "has 5 outputs"),
        (OWN | {"n_over_kd": 2}, {"name": "adam"}, "has no k"),
        (SIZES | {"outputs": 2}, {"name": "spectral"}, "one output, not 2"),
        (SIZES | {"outputs": 3, "likelihood": "softmax"}, {"name": "ridge"}, "many classes"),
        (SIZES | {"architecture": "gated"}, {"name": "gamp-rie"}, "'perceptron' or 'attention'"),
    ],
)
def test_a_method_that_cannot_work_is_refused_before_any_work(problem, method, message):
    with pytest.raises(InputError, match=message):
        expand(load_config({"problem": problem, "methods": [method]}))
