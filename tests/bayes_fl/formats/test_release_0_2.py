"""The kinds of file that release 0.2 added must open in every later release.

Never regenerate tests/stored.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evaluation
from bayes_fl import Inference, Model, Posterior, Problem, infer, sample
from bayes_fl.inference import read_data

PROBLEM = Problem(d=20, k=2, n=400, noise_var=0.1)
EXPORTED = Problem(d=3, k=2, n=40, noise_var=0.01, remove_linear=True)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / "stored" / "v0.2", tmp_path / "v0.2")


def test_a_merged_run_names_its_sources(stored):
    assert "Merged from a, b" in evaluation.write_report(stored / "merged").read_text()


def test_a_posterior_from_the_start_tap_keeps_its_interval_and_predicts(stored):
    (row,) = pd.read_csv(stored / "merged/results.csv").query("method == 'mclmc'").itertuples()
    posterior, (teacher, X, _) = (
        Posterior.load(stored / "merged" / row.posterior_file),
        PROBLEM.draw(),
    )
    assert posterior.start == "tap" and "unweighed_error" in posterior.to_arviz().across_chains
    assert posterior.error_interval == pytest.approx(
        (row.error_interval_low, row.error_interval_high)
    )
    assert np.mean((posterior.predict(X) - teacher.predict(X)) ** 2) < 3 * row.error


def test_an_exported_instance_is_still_the_problems(stored):
    arrays, (teacher, X, y) = np.load(stored / "instance.npz"), EXPORTED.draw()
    assert (
        json.loads(arrays["problem"].item()) == EXPORTED.settings()
        and arrays["format_version"] == 1
    )
    for read, drawn in zip(
        read_data(stored / "instance.npz", None, (), ".", 0), (X, y), strict=True
    ):
        np.testing.assert_allclose(read, drawn, atol=1e-6)
    z = X @ arrays["rows"].T  # the formula of docs/reference/formats.md
    np.testing.assert_allclose(
        (np.tanh(2 * z) - arrays["slope"] * z) @ arrays["readouts"], teacher.predict(X), atol=1e-6
    )


def test_a_result_of_infer_opens_and_predicts(stored):
    result, (teacher, X, _) = Inference.load(stored / "inference.nc"), EXPORTED.draw()
    assert np.mean((result.predict(X) - teacher.predict(X)) ** 2) < EXPORTED.noise_var
    assert result.noise_var == pytest.approx(float(result.to_arviz().posterior["noise_var"].mean()))


def test_a_checkpoint_from_the_start_tap_resumes_without_tap(stored, monkeypatch):
    monkeypatch.setattr("bayes_fl.mcmc._run._Run.begin", None)
    monkeypatch.setattr("bayes_fl.posterior._starts.infer_states", None)
    resumed = sample(PROBLEM, sampler="mclmc", rtol=0.05, checkpoint=stored / "tap-checkpoint.npz")
    first = Posterior.load(next(stored.glob("merged/posteriors/*")))
    assert resumed.start == "tap" and abs(resumed.error - first.error) < 4 * np.hypot(
        resumed.error_se, first.error_se
    )


@pytest.mark.slow
def test_a_checkpoint_of_infer_resumes_without_a_warm_up(stored, monkeypatch):
    monkeypatch.delattr("bayes_fl.inference._run.warm_up")
    arrays, options = (
        np.load(stored / "instance.npz"),
        {"budget": 4000, "min_ess": 40, "max_draws": 100},
    )
    model, checkpoint = Model(width=2, remove_linear=True), stored / "infer-checkpoint.npz"
    assert (
        infer(
            model, arrays["X"], arrays["y"], start="random", checkpoint=checkpoint, **options
        ).gradients
        >= 4000
    )
