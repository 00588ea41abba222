"""`benchmark` on single instances and with objects, and what it records of a method."""

import json

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import baselines
import evaluation
from bayes_fl import InputError

pytestmark = pytest.mark.usefixtures("drawing_once", "in_this_process")


def ratio_of(estimator, task, place=0):
    instance = evaluation.tasks(task)[0].instances[place]
    X, y, X_test, targets = instance.draw()
    error = np.mean((estimator.fit(X, y).predict(X_test) - targets) ** 2)
    return error / instance.reference["error"]


def test_single_instances_have_ratios_and_no_score(cli, tmp_path):
    run = "benchmark", "sklearn.linear_model:Ridge", "--out", tmp_path, "--jobs", 1
    scored = json.loads(cli(*run, "--instance", "depth-2", "--json").out)
    assert scored["instances"] == pytest.approx({"depth-1001": ratio_of(Ridge(), "depth", 1)})
    assert scored["score"] is None and not scored["tasks"]
    printed = cli(*run, "--instance", "many-outputs-1000").out
    assert (
        "depth-1001" in printed
        and "many-outputs-1000" not in cli("score", tmp_path, "--suite", "v1").out
    )
    assert "Did you mean 'depth-1'" in cli(*run, "--instance", "dept-1", status=2).err


def test_the_quick_suite_has_a_score_and_a_compute():
    score = evaluation.benchmark("ridge", suite="quick", jobs=1)
    (stored,) = (
        row for row in evaluation.leaderboard(suite="quick").rows if row["name"] == "Ridge"
    )
    assert score.score == pytest.approx(stored["score"]) and len(score.instances) == 10
    assert "on bayes-fl quick" in score.describe() and score.within_budget
    for task in score.tasks:
        assert task["cpu_seconds"] / task["compute"] == pytest.approx(
            evaluation.methods.unit_seconds()
        )


@pytest.mark.parametrize(
    ("settings", "declared", "told"),
    [
        ({}, None, "activation"),
        ({"width": "k", "tell": ["inner"]}, None, "activation, inner, k"),
        ({"width": 6, "inner": [10]}, None, "activation, inner, k"),
        ({}, ["the noise"], "activation, the noise"),
    ],
)
def test_sizes_that_were_told_or_set_are_declared(tmp_path, settings, declared, told):
    settings = {"learning_rate": 0.01, "epochs": 1} | settings
    evaluation.benchmark("adam", tmp_path, instances="depth-1", settings=settings, told=declared)
    assert evaluation.score_predictions(tmp_path).told == told


def test_an_object_scores_as_it_does_alone_and_is_left_unfitted(tmp_path):
    ridge = Ridge(alpha=300)
    score = evaluation.benchmark(ridge, tmp_path, tasks="depth", label="Mine")
    assert score.instances["depth-1003"] == pytest.approx(ratio_of(Ridge(alpha=300), "depth", 3))
    assert not hasattr(ridge, "coef_") and score.told is None and score.tasks[0]["compute"] > 0
    (row,) = (row for row in evaluation.leaderboard(tmp_path).rows if row["yours"])
    assert row["name"] == "Mine" and row["tasks"] == score.tasks


def test_an_object_is_told_what_it_asks_for_unless_it_has_chosen():
    def entered(**settings):
        features = baselines.RandomFeatures(width=20, **settings)
        return evaluation.benchmark(features, instances="relu-1")

    told = entered()
    assert told.told == "activation" and told.instances == entered(activation="relu").instances
    assert entered(activation="gelu").instances != told.instances


NOTEBOOK = """
import numpy as np
class Constant:
    def fit(self, X, y):
        print("fitting")
        if X.shape[1] == 50:
            raise ValueError("too wide")
        return self
    def predict(self, X):
        return np.full(len(X), LEVEL)
"""


def test_a_notebooks_class_resumes_until_it_changes(tmp_path, capsys):
    cell = {"__name__": "__main__", "LEVEL": 0.0}
    exec(NOTEBOOK, cell)

    def enter(*instances):
        score = evaluation.benchmark(cell["Constant"], tmp_path, instances=instances)
        return score, capsys.readouterr().out.count("fitting")

    with pytest.warns(UserWarning, match="too wide"):
        first, fits = enter("depth-1", "relu-1")
    assert "too wide" in first.describe()
    assert (
        fits == 2 and first.failed == 1 and "relu-1000. ValueError: too wide" in first.warnings[0]
    )
    more, fits = enter("depth-1", "depth-2")
    assert fits == 1 and list(more.instances) == ["depth-1000", "depth-1001"]
    cell["LEVEL"] = 0.5
    changed, fits = enter("depth-1")
    assert fits == 1 and list(changed.instances) == ["depth-1000"]
    assert changed.instances["depth-1000"] > first.instances["depth-1000"]
    assert len(list(tmp_path.glob(".earlier/*/*.npy"))) == 2
    with pytest.raises(InputError, match="holds predictions for the benchmark"):
        evaluation.load_results(tmp_path)


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        (np.ones(3), {}, "fit and predict"),
        (Ridge(), {"settings": {"alpha": 1}}, "its own settings"),
        (Ridge, {"settings": {"tell": "activation"}}, "told_settings"),
        (Ridge(), {"scheduler": "somewhere"}, "module:Class"),
        (Ridge(), {}, "holds other files"),
    ],
)
def test_an_object_that_cannot_be_entered_changes_no_file(tmp_path, method, options, words):
    (tmp_path / "depth-1000.npy").write_text("precious")
    with pytest.raises(InputError, match=words):
        evaluation.benchmark(method, tmp_path, instances="depth-1", **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
