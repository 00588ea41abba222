"""Activations whose Hermite series leaves power out, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import owens_t

from bayes_fl import (
    InputError,
    Network,
    Problem,
    exact_error,
    monte_carlo_error,
    solve_tap,
    solve_theory,
)
from bayes_fl.model import (
    KnownPerceptron,
    Perceptron,
    expand,
    get_activation,
    inner,
    nonlinear_inner,
)
from bayes_fl.tap import tap_applies
from bayes_fl.theory._channel import kernel_at


def step(z):
    return z > 0.777


def unit(activation, angle=0.0, norm=1.0, readout=1.0):
    return Network([[norm * np.cos(angle), norm * np.sin(angle)]], [readout], activation)


@pytest.mark.parametrize("angle", [1e-6, 1e-3, 0.03, 0.15, 0.5])
def test_the_error_between_two_units_has_its_closed_form(angle):
    assert exact_error(unit(jnp.sign, angle, 3), unit(jnp.sign)) == pytest.approx(
        4 * angle / np.pi, rel=1e-3
    )
    flipped = unit(jnp.sign, np.pi + angle, readout=-1)
    assert exact_error(flipped, unit(jnp.sign)) == pytest.approx(4 * angle / np.pi, rel=1e-3)
    # The jump lies between two nodes of the series' quadrature, so its power is off by up to 0.4%.
    apart = 4 * owens_t(0.777, np.tan(angle / 2))
    assert exact_error(unit(step, angle), unit(step)) == pytest.approx(apart, rel=4e-3)


@pytest.mark.parametrize("angle", [1e-3, 0.03, 0.15])
@pytest.mark.parametrize("norms", [(20, 20), (50, 45), (200, 30)])
def test_long_rows_make_a_built_in_activation_steep(angle, norms):
    rows = np.vstack([unit("erf", angle, norms[0]).rows, unit("erf", 0, norms[1]).rows])
    gram = 2 * rows @ rows.T
    kernel = 2 / np.pi * np.arcsin(gram / np.sqrt(np.outer(1 + np.diag(gram), 1 + np.diag(gram))))
    found = exact_error(unit("erf", angle, norms[0]), unit("erf", 0, norms[1]))
    assert found == pytest.approx(np.array([1, -1]) @ kernel @ [1, -1], rel=2e-3)


@pytest.mark.parametrize("angle", [1e-3, 0.03])
def test_a_fast_wave_and_a_kink(angle):
    assert exact_error(unit("sin", angle, 25), unit("sin", 0, 25)) == pytest.approx(
        -np.expm1(-625 * (1 - np.cos(angle))), rel=1e-3
    )
    own = unit(jax.nn.relu, angle, 2, 0.5)
    assert exact_error(own, unit("relu")) == pytest.approx(
        exact_error(unit("relu", angle), unit("relu")), rel=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "function", [step, lambda z: jnp.tanh(50 * z), jnp.floor, lambda z: abs(z - 1) < 0.05]
)
def test_a_student_near_its_teacher_equals_monte_carlo(function):
    teacher = Problem(d=6, k=3, n=1, noise_var=1, activation=function, rows="gaussian").teacher()
    rows = teacher.rows + 0.01 * np.random.default_rng(0).standard_normal(teacher.rows.shape)
    student = Network(rows, teacher.readouts, function)
    value, se = monte_carlo_error(student.predict, teacher, samples=400_000)
    assert abs(exact_error(student, teacher) - value) < 4 * se < 0.15 * value


def test_a_batch_of_draws_and_the_average_over_a_band():
    sign, angles = get_activation(jnp.sign), np.array([1e-4, 0.01, 1, 3.13])
    draws = KnownPerceptron(
        architecture=Perceptron(sign), d=2, readouts=np.ones(1), noise_var=1
    ).expand(np.array([unit(sign, angle).rows for angle in angles]))
    teacher = expand(unit(sign))
    np.testing.assert_allclose(inner(draws, teacher), 1 - 2 * angles / np.pi, atol=1e-5)
    q = 0.9999 * np.cos(angles)
    blurred = nonlinear_inner(teacher, draws.blurred(np.array([0.9999])))
    np.testing.assert_allclose(blurred, 2 / np.pi * (np.arcsin(q) - q), atol=1e-5)


def test_what_cannot_be_integrated_is_refused():
    with pytest.raises(InputError, match="too many jumps"):
        exact_error(unit(jnp.floor, 1e-3, 500), unit(jnp.floor, 0, 500))


def test_the_theorys_kernel_has_its_closed_form():
    u = np.linspace(0.1, 50, 500)
    gap = np.exp(-u)
    angle = 2 * np.arcsin(np.sqrt(gap / 2))
    _, slope, deficit = kernel_at(get_activation(jnp.sign), u)
    np.testing.assert_allclose(deficit, 2 / np.pi * (angle - gap), rtol=1e-3)
    np.testing.assert_allclose(slope, 2 / np.pi * (1 / np.sin(angle) - 1), rtol=1e-3)
    _, slope, _ = kernel_at(get_activation("relu"), u)
    np.testing.assert_allclose(slope, (np.pi / 2 - angle - np.cos(angle)) / (2 * np.pi), rtol=1e-3)


@pytest.mark.parametrize("noise_var", [1e-2, 1e-9])
def test_the_theory_of_one_feature_with_a_jump(noise_var):
    """Its angle t solves q / (1 - q) = snr g'(q), with q = cos t and g(q) = 2/pi (arcsin q - q)."""

    def deficit(angle):
        return 2 / np.pi * (angle - 2 * np.sin(angle / 2) ** 2)

    def surplus(angle):
        snr = 250 / (noise_var + deficit(angle))
        return (
            np.cos(angle)
            / (2 * np.sin(angle / 2) ** 2)
            / (snr * 2 / np.pi * (1 / np.sin(angle) - 1))
            - 1
        )

    problem = Problem(d=20, k=1, n=5000, noise_var=noise_var, activation="jax.numpy:sign")
    assert solve_theory(problem).nonlinear_error == pytest.approx(
        deficit(brentq(surplus, 1e-15, 0.3, xtol=1e-20)), rel=2e-3
    )
    # With so little noise, any jump costs twice the noise_var d / n of a smooth activation.
    offset = Problem(d=20, k=1, n=50_000, noise_var=noise_var / 1000, activation=step)
    assert solve_theory(offset).nonlinear_error == pytest.approx(
        2 * offset.noise_var / 2500, rel=0.01
    )


def test_tap_refuses_what_its_table_does_not_resolve():
    sizes = {"d": 40, "k": 4, "n": 5000, "noise_var": 0.01}
    assert not tap_applies(Problem(**sizes, activation=jnp.sign))
    with pytest.raises(InputError, match="too steep for TAP"):
        solve_tap(Problem(**sizes, activation=jnp.sign))


@pytest.mark.slow
def test_tap_takes_a_kink_and_a_steep_rise_that_its_table_resolves():
    sizes = {"d": 40, "k": 4, "n": 5000, "noise_var": 0.01}
    assert tap_applies(Problem(**sizes, activation=lambda z: jnp.clip(z, -1, 1)))
    assert tap_applies(Problem(**sizes, activation=lambda z: jnp.tanh(8 * z)))
    assert not tap_applies(Problem(**sizes, activation=lambda z: jnp.tanh(50 * z)))
