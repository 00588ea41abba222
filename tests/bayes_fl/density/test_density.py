from dataclasses import replace

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density as numpyro_density

from bayes_fl import Problem, numpyro_model, sample
from bayes_fl.density import Targets
from bayes_fl.density._whitening import expected_whitenings
from bayes_fl.mcmc import diagnose, log_density
from bayes_fl.numerics import to_blocks

PROBLEM = Problem(d=7, k=3, n=300, noise_var=0.1)


def model_arguments(problem, teacher):
    return {
        "readouts": teacher.readouts,
        "activation": teacher.activation,
        "noise_var": problem.noise_var,
    }


@pytest.mark.parametrize(
    ("activation", "n", "dtype"),
    [
        ("tanh2", 512, "float64"),
        ("tanh2", 777, "float32"),
        ("he2", 5, "float64"),
        ("relu", 513, "float64"),
        ("gelu", 600, "float64"),
    ],
)
def test_fused_density_and_gradient_equal_numpyros(activation, n, dtype):
    problem = replace(PROBLEM, activation=activation, n=n)
    (teacher, X, y), model = problem.draw(), problem.model
    to_rows = expected_whitenings(model, n, spectrum=None)[0].left
    position = np.linalg.solve(to_rows, teacher.rows) + np.random.default_rng(0).standard_normal(
        (3, 7)
    )

    def reference(position):
        return numpyro_density(
            numpyro_model,
            (X, y),
            model_arguments(problem, teacher),
            {"weights": to_rows @ position},
        )[0]

    with jax.enable_x64(True):
        value, gradient = jax.device_get(jax.jit(jax.value_and_grad(reference))(position))
    with jax.enable_x64(dtype == "float64"):
        density = log_density(Targets(model, X, y, dtype).near())
        ours, our_gradient = jax.device_get(
            jax.jit(jax.value_and_grad(density))(position.astype(dtype))
        )
    entropy = n / 2 * np.log(2 * np.pi * np.e * 0.1) + 21 / 2 * np.log(2 * np.pi * np.e / 7)
    tolerance = 1e4 * float(np.finfo(dtype).eps)
    assert ours == pytest.approx(value + entropy, abs=10 * tolerance)
    np.testing.assert_allclose(our_gradient, gradient, atol=tolerance)


def test_whitening_is_the_expected_curvature():
    problem = Problem(d=200, k=3, n=20_000, noise_var=0.1, rows="orthogonal")
    teacher, X, _ = problem.draw()
    slopes = teacher.readouts * 2 / np.cosh(2 * X @ teacher.rows.T) ** 2
    to_rows = expected_whitenings(problem.model, problem.n, spectrum=None)[0].left
    curvature = to_rows @ (200 * np.eye(3) + slopes.T @ slopes / 0.1) @ to_rows
    np.testing.assert_allclose(curvature, np.eye(3), atol=6 / np.sqrt(problem.n))


def test_blocks_share_a_shape_and_hold_the_data():
    _, X, y = PROBLEM.draw()
    short, long = to_blocks(X[:10], y[:10], "float32", 256), to_blocks(X, y, "float32", 256)
    assert short.X.shape == long.X.shape
    np.testing.assert_array_equal(np.concatenate(np.asarray(long.X[:2]), axis=1).T[:300], X)


@pytest.mark.slow
def test_the_numpyro_model_samples_the_same_posterior():
    teacher, X, y = PROBLEM.draw()
    mcmc = MCMC(NUTS(numpyro_model), num_warmup=300, num_samples=1500, progress_bar=False)
    mcmc.run(
        jax.random.key(0),
        X,
        y,
        init_params={"weights": teacher.rows.astype("float32")},
        **model_arguments(PROBLEM, teacher),
    )
    ours = sample(PROBLEM, keep_weights=True, rtol=0.02)._draws["weights"]
    found = [
        diagnose(np.sum((draws - teacher.rows) ** 2, axis=(2, 3)))
        for draws in (ours, mcmc.get_samples(True)["weights"])
    ]
    assert abs(found[0].mean - found[1].mean) < 4 * np.hypot(found[0].se, found[1].se)
