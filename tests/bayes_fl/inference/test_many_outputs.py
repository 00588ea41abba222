"""`infer` with many targets and many classes, as a user meets it.

Tolerances are 4 standard errors, or p = 0.001.
"""

import json

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

from bayes_fl import Inference, InputError, Model, Problem, infer
from bayes_fl.inference import read_data
from bayes_fl.inference._verdict import disagreements
from bayes_fl.inference.tables import checked_data, encode_classes
from evaluation.cli._commands import app

N, NEW = 400, 3000
TEACHER, INPUTS, _ = Problem(d=4, k=2, n=N + NEW, outputs=3, noise_var=0.01).draw()
X = pd.DataFrame(100 + 7 * INPUTS.astype(float), columns=list("abcd"))
OUTPUTS = TEACHER.predict(INPUTS)
RNG = np.random.default_rng(0)

TARGETS = ["gap", "mass", "price"]
SCALES = np.array([1e-3, 1, 1e4])
MEANS = [5, 0, 1e6] + SCALES * OUTPUTS
NOISE_SDS = SCALES * [0.03, 0.1, 0.6]
Y = pd.DataFrame(MEANS + NOISE_SDS * RNG.standard_normal(MEANS.shape), columns=TARGETS)

CLASSES = np.array(["ash", "elm", "oak"])
# Three bands along one direction, and the outer two are one class: no linear model can fit that.
LOGITS = 4 * np.column_stack([INPUTS[:, 0] ** 2 - 1, INPUTS[:, 1], -INPUTS[:, 1]])
TREES = CLASSES[np.argmax(LOGITS + RNG.gumbel(size=LOGITS.shape), axis=1)]


def command(line):
    return CliRunner().invoke(app, line, catch_exceptions=False)


def assert_calibrated(fit, labels):
    low, high = fit.predict_interval(X[N:], 0.9)
    covered = np.mean((low < labels) & (labels < high), axis=0)
    # The fit's own noise is off by what its N rows leave open.
    assert np.abs(covered - 0.9).max() < 4 * np.sqrt(0.09 / N + 0.09 / NEW), covered


def log_losses(classifier, inputs, labels):
    is_label = classifier.classes_ == np.asarray(labels)[:, None]
    return -np.log(classifier.predict_proba(inputs)[is_label])


def linear_classifier(inputs, labels):
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(inputs, labels)


@pytest.fixture(scope="module")
def fit():
    """Its first row lacks a target."""
    labels = Y[:N].copy()
    labels.loc[0, "mass"] = np.nan
    return infer(Model(2), X[:N], labels)


def test_each_target_has_its_own_noise_and_calibrated_intervals(fit):
    assert fit.converged and list(fit.targets_) == TARGETS and fit.features_interval == (2, 2)
    assert np.all(abs(fit.noise_var - NOISE_SDS**2) < 4 * fit.draws["noise_var"].std(axis=(0, 1)))
    assert_calibrated(fit, Y[N:].to_numpy())
    assert "noise variance of 'price'" in fit.describe()


def test_the_noisy_target_borrows_the_features_of_the_others(fit):
    errors = np.mean((fit.predict(X[N:]) - MEANS[N:]) ** 2, axis=0) / NOISE_SDS**2
    # Each error times N is at most a chi-square with a degree for each unknown, and the noisy
    # target has only its readouts and its intercept to learn.
    assert np.all(N * errors < stats.chi2.isf(1e-3, [13, 13, 3])), N * errors


def test_a_row_that_lacks_a_target_is_left_out(fit):
    assert fit.preparation == (
        "at least one target is missing in 1 of the 400 rows, which are left out",
    )
    assert list(fit.to_arviz().observed_data["row"]) == list(range(1, N))


def test_arviz_has_a_log_likelihood_for_each_row_and_a_label_for_each_target(fit):
    data = fit.to_arviz()
    draw = int(data.log_likelihood["draw"][-1])
    last = {name: values[0, draw] for name, values in fit.draws.items()}
    hidden = np.tanh(2 * (X[1:N].to_numpy() @ last["weights"].T + last["biases"]))
    law = stats.norm(hidden @ last["readouts"] + last["intercept"], np.sqrt(last["noise_var"]))
    of_rows = law.logpdf(Y[1:N]).sum(axis=1)
    np.testing.assert_allclose(data.log_likelihood["y"][0, -1], of_rows, atol=1e-4)
    assert last["total_log_likelihood"] == pytest.approx(of_rows.sum(), abs=0.05)
    fresh = data.posterior_predictive["y"]
    assert stats.kstest(law.cdf(fresh[0, -1]).ravel(), "uniform").pvalue > 1e-3
    assert list(fresh["output"].values) == list(data.posterior["output"].values) == TARGETS
    assert data.prior_predictive["y"].shape == (1, 100, N - 1, 3)
    loo = az.loo(data)
    elpd = loo.elpd_loo if az.__version__.startswith("0.") else loo.elpd
    assert fit.elpd_loo == pytest.approx(elpd, abs=0.1 * fit.elpd_loo_se)


def test_a_saved_fit_keeps_its_targets(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    opened = Inference.load(tmp_path / "fit.nc", model=Model(2))
    assert opened.summary() == fit.summary() and opened.describe() == fit.describe()
    assert np.all(opened.noise_var_interval[0] < opened.noise_var)
    np.testing.assert_array_equal(opened.predict(X[:5]), fit.predict(X[:5]))
    with pytest.raises(InputError, match="does not predict"):
        Inference.load(tmp_path / "fit.nc", model=Model(2, "relu"))


def test_new_rows_may_have_gaps_or_be_none(fit):
    rows = X[N : N + 3].copy()
    rows.iloc[1] = np.nan
    with pytest.warns(UserWarning, match="never met"):
        mean = fit.predict(rows)
        low, high = fit.predict_interval(rows)
    np.testing.assert_allclose(mean[::2], fit.predict(rows[::2]))
    assert np.all((low < mean) & (mean < high)) and np.all((high - low).argmax(axis=0) == 1)
    assert fit.predict(X[:0]).shape == fit.predict_interval(X[:0])[0].shape == (0, 3)


def test_the_command_takes_several_targets_and_resumes(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.join(Y)[1:N].to_csv("a.csv", index=False)
    X[N : N + 5].to_csv("new.csv", index=False)
    line = "infer a.csv --target gap --target mass --target price --width 2 --checkpoint a.npz"
    first = json.loads(command(f"{line} --start random --budget 2000 --json").stdout)
    monkeypatch.delattr("bayes_fl.inference._run.warm_up")
    line += " --start random --budget 6000 --json --predict new.csv --predictions out.csv"
    second = json.loads(command(line).stdout)
    assert second["gradients"] > first["gradients"] and len(second["noise_var"]) == 3
    written = pd.read_csv("out.csv", index_col="line")
    kinds = ("prediction", "low", "high")
    assert list(written) == [f"{kind}_{name}" for name in TARGETS for kind in kinds]
    expected = fit.predict(X[N : N + 5])
    assert np.all((written.filter(like="low") < expected).to_numpy())
    assert np.all((written.filter(like="high") > expected).to_numpy())


def test_a_small_target_on_which_the_chains_disagree_fails_the_verdict():
    predictions = np.random.default_rng(0).standard_normal((4, 200, 64, 2)) * [1e6, 1]
    draws = {"prediction": predictions, "log_likelihood": predictions[..., 0, 0].copy()}
    assert not list(disagreements(draws))
    predictions[0, ..., 1] += 3
    assert list(disagreements(draws))


def test_one_column_is_one_target():
    of_table, of_column = checked_data(X, Y[["mass"]]), checked_data(X, Y["mass"])
    assert of_table.y.ndim == 1 and of_table.settings() == of_column.settings()
    assert of_table.fingerprint() == of_column.fingerprint()


def test_a_checkpoint_tells_an_input_from_a_target():
    moved = checked_data(X.join(Y["gap"]), Y[["mass", "price"]])
    assert moved.fingerprint() != checked_data(X, Y).fingerprint()


@pytest.mark.slow
def test_students_noise_is_calibrated_for_each_target():
    labels = MEANS + NOISE_SDS * np.random.default_rng(1).standard_t(3, MEANS.shape)
    labels[:N:100, 1] = 1e4
    robust = infer(Model(2, likelihood="student-t:3"), X[:N], labels[:N])
    assert robust.predictions_converged and list(robust.targets_) == [0, 1, 2]
    assert_calibrated(robust, labels[N:])


@pytest.mark.slow
def test_one_target_without_noise_brings_float64():
    exact = infer(Model(2), X[:N], Y[:N].assign(gap=MEANS[:N, 0]), budget=40_000)
    assert exact.settings["options"]["dtype"] == "float64"
    assert exact.noise_var[0] < 1e-5 * MEANS[:, 0].var()
    sd = exact.draws["noise_var"][..., 2].std()
    assert abs(exact.noise_var[2] - NOISE_SDS[2] ** 2) < 4 * sd


def test_the_command_fits_named_classes_better_than_a_linear_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(tree=TREES)[:N].to_csv("a.csv", index=False)
    X[N:].to_csv("new.csv", index=False)
    line = "infer a.csv --target tree --likelihood softmax --width 4 --activation relu --out a.nc"
    line += " --start random --budget 16000 --predict new.csv --predictions out.csv"
    assert "'ash', 'elm', 'oak'" in command(line).stdout
    opened = Inference.load("a.nc", model=Model(4, "relu", likelihood="softmax"))
    linear = linear_classifier(X[:N], TREES[:N])
    gains = log_losses(linear, X[N:], TREES[N:]) - log_losses(opened, X[N:], TREES[N:])
    assert gains.mean() > 4 * stats.sem(gains)

    written = pd.read_csv("out.csv", index_col="line")
    chances = written[[f"probability_{name}" for name in CLASSES]].to_numpy()
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_array_equal(written["prediction"], CLASSES[chances.argmax(axis=1)])
    data = opened.to_arviz()
    np.testing.assert_array_equal(CLASSES[data.observed_data["y"]], TREES[:N])
    assert data.posterior_predictive["y"].dtype.kind == "i"
    assert list(data.posterior["output"].values) == list(CLASSES)


@pytest.mark.slow
def test_the_probabilities_are_near_the_true_ones_and_loo_near_the_held_out_loss():
    chances = softmax(3 * OUTPUTS, axis=1)
    noise = np.random.default_rng(1).gumbel(size=chances.shape)
    labels = np.argmax(np.log(chances) + noise, axis=1)
    fit = infer(Model(2, likelihood="softmax"), X[:N], labels[:N])
    assert fit.predictions_converged
    excess = stats.entropy(chances[N:], fit.predict_proba(X[N:]), axis=1).mean()
    assert 2 * N * excess < stats.chi2.isf(1e-3, 2 * (4 + 1 + 2) + 2)
    losses = log_losses(fit, X[N:], labels[N:])
    se = np.hypot(fit.elpd_loo_se / N, stats.sem(losses))
    assert abs(fit.elpd_loo / N + losses.mean()) < 4 * se


@pytest.mark.slow
def test_on_wine_it_is_no_worse_than_logistic_regression():
    inputs, labels = load_wine(return_X_y=True)
    split = train_test_split(inputs, labels, test_size=0.4, stratify=labels, random_state=0)
    training, held_out = split[::2], split[1::2]
    fit = infer(Model(4, likelihood="softmax"), *training)
    ours, linear = (log_losses(one, *held_out) for one in (fit, linear_classifier(*training)))
    print(f"log loss {ours.mean():.3f} against {linear.mean():.3f}, +- {stats.sem(ours - linear)}")
    assert fit.predictions_converged and np.mean(ours - linear) < 4 * stats.sem(ours - linear)


@pytest.mark.slow
def test_a_softmax_takes_two_classes_and_resumes(tmp_path, monkeypatch):
    model = Model(2, likelihood="softmax", noise_var=4)
    labels = INPUTS[:, 0] > 0
    first = infer(model, X[:N], labels[:N], budget=4000, checkpoint=tmp_path / "a.npz")
    monkeypatch.delattr("bayes_fl.inference._run.warm_up")
    second = infer(model, X[:N], labels[:N], budget=12_000, checkpoint=tmp_path / "a.npz")
    assert second.gradients > first.gradients
    is_clear = np.abs(INPUTS[N:, 0]) > 0.5
    np.testing.assert_array_equal(second.predict(X[N:])[is_clear], labels[N:][is_clear])


def test_many_classes_are_taken_as_written():
    numbers, classes = encode_classes([10, 2, None, 33, 2])
    np.testing.assert_array_equal(numbers, [1, 0, np.nan, 2, 0])
    assert classes == (2, 10, 33)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (Model(2, likelihood="logistic"), TREES, "has 3: .* Use the likelihood 'softmax'"),
        (Model(2, likelihood="softmax"), Y["mass"], "For a quantity, use 'gaussian'"),
        (Model(2, likelihood="softmax"), pd.get_dummies(TREES), "class by its name"),
        (Model(2, readouts=[1, 2]), Y, "readouts are for one target, but y has 3"),
        (lambda X, y=None: None, Y, "NumPyro function y must be one column"),
        (Model(2), Y.assign(mass=2), "The target 'mass' is 2 in every row"),
        (Model(2), Y.assign(mass=np.nan), "The target 'mass' is missing in 3,400"),
        (Model(2), Y[["gap", "gap"]], "y has two columns named 'gap'"),
    ],
)
def test_what_does_not_suit_is_refused_with_its_cause(model, labels, message):
    with pytest.raises(InputError, match=message):
        infer(model, X, labels)


def test_a_softmax_refuses_given_readouts():
    with pytest.raises(InputError, match="'softmax' has one for each class"):
        Model(2, readouts=[1, 2], likelihood="softmax")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target tree", "give --likelihood softmax"),
        ("--target a --target A", "names 'a' twice"),
        ("--target a --target tree --likelihood softmax", "takes one --target"),
    ],
)
def test_the_command_refuses_targets_that_do_not_suit(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(tree=TREES)[:50].to_csv("a.csv", index=False)
    with pytest.raises(InputError, match=message):
        command(f"infer a.csv --width 2 {flags}")


def test_the_arrays_of_a_file_may_be_targets(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=Y, **Y)
    _, labels = read_data(tmp_path / "a.npz", ["price", "gap"], (), None, 0)
    pd.testing.assert_frame_equal(labels, Y[["price", "gap"]])
    with pytest.raises(InputError, match="vectors of one length"):
        read_data(tmp_path / "a.npz", ["y", "gap"], (), None, 0)
