"""The coordinates that whiten the rows' norms, and the sorting of trapped rows."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from bayes_fl import Problem, exact_error, sample
from bayes_fl.density import Targets
from bayes_fl.density._sorting import sorted_rows
from bayes_fl.mcmc import KINKED, SMOOTH, _run

PROBLEM = Problem(d=12, k=10, n=3000, noise_var=0.02, activation="gelu", readout="power:0.3")


def both_targets(problem, swaps=False):
    """Return the teacher's rows, and the targets with and without the whitening of the norms."""
    teacher, X, y = problem.draw()
    targets = Targets(problem.model, X, y, "float64", swaps=swaps)
    (whitened,) = targets.near_each([teacher.rows])
    assert whitened.norms is not None
    return teacher.rows, whitened, targets.near()


@pytest.mark.parametrize(
    "changes", [{}, {"outputs": 2}, {"activation": "relu", "readout": [1, -1] * 5}]
)
def test_the_density_is_the_plain_one_times_the_jacobian_by_autodiff(changes):
    rows, whitened, plain = both_targets(replace(PROBLEM, **changes))
    rng = np.random.default_rng(0)
    differences = []
    with jax.enable_x64(True):
        for _ in range(3):
            position = whitened.placed(rows) + rng.standard_normal(rows.shape)
            draw = np.asarray(whitened.record(position))
            np.testing.assert_allclose(whitened.placed(draw), position, atol=1e-8)
            jacobian = jax.jacfwd(whitened.record)(position).reshape(rows.size, -1)
            expected = plain.evaluate(plain.placed(draw))[0] + np.linalg.slogdet(jacobian).logabsdet
            differences.append(float(whitened.evaluate(position)[0] - expected))
    assert np.ptp(differences) < 1e-7


def test_the_stiff_direction_is_gone():
    rows, whitened, plain = both_targets(replace(PROBLEM, d=30, k=24, n=10_000))

    def stiffest(target):
        with jax.enable_x64(True):
            slope = jax.jit(lambda position: target.evaluate(position)[1])
            hessian = jax.jacfwd(slope)(target.placed(rows)).reshape(rows.size, -1)
        return np.linalg.eigvalsh(-np.asarray(hessian))[-1]

    assert stiffest(plain) > 3 * stiffest(whitened)


def test_a_swap_only_reorders_the_rows():
    rows, whitened, _ = both_targets(replace(PROBLEM, readout="constant"), swaps=True)
    rows = rows * np.linspace(0.9, 1.1, 10)[:, None]
    with jax.enable_x64(True):
        moved = np.asarray(whitened.record(whitened.move(jax.random.key(0), whitened.placed(rows))))
    assert not np.allclose(moved, rows)
    order = np.argsort(np.linalg.norm(moved, axis=1))
    np.testing.assert_allclose(moved[order], rows, atol=1e-9)


def test_a_row_of_zeros_and_an_odd_activation_keep_the_plain_coordinates():
    teacher, X, y = PROBLEM.draw()
    rows = teacher.rows * (np.arange(10) > 0)[:, None]
    assert Targets(PROBLEM.model, X, y, "float32").near_each([rows])[0].norms is None
    odd = replace(PROBLEM, activation="tanh2").model
    assert Targets(odd, X, y, "float32").near_each([teacher.rows])[0].norms is None


@pytest.mark.parametrize(
    ("changes", "limits"),
    [
        ({}, KINKED),
        ({"activation": "gelu"}, SMOOTH),
        ({"d": 20}, SMOOTH),
        ({"bias_sd": 0.5}, SMOOTH),
        ({"likelihood": "logistic"}, SMOOTH),
    ],
)
def test_only_the_relu_networks_that_were_checked_take_coarser_steps(changes, limits):
    problem = replace(replace(PROBLEM, d=50, k=25, activation="relu"), **changes)
    _, X, y = problem.draw()
    assert Targets(problem.model, X, y, "float32").step_limits == limits


def test_a_run_with_whitened_norms_resumes_bit_for_bit(tmp_path, monkeypatch):
    options = {"sampler": "mclmc", "budget": 6000}
    step = _run._Run.step

    def interrupted(run, state):
        if state.draws > 6:
            raise KeyboardInterrupt
        step(run, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_run, "CHECKPOINT_SECONDS", 0)
        patch.setattr(_run._Run, "step", interrupted)
        sample(PROBLEM, checkpoint=tmp_path / "chains.npz", **options)
    assert (tmp_path / "chains.npz").exists()
    resumed = sample(PROBLEM, checkpoint=tmp_path / "chains.npz", **options)
    assert resumed.error == sample(PROBLEM, **options).error


RELU = Problem(d=200, k=40, n=1, noise_var=0.01, activation="relu", rows="orthogonal")


def test_sorting_frees_swapped_and_shared_features_and_keeps_the_function():
    rows = RELU.teacher().rows
    v = RELU.readouts
    trapped = rows.copy()
    trapped[0] = rows[1] * v[1] / v[0]
    trapped[1] = rows[0] * v[0] / v[1]
    trapped[3] = trapped[-1] = rows[3] * v[3] / (v[3] + v[-1])

    freed = sorted_rows(RELU.model, trapped, np.random.default_rng(0))
    np.testing.assert_allclose(freed[:5], rows[:5], atol=1e-6)
    change = exact_error(RELU.model.network(freed), RELU.model.network(trapped))
    assert change < v[-1] ** 2  # only the row that was set free is new


def test_sorting_turns_a_flipped_feature_round():
    rows = RELU.teacher().rows
    v = RELU.readouts
    trapped = rows.copy()
    trapped[4] *= -1
    # The weak rows make up for its linear part, as they do in a chain.
    trapped[10:] += np.outer(v[10:], 2 * v[4] * rows[4]) / np.sum(v[10:] ** 2)

    freed = sorted_rows(RELU.model, trapped, np.random.default_rng(0))
    np.testing.assert_allclose(freed[:5], rows[:5], atol=1e-6)
    np.testing.assert_allclose(v @ freed, v @ trapped, atol=1e-9)
