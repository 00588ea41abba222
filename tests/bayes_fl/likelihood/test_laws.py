"""Each likelihood against SciPy's distributions, and against its own draws."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats

from bayes_fl import InputError, Problem
from bayes_fl.likelihood import get_likelihood

NOISE = {
    "gaussian": stats.norm,
    "student-t:3": stats.t(3),
    "sign": stats.norm,
    "logistic": stats.logistic,
}
CLASSES = ["sign", "logistic"]
D = 0.3


def log_probability(name, y, f):
    if name in CLASSES:
        return NOISE[name].logcdf(y * f / np.sqrt(D))
    return NOISE[name].logpdf((y - f) / np.sqrt(D)) - np.log(D) / 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", NOISE)
def test_the_misfit_is_scipys_log_density_far_into_the_tails(name, dtype):
    f = np.concatenate([-np.geomspace(300, 0.01, 60), np.geomspace(0.01, 300, 60)]).astype(dtype)
    likelihood, y, exact = get_likelihood(name), np.ones_like(f), f.astype(float)
    with jax.enable_x64(dtype == "float64"):
        squares, residual, _ = jax.device_get(
            likelihood.misfit(jax.numpy.array(y), jax.numpy.array(f), D)
        )
        constant = float(likelihood.log_constant(D))
    slope = (log_probability(name, 1, exact + 1e-5) - log_probability(name, 1, exact - 1e-5)) / 2e-5
    np.testing.assert_allclose(
        constant - squares / (2 * D), log_probability(name, 1, exact), rtol=2e-5, atol=1e-6
    )
    np.testing.assert_allclose(residual / D, slope, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", NOISE)
def test_draws_and_mixtures_have_the_named_law(name):
    likelihood = get_likelihood(name)
    assert (
        stats.kstest(
            likelihood.draw_noise(np.random.default_rng(0), 20_000), NOISE[name].cdf
        ).pvalue
        > 1e-3
    )
    (variances, weights), places = likelihood.mixture(), np.linspace(-8, 8, 33)
    mixed = stats.norm.cdf(places[:, None] / np.sqrt(variances)) @ weights
    np.testing.assert_allclose(mixed, NOISE[name].cdf(places), atol=1e-6)


def test_the_information_of_heavy_tails_has_its_closed_form():
    assert get_likelihood("student-t:3").effective_noise(D, 1.0) == pytest.approx(
        D * (3 + 3) / (3 + 1), rel=1e-5
    )


@pytest.mark.parametrize("name", CLASSES)
def test_the_information_of_classes_is_the_mean_squared_score(name):
    def information(f):
        law, margin = NOISE[name], f / np.sqrt(D)
        return (
            stats.norm.pdf(f)
            * np.exp(2 * law.logpdf(margin) - law.logcdf(margin) - law.logsf(margin))
            / D
        )

    exact = integrate.quad(information, -9, 9)[0]
    assert 1 / get_likelihood(name).effective_noise(D, 1.0) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("activation", ["tanh2", "relu"])
@pytest.mark.parametrize("name", CLASSES)
def test_a_teacher_predicts_the_mean_of_its_classes(name, activation):
    teacher, X, y = Problem(
        d=20, k=5, n=40_000, noise_var=0.05, activation=activation, likelihood=name
    ).draw()
    mean = teacher.predict(X)
    assert set(y) == {-1, 1} and abs(y.mean()) < 0.25
    for part in np.digitize(mean, [-0.6, -0.2, 0.2, 0.6]) == np.arange(5)[:, None]:
        assert abs(np.sum(y[part] - mean[part])) < 4 * np.sqrt(np.sum(1 - mean[part] ** 2))


def test_the_likelihood_changes_only_the_labels():
    plain, other = (
        Problem(d=5, k=2, n=9, noise_var=D, likelihood=name)
        for name in ("gaussian", "student-t:3.0")
    )
    np.testing.assert_array_equal(plain.draw().X, other.draw().X)
    np.testing.assert_array_equal(plain.teacher().rows, other.teacher().rows)
    assert other.likelihood == "student-t:3"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"likelihood": "probit"}, "Write it like 'sign'"),
        ({"likelihood": "student-t"}, "needs its degrees of freedom"),
        ({"likelihood": "student-t:1"}, "above 1"),
        ({"likelihood": "student-t:nan"}, "above 1"),
        ({"likelihood": "sign:2"}, "takes no number"),
        ({"likelihood": "logistc"}, "logistic"),
        ({"inner": [4, 4, 4]}, "inner"),
        ({"inner": [0]}, "inner"),
        ({"inner": [9], "rows": "orthogonal"}, "widths that do not grow"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Problem(d=5, k=2, n=9, noise_var=D, **settings)
