"""A `Model` with inner layers or a varying noise."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

from bayes_fl import Inference, InputError, Model, infer
from bayes_fl.likelihood import NOISE_GAIN, VaryingNoise, get_likelihood
from bayes_fl.model import get_activation

SMALL = Model(8, "gelu", inner=[8], varying_noise=True)


def table(n, seed):
    """Return columns in odd units, labels, and their mean and their noise's deviation."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n, 2))
    mean = 100 + 10 * np.sin(2 * x[:, 0])
    sd = np.exp(0.5 * x[:, 1])
    return 50 + x * [1000, 0.01], mean + sd * rng.standard_normal(n), mean, sd


X, Y, _, _ = table(500, seed=0)


@pytest.fixture(scope="module")
def fit():
    return infer(SMALL, X, Y, budget=40_000)


@pytest.mark.parametrize(("name", "law"), [("gaussian", stats.norm), ("student-t:3", stats.t(3))])
def test_the_varying_noise_has_the_density_and_the_slopes_of_its_law(name, law):
    rng = np.random.default_rng(0)
    y = rng.standard_normal((2, 5))
    f = rng.standard_normal((4, 5))
    noise_var = np.array([[0.3], [2.0]])
    likelihood = VaryingNoise(name, get_likelihood(name))

    def log_density(f):
        sd = np.sqrt(noise_var) * np.exp(NOISE_GAIN * f[2:])
        return law.logpdf((y - f[:2]) / sd) - np.log(sd)

    with jax.enable_x64(True):
        misfit = likelihood.misfit(jnp.array(y), jnp.array(f), jnp.array(noise_var))
        ours = likelihood.log_constant(noise_var) - misfit.squares / noise_var / 2
    np.testing.assert_allclose(ours, log_density(f), rtol=1e-9)
    for output, nudge in enumerate(1e-6 * np.eye(4)[..., None]):
        slope = (log_density(f + nudge) - log_density(f - nudge)).sum(axis=0) / 2e-6
        np.testing.assert_allclose(misfit.residual[output], noise_var[output % 2] * slope, 1e-5)


def test_intervals_follow_the_noise_of_each_row(fit):
    inputs, labels, _, sd = table(2000, seed=1)
    low, high = fit.predict_interval(inputs)
    covered = (low < labels) & (labels < high)
    assert fit.predictions_converged
    # Half of 500 rows give each side's noise, so coverage scatters by about 0.02.
    for side in (sd < 1, sd >= 1):
        assert covered[side].mean() == pytest.approx(0.9, abs=0.06)
    assert np.corrcoef(np.log(high - low), np.log(sd))[0, 1] > 0.9


def test_the_density_of_new_labels_is_near_the_true_one(fit):
    inputs, labels, mean, sd = table(2000, seed=1)
    loss = stats.norm.logpdf(labels, mean, sd) - fit.log_density(inputs, labels)
    constant = stats.norm.logpdf(labels, mean, sd) - stats.norm.logpdf(
        labels, mean, np.std(labels - mean)
    )
    assert -4 * stats.sem(loss) < loss.mean() < constant.mean() / 2
    with pytest.raises(InputError, match="y must have the shape"):
        fit.log_density(inputs, labels[1:])


def test_the_chains_log_likelihood_is_that_of_the_stored_draws(fit):
    groups = fit.to_arviz()
    pointwise = groups.log_likelihood["y"]
    total = groups.posterior["total_log_likelihood"].sel(draw=pointwise["draw"])
    np.testing.assert_allclose(pointwise.sum("row"), total, atol=0.05)


def test_a_saved_fit_predicts_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = Inference.load(tmp_path / "fit.nc", model=SMALL)
    np.testing.assert_array_equal(loaded.predict_interval(X[:9]), fit.predict_interval(X[:9]))
    assert loaded.draws["weights_2"].shape[2:] == (8, 8) and loaded.beta is None


def test_a_checkpoint_goes_on_from_its_draws(tmp_path):
    path = tmp_path / "run.npz"
    first = infer(SMALL, X, Y, budget=6000, checkpoint=path)
    again = infer(SMALL, X, Y, budget=6000, checkpoint=path)
    longer = infer(SMALL, X, Y, budget=8000, checkpoint=path)
    np.testing.assert_array_equal(again.draws["readouts"], first.draws["readouts"])
    last = first.draws["readouts"][0, -1]
    assert np.all(longer.draws["readouts"][0] == last, axis=1).any()
    assert longer.gradients >= 8000 and not first.predictions_converged


def test_the_defaults_depend_on_the_width():
    assert Model() == Model(24, "gelu", inner=(24, 24), varying_noise=True)
    assert Model(3) == Model(3, "tanh2", inner=(), varying_noise=False)
    assert not Model(likelihood="softmax").varying_noise and not Model(noise_var=1).varying_noise


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"readouts": "power:1"}, "Give the width"),
        ({"width": 2, "readouts": "power:1", "inner": [4]}, "neither inner layers"),
        ({"varying_noise": True, "likelihood": "logistic"}, "no noise_var or classes"),
        ({"inner": [4, 4, 4]}, "at most 2 widths"),
    ],
)
def test_bad_models(settings, message):
    with pytest.raises(InputError, match=message):
        Model(**settings)


def test_another_sampler_is_refused():
    with pytest.raises(InputError, match="takes no other"):
        infer(Model(), X, Y, sampler="nuts")


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["logistic", "softmax"])
def test_classes(likelihood):
    """The class is the sign of a product, which no linear model predicts."""
    x = np.random.default_rng(0).standard_normal((900, 2))
    names = np.where(x[:, 0] * x[:, 1] > 0, "same", "other")
    model = Model(8, "gelu", inner=[8], likelihood=likelihood)
    fit = infer(model, x[:400], names[:400], budget=20_000)
    assert np.mean(fit.predict(x[400:]) == names[400:]) > 0.9


@pytest.mark.slow
def test_several_targets_with_heavy_tails_keep_their_own_noises():
    x = np.random.default_rng(0).standard_normal((600, 2))
    noise = np.random.default_rng(1).standard_t(3, (600, 2)) * [0.1, 30]
    targets = pd.DataFrame(np.tanh(x) * [1, 100] + noise, columns=["small", "large"])
    model = Model(8, inner=[8], varying_noise=True, likelihood="student-t:3")
    fit = infer(model, x, targets, budget=20_000)
    assert fit.noise_var == pytest.approx([0.01, 900], rel=4 * np.sqrt(4 / 600))
    assert fit.predict_interval(x[:3])[0].shape == (3, 2)


@pytest.mark.slow
def test_it_agrees_with_numpyros_nuts():
    """The chain has no Metropolis test and moving coordinates, so this bounds its bias."""
    x, y, _, _ = table(60, seed=2)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = (y - y.mean()) / y.std()
    gelu = get_activation("gelu")
    intercept_sd = np.sqrt(1 + 10 * gelu.hermite[0] ** 2 / gelu.variance)

    def layer(name, hidden, units, bias_sd):
        inputs = hidden.shape[1]
        rows = numpyro.sample(name, dist.Normal(0, 1.1 / inputs**0.5).expand((inputs, units)))
        return hidden @ rows + numpyro.sample(
            f"{name} bias", dist.Normal(0, bias_sd).expand((1, units))
        )

    def written_out():
        hidden = gelu.standardised(layer("first", x, 8, 1.0))
        f = layer("last", gelu(layer("second", hidden, 8, 1.0)), 2, intercept_sd)
        log_noise = numpyro.sample("log_noise", dist.Uniform(np.log(1e-6), np.log(1e6)))
        numpyro.deterministic("f", f[:, 0])
        numpyro.sample(
            "y", dist.Normal(f[:, 0], jnp.exp(log_noise / 2 + NOISE_GAIN * f[:, 1])), obs=y
        )

    nuts = numpyro.infer.MCMC(
        numpyro.infer.NUTS(written_out), num_warmup=500, num_samples=1500, progress_bar=False
    )
    nuts.run(jax.random.key(0))
    theirs = np.asarray(nuts.get_samples()["f"])
    fit = infer(SMALL, x, y, budget=150_000)
    rows = [
        np.argmin(np.abs(x - probe).sum(axis=1))
        for probe in fit.to_arviz().constant_data["probe_inputs"].to_numpy()
    ]
    ours = fit.draws["prediction"].reshape(-1, len(rows))
    theirs = theirs[:, rows]
    # Each has an ESS of some hundreds, which gives a mean to 0.1 and a deviation to 7% of the sd.
    assert (
        np.sqrt(np.mean((ours.mean(axis=0) - theirs.mean(axis=0)) ** 2 / theirs.var(axis=0))) < 0.2
    )
    assert np.mean(ours.std(axis=0) / theirs.std(axis=0)) == pytest.approx(1, abs=0.07)
