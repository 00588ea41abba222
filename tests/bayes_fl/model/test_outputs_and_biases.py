"""The perceptron with several outputs, biases and softmax labels, against formulas written out."""

from dataclasses import replace
from itertools import permutations, product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import softmax

from bayes_fl import (
    InputError,
    Network,
    NoTheoryError,
    Problem,
    exact_error,
    measure_width,
    monte_carlo_error,
    solve_tap,
    solve_theory,
)
from bayes_fl.density import Targets
from bayes_fl.likelihood import get_likelihood

PROBLEM = Problem(d=6, k=4, n=700, noise_var=0.2, outputs=3, bias_sd=0.5)


def test_the_readouts_have_the_laws_lengths_in_directions_that_no_seed_or_width_changes():
    lone = replace(PROBLEM, outputs=1)
    lengths = np.linalg.norm(PROBLEM.readouts, axis=1, keepdims=True)
    np.testing.assert_allclose(lengths.ravel(), 3**0.5 * lone.readouts)
    wider = replace(PROBLEM, k=9, seed=5).readouts[:4]
    np.testing.assert_allclose(
        np.vecdot(wider, PROBLEM.readouts / lengths), np.linalg.norm(wider, axis=1)
    )
    np.testing.assert_array_equal(PROBLEM.teacher().rows, replace(lone, bias_sd=0).teacher().rows)


def test_biases_and_noise_have_their_laws():
    teacher, X, y = replace(PROBLEM, k=2000, n=500).draw()
    assert stats.kstest(teacher.biases, stats.norm(0, 0.5).cdf).pvalue > 1e-3
    noise = y - np.tanh(2 * (X @ teacher.rows.T + teacher.biases)) @ teacher.readouts
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.2**0.5).cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(noise.T) - np.eye(3)).max() < 4 / 500**0.5


@pytest.mark.parametrize("activation", ["tanh2", "relu"])
@pytest.mark.parametrize("settings", [{}, {"bias_sd": 0}, {"outputs": 1}, {"inputs": "power:1"}])
def test_the_exact_error_is_that_on_test_inputs(activation, settings):
    """The student is near the teacher, where a kink needs the quadrature."""
    teacher = replace(PROBLEM, activation=activation, **settings).teacher()
    rng = np.random.default_rng(0)

    def near(values):
        return values + 0.02 * rng.standard_normal(np.shape(values))

    student = Network(
        near(teacher.rows),
        near(teacher.readouts),
        activation,
        near(teacher.linear) / 4,
        near(teacher.intercept),
        biases=None if teacher.biases is None else near(teacher.biases),
    )
    estimate = monte_carlo_error(student.predict, teacher, samples=200_000)
    assert abs(exact_error(student, teacher) - estimate.value) < 4 * estimate.se


def log_posterior(problem, X, y, arrays):
    *inner, rows = arrays[: len(arrays) // 2]
    biases = arrays[len(arrays) // 2 :]
    hidden = X
    for layer, own in zip(inner, biases, strict=False):
        hidden = (
            jnp.tanh(2 * (hidden @ layer.T + own[None]))
            / problem.perceptron.activation.variance**0.5
        )
    f = jnp.tanh(2 * (hidden @ rows.T + biases[-1][None])) @ problem.readouts
    if problem.likelihood == "softmax":
        fit = jax.nn.log_softmax(f / problem.noise_var**0.5)[np.arange(len(y)), y.astype(int)].sum()
    else:
        fit = -jnp.sum((y - f) ** 2) / problem.noise_var / 2
    squares = sum(layer.shape[1] * jnp.sum(layer**2) for layer in (*inner, rows))
    return fit - squares / 2 - sum(jnp.sum(own**2) for own in biases) / problem.bias_sd**2 / 2


@pytest.mark.parametrize("settings", [{}, {"likelihood": "softmax", "inner": [5]}])
def test_the_fused_density_is_the_one_written_out(settings):
    problem = replace(PROBLEM, **settings)
    teacher, X, y = problem.draw()
    model = problem.model
    target = Targets(model, X, y, "float64").near()

    def written_out(position):
        return log_posterior(
            problem, X.astype(float), y, model.layout.split(target.record(position))
        )

    with jax.enable_x64(True):
        first = target.placed(model.draw_of(teacher))
        found = [jax.jit(type(target).evaluate)(target, at) for at in (first, first + 1)]
        expected = [*map(jax.jit(jax.value_and_grad(written_out)), (first, first + 1))]
        assert found[1][0] - found[0][0] == pytest.approx(expected[1][0] - expected[0][0])
        np.testing.assert_allclose(found[1][1], expected[1][1], atol=1e-8)


@pytest.mark.parametrize("likelihood", ["gaussian", "softmax"])
def test_swap_moves_visit_each_order_and_sign_of_the_units_as_often_as_the_posterior(likelihood):
    problem = replace(PROBLEM, k=3, n=6, noise_var=3, likelihood=likelihood, readout="constant")
    teacher, X, y = problem.draw()
    true = teacher.weights
    model = problem.model
    arrangements = [
        [signs[:, None] * true.rows[order], signs * true.biases[0][order]]
        for order in map(list, permutations(range(3)))
        for signs in map(np.array, product([1, -1], repeat=3))
    ]
    chances = softmax([log_posterior(problem, X, y, arrays) for arrays in arrangements])
    draws = np.array([*map(model.layout.join, arrangements)])
    target = Targets(model, X, y, "float32", swaps=True).near()

    def step(position, key):
        return target.move(key, position), target.record(position)

    keys = jax.random.split(jax.random.key(0), 20_000)
    _, visited = jax.lax.scan(step, target.placed(draws[0]), keys)
    places = cdist(np.asarray(visited)[::40], draws).argmin(axis=1)  # nearly independent
    # The arrangements are put in five groups, by their probability.
    groups = np.argsort(np.argsort(chances)) * 5 // len(chances)
    expected = np.bincount(groups, chances.astype(float))
    counts = np.bincount(groups[places], minlength=5)
    assert stats.chisquare(counts, 500 * expected / expected.sum()).pvalue > 1e-3
    assert stats.chisquare(counts).pvalue < 1e-6


def test_softmax_labels_have_their_probabilities():
    f = np.array([0.3, -0.2, 0.0])
    labels = get_likelihood("softmax").draw(np.tile(f, (9000, 1)), 0.25, np.random.default_rng(0))
    assert stats.chisquare(np.bincount(labels.astype(int)), 9000 * softmax(2 * f)).pvalue > 1e-3


@pytest.mark.parametrize("noise_var", [0.1, 1e-6])
def test_softmax_of_two_classes_is_as_sharp_as_the_logistic_of_their_difference(noise_var):
    """The means are over 4,096 outputs, of which at least 300 are near the boundary."""
    two = get_likelihood("softmax").for_outputs(2)
    logistic = get_likelihood("logistic")
    for name, factor in (("effective_noise", 1), ("sensitivity", 1 / 2)):
        expected = factor * getattr(logistic, name)(noise_var, 2.0)
        assert getattr(two, name)(noise_var, 1.0) == pytest.approx(expected, rel=4 / 300**0.5)


def test_what_cannot_take_them_says_so():
    with pytest.raises(InputError, match="an output for each class"):
        replace(PROBLEM, outputs=1, likelihood="softmax")
    with pytest.raises(InputError, match="use 'softmax'"):
        replace(PROBLEM, likelihood="logistic")
    with pytest.raises(NoTheoryError, match="biases"):
        solve_theory(PROBLEM)
    for solve in (solve_tap, measure_width):
        with pytest.raises(InputError, match="one output, not 3"):
            solve(replace(PROBLEM, bias_sd=0))
        with pytest.raises(InputError, match="without biases"):
            solve(replace(PROBLEM, outputs=1))
    with pytest.raises(InputError, match="shapes"):
        exact_error(replace(PROBLEM, outputs=2).teacher(), PROBLEM.teacher())
