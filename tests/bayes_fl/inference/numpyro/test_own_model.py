"""For a NumPyro model that is unlike ours, `infer` gives the right number, or refuses."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

from bayes_fl import InputError, infer
from bayes_fl.inference._curvature import Height, climb, fit_mixing, fit_scales
from bayes_fl.inference._pointwise import leave_one_out, pareto_limit
from bayes_fl.inference.numpyro import Fitted, Form, OwnFunction, OwnPredictor
from bayes_fl.inference.tables import probe_rows
from bayes_fl.mcmc import diagnose

RNG = np.random.default_rng(0)
X = RNG.standard_normal((40, 1))
Y = 2 * X[:, 0] + 0.3 * RNG.standard_normal(40)
NEW = RNG.standard_normal((5, 1))


def regression(law, site="slope"):
    def model(X, y=None):
        numpyro.sample("y", law(numpyro.sample(site, dist.Normal(0, 10)), X[:, 0], y), obs=y)

    return model


def plain(slope, x, y):
    return dist.Normal(slope * x, 0.3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (regression(plain, "draw"), {}, "a site named 'draw'"),
        (regression(plain), {"sampler": "mclmc"}, "mclmc needs at least two unknowns"),
        (
            regression(lambda slope, x, y: dist.MultivariateNormal(slope * x, np.eye(40))),
            {},
            "one joint law",
        ),
        (
            regression(lambda slope, x, y: dist.Normal(slope * x[:, None])),
            {},
            "must have the shape of y",
        ),
        (
            regression(lambda slope, x, y: dist.LogNormal(slope * x)),
            {},
            "inside the support of the site 'y'",
        ),
    ],
)
def test_it_is_refused_before_it_starts(model, options, message, monkeypatch):
    monkeypatch.delattr("bayes_fl.inference._run.warm_up")
    with pytest.raises(InputError, match=message):
        infer(model, X, Y, **options)


def predictor(law):
    """Of a run in which every draw of the slope was 2."""
    rows = probe_rows(len(Y), 16)
    recorded = np.broadcast_to(law(2.0, X[:, 0], Y).mean, Y.shape)[rows]
    draws = {"slope": np.full((2, 128), 2.0), "prediction": np.broadcast_to(recorded, (2, 128, 16))}
    own = OwnFunction(regression(law), "y", ["slope"], "float32", Form())
    return OwnPredictor(own, draws, Fitted(len(Y), Y, X[rows], Y[rows]))


@pytest.mark.parametrize(
    "mean",
    [
        lambda x, y: x / x.max(),
        lambda x, y: x + np.arange(len(x)),
        lambda x, y: x + (0 if y is None else y.mean()),
        lambda x, y: x + np.linspace(0, 1, 40),
    ],
)
def test_a_model_that_couples_its_rows_predicts_only_those(mean):
    fitted = predictor(lambda slope, x, y: dist.Normal(slope * mean(x, y)))
    np.testing.assert_allclose(fitted.mean(X), 2 * mean(X[:, 0], Y), atol=1e-5)
    with pytest.raises(InputError, match="that it was fitted on"):
        fitted.mean(NEW)


def test_a_scale_from_the_other_rows_spoils_only_the_interval():
    fitted = predictor(lambda slope, x, y: dist.Normal(slope * x, y.std()).to_event(1))
    np.testing.assert_allclose(fitted.mean(NEW), 2 * NEW[:, 0], atol=1e-5)
    with pytest.raises(InputError, match="depends on the other rows"):
        fitted.quantiles(NEW, [0.1, 0.9])
    shares = stats.norm.cdf(fitted.quantiles(X, [0.1])[0], 2 * X[:, 0], Y.std())
    assert shares.mean() == pytest.approx(0.1, abs=4 * 0.3 / np.sqrt(4096 * len(X)))


def test_leaving_out_rows_whose_weights_tie():
    """A normal mean has a closed form. A masked row adds 0, and a certain one its constant."""
    means = Y.mean() + RNG.standard_normal((4, 250, 1)) * 2 / np.sqrt(40)
    each_row = np.dstack(
        [stats.norm.logpdf(Y, means, 2), np.zeros((4, 250)), np.full((4, 250), -1.5)]
    )
    each_row[0, :3, -2] = -1e-7
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / 39, 2 * np.sqrt(40 / 39)).sum() - 1.5
    found = leave_one_out(each_row, 42)
    assert found.elpd == pytest.approx(exact, abs=4 * np.sqrt(2 / 1000)) and not found.doubts


def test_the_pareto_limit_follows_the_number_of_draws():
    assert (pareto_limit(100), pareto_limit(10**4)) == (0.5, 0.7)

    def codes(draws):
        weights = stats.genpareto.ppf((np.arange(draws) + 0.5) / draws, 0.6)
        return [doubt.code for doubt in leave_one_out(-np.log(weights).reshape(2, -1, 1), 1).doubts]

    assert codes(64) == ["pareto"] and codes(4000) == []


def test_the_start_and_the_coordinates_suit_a_distant_and_narrow_gaussian():
    root = np.array([[1e-3, 0, 0], [50, 0.01, 0], [1, 1, 1]])
    precision, centre = np.linalg.inv(root @ root.T), np.array([3, 1e3, -40])

    def density(point):
        gradient = precision @ (centre - point)
        value = -(centre - point) @ gradient / 2
        return Height(value, gradient, value)

    point = climb(density, np.zeros(3), RNG)
    assert density(point).log_density > -4
    scales = fit_scales(density, point[None], RNG)
    frame = scales[:, None] * fit_mixing(density, point[None], scales, RNG)
    np.testing.assert_allclose(frame.T @ precision @ frame, np.eye(3), atol=1e-3)


@pytest.mark.slow
def test_large_offsets_keep_their_digits_and_a_failure_keeps_the_run(monkeypatch):
    start = np.round(1.7e9 + RNG.uniform(0, 3e7, 200))
    duration = np.round(RNG.normal(600, 20, 200))
    labels = 1e7 + 0.1 * duration + 0.1 * RNG.standard_normal(200)

    def model(X, y=None):
        level, slope = (numpyro.sample(name, dist.Normal(0, 1e8)) for name in ("level", "slope"))
        numpyro.sample("y", dist.Normal(level + slope * (X[:, 1] - X[:, 0]), 0.1), obs=y)

    monkeypatch.setattr("bayes_fl.inference._collect.leave_one_out", None)
    times = np.column_stack([start, start + duration])
    fit = infer(model, times, labels)
    assert fit.converged and fit.settings["options"]["dtype"] == "float64"
    assert fit.elpd_loo is None and fit.warning_codes == ("incomplete",)
    line = np.polynomial.Polynomial.fit(duration, labels, 1).convert()
    found = diagnose(fit.draws["slope"])
    assert abs(found.mean - line.coef[1]) < 4 * found.se
    np.testing.assert_allclose(
        fit.predict(times[:5]), line(duration[:5]), atol=4 * fit.diagnostics["prediction_sd"] / 10
    )
    blurred = infer(model, times, labels, dtype="float32", budget=500)
    assert "float32 may blur what varies in column 0, column 1, the target" in " ".join(
        blurred.warnings
    )
