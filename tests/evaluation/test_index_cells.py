"""Index problems, analyses, and methods with a problem of their own, in the harness."""

import json

import numpy as np
import pytest

from baselines import GradientDescent
from bayes_fl import IndexProblem, InputError, Problem
from evaluation import run
from evaluation._building import build_estimator
from evaluation._cells import expand
from evaluation._config import build_config
from evaluation._directions import score_directions
from evaluation._figures import FIGURES, _giant_step, _grokking
from evaluation._figures._results import Results
from evaluation._store import Store
from evaluation._table import build_rows, to_frame

INDEX, NETWORK = {"d": 10, "n": 50, "link": "product"}, {"d": 10, "k": 2, "n": 50, "noise_var": 0.1}


def cells(problem, *methods):
    return [entry.cell for entry in expand(build_config({"problem": problem, "methods": list(methods)}))]


def test_a_method_may_have_its_own_problem_and_seeds():
    found = cells(INDEX, {"name": "spectral"}, {"name": "ridge", "Seeds": [4, 7], "Problem": {"N_over_d": [2, 3]}})
    expected = [("spectral", 50, 0), ("ridge", 20, 4), ("ridge", 20, 7), ("ridge", 30, 4), ("ridge", 30, 7)]
    assert [(cell.method, cell.problem["n"], cell.problem["seed"]) for cell in found] == expected


@pytest.mark.parametrize(
    ("problem", "method", "message"),
    [
        (INDEX | {"readout": "power:1"}, {"name": "ridge"}, "takes no readout"),
        (INDEX | {"k": 3}, {"name": "ridge"}, "has k = 2"),
        (INDEX, {"name": "hmc"}, "Sampling needs label noise"),
        (INDEX, {"name": "gamp"}, "one index"),
        (INDEX, {"name": "width"}, "needs a network teacher"),
        (INDEX, {"name": "harmonic-ridge"}, "gegenbauer:h2:h4"),
        (INDEX, {"name": "bayesian-student"}, "bayesian-student-blind"),
        (NETWORK, {"name": "gamp"}, "needs a problem with a link"),
        (NETWORK, {"name": "dmft"}, "needs a problem with a link"),
        (NETWORK, {"name": "width", "dwell": 0}, "at least 2"),
        (NETWORK, {"name": "ridge", "problem": {"nn": 3}}, "Did you mean 'n'"),
        (NETWORK, {"name": "ridge", "problem": 3}, "must be a table"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(problem, method, message):
    with pytest.raises(InputError, match=message):
        cells(problem, method)


def test_only_one_mode_of_the_student_is_told_the_readouts():
    problem = Problem(**NETWORK)
    told, blind = (build_estimator(f"bayesian-student{mode}", {}, problem) for mode in ("", "-blind"))
    np.testing.assert_array_equal(told.readouts, problem.readouts)
    assert (told.noise_var, blind.readouts, blind.noise_var) == (0.1, None, None)


def test_the_test_loss_equals_that_on_whole_inputs():
    teacher, X, y = IndexProblem(d=12, n=60_000, link="easy-hard", noise_var=0.2).draw()
    model = GradientDescent(2, steps=30, loss="square", learning_rate=0.2).fit(X[:500], y[:500])
    losses = (model.predict(X[500:]) - y[500:]) ** 2 / 2
    reduced = score_directions(model, teacher, 0.2, seed=0)["curve"]["test_loss"][-1]
    assert abs(reduced - losses.mean()) < 4 * losses.std() * np.sqrt(1 / 20_000 + 1 / losses.size)


def test_fit_takes_a_link(command):
    row = json.loads(
        command("fit", "gamp", "--link", "phase-retrieval", "--d", 100, "--n-over-d", 2.5, "--json").stdout
    )
    assert row["squared_overlap"] > 0.9999 and row["ratio"] is None and row["features_found"] == 1


def test_a_link_and_a_network_replace_each_other():
    assert cells(NETWORK, {"name": "ridge", "problem": {"link": "he3"}})[0].problem["k"] == 1
    assert "link" not in cells(INDEX, {"name": "ridge", "problem": {"k": 3, "noise_var": 1}})[0].problem


def test_figures_neither_pool_settings_nor_show_a_theory_for_other_ones(tmp_path):
    methods = [
        {"name": "giant-step", "width": [5, 30], "exponent": [0.1, 0.3]},
        {"name": "giant-step-theory", "width": 30},
        {"name": "gradient-descent", "steps": 9, "eigenpairs": 1, "learning_rate": 0.1, "problem": {"link": "he2"}},
        {"name": "dmft", "steps": 8, "paths": 200, "problem": {"link": "he2"}},
    ]
    config = {"figures": list(FIGURES), "problem": {"d": 10, "n": 200, "link": "tanh"}, "methods": methods}
    table = run(config, tmp_path, jobs=1)
    manifest = Store(tmp_path).manifest()
    results = Results(to_frame(build_rows(manifest, Store(tmp_path).record)), manifest["theory"])
    ax = _giant_step.draw(results).figure.axes[0]
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), table.query("width == 5")["error"])
    labels = [line.get_label() for ax in (ax, *_grokking.draw(results).figure.axes) for line in ax.lines]
    assert not [label for label in labels if "limit" in label or "DMFT" in label]
    assert "anything for the figure(s) overlaps" in (tmp_path / "report.html").read_text()


def test_a_report_of_analyses_alone(tmp_path):
    problem = {"d": 10, "n": 1, "link": "gegenbauer:0.6:0.45"}
    run({"figures": list(FIGURES), "problem": problem, "methods": [{"name": "population", "time": 1}]}, tmp_path)
    assert (tmp_path / "report.html").read_text().count("<img") == 1
