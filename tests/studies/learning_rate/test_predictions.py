"""The deterministic values behind the study of the learning rate."""

import jax
import numpy as np
import pytest
from numpy.polynomial.hermite_e import HermiteE, hermegauss
from scipy import integrate
from scipy.special import factorial

from bayes_fl import studies
from bayes_fl.model import get_activation
from bayes_fl.studies.learning_rate import update_size

HE3 = "hermite:0:0:1"


def test_the_coefficients_of_he3():
    online = np.array([0, 0, 36, 0, 0, 0])
    e = 0.01
    added = {
        "online": 0,
        "alternating": e * np.array([0, 648, 0, 23328, 0, 259200]),
        "reuse": np.array([17496 * e, 1296, 723168 * e, 23328, 16796160 * e, 0]) * e,
    }
    for rule, more in added.items():
        np.testing.assert_allclose(
            studies.predict_online(HE3, 50, rule, e).mu[:6], online + more, rtol=1e-8
        )
    assert studies.predict_online(HE3, 400, "alternating").crossover == pytest.approx(
        1 / 20 / 36, rel=1e-4
    )
    assert studies.predict_online(HE3, 400, "reuse").crossover == pytest.approx(
        np.roots([17496, 1296, -18]).max() / 20, rel=1e-4
    )
    assert studies.predict_online(HE3, 400).crossover is None


def test_the_sample_count_integrates_the_series():
    found = studies.predict_online(HE3, 50, "alternating", 0.003, learning_rate=1e-5)
    series = np.polynomial.Polynomial(found.mu / factorial(np.arange(8)))
    assert found.samples == pytest.approx(
        integrate.quad(lambda m: 1e5 / ((1 - m * m) * series(m)), 50**-0.5, 0.5)[0]
    )


def test_a_deep_update_is_the_gradient_after_a_step_of_every_readout():
    activation = get_activation("sin")
    y = 0.7
    z = 0.4
    rate = 0.3

    def output(readouts, z):
        for readout in readouts:
            z = readout * jax.numpy.sin(z)
        return z

    ones = np.ones(3, np.float32)
    stepped = ones + rate * y * jax.grad(output)(ones, z)
    psi = update_size("alternating", activation, y, np.array([z]), rate, depth=4)
    assert psi[0] == pytest.approx(
        float(y * np.prod(stepped) * jax.grad(output, 1)(ones, z)), rel=1e-5
    )


def test_depth_lowers_the_degree_that_a_square_activation_can_reach():
    """With three layers psi = 4 y z^3 (1 + 2 eta y z^4)(1 + eta y z^4), which holds y^3."""
    nodes, weights = hermegauss(40)
    weights = weights / weights.sum()
    y = HermiteE.basis(3)(nodes)[:, None]
    z = nodes
    psi = 4 * y * z**3 * (1 + 0.2 * y * z**4) * (1 + 0.1 * y * z**4)
    exact = [
        (weights * HermiteE.basis(i)(nodes)) @ psi @ (weights * HermiteE.basis(i - 1)(nodes))
        for i in range(1, 5)
    ]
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
