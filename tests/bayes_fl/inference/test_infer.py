"""`infer` as a user meets it, at one size so that it compiles once.

CI runs the ArviZ ones on both lines.
"""

import json
import re
from pathlib import Path

import arviz as az
import h5netcdf
import matplotlib
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import signal, stats
from typer.testing import CliRunner

from bayes_fl import Inference, InputError, Model, Posterior, Problem, infer
from bayes_fl.inference import _pointwise
from bayes_fl.inference._verdict import _in_different_modes, modes
from bayes_fl.mcmc import diagnose
from evaluation.cli._commands import app

PROBLEM = Problem(d=6, k=3, n=2600, noise_var=0.01)
TEACHER, ALL_X, ALL_Y = PROBLEM.draw()
X, Y = ALL_X[:600], ALL_Y[:600]
matplotlib.use("Agg")


def in_units(X):
    mixing = np.triu(np.ones((6, 6))) * [1e-3, 1, 10, 100, 1e3, 1e4]
    return pd.DataFrame(
        X.astype(float) @ mixing + [5, 2020, 0, -1e4, 1e7, 3], columns=list("abcdef")
    )


@pytest.fixture(scope="module")
def fit():
    """On uncentred and correlated columns, with labels of 1e6 + 50 y."""
    return infer(Model(3), in_units(X), 1e6 + 50 * Y)


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_results_are_in_the_users_units(fit):
    assert fit.converged and fit.predictions_converged and fit.features_interval == (3, 3)
    assert abs(fit.noise_var - 25) < 4 * fit.draws["noise_var"].std() < 10
    test = in_units(ALL_X[600:])
    error = np.mean(
        (
            fit.predict(test.iloc[:, ::-1].assign(other="text"))
            - 1e6
            - 50 * TEACHER.predict(ALL_X[600:])
        )
        ** 2
    )
    assert error < 25 / 600 * stats.chi2.isf(
        1e-3, 25
    )  # that of least squares with the model's 25 weights
    low, high = fit.predict_interval(test, 0.8)
    covered = np.mean((low < 1e6 + 50 * ALL_Y[600:]) & (1e6 + 50 * ALL_Y[600:] < high))
    assert covered == pytest.approx(
        0.8, abs=4 * np.hypot(0.4 / 2000**0.5, 0.45 / 1200**0.5)
    )  # test rows; noise_var
    with pytest.raises(InputError, match="lacks the column 'c'"):
        fit.predict(test.drop(columns="c"))
    with pytest.warns(UserWarning, match="more digits of column 'b'"):
        fit.predict(test.assign(b=test["b"] + 1e7).astype(np.float32))


def test_arviz_has_every_group_and_agrees_on_loo(fit, saved):
    data, draws = az.from_netcdf(saved), fit.draws
    hidden = np.tanh(2 * (draws["weights"] @ in_units(X).to_numpy().T + draws["biases"][..., None]))
    means = np.einsum("cdu,cdur->cdr", draws["readouts"], hidden) + draws["intercept"][..., None]
    law = stats.norm(means, np.sqrt(draws["noise_var"])[..., None])
    np.testing.assert_allclose(data.log_likelihood["y"], law.logpdf(1e6 + 50 * Y), rtol=1e-5)
    np.testing.assert_allclose(
        data.log_likelihood["y"].sum("row"), draws["total_log_likelihood"], atol=0.05
    )
    assert stats.kstest(law.cdf(data.posterior_predictive["y"]).ravel(), "uniform").pvalue > 1e-3
    assert stats.kstest(np.ravel(data.prior["beta"]), stats.gamma(2, scale=0.5).cdf).pvalue > 1e-3
    loo = az.loo(data)
    assert (loo.elpd_loo if az.__version__.startswith("0.") else loo.elpd) == pytest.approx(
        fit.elpd_loo, abs=1
    )
    assert (az.plot_ppc if az.__version__.startswith("0.") else az.plot_ppc_dist)(data) is not None


@pytest.mark.slow
def test_arviz_ranks_narrow_models_last(fit):
    fits = {
        f"width {width}": infer(Model(width), in_units(X), 1e6 + 50 * Y) for width in (1, 2, 6)
    } | {"width 3": fit}
    ranking = az.compare({name: one.to_arviz() for name, one in fits.items()})
    print(ranking.to_string(), *fits.values(), sep="\n")
    assert ranking.index.tolist()[2:] == ["width 2", "width 1"]


def test_the_file_loads_whole(fit, saved):
    loaded = Inference.load(saved)
    assert loaded.summary() == fit.summary()
    np.testing.assert_array_equal(loaded.predict(in_units(X[:5])), fit.predict(in_units(X[:5])))
    with pytest.raises(InputError, match="of `infer`"):
        Posterior.load(saved)
    with pytest.raises(InputError, match="does not predict what the saved one did"):
        Inference.load(saved, model=Model(3, "tanh"))
    with h5netcdf.File(saved, "r+") as file:
        file["posterior"].attrs["format_version"] = 3
    with pytest.raises(InputError, match="format version 3"):
        Inference.load(saved)


def test_the_command_resumes_and_its_groups_are_bounded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_pointwise, "MAX_ROWS", 100)
    in_units(X).assign(price=Y, town="Oslo").to_csv("a.csv", index=False)

    def command(flags):
        line = "infer a.csv --target price --drop town --width 3 --checkpoint a.npz"
        line += f" --out a.nc {flags}"
        return CliRunner().invoke(app, line, catch_exceptions=False)

    assert re.search(
        "NOT CONVERGED.*budget of 3,000 gradients ran out",
        command("--budget 3000").stdout,
        re.DOTALL,
    )
    monkeypatch.delattr("bayes_fl.inference._run.warm_up")
    done = command("--budget 9000 --json")
    result, data = json.loads(done.stdout), az.from_netcdf("a.nc")
    assert result["gradients"] > 3000 and (result["gradients"] >= 9000 or result["converged"])
    assert "gradients" in done.stderr and data.log_likelihood.sizes["row"] == 100
    assert result["elpd_loo"] == pytest.approx(6 * az.loo(data).elpd_loo, abs=6)
    with pytest.raises(InputError, match="another data"):
        infer(Model(3), X, Y, checkpoint="a.npz")


def test_only_steady_chains_that_disagree_are_in_different_modes():
    rng = np.random.default_rng(0)

    def found(shift):
        draws = {
            "log_likelihood": rng.normal(size=(2, 200)) + shift,
            "prediction": rng.normal(size=(2, 200, 16)),
        }
        return [found.sentence for found in modes(draws, ("log_likelihood",))]

    assert "disagree on log_likelihood" in found([[0], [5]])[0]
    assert not found(0) and not found(np.add.outer([0, 5], np.linspace(0, 9, 200)))
    slow = signal.lfilter([1], [1, -0.9], rng.normal(size=(30, 2, 150)))[
        ..., 100:
    ]  # one mode, and short chains
    assert not any(map(_in_different_modes, slow))


@pytest.mark.slow
def test_a_run_reports_chains_in_different_modes():
    def two_modes(X, y=None):
        slope = numpyro.sample("slope", dist.Normal())
        numpyro.sample("y", dist.Normal(slope**2 * X[:, 0], 0.1), obs=y)

    result = infer(two_modes, X, X[:, 0] + 0.1 * np.sin(np.arange(600)), chains=8, budget=40_000)
    assert not result.converged and result.reasons[0].startswith("different modes")


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["hmc", "nuts", "mclmc"])
def test_a_numpyro_regression_has_its_gaussian_posterior(sampler, tmp_path):
    def regression(X, y=None):
        slopes = numpyro.sample("layer/slopes", dist.Normal(0, 0.1).expand((6,)).to_event(1))
        numpyro.sample("y", dist.Normal(X @ slopes, 2.0), obs=y)

    inputs = X * [1, 10, 100, 1, 1, 0.1]
    covariance = np.linalg.inv(100 * np.eye(6) + inputs.T @ inputs / 4)
    result = infer(regression, inputs, Y, sampler=sampler)
    result.save(tmp_path / "a.nc")
    slopes = Inference.load(tmp_path / "a.nc").draws["layer/slopes"]
    standard = (slopes - covariance @ inputs.T @ Y / 4) / np.sqrt(np.diag(covariance))
    for series in np.moveaxis(standard, 2, 0):
        first, second = diagnose(series), diagnose(series**2)
        assert abs(first.mean) < 4 * first.se and abs(second.mean - 1) < 4 * second.se
    assert result.converged


@pytest.mark.parametrize(
    ("latent", "observed", "message"),
    [
        (lambda X: dist.Normal(), False, "one site with obs=y"),
        (lambda X: dist.Bernoulli(0.5), True, "'a' is discrete"),
        (lambda X: dist.Normal(X[:, 0]), True, "a value for each row"),
        (
            lambda X: dist.Normal(float(numpyro.sample("b", dist.Normal()))),
            True,
            "must run under jax.jit",
        ),
    ],
)
def test_a_numpyro_model_that_cannot_work_is_refused(latent, observed, message):
    def model(X, y=None):
        numpyro.sample(
            "y", dist.Normal(numpyro.sample("a", latent(X)) * X[:, 0]), obs=y if observed else None
        )

    with pytest.raises(InputError, match=message):
        infer(model, X, Y)


@pytest.mark.slow
def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, page = {}, (Path(__file__).parents[3] / "docs/guide/own-data.md").read_text()
    for code in re.findall(r"^```python\n(.*?)^```", page, flags=re.DOTALL | re.MULTILINE):
        exec(code, names)
    assert set(names["ranking"].index) == {"hierarchical", "sparse"}
    for name in ("fit", "sparse_fit", "robust_fit"):
        assert names[name].converged, (name, names[name].reasons)
        # Least squares on the spoiled labels would have an error of at least 0.16, the square of
        # their mean shift.
        assert names["evaluation"].score(names[name], TEACHER, X=ALL_X[600:1600])["error"] < 0.002
    names["robust_fit"].save("robust.nc")
    with pytest.raises(InputError, match="give the model again"):
        Inference.load("robust.nc").predict(X)
    loaded = Inference.load("robust.nc", model=names["robust"])
    np.testing.assert_array_equal(loaded.predict(X[:5]), names["robust_fit"].predict(X[:5]))
