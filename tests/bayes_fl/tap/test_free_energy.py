"""The pieces of TAP against quadrature, finite differences and enumeration."""

from itertools import product

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import erf, logsumexp

from bayes_fl import Problem
from bayes_fl.model import get_activation
from bayes_fl.tap._free_energy import Occupancy, Point, free_entropy
from bayes_fl.tap._matchings import CHAINS, draw_matchings
from bayes_fl.tap._optimise import maximise
from bayes_fl.tap._profiles import weigh_candidates
from bayes_fl.tap._smoothing import interpolate, spectrum
from bayes_fl.tap._states import Terms
from bayes_fl.tap._target import make_target

SMOOTHED = {
    "erf": lambda z, a: erf(z / np.sqrt(1 + 2 * a)),
    "sin": lambda z, a: np.exp(-a / 2) * np.sin(z),
    "he3": lambda z, a: z * (z**2 + 3 * a - 3) / np.sqrt(6),
}


@pytest.mark.parametrize("name", SMOOTHED)
def test_the_table_matches_closed_forms(name):
    table, a, z = spectrum(get_activation(name)), np.array([1e-8, 0.05, 0.6]), np.linspace(-4, 4, 333)
    values = interpolate(table.smooth(a).pieces(), np.tile(z, (3, 1)))[0]
    np.testing.assert_allclose(values + table.slope * z, SMOOTHED[name](z, a[:, None]), atol=2e-7)


def test_the_table_of_a_kinked_function_matches_quadrature():
    table, z = spectrum(get_activation(lambda z: jnp.clip(z, -1, 1))), np.linspace(-3, 3, 25)
    xi = np.linspace(-8, 8, 20_001)
    exact = np.average(np.clip(z[:, None] + np.sqrt(0.1) * xi, -1, 1), weights=np.exp(-(xi**2) / 2), axis=1)
    values = interpolate(table.smooth(np.array([0.1])).pieces(), z[None])[0][0]
    np.testing.assert_allclose(values + table.slope * z, exact, atol=2e-6)


def setting(**changes):
    problem = Problem(**{"d": 30, "k": 4, "n": 700, "noise_var": 0.05, "readout": "power:0.5", "seed": 3} | changes)
    teacher, X, y = problem.draw()
    return problem, teacher, X, y, make_target(problem.model, X, y, "float64")


@pytest.mark.parametrize(
    "changes", [{}, {"remove_linear": True}, {"activation": "hermite:0.5:0:0.3:0.1"}, {"n": 25}], ids=str
)
def test_the_gradient_agrees_with_finite_differences(changes):
    problem, teacher, *_, target = setting(**changes)
    rng, v, held = np.random.default_rng(0), problem.readouts, np.array([1, 0.9, 0.5, 0.1])
    occupancy = Occupancy(held, 0.97 * held * v, held * v**2)
    # One row is inside the wall, and one is too long.
    means = np.array([[1.0], [0.9], [0.6], [2.3]]) * teacher.rows + 0.03 * rng.standard_normal((4, 30))
    point = Point(means, np.log([0.05, 0.2, 0.5, 0.3]), 0.1 * rng.standard_normal(30), 0.4)
    gradient, step = free_entropy(target, occupancy, 150.0, point)[1], 1e-5
    for name in Point._fields:
        # The variances' gradient uses the cubic pieces' second derivative, which is right to about step^2 = 2e-3.
        rel = 2e-3 if name == "log_variances" else 1e-4
        for direction in rng.standard_normal((3, *np.shape(getattr(point, name)))):
            up, down = (
                free_entropy(target, occupancy, 150.0, point._replace(**{name: getattr(point, name) + h * direction}))
                for h in (step, -step)
            )
            expected = (up[0] - down[0]) / (2 * step)
            assert np.vdot(getattr(gradient, name), direction) == pytest.approx(expected, rel=rel, abs=1e-3), name


def climb(target, readouts, rows, held):
    point = Point(np.sqrt(0.9) * rows, np.full(len(rows), np.log(0.1)), np.zeros(rows.shape[1]), 0.0)
    occupancy, total = Occupancy(held, held * readouts, held * readouts**2), 0.1
    for _ in range(3):
        found = maximise(target, occupancy, point, total, total, 1e-9, 300)
        point, total = found.point, found.moments.total
    return occupancy, found


def test_for_a_linear_network_the_maximum_is_the_exact_posterior():
    """With the nonlinear part set to 0, Phi's maximum must give the Gaussian mean, variance and evidence."""
    _, teacher, X, y, target = setting(n=300, d=100)
    table = target.spectrum
    table = table._replace(power=0.0, coefficients=0 * table.coefficients, integrands=0 * table.integrands)
    target = target._replace(spectrum=table, free_slope=table.slope**2, wall=0.0)
    found = climb(target, teacher.readouts, teacher.rows, np.array([1.0, 1, 0, 0]))[1]
    X, prior = X.astype(float), table.slope**2 / 100
    covariance = np.linalg.inv(X.T @ X / 0.05 + np.eye(100) / prior)
    np.testing.assert_allclose(found.moments.linear, covariance @ X.T @ y / 0.05, atol=1e-5)
    # Both are exact as d grows. At d = 100 the trace scatters by 1.2% between inputs, and the evidence by 0.3 nats
    # plus 0.8 from the inputs' total power.
    assert found.moments.total - 0.05 == pytest.approx(np.trace(covariance), rel=0.04)
    marginal = prior * X @ X.T + 0.05 * np.eye(300)
    evidence = -(y @ np.linalg.solve(marginal, y) + np.linalg.slogdet(marginal)[1]) / 2
    assert found.value == pytest.approx(evidence, abs=2.5)


def state_value(surrogate, rows):
    terms = surrogate.table[np.arange(len(rows)), rows]
    sums = Terms(*terms.sum(axis=0))
    pairs = [x @ gram @ x for x, gram in zip(terms.T[-2:], surrogate.grams, strict=True)]
    return surrogate.free_entropy(sums._replace(size=sums.size + pairs[0], linear_size=sums.linear_size + pairs[1]))


def test_the_chains_on_matchings_agree_with_enumeration():
    problem, teacher, *_, target = setting(n=330, readout="linear:1:0.8")
    occupancy, found = climb(target, problem.readouts, teacher.rows, np.full(4, 0.7))
    profiles = weigh_candidates(target, problem.readouts, occupancy, found, np.ones(4, bool))
    states = np.array([s for s in product(range(5), repeat=4) if len({*s} - {4}) == sum(row < 4 for row in s)])
    values = np.array([state_value(profiles.surrogate, state) for state in states])
    exact = np.einsum("s,sji->ji", np.exp(values - logsumexp(values)), np.eye(5)[states])
    assert np.sum((exact[:, -1] > 0.05) & (exact[:, -1] < 0.95)) >= 2

    start, rng = np.full((CHAINS, 4), 4), np.random.default_rng(0)
    drawn = draw_matchings(profiles.surrogate, profiles.log_weights, np.array([1, 2, 3, 4.0]), start, 600, rng)
    se = np.eye(5)[drawn.rows].mean(axis=0).std(axis=0, ddof=1) / np.sqrt(CHAINS)
    assert np.all(np.abs(drawn.shares - exact) < 4 * se + 1e-3)
    assert drawn.log_sum == pytest.approx(logsumexp(values), abs=2 * np.log(2))  # Bethe's bound for 4 rows


@pytest.mark.parametrize("remove_linear", [True, False])
def test_a_flip_without_a_solve_agrees_with_a_new_solve(remove_linear):
    """Dropping a feature changes Phi by tens of nats. Its bands add a constant of order 1 to the maximum's value."""
    problem, teacher, *_, target = setting(d=60, k=8, n=2000, remove_linear=remove_linear)
    v, all_held = problem.readouts, np.ones(8)
    occupancy, found = climb(target, v, teacher.rows, all_held)
    surrogate = weigh_candidates(target, v, occupancy, found, all_held > 0).surrogate
    for j in (5, 6, 7):
        solved = found.value - climb(target, v, teacher.rows, 1.0 * (np.arange(8) != j))[1].value
        dropped = np.where(np.arange(8) == j, 8, np.arange(8))
        flipped = state_value(surrogate, np.arange(8)) - state_value(surrogate, dropped)
        assert abs(solved) > 10
        assert flipped == pytest.approx(solved, abs=1.5, rel=0.03)
