"""The method setting `online`, and the figures of learning in time."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import SGDRegressor

import evaluation
from baselines import SGD, Adam
from bayes_fl import InputError, Problem, exact_error, solve_theory
from evaluation.methods import _online, lookup
from evaluation.report.drawing._curves import power_law
from evaluation.report.drawing._read_back import numbers
from evaluation.report.figures._phase_diagram import crossing
from evaluation.report.figures._training import least_errors
from evaluation.sweep import fit_one

PROBLEM = Problem(d=10, k=3, n=30_000, noise_var=0.01)
ONLINE = {"online": True, "width": 6}


@pytest.fixture(scope="module")
def row():
    return fit_one(PROBLEM, "adam", ONLINE, "auto", False)


def test_a_point_of_the_curve_is_the_result_of_a_pass_that_ends_there(row):
    curve = row["curve"]
    shorter = fit_one(replace(PROBLEM, n=curve["n"][-5]), "adam", ONLINE, "auto", False)
    assert shorter["error"] == curve["error"][-5] > curve["error"][-1] == row["error"]
    assert curve["optimum"][-5] == pytest.approx(
        solve_theory(replace(PROBLEM, n=curve["n"][-5])).total_error
    )
    assert np.all(np.greater(curve["error"], curve["optimum"]))
    assert curve["steps"] == [-(-n // 256) for n in curve["n"]]


def test_a_pass_never_draws_the_data_set(monkeypatch, row):
    monkeypatch.setattr(Problem, "draw", lambda _: pytest.fail("The data set was drawn."))
    assert fit_one(PROBLEM, "adam", ONLINE, "auto", False)["error"] == row["error"]


def test_a_users_estimator_gets_what_a_plain_loop_gives_it():
    found = fit_one(
        PROBLEM,
        "sklearn.linear_model:SGDRegressor",
        {"online": True, "random_state": 1},
        "auto",
        False,
    )
    plain = SGDRegressor(random_state=1)
    for X, y in PROBLEM.stream(256):
        plain.partial_fit(X, y)
    assert found["error"] == evaluation.score(plain, PROBLEM.teacher())["error"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("adam", ONLINE | {"schedule": "cosine"}),
        ("sklearn.linear_model:SGDRegressor", {"online": True}),
    ],
)
def test_an_interrupted_pass_resumes_to_the_same_curve(name, settings, monkeypatch, tmp_path):
    method, point, reached, limit = lookup(name), _online._point, [], 10_000
    whole = method.compute(PROBLEM, settings, None, False)

    def interrupted(estimator, teacher, problem, n, calls):
        if n > limit:
            raise KeyboardInterrupt
        reached.append(n)
        return point(estimator, teacher, problem, n, calls)

    monkeypatch.setattr(_online, "_SAVE_EVERY", 0)
    monkeypatch.setattr(_online, "_point", interrupted)
    with pytest.raises(KeyboardInterrupt):
        method.compute(PROBLEM, settings, tmp_path / "pass", False)
    limit = PROBLEM.n
    assert method.compute(PROBLEM, settings, tmp_path / "pass", False)["curve"] == whole["curve"]
    assert reached == whole["curve"]["n"]  # so no point was computed twice


def test_a_file_that_is_no_checkpoint_of_this_pass_is_not_written_over(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    flags = "--d 5 --k 2 --n 1000 --noise-var 0.1 --set online=true --checkpoint"
    output = cli("fit", "adam", *flags.split(), tmp_path / "notes", status=2)
    assert "not a checkpoint" in output.err
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("tensor", {}, "needs the methods partial_fit"),
        ("adam", {"tune": True}, "cannot go with online"),
        ("adam", {"epochs": 3}, "epochs has no effect"),
        ("adam", {"batch_size": 0.1}, "batch_size as a number"),
        ("adam", {"online": "yes"}, "online"),
    ],
)
def test_bad_input(name, settings, message):
    with pytest.raises(InputError, match=message):
        lookup(name).resolve({"online": True} | settings, PROBLEM)


def test_partial_fit_is_sgd_as_written_by_hand():
    """Only the start is taken from the estimator: a step at a rate of next to 0 shows it."""
    (X, y), rate = next(PROBLEM.stream(2048)), 0.05
    plain = {
        "momentum": 0,
        "weight_decay": 0,
        "normalize_rows": "never",
        "standardize": False,
        "readout_init": "equal",
    }
    start = (
        SGD(4, activation="tanh", learning_rate=1e-30, **plain)
        .partial_fit(X[:256], y[:256])
        .network_
    )
    rows, readouts = start.rows, start.readouts
    for inputs, labels in zip(X.reshape(8, 256, -1), y.reshape(8, 256), strict=True):
        hidden = np.tanh(inputs @ rows.T)
        pulls = 2 * rate * (labels - hidden @ readouts) / 256
        rows, readouts = (
            rows + (pulls[:, None] * readouts * (1 - hidden**2)).T @ inputs,
            readouts + pulls @ hidden,
        )
    fitted = SGD(4, activation="tanh", learning_rate=rate, **plain)
    fitted.partial_fit(X[:512], y[:512]).partial_fit(X[512:], y[512:])
    np.testing.assert_allclose(fitted.network_.rows, rows, atol=1e-5)
    np.testing.assert_allclose(fitted.network_.readouts, readouts, atol=1e-5)
    assert np.abs(rows - start.rows).max() > 0.01 and (fitted.samples_seen_, fitted.steps_) == (
        2048,
        8,
    )


def test_adam_keeps_its_moments_and_its_schedule_from_call_to_call():
    X, y = next(PROBLEM.stream(4096))
    whole, parts = (Adam(6, schedule="cosine", standardize=False) for _ in range(2))
    whole.partial_fit(X, y, total_samples=4096)
    for part in np.split(np.arange(4096), 4):
        parts.partial_fit(X[part], y[part], total_samples=4096)
    assert exact_error(parts.network_, whole.network_) < 1e-9
    with pytest.raises(InputError, match="needs total_samples"):
        parts.partial_fit(X, y)


def test_a_feature_emerges_when_it_last_rises_above_the_cosine_of_a_found_one():
    overlaps = np.transpose([[0.1, 0.8, 0.6, 0.8], [0.9] * 4, [0.1, 0.8, 0.8, 0.2]])
    np.testing.assert_allclose(_online.emergence([1, 10, 100, 10_000], overlaps), [1000, 1, np.nan])


def test_the_intervals_of_an_exponent_cover_it_and_its_range_leaves_out_the_plateaus():
    rng, x = np.random.default_rng(0), np.geomspace(1, 1e6, 25)
    laws = []
    for _ in range(200):
        errors = np.clip(x, 1e2, 1e5)[:, None] ** -0.7 * np.exp(0.02 * rng.standard_normal((25, 4)))
        laws.append(power_law(pd.DataFrame(errors, x)))
    laws = pd.DataFrame(laws)
    assert laws["from"].between(50, 101).all() and laws["to"].between(0.99e5, 2e5).all()
    assert ((laws["95% low"] < -0.7) & (laws["95% high"] > -0.7)).mean() > 0.95 - 3 * np.sqrt(
        0.95 * 0.05 / 200
    )
    assert power_law(pd.DataFrame(np.ones((25, 2)), x)) is None


def test_the_frontier_of_students_that_each_stop_at_their_width():
    """Width m has the error 1/n until n = m, for the work m n. So the frontier is work^(-1/2)."""
    n = np.geomspace(1, 1e4, 81)
    curves = [
        {"flops": width * n, "error": 1 / np.minimum(n, width)}
        for width in np.geomspace(1, 1e4, 41)
    ]
    least = least_errors(pd.DataFrame({"curve": curves, "seed": 0}))[0]
    np.testing.assert_allclose(least, least.index**-0.5, rtol=1e4 ** (1 / 40) - 1)


def test_where_a_count_crosses_a_level():
    counts = pd.Series([0, 2, 1, 3], [1, 10, 100, 10_000])
    assert crossing(counts, 2) == (pytest.approx(1000), "")
    assert crossing(counts, 4) == (10_000, ">") and crossing(counts + 1, 0.5) == (1, "<")


@pytest.mark.usefixtures("in_this_process")
def test_the_figures_show_the_runs_own_numbers(tmp_path):
    figures = ["one-pass", "frontier", "emergence", "phase-diagram"]
    problem = {"d": 10, "k": 3, "n": 30_000, "noise_var": 0.01, "readout": ["power:0.5", "power:1"]}
    methods = [
        {"name": "adam", "online": True, "width": [1, 6]},
        {"name": "tensor", "problem": {"n": [300, 3000]}},
    ]
    config = {
        "problem": problem,
        "methods": methods,
        "seeds": 2,
        "figures": figures,
        "optimum": "theory",
    }
    table = evaluation.run(config, tmp_path, jobs=1)
    assert (tmp_path / "report.html").read_text().count("<img") == 4

    def drawn(name, panels, series):
        figure = Figure()
        evaluation.plot(tmp_path, name, figure.subplots(1, panels))
        return numbers(figure).query("series == @series and y.notna()")

    thresholds = drawn("phase-diagram", 2, "threshold").query("panel == 2")
    for exponent, n in zip(thresholds["y"], thresholds["x"], strict=True):
        before, after = (
            replace(PROBLEM, readout=f"power:{exponent}", n=round(n) + step) for step in (-1, 1)
        )
        assert solve_theory(before).k_c < 2 <= solve_theory(after).k_c
    wide = table.query("width == 6 and readout == 'power:1'")
    assert json.loads(wide["settings"].iloc[0])["online"]
    last = drawn("one-pass", 4, wide["label"].iloc[0]).query("panel == 3")["y"].iloc[-1]
    assert last == pytest.approx(wide["error"].mean())


@pytest.mark.parametrize("online", [True, False])
@pytest.mark.parametrize(
    ("inner", "floats"), [([10**5, 10**5], 3 * 10**10), ([10**5], 2 * 1024 * 10**5)]
)
def test_the_memory_counts_the_inner_layers(online, inner, floats):
    """Adam holds two moments of each weight, and a prediction 1,024 values of each unit."""
    settings = {"online": online, "inner": inner, "width": 1}
    cost = lookup("adam").cost({"d": 2, "k": 1, "n": 1000}, settings)
    assert cost.memory > 4 * floats
