import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bayes_fl import InputError
from bayes_fl.model import ACTIVATIONS, get_activation


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_numpy_and_jax_agree(name):
    z = np.linspace(-4, 4, 33)
    np.testing.assert_allclose(
        get_activation(name)(jnp.asarray(z)), get_activation(name)(z), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("name", ["sigmoid", "silu"])
def test_the_logistic_ones_are_jaxs_and_do_not_overflow(name):
    z = np.append(np.linspace(-4, 4, 33), [-1000, 1000])
    with np.errstate(all="raise"):
        np.testing.assert_allclose(get_activation(name)(z), getattr(jax.nn, name)(z), atol=1e-6)


def test_gelu_is_the_exact_one():
    z = np.linspace(-4, 4, 33)
    np.testing.assert_allclose(
        get_activation("gelu")(z), jax.nn.gelu(z, approximate=False), atol=1e-6
    )


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_hermite_activations_are_orthonormal(degree):
    c = get_activation(f"he{degree}").hermite
    np.testing.assert_allclose(c, np.arange(c.size) == degree, atol=1e-10)


@pytest.mark.parametrize("r", [0.3, 1.0, 2.5])
def test_coefficients_of_sine_have_their_closed_form(r):
    expected = [
        (-1) ** (m // 2) * (m % 2) * math.exp(-r * r / 2) * r**m / math.sqrt(math.factorial(m))
        for m in range(30)
    ]
    np.testing.assert_allclose(
        get_activation("sin").scaled_hermite(np.array([r]))[0, :30], expected, atol=1e-12
    )


def test_a_kink_loses_no_power_to_truncation():
    c = get_activation("relu").hermite
    np.testing.assert_allclose(
        c[:3], [1 / math.sqrt(2 * math.pi), 0.5, 1 / math.sqrt(4 * math.pi)], atol=1e-6
    )
    assert np.sum(c**2) == pytest.approx(0.5, abs=1e-9)


def test_removing_the_linear_part_changes_nothing_else():
    plain, removed = get_activation("tanh2").hermite, get_activation("tanh2", True).hermite
    assert plain[1] == pytest.approx(0.729478, abs=1e-6)
    assert removed[1] == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(removed[2:], plain[2:], atol=1e-9)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tahn", "Did you mean 'tanh'"),
        ("sign", "write 'jax.numpy:sign'"),
        ("Leaky-ReLU", "write 'jax.nn:leaky_relu'"),
        ("swish", "write 'silu'"),
        (jnp.log, "finite"),
        (jnp.ones_like, "constant"),
        (math.sin, "JAX array"),
        ("no.such:f", "Cannot import"),
    ],
)
def test_bad_activations_are_refused(spec, message):
    with pytest.raises(InputError, match=message):
        get_activation(spec)
