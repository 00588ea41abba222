"""The theory where one readout dominates two classes, and at extreme n and noise."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats

from bayes_fl import NoTheoryError, Problem, solve_theory
from bayes_fl.theory import require_theory, theory_or_none
from bayes_fl.theory._fixed_point import Equations
from bayes_fl.theory._noise import noise_of

ONE = Problem(d=30, k=1, n=3000, noise_var=0.1, likelihood="logistic")
STRONG = replace(ONE, k=5, readout="power:2")
HEAVY = Problem(d=20, k=4, n=300, noise_var=1e-20, likelihood="student-t:3")
EXTREMES = [
    ONE,
    STRONG,
    replace(STRONG, likelihood="sign"),
    replace(ONE, d=20, n=1, noise_var=0.04, likelihood="sign"),
    replace(ONE, k=3, n=1, noise_var=1e4, activation="he2", readout="power:2", likelihood="sign"),
    HEAVY,
    replace(STRONG, noise_var=1e-30, activation="he3"),
    replace(STRONG, noise_var=1e30),
]


@pytest.mark.parametrize("problem", EXTREMES)
def test_every_prediction_is_finite_and_k_c_steps_at_the_thresholds(problem):
    theory = solve_theory(problem)
    json.dumps(theory.summary(), allow_nan=False)
    assert 0 < theory.error <= theory.universal_error * (1 + 1e-9)
    for rank, threshold in enumerate(theory.n_thresholds, start=1):
        if 2 < threshold < 1e17:
            below = solve_theory(replace(problem, n=math.floor(0.97 * threshold)))
            above = solve_theory(replace(problem, n=math.ceil(1.03 * threshold)))
            assert below.k_c < rank <= above.k_c


def error_of_the_mode(problem):
    """Return that of one tanh2 unit with logistic labels. With n >> d the mode is the mean."""
    teacher, X, y = problem.draw()
    scale = np.sqrt(problem.noise_var)

    def energy(row):
        outputs = np.tanh(2 * X @ row)
        margins = y * outputs / scale
        pulls = special.expit(-margins) * y * 2 * (1 - outputs**2) / scale
        prior = problem.d * row @ row / 2
        return prior - special.log_expit(margins).sum(), problem.d * row - pulls @ X

    mode = optimize.minimize(
        energy, np.asarray(teacher.rows[0], float), jac=True, method="L-BFGS-B"
    ).x
    inputs = np.random.default_rng(problem.seed).standard_normal((5000, problem.d))
    predicted = np.tanh(np.tanh(2 * inputs @ mode) / (2 * scale))
    return np.mean((predicted - teacher.predict(inputs)) ** 2)


def test_one_feature_with_classes_against_a_simulation():
    """The theory is approximate for classes, so it promises only one instance's spread."""
    theory = solve_theory(ONE)
    errors = np.array([error_of_the_mode(replace(ONE, seed=seed)) for seed in range(60)])
    covered = np.abs(np.log(errors / theory.error)) < 1.645 * theory.relative_sd
    assert covered.mean() > 0.9 - 3 * np.sqrt(0.9 * 0.1 / errors.size)


@pytest.mark.parametrize("n", [100, 600, 3000, 30_000])
@pytest.mark.parametrize("likelihood", ["logistic", "sign"])
def test_a_strong_readout_has_the_best_state_of_a_direct_iteration(likelihood, n):
    problem = replace(STRONG, likelihood=likelihood, n=n)
    noise = noise_of(problem.model)
    weights = problem.readouts**2
    squares = problem.model.activation.hermite[3:] ** 2
    degrees = np.arange(3, 3 + squares.size)

    def error(q):
        return weights @ ((1 - q[:, None] ** degrees) @ squares)

    def minus_entropy(q):
        return n / problem.d * noise.entropy(error(q)) - np.sum(q + np.log1p(-q))

    def iterate(q):
        for _ in range(300):
            slopes = q[:, None] ** (degrees - 1) @ (degrees * squares)
            gains = n / problem.d * weights * slopes / noise(error(q))
            q = gains / (1 + gains)
        return q

    best = min((iterate(1.0 * (np.arange(5) < count)) for count in range(6)), key=minus_entropy)
    np.testing.assert_allclose(solve_theory(problem).overlaps, best, atol=1e-4)


def test_a_label_never_tells_more_as_the_error_grows():
    errors = np.linspace(0, ONE.model.power, 5000)
    assert np.all(np.diff(noise_of(ONE.model)(errors)) >= 0)


def test_with_tiny_heavy_tailed_noise_the_error_is_that_of_counting_parameters():
    """It is D k d / (n chi), for the Fisher information chi of Student's law, once blurred."""
    step = 0.02
    labels = np.arange(-100, 100, step)
    error = 1.0
    for _ in range(30):
        blur = stats.norm.pdf(np.arange(-400, 401) * step, scale=np.sqrt(error)) * step
        density = np.convolve(stats.t.pdf(labels, 3), blur, "valid")
        information = step * np.sum(np.gradient(density, step) ** 2 / density)
        error = HEAVY.k * HEAVY.d / HEAVY.n / information
    assert solve_theory(HEAVY).error / HEAVY.noise_var == pytest.approx(error, rel=1e-3)


def test_as_many_samples_as_weights_without_noise_need_few_steps(monkeypatch):
    """The map is then nearly the identity over dozens of decades."""
    steps = []
    update = Equations.update
    monkeypatch.setattr(
        Equations, "update", lambda self, error: steps.append(error) or update(self, error)
    )
    theory = solve_theory(
        Problem(d=20, k=2, n=40, noise_var=1e-30, activation="sin", remove_linear=True)
    )
    assert 0 < theory.error <= theory.universal_error * (1 + 1e-9)
    assert len(steps) < 50_000


@pytest.mark.parametrize("likelihood", ["logistic", "sign"])
def test_an_output_that_avoids_the_boundary_has_no_theory(likelihood):
    problem = replace(ONE, activation="jax.numpy:sign", noise_var=0.01, likelihood=likelihood)
    assert theory_or_none(problem) is None
    with pytest.raises(NoTheoryError, match="boundary of the classes"):
        require_theory(problem)
