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
        pd.testing.assert_frame_equal(evaluation.run(config, stored / "run"), before)
    assert "keeps its rule" in (stored / "run/report.html").read_text()
    assert set(before["reference_kind"].dropna()) == {"theory"}
    assert "sampled" in set(evaluation.run(config | {"optimum": "auto"}, stored / "run")["reference_kind"])
