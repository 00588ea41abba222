"""`infer` with two classes and with outliers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from bayes_fl import Inference, InputError, Model, Problem, infer
from bayes_fl.inference.tables import encode_classes
from evaluation.cli._commands import app

SIZES = {"d": 4, "k": 2, "n": 3500}
TRAINING = slice(500)
HELD_OUT = slice(500, None)
TEACHER, X, SIGNS = Problem(**SIZES, noise_var=0.05, likelihood="logistic").draw()
NAMES = np.where(SIGNS > 0, "sick", "healthy")


@pytest.fixture(scope="module")
def fit():
    return infer(Model(2, likelihood="logistic"), 100 + 7 * X[TRAINING], NAMES[TRAINING])


@pytest.mark.slow
def test_the_probabilities_are_near_the_teachers_and_follow_the_names(fit):
    assert fit.predictions_converged and list(fit.classes_) == ["healthy", "sick"]
    chances, true = fit.predict_proba(100 + 7 * X[HELD_OUT]), (1 + TEACHER.predict(X[HELD_OUT])) / 2
    # For a regular model, twice the excess log loss times n has the law of chi-square, with a
    # degree for each unknown.
    excess = stats.entropy(np.column_stack([1 - true, true]), chances, axis=1).mean()
    assert 2 * 500 * excess < stats.chi2.isf(1e-3, 2 * (4 + 2) + 1)
    np.testing.assert_array_equal(
        fit.predict(100 + 7 * X[HELD_OUT]), fit.classes_[chances.argmax(axis=1)]
    )


@pytest.mark.slow
def test_loo_is_near_the_held_out_log_loss(fit):
    import arviz as az

    chances = fit.predict_proba(100 + 7 * X[HELD_OUT])
    held_out = np.log(np.where(SIGNS[HELD_OUT] > 0, chances[:, 1], chances[:, 0]))
    loo = np.asarray(az.loo(fit.to_arviz(), pointwise=True).loo_i)
    assert stats.ttest_ind(loo, held_out).pvalue > 1e-3


@pytest.mark.slow
def test_a_saved_classifier_keeps_its_classes(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    opened = Inference.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(opened.predict(100 + 7 * X[:50]), fit.predict(100 + 7 * X[:50]))
    with pytest.raises(InputError, match="Use predict_proba"):
        opened.predict_interval(X[:5])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([True, False, True], (False, True)),
        ([10, 2, 10], (2, 10)),
        (np.array([1.0, -1.0, 1.0]), (-1, 1)),
        (pd.Series(["yes ", "no", "yes"], dtype="category"), ("no", "yes")),
    ],
)
def test_classes_are_taken_as_written(labels, classes):
    numbers, found = encode_classes(labels)
    assert list(numbers) == [1, 0, 1] and found == classes


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("abc", "two classes, but the target has 3: 'a', 'b', 'c'"),
        ("aaa", "in every row"),
        (["a", None, "a"], "missing in 10 rows"),
    ],
)
def test_other_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        infer(Model(2, likelihood="sign"), X[:30], list(labels) * 10)


@pytest.mark.slow
def test_the_command_reads_named_classes(tmp_path):
    table = pd.DataFrame(100 + 7 * X[TRAINING], columns=list("abcd"))
    table.assign(state=np.where(SIGNS[TRAINING] > 0, "None", "Mild")).to_csv(
        tmp_path / "table.csv", index=False
    )
    arguments = [
        "infer",
        str(tmp_path / "table.csv"),
        "--target",
        "state",
        "--width=2",
        f"--out={tmp_path}/f.nc",
    ]
    refused = CliRunner().invoke(app, arguments)
    assert refused.exit_code and "--likelihood logistic" in str(refused.exception) + refused.output
    assert CliRunner().invoke(app, [*arguments, "--likelihood", "logistic"]).exit_code == 0
    assert list(Inference.load(tmp_path / "f.nc").classes_) == ["Mild", "None"]


@pytest.mark.slow
def test_outliers_do_not_move_a_robust_fit():
    teacher, X, y = Problem(**SIZES, noise_var=0.01, likelihood="student-t:3").draw()
    y[:500:50] = 1e4
    robust = infer(Model(2, likelihood="student-t:3"), X[TRAINING], y[TRAINING])
    error = np.mean((robust.predict(X[HELD_OUT]) - teacher.predict(X[HELD_OUT])) ** 2)
    assert robust.predictions_converged and 500 * error / (1.5 * 0.01) < stats.chi2.isf(
        1e-3, 2 * (4 + 2) + 1
    )
    low, high = robust.predict_interval(X[HELD_OUT], 0.9)
    assert abs(np.mean((low < y[HELD_OUT]) & (y[HELD_OUT] < high)) - 0.9) < 4 * np.sqrt(
        0.09 / 500 + 0.09 / 3000
    )
