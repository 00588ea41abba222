"""A new architecture is one function and its prior. These are added from outside the package."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import evaluation
from baselines import Ridge
from bayes_fl import (
    Architecture,
    InputError,
    NoTheoryError,
    Posterior,
    Problem,
    measure_width,
    sample,
    solve_tap,
    solve_theory,
)
from bayes_fl.density import Targets
from bayes_fl.density._exchanges import exchange_units

D = 12
SCALES = np.geomspace(1, 0.02, D)
LINEAR = Architecture(lambda weights, X: X @ weights["w"], {"w": SCALES}, input_shape=D)
PROBLEM = Problem(architecture=LINEAR, n=30, noise_var=0.05)


def pooled(weights, X):
    """Two outputs from a sequence, with a norm that is not finite on padding."""
    tokens = X / jnp.linalg.norm(X, axis=-1, keepdims=True)
    return jnp.tanh(tokens @ weights["rows"] + weights["bias"]).mean(axis=1) * weights["gain"]


PRIOR = {"rows": np.full((5, 2), 0.7), "bias": np.full(2, 0.3), "gain": 1.5}
POOLED = Architecture(pooled, PRIOR, input_shape=(3, 5))


@pytest.fixture(scope="module")
def posterior():
    return sample(PROBLEM, sampler="mclmc", rtol=0.04)


def ridge_regression(problem):
    teacher, X, y = problem.draw()
    X = X.astype(float)
    covariance = np.linalg.inv(X.T @ X / problem.noise_var + np.diag(SCALES**-2))
    mean = covariance @ X.T @ y / problem.noise_var
    return mean, covariance, np.sum((mean - teacher.weights["w"]) ** 2)


def test_a_linear_model_with_unequal_scales_has_the_error_of_its_closed_form(posterior):
    mean, covariance, error = ridge_regression(PROBLEM)
    assert posterior.converged
    assert abs(posterior.error - error) < 4 * posterior.error_se < 0.2 * error
    half_gibbs = (error + np.trace(covariance)) / 2
    assert abs(posterior.half_gibbs_error - half_gibbs) < 4 * posterior.half_gibbs_error_se
    assert np.sum((posterior.predict(np.eye(D)) - mean) ** 2) < 0.05 * np.trace(covariance)


def test_its_file_opens_anywhere_and_predicts_with_the_same_function(posterior, tmp_path):
    posterior.save(tmp_path / "run.nc")
    without_code = Posterior.load(tmp_path / "run.nc")
    assert without_code.summary() == posterior.summary()
    assert "overlap" not in without_code.to_arviz().posterior
    with pytest.raises(InputError, match="give the architecture"):
        without_code.predict(np.eye(D))
    loaded = Posterior.load(tmp_path / "run.nc", architecture=LINEAR)
    np.testing.assert_array_equal(loaded.predict(np.eye(D)), posterior.predict(np.eye(D)))
    other_prior = Architecture(LINEAR.apply, {"w": 2 * SCALES}, D)
    with pytest.raises(InputError, match="differs"):
        Posterior.load(tmp_path / "run.nc", architecture=other_prior)


def test_a_checkpoint_resumes_in_the_coordinates_that_it_began_in(posterior, tmp_path):
    options = {"sampler": "mclmc", "rtol": 0.04, "checkpoint": tmp_path / "run.npz"}
    assert not sample(PROBLEM, budget=600, **options).converged
    resumed = sample(PROBLEM, **options)
    assert abs(resumed.error - ridge_regression(PROBLEM)[2]) < 4 * resumed.error_se
    other = replace(PROBLEM, architecture=Architecture(LINEAR.apply, {"w": 2 * SCALES}, D))
    with pytest.raises(InputError, match="another architecture"):
        sample(other, **options)


def test_the_density_of_sequences_with_two_outputs_is_the_one_written_out():
    problem = Problem(architecture=POOLED, n=700, noise_var=0.1)
    teacher, X, y = problem.draw()
    assert (X.shape, y.shape) == ((700, 3, 5), (700, 2))
    true = problem.model.draw_of(teacher)
    target = Targets(problem.model, X, y, "float64").near(true)

    def written_out(position):
        weights = problem.model.weights(target.record(position))
        with jax.numpy_rank_promotion("allow"):
            squares = jnp.sum((y - pooled(weights, X.astype(float))) ** 2) / 0.1
        return -(squares + sum(jnp.sum((weights[name] / PRIOR[name]) ** 2) for name in PRIOR)) / 2

    with jax.enable_x64(True):
        position = target.placed(true)
        np.testing.assert_allclose(target.record(position), true, atol=1e-12)
        value, gradient = jax.jit(type(target).evaluate)(target, position + 1)
        expected, expected_gradient = jax.jit(jax.value_and_grad(written_out))(position + 1)
        assert value == pytest.approx(expected + (y.size + true.size) / 2)
        np.testing.assert_allclose(gradient, expected_gradient, atol=1e-8)


def test_the_coordinates_give_a_linear_posterior_about_unit_scale():
    """The curvature is measured from 256 gradients, so a variance is off by about sqrt(2/256)."""
    problem = replace(PROBLEM, n=3000, inputs="power:2")
    teacher, X, y = problem.draw()
    target = Targets(problem.model, X, y, "float32").near(teacher.weights["w"])
    to_weights = np.asarray(jax.jit(jax.jacobian(target.record))(np.zeros(D, np.float32)))
    curvature = to_weights.T @ np.linalg.inv(ridge_regression(problem)[1]) @ to_weights
    assert np.abs(np.log(np.linalg.eigvalsh(curvature))).max() < 1


def test_any_estimator_is_scored_on_test_inputs():
    teacher, X, y = PROBLEM.draw()
    fitted = Ridge().fit(X, y)
    slopes = fitted.predict(np.eye(D)) - fitted.predict(np.zeros((1, D)))
    exact = np.sum((slopes - teacher.weights["w"]) ** 2) + fitted.predict(np.zeros((1, D)))[0] ** 2
    scores = evaluation.score(fitted, teacher)
    assert abs(scores["error"] - exact) < 4 * scores["error_se"]
    assert "features_found" not in scores


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        (lambda w, X: jnp.log(X @ w), "not finite"),
        (lambda w, X: (X @ w).sum(), "must return real numbers of shape"),
        (lambda w, X: X[:, :, None] * w, "must return real numbers of shape"),
        (lambda w, X: (X - X.mean(axis=0)) @ w, "mixes the samples"),
        (lambda w, X: jnp.cumsum(X @ w), "mixes the samples"),
        (lambda w, X: np.tanh(X @ w), "must be a JAX function"),
        (lambda w, X: X @ w[:2], "weights with the shapes of prior_sd"),
        (lambda w, X: jnp.sign(X @ w), "0 in every weight"),
        (lambda w, X: jnp.sqrt(0 * X @ w), "gradient of apply is not finite"),
    ],
)
def test_a_function_that_cannot_serve_is_refused_at_once(apply, message):
    with pytest.raises(InputError, match=message):
        Architecture(apply, np.ones(3), 3)


@pytest.mark.parametrize("prior_sd", [{"w": np.zeros(3)}, {"w": "wide"}, 1.0, {}])
def test_a_prior_that_cannot_serve_is_refused(prior_sd):
    with pytest.raises(InputError, match="prior_sd"):
        Architecture(LINEAR.apply, prior_sd, 3)


def test_a_function_that_changes_is_noticed():
    gain = [1.0]
    problem = replace(PROBLEM, architecture=Architecture(lambda w, X: gain[0] * X @ w, SCALES, D))
    gain[0] = 2.0
    with pytest.raises(InputError, match="has changed"):
        problem.draw()


def test_what_needs_features_or_a_theory_says_so():
    for solve in (solve_theory, solve_tap):
        with pytest.raises(NoTheoryError, match="not the architecture"):
            solve(PROBLEM)
    with pytest.raises(InputError, match="needs the perceptron"):
        measure_width(PROBLEM)
    for options in ({"width": 3}, {"swaps": True}, {"start": "guided"}, {"collapse_tail": True}):
        with pytest.raises(InputError, match="architecture"):
            sample(PROBLEM, **options)
    for settings in ({"k": 3}, {"activation": "relu"}, {"d": D + 1}):
        with pytest.raises(InputError, match="architecture"):
            replace(PROBLEM, **settings)


def test_a_feature_in_the_wrong_unit_is_moved_to_its_own_in_every_array():
    def apply(weights, X):
        return jnp.tanh(X @ weights["rows"] + weights["biases"]) @ jnp.array([3.0, 2.0, 1.0])

    architecture = Architecture(apply, {"rows": np.full((D, 3), 0.3), "biases": np.ones(3)}, D)
    problem = replace(PROBLEM, architecture=architecture, n=300)
    teacher, X, y = problem.draw()
    true = problem.model.draw_of(teacher)
    target = Targets(problem.model, X, y, "float32").near(true)
    mixed = target.layout.join([array[..., [1, 0, 2]] for array in target.layout.split(true)])
    np.testing.assert_allclose(exchange_units(target, mixed, np.random.default_rng(0)), true, 1e-6)
