"""The theory of deep teachers against Barbier et al. (arXiv:2510.24616), and of other labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import interpolate, stats

from bayes_fl import NoTheoryError, Problem, solve_theory
from bayes_fl.theory._deep import landscape
from bayes_fl.theory._noise import noise_of

WIDTH = 1000
POWER = 0.103124
SHALLOW = Problem(d=50, k=10, n=6000, noise_var=0.01, readout="power:1", remove_linear=True)


def published(layers, alpha):
    sizes = {"d": WIDTH, "k": WIDTH, "n": round(alpha * WIDTH**2), "inner": [WIDTH] * (layers - 1)}
    return Problem(**sizes, noise_var=POWER / 10, readout="constant", remove_linear=True)


@cache
def kernel():
    """G, by the trapezoid rule in two dimensions."""
    z = np.arange(-8, 8, 0.1)
    weights = 0.1 * stats.norm.pdf(z)
    slope = weights @ (z * np.tanh(2 * z))
    overlaps = np.linspace(0, 1, 400)
    others = overlaps[:, None, None] * z[:, None] + np.sqrt(1 - overlaps**2)[:, None, None] * z
    values = (
        (np.tanh(2 * others) - slope * others) @ weights @ (weights * (np.tanh(2 * z) - slope * z))
    )
    return interpolate.CubicSpline(overlaps, values / values[-1])


def stays_learned(layers, alpha):
    """The published equations, iterated plainly from the teacher."""
    G = kernel()
    q = np.full(layers, 0.9999)
    for _ in range(2000):
        below = [1.0]
        for overlap in q:
            below.append(float(G(overlap * below[-1])))
        slopes = G(q * below[:-1], 1) * q
        gains = alpha / (1.1 - below[-1]) * np.cumprod(slopes[::-1])[::-1] * below[:-1] / q
        q = gains / (1 + gains)
        if q.min() < 0.1:
            return False
    return True


@pytest.mark.parametrize(
    ("layers", "spinodal", "transition"),
    [(1, 1.473442, 1.602196), (2, 3.309830, 4.976561), (3, 5.082646, 9.305770)],
)
def test_the_thresholds_are_the_published_ones(layers, spinodal, transition):
    problem = published(layers, 1)
    noise = noise_of(problem.model)
    widths = (WIDTH,) * layers
    found = landscape(problem.model.activation, widths, tuple(problem.readouts), problem.noise_var)
    ours = found.spinodals(noise)[0] / WIDTH**2
    assert stays_learned(layers, ours + 1e-4)
    assert not stays_learned(layers, ours - 1e-4)
    # The published spinodals are a little too low: there the equations slowly leave that state.
    assert spinodal < ours < spinodal + 1.5e-3
    assert not stays_learned(layers, spinodal)
    assert found.thresholds(noise) / WIDTH**2 == pytest.approx(transition, abs=1e-4)
    below, above = (solve_theory(published(layers, transition + step)) for step in (-1e-4, 1e-4))
    assert (below.k_c, below.k_spinodal, above.k_c) == (0, WIDTH, WIDTH)


@pytest.mark.parametrize(
    ("layers", "alpha", "error"), [(2, 6.8, 0.043468), (2, 10, 0.025552), (3, 10.2, 0.043654)]
)
def test_the_errors_are_the_published_ones(layers, alpha, error):
    assert solve_theory(published(layers, alpha)).nonlinear_error / POWER == pytest.approx(
        error, rel=1e-4
    )


def test_a_deep_teacher_with_a_linear_part_is_refused():
    with pytest.raises(NoTheoryError, match="no linear or quadratic part"):
        solve_theory(Problem(d=9, k=3, n=99, noise_var=0.1, inner=[5]))


def test_light_tails_give_the_gaussian_theory():
    gaussian, light = (
        solve_theory(replace(SHALLOW, n=1500, likelihood=name))
        for name in ("gaussian", "student-t:1e5")
    )
    assert light.nonlinear_error == pytest.approx(gaussian.nonlinear_error, rel=1e-3)
    assert 0 < light.k_c == gaussian.k_c < SHALLOW.k


def test_many_equal_features_give_the_closed_forms_of_a_gaussian_output():
    problem = Problem(
        d=400, k=400, n=2_000_000, noise_var=0.01, readout="constant", remove_linear=True
    )
    theory = solve_theory(replace(problem, likelihood="sign"))
    r = POWER
    e = theory.output_error
    D = problem.noise_var
    assert theory.misclassification == pytest.approx(
        np.arccos(np.sqrt((r - e) / (r + D))) / np.pi, rel=0.01
    )
    assert theory.nonlinear_error == pytest.approx(
        2 / np.pi * (np.arcsin(r / (r + D)) - np.arcsin((r - e) / (r + D))), rel=0.01
    )

    u = np.sqrt((r - e) / (D + e)) * stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    information = np.mean(
        np.exp(2 * stats.norm.logpdf(u) - stats.norm.logcdf(u) - stats.norm.logsf(u))
    ) / (D + e)
    gaussian = solve_theory(replace(problem, noise_var=1 / information - e))
    assert gaussian.nonlinear_error == pytest.approx(e, rel=0.01)
