"""ArviZ's groups for each row, where a network has several outputs."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

from bayes_fl import Problem, sample


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"outputs": 3}, {"outputs": 3, "likelihood": "softmax"}, {"architecture": "attention"}],
    ids=["outputs", "softmax", "attention"],
)
def test_a_row_has_one_log_likelihood_and_loo_runs(settings):
    problem = Problem(d=4, k=2, n=60, noise_var=0.1, **settings)
    _, X, y = problem.draw()
    data = sample(problem, pointwise=True, budget=6000).to_arviz()
    network = problem.model.network(data.predictor["weights"][0, 0].to_numpy())
    means = network.predict(X)
    fresh = data.posterior_predictive["y"]
    if "likelihood" in settings:
        expected = np.log(means[np.arange(60), y.astype(int)])
        assert fresh.dtype.kind == "i"
    else:
        law = stats.norm(means, np.sqrt(0.1))
        expected = law.logpdf(y).sum(axis=1)
        assert stats.kstest(law.cdf(fresh[0, 0]).ravel(), "uniform").pvalue > 1e-3
    np.testing.assert_allclose(data.log_likelihood["y"][0, 0], expected, atol=1e-4)
    np.testing.assert_array_equal(data.observed_data["y"], y)
    assert fresh.shape[2:] == data.prior_predictive["y"].shape[2:] == y.shape
    loo = az.loo(data)
    assert np.isfinite(loo.elpd_loo if az.__version__.startswith("0.") else loo.elpd)
