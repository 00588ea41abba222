"""A student that assumes another model than the teacher's, and ArviZ's groups from `sample`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import evaluation
from bayes_fl import InputError, Posterior, Problem, sample
from bayes_fl.posterior import resolve_options, student_model
from evaluation.cli._commands import app

PROBLEM = Problem(d=5, k=3, n=200, noise_var=0.05)
STUDENT = {"activation": "linear", "readouts": [0.3, -0.4, 0.2, 0.1], "noise_var": 2.0}


@pytest.fixture(scope="module")
def linear():
    return sample(PROBLEM, **STUDENT, pointwise=True)


def test_a_wider_linear_student_has_its_gaussian_posterior(linear):
    teacher, X, y = PROBLEM.draw()
    covariance = np.linalg.inv(
        5 / 0.3 * np.eye(5) + X.T @ X / 2.0
    )  # of the slope; 0.3 is the readouts' squared norm
    test = np.random.default_rng(0).standard_normal((500_000, 5))
    squares = (test @ covariance @ X.T.dot(y) / 2.0 - teacher.predict(test)) ** 2
    expected = {
        "error": squares.mean(),
        "half_gibbs_error": (squares.mean() + np.trace(covariance)) / 2,
    }
    for name, value in expected.items():
        assert abs(getattr(linear, name) - value) < 4 * np.hypot(
            getattr(linear, f"{name}_se"), stats.sem(squares)
        )
    assert (
        linear.converged
        and linear.mismatched
        and linear.start == "teacher"
        and linear.collapsed_features == 0
    )
    assert linear.label.startswith(
        "This mismatched student is not Bayes-optimal, as it has width 4, activation linear"
    )


def test_its_file_predicts_as_the_student_and_has_the_pointwise_groups(linear, tmp_path):
    linear.save(tmp_path / "a.nc")
    loaded, (_, X, y) = Posterior.load(tmp_path / "a.nc"), PROBLEM.draw()
    assert loaded.summary() == linear.summary()
    data = loaded.to_arviz()
    means = np.einsum("u,cdui,ri->cdr", [-0.4, 0.3, 0.2, 0.1], data.predictor["weights"], X)
    np.testing.assert_allclose(loaded.predict(X), means.mean(axis=(0, 1)), atol=1e-6)
    np.testing.assert_allclose(
        data.log_likelihood["y"], stats.norm.logpdf(y, means, np.sqrt(2)), rtol=1e-5
    )
    assert (
        stats.kstest(
            np.ravel(data.posterior_predictive["y"] - means), stats.norm(0, np.sqrt(2)).cdf
        ).pvalue
        > 1e-3
    )
    assert data.prior["overlap"].shape == (1, 100, 3) and data.prior_predictive["y"].shape == (
        1,
        100,
        200,
    )


def test_a_checkpoint_belongs_to_its_student(tmp_path):
    sample(PROBLEM, **STUDENT, budget=100, checkpoint=tmp_path / "a.npz")
    assert sample(PROBLEM, **STUDENT, budget=300, checkpoint=tmp_path / "a.npz").gradients >= 300
    for other in (STUDENT | {"noise_var": 1.0}, {"start": "teacher"}):
        with pytest.raises(InputError, match="another student"):
            sample(PROBLEM, **other, checkpoint=tmp_path / "a.npz")


def test_what_is_not_given_is_the_teachers():
    def readouts(**given):
        return student_model(PROBLEM, resolve_options(PROBLEM, given)).readouts

    np.testing.assert_allclose(readouts(width=2), np.array([6, 3]) / 7)
    np.testing.assert_allclose(readouts(width=4), np.array([6, 3, 2, 1.5]) / 7)
    np.testing.assert_allclose(readouts(width=4, readouts="constant"), 0.5)
    same = {"width": 3, "activation": "TANH2", "readouts": "power:1", "noise_var": 0.05}
    assert resolve_options(PROBLEM, same | {"start": "guided"}).start == "guided"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"width": 2, "start": "guided"}, "for the Bayes-optimal student"),
        ({"noise_var": 1, "start": "tap"}, "for the Bayes-optimal student"),
        ({"activation": "erf", "collapse_tail": True}, "collapse_tail is for"),
        ({"width": 2, "readouts": [1, 2, 3]}, "3 readouts were given"),
        ({"readouts": [0, 0]}, "differ from 0"),
        ({"width": 4}, "needs readouts of its own"),
    ],
)
def test_a_student_that_cannot_be_sampled_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        sample(replace(PROBLEM, readout=[3, 2, 1]), **given)


def test_the_command_takes_a_student():
    flags = "--student-activation linear --student-readouts [0.3,-0.4,0.2,0.1]"
    flags += " --student-noise-var 2 --json"
    done = CliRunner().invoke(
        app, f"sample --d 5 --k 3 --n 200 --noise-var .05 --budget 100 {flags}"
    )
    assert json.loads(done.stdout)["settings"]["student"] == STUDENT | {
        "width": 4,
        "readouts": [-0.4, 0.3, 0.2, 0.1],
    }


def test_a_mismatched_row_is_never_the_optimum():
    from evaluation.sweep import fit_one

    row = fit_one(PROBLEM, "hmc", STUDENT, "auto", reference=False)
    assert row["converged"] and row["reference_kind"] == "theory" and row["ratio"] > 10
    assert "not Bayes-optimal" in row["note"] and row["told"] == ""


@pytest.mark.slow
def test_a_config_sweeps_the_students_width(tmp_path):
    problem = {"d": 10, "k": 3, "n": 1000, "noise_var": 0.01}
    methods = [{"name": "mclmc", "width": [1, 2, "k"]}, {"name": "mclmc", "readouts": [0.8, 0.4]}]
    table = evaluation.run(
        {"problem": problem, "methods": methods, "optimum": "sampled"}, tmp_path
    ).set_index("label")
    narrow, middle, full = (table.loc[f"mclmc width={width}"] for width in (1, 2, "k"))
    assert narrow["ratio"] > middle["ratio"] > 2 and full["ratio"] == pytest.approx(
        1, abs=4 * 0.01 * 2**0.5
    )
    assert table["note"].str.contains("not Bayes-optimal").sum() == 3
    assert "not Bayes-optimal" in (tmp_path / "report.html").read_text()
