"""The default of `sample`, which runs on until ArviZ is content, if that is cheap."""

import arviz as az
import numpy as np
import pytest

from bayes_fl import Problem, sample
from bayes_fl.posterior import _lengthening

PROBLEM = Problem(d=30, k=6, n=3000, noise_var=0.02)


def summary_of(posterior):
    return az.summary(posterior.to_arviz(), round_to="none")


@pytest.fixture(scope="module")
def short():
    return sample(PROBLEM, sampler="mclmc", lengthen=False)


def test_a_small_posterior_passes_arvizs_checks(short, allowance_for_mixing, monkeypatch):
    monkeypatch.setattr(_lengthening, "_ALLOWANCE", allowance_for_mixing)
    long = sample(PROBLEM, sampler="mclmc")
    table = summary_of(long)
    assert len(table) == 8 and {"half_gibbs_error", "overlap[6]", "error_by_chain"} < {*table.index}
    assert table["r_hat"].max() < 1.01 < summary_of(short)["r_hat"].max()
    assert table[["ess_bulk", "ess_tail"]].min(axis=None) > 400 and long.converged and long.mixed
    assert abs(long.error - short.error) < 4 * short.error_se
    # The chains' shares give the error, and ArviZ's standard error of it is near ours.
    assert table["mean"]["error_by_chain"] == pytest.approx(long.error)
    assert table["mcse_mean"]["error_by_chain"] == pytest.approx(long.error_se, rel=0.6)


def test_no_work_is_spent_on_checks_that_are_out_of_reach(short, monkeypatch):
    monkeypatch.setattr(_lengthening, "_ALLOWANCE", 1e3 * _lengthening._OVERHEAD * short.gradients)
    monkeypatch.setattr(_lengthening, "_MIN_ESS", 1e8)
    assert sample(PROBLEM, sampler="mclmc").gradients <= 2 * short.gradients


def test_short_chains_say_what_to_look_at(short):
    posterior = short.to_arviz().posterior
    sides = posterior["error_by_chain"].values.reshape(2, 4, -1)
    between = sides.mean(axis=(1, 2)).var(ddof=1)
    within = np.mean(
        sides.mean(axis=2).var(axis=1, ddof=1) + sides.var(axis=2, ddof=1).mean(axis=1)
    )
    # ArviZ first takes ranks and splits the chains, which changes it a little.
    assert posterior.attrs["nested_rhat"] == pytest.approx(np.sqrt(1 + between / within), abs=0.01)
    assert "R-hat" in posterior.attrs["diagnostics_note"]
