"""The deterministic values behind the three single-index studies."""

import jax
import numpy as np
import pytest
from numpy.polynomial.hermite_e import HermiteE, hermegauss
from scipy import integrate
from scipy.special import factorial

from bayes_fl import studies
from bayes_fl.model._activations import get_activation
from bayes_fl.model._updates import update_size
from bayes_fl.model._zonal import gegenbauer

HE3, ZONAL = "hermite:0:0:1", "gegenbauer:0.6:0.45"


def test_the_coefficients_of_he3():
    online, e = np.array([0, 0, 36, 0, 0, 0]), 0.01
    added = {
        "online": 0,
        "alternating": e * np.array([0, 648, 0, 23328, 0, 259200]),
        "reuse": np.array([17496 * e, 1296, 723168 * e, 23328, 16796160 * e, 0]) * e,
    }
    for rule, more in added.items():
        np.testing.assert_allclose(studies.predict_online(HE3, 50, rule, e).mu[:6], online + more, rtol=1e-8)
    assert studies.predict_online(HE3, 400, "alternating").crossover == pytest.approx(1 / 20 / 36, rel=1e-4)
    assert studies.predict_online(HE3, 400, "reuse").crossover == pytest.approx(
        np.roots([17496, 1296, -18]).max() / 20, rel=1e-4
    )
    assert studies.predict_online(HE3, 400).crossover is None


def test_the_sample_count_integrates_the_series():
    found = studies.predict_online(HE3, 50, "alternating", 0.003, learning_rate=1e-5)
    series = np.polynomial.Polynomial(found.mu / factorial(np.arange(8)))
    assert found.samples == pytest.approx(integrate.quad(lambda m: 1e5 / ((1 - m * m) * series(m)), 50**-0.5, 0.5)[0])


def test_a_deep_update_is_the_gradient_after_a_step_of_every_readout():
    activation, y, z, rate = get_activation("sin"), 0.7, 0.4, 0.3

    def output(readouts, z):
        for readout in readouts:
            z = readout * jax.numpy.sin(z)
        return z

    ones = np.ones(3, np.float32)
    stepped = ones + rate * y * jax.grad(output)(ones, z)
    psi = update_size("alternating", activation, y, np.array([z]), rate, depth=4)
    assert psi[0] == pytest.approx(float(y * np.prod(stepped) * jax.grad(output, 1)(ones, z)), rel=1e-5)


def test_depth_lowers_the_degree_that_a_square_activation_can_reach():
    """With three layers psi = 4 y z^3 (1 + 2 eta y z^4)(1 + eta y z^4), which holds y^3."""
    nodes, weights = hermegauss(40)
    weights, y, z = weights / weights.sum(), HermiteE.basis(3)(nodes)[:, None], nodes
    psi = 4 * y * z**3 * (1 + 0.2 * y * z**4) * (1 + 0.1 * y * z**4)
    exact = [(weights * HermiteE.basis(i)(nodes)) @ psi @ (weights * HermiteE.basis(i - 1)(nodes)) for i in range(1, 5)]
    found = studies.predict_online(HE3, 50, "alternating", 0.1, activation="square", depth=3)
    np.testing.assert_allclose(found.mu[:4], exact, rtol=1e-7, atol=1e-5)


def test_the_table_of_exponents():
    table = [
        ("linear", 1, 2, 1),
        ("tanh", 1, 2, 1),
        ("relu", 1, 1, 1),
        (np.abs, 2, 2, 2),
        ("he2", 2, 2, 2),
        ("he3", 3, 2, 1),
        ("he4", 4, 2, 2),
        ("hermite:0:0:0:0:1", 5, 2, 1),
        ("hermite:0:0:0:0:0:1", 6, 2, 2),
        (lambda z: z * z * np.exp(-z * z), 4, 4, 4),
    ]
    assert [(link, *studies.link_exponents(link)) for link, *_ in table] == table


def test_spike_thresholds_and_counts():
    assert [studies.spike_threshold(degree) for degree in (1, 2, 3, 4)] == [0, 1 / 4, 1 / 3, 3 / 8]
    exponents = 0, 0.1, 0.3, 0.35, 0.38
    assert [studies.spike_count(exponent, "hermite:1:1:1:1") for exponent in exponents] == [0, 1, 2, 3, 4]
    assert [studies.spike_count(exponent, "relu") for exponent in exponents] == [0, 1, 2, 2, 3]


def test_with_many_samples_two_spikes_leave_a_third_of_the_quadratic_part():
    """The limit that Moniri and others state: the noise, (2/3) t_2^2, and the degrees above 2."""
    limits = studies.giant_step_limits("hermite:1:0.5:0.1", 10**9, 200, 400, noise_var=0.25)
    assert limits.train_losses[2] == pytest.approx(0.25 + 2 / 3 * 0.25 + 6 * 0.01, rel=1e-3)


def test_the_kernel_floor():
    assert studies.kernel_floor(ZONAL, 100, 20) == pytest.approx(0.36 * (1 - 100 / 209) + 0.2025 * (1 - 100 / 8645))
    assert studies.kernel_floor(ZONAL, 4000, 20) == pytest.approx(0.1088, abs=1e-4)
    assert studies.kernel_floor(ZONAL, 9000, 20) == 0


def test_the_phases_last_as_the_linearised_flow_says():
    """The first phase grows by log(d) / (4 s_2^2 g_2). The values are of another solver, on a time grid of 0.02."""
    runs = [studies.population_dynamics(ZONAL, d, 10) for d in (20, 100, 10**4, 10**6)]
    ends = np.array([(run.plateau_end, run.fall_end) for run in runs])
    np.testing.assert_allclose(ends[3] - ends[2], np.log(100) / 2.4, atol=0.01)
    np.testing.assert_allclose(ends + 0.01, [[0.18, 4.06], [0.52, 4.70], [2.28, 6.58], [4.20, 8.50]], atol=0.01)


def test_neurons_under_the_exact_gradient_follow_the_population():
    d, width, rng = 100, 512, np.random.default_rng(0)
    rows = rng.standard_normal((width, d), np.float32)

    def loss(rows):
        rows = rows / jax.numpy.linalg.norm(rows, axis=1, keepdims=True)
        pairs = zip(gegenbauer(rows @ rows.T, d), gegenbauer(rows[:, 0], d), (0.6, 0.45), strict=True)
        return sum(own.mean() / 2 - g * cross.mean() for own, cross, g in pairs)

    step, population = jax.jit(jax.grad(loss)), studies.population_dynamics(ZONAL, d, 6)
    for time in range(7):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        gaps = np.mean(gegenbauer(rows[:, 0], d), axis=1) - [0.6, 0.45]
        assert np.abs(gaps - population.gaps[:, 100 * time]).max() < 0.03
        for _ in range(50):
            rows = rows - 0.02 * width * np.asarray(step(rows))
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
