"""Files that release 0.1 wrote must open in every later release.

Never regenerate tests/stored; add beside it.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evaluation
from bayes_fl import Posterior, Problem, sample, solve_theory

PROBLEM = Problem(d=6, k=2, n=100, noise_var=0.1)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / "stored" / "v1", tmp_path / "v1")


@pytest.mark.study("hard_directions")
def test_a_run_has_its_figures_and_the_theorys_whole_error(stored):
    assert evaluation.write_report(stored / "run").read_text().count("<img") == 4
    row = evaluation.load_results(stored / "run").query("method == 'width' and n == 20").iloc[0]
    assert row["reference_error"] == pytest.approx(solve_theory(replace(PROBLEM, n=20)).error)


def test_a_posterior_opens_and_predicts(stored):
    (row,) = evaluation.load_results(stored / "run").query("method == 'mclmc'").itertuples()
    posterior, (teacher, X, _) = Posterior.load(stored / "run" / row.posterior_file), PROBLEM.draw()
    assert posterior.error == row.error and posterior.to_arviz().posterior["overlap"].shape[-1] == 2
    assert np.mean((posterior.predict(X) - teacher.predict(X)) ** 2) < 3 * row.error


def test_a_checkpoint_resumes(stored, monkeypatch):
    monkeypatch.setattr("bayes_fl.mcmc._run._Run.begin", None)
    assert (
        sample(PROBLEM, sampler="mclmc", budget=800, checkpoint=stored / "checkpoint.npz").gradients
        >= 800
    )


def test_a_checkpoint_from_the_guided_start_stays_there(tmp_path, monkeypatch):
    stored = shutil.copytree(Path(__file__).parents[2] / "stored" / "v1-guided", tmp_path / "v1")
    before = pd.read_csv(stored / "run/results.csv")
    old = Posterior.load(stored / "run" / before["posterior_file"][0])
    assert "Monte Carlo error alone" in old.interval_note
    monkeypatch.setattr("bayes_fl.mcmc._run._Run.begin", None)
    problem = Problem(d=20, k=2, n=400, noise_var=0.1)
    resumed = sample(problem, sampler="mclmc", rtol=0.05, checkpoint=stored / "checkpoint.npz")
    assert resumed.start == "guided" and resumed.converged
