"""The sampler with classes, heavy tails and inner layers, against NumPyro, identities and published
limits.
"""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density as numpyro_density
from scipy import stats

import bayes_fl
from bayes_fl import InputError, Problem, numpyro_model, sample
from bayes_fl.density import Targets
from bayes_fl.mcmc import log_density
from bayes_fl.posterior import resolve_options
from bayes_fl.posterior._sample import sample_instance

SMALL = Problem(d=6, k=2, n=60, noise_var=0.1, rows="gaussian")
RANKS = 8
KINDS = {
    "sign": {"likelihood": "sign"},
    "logistic": {"likelihood": "logistic"},
    "student-t": {"likelihood": "student-t:2"},
    "deep": {"inner": [3], "n": 20, "noise_var": 0.3},
}
# So few samples cannot show that a `sign` student of `logistic` labels is wrong.
WRONG = {"sign": "logistic", "student-t": "gaussian"}


def flat(layers):
    return np.concatenate([np.ravel(rows) for rows in layers])


@pytest.mark.parametrize(
    "settings",
    [
        {"likelihood": "sign", "activation": "relu"},
        {"likelihood": "student-t:3"},
        {"inner": [5], "activation": "gelu"},
        {"inner": [5, 4], "likelihood": "logistic"},
    ],
    ids=str,
)
def test_the_fused_density_and_gradient_equal_numpyros(settings):
    problem = Problem(d=7, k=3, n=777, noise_var=0.1, **settings)
    (_, X, y), model = problem.draw(), problem.model
    shapes = model.layout.shapes
    sites = [*(f"inner_{index + 1}" for index in range(len(problem.inner))), "weights"]
    known = {
        name: getattr(problem, name)
        for name in ("readouts", "activation", "noise_var", "likelihood", "inner")
    }

    with jax.enable_x64(True):
        target = Targets(model, X, y, "float64").near()

        def reference(position):
            parts = jax.numpy.split(
                target.record(position).ravel(), np.cumsum(np.prod(shapes, axis=1))[:-1]
            )
            values = {
                site: part.reshape(shape)
                for site, part, shape in zip(sites, parts, shapes, strict=True)
            }
            return numpyro_density(numpyro_model, (X, y), known, values)[0]

        shape = (np.prod(shapes, axis=1).sum(),) if problem.inner else shapes[0]
        positions = 3 * np.random.default_rng(0).standard_normal((2, *shape))
        (values, gradients), (ours, our_gradients) = (
            zip(*(jax.device_get(both(position)) for position in positions), strict=True)
            for both in (
                jax.jit(jax.value_and_grad(density)) for density in (reference, log_density(target))
            )
        )
    assert np.diff(ours) == pytest.approx(np.diff(values), rel=1e-8)
    np.testing.assert_allclose(our_gradients, gradients, atol=1e-7)


@cache
def p_values(kind, sampler, assumed=None):
    """Of two Nishimori identities and of three ranks, over teachers from the prior and random
    starts.
    """
    gaps, ranks = [], []
    for seed in range(80):
        problem = replace(SMALL, seed=seed, **KINDS[kind])
        teacher, X, y = instance = problem.draw()
        student = replace(problem, likelihood=assumed or problem.likelihood)
        settings = {
            "sampler": sampler,
            "start": "random",
            "keep_weights": True,
            "rtol": 1.0,
            "min_ess": 100,
        }
        posterior = sample_instance(student, instance, resolve_options(problem, settings))
        true = flat(teacher.weights.layers)
        a, b = draws = posterior._draws["weights"].reshape(2, -1, true.size)
        gaps.append(
            [
                posterior.error - posterior.half_gibbs_error,
                np.mean(np.sum(a * b - (a + b) / 2 * true, axis=1)),
            ]
        )

        pooled = posterior._draws["weights"].reshape(-1, *posterior._draws["weights"].shape[2:])
        kept = pooled[np.linspace(0, len(pooled) - 1, RANKS - 1).astype(int)]
        networks = [teacher, *map(problem.model.network, kept)]
        outputs = np.array([network.output(X) for network in networks])
        weights = np.array([flat(network.weights.layers) for network in networks])
        misfit = problem.model.likelihood.misfit(y, outputs, problem.noise_var).squares.sum(axis=1)
        ranks.append(
            [
                np.sum(one[1:] < one[0])
                for one in (misfit, weights[:, 0], np.sum(weights**2, axis=1))
            ]
        )
        assert np.isfinite(draws).all()
    uniform = [
        stats.chisquare(np.bincount(column, minlength=RANKS)).pvalue
        for column in np.transpose(ranks)
    ]
    print(f"{kind}, {sampler}, assuming {assumed}:", stats.ttest_1samp(gaps, 0).pvalue, uniform)
    return stats.ttest_1samp(gaps, 0).pvalue, np.array(uniform)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "sampler"),
    [*((kind, "mclmc") for kind in KINDS), ("sign", "hmc"), ("student-t", "nuts")],
)
def test_nishimori_identities_and_calibration_hold(kind, sampler):
    nishimori, calibration = p_values(kind, sampler)
    assert nishimori.min() > 1e-3
    assert calibration.min() > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRONG)
def test_both_fail_with_the_wrong_likelihood(kind):
    nishimori, calibration = p_values(kind, "mclmc", WRONG[kind])
    assert nishimori.min() < 1e-3
    assert calibration.min() < 1e-3


@pytest.mark.slow
def test_the_perceptron_has_its_published_limits():
    """Opper and Haussler (1991) give 0.442 d/n for the optimum, and Gyorgyi and Tishby (1990) 0.625
    d/n for a draw.
    """
    perceptron = Problem(d=40, k=1, n=1600, noise_var=1e-5, activation="linear", likelihood="sign")
    rates = []
    for seed in range(24):
        problem = replace(perceptron, seed=seed)
        posterior = sample(
            problem, sampler="nuts", start="teacher", keep_weights=True, rtol=1.0, min_ess=100
        )
        draws = posterior._draws["weights"].reshape(-1, problem.d)
        draws, (true,) = (
            draws / np.linalg.norm(draws, axis=1, keepdims=True),
            problem.teacher().rows,
        )
        centre = draws.mean(axis=0) / np.linalg.norm(draws.mean(axis=0))
        rates.append(
            [np.arccos(one @ true / np.linalg.norm(true)).mean() / np.pi for one in (centre, draws)]
        )
    constants = np.array(rates) * problem.n / problem.d
    print(constants.mean(axis=0), stats.sem(constants))
    assert np.all(np.abs(constants.mean(axis=0) - [0.442, 0.625]) < 4 * stats.sem(constants))
    assert np.all(stats.sem(constants) < 0.02)


DEEP_CLASSES = replace(SMALL, n=300, likelihood="logistic", inner=[3])


@pytest.fixture(scope="module")
def deep_classes():
    return sample(DEEP_CLASSES, sampler="mclmc", start="teacher", keep_weights=True, rtol=0.1)


def test_the_scores_are_those_of_the_mean_of_the_draws(deep_classes):
    problem, draws = DEEP_CLASSES, deep_classes._draws["weights"]
    X = np.random.default_rng(1).standard_normal((20_000, problem.d))
    true = (1 + problem.teacher().predict(X)) / 2
    pooled = draws.reshape(-1, draws.shape[-1])
    kept = pooled[np.linspace(0, len(pooled) - 1, 150).astype(int)]
    chance = (1 + np.mean([problem.model.network(draw).predict(X) for draw in kept], axis=0)) / 2
    by_input = {
        "error": 4 * (chance - true) ** 2,
        "misclassification": np.where(chance > 0.5, 1 - true, true),
        "log_loss": -true * np.log(chance) - (1 - true) * np.log1p(-chance),
    }
    for name, values in by_input.items():
        se = np.hypot(getattr(deep_classes, f"{name}_se"), stats.sem(values))
        assert abs(getattr(deep_classes, name) - values.mean()) < 4 * se, name


def test_a_saved_posterior_opens_whole(deep_classes, tmp_path):
    deep_classes.save(tmp_path / "posterior.nc")
    opened = bayes_fl.Posterior.load(tmp_path / "posterior.nc")
    assert opened.settings == deep_classes.settings and opened.log_loss == deep_classes.log_loss
    np.testing.assert_array_equal(opened.layer_overlaps, deep_classes.layer_overlaps)
    X = np.random.default_rng(0).standard_normal((5, SMALL.d))
    np.testing.assert_allclose(opened.predict_proba(X), deep_classes.predict_proba(X))
    np.testing.assert_allclose(np.diff(opened.predict_proba(X))[:, 0], opened.predict(X))


@pytest.mark.parametrize(
    "settings", [{"likelihood": "sign"}, {"likelihood": "student-t:3"}, {"inner": [3]}], ids=str
)
def test_tap_is_refused_by_name(settings):
    with pytest.raises(InputError, match="TAP needs one hidden layer and Gaussian noise"):
        bayes_fl.solve_tap(replace(SMALL, **settings))
