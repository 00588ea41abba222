"""Sampling with inputs other than N(0, I)."""

import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from bayes_fl import (
    InputError,
    Network,
    Posterior,
    Problem,
    exact_error,
    measure_width,
    sample,
    solve_tap,
)
from bayes_fl.density import Targets
from bayes_fl.posterior import resolve_options

POWER = Problem(d=6, k=2, n=100, noise_var=0.1, inputs="power:5")


@pytest.fixture
def real(tmp_path):
    """Skewed and correlated rows, with a constant column."""
    rng = np.random.default_rng(0)
    np.save(
        tmp_path / "rows.npy",
        rng.exponential(size=(400, 6)) @ rng.random((6, 6)) * [1, 1, 1, 1, 0.1, 0],
    )
    return replace(POWER, inputs=f"file:{tmp_path / 'rows.npy'}")


def test_the_coordinates_make_a_linear_models_posterior_standard(real):
    model, (teacher, X, y) = replace(real, activation="linear").model, real.draw()
    with jax.enable_x64():
        target = Targets(model, X, y, "float64", white=False).near()
        position, step = (
            target.position_of(teacher.rows),
            np.random.default_rng(1).standard_normal((2, 6)),
        )
        np.testing.assert_allclose(target.record(position), teacher.rows, atol=1e-12)
        (before, gradient), (after, moved) = (
            target.evaluate(at) for at in (position, position + step)
        )
        np.testing.assert_allclose(moved - gradient, -step, atol=1e-4)
        assert after - before == pytest.approx(np.sum((gradient + moved) * step) / 2)


@pytest.mark.parametrize("law", ["power", "real"])
def test_a_linear_posterior_has_the_error_of_ridge_regression(law, real, tmp_path):
    problem = replace(real if law == "real" else POWER, activation="linear")
    teacher, X, y = problem.draw()
    covariance = np.linalg.inv(X.T.astype(float) @ X / 0.1 + 6 * np.eye(6))
    error = exact_error(Network([covariance @ X.T @ y / 0.1], [1], "linear"), teacher)
    zero = replace(teacher, readouts=np.zeros(2))
    spread = sum(
        exact_error(Network([axis], [1], "linear"), zero)
        for axis in np.linalg.cholesky(covariance).T
    )
    posterior = sample(problem, budget=20_000)
    assert abs(posterior.error - error) < 4 * posterior.error_se
    assert (
        abs(posterior.half_gibbs_error - (error + spread) / 2)
        < 4 * posterior.half_gibbs_error_se
        < spread / 5
    )
    posterior.save(tmp_path / "a.nc")
    loaded = Posterior.load(tmp_path / "a.nc")
    np.testing.assert_array_equal(loaded.predict(X), posterior.predict(X))
    name = "held_out" if law == "real" else "deviations"
    stored = loaded.to_arviz().constant_data[f"input_{name}"]
    np.testing.assert_array_equal(stored, getattr(teacher.inputs, name))


def test_the_starts():
    assert resolve_options(replace(POWER, d=30), {"start": "guided"}).start == "guided"
    with pytest.raises(InputError, match="TAP"):
        resolve_options(replace(POWER, d=30), {"start": "tap"})
    with pytest.raises(InputError, match="collapse_tail needs c_2 = 0"):
        sample(replace(POWER, activation="relu", inputs="gaussian"), collapse_tail=True)


@pytest.mark.parametrize(
    "call",
    [
        solve_tap,
        measure_width,
        lambda p: sample(p, start="tap"),
        lambda p: sample(p, collapse_tail=True),
    ],
)
def test_what_needs_white_inputs_says_so(call):
    with pytest.raises(InputError, match=r"needs inputs from N\(0, I\), not the inputs 'power:5'"):
        call(POWER)


def test_a_checkpoint_of_white_inputs_is_refused(tmp_path):
    released = shutil.copy(Path(__file__).parents[2] / "stored/v1/checkpoint.npz", tmp_path)
    with pytest.raises(InputError, match="other inputs"):
        sample(POWER, sampler="mclmc", checkpoint=released)
