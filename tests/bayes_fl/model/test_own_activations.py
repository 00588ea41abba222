"""A user's callable gives the right result, or is refused by name."""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evaluation
from bayes_fl import (
    IndexProblem,
    InputError,
    Network,
    Problem,
    exact_error,
    matched_overlaps,
    monte_carlo_error,
)


def problem(activation):
    return Problem(d=8, k=3, n=50, noise_var=0.1, activation=activation)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (jnp.cumsum, "same shape"),
        (lambda z: z / jnp.sqrt(jnp.mean(z**2, axis=-1, keepdims=True)), "not elementwise"),
        (lambda z: jnp.tanh(z) + 0.01 * jnp.roll(z, 1), "not elementwise"),
        (lambda z: jnp.tanh(z) / z.ndim, "not elementwise"),
        (lambda z: z * np.random.default_rng().random(), "not elementwise"),
        (lambda z: 1 / (z - 0.3), "no finite variance"),
        (lambda z: jnp.abs(z - 0.3) ** -0.5, "no finite variance"),
        (lambda z: jnp.exp(z**2 / 4), "no finite variance"),
        (lambda z: jnp.tan(z / 5), "no finite variance"),
        (jnp.cbrt, "derivative at z = 0 "),
        (lambda z: jnp.sqrt((z - 1) ** 2), "derivative at z = 1 "),
        (lambda z: jnp.sin(z) / z, "value at z = 0 "),
        (lambda z: jnp.exp(10 * z) / (1 + jnp.exp(10 * z)), "in float32"),
        (lambda z: jnp.exp(1j * z), "real numbers"),
    ],
)
def test_what_would_give_a_wrong_result_is_refused(function, message):
    with pytest.raises(InputError, match=f"The activation 'custom .*{message}"):
        problem(function)


@dataclass
class Polynomial:
    weights: np.ndarray

    def __call__(self, z):
        return jnp.polyval(self.weights, z)

    def method(self, z):
        return self(z)


@pytest.mark.parametrize(
    "function",
    [
        Polynomial(np.array([0.1, 0, 1])),
        Polynomial(np.array([0.1, 0, 1])).method,
        partial(jax.nn.leaky_relu, negative_slope=0.2),
        jax.nn.silu,
        jnp.sign,
        jnp.exp,
        jnp.vectorize(lambda z: jax.lax.cond(z > 0, jnp.sin, jnp.tanh, z)),
        lambda z: z > 0.3,
        lambda z: jnp.tanh(z[..., None] * np.array([1.0, 30.0])).sum(axis=-1),
    ],
)
def test_any_valid_callable_works(function):
    teacher = problem(function).teacher()
    zero = Network(teacher.rows, np.zeros(3), "tanh")
    value, se = monte_carlo_error(zero.predict, teacher, samples=20_000)
    assert abs(exact_error(zero, teacher) - value) < 4 * se
    slopes = jax.jit(teacher.activation.derivative)(jnp.linspace(-2, 2, 6).reshape(2, 3))
    assert slopes.dtype == jnp.zeros(()).dtype and np.isfinite(slopes).all()


def test_a_function_with_only_a_reverse_derivative():
    bend = jax.custom_vjp(jnp.arctan)
    bend.defvjp(lambda z: (jnp.arctan(z), z), lambda z, cotangent: (cotangent / (1 + z**2),))
    z = np.linspace(-2, 2, 5)
    np.testing.assert_allclose(problem(bend).model.activation.derivative(z), 1 / (1 + z**2))


def test_a_link_that_mixes_samples_is_refused():
    with pytest.raises(InputError, match="not elementwise"):
        IndexProblem(d=5, n=9, link=lambda a, b: a * b / np.std(a))


def test_weights_that_are_not_finite_give_no_number():
    teacher = problem("relu").teacher()
    rows = teacher.rows.copy()
    student = Network(rows, teacher.readouts, "relu")
    rows[1, 2] = np.inf
    perceptron = SimpleNamespace(coefs_=[rows.T], predict=teacher.predict)
    for use in (
        lambda: matched_overlaps(rows, teacher),
        lambda: evaluation.score(perceptron, teacher),
    ):
        with pytest.raises(InputError, match="row 1 is not"):
            use()
    for network in (student, Network(teacher.rows, np.full(3, 1e200), "relu")):
        with np.errstate(all="ignore"), pytest.raises(InputError, match=r"weights .* finite"):
            exact_error(network, teacher)
