"""The pieces of TAP against quadrature, finite differences and enumeration."""

from dataclasses import replace
from functools import cache
from itertools import product

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import erf, logsumexp

from bayes_fl import Problem
from bayes_fl.model import Activation, get_activation
from bayes_fl.tap._calibration import MISSED
from bayes_fl.tap._free_energy import Occupancy, Point, free_entropy, make_target
from bayes_fl.tap._matchings import CHAINS, draw_matchings
from bayes_fl.tap._refine import maximise
from bayes_fl.tap._smoothing import activation_table, interpolate
from bayes_fl.tap._surrogate import BANDS, Terms, weigh_candidates

BASE = Problem(d=30, k=4, n=700, noise_var=0.05, readout="power:0.5", seed=3)
SMOOTHED = {
    "erf": lambda z, a: erf(z / np.sqrt(1 + 2 * a)),
    "sin": lambda z, a: np.exp(-a / 2) * np.sin(z),
    "he3": lambda z, a: z * (z**2 + 3 * a - 3) / np.sqrt(6),
}


@pytest.mark.parametrize("name", SMOOTHED)
def test_the_table_matches_closed_forms(name):
    table = activation_table(get_activation(name))
    a = np.array([1e-8, 0.05, 0.6])
    z = np.linspace(-4, 4, 333)
    values = interpolate(table.smooth(a).cubics(), np.tile(z, (3, 1)))[0]
    np.testing.assert_allclose(values + table.slope * z, SMOOTHED[name](z, a[:, None]), atol=2e-7)


def test_the_table_of_a_kinked_function_matches_quadrature():
    table = activation_table(Activation("clip", lambda z: jnp.clip(z, -1, 1)))
    z = np.linspace(-3, 3, 25)
    xi = np.linspace(-8, 8, 20_001)
    exact = np.average(
        np.clip(z[:, None] + np.sqrt(0.1) * xi, -1, 1), weights=np.exp(-(xi**2) / 2), axis=1
    )
    values = interpolate(table.smooth(np.array([0.1])).cubics(), z[None])[0][0]
    np.testing.assert_allclose(values + table.slope * z, exact, atol=2e-6)


def setting(**changes):
    problem = replace(BASE, **changes)
    teacher, X, y = problem.draw()
    return problem, teacher, X, y, make_target(problem.model, X, y, "float64")


@pytest.mark.parametrize(
    "changes",
    [{}, {"remove_linear": True}, {"activation": "hermite:0.5:0:0.3:0.1"}, {"n": 25}],
    ids=str,
)
def test_the_gradient_agrees_with_finite_differences(changes):
    problem, teacher, *_, target = setting(**changes)
    rng = np.random.default_rng(0)
    v = problem.readouts
    held = np.array([1, 0.9, 0.5, 0.1])
    occupancy = Occupancy(held, 0.97 * held * v, held * v**2)
    # One row is inside the wall, and one is too long.
    means = np.array([[1.0], [0.9], [0.6], [2.3]]) * teacher.rows + 0.03 * rng.standard_normal(
        (4, 30)
    )
    point = Point(means, np.log([0.05, 0.2, 0.5, 0.3]), 0.1 * rng.standard_normal(30), 0.4)
    gradient = free_entropy(target, occupancy, 150.0, point)[1]

    def value_after(name, change):
        moved = point._replace(**{name: getattr(point, name) + change})
        return free_entropy(target, occupancy, 150.0, moved)[0]

    step = 1e-5
    for name, slopes in gradient._asdict().items():
        # The variances' gradient sums the cubics' second derivative, which is right to about 3e-3
        # a sample.
        slack = 0.02 if name == "log_variances" else 1e-3
        for direction in rng.standard_normal((3, *np.shape(slopes))):
            rise = value_after(name, step * direction) - value_after(name, -step * direction)
            expected = pytest.approx(rise / (2 * step), rel=1e-4, abs=slack)
            assert np.vdot(slopes, direction) == expected, name


def climb(target, readouts, rows, held, tolerance=1e-4):
    """Return the occupancy, and a point within `tolerance` nats of the maximum of Phi."""
    point = Point(
        np.sqrt(0.9) * rows, np.full(len(rows), np.log(0.1)), np.zeros(rows.shape[1]), 0.0
    )
    occupancy = Occupancy(held, held * readouts, held * readouts**2)
    total = 0.1
    for _ in range(3):
        found = maximise(target, occupancy, point, total, total, tolerance, 300)
        point = found.point
        total = found.moments.total
    return occupancy, found


def test_for_a_linear_network_the_maximum_is_the_exact_posterior():
    """With no nonlinear part, Phi's maximum must give the Gaussian mean, variance and evidence."""
    _, teacher, X, y, target = setting(n=300, d=100)
    table = target.table
    table = table._replace(
        power=0.0, coefficients=0 * table.coefficients, integrands=0 * table.integrands
    )
    target = target._replace(table=table, free_slope=table.slope**2, wall=0.0)
    found = climb(target, teacher.readouts, teacher.rows, np.array([1.0, 1, 0, 0]), 1e-9)[1]
    X = X.astype(float)
    prior = table.slope**2 / 100
    covariance = np.linalg.inv(X.T @ X / 0.05 + np.eye(100) / prior)
    np.testing.assert_allclose(found.moments.linear, covariance @ X.T @ y / 0.05, atol=1e-5)
    # Both are exact as d grows. At d = 100 the trace scatters by 1.2% between inputs, and the
    # evidence by 0.3 nats plus 0.8 from the inputs' total power.
    assert found.moments.total - 0.05 == pytest.approx(np.trace(covariance), rel=0.04)
    marginal = prior * X @ X.T + 0.05 * np.eye(300)
    evidence = -(y @ np.linalg.solve(marginal, y) + np.linalg.slogdet(marginal)[1]) / 2
    assert found.value == pytest.approx(evidence, abs=2.5)


def log_sum_over_bands(surrogate, rows):
    """Return the log of the sum of exp(Phi) over the bands of three candidates in these rows."""
    no_row = surrogate.readouts.size - 1
    bands = np.array(list(product(*(range(1 if row == no_row else BANDS) for row in rows))))
    terms = surrogate.terms(np.arange(3), rows, bands)
    pairs = np.vecdot(terms[-2:] @ surrogate.grams, terms[-2:])
    sums = Terms(*terms.sum(axis=2))
    sums = sums._replace(size=sums.size + pairs[0], linear_size=sums.linear_size + pairs[1])
    return logsumexp(surrogate.free_entropy(sums))


def test_the_chains_on_matchings_agree_with_enumeration():
    problem, teacher, *_, target = setting(k=3, n=200, noise_var=0.25, readout="linear:1:0.7")
    occupancy, found = climb(target, problem.readouts, teacher.rows, np.full(3, 0.7))
    profiles = weigh_candidates(target, problem.readouts, occupancy, found, np.ones(3, bool))
    states = np.array(
        [s for s in product(range(4), repeat=3) if len({*s} - {3}) == sum(row < 3 for row in s)]
    )
    values = np.array([log_sum_over_bands(profiles.surrogate, rows) for rows in states])
    exact = np.einsum("s,sji->ji", np.exp(values - logsumexp(values)), np.eye(4)[states])
    assert np.sum((exact[:, -1] > 0.05) & (exact[:, -1] < 0.95)) >= 2

    drawn = draw_matchings(
        profiles, np.array([1, 2, 4.0]), np.full((CHAINS, 3), 3), 900, np.random.default_rng(0)
    )
    se = np.eye(4)[drawn.rows].mean(axis=0).std(axis=0, ddof=1) / np.sqrt(CHAINS)
    assert np.all(np.abs(drawn.shares - exact) < 4 * se + 1e-3)
    bethe_bound = 1.5 * np.log(2)  # for 3 rows
    assert drawn.log_sum == pytest.approx(logsumexp(values), abs=bethe_bound)


def flips(share_held, **changes):
    """Return what the three weakest features add to Phi: by an expansion, and by two solves.

    At the maximum of the expansion, the feature is held with the probability `share_held`.
    """
    problem, teacher, *_, target = setting(d=60, k=8, **changes)

    @cache
    def maximum(held):
        return climb(target, problem.readouts, teacher.rows, np.array(held))

    def holding(feature, share):
        return maximum(tuple(np.where(np.arange(8) == feature, share, 1.0)))

    expanded = []
    solved = []
    for j in (5, 6, 7):
        whole = holding(j, 1)[1]
        without = holding(j, 0)[1]
        solved.append(whole.value - without.value)
        a = whole.moments.variances[j]
        bands = MISSED - np.log(2 * a * (1 - a)) / 2  # what their sum adds, by Laplace's method
        profiles = weigh_candidates(
            target, problem.readouts, *holding(j, share_held), np.ones(8, bool)
        )
        expanded.append(profiles.log_weights[j, j] - bands)
    return expanded, solved


@pytest.mark.parametrize("remove_linear", [True, False])
def test_a_flip_without_a_solve_agrees_with_a_new_solve(remove_linear):
    """The expansion leaves out terms of second order in the change of T, which is 2% here."""
    expanded, solved = flips(
        1, n=7000, noise_var=0.2, rows="orthogonal", remove_linear=remove_linear
    )
    assert min(solved) > 10
    assert expanded == pytest.approx(solved, abs=1.5)


@pytest.mark.parametrize("remove_linear", [True, False])
def test_a_large_flip_agrees_if_the_expansion_is_midway(remove_linear):
    """Here T changes by 4 to 12%, and an expansion at a held feature is up to 5 nats too high.

    The solver holds a feature in doubt with its probability. At 1/2, the second order cancels.
    """
    expanded, solved = flips(0.5, n=2000, remove_linear=remove_linear)
    assert max(solved) > 10
    assert expanded == pytest.approx(solved, abs=1.5)
