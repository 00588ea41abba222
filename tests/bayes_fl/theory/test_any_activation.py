"""The theory for c_2 != 0.

Published values are from the data released with Barbier, Camilli, Nguyen, Pastore and Skerk
(arXiv:2501.18530) and, for he2, with Maillard, Troiani, Martin, Krzakala and Zdeborova
(arXiv:2408.03733).
"""

import json
from dataclasses import replace

import numpy as np
import pytest

from bayes_fl import Problem, sample, solve_theory
from bayes_fl.numerics import matrix_denoising
from bayes_fl.theory._noise import Noise
from bayes_fl.theory._quadratic import quadratic_equations

PUBLISHED = Problem(d=150, k=75, n=22_500, noise_var=0.1, activation="relu", readout="constant")
SPARSE = Problem(d=50, k=25, n=2500, noise_var=0.01, activation="relu")
BARRIERS = replace(
    SPARSE, activation="hermite:0:0.2:0.4", readout="power:0.5", n=1000, noise_var=0.1
)


@pytest.mark.parametrize(
    ("signs", "published"),
    [([1], [0.9479473, 0.3969486, 0.003730985]), ([1, -1], [0.9519903, 0.4390407, 0.003741353])],
)
def test_the_published_denoising_curve(signs, published):
    denoising = matrix_denoising(np.resize(signs, 50) / 50**0.5, 100)
    np.testing.assert_allclose(denoising.error(np.array([0.05, 1, 200])), published, rtol=1e-4)


@pytest.mark.parametrize("t", [0.3, 10])
def test_simulated_denoising_has_the_predicted_error(t):
    """The prediction is for large d, and the test allows it a relative error of 4 / d."""
    d = 200
    rng = np.random.default_rng(0)
    errors = []
    readouts = replace(SPARSE, k=100, readout="power:0.5").readouts * np.resize([1, 1, -1], 100)
    denoising = matrix_denoising(readouts, d)
    for _ in range(8):
        rows = rng.standard_normal((100, d)) / d**0.5
        noise = rng.standard_normal((d, d))
        signal = d**0.5 * (rows.T * readouts) @ rows
        signal -= np.trace(signal) / d * np.eye(d)
        values, vectors = np.linalg.eigh(signal + (noise + noise.T) / np.sqrt(2 * d * t))
        estimate = vectors * denoising.shrink(values, t, 0.3 / np.sqrt(t * d)) @ vectors.T
        errors.append(np.sum((estimate - signal) ** 2) / d)
    predicted = denoising.error(t)
    se = np.std(errors, ddof=1) / 8**0.5
    assert abs(np.mean(errors) - predicted) < 4 * se + 4 / d * predicted


@pytest.mark.parametrize(
    ("k", "noise_var", "alpha", "published"),
    [
        (2000, 1e-12, 0.1560394, 0.21409),
        (10_000, 1e-12, 0.4332047, 0.043705),
        (5000, 0.125, 0.3153307, 0.31485),
    ],
)
def test_the_published_errors_of_a_quadratic_teacher(k, noise_var, alpha, published):
    problem = Problem(
        d=10_000,
        k=k,
        n=round(alpha * 1e8),
        noise_var=noise_var,
        activation="he2",
        readout="constant",
    )
    theory = solve_theory(problem)
    assert theory.error == theory.universal_nonlinear_error == pytest.approx(published, rel=1e-4)


@pytest.mark.parametrize(
    ("alpha", "from_teacher", "distance", "from_prior"),
    [
        (0.5, 0.058743, 0.01, 0.058365),
        (2.5, 0.024983, 0.01, 0.025229),
        (4, 0.01819, 0.11, 0.019918),
        (6, 0.010552, 0.06, 0.017271),
    ],
)
def test_the_stated_distance_from_the_published_relu_chains(
    alpha, from_teacher, distance, from_prior
):
    theory = solve_theory(replace(PUBLISHED, n=alpha * 150**2))
    assert theory.error == pytest.approx(from_teacher, rel=distance)
    assert theory.universal_error == pytest.approx(from_prior, rel=0.05)


@pytest.mark.parametrize(
    ("problem", "error", "k_c", "overlap", "universal"),
    [
        (PUBLISHED, 0.040049, 0, 0.1573, 0.040501),
        (replace(PUBLISHED, n=135_000), 0.010725, 75, 0.8786, 0.017637),
        (SPARSE, 0.004614, 7, 0.9962, 0.016385),
        (replace(SPARSE, n=10_000), 0.001478, 15, 0.9992, 0.012848),
        (replace(SPARSE, readout="power:0.5", noise_var=0.04), 0.021281, 4, 0.9460, 0.026620),
        (replace(SPARSE, activation="gelu", n=5000), 0.002245, 9, 0.9965, 0.008507),
        (BARRIERS, 0.589004, 5, 0.9546, 1.034433),
    ],
)
def test_the_values_of_a_separate_solver_that_iterates_every_overlap(
    problem, error, k_c, overlap, universal
):
    theory = solve_theory(problem)
    assert (
        theory.nonlinear_error,
        theory.overlaps[0],
        theory.universal_nonlinear_error,
    ) == pytest.approx((error, overlap, universal), 1e-3)
    assert theory.k_c == k_c == np.sum(theory.overlaps > 0.5)
    assert "0.5" in theory.k_c_convention
    assert theory.approximate
    assert not theory.warnings


@pytest.mark.parametrize("problem", [SPARSE, BARRIERS])
def test_no_nearby_or_random_overlaps_have_a_higher_free_entropy(problem):
    noise = Noise(problem.noise_var)
    equations = quadratic_equations(
        problem.model.activation, problem.readouts, problem.d, problem.n, noise
    )
    best = equations.solve()[0]
    rng = np.random.default_rng(0)
    nudged = [
        best.gains + sign * 0.1 * axis * (best.gains + 0.3)
        for axis in np.eye(25)
        for sign in (1, -1)
    ]
    others = [rng.exponential(20, 25) * (np.arange(25) < count) for count in range(26)]
    rivals = [equations.state(gains) for gains in nudged + others if gains.min() >= 0]
    assert max(map(equations.free_entropy, rivals)) < equations.free_entropy(best)


def test_a_vanishing_c_2_gives_the_theory_without_it():
    without, small = (
        solve_theory(replace(BARRIERS, activation=f"hermite:0.5:{c}:0.4")) for c in (0, 1e-4)
    )
    assert (small.approximate, without.approximate, small.k_c) == (True, False, without.k_c)
    for name in ("nonlinear_error", "linear_error", "universal_nonlinear_error", "universal_error"):
        assert getattr(small, name) == pytest.approx(getattr(without, name), rel=1e-3)


def test_each_overlap_passes_one_half_at_its_n():
    problem = replace(SPARSE, k=6, readout=[5, -4, 3, 2, 1, 0])
    theory = solve_theory(problem)
    for rank, n in enumerate(theory.n_learned[:5], start=1):
        below, above = (
            solve_theory(replace(problem, n=round(n * factor))).k_c for factor in (0.97, 1.03)
        )
        assert below < rank <= above
    assert json.loads(json.dumps(theory.summary(), allow_nan=False))["n_learned"][5] is None


@pytest.mark.parametrize("n", [1, 30, 10**4, 10**12])
@pytest.mark.parametrize("noise_var", [1e-12, 0.01, 1e6])
def test_the_errors_keep_their_order_at_any_n_and_noise(n, noise_var):
    theory = solve_theory(replace(SPARSE, n=n, noise_var=noise_var))
    assert 0 <= theory.linear_error <= 1 / 4  # c_1^2
    assert (
        0 < theory.error <= theory.universal_error * (1 + 1e-9) <= (1 - 1 / np.pi) / 2 * (1 + 1e-4)
    )


@pytest.mark.slow
def test_our_sampler_meets_the_published_relu_chains():
    """Their nine runs have the standard deviation 0.0006."""
    posterior = sample(replace(PUBLISHED, rows="gaussian"), sampler="mclmc")
    assert posterior.converged
    assert abs(posterior.half_gibbs_error - 0.041151) < 3 * 0.0006
