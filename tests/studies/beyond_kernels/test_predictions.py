"""The deterministic values behind the study beyond kernels."""

import jax
import numpy as np
import pytest

from bayes_fl import studies
from bayes_fl.studies.links import gegenbauer

ZONAL = "gegenbauer:0.6:0.45"


def test_the_kernel_floor():
    assert studies.kernel_floor(ZONAL, 100, 20) == pytest.approx(
        0.36 * (1 - 100 / 209) + 0.2025 * (1 - 100 / 8645)
    )
    assert studies.kernel_floor(ZONAL, 4000, 20) == pytest.approx(0.1088, abs=1e-4)
    assert studies.kernel_floor(ZONAL, 9000, 20) == 0


def test_the_phases_last_as_the_linearised_flow_says():
    """The first phase grows by log(d) / (4 s_2^2 g_2).

    The values are of another solver, on a time grid of 0.02.
    """
    runs = [studies.population_dynamics(ZONAL, d, 10) for d in (20, 100, 10**4, 10**6)]
    ends = np.array([(run.plateau_end, run.fall_end) for run in runs])
    np.testing.assert_allclose(ends[3] - ends[2], np.log(100) / 2.4, atol=0.01)
    np.testing.assert_allclose(
        ends + 0.01, [[0.18, 4.06], [0.52, 4.70], [2.28, 6.58], [4.20, 8.50]], atol=0.01
    )


def test_neurons_under_the_exact_gradient_follow_the_population():
    d = 100
    width = 512
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((width, d), np.float32)

    def loss(rows):
        rows = rows / jax.numpy.linalg.norm(rows, axis=1, keepdims=True)
        pairs = zip(
            gegenbauer(rows @ rows.T, d), gegenbauer(rows[:, 0], d), (0.6, 0.45), strict=True
        )
        return sum(own.mean() / 2 - g * cross.mean() for own, cross, g in pairs)

    step = jax.jit(jax.grad(loss))
    population = studies.population_dynamics(ZONAL, d, 6)
    for time in range(7):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        gaps = np.mean(gegenbauer(rows[:, 0], d), axis=1) - [0.6, 0.45]
        assert np.abs(gaps - population.gaps[:, 100 * time]).max() < 0.03
        for _ in range(50):
            rows = rows - 0.02 * width * np.asarray(step(rows))
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
