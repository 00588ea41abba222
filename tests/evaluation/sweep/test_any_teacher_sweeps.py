"""Classes, heavy tails and depth in the baselines, in sweeps and in exported files."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from baselines import Adam
from bayes_fl import InputError, Problem
from evaluation import run
from evaluation.cli import app

SIZES = {"d": 6, "k": 2, "n": 2000, "noise_var": 0.02}
FRESH = np.random.default_rng(7).standard_normal((40_000, SIZES["d"]))


def error_of(estimator, problem):
    teacher, X, y = problem.draw()
    return np.mean((estimator.fit(X, y).predict(FRESH) - teacher.predict(FRESH)) ** 2)


@pytest.mark.usefixtures("in_this_process")
def test_a_classifier_is_scored_by_its_probabilities_beside_the_optimum(tmp_path):
    problem = SIZES | {"likelihood": "logistic"}
    methods = [{"name": "sklearn.linear_model:LogisticRegression"}, {"name": "ridge"}]
    config = {"problem": problem, "methods": methods, "figures": ["classes"], "optimum": "theory"}
    table = run(config, tmp_path)
    assert (table["status"] == "ok").all()
    assert (table["log_loss"] > table["reference_log_loss"]).all()
    row = table[table["method"].str.contains("Logistic")].iloc[0]

    teacher, X, y = Problem(**problem).draw()
    fit = LogisticRegression().fit(X, y)
    labels = np.sign(
        teacher.output(FRESH) + np.sqrt(0.02) * np.random.default_rng(8).logistic(size=len(FRESH))
    )
    squares = (2 * fit.predict_proba(FRESH)[:, 1] - 1 - teacher.predict(FRESH)) ** 2
    losses = -np.log(np.where(labels > 0, *fit.predict_proba(FRESH).T[::-1]))
    assert abs(row["error"] - squares.mean()) < 4 * np.hypot(row["error_se"], stats.sem(squares))
    assert abs(row["log_loss"] - log_loss(labels, fit.predict_proba(FRESH))) < 4 * stats.sem(losses)
    assert abs(row["misclassification"] - (1 - fit.score(FRESH, labels))) < 4 * stats.sem(
        fit.predict(FRESH) != labels
    )
    assert (tmp_path / "report.html").read_text().count("<img") == 1


@pytest.mark.parametrize(
    ("problem", "method", "message"),
    [
        ({}, "sklearn.linear_model:LogisticRegression", "is a classifier"),
        ({"likelihood": "sign"}, "gamp-rie", "Gaussian noise"),
        ({"inner": [4]}, "tap", "one hidden layer"),
    ],
)
def test_what_does_not_apply_is_refused_before_any_work(problem, method, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(
            {"problem": SIZES | problem, "methods": [{"name": "ridge"}, {"name": method}]},
            tmp_path / "out",
            jobs=1,
        )
    assert not list(tmp_path.rglob("*.json"))


def test_the_matching_loss_resists_outliers():
    problem = Problem(**SIZES, likelihood="student-t:1.5")
    robust, plain = (
        error_of(Adam(4, likelihood=name), problem) for name in (problem.likelihood, "gaussian")
    )
    optimal = problem.k * problem.d * 0.02 * (1.5 + 3) / (1.5 + 1) / problem.n  # for large n
    assert robust < 10 * optimal < plain


def test_a_deep_student_learns_what_a_shallow_one_cannot():
    problem = Problem(**SIZES | {"n": 4000}, inner=[4], readout="constant", rows="orthogonal")
    deep, shallow = error_of(Adam(8, inner=[8]), problem), error_of(Adam(4), problem)
    assert deep < shallow / 2


def test_an_exported_file_is_enough_to_rebuild_a_deep_classifier(tmp_path):
    flags = [
        "--d=6",
        "--k=2",
        "--n=50",
        "--noise-var=0.02",
        "--inner=4,3",
        "--likelihood=sign",
        "--activation=relu",
    ]
    result = CliRunner().invoke(app, ["export", *flags, "--out", str(tmp_path / "data.npz")])
    assert result.exit_code == 0, result.output
    data = np.load(tmp_path / "data.npz")
    hidden = data["X"]
    for name in ("inner_1", "inner_2"):
        hidden = (np.maximum(hidden @ data[name].T, 0) - data["inner_mean"]) / data["inner_sd"]
    f = np.maximum(hidden @ data["rows"].T, 0) @ data["readouts"] + data["intercept"]
    teacher = Problem(**SIZES, inner=[4, 3], likelihood="sign", activation="relu").teacher()
    np.testing.assert_allclose(
        special.erf(f / np.sqrt(0.04)), teacher.predict(data["X"]), atol=1e-6
    )
