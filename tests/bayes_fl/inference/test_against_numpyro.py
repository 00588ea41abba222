"""Models as NumPyro's users write them, through `infer` and through stock NUTS with ArviZ, to 4
standard errors.
"""

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from numpyro.infer import MCMC, NUTS, Predictive, log_likelihood
from numpyro.infer.reparam import LocScaleReparam
from scipy.special import softmax

from bayes_fl import Inference, InputError, infer
from bayes_fl.formats import open_in_arviz
from bayes_fl.mcmc import diagnose

N, NEW, REPEATS = 120, 6, 32
RNG = np.random.default_rng(0)
X = RNG.standard_normal((N + NEW, 2))
SIGNAL, NOISE = X @ [1, -0.5], RNG.standard_normal(N + NEW)
GROUP = RNG.integers(6, size=N + NEW)
GROUPED = np.column_stack([X[:, 0], GROUP])
AGES = 50 + 10 * X
MEANS = AGES.mean(axis=0)


def slopes(scale=2.0):
    with numpyro.plate("inputs", 2):
        return numpyro.sample("slopes", dist.Normal(0, scale))


def support_sum_and_mask(X, y=None):
    level = numpyro.sample("level", dist.Uniform(X.min(), X.max()))
    mean = level + (X - MEANS) @ slopes()
    numpyro.deterministic("total", mean.sum())
    numpyro.deterministic("prediction", mean)
    with (
        numpyro.plate("rows", len(X)),
        numpyro.handlers.mask(mask=True if y is None else y != -100),
    ):
        numpyro.sample("y", dist.Normal(mean, 3.0), obs=y)


def uncentred(X, y=None):
    level = numpyro.sample("level", dist.Normal(0, 1000))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(10))
    numpyro.sample(
        "y", dist.Normal(numpyro.deterministic("mu", level + X @ slopes(100)), sigma), obs=y
    )


def centres_its_inputs(X, y=None):
    sigma = numpyro.sample("sigma", dist.Exponential(1))
    numpyro.sample("y", dist.Normal((X - X.mean(0)) / X.std(0) @ slopes(), sigma), obs=y)


def robust(X, y=None):
    df = numpyro.sample("df", dist.Gamma(2, 0.1))
    numpyro.sample(
        "y", dist.StudentT(df, X @ slopes(), numpyro.sample("scale", dist.HalfNormal(1))), obs=y
    )


def cauchy(X, y=None):
    numpyro.sample("y", dist.Cauchy(X @ slopes(), numpyro.sample("scale", dist.LogNormal())), obs=y)


def logistic(X, y=None):
    numpyro.sample(
        "y", dist.Bernoulli(logits=numpyro.sample("bias", dist.Normal()) + X @ slopes(5)), obs=y
    )


def counts(X, y=None):
    rate = jnp.exp(numpyro.sample("level", dist.Normal(0, 100)) + X @ slopes(100))
    numpyro.sample(
        "y", dist.NegativeBinomial2(rate, numpyro.sample("shape", dist.Gamma(2, 0.5))), obs=y
    )


def ordered(X, y=None):
    cuts = dist.TransformedDistribution(
        dist.Normal(0, 2).expand([2]), dist.transforms.OrderedTransform()
    )
    numpyro.sample("y", dist.OrderedLogistic(X @ slopes(), numpyro.sample("cuts", cuts)), obs=y)


def classes(X, y=None):
    weights = numpyro.sample("weights", dist.Normal(0, 2).expand((2, 3)).to_event(2))
    numpyro.sample("y", dist.Categorical(logits=X @ weights), obs=y)


@numpyro.handlers.reparam(config={"effect": LocScaleReparam(0)})
def groups_counted_by_numpy(X, y=None):
    group = X[:, 1].astype(int)
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    with numpyro.plate("groups", max(6, len(np.unique(group)))):
        effect = numpyro.sample("effect", dist.Normal(0, spread))
    numpyro.sample(
        "y", dist.Normal(effect[group] + numpyro.sample("slope", dist.Normal()) * X[:, 0], 1), obs=y
    )


def prior_from_labels(X, y=None):
    numpyro.sample("y", dist.Laplace(X @ slopes(2.5 * y.std()), 0.5), obs=y)


def no_formula_for_the_mean(X, y=None):
    logs = dist.Normal(X @ slopes(), numpyro.sample("sigma", dist.HalfNormal(1)))
    numpyro.sample("y", dist.TransformedDistribution(logs, dist.transforms.ExpTransform()), obs=y)


def simplex_and_flat_prior(X, y=None):
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(2)))
    size = numpyro.sample("size", dist.ImproperUniform(dist.constraints.positive, (), ()))
    numpyro.sample("y", dist.Normal(size * X @ shares, 0.5), obs=y)


def ignores_its_inputs(X, y=None):
    numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.Gamma(0.001, 0.001))), obs=y)


def saturating_curve(X, y=None):
    top = numpyro.sample("top", dist.LogNormal(5, 2))
    half = numpyro.sample("half", dist.LogNormal(0, 2))
    shape = numpyro.sample("shape", dist.Exponential(0.01))
    numpyro.sample("y", dist.Gamma(shape, shape * (half + X[:, 0]) / (top * X[:, 0])), obs=y)


DOSES = np.exp(X)
CASES = {
    support_sum_and_mask: (
        AGES,
        np.where(np.arange(N + NEW) % 9, 78 + 10 * SIGNAL + 3 * NOISE, -100),
    ),
    uncentred: (AGES, 1700 + 100 * SIGNAL + 30 * NOISE),
    centres_its_inputs: (AGES, SIGNAL + 0.3 * NOISE),
    robust: (X, SIGNAL + 0.3 * RNG.standard_t(3, N + NEW)),
    cauchy: (X, SIGNAL + 0.1 * RNG.standard_cauchy(N + NEW)),
    logistic: (X, 3 * SIGNAL + RNG.logistic(size=N + NEW) > 0),
    counts: (X, RNG.poisson(np.exp(2 + SIGNAL) * RNG.gamma(4, 1 / 4, N + NEW))),
    ordered: (X, np.digitize(2 * SIGNAL + RNG.logistic(size=N + NEW), [-1, 1])),
    classes: (X, (X @ [[2, -2, 0], [0, 1, -2]] + RNG.gumbel(size=(N + NEW, 3))).argmax(axis=1)),
    groups_counted_by_numpy: (GROUPED, X[:, 0] + 0.5 * RNG.standard_normal(6)[GROUP] + NOISE),
    prior_from_labels: (X, SIGNAL + RNG.laplace(0, 0.5, N + NEW)),
    no_formula_for_the_mean: (X, np.exp(SIGNAL + 0.5 * NOISE)),
    simplex_and_flat_prior: (X, X @ [2, 1] + 0.5 * NOISE),
    ignores_its_inputs: (X, RNG.poisson(40, N + NEW)),
    saturating_curve: (
        DOSES,
        200 * DOSES[:, 0] / (0.7 + DOSES[:, 0]) * RNG.gamma(50, 1 / 50, N + NEW),
    ),
}
QUICK = support_sum_and_mask


def means_and_errors(draws):
    """Of each element of an array of shape (chain, draw, ...)."""
    elements = np.moveaxis(np.reshape(draws, (*draws.shape[:2], -1)), 2, 0)
    return np.transpose([diagnose(series)[:2] for series in elements])


def loo_error(each_row):
    """The Monte Carlo error of importance sampling's sum, to first order in the weights."""
    weights = softmax(-np.asarray(each_row, float), axis=(0, 1)) * each_row[..., 0].size
    return diagnose(weights.sum(axis=2)).se


def arviz_loo(draws, each_row):
    axes = ("chain", "draw", "row")
    counted = each_row[
        ..., each_row.any(axis=(0, 1))
    ]  # ArviZ 1.x cannot smooth a masked row's weights
    first = next(iter(draws.values())).reshape(*each_row.shape[:2], -1)
    coords = {"chain": [0], "draw": np.arange(each_row.shape[1])}
    groups = {
        "posterior": xr.Dataset({"site": (axes[:2], np.asarray(first[..., 0]))}, coords),
        "log_likelihood": xr.Dataset({"y": (axes, counted)}, coords),
    }
    loo = az.loo(open_in_arviz(bytes(xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))))
    return loo.elpd_loo if az.__version__.startswith("0.") else loo.elpd


def stock_run(model, inputs, labels):
    """Its draws, and their log likelihoods as one chain.

    One compilation is faster than one for each operation.
    """

    def run(key):
        stock = MCMC(NUTS(model), num_warmup=500, num_samples=1500, progress_bar=False)
        stock.run(key, inputs, labels)
        draws = stock.get_samples()
        return draws, log_likelihood(model, draws, inputs, labels)["y"][None]

    return jax.device_get(jax.jit(run)(jax.random.key(0)))


def stock_labels(model, draws, inputs, labels):
    """Of shape (draw, repeat, row)."""
    repeated = {name: np.repeat(values, REPEATS, axis=0) for name, values in draws.items()}
    # A model that reads its labels gets them, and is kept from observing them.
    free = numpyro.handlers.uncondition(model) if model is prior_from_labels else model
    given = labels if model is prior_from_labels else None

    def predict(draws):
        return Predictive(free, draws, return_sites=["y"], parallel=True)(
            jax.random.key(1), inputs, given
        )["y"]

    found = jax.jit(predict)(repeated)
    return np.asarray(found, float).reshape(-1, REPEATS, len(inputs))


@pytest.mark.parametrize(
    "model",
    [pytest.param(model, marks=() if model is QUICK else pytest.mark.slow) for model in CASES],
)
def test_it_agrees_with_stock_numpyro(model, tmp_path):
    all_inputs, all_labels = CASES[model]
    inputs, labels = all_inputs[:N], all_labels[:N]
    fit = infer(model, inputs, labels)
    assert fit.converged and fit.predictions_converged, fit.reasons
    draws, each_row = stock_run(model, inputs, labels)

    gaps = {}
    for name, values in draws.items():
        if name == "prediction":  # the result has its own of that name
            assert "site 'prediction' is left out" in " ".join(fit.warnings)
            continue
        (ours, our_se), (theirs, their_se) = (
            means_and_errors(fit.draws[name]),
            means_and_errors(values[None]),
        )
        gaps[name] = (ours - theirs) / np.hypot(our_se, their_se)

    se = np.hypot(loo_error(each_row), loo_error(fit.to_arviz().log_likelihood["y"].to_numpy()))
    gaps["elpd_loo"] = (fit.elpd_loo - arviz_loo(draws, each_row)) / se

    fit.save(tmp_path / "fit.nc")
    loaded = Inference.load(tmp_path / "fit.nc", model=model)
    new = inputs if model is centres_its_inputs else all_inputs[N:]
    if model in (centres_its_inputs, classes):
        with pytest.raises(
            InputError, match="no mean" if model is classes else "depends on the other rows"
        ):
            loaded.predict(all_inputs[N:])
    if model is not classes:
        fresh = stock_labels(model, draws, new, labels[:NEW])
        centres = np.median(fresh, axis=1) if model is cauchy else fresh.mean(axis=1)
        theirs, their_se = means_and_errors(centres[None])
        our_se = centres.std(axis=0) / np.sqrt(min(256, fit.diagnostics["ess"]["prediction"]))
        gaps["predictions"] = (loaded.predict(new) - theirs) / np.hypot(our_se, their_se)

    worst = {name: round(float(np.abs(gap).max()), 1) for name, gap in gaps.items()}
    print(
        f"{fit.settings['model']['function']}: {fit.gradients:,} gradients; gaps in "
        f"standard errors {worst}"
    )
    assert all(gap < 4 for gap in worst.values()), worst
