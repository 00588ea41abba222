"""Fits and predictions on tables with categories and gaps."""

import json

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from bayes_fl import Inference, InputError, Model, Problem, infer
from bayes_fl.inference import pointwise_groups
from bayes_fl.inference.tables import checked_data, probe_rows, quantiles
from evaluation.cli._commands import app

EFFECTS = {"brown": -0.6, "None": 0.0, "white": 0.9}
NOISE = 0.1


def herd(n, seed):
    """Return a table, its labels and their means. The girth all but repeats the length."""
    rng = np.random.default_rng(seed)
    length, own, age, noise = rng.standard_normal((4, n))
    breed = rng.choice(list(EFFECTS), n)
    table = pd.DataFrame(
        {"breed": breed, "length": length, "girth": length + 0.1 * own, "age": age}
    )
    means = np.tanh(table["girth"] + table["breed"].map(EFFECTS)).to_numpy() + 0.05 * age
    return table, means + NOISE * noise, means


TABLE, Y, _ = herd(604, 0)
TABLE.loc[::12, "age"] = np.nan
Y[1:5] = np.nan
NEW, NEW_Y, NEW_MEANS = herd(300, 1)


@pytest.fixture(scope="module")
def fit():
    return infer(Model(3), TABLE, Y, budget=40_000)


class Truth:
    """The law of the labels, for the inputs that `TABLE` is encoded as."""

    data = checked_data(TABLE, Y)

    def quantiles(self, X, levels):
        inputs = pd.DataFrame(X, columns=self.data.columns)
        effects = sum(inputs[f"breed={breed}"] * effect for breed, effect in EFFECTS.items())
        means = np.tanh(inputs["girth"] + effects) + 0.05 * inputs["age"]
        return means.to_numpy() + NOISE * stats.norm.ppf(levels)[:, None]


def coverage(table):
    """Return that of the true law's 80% intervals, with unmet cells completed from 64 rows."""
    fitted = Truth.data.X[probe_rows(len(Truth.data.y), 64)]
    low, high = quantiles(Truth(), Truth.data.encoding.inputs(table), fitted, [0.1, 0.9])
    return np.mean((low < NEW_Y) & (high > NEW_Y))


def test_it_says_what_it_did(fit):
    assert fit.preparation == (
        "the label is missing in 4 of the 604 rows, which are left out",
        "column 'breed' is one-hot encoded as 3 categories ('None', 'brown', 'white')",
        "column 'age' has 51 missing values, filled in from the other columns and marked by an "
        "input",
    )
    observed = fit.to_arviz().observed_data
    np.testing.assert_array_equal(observed["y"], Y[observed["row"]])


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_saved_fit_predicts_a_reordered_table_with_gaps(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = Inference.load(tmp_path / "fit.nc")
    assert loaded.summary() == fit.summary()
    table = NEW.assign(age=NEW["age"].mask(NEW.index % 12 == 0))
    predicted = loaded.predict(table.iloc[:, ::-1].astype({"breed": "category", "age": "Float64"}))
    np.testing.assert_array_equal(predicted, fit.predict(table))
    # That of least squares with the model's 25 weights, and what the missing ages hide.
    bound = NOISE**2 / 600 * stats.chi2.isf(1e-3, 25) + 0.05**2 / 12
    assert np.mean((predicted - NEW_MEANS) ** 2) < bound


def test_a_new_gap_is_estimated_from_the_other_columns(fit):
    table = NEW.assign(girth=np.nan)
    with pytest.warns(UserWarning, match="'girth' has a missing value in 300 of 300 rows"):
        error = np.mean((fit.predict(table) - NEW_MEANS) ** 2)
    assert error < 0.1**2  # the variance of the girth, given the length; a median would give 0.3
    assert coverage(table) == pytest.approx(0.8, abs=4 * 0.4 / 300**0.5)


def test_a_new_category_is_averaged_over_the_known_ones(fit):
    known = np.array([fit.predict(NEW.assign(breed=breed)) for breed in EFFECTS])
    table = NEW.assign(breed="spotted")
    with pytest.warns(UserWarning, match="'breed' has 'spotted' in 300 of 300 rows"):
        error = np.mean((fit.predict(table) - known.mean(axis=0)) ** 2)
    # The shares of the categories are from 64 rows.
    assert error < 8 / 64 * known.var(axis=0).mean()
    assert coverage(table) > 0.8 - 4 * 0.4 / 300**0.5


def test_a_fits_interval_covers_the_labels_of_a_new_category(fit):
    with pytest.warns(UserWarning, match="never met"):
        low, high = fit.predict_interval(NEW[:64].assign(breed="spotted"), 0.8)
    assert np.mean((low < NEW_Y[:64]) & (high > NEW_Y[:64])) > 0.8 - 4 * 0.4 / 64**0.5


def test_a_stray_word_is_refused_in_new_rows_too(fit):
    with pytest.raises(InputError, match="'old', which is not a number, in column 'age', row 0"):
        fit.predict(NEW.assign(age="old"))


def test_the_command_fits_and_predicts_the_same(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(mass=Y).to_csv("herd.csv", index=False, na_rep="NA")
    NEW.iloc[:5, ::-1].to_csv("new.csv", index=False)
    line = "infer herd.csv --target mass --width 3 --budget 3000 --out fit.nc --checkpoint fit.npz"
    text = CliRunner().invoke(app, line, catch_exceptions=False).stdout
    assert all(sentence in text for sentence in fit.preparation)

    line += " --predict new.csv --predictions out.csv --json"
    summary = json.loads(CliRunner().invoke(app, line, catch_exceptions=False).stdout)
    assert summary["preparation"] == list(fit.preparation)
    assert summary["settings"]["data"]["unlabelled_rows"] == 4
    written = pd.read_csv("out.csv")
    assert list(written.columns) == ["line", "prediction", "low", "high"]
    np.testing.assert_allclose(written["prediction"], Inference.load("fit.nc").predict(NEW[:5]))


def test_the_groups_of_a_teachers_classes_are_integers():
    def labels(draw, X):
        return dist.Bernoulli(logits=draw["slope"] * X[:, 0])

    draws = {"slope": np.ones((2, 4))}
    groups = pointwise_groups(labels, draws, draws, NEW_Y[:, None], (NEW_Y > 0).astype(float))
    kinds = {name: group["y"].dtype.kind for name, group in groups.items()}
    assert kinds.pop("log_likelihood") == "f"
    assert list(kinds.values()) == ["i"] * 3


@pytest.mark.slow
def test_classes_reach_arviz_as_integers():
    names = np.where(np.isnan(Y), None, np.where(Y > 0, "heavy", "light"))
    data = infer(
        Model(1, likelihood="logistic"), TABLE, names, start="random", budget=3000
    ).to_arviz()
    for group in ("observed_data", "posterior_predictive", "prior_predictive"):
        assert data[group]["y"].dtype.kind == "i"
        assert set(np.unique(data[group]["y"])) == {0, 1}
    np.testing.assert_array_equal(data.observed_data["y"], Y[~np.isnan(Y)] <= 0)


@pytest.mark.slow
def test_a_numpyro_model_gets_the_encoded_table_and_its_counts_are_integers():
    def counts(X, y=None):
        slopes = numpyro.sample("slopes", dist.Normal(0, 10).expand((X.shape[1],)).to_event(1))
        numpyro.sample("y", dist.Poisson(jnp.exp(X @ slopes)), obs=y)

    table = TABLE[["breed"]]
    labels = pd.Series(np.random.default_rng(0).poisson(np.exp(table["breed"].map(EFFECTS))))
    fit = infer(counts, table, labels)
    expected = labels.groupby(table["breed"]).mean()
    predicted = fit.predict(expected.index.to_frame())
    np.testing.assert_allclose(predicted, expected, atol=4 * fit.diagnostics["prediction_sd"] / 10)
    assert fit.to_arviz().posterior_predictive["y"].dtype.kind == "i"
    with pytest.warns(UserWarning, match="never met"):
        (low,), (high,) = fit.predict_interval(pd.DataFrame({"breed": ["spotted"]}))
    assert low < labels.mean() < high


@pytest.mark.slow
@pytest.mark.parametrize("noise_var", [1e-9, 1e-12])
def test_a_tiny_noise_is_found_with_no_setting(noise_var, tmp_path):
    teacher, X, _ = Problem(d=6, k=3, n=600, noise_var=0.01).draw()
    noise = noise_var**0.5 * np.random.default_rng(0).standard_normal(600)
    y = teacher.predict(X) + noise
    fit = infer(Model(3), X, y, checkpoint=tmp_path / "fit.npz")
    assert fit.converged
    assert abs(fit.noise_var - np.mean(noise**2)) < 4 * fit.draws["noise_var"].std() < noise_var / 2
    resumed = infer(Model(3), X, y, checkpoint=tmp_path / "fit.npz")
    assert resumed.settings["options"]["dtype"] == "float64"
