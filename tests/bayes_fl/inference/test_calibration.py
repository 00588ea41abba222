"""The hierarchical model against its copy in plain NumPyro.

Tolerances are 4 standard errors, or p = 0.001.
"""

from functools import partial
from itertools import permutations, product
from pathlib import Path

import jax
import numpy as np
import numpyro
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import special, stats

from bayes_fl import Model, Problem, infer
from bayes_fl.inference._model import InferOptions as Options
from bayes_fl.inference._network import SampledNetwork
from bayes_fl.inference._prior import Prior, constrain, symmetry_moves
from bayes_fl.inference._run import run
from bayes_fl.inference._scaling import Scaling
from bayes_fl.inference.tables import Data, spaced
from bayes_fl.mcmc import SAMPLERS, diagnose
from bayes_fl.model import get_activation

D, K, N = 2, 3, 20
RANKS = 8
RUNS = 160
UNSCALED = Scaling(
    np.zeros(D), np.eye(D), 0.0, 1.0
)  # a prior that is scaled to the labels cannot also draw them


@pytest.fixture
def model(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])
    from scripts.common.hierarchy import hierarchy

    return partial(hierarchy, width=K)


def test_the_density_is_numpyros(model):
    """Less a constant, with the Jacobian of the coordinates by finite differences.

    Its gradient is checked likewise.
    """
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((N, D)), rng.standard_normal(N)
    sampled, prior = (
        SampledNetwork(Model(K), Data(X, y, None), UNSCALED, "float64"),
        Prior(get_activation("tanh2"), K),
    )
    target, points = (
        sampled.target(sampled.coordinates(prior.draw(4, D, rng).flat())),
        prior.draw(3, D, rng).flat(),
    )
    steps = 1e-6 * np.eye(points.shape[1])

    @jax.jit
    def evaluate(position):
        return *target.evaluate(position), target._decoded(position)[0].flat()

    def sites(point):
        drawn = prior.unflatten(np.asarray(point))
        named = dict(zip(("mean", "beta", "scatter"), constrain(drawn.hyper), strict=True))
        named |= {"weights": drawn.rows, "biases": drawn.biases, "readouts": drawn.readouts}
        return named | {"intercept": drawn.intercept, "noise_var": np.exp(drawn.log_noise)}

    gaps, joint = [], jax.jit(lambda values: log_density(model, (X, y), {}, values)[0])
    with jax.enable_x64(True):
        for position in np.asarray(jax.jit(jax.vmap(target.position))(points)):
            (value, gradient, point), up, down = (
                evaluate(position),
                *([*map(evaluate, position + x)] for x in (steps, -steps)),
            )
            np.testing.assert_allclose(
                gradient, [(a[0] - b[0]) / 2e-6 for a, b in zip(up, down, strict=True)], 1e-4, 1e-4
            )
            ends = [
                [np.hstack([*map(np.ravel, sites(one[2]).values())]) for one in side]
                for side in (up, down)
            ]
            volume = np.log(np.linalg.svdvals(np.subtract(*ends) / 2e-6)).sum()
            gaps.append(value - joint(sites(point)) - volume)
    assert np.ptp(gaps) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["relu", "tanh2"])
def test_the_moves_keep_the_function_and_the_prior(activation):
    prior, rng, count = Prior(get_activation(activation), 5), np.random.default_rng(0), 4000
    before, fresh = prior.draw(count, D, rng), prior.draw(count, D, rng)

    def moves(key, drawn):
        def move(index, one):
            return symmetry_moves(jax.random.fold_in(key, index), prior, one, np.ones(D))

        return jax.lax.fori_loop(0, 4, move, drawn)

    after = jax.device_get(
        jax.jit(jax.vmap(moves))(jax.random.split(jax.random.key(0), count), before)
    )

    def output(drawn):
        return np.sum(
            drawn.readouts * prior.activation(drawn.rows @ np.array([0.3, -1]) + drawn.biases),
            axis=1,
        )

    def statistics(drawn):
        mean, sd = prior.readout_law(drawn.hyper, drawn.ranks)
        return (
            *drawn.hyper.T,
            np.sum(((drawn.readouts - mean) / sd) ** 2, axis=1),
            np.sum(drawn.rows**2, axis=(1, 2)),
        )

    np.testing.assert_allclose(output(after), output(before), atol=1e-4)
    assert (
        np.mean(after.ranks != before.ranks) > 0.1
        and np.mean(after.hyper != np.float32(before.hyper)) > 0.9
    )
    assert (
        min(
            stats.ks_2samp(*pair).pvalue
            for pair in zip(statistics(after), statistics(fresh), strict=True)
        )
        > 1e-3
    )


def calibration(model, **wrong):
    """p-values for the truth's ranks among draws from random starts, as in Talts et al.,
    arXiv:1804.06788.

    There are two tests, each for the noise variance and for beta: that the ranks are uniform, and
    that their mean is central. The truths come from the prior, except that each site in `wrong` is
    multiplied by its factor.
    """
    X = np.random.default_rng(0).standard_normal((N, D))
    truths = Predictive(model, num_samples=RUNS)(jax.random.key(0), X)
    truths = {name: truths[name] * factor for name, factor in wrong.items()}
    truths |= Predictive(model, truths, num_samples=RUNS)(jax.random.key(1), X)
    ranks, shares_below, passed, narrowing = [], [], 0, []
    for index, y in enumerate(np.asarray(truths["y"], float)):
        sampled = SampledNetwork(Model(K), Data(X, y, None), UNSCALED, "float32")
        state, verdict, _ = run(sampled, "random", Options(min_ess=20, budget=150_000, seed=index))
        draws = np.array([state.trace.arrays[name].ravel() for name in ("noise_var", "beta")])
        assert draws.shape[1] >= RANKS - 1  # with fewer, the high ranks cannot occur
        truth = np.array([[truths[name][index]] for name in ("noise_var", "beta")])
        ranks.append(np.sum(draws[:, spaced(draws.shape[1], RANKS - 1)] < truth, axis=1))
        shares_below.append(np.mean(draws < truth, axis=1))
        narrowing.append(np.log(draws).std(axis=1))
        passed += verdict.converged
    counts = [np.bincount(column, minlength=RANKS) for column in np.transpose(ranks)]
    uniform = stats.chisquare(counts, axis=1).pvalue
    central = stats.ttest_1samp(shares_below, 0.5).pvalue
    print(
        f"{wrong}: ranks of noise_var and beta {counts}, p {uniform}; {passed} of {RUNS} "
        "runs converged"
    )
    print(f"mean share of draws below the truth {np.mean(shares_below, axis=0)}, p {central}")
    print(
        f"mean posterior sd of their logarithms {np.mean(narrowing, axis=0)}, against the "
        "prior's 2.5 and 0.80"
    )
    return uniform, central


@pytest.mark.slow
def test_the_noise_and_beta_are_calibrated(model):
    assert np.min(calibration(model)) > 1e-3


@pytest.mark.slow
def test_calibration_fails_with_a_wrong_prior(model):
    """The data fix log noise_var to 0.3, so this prior moves its posterior by only 0.3 log(1e4) /
    2.5^2 = 0.44 sd.

    That is over 5 standard errors of the mean rank. The test of uniformity spreads its power over
    all departures, and would often miss it.
    """
    _, central = calibration(model, beta=3.0, noise_var=1e4)
    assert central.max() < 1e-3


def in_any_order(X, y, *, width):
    """NUTS keeps the units' order and signs, whereas `infer` moves between them.

    So this prior sums over them.
    """
    from scripts.common.hierarchy import hierarchy

    readouts = numpyro.handlers.trace(hierarchy).get_trace(X, y, width=width)["readouts"]
    log_prior, value = readouts["fn"].log_prob, readouts["value"]
    orders, signs = (
        np.array([*permutations(range(width))]),
        np.array([*product((1, -1), repeat=width)]),
    )
    numpyro.factor(
        "images", jax.nn.logsumexp(log_prior(signs[:, None] * value[orders])) - log_prior(value)
    )


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_it_agrees_with_stock_nuts(sampler, model, monkeypatch):
    """Readouts on a power law would draw the prior's scatter into a funnel, where NUTS diverges and
    is no reference.
    """
    from scripts.common.hierarchy import standardised
    from scripts.measurements.infer_speed import gaps, invariants, stock_nuts

    monkeypatch.setattr("scripts.measurements.infer_speed.hierarchy", in_any_order)
    X, y = standardised(*Problem(d=6, k=3, n=300, noise_var=0.02, readout=[1, 1, 0.35]).draw()[1:])
    result = infer(Model(3), X, y, sampler=sampler, min_ess=400, max_draws=2000)
    reference, cost = stock_nuts(result, X, y, 500, 2000)
    assert cost["divergences"] < 0.01 * reference["beta"].size
    found = gaps(invariants(result.draws, X, y), invariants(reference, X, y))
    print(
        result.reasons,
        f"largest of {len(found)} differences: {np.abs([*found.values()]).max():.1f} "
        "standard errors",
    )
    assert np.abs([*found.values()]).max() < 4


@pytest.mark.slow
def test_a_linear_model_with_everything_given_has_its_mixture_of_gaussian_posteriors():
    """It has one for each white share, which a grid integrates out."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12, 2)) @ [[1, 0.9], [0, 30]] + [5, -100]
    y = 40 + 3 * X[:, 0] + 2 * rng.standard_normal(12)
    result = infer(
        Model(2, "linear", readouts=[1.5, -2], noise_var=9), X, y, min_ess=200, max_draws=2000
    )
    columns = stats.zscore(X)
    isotropic = columns @ columns.T / 2
    white = columns @ np.linalg.solve(np.corrcoef(X.T), columns.T) / 2
    logits = np.linspace(-15, 9, 97)
    shares = special.expit(logits)[:, None, None]
    kernels = 2.5**2 * ((1 - shares) * isotropic + shares * white + 0.25) + y.var()
    covariances = kernels + 9 * np.eye(12)
    evidences = [stats.multivariate_normal(cov=one).logpdf(y - y.mean()) for one in covariances]
    chances = special.softmax(evidences + stats.norm(-3, 2).logpdf(logits))
    gains = kernels @ np.linalg.inv(covariances)
    means = gains @ (y - y.mean())
    mean = chances @ means
    variance = chances @ (9 * np.diagonal(gains, axis1=1, axis2=2) + (means - mean) ** 2)
    slopes, offsets = (
        np.einsum("u,cdu...->cd...", [1.5, -2], result.draws[name])
        for name in ("weights", "biases")
    )
    outputs = slopes @ X.T + (offsets + result.draws["intercept"])[..., None]
    standard = (outputs - y.mean() - mean) / np.sqrt(variance)
    for series in np.moveaxis(standard, 2, 0):
        first, second = diagnose(series), diagnose(series**2)
        assert abs(first.mean) < 4 * first.se and abs(second.mean - 1) < 4 * second.se
    assert result.converged and result.features == 0 and result.beta is None
