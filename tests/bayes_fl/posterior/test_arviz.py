"""CI runs this file on ArviZ 0.23 and on 1.x."""

import arviz as az
import h5netcdf
import matplotlib
import numpy as np
import pytest

from bayes_fl import InputError, Posterior, Problem, sample

PROBLEM = Problem(d=10, k=3, n=500, noise_var=0.05)
matplotlib.use("Agg")


@pytest.fixture(scope="module")
def posterior():
    return sample(PROBLEM, keep_weights=True, rtol=0.02)


@pytest.fixture
def saved(posterior, tmp_path):
    posterior.save(tmp_path / "posterior.nc")
    return tmp_path / "posterior.nc"


@pytest.mark.parametrize("source", ["python", "file"])
def test_arviz_opens_it(posterior, saved, source):
    data = posterior.to_arviz() if source == "python" else az.from_netcdf(saved)
    assert data.posterior["overlap"].dims == ("chain", "draw", "feature")
    assert data.posterior["feature"].to_numpy().tolist() == [1, 2, 3]
    assert data.posterior["weights"].shape == (8, posterior.diagnostics["draws"], 3, 10)
    assert {"lp", "diverging", "acceptance_rate", "step_size", "n_steps", "energy"} <= set(
        data.sample_stats.data_vars
    )
    assert float(data.across_chains["error"].mean()) == pytest.approx(posterior.error)
    assert "half never saw it" in data.posterior.attrs["label"]
    assert data.posterior.attrs["chain_origins"].split(", ") == ["teacher"] * 4 + ["blind"] * 4
    assert tuple(data.posterior.attrs["error_interval"]) == posterior.error_interval
    summary = az.summary(data, var_names=["overlap"], round_to="none")
    np.testing.assert_allclose(summary["mean"].astype(float), posterior.overlaps, rtol=1e-4)
    assert az.plot_trace(data, var_names=["half_gibbs_error"]) is not None


@pytest.mark.parametrize("name", ["half_gibbs_error", "overlap", "matched_overlap"])
def test_our_diagnostics_are_arvizs_defaults(posterior, name):
    group = posterior.to_arviz()["sample_stats" if name == "matched_overlap" else "posterior"]
    draws = group[name].astype(float).to_dataset()  # float32 would make ties in the ranks
    tail = az.ess(draws, method="tail", prob=(0.05, 0.95))
    for kind, theirs in {"rhat": az.rhat(draws), "ess": az.ess(draws), "ess_tail": tail}.items():
        np.testing.assert_allclose(
            posterior.diagnostics[kind][name + "s" * ("overlap" in name)], theirs[name], rtol=1e-6
        )


def test_the_errors_ess_is_that_of_its_one_series(posterior):
    series = np.asarray(posterior.to_arviz().across_chains["error"])
    assert posterior.diagnostics["ess"]["error"] == pytest.approx(float(az.ess(series)))


def test_the_file_loads_whole(posterior, saved):
    loaded, X = Posterior.load(saved), PROBLEM.draw().X[:5]
    assert loaded.summary() == posterior.summary()
    np.testing.assert_array_equal(loaded.predict(X), posterior.predict(X))


def test_an_unconverged_run_is_marked_in_the_file(tmp_path):
    sample(PROBLEM, budget=50).save(tmp_path / "short.nc")
    attributes = az.from_netcdf(tmp_path / "short.nc").posterior.attrs
    assert attributes["verdict"].startswith("NOT CONVERGED: too short")
    assert "min_ess=400" in attributes["diagnostics_note"]
    assert not Posterior.load(tmp_path / "short.nc").converged


def test_a_later_format_and_a_damaged_file_are_refused(saved):
    with h5netcdf.File(saved, "r+") as file:
        file["posterior"].attrs["format_version"] = 3
    with pytest.raises(InputError, match="format version 3"):
        Posterior.load(saved)
    saved.write_bytes(saved.read_bytes()[:1000])
    with pytest.raises(InputError, match="Cannot read"):
        Posterior.load(saved)


def test_a_hermite_series_predicts_after_loading(tmp_path):
    problem = Problem(d=6, k=2, n=100, noise_var=0.1, activation="hermite:1:0:0.2")
    posterior, X = sample(problem, sampler="mclmc", budget=100), problem.draw().X
    posterior.save(tmp_path / "series.nc")
    np.testing.assert_allclose(
        Posterior.load(tmp_path / "series.nc").predict(X), posterior.predict(X)
    )
