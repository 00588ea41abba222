"""The verdict on the predictions passes chains that predict alike, and fails all others."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import signal

from bayes_fl import Inference, infer
from bayes_fl.inference._model import checked_options
from bayes_fl.inference._verdict import agreement, predictions_converged
from bayes_fl.verdict import Finding, Verdict

NOT_MIXED = Verdict.of((Finding("rhat", "R-hat of beta is 2"),))
X = np.random.default_rng(0).standard_normal((100, 1))
Y = X[:, 0] + 0.1 * np.random.default_rng(1).standard_normal(100)


def passes(prediction=0.0, log_likelihood=0.0, diverging=0.0, shape=(4, 200)):
    rng = np.random.default_rng(0)
    draws = {
        "prediction": rng.normal(size=(*shape, 64)) + prediction,
        "log_likelihood": rng.normal(size=shape) + log_likelihood,
        "diverging": rng.random(shape) < diverging,
    }
    return predictions_converged(draws, NOT_MIXED)


def test_each_check_of_the_predictions_can_fail():
    one_apart = np.array([0, 0, 0, 1.0])[:, None]
    assert passes() and passes(prediction=0.5 * one_apart[..., None])
    assert not passes(prediction=2 * one_apart[..., None])
    assert not passes(prediction=np.linspace(0, 3, 200)[:, None])  # a drift that all chains share
    assert not passes(log_likelihood=10 * one_apart)
    assert not passes(diverging=0.05)
    assert not passes(shape=(4, 20))
    assert not passes(
        prediction=2 * (np.arange(64) % 2)[:, None, None], shape=(64, 40)
    )  # more chains weigh no modes


def test_the_standard_error_holds_what_one_chain_cannot_show():
    """Each chain has an offset of its own, and the true mean is 0.

    Every probe is an independent trial.
    """
    rng, probes = np.random.default_rng(0), 4000
    series = signal.lfilter([1], [1, -0.9], rng.normal(size=(4, 100, probes)), axis=1) + rng.normal(
        size=(4, 1, probes)
    )
    ratio = np.mean(series.mean(axis=(0, 1)) ** 2) / agreement(series).standard_error ** 2
    assert ratio == pytest.approx(1, abs=4 * np.sqrt((2 + 2 / 3) / probes))


@pytest.mark.parametrize(
    ("given", "stored", "expected"),
    [
        ({}, None, (4, 64, True)),
        ({"chains": 2}, None, (2, 64, True)),
        ({"min-ess": 100, "max_rhat": 1.05, "chains": None}, None, (4, 64, True)),
        ({"max_rhat": 1.01}, None, (4, 64, False)),
        ({}, {"chains": 2, "probes": 16}, (2, 16, True)),
        ({"min_ess": 200}, {"chains": 4, "probes": 64}, (4, 64, False)),
    ],
)
def test_criteria_only_lengthen_a_run_and_a_checkpoint_keeps_its_shapes(given, stored, expected):
    options = checked_options(given, stored)
    assert (options.chains, options.probes, options.stops_early) == expected


def two_modes(X, y=None):
    """The sign of `root` changes no prediction."""
    root = numpyro.sample("root", dist.Normal())
    numpyro.sample("y", dist.Normal(root**2 * X[:, 0], 0.1), obs=y)


def two_predictions(X, y=None):
    """Here one sign also adds a level, which the data would rule out if a chain could leave that
    mode.
    """
    root = numpyro.sample("root", dist.Normal())
    numpyro.sample("y", dist.Normal(root**2 * X[:, 0] + 0.2 * (root < 0), 0.1), obs=y)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "alike"), [(two_modes, True), (two_predictions, False)])
def test_a_run_in_different_modes_stops_and_says_whether_it_predicts(model, alike, tmp_path):
    fit = infer(model, X, Y, chains=8, checkpoint=tmp_path / "run.npz")
    assert len(set(np.sign(fit.draws["root"][:, -1]))) == 2
    assert (fit.converged, fit.predictions_converged) == (False, alike)
    assert fit.failed_checks[0] == "modes" and ("predictions" in fit.failed_checks) != alike
    assert fit.gradients < fit.settings["options"]["budget"] / 4
    exact = X[:5, 0] * (X[:, 0] @ Y) / (X[:, 0] @ X[:, 0])
    assert (
        np.allclose(fit.predict(X[:5]), exact, atol=4 * fit.diagnostics["prediction_sd"] / 10)
        == alike
    )
    fit.save(tmp_path / "fit.nc")
    assert Inference.load(tmp_path / "fit.nc").predictions_converged == alike
    if alike:
        longer = infer(
            model, X, Y, min_ess=101, budget=fit.gradients + 20_000, checkpoint=tmp_path / "run.npz"
        )
        assert longer.gradients >= fit.gradients + 20_000 and longer.predictions_converged
