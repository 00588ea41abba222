"""A row compares like with like, and says what it compares."""

import json
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest

import baselines
from bayes_fl import InputError, Problem, solve_tap, solve_theory
from bayes_fl.numerics import departure_from_normal
from evaluation import Estimator, load_results, run, score, write_report
from evaluation.config import expand
from evaluation.config._config import build_config
from evaluation.report.summary import summarise
from evaluation.store import Store, open_results
from evaluation.sweep import make_plan, require_own_folder

PROBLEM = Problem(d=10, k=2, n=400, noise_var=0.05, activation="sin")


class Curious:
    def __init__(self, noise_var=None, readouts=None, degree=1):
        self.noise_var, self.readouts = noise_var, readouts

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.fixture
def method(monkeypatch):
    monkeypatch.setattr(json, "Curious", Curious, raising=False)
    return Estimator("curious", "json:Curious")


@pytest.mark.parametrize(
    ("settings", "told", "untold"),
    [
        ({}, None, ["readouts", "noise_var"]),
        ({"noise_var": 3}, None, ["readouts"]),
        ({"tell": "noise_var"}, "noise_var", []),
        ({"tell": ["noise_var", "Readouts"]}, "readouts, noise_var", []),
        ({"tell": True, "noise_var": 3}, "readouts", []),
    ],
)
def test_a_users_estimator_is_told_what_it_asks_for_and_the_row_says_so(
    method, settings, told, untold
):
    built, row = method.build(settings, PROBLEM), method.compute(PROBLEM, settings, None, False)
    assert built.noise_var == settings.get("noise_var", 0.05 if "noise_var" in str(told) else None)
    assert (built.readouts is not None) == ("readouts" in str(told))
    assert row["told"] == told and re.findall(r"its default (\w+)", row["note"] or "") == untold


def test_a_class_can_ask_for_itself_and_nobody_is_told_the_rows(method, monkeypatch):
    for asked, message in (
        ("rows", "Unknown thing to tell"),
        ("activation", "no setting activation"),
    ):
        with pytest.raises(InputError, match=message):
            method.resolve({"tell": asked}, PROBLEM)
    (entry,) = expand(
        build_config(
            {
                "problem": {"d": 5, "k": 2, "n": 9, "noise_var": 1},
                "methods": [{"name": "json:Curious", "tell": ["noise_var", "readouts"]}],
            }
        )
    )
    assert entry.cell.settings == {"tell": ["noise_var", "readouts"]}
    monkeypatch.setattr(Curious, "told_settings", ("noise_var",), raising=False)
    assert method.build({}, PROBLEM).noise_var == 0.05


@pytest.mark.parametrize(("n", "noise_var"), [(30, 0.1), (200, 5.0), (3000, 1e4)])
def test_with_no_feature_learned_the_linear_cost_is_that_of_bayesian_ridge_regression(n, noise_var):
    """Marchenko and Pastur's law holds closely at d = 300."""
    problem = Problem(d=300, k=50, n=n, noise_var=noise_var, readout="constant", activation="erf")
    theory, X, power = solve_theory(problem), problem.draw().X.astype(float), 4 / (3 * np.pi)
    variances = 1 / (
        300 / power + np.linalg.eigvalsh(X.T @ X) / (noise_var + theory.nonlinear_error)
    )
    assert theory.k_c == 0 and theory.total_error - theory.nonlinear_error == pytest.approx(
        variances.sum(), rel=0.01
    )
    assert theory.linear_error < power


def test_the_linear_cost_at_large_n():
    tail, whole = (
        solve_theory(Problem(d=100, k=k, n=10**7, noise_var=0.01, readout="power:1"))
        for k in (10**5, 5)
    )
    assert 0.5 < tail.linear_error / ((0.01 + tail.nonlinear_error) * 1e-5) < 1
    assert whole.total_error == pytest.approx(
        5 * 100 * 0.01 / 1e7, rel=1e-3
    )  # each weight costs noise_var / n
    assert solve_theory(replace(PROBLEM, remove_linear=True)).linear_error == 0


LAWS = {
    "not centred": lambda X: X + 0.3,
    "correlated": lambda X: (X + 0.5 * np.roll(X, 1, axis=1)) / 1.25**0.5,
    "unit variance": lambda X: 0.8 * X,
    "not normal": np.sign,
}


@pytest.mark.parametrize("law", LAWS)
def test_a_score_is_for_the_inputs_that_the_user_means(law):
    teacher, X, _ = replace(PROBLEM, n=4000).draw()
    X, held_out = np.split(LAWS[law](X), 2)
    model = baselines.Ridge().fit(X, teacher.predict(X))
    with pytest.warns(UserWarning, match=f"N\\(0, I\\), but .*{law}"):
        score(model, teacher)
    with warnings.catch_warnings(action="error"):
        scores = score(model, teacher, X=held_out)
    assert scores["error"] == pytest.approx(
        np.mean((model.predict(held_out) - teacher.predict(held_out)) ** 2)
    )
    assert "error_missed" not in scores


@pytest.mark.parametrize("shape", [(5, 2), (20, 4), (40, 300), (150, 2), (1000, 3), (3000, 50)])
def test_normal_inputs_raise_no_alarm(shape):
    rng = np.random.default_rng(0)
    assert not any(departure_from_normal(rng.standard_normal(shape)) for _ in range(300))


def test_an_offset_leaves_the_kernel_alone():
    _, X, y = PROBLEM.draw()
    offset, X = 1e8 * np.arange(10), X.astype(float)
    plain, shifted = (
        baselines.KernelRidge().fit(X[:300] + s, y[:300]).predict(X[300:] + s) for s in (0, offset)
    )
    np.testing.assert_allclose(shifted, plain, atol=1e-4)


def test_a_summary_row_owns_up_to_mixed_seeds_and_optima(fill, tmp_path):
    table, _ = open_results(fill(tmp_path, lambda cell: {"error": 2.0}, problem={"n": 100}))
    table = table.assign(ratio=[2.0, 4.0, np.nan], reference_kind=["tap", "sampled", None])
    (row,) = summarise(table, ["label"], ["ratio"]).itertuples()
    assert row.remarks == "optimum and ratio over only 2 of 3 seeds"
    assert row.optimum == "tap (1 seed), sampled (1 seed)" and row.ratio == 3


def test_a_folder_has_the_figures_of_one_config(fill, tmp_path):
    write_report(fill(tmp_path, seeds=1, figures=["error-split"]))
    store = Store(tmp_path)
    first = make_plan(store.manifest()["config"], store, None, 1, None, None)
    require_own_folder(first, store)
    assert (tmp_path / "figures/error-split.png").exists()
    (tmp_path / "figures/mine.png").touch()
    write_report(fill(tmp_path, seeds=1, figures=["error", "widths"]))
    left = {path.name for path in (tmp_path / "figures").iterdir()}
    assert left == {"error.pdf", "error.png", "error.csv", "mine.png"}
    with pytest.raises(InputError, match="Another config"):
        require_own_folder(first, store)


def test_each_choice_of_optimum(fill, tmp_path):
    """Seed 0 has a converged posterior, seed 1 an unconverged one, and seed 2 none."""
    problem = {"d": 24, "k": 2, "n": 1200, "noise_var": 0.05}
    methods = [
        {"name": "ridge"},
        {"name": "mclmc", "rtol": 0.05, "seeds": [0]},
        {"name": "mclmc", "budget": 20, "seeds": [1]},
    ]
    tables = {}
    # The second round of `auto` adds TAP where the first has not converged.
    for rule in ("auto", "auto", "tap", "theory", "sampled"):
        tables[rule] = load_results(fill(tmp_path, optimum=rule, problem=problem, methods=methods))
    ridge = {rule: table.query("method == 'ridge'") for rule, table in tables.items()}
    assert {rule: rows["reference_kind"].fillna("").tolist() for rule, rows in ridge.items()} == {
        "auto": ["sampled", "tap", "tap"],
        "tap": ["tap"] * 3,
        "theory": ["theory"] * 3,
        "sampled": ["sampled", "", "sampled"],
    }
    assert (
        all(len(table) == 5 for table in tables.values())
        and len(list(tmp_path.glob("cells/*"))) == 5
    )
    expected = [solve_tap(Problem(**problem, seed=seed)).error for seed in range(3)]
    np.testing.assert_allclose(ridge["tap"]["reference_error"], expected, rtol=1e-3)
    np.testing.assert_allclose(
        ridge["theory"]["reference_error"], solve_theory(Problem(**problem)).total_error
    )
    for rows in (ridge["auto"], ridge["theory"]):
        np.testing.assert_allclose(
            rows.filter(like="excess_").sum(axis=1), rows["error"] - rows["reference_error"]
        )


@pytest.mark.parametrize(
    ("optimum", "activation", "message"),
    [
        ("tap", "relu", "c_2 = 0"),
        ("theory", "linear", "has none"),
        ("best", "relu", "Unknown optimum"),
    ],
)
def test_an_optimum_that_does_not_exist_is_refused_before_any_work(
    optimum, activation, message, tmp_path
):
    problem = {"d": 30, "k": 2, "n": 50, "noise_var": 0.1, "activation": activation}
    with pytest.raises(InputError, match=message):
        run(
            {"optimum": optimum, "problem": problem, "methods": [{"name": "ridge"}]},
            tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()
