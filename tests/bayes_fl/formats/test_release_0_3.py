"""The files of release 0.3 must open in every later release. Never regenerate tests/stored."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bayes_fl import Inference, Model, Posterior, Problem, infer, sample
from evaluation.sweep import fit_one

WITH_TAP = Problem(d=20, k=2, n=400, noise_var=0.1)
SMALL = Problem(d=6, k=2, n=100, noise_var=0.1)
CLASSES = replace(SMALL, likelihood="logistic")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / "stored" / "v0.3", tmp_path / "v0.3")


def test_a_posterior_of_two_classes_opens_and_predicts(stored):
    posterior = Posterior.load(stored / "classes-posterior.nc")
    teacher, X, _ = CLASSES.draw()
    assert posterior.error_bounds[0] < posterior.error and 0 < posterior.log_loss < np.log(2)
    assert np.mean((posterior.predict(X) - teacher.predict(X)) ** 2) < 3 * posterior.error


@pytest.mark.parametrize(
    ("name", "problem", "other_side"),
    [
        ("two-sides", WITH_TAP, "tap"),
        ("blind", CLASSES, "blind"),
        ("small-noise", replace(SMALL, noise_var=1e-6), "blind"),
    ],
)
def test_a_checkpoint_resumes_with_its_own_sides_and_precision(
    stored, monkeypatch, name, problem, other_side
):
    monkeypatch.setattr("bayes_fl.mcmc._run._Run.begin", None)
    monkeypatch.setattr("bayes_fl.posterior._starts.infer_states", None)
    resumed = sample(
        problem, sampler="mclmc", budget=4000, checkpoint=stored / f"{name}-checkpoint.npz"
    )
    assert list(resumed.diagnostics["sides"]) == ["teacher", other_side]
    assert resumed.settings["options"]["dtype"] == "float32" and resumed.gradients > 2000


def test_a_result_of_infer_keeps_its_named_classes(stored):
    result, arrays = Inference.load(stored / "inference.nc"), np.load(stored / "instance.npz")
    assert list(result.classes_) == ["no", "yes"]
    assert np.mean((result.predict_proba(arrays["X"])[:, 1] > 0.5) == (arrays["y"] > 0)) > 0.8


@pytest.mark.slow
def test_a_checkpoint_of_infer_resumes_without_a_warm_up(stored, monkeypatch):
    monkeypatch.delattr("bayes_fl.inference._run.warm_up")
    arrays = np.load(stored / "instance.npz")
    labels = np.where(arrays["y"] > 0, "yes", "no")
    options = {"start": "random", "chains": 2, "budget": 3000, "max_draws": 200}
    model = Model(width=1, likelihood="logistic")
    assert (
        infer(
            model, arrays["X"], labels, checkpoint=stored / "infer-checkpoint.npz", **options
        ).gradients
        > 2000
    )


def test_a_pass_resumes_and_ends_where_that_release_did(stored, monkeypatch):
    monkeypatch.setattr("evaluation.methods._online._SAVE_EVERY", np.inf)
    problem, path = replace(WITH_TAP, n=4096), stored / "pass-checkpoint.npz"
    row = fit_one(problem, "adam", {"online": True}, "theory", False, path)
    assert row["error"] == pytest.approx(0.128432, rel=1e-3)


def test_a_pass_whose_settings_were_marked_with_a_revision_resumes(stored, monkeypatch):
    monkeypatch.setattr("evaluation.methods._online._SAVE_EVERY", np.inf)
    problem, path = Problem(d=10, k=2, n=4096, noise_var=0.1), stored / "prodigy-checkpoint.npz"
    row = fit_one(problem, "optax", {"optimizer": "prodigy", "online": True}, "theory", False, path)
    assert row["error"] == pytest.approx(0.55922, rel=1e-3)
