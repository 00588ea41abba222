import json

import numpy as np
import pytest

from baselines import GradientDescent
from bayes_fl import IndexProblem, InputError
from evaluation.config import expand
from evaluation.config._config import build_config
from evaluation.studies.hard_directions._scores import score_descent

INDEX, NETWORK = {"d": 10, "n": 50, "link": "product"}, {"d": 10, "k": 2, "n": 50, "noise_var": 0.1}


@pytest.mark.parametrize(
    ("problem", "method", "message"),
    [
        (INDEX, "gamp", "one index"),
        (NETWORK, "gamp", "needs a problem with a link"),
        (NETWORK, "dmft", "needs a problem with a link"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(problem, method, message):
    with pytest.raises(InputError, match=message):
        expand(build_config({"problem": problem, "methods": [{"name": method}]}))


def test_the_test_loss_equals_that_on_whole_inputs():
    teacher, X, y = (
        problem := IndexProblem(d=12, n=60_000, link="easy-hard", noise_var=0.2)
    ).draw()
    model = GradientDescent(2, steps=30, loss="square", learning_rate=0.2).fit(X[:500], y[:500])
    losses = (model.predict(X[500:]) - y[500:]) ** 2 / 2
    reduced = score_descent(model, teacher, problem)["curve"]["test_loss"][-1]
    assert abs(reduced - losses.mean()) < 4 * losses.std() * np.sqrt(1 / 20_000 + 1 / losses.size)


def test_fit_takes_a_link(command):
    row = json.loads(
        command(
            "fit", "gamp", "--link", "phase-retrieval", "--d", 100, "--n-over-d", 2.5, "--json"
        ).stdout
    )
    assert row["squared_overlap"] > 0.9999 and row["ratio"] is None and row["features_found"] == 1


def test_a_figure_shows_no_theory_for_other_settings(fill, figures_of, tmp_path):
    methods = [
        {"name": "gradient-descent", "steps": 9, "eigenpairs": 1, "learning_rate": 0.1},
        {"name": "dmft", "steps": 8, "paths": 200},
    ]
    problem = {"d": 10, "n": 200, "link": "he2"}
    fill(tmp_path, seeds=1, optimum="auto", problem=problem, methods=methods)
    figure = figures_of(tmp_path)["grokking"].figure
    labels = [line.get_label() for ax in figure.axes for line in ax.lines]
    assert "training loss" in labels and not [label for label in labels if "DMFT" in label]
