"""The default optimum is the instance's own, in sweeps and in `fit`. The theory comes last."""

import numpy as np
import pandas as pd
import pytest

import evaluation
from bayes_fl import Problem, solve_theory
from evaluation.registry import Cost
from evaluation.report.summary import means_over_seeds
from evaluation.store import Outcome, Store
from evaluation.sweep import execute, fit_one, list_cells, make_plan

SIZES = {"d": 24, "k": 2, "n": 1200, "noise_var": 0.05}
RIDGE = {"name": "ridge"}
ONE_PASS = {"name": "adam", "online": True}


def config(*methods, seeds=1, **problem):
    return {"seeds": seeds, "figures": [], "problem": SIZES | problem, "methods": list(methods)}


@pytest.mark.parametrize(
    ("given", "added"),
    [
        (config(RIDGE), ["tap"]),
        (config(RIDGE, activation="relu"), ["mclmc"]),
        (config(RIDGE, d=10), ["mclmc"]),
        (config(RIDGE, likelihood="sign"), ["mclmc"]),
        (config(RIDGE, inputs="power:1"), ["mclmc"]),
        (config(RIDGE, inner=[4]), ["mclmc"]),
        (config(RIDGE, {"name": "hmc"}, activation="relu"), []),
        (config(ONE_PASS), ["tap"]),
        (config(ONE_PASS, activation="relu"), ["mclmc"]),
        (config(ONE_PASS, n=10**8), []),
        (config(RIDGE, activation="relu", d=200, k=100, n=10**6), []),
    ],
)
def test_what_a_sweep_adds_for_the_optimum(given, added):
    plan = make_plan(given)
    assert [cell.method for cell in plan.cells if cell.for_optimum] == added


def test_chains_that_tap_cannot_weigh_are_expected_to_run_longer():
    def seconds(activation, **settings):
        given = config({"name": "mclmc"} | settings, d=100, k=50, n=20_000, activation=activation)
        return list_cells(make_plan(given, jobs=1))["cells"][0]["seconds"]

    start = seconds("tanh2", budget=1)
    assert seconds("relu") - start == pytest.approx(4 * (seconds("tanh2") - start), rel=1e-3)
    assert seconds("relu", budget=1000) == seconds("tanh2", budget=1000)
    assert seconds("relu", start="teacher") == seconds("tanh2", start="teacher")


def test_a_plan_that_is_given_its_jobs_asks_no_device(monkeypatch):
    monkeypatch.setattr("bayes_fl.numerics.accelerator_memory", lambda: pytest.fail("JAX started."))
    assert make_plan(config(RIDGE, seeds=4), jobs=3).jobs == 3


@pytest.fixture
def computed(monkeypatch, without_curves):
    """The cells that were computed. In their made-up results, TAP fails on odd seeds."""
    cells = []

    def compute(cell, *_, **__):
        cells.append((cell.method, cell.problem["seed"]))
        result = {"error": {"ridge": 4.0, "tap": 1.0, "mclmc": 2.0}[cell.method], "error_se": 0.0}
        if cell.method != "ridge":
            converged = cell.method == "mclmc" or cell.problem["seed"] % 2 == 0
            result |= {
                "converged": converged,
                "reasons": [] if converged else ["rough"],
                "error_interval": [0.5, 3],
            }
        stored = {"method": cell.method, "revision": cell.revision, "sources": cell.sources}
        return Outcome({"cell": stored, "status": "ok", "result": result})

    monkeypatch.setattr("evaluation.sweep._sweep.compute", compute)
    monkeypatch.setattr(
        "evaluation.sweep._sweep.execute_locally",
        lambda missing, *_: ((cell, compute(cell)) for cell in missing),
    )
    return cells


def test_a_sampler_stands_in_where_tap_fails_and_only_there(computed, tmp_path):
    for _ in range(2):
        table = evaluation.run(config(RIDGE, seeds=2), tmp_path)
        assert table["reference_kind"].tolist() == ["tap", "sampled"]
        assert table["ratio"].tolist() == [4, 2]
    assert sorted(computed) == [("mclmc", 1), ("ridge", 0), ("ridge", 1), ("tap", 0), ("tap", 1)]
    assert "Not converged" not in (tmp_path / "report.html").read_text()


def test_a_stand_in_that_the_folder_already_holds_is_used(computed, tmp_path):
    evaluation.run(config(RIDGE, seeds=[1]) | {"optimum": "sampled"}, tmp_path)
    assert evaluation.run(config(RIDGE, seeds=[1]), tmp_path)["reference_kind"].tolist() == [
        "sampled"
    ]
    assert computed.count(("mclmc", 1)) == 1


def test_a_ratio_that_is_out_of_reach_says_how_to_get_it(computed, tmp_path, monkeypatch):
    monkeypatch.setattr("evaluation.config._optimum._LIMIT", Cost(0, 0))
    (row,) = evaluation.run(
        config(RIDGE, activation="relu", inputs="power:1"), tmp_path
    ).itertuples()
    assert pd.isna(row.ratio) and 'optimum = "sampled"' in row.note


def test_fit_has_the_same_rule(computed):
    rows = [fit_one(Problem(**SIZES, seed=seed), "ridge", {}, "auto", True) for seed in (0, 1)]
    assert [row["reference_kind"] for row in rows] == ["tap", "sampled"]


def test_shards_in_one_folder_compute_each_stand_in_once(computed, tmp_path):
    store = Store(tmp_path)
    for part in (1, 2, 3):
        execute(
            make_plan(config(RIDGE, seeds=4), store, jobs=1, shard=f"{part}/3"), store, None, False
        )
    assert len(computed) == len(set(computed)) == 10
    assert evaluation.load_results(tmp_path)["reference_kind"].tolist() == ["tap", "sampled"] * 2


def test_a_ratio_to_the_theory_carries_its_error_however_many_seeds_agree(computed, tmp_path):
    table = evaluation.run(
        config(RIDGE, seeds=16, activation="relu") | {"optimum": "theory"}, tmp_path
    )
    sd = solve_theory(Problem(**SIZES, activation="relu")).relative_sd
    np.testing.assert_allclose(
        np.log(table["ratio_interval_high"] / table["ratio"]), 1.645 * sd, rtol=1e-3
    )
    mean, se = means_over_seeds(table, ["n"], ["ratio"])[["ratio", "ratio_uncertainty"]].iloc[0]
    assert sd > 0.1 and se / mean == pytest.approx(sd, rel=0.1)
