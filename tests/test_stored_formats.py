"""Files that release 0.1 wrote must open in every later release. Never regenerate tests/stored; add beside it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evaluation
from bayes_fl import Posterior, Problem, sample
from evaluation.store import Store
from evaluation.sweep import make_plan

PROBLEM = Problem(d=6, k=2, n=100, noise_var=0.1)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored" / "v1", tmp_path / "v1")


@pytest.mark.study("hard_directions")
def test_a_run_opens_whole_and_has_nothing_left_to_compute(stored):
    before = pd.read_csv(stored / "run/results.csv")
    report = evaluation.write_report(stored / "run")
    pd.testing.assert_frame_equal(pd.read_csv(stored / "run/results.csv")[before.columns], before)
    assert report.read_text().count("<img") == 4
    store = Store(stored / "run")
    assert not make_plan(store.manifest()["config"], store, None, None, None, None).missing


def test_a_posterior_opens_and_predicts(stored):
    (row,) = evaluation.load_results(stored / "run").query("method == 'mclmc'").itertuples()
    posterior, (teacher, X, _) = Posterior.load(stored / "run" / row.posterior_file), PROBLEM.draw()
    assert posterior.error == row.error and posterior.to_arviz().posterior["overlap"].shape[-1] == 2
    assert np.mean((posterior.predict(X) - teacher.predict(X)) ** 2) < 3 * row.error


def test_a_checkpoint_resumes(stored, monkeypatch):
    monkeypatch.setattr("bayes_fl.mcmc._run._Run.begin", None)
    assert sample(PROBLEM, sampler="mclmc", budget=800, checkpoint=stored / "checkpoint.npz").gradients >= 800


@pytest.mark.study("hard_directions")
def test_a_run_keeps_its_references_until_a_config_chooses_others(stored):
    config, before = Store(stored / "run").manifest()["config"], evaluation.load_results(stored / "run")
    for _ in range(2):
        after = evaluation.run(config, stored / "run")
        pd.testing.assert_frame_equal(after.drop(columns="k_spinodal"), before.drop(columns="k_spinodal"))  # it is new
    assert "keeps its rule" in (stored / "run/report.html").read_text()
    assert set(before["reference_kind"].dropna()) == {"theory"}
    assert "sampled" in set(evaluation.run(config | {"optimum": "auto"}, stored / "run")["reference_kind"])


def test_a_preset_that_has_grown_resumes_as_it_began(tmp_path, monkeypatch):
    store = Store(shutil.copytree(Path(__file__).parent / "stored/v1-guided/run", tmp_path / "run"))
    grown = """
    problem = { d = 20, k = 2, n = 400, noise_var = 0.1 }
    methods = [{ name = "mclmc", budget = 900 }, { name = "ridge" }]
    scale.larger.problem = { n = 800 }
    """
    monkeypatch.setattr("evaluation.config._config.presets", lambda: {"grown": grown})
    (tmp_path / "grown.toml").write_text(grown)
    with pytest.warns(UserWarning, match="keeps the methods that it had"):
        assert not make_plan("grown", store, None, None, None, None).missing
    for source, scale in (("grown", "larger"), (tmp_path / "grown.toml", None)):
        assert {cell.method for cell in make_plan(source, store, scale, None, None, None).missing} == {"mclmc", "ridge"}


def test_where_tap_applies_what_began_from_the_guided_start_stays_there(tmp_path, monkeypatch):
    stored = shutil.copytree(Path(__file__).parent / "stored" / "v1-guided", tmp_path / "v1")
    store, fresh = Store(stored / "run"), Store(tmp_path / "fresh")
    config, before = store.manifest()["config"], pd.read_csv(stored / "run/results.csv")
    evaluation.run(config, store.folder)
    pd.testing.assert_frame_equal(pd.read_csv(stored / "run/results.csv")[before.columns], before)
    for folder, start in ((store, "guided"), (fresh, "both")):
        missing = make_plan(config | {"seeds": 2}, folder, None, None, None, None).missing
        assert [cell.settings["start"] for cell in missing if cell.method == "mclmc"] == [start] * (
            1 + (start == "both")
        )

    old = Posterior.load(stored / "run" / before["posterior_file"][0])
    assert "Monte Carlo error alone" in old.interval_note
    monkeypatch.setattr("bayes_fl.mcmc._run._Run.begin", None)
    problem = Problem(d=20, k=2, n=400, noise_var=0.1)
    resumed = sample(problem, sampler="mclmc", rtol=0.05, checkpoint=stored / "checkpoint.npz")
    assert resumed.start == "guided" and resumed.converged
