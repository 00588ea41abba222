"""One giant step against its limits and a second implementation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from baselines import GiantStep
from bayes_fl import IndexProblem, Problem, exact_error, studies
from bayes_fl.numerics import unit_rows
from evaluation import score

QUADRATIC = IndexProblem(d=200, n=8000, link="hermite:1:0.70710678", noise_var=0.25)


def test_the_giant_step_follows_its_definition():
    _, X, y = replace(QUADRATIC, d=10, n=400).draw()
    before, after = (
        GiantStep(30, exponent=exponent).fit(X, y).network_ for exponent in ("none", 0.3)
    )
    rng = np.random.default_rng(np.random.RandomState(0).randint(2**31))
    rng.standard_normal((30, 10))
    a = rng.standard_normal(30) / np.sqrt(30)
    z = X[:200] @ before.rows.T
    mean = 1 / np.sqrt(2 * np.pi)
    residual = y[:200] - (np.maximum(z, 0) - mean) @ a / np.sqrt(30)
    np.testing.assert_allclose(
        after.rows,
        before.rows + 200**0.3 * a[:, None] * (residual * (z > 0).T) @ X[:200] / 200,
        atol=1e-5,
    )
    F = np.maximum(X[200:] @ after.rows.T, 0) - mean
    np.testing.assert_allclose(
        after.readouts, np.linalg.solve(F.T @ F + 2 * np.eye(30), F.T @ y[200:]), atol=1e-5
    )


@pytest.mark.parametrize("seeds", [12, pytest.param(64, marks=pytest.mark.slow)])
def test_ridge_with_explicit_spikes_has_the_limiting_errors(seeds):
    """Random features with the unpenalised columns: none; u; u and u^2; those and 1."""
    measured = []
    for seed in range(seeds):
        _, X, y = replace(QUADRATIC, n=16_000, seed=seed).draw()
        rows = unit_rows(np.random.default_rng(seed + 1000).standard_normal((400, 200)))
        u = X[4000:] @ unit_rows(y[:4000] @ X[:4000])
        F = np.maximum(X[4000:] @ rows.T, 0) - 1 / np.sqrt(2 * np.pi)
        F = np.column_stack([F, u, u * u, u**0])
        y = y[4000:]
        penalty = 0.01 * (np.arange(403) < 400)
        gram = F[:4000].T @ F[:4000] / 4000 + np.diag(penalty)
        moment = y[:4000] @ F[:4000] / 4000
        fits = [np.linalg.solve(gram[:size, :size], moment[:size]) for size in range(400, 404)]
        train = [np.mean(y[:4000] ** 2) - fit @ moment[: fit.size] for fit in fits]
        measured.append(
            [train, [np.mean((F[4000:, : fit.size] @ fit - y[4000:]) ** 2) for fit in fits]]
        )
    plain, free = (
        studies.giant_step_limits(QUADRATIC.link, 4000, 200, 400, noise_var=0.25, intercept=x)
        for x in (False, True)
    )
    predicted = np.array(
        [
            [*plain.train_losses, free.train_losses[2]],
            np.array([*plain.errors, free.errors[2]]) + 0.25,
        ]
    )
    ratios = np.array(measured) / predicted
    assert np.all(np.abs(ratios.mean(axis=0) - 1) < (0.03 if seeds > 12 else 4 * stats.sem(ratios)))


def test_a_giant_step_gains_a_second_spike_and_beats_every_linear_predictor():
    teacher, X, y = QUADRATIC.draw()
    none, giant = (GiantStep(exponent=exponent).fit(X, y) for exponent in ("none", 0.35))
    assert exact_error(giant.network_, teacher) < 1 < exact_error(none.network_, teacher)
    assert (none.diagnostics_["spikes"], giant.diagnostics_["spikes"]) == (0, 2)
    assert none.diagnostics_["alignments"][1] < 0.5 < giant.diagnostics_["alignments"][1]


def test_it_runs_on_the_power_law_teacher():
    teacher, X, y = Problem(d=30, k=10, n=6000, noise_var=0.01).draw()
    assert score(GiantStep(100, activation="tanh2").fit(X, y), teacher)["error"] < y.var() / 3
